//! From the vector IR to an object file.

pub mod cranelift;
pub mod rustc;
mod spelling;
pub mod wide;
