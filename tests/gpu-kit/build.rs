//! Compiles the quickstart's kernels for CUDA, at the compiler's own tiles and at others.

extern crate tilekiln_build as tilekiln;

mod src {
    #[rustfmt::skip]
    #[path = "../../../examples/quickstart/src/kernels.rs"]
    pub mod kernels;
    pub mod tiled;
}

fn main() {
    tilekiln::Builder::new().targets(["cuda"]).compile()
}
