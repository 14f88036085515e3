//! Kernels on other libraries' memory, with no copy. Each module shows one kind, and `docs/interop.md` has the rules.

#[doc(hidden)]
pub mod accesses;
pub mod arrays;
#[cfg(feature = "candle")]
pub mod candle;
pub mod cuda;
pub mod kernels;
pub mod mapped;
pub mod slices;
pub mod unblocked;
pub mod webgpu;
