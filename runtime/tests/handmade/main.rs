//! The runtime on bundles that are made by hand, so that each test says exactly what the compiler would have.

mod allocation;
mod checks;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod environment;
#[cfg(feature = "cuda")]
mod fallback;
mod fixture;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpus;
mod machines;
mod process;
mod selection;
mod spans;
mod traits;
mod views;
#[cfg(feature = "wgpu")]
mod webgpu;
