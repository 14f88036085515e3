//! The 8-bit floats.

use tilekiln::kernel::*;

/// Every byte as a `T`, widened; and `x` narrowed, through a temp of `T`, with `filler` past its end.
#[kernel(T = [f8e4m3, f8e5m2])]
pub fn convert<T: Element>(
    bytes: &Tensor<T, B>,
    x: &Tensor<f32, N>,
    filler: T,
    wide: &mut Tensor<f32, 2, B>,
    narrow: &mut Tensor<T, { N + 1 }>,
) {
    for b in grid(B) {
        let byte = bytes.load(b);
        wide.store((0, b), byte.cast());
        wide.store((1, b), select(byte.lt(filler), byte.cast::<i32>(), byte.bitcast::<u8>().cast::<i32>()).cast());
    }
    let mut kept = temp::<T>(N);
    for n in grid(N) {
        kept.store(n, x.load(n).cast());
    }
    for n in grid(N + 1) {
        narrow.store(n, kept.load_or(n, filler));
    }
}
