//! Compiles a crate's tilekiln kernels from its build.rs, and embeds them in the program.
//!
//! build.rs takes this crate under the runtime's name, and includes each file that holds kernels:
//!
//! ```text
//! extern crate tilekiln_build as tilekiln;
//! mod src { pub mod kernels; }
//! fn main() { tilekiln::compile() }
//! ```
//!
//! So [`mod@kernel`] and the element types have the same paths here as in `tilekiln`. [`Builder`] has the settings.

mod archive;
mod bodies;
mod cache;
mod capture;
mod cargo;
mod failure;
mod forms;
mod jobs;
mod package;
mod packer;
mod places;
#[doc(hidden)]
pub mod tools;
mod tuning;

use std::path::PathBuf;

pub use half::{bf16, f16};
use tilekiln_bundle::{Arch, DeviceKind};
pub use tilekiln_ir::{Element, f8e4m3, f8e5m2};
pub use tilekiln_lang::kernel;

use crate::failure::Failure;

const TARGETS_VARIABLE: &str = "TILEKILN_TARGETS";

/// The target that runs WGSL alone.
const BROWSER: &str = "wasm32-unknown-unknown";

/// The GPU rungs that this build of the compiler has.
const GPU_RUNGS: &[Arch] = &[
    #[cfg(feature = "wgpu")]
    Arch::WgslSubgroups,
    #[cfg(feature = "wgpu")]
    Arch::WgslCore,
    #[cfg(feature = "cuda")]
    Arch::Sm90a,
    #[cfg(feature = "cuda")]
    Arch::Sm80,
    #[cfg(feature = "cuda")]
    Arch::Sm75,
];

/// Compiles each kernel that build.rs includes, for every target. A mistake is printed, and ends the process.
pub fn compile() {
    Builder::new().compile();
}

/// [`compile`], with settings.
///
/// ```no_run
/// // In the `main` of build.rs:
/// tilekiln_build::Builder::new().targets(["cpu", "cuda:sm_80"]).tuning("kernels.tuning").compile();
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use = "a builder does nothing until `compile` is called"]
pub struct Builder {
    targets: Option<Vec<String>>,
    tuning: Option<PathBuf>,
}

impl Builder {
    /// The settings of [`compile`].
    pub fn new() -> Builder {
        Builder::default()
    }

    /// Compiles only for these devices or rungs, spelled as in `TILEKILN_DEVICE`: `cpu`, `wgpu`, `cuda:sm_80`.
    ///
    /// The base CPU rung is always compiled, because other devices fall back to it. A rung that the target cannot run
    /// is ignored, which on wasm32 is all but wgpu's. `TILEKILN_TARGETS`, with commas between names, overrides this.
    pub fn targets(mut self, targets: impl IntoIterator<Item = impl AsRef<str>>) -> Builder {
        self.targets = Some(targets.into_iter().map(|target| target.as_ref().to_owned()).collect());
        self
    }

    /// Reads a tuning file, whose path starts at the package's folder. Its rows give tile sizes and measured latencies.
    ///
    /// A row about code that has since changed is ignored, with a warning.
    pub fn tuning(mut self, path: impl Into<PathBuf>) -> Builder {
        self.tuning = Some(path.into());
        self
    }

    /// Compiles each kernel that build.rs includes. A mistake is printed, and ends the process.
    pub fn compile(mut self) {
        println!("cargo::rerun-if-env-changed={TARGETS_VARIABLE}");
        if let Some(list) = std::env::var_os(TARGETS_VARIABLE).filter(|list| !list.is_empty()) {
            self = self.targets(list.to_string_lossy().split(',').map(str::trim));
        }
        if let Err(failure) = cargo::Environment::read().and_then(|environment| self.build(&environment)) {
            eprint!("{failure}");
            std::process::exit(1);
        }
    }

    fn build(&self, environment: &cargo::Environment) -> Result<(), Failure> {
        let rungs = self.rungs(&environment.toolchain.triple)?;
        let table = self.tuning.as_deref().map(tuning::Table::read).transpose()?;
        package::compile(environment, &rungs, &table.unwrap_or_default())
    }

    /// The rungs to compile, in the order in which a launch prefers them.
    fn rungs(&self, triple: &str) -> Result<Vec<Arch>, Failure> {
        let cpu = tilekiln_cpu::rungs(triple);
        let mut rungs = [cpu, GPU_RUNGS].concat();
        rungs.retain(|arch| triple != BROWSER || arch.device() == DeviceKind::Wgpu);
        let Some(targets) = &self.targets else { return Ok(rungs) };
        for target in targets {
            let Some(arch) = Arch::ALL.iter().find(|&&arch| bodies::is_for(target, arch)) else {
                return Err(Failure::plain(format!("`{target}` is not a target"), bodies::target_help()));
            };
            if arch.device() != DeviceKind::Cpu && !GPU_RUNGS.contains(arch) {
                let help = format!("enable the `{}` feature of tilekiln-build", arch.device());
                return Err(Failure::plain(format!("this compiler was built without `{target}`"), help));
            }
        }
        rungs.retain(|arch| cpu.last() == Some(arch) || targets.iter().any(|target| bodies::is_for(target, *arch)));
        Ok(rungs)
    }
}

/// What the output of `#[kernel]` uses. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use linkme;
    pub use tilekiln_lang::__private::*;

    pub use crate::__site as site;
    pub use crate::capture::captured;

    /// build.rs has no device, so nothing has this mode.
    pub enum Host {}

    /// build.rs has no compiled code to point to.
    pub type Site = ();

    /// The kernels that build.rs includes, gathered by the linker.
    #[linkme::distributed_slice]
    pub static TILEKILN_KERNELS: [Definition];
}

/// Registers a kernel.
#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($name:literal, $library:literal, $symbol:expr, $location:expr, $instances:tt) => {{
        #[$crate::__private::linkme::distributed_slice($crate::__private::TILEKILN_KERNELS)]
        #[linkme(crate = $crate::__private::linkme)]
        static DEFINITION: $crate::__private::Definition = $crate::__private::Definition {
            name: $name,
            module: ::core::module_path!(),
            library: $library,
            symbol: $symbol,
            location: $location,
            instances: &$instances,
        };
    }};
}
