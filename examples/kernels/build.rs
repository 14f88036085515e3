//! Compiles the kernels.

extern crate tilekiln_build as tilekiln;

mod src {
    pub mod attention;
    pub mod convolution;
    pub mod matmul;
    pub mod pointwise;
    pub mod quantized;
    pub mod reductions;
    pub mod rows;
}

fn main() {
    tilekiln::compile()
}
