//! Capture stops at the limits on a kernel's size, even where the kernel's Rust would never end.

extern crate tilekiln_build as tilekiln;

use tilekiln::__private::captured;

/// Each kernel goes on for ever.
pub mod kernels {
    #![allow(missing_docs)]

    use tilekiln::kernel::*;

    #[kernel]
    pub fn operations(y: &mut Tensor<f32, N>) {
        for n in grid(N) {
            let one = full(n, 1.0);
            y.store(n, std::iter::repeat_n(one, usize::MAX).fold(one, |sum, term| sum + term));
        }
    }

    #[kernel]
    pub fn stores(y: &mut Tensor<f32, N>) {
        for n in grid(N) {
            let one = full(n, 1.0);
            (0..u64::MAX).for_each(|_| y.store(n, one));
        }
    }

    #[kernel]
    pub fn grids(_y: &mut Tensor<f32, N>) {
        for _ in std::iter::repeat(()) {
            for _ in grid(()) {}
        }
    }

    #[helper]
    fn descend(x: Tile<f32>, depth: u64) {
        if x > 0.0 && depth < u64::MAX {
            descend(x, depth + 1);
        }
    }

    #[kernel]
    pub fn regions(y: &mut Tensor<f32, 1>) {
        for _ in grid(()) {
            descend(y.load(0), 0);
        }
    }
}

#[test]
fn each_limit_is_named() {
    for (kernel, expect) in [
        ("operations", "error: this kernel has more than 1000000 operations"),
        ("stores", "error: this kernel has more than 1000000 operations"),
        ("grids", "error: this kernel has more than 4096 grids"),
        ("regions", "error: loops and branches nest more than 32 deep"),
    ] {
        assert_eq!(captured(kernel).expect_err(kernel).lines().next(), Some(expect));
    }
}
