//! What Cargo tells a build script.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use tilekiln_cpu::Toolchain;

use crate::failure::Failure;

/// The build that is running.
pub struct Environment {
    /// The package's name and version.
    pub package: String,
    /// Our folder in `OUT_DIR`.
    pub folder: PathBuf,
    pub toolchain: Toolchain,
    /// What `rustc -vV` prints.
    pub rustc_version: Vec<u8>,
    pub threads: usize,
}

impl Environment {
    pub fn read() -> Result<Environment, Failure> {
        let variable = |name: &str| {
            let missing =
                || Failure::plain(format!("`{name}` is not set"), "call `compile` from build.rs, under Cargo");
            env::var_os(name).ok_or_else(missing)
        };
        let text = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
        let (folder, rustc) = (PathBuf::from(variable("OUT_DIR")?).join("tilekiln"), PathBuf::from(variable("RUSTC")?));
        let version = Command::new(&rustc).arg("-vV").output().map_err(|error| Failure::io("run", &rustc, &error))?;
        let triple = text("TARGET")?;
        check_back_end(&triple)?;
        Ok(Environment {
            package: format!("{} {}", text("CARGO_PKG_NAME")?, text("CARGO_PKG_VERSION")?),
            toolchain: Toolchain { rustc, triple, folder: folder.join("work") },
            folder,
            rustc_version: version.stdout,
            threads: text("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1).max(1),
        })
    }
}

/// Without the `cross` feature, Cranelift compiles only for the kind of processor that runs the build.
fn check_back_end(triple: &str) -> Result<(), Failure> {
    let is_foreign = triple.split('-').next() != Some(env::consts::ARCH) && !tilekiln_cpu::rungs(triple).is_empty();
    if is_foreign && !cfg!(feature = "cross") {
        let message = format!("this compiler was built without the back end for {triple}");
        return Err(Failure::plain(message, "enable the `cross` feature of tilekiln-build"));
    }
    Ok(())
}
