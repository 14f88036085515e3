//! Tells the command, and its tests, which machine it is built for.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=TILEKILN_HOST={}", std::env::var("TARGET").expect("Cargo sets it"));
}
