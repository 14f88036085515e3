//! Kernels for inference and training, written once in tilekiln's public language.
//!
//! Each function launches on the device of its tensors. To call one from a kernel of your own, where it is fused with
//! its neighbours, list this crate under `[build-dependencies]` too.
//!
//! ```
//! use tilekiln::{Device, Tensor};
//!
//! let device = Device::cpu()?;
//! let x = Tensor::from_slice(&device, [4], &[3.0f32, 9.0, 9.0, 1.0])?;
//! let mut best = Tensor::<i32>::zeros(&device, [1])?;
//! tilekiln_kernels::reductions::argmax(&x, &mut best)?;
//! assert_eq!(best.to_vec()?, [1]);
//! # Ok::<(), tilekiln::Error>(())
//! ```

pub mod attention;
pub mod convolution;
pub mod matmul;
pub mod pointwise;
pub mod quantized;
pub mod reductions;
pub mod rows;
