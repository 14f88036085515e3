//! What the `tilekiln` command and its tests use of the build. It may change in any release.

use std::path::Path;

use tilekiln_bundle::{Arch, Artifact, Origin};
use tilekiln_cpu::Toolchain;
use tilekiln_ir::Kernel;
use tilekiln_passes::stages::{self, Stages};

use crate::archive::Platform;
use crate::cargo::Environment;
use crate::jobs::{Outcome, Unit};
pub use crate::tuning::with_tiles;
use crate::{Builder, failure};

/// One form of an instance on one rung.
pub struct Compiled {
    /// Its variants, the preferred first.
    pub artifacts: Vec<Artifact>,
    /// For a CPU, the object file that defines their symbols.
    pub object: Vec<u8>,
    /// What it went through, with the user's locations.
    pub stages: Stages,
}

/// Compiles captured IR as build.rs does. The artifacts take all of `origin` but its revision.
///
/// `symbol_prefix` must be an identifier. Without one, the symbols are named by a hash of the IR.
pub fn compile(
    kernel: Kernel,
    arch: Arch,
    origin: &Origin,
    symbol_prefix: Option<&str>,
    toolchain: &Toolchain,
) -> Result<Compiled, String> {
    let unit = Unit::new(kernel, "", vec![arch]);
    let prefix = symbol_prefix.map_or_else(|| unit.symbol_prefix(arch), str::to_owned);
    let (outcome, mut stages) = stages::watch(|| unit.compile(arch, &prefix, toolchain));
    let (mut artifacts, object) = match outcome {
        Outcome::Cached(entry) | Outcome::Compiled(entry) => entry,
        Outcome::Refused(refusal) | Outcome::Crashed(refusal) => return Err(unit.places.restore(&refusal.to_string())),
    };
    if !object.is_empty() {
        platform(&toolchain.triple)?.check_imports(&object)?;
    }
    artifacts.iter_mut().for_each(|artifact| unit.stamp(artifact, &object, origin.clone()));
    stages.kernels.iter_mut().for_each(|(_, _, kernel)| unit.places.put_back(kernel));
    Ok(Compiled { artifacts, object, stages })
}

/// Runs passes outside [`compile`], and words a panic as that does.
pub fn guarded<T>(passes: impl FnOnce() -> T) -> Result<T, String> {
    failure::catch(passes).map_err(|panic| failure::bug(&panic))
}

/// The file name and the bytes of a static library that holds named objects.
pub fn archive(triple: &str, library: &str, objects: &[(String, Vec<u8>)]) -> Result<(String, Vec<u8>), String> {
    platform(triple).map(|platform| (platform.file_name(library), platform.archive(objects)))
}

fn platform(triple: &str) -> Result<Platform, String> {
    Platform::of(triple).map_err(|_| format!("tilekiln cannot compile for {triple}"))
}

/// Does what build.rs would for the kernels of this process, without Cargo. The archives go to `folder/lib`.
pub fn build_into(builder: &Builder, folder: &Path, triple: &str) -> Result<(), String> {
    let toolchain = Toolchain { rustc: "rustc".into(), triple: triple.into(), folder: folder.join("work") };
    let environment =
        Environment { package: String::new(), folder: folder.into(), toolchain, rustc_version: Vec::new(), threads: 2 };
    builder.build(&environment).map_err(|failure| failure.to_string())
}
