//! Compiles the wide printer's source with the compiler that is building the user's crate.

use std::fs;
use std::process::Command;

use tilekiln_bundle::Arch;
use tilekiln_passes::stages;

use crate::Toolchain;

/// The code is vectorised and unrolled already, so level 1 runs as fast as level 3, and compiles sooner.
const FLAGS: &[&str] = &[
    "--edition=2021",
    "--crate-type=lib",
    "--crate-name=tilekiln_kernel",
    "--cap-lints=allow",
    "-Copt-level=1",
    "-Cpanic=abort",
    "-Ccodegen-units=1",
    "-Cembed-bitcode=no",
    "-Cllvm-args=-unroll-runtime=false",
    "-Cllvm-args=-unroll-threshold=0",
    "-Cllvm-args=-unroll-partial-threshold=0",
];

/// The object for `source`, which stays in the toolchain's folder under `name` only if it fails to compile.
pub fn compile(
    source: &str,
    symbols: &[&str],
    arch: Arch,
    name: &str,
    toolchain: &Toolchain,
) -> Result<Vec<u8>, String> {
    let folder = toolchain.folder.join(name);
    let describe = |error| format!("cannot compile for {arch} in {}: {error}", folder.display());
    fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("kernel.rs"), source)).map_err(describe)?;
    // Relative paths keep the folder's name out of the object.
    let output = Command::new(&toolchain.rustc)
        .current_dir(&folder)
        .args(FLAGS)
        .args([&format!("--target={}", toolchain.triple), &format!("-Ctarget-cpu={arch}")])
        .args(["kernel.rs", "--emit=obj=kernel.o"])
        .args(stages::are_wanted().then_some("--emit=asm=kernel.s"))
        .output()
        .map_err(describe)?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!("rustc refused the {arch} code in {}:\n{complaint}", folder.display()));
    }
    let object = fs::read(folder.join("kernel.o")).map_err(describe)?;
    if stages::are_wanted() {
        report(&fs::read_to_string(folder.join("kernel.s")).map_err(describe)?, symbols);
    }
    fs::remove_dir_all(&folder).map_err(describe)?;
    Ok(object)
}

/// Reports the assembly of each symbol, with that of its parts, and without the assembler's directives.
fn report(assembly: &str, symbols: &[&str]) {
    for symbol in symbols {
        let is_label = |line: &&str| line.ends_with(':') && !line.starts_with(['.', 'L', '\t']);
        let is_named =
            |label: &str| label.split_once(symbol).is_some_and(|(_, rest)| !rest.starts_with(char::is_numeric));
        let mut is_own = false;
        let lines = assembly.lines().filter(|line| {
            is_own = Some(line).copied().filter(is_label).map_or(is_own, is_named);
            is_own && (is_label(line) || line.contains("LBB") || line.starts_with('\t') && !line.starts_with("\t."))
        });
        let code: String = lines.flat_map(|line| [line, "\n"]).collect();
        stages::listing("asm", symbol, || code);
    }
}
