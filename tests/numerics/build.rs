//! Compiles the kernels, as any user's build script does.

extern crate tilekiln_build as tilekiln;

mod src {
    pub mod kernels;
}

fn main() {
    tilekiln::compile()
}
