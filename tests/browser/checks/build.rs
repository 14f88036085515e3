//! Compiles the kernels, and the quickstart's.

extern crate tilekiln_build as tilekiln;
#[path = "src/kernels.rs"]
mod kernels;
#[path = "../../../examples/quickstart/src/kernels.rs"]
#[rustfmt::skip]
mod quickstart;

fn main() {
    tilekiln::Builder::new().targets(["wgpu"]).compile()
}
