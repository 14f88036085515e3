//! Compiles the kernels for the base CPU rung alone: these tests are about syntax, not targets.

extern crate tilekiln_build as tilekiln;

mod src {
    pub mod control;
    pub mod debugging;
    pub mod folding;
    pub mod spellings;
}

fn main() {
    tilekiln::Builder::new().targets([""; 0]).compile();
}
