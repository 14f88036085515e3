//! Compiles the kernels.

extern crate tilekiln_build as tilekiln;
mod src {
    pub mod accesses;
    pub mod kernels;
}

fn main() {
    tilekiln::compile()
}
