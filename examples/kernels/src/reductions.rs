//! Reductions of one long vector. Each folds chunks in parallel, and then their results.

use tilekiln::kernel::*;

const CHUNK: i32 = 1 << 14;

/// The sum of the elements, with the same bits at every run.
#[kernel(T = [f32, f16])]
pub fn sum<T: Float>(x: &Tensor<T, N>, y: &mut Tensor<f32, 1>) {
    let chunks = N.div_ceil(CHUNK);
    let mut parts = temp::<f32>(chunks);
    for c in grid(each(chunks)) {
        let j = whole(CHUNK);
        parts.store(c, x.load(c.index() * CHUNK + j.index()).sum(j));
    }
    for () in grid(()) {
        y.store(0, parts.load(chunks).sum(chunks));
    }
}

/// The position of the first NaN, else of the first greatest element; -1 if there is none.
#[kernel(T = [f32, f16])]
pub fn argmax<T: Float>(x: &Tensor<T, N>, y: &mut Tensor<i32, 1>) {
    let chunks = N.div_ceil(CHUNK);
    let (mut values, mut places) = (temp::<T>(chunks), temp::<i32>(chunks));
    for c in grid(each(chunks)) {
        let j = whole(CHUNK);
        let chunk = x.load_or(c.index() * CHUNK + j.index(), f32::NEG_INFINITY);
        values.store(c, chunk.max(j));
        places.store(c, c.index() * CHUNK + chunk.argmax(j));
    }
    for () in grid(()) {
        y.store(0, places.load_or(values.load(chunks).argmax(chunks), -1));
    }
}
