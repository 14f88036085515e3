//! Loads that skip elements or slide along a row, and folds that use each element many times.

use tilekiln::kernel::*;

/// Every second element from before the row's start, every fourth, and every second of a narrow type.
#[kernel]
pub fn every_other(a: &Tensor<f32, R, C>, b: &Tensor<i8, R, C>, y: &mut Tensor<f32, 3, R, Q>) {
    for (r, q) in grid((R, Q)) {
        y.store((0, r, q), a.load_or((r, 2 * q.index() - 1), 77.0));
        y.store((1, r, q), a.load((r, 4 * q.index() + 3)));
        y.store((2, r, q), b.load((r, 2 * q.index())).cast());
    }
}

/// A filter with every third element as its taps. The last windows may run off the signal's end.
#[kernel]
pub fn dilated(x: &Tensor<i32, L>, taps: &Tensor<i32, T>, y: &mut Tensor<i32, N>) {
    for n in grid(N) {
        y.store(n, (x.load_or(n.index() + 3 * T.index() + 1, 5) * taps.load(T)).sum(T));
    }
}

/// The sum of each patch of 3 by 3 elements: at every column, and at every second.
#[kernel]
pub fn blurred(x: &Tensor<i16, H, W>, y: &mut Tensor<i32, 2, R, C>) {
    for (r, c) in grid((R, C)) {
        let (i, j) = (whole(3), whole(3));
        let patch = |first: Tile<i32>| x.load((r.index() + i.index(), first + j.index())).cast::<i32>().sum((i, j));
        y.store((0, r, c), patch(c.index()));
        y.store((1, r, c), patch(2 * c.index()));
    }
}

/// The distance along the axes between each pair of rows, and for each row of `a` the first of the nearest.
#[kernel]
pub fn distances(a: &Tensor<i32, M, K>, b: &Tensor<i32, N, K>, all: &mut Tensor<i32, M, N>, near: &mut Tensor<i32, M>) {
    for (m, n) in grid((M, N)) {
        all.store((m, n), (a.load((m, K)) - b.load((n, K))).abs().sum(K));
    }
    for m in grid(M) {
        near.store(m, (a.load((m, K)) - b.load((N, K))).abs().sum(K).argmin(N));
    }
}
