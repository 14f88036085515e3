//! The kernels of the cases. The build script compiles this module too.

pub mod bytes;
pub mod combiners;
pub mod constants;
pub mod control;
pub mod five;
pub mod folds;
pub mod fp8;
pub mod memory;
#[rustfmt::skip]
pub mod models;
pub mod operations;
pub mod printing;
pub mod ranges;
pub mod rows;
pub mod spellings;
pub mod windows;
