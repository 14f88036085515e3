//! Tests of the passes, through the text form.
//!
//! Each pass has a file of kernels in `cases`, and beside it the text that the pass must make of them.
//! `UPDATE_EXPECT=1` rewrites those. Every result is also verified, and run on the interpreter beside its original.

mod fusion;
mod oracle;
mod pipeline;
mod ranges;
mod snapshots;

use tilekiln_ir::{Kernel, check_rules, verify};

/// Parses a kernel that a user could have written.
fn parse(text: &str) -> Kernel {
    let kernel = Kernel::parse(text).unwrap_or_else(|fault| panic!("{fault}\n{text}"));
    verify(&kernel).and_then(|()| check_rules(&kernel)).unwrap_or_else(|fault| panic!("{fault}\n{text}"));
    kernel
}

/// The kernels of a file, which blank lines separate.
fn cases(file: &str) -> impl Iterator<Item = Kernel> {
    file.split("\n\n").map(parse)
}
