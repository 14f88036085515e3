//! Compiled kernels as data: the contract between build.rs and the runtime.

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

pub use arch::{Arch, DeviceKind, Feature};
pub use artifact::{Artifact, Code, CpuGrid, Cut, GpuGrid, Guard, Temp, Word};
pub use embedded::{CpuEntry, Embedded};
pub use encoding::{DecodeError, FORMAT_VERSION};
pub use machine::{Hardware, Machine, Obstacle, PtxTarget, Version};
pub use matrix::Row;
pub use origin::{Body, Measurement, Origin, artifact_name, size_class};
pub use scan::Unreadable;
use serde::{Deserialize, Serialize};
pub use tensor_map::TensorMap;
use tilekiln_ir::Interface;
pub use tuning::{TUNING_VERSION, Tuning, TuningError, TuningRow};

/// Compiled kernels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    /// The kernels, sorted by path.
    pub kernels: Vec<Kernel>,
    /// The symbols of the CPU functions, in the order of [`Embedded::entries`].
    pub symbols: Vec<String>,
}

/// One `#[kernel]` function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    pub interface: Interface,
    /// The text form of its IR as captured, which the `reference` device runs.
    pub ir: String,
    /// A hash of that IR without its source locations, by which a tuning file names it.
    pub key: u64,
    /// The ways in which users' bodies stand in within it.
    pub bodies: Vec<Body>,
    /// Its code. Within an arch, the artifact that is expected to be fastest comes first.
    pub artifacts: Vec<Artifact>,
    /// Each arch that was asked for and has no artifact, with the reason.
    pub absent: Vec<(Arch, String)>,
}
