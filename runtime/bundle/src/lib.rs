//! Compiled kernels as data: the contract between build.rs and the runtime.
//!
//! It lists what a program or an archive holds, without loading a driver or running any of it:
//!
//! ```
//! let program = std::fs::read(std::env::current_exe()?)?;
//! for bundle in tilekiln_bundle::Bundle::find_all(&program) {
//!     for row in bundle.matrix(None) {
//!         println!("{row}"); // kernels::matmul<T = f32> cuda:sm_80/main is available
//!     }
//! }
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The items and fields that this documentation hides serve tilekiln's own crates, and may change in any release. So
//! may the types' serde forms: store a bundle by [`Bundle::to_bytes`], which later releases read.

mod arch;
mod artifact;
mod embedded;
mod encoding;
mod machine;
mod matrix;
mod origin;
mod scan;
mod tensor_map;
mod tuning;

pub use arch::{Arch, DeviceKind};
pub use encoding::{DecodeError, FORMAT_VERSION};
pub use machine::Machine;
pub use matrix::Row;
pub use scan::Unreadable;
use serde::{Deserialize, Serialize};
use tilekiln_ir::Interface;

#[doc(hidden)]
pub use self::{
    arch::Feature,
    artifact::{Artifact, Code, CpuGrid, Cut, GpuGrid, Guard, Temp, Word},
    embedded::{CpuEntry, Embedded},
    machine::{Hardware, Obstacle, PtxTarget, Version},
    origin::{Body, Measurement, Origin, artifact_name, size_class},
    tensor_map::TensorMap,
    tuning::{TUNING_VERSION, Tuning, TuningError, TuningRow},
};

/// Compiled kernels. [`Bundle::matrix`] lists them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    /// The kernels, sorted by path.
    #[doc(hidden)]
    pub kernels: Vec<Kernel>,
    /// The symbols of the CPU functions, in the order of [`Embedded::entries`].
    #[doc(hidden)]
    pub symbols: Vec<String>,
}

/// One `#[kernel]` function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Kernel {
    /// Its path in its crate: `kernels::matmul`.
    pub path: String,
    /// Its instances. A launch takes the first whose types, static sizes and flags match the arguments.
    pub instances: Vec<Instance>,
}

/// A kernel with its listed types, dimensions and flags fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    /// Each listed name with its value here: `("T", "f32")`, `("D", "64")`, or `("D", "_")` for the fallback.
    pub choices: Vec<(String, String)>,
    /// Its parameters.
    #[doc(hidden)]
    pub interface: Interface,
    /// The text form of its IR as captured, which the `reference` device runs.
    #[doc(hidden)]
    pub ir: String,
    /// A hash of that IR without its source locations, by which a tuning file names it.
    #[doc(hidden)]
    pub key: u64,
    /// The ways in which users' bodies stand in within it.
    #[doc(hidden)]
    pub bodies: Vec<Body>,
    /// Its code. Within an arch, the artifact that is expected to be fastest comes first.
    #[doc(hidden)]
    pub artifacts: Vec<Artifact>,
    /// Each arch that was asked for and has no artifact, with the reason.
    #[doc(hidden)]
    pub absent: Vec<(Arch, String)>,
}
