//! Compiles the quickstart's kernels, their other spellings, and blocks of layers.

extern crate tilekiln_build as tilekiln;

mod src {
    #[rustfmt::skip]
    #[path = "../../../examples/quickstart/src/kernels.rs"]
    pub mod kernels;
    pub mod layers;
    #[cfg(feature = "spellings")]
    pub mod spellings;
}

fn main() {
    tilekiln::compile()
}
