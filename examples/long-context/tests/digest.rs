//! A digest of what each form compiles to and launches. A refactoring of the compiler or the runtime must keep it.
//!
//! The IR's text numbers values and names axes as they appear, and holds no locations, so no handle or line shows in it.
//! The launches leave out the rung and the variant, which depend on the machine.

// The kernels are captured here as build.rs captures them.
extern crate tilekiln as runtime;
extern crate tilekiln_build as tilekiln;

#[path = "../src/kernels.rs"]
mod kernels;

use std::fmt::Write;

use long_context::{Context, Form};
use runtime::{Device, Launch};

#[test]
fn the_ir_and_the_launches_are_unchanged() {
    let context = Context::new(&Device::cpu().unwrap(), 1000).unwrap();
    let mut texts = Vec::new();
    let digests = [Form::Tiles(256), Form::Whole, Form::Fused(8)].map(|form| {
        let (mut stream, mut names) = (String::new(), Vec::new());
        for Launch { kernel, instance, grids, temp_bytes, .. } in context.record(form).unwrap().0.launches() {
            writeln!(stream, "launch {kernel}<{instance}>: {grids} grids, {temp_bytes} bytes of temps").unwrap();
            names.extend(kernel.rsplit("::").next());
        }
        names.dedup();
        for mut kernel in names.into_iter().flat_map(|name| tilekiln::__private::captured(name).unwrap()) {
            tilekiln_passes::fuse(&mut kernel);
            stream += &kernel.to_string_without_locations();
        }
        texts.push(stream.clone());
        format!("{:.16}", blake3::hash(stream.as_bytes()).to_hex())
    });
    let expected = ["68862d62957d071d", "a45770c6359d1a76", "fa4ca0fdd55c7ce8"];
    assert_eq!(digests, expected, "if this is meant to have changed, record the new digests:\n{}", texts.join("\n"));
}
