//! Compiles the quickstart's kernels and their other spellings.

extern crate tilekiln_build as tilekiln;

mod src {
    #[rustfmt::skip]
    #[path = "../../../examples/quickstart/src/kernels.rs"]
    pub mod kernels;
    #[cfg(feature = "spellings")]
    pub mod spellings;
}

fn main() {
    tilekiln::compile()
}
