//! Compiles the kernels. For wasm32 that gives WGSL alone.

extern crate tilekiln_build as tilekiln;
mod src {
    pub mod kernels;
}

fn main() {
    tilekiln::Builder::new().targets(["wgpu"]).compile()
}
