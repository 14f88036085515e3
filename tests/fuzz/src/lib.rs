//! The differential fuzzer: runs kernels on each target, and compares every byte with the interpreter's.
//!
//! A [`Case`] is a kernel with its launches. A [`Worker`] checks it on a [`Lane`] in another process, so that a crash or
//! a hang is a verdict like any other. [`shrink`] makes a failing case small. `docs/testing.md` has the commands.

mod case;
mod check;
mod fenced;
mod lane;
mod launch;
mod shrink;
mod views;
mod worker;

pub use case::Case;
pub use lane::{Lane, Tally};
pub use shrink::shrink;
pub use worker::{Verdict, Worker, serve};
