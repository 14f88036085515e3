//! A user's crate, whose tests drive the host API on every device.

pub mod bodies;
pub mod kernels;
