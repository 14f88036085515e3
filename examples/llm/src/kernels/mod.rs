//! The model's kernels.
//!
//! Activations are f32 of shape `[tokens, blocks, 32]`. A matrix is stored in *panels* of 32 outputs, each of which is
//! one unbroken run of memory, block after block. Within a block, neighbouring outputs lie side by side.

pub mod attention;
pub mod dense;
pub mod quantized;
pub mod rows;
