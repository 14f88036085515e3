//! What the CPU's objects hold: vector loops, the same bytes every time, and the format of their target.

use std::fs;
use std::process::Command;

use object::{BinaryFormat, Object, ObjectSymbol};
use tilekiln_bundle::{Arch, Code};
use tilekiln_cpu::{Compiled, Toolchain};
use tilekiln_ir::Kernel;

use crate::{fixtures, not_run};

const X86: &str = "x86_64-unknown-linux-gnu";
const ARM: &str = "aarch64-unknown-linux-gnu";

/// Compiles in a new folder, named for `place`.
fn compile(kernel: &Kernel, arch: Arch, triple: &str, place: &str) -> Compiled {
    let (mut fused, folder) = (kernel.clone(), format!("{}/{place}", env!("CARGO_TARGET_TMPDIR")));
    tilekiln_passes::fuse(&mut fused);
    let toolchain = Toolchain { rustc: "rustc".into(), triple: triple.into(), folder: folder.into() };
    tilekiln_cpu::compile(&fused, arch, &kernel.name, &toolchain).unwrap_or_else(|fault| panic!("{fault}"))
}

/// The instructions of each loop that has no other inside it, unless the disassembler is missing.
fn inner_loops(name: &str, arch: Arch, triple: &str, disassembler: &str) -> Option<Vec<Vec<String>>> {
    let (_, kernel) = fixtures().into_iter().find(|fixture| fixture.0 == name).unwrap();
    let path = format!("{}/{name}-{arch}.o", env!("CARGO_TARGET_TMPDIR"));
    fs::write(&path, compile(&kernel, arch, triple, "loops").object).unwrap();
    let output = Command::new(disassembler).args(["-d", "--no-show-raw-insn", &path]).output();
    let listing =
        String::from_utf8(output.inspect_err(|error| not_run(disassembler, &error.to_string())).ok()?.stdout).unwrap();
    let hex = |word: &str| u64::from_str_radix(word.trim(), 16).ok();
    let instructions: Vec<(u64, &str)> = listing
        .lines()
        .filter_map(|line| line.split_once(":\t").and_then(|(at, text)| Some((hex(at)?, text))))
        .collect();
    // A jump ends with its target's address and a label. One that goes back closes a loop.
    let loops: Vec<(u64, u64)> =
        (instructions.iter().filter(|(_, text)| !text.starts_with("call") && !text.starts_with("bl\t")))
            .filter_map(|&(at, text)| Some((hex(text.split_once(" <")?.0.rsplit([' ', '\t']).next()?)?, at)))
            .filter(|(target, at)| target < at)
            .collect();
    let inner = loops
        .iter()
        .filter(|outer| !loops.iter().any(|inner| inner != *outer && outer.0 <= inner.0 && inner.1 <= outer.1));
    let body = |&(first, last): &(u64, u64)| {
        instructions.iter().filter(|(at, _)| (first..=last).contains(at)).map(|(_, text)| (*text).to_owned()).collect()
    };
    Some(inner.map(body).collect())
}

/// Fails unless an inner loop has at least so many instructions with all of `parts`, and no scalar float arithmetic.
#[track_caller]
fn check(name: &str, arch: Arch, parts: &[&str], least: usize) {
    let (triple, disassembler) =
        if arch == Arch::Aarch64 { (ARM, "aarch64-linux-gnu-objdump") } else { (X86, "objdump") };
    let Some(loops) = inner_loops(name, arch, triple, disassembler) else { return };
    let scalar = ["mulss", "addss", "fmul\ts", "fadd\ts", "fmadd\ts"];
    let vector =
        loops.iter().filter(|body| !body.iter().any(|text| scalar.iter().any(|start| text.starts_with(start))));
    let most = vector.map(|body| body.iter().filter(|text| parts.iter().all(|part| text.contains(part))).count()).max();
    assert!(most >= Some(least), "{name} on {arch} has at most {most:?} of {parts:?} in a loop");
}

#[test]
fn the_inner_loops_of_matmul_are_vectorised() {
    check("matmul", Arch::X86V2, &["mulps"], 8);
    check("matmul", Arch::Aarch64, &["fmla", ".4s"], 16);
}

#[test]
fn the_inner_loops_of_softmax_are_vectorised() {
    // These are the terms of the polynomial for `exp`.
    check("softmax", Arch::X86V2, &["mulps"], 5);
    check("softmax", Arch::Aarch64, &["fmla", ".4s"], 5);
}

#[test]
fn each_fixture_compiles_to_the_same_bytes_twice() {
    for (name, kernel) in fixtures() {
        for (arch, triple) in [(Arch::X86V2, X86), (Arch::X86V3, X86), (Arch::X86V4, X86), (Arch::Aarch64, ARM)] {
            let [first, second] = ["first", "second"].map(|place| compile(&kernel, arch, triple, place));
            assert!(first.object == second.object && first.artifacts == second.artifacts, "{name} on {arch}");
        }
    }
}

#[test]
fn each_fixture_compiles_to_coff_and_mach_o() {
    for (arch, triple, format, prefix) in [
        (Arch::X86V2, "x86_64-pc-windows-msvc", BinaryFormat::Coff, ""),
        (Arch::Aarch64, "aarch64-pc-windows-msvc", BinaryFormat::Coff, ""),
        (Arch::X86V2, "x86_64-apple-darwin", BinaryFormat::MachO, "_"),
        (Arch::Aarch64, "aarch64-apple-darwin", BinaryFormat::MachO, "_"),
    ] {
        let machine = if arch == Arch::Aarch64 { object::Architecture::Aarch64 } else { object::Architecture::X86_64 };
        for (name, kernel) in fixtures() {
            let compiled = compile(&kernel, arch, triple, "formats");
            let file = object::File::parse(&*compiled.object).unwrap();
            assert_eq!((file.format(), file.architecture()), (format, machine), "{name} for {triple}");
            let defined: Vec<&str> = file
                .symbols()
                .filter(|symbol| symbol.is_global() && symbol.is_definition())
                .map(|symbol| symbol.name().unwrap())
                .collect();
            for artifact in &compiled.artifacts {
                let Code::Cpu(grids) = &artifact.code else { panic!("{name} has no CPU code") };
                assert!(
                    grids.iter().all(|grid| defined.contains(&&*format!("{prefix}{}", grid.symbol))),
                    "{name} for {triple}: {defined:?}"
                );
            }
        }
    }
}
