//! The CPU targets: one lowering to a vector IR, which Cranelift compiles for 128-bit rungs and rustc for wider ones.
//!
//! This crate is internal, and may change in any release. Depend on `tilekiln` and `tilekiln-build`.

mod lower;
mod plan;
mod print;
mod rung;
mod variants;
mod vector;

use std::path::PathBuf;
use std::slice;

use tilekiln_bundle::{Arch, Artifact};
use tilekiln_ir::{Diagnostic, Kernel, Location};
use tilekiln_passes::stages;

use crate::rung::Rung;

/// What the objects are built for, and with.
#[derive(Clone, Debug)]
pub struct Toolchain {
    /// The Rust compiler.
    pub rustc: PathBuf,
    /// The target's triple.
    pub triple: String,
    /// A folder for intermediate files.
    pub folder: PathBuf,
}

/// One instance on one rung.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// Its variants, the preferred first.
    pub artifacts: Vec<Artifact>,
    /// An object file that defines their symbols.
    pub object: Vec<u8>,
}

/// The symbols that an object may leave for the C library to define.
pub const IMPORTS: &[&str] = &[
    "memcpy", "memmove", "memset", "fmaf", "fma", "fmodf", "fmod", "pow", "exp", "exp2", "tanh", "log", "log2", "sin",
    "cos", "erf",
];

/// The rungs of a target, the best first. The last is its base, which every processor of that kind runs.
pub fn rungs(triple: &str) -> &'static [Arch] {
    match triple.split('-').next() {
        Some("x86_64") => &[Arch::X86V4, Arch::X86V3, Arch::X86V2],
        Some("aarch64") => &[Arch::Aarch64],
        _ => &[],
    }
}

/// Whether rustc compiles a rung's code. Cranelift compiles that of the other CPU rungs.
pub fn needs_rustc(arch: Arch) -> bool {
    Rung::of(arch).is_some_and(|rung| rung.wide)
}

/// Compiles a fused instance for one rung. Its symbols start with `symbol_prefix`, which is an identifier.
pub fn compile(fused: &Kernel, arch: Arch, symbol_prefix: &str, toolchain: &Toolchain) -> Result<Compiled, Diagnostic> {
    compile_with(fused, arch, None, symbol_prefix, toolchain)
}

/// For tests: x86-64-v4's code for a processor of x86-64-v3. `intrinsics` is Rust that defines those of AVX-512.
#[doc(hidden)]
pub fn compile_v4_for_v3(
    fused: &Kernel,
    intrinsics: &str,
    symbol_prefix: &str,
    toolchain: &Toolchain,
) -> Result<Compiled, Diagnostic> {
    compile_with(fused, Arch::X86V4, Some(intrinsics), symbol_prefix, toolchain)
}

fn compile_with(
    fused: &Kernel,
    arch: Arch,
    intrinsics: Option<&str>,
    symbol_prefix: &str,
    toolchain: &Toolchain,
) -> Result<Compiled, Diagnostic> {
    let place = fused.grids.first().map_or_else(Location::default, |grid| grid.location.clone());
    let refuse = |message: String| Diagnostic::new(&place, message);
    let rung = Rung::of(arch).ok_or_else(|| refuse(format!("{arch} is not a CPU")))?;
    let variants = variants::all(&tilekiln_passes::without_fp8(fused), arch, rung, symbol_prefix)?;
    let (artifacts, functions): (Vec<_>, Vec<_>) = variants.into_iter().unzip();
    let functions: Vec<_> = functions.into_iter().flatten().collect();
    let object = if rung.wide {
        let processor = if intrinsics.is_some() { Arch::X86V3 } else { arch };
        let symbols: Vec<_> = functions.iter().map(|function| &*function.symbol).collect();
        for function in &functions {
            stages::listing("rust", &function.symbol, || {
                print::wide::print(slice::from_ref(function), rung, intrinsics)
            });
        }
        print::rustc::compile(
            &print::wide::print(&functions, rung, intrinsics),
            &symbols,
            processor,
            symbol_prefix,
            toolchain,
        )
    } else {
        let object = print::cranelift::compile(&functions, arch, &toolchain.triple);
        object.map_err(|error| format!("Cranelift refused the {arch} code: {error}"))
    };
    Ok(Compiled { artifacts, object: object.map_err(refuse)? })
}
