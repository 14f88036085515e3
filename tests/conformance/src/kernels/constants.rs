//! Values that the compiler folds or prints, and scalar parameters.

use tilekiln::kernel::*;

/// Each row is constant, or made of `x` and constants.
#[kernel]
pub fn integers(x: &Tensor<i32, N>, y: &mut Tensor<i32, 12, N>) {
    for n in grid(N) {
        let (x, one) = (x.load(n), full(n, 1i32));
        let folded =
            [one << 31, (one * 300).cast::<i8>().cast(), one + i32::MAX, (one * i32::MIN) / -1, (one * -7) % 2];
        let divided = [x / 0, x % 0, x / -1, x / 4, x % 4, x.div_ceil(5), x << 33];
        for (row, result) in folded.into_iter().chain(divided).enumerate() {
            y.store((row, n), result);
        }
    }
}

#[kernel]
pub fn floats(x: &Tensor<f32, N>, divisor: f32, y: &mut Tensor<f32, 10, N>) {
    for n in grid(N) {
        let x = x.load(n);
        let stored = [1e-40, f32::NEG_INFINITY, -0.0].map(|constant| full(n, constant));
        let rounded = [65510.0, 65520.0].map(|constant: f32| full(n, constant).cast::<f16>().cast());
        let computed = [x.clamp(0.0, 1.0), x + 0.0, x * 0.0, x / divisor, x / 3.0];
        for (row, result) in stored.into_iter().chain(rounded).chain(computed).enumerate() {
            y.store((row, n), result);
        }
    }
}

#[kernel]
pub fn scalars(a: i8, b: u16, c: bool, d: f16, e: bf16, f: u32, y: &mut Tensor<u32, 6>) {
    for _ in grid(()) {
        let bits = [a.cast(), b.cast(), c.cast(), d.bitcast::<u16>().cast(), e.bitcast::<u16>().cast(), f];
        for (at, bits) in bits.into_iter().enumerate() {
            y.store(at, bits);
        }
    }
}

#[kernel]
pub fn uniform(seed: u64, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, rand(seed, n.index()));
    }
}
