//! Compiles the kernels of `probe`, and tells the command and its tests which machine it is built for.

extern crate tilekiln_build as tilekiln;

mod src {
    pub mod probe {
        pub mod kernels;
    }
}

fn main() {
    println!("cargo::rustc-env=TILEKILN_HOST={}", std::env::var("TARGET").expect("Cargo sets it"));
    tilekiln::compile();
}
