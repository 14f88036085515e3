//! The conformance suite: every case on every lane, as a test named `LANE::GROUP::CASE`, and then `lane_parity`.
//!
//! A case launches kernels through the public API and compares the results with plain Rust, within the bounds of
//! `docs/semantics.md`. With `TILEKILN_LANES=all`, a lane that cannot start fails. Otherwise it is reported as not run,
//! and its tests as ignored.

mod array;
mod cases;
mod exceptions;
mod harness;
mod kernels;
mod lanes;
mod number;
mod value;

/// How a case ends.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn main() -> std::process::ExitCode {
    harness::main()
}
