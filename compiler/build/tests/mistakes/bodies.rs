//! Bodies that do not match their kernels, in ways that rustc cannot see.

use tilekiln::__private::captured;
use tilekiln::kernel::*;

macro_rules! with_body {
    ($name:ident: $body:ident($($parameters:tt)*), $($when:tt)*) => {
        #[kernel(body($body, $($when)*))]
        fn $name(_x: &Tensor<f32, M, N>, _y: &mut Tensor<f32, M, N>) {}
        #[kernel]
        fn $body($($parameters)*) {}
    };
}
with_body!(ranks: flat(_a: &Tensor<f32, M>, _b: &mut Tensor<f32, M>), variant = "v");
with_body!(orders: turned(_a: &Tensor<f32, R, C>, _b: &mut Tensor<f32, C, R>), on = "cuda");
with_body!(sizes: fixed(_a: &Tensor<f32, R, 64>, _b: &mut Tensor<f32, R, 64>), on = "cpu:aarch64");
with_body!(accesses: idle(_a: &Tensor<f32, R, C>, _b: &Tensor<f32, R, C>), variant = "v");
with_body!(targets: right(_a: &Tensor<f32, R, C>, _b: &mut Tensor<f32, R, C>), on = "tpu");

#[test]
fn a_mismatch_names_the_body_and_the_parameter() {
    for (name, expect) in [
        ("ranks", "`flat` cannot be a body of `ranks`: its `_a` has rank 1, not 2"),
        ("orders", "`turned` cannot be a body of `orders`: its `_b` has N as dimension 0, not M"),
        ("sizes", "`fixed` cannot be a body of `sizes`: its `_a` has 64 as dimension 1, not N"),
        ("accesses", "`idle` cannot be a body of `accesses`: its `_b` is `&`, not `&mut`"),
        ("targets", "the body `right` is for `tpu`, which is not a target"),
    ] {
        let message = captured(name).unwrap_err();
        assert!(message.starts_with(&format!("error: {expect}\n")) && message.contains("bodies.rs:"), "{message}");
    }
}
