//! Tile kernels in Rust, compiled ahead of time for CUDA, WebGPU and the CPU.
//!
//! A program opens a [`Device`], makes [`Tensor`]s on it, and passes them, or [`View`]s of them, to its kernels.
//!
//! ```
//! use tilekiln::{Device, Tensor};
//!
//! let device = Device::cpu()?;
//! let x = Tensor::from_slice(&device, [2, 3], &[1, 2, 3, 4, 5, 6])?;
//! assert_eq!(x.view().slice(1, 1..3)?.permute([1, 0])?.to_vec()?, [2, 5, 3, 6]);
//! # Ok::<(), tilekiln::Error>(())
//! ```

mod counters;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod error;
mod launch;
mod launcher;
mod plan;
#[cfg(feature = "reference")]
mod reference;
mod tensor;
#[cfg(feature = "wgpu")]
mod webgpu;

pub use device::Device;
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use launch::{Explanation, Launch, explain, with_variant};
pub use plan::Plan;
pub use tensor::{AsView, AsViewMut, Tensor, View, ViewMut};
pub use tilekiln_ir::{Element, f8e4m3, f8e5m2};
pub use tilekiln_lang::kernel;

/// What the output of `#[kernel]` uses. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use tilekiln_bundle::Embedded;
    pub use tilekiln_lang::__private::*;

    pub use crate::__site as site;
    pub use crate::counters::Counters;

    pub use crate::launch::{Arg, Launcher, printed_by};
    pub use crate::launcher::{Host, Site};

    /// Whether a device is a GPU in name only, as far as its driver says.
    pub fn is_software(device: &crate::Device) -> bool {
        device.backend().is_software()
    }
}
