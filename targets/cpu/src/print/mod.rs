//! From the vector IR to an object file.

pub mod cranelift;
pub mod rustc;
pub mod wide;
