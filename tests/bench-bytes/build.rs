//! Compiles the kernels for the CPU.

extern crate tilekiln_build as tilekiln;

mod src {
    pub mod kernels;
}

fn main() {
    tilekiln::Builder::new().targets(["cpu"]).compile()
}
