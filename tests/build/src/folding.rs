//! What a combiner may hold.

use tilekiln::kernel::*;

/// A running sum that stops at each row's own limit, and the row's product modulo that limit.
#[kernel]
pub fn limited(x: &Tensor<i32, R, C>, y: &mut Tensor<i32, 2, R, C>) {
    for r in grid(R) {
        let (row, limit) = (x.load((r, C)), r * 4 + 7);
        y.store((0, r, C), row.scan(C, 0, |a, b| if b < 0 { limit } else { (a + b).minimum(limit) }));
        y.store((1, r, C), row.reduce(C, 1, |a, b| (a * b - 1) % limit + 1));
    }
}

/// The running maximum of the elements as 8-bit floats: with tiles of that type, and with casts inside the function.
#[kernel]
pub fn coarse_peaks(x: &Tensor<f32, R, C>, y: &mut Tensor<f32, 2, R, C>) {
    for r in grid(R) {
        let (row, least) = (x.load((r, C)).cast::<f8e4m3>(), (-Tile::from(448)).cast::<f8e4m3>());
        y.store((0, r, C), row.scan(C, least, |a, b| if a > b { a } else { b }).cast());
        y.store((1, r, C), row.cast::<f32>().scan(C, -448.0, |a, b| a.maximum(b).cast::<f8e4m3>().cast()));
    }
}
