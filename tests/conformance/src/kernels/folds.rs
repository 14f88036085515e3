//! Reductions, scans and dots.

use tilekiln::kernel::*;

#[kernel]
pub fn float_folds(x: &Tensor<f32, R, C>, values: &mut Tensor<f32, 5, R>, places: &mut Tensor<i32, 2, R>) {
    for r in grid(R) {
        let row = x.load((r, C));
        for (number, result) in
            [row.sum(C), row.prod(C), row.max(C), row.min(C), row.exp().sum(C)].into_iter().enumerate()
        {
            values.store((number, r), result);
        }
        places.store((0, r), row.argmax(C));
        places.store((1, r), row.argmin(C));
    }
}

#[kernel]
pub fn byte_folds(x: &Tensor<i8, R, C>, y: &mut Tensor<i32, 7, R>) {
    for r in grid(R) {
        let row = x.load((r, C));
        let numbers = [row.sum(C), (row | 1).prod(C), row.max(C).cast(), row.min(C).cast(), row.argmax(C)];
        let truths = [(row > -2).any(C).cast(), (row < 0).all(C).cast()];
        for (number, result) in numbers.into_iter().chain(truths).enumerate() {
            y.store((number, r), result);
        }
    }
}

/// Over a middle axis, and over two axes at once.
#[kernel]
pub fn inner_sums(x: &Tensor<i32, A, B, C>, middle: &mut Tensor<i32, A, C>, both: &mut Tensor<i32, A>) {
    for (a, c) in grid((A, C)) {
        middle.store((a, c), (x.load((a, B, c)) + 1).sum(B));
    }
    for a in grid(A) {
        both.store(a, (x.load((a, B, C)) + 1).sum((B, C)));
    }
}

#[kernel]
pub fn half_norm(x: &Tensor<f16, N>, squares: &mut Tensor<f32, 1>, y: &mut Tensor<f32, N>) {
    for _ in grid(()) {
        let x = x.load(N);
        let sum = (x * x).sum(N);
        squares.store(0, sum);
        y.store(N, x.cast::<f32>() / (sum / N.size().cast::<f32>()).sqrt());
    }
}

#[kernel]
pub fn running_sums(x: &Tensor<i32, R, C>, along: &mut Tensor<i32, R, C>, down: &mut Tensor<f32, R, C>) {
    for r in grid(R) {
        along.store((r, C), (x.load((r, C)) + 1).cumsum(C));
    }
    for c in grid(C) {
        down.store((R, c), x.load((R, c)).cast::<f32>().cumsum(R));
    }
}

#[kernel]
pub fn byte_matmul(a: &Tensor<i8, M, K>, b: &Tensor<i8, N, K>, c: &mut Tensor<i32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<i32>((m, n));
        for k in tiles(K) {
            acc += dot(a.load((m, k)), b.load((n, k)), k);
        }
        c.store((m, n), acc);
    }
}

/// Both factors are computed, so neither has zeros in its dead lanes.
#[kernel]
pub fn shifted_matmul(a: &Tensor<i32, M, K>, b: &Tensor<i32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc += dot(a.load((m, k)).cast::<f32>() + 1.0, b.load((k, n)).cast::<f32>() - 2.0, k);
        }
        c.store((m, n), acc);
    }
}

/// Folds that each read their loads once. The third starts late, and runs off the row's end.
#[kernel]
pub fn single_passes(a: &Tensor<i32, R, C>, b: &Tensor<i16, R, C>, y: &mut Tensor<i32, 4, R>) {
    for r in grid(R) {
        y.store((0, r), (b.load((r, C)).cast::<i32>() ^ C.index()).sum(C));
    }
    for r in grid(each(R)) {
        y.store((1, r), dot(a.load((r, C)).cast::<f32>(), a.load((0, C)).cast::<f32>(), C).cast());
    }
    for r in grid(each(R)) {
        let j = whole(1 << 14);
        y.store((2, r), (a.load_or((r, j.index() + 5), 1) ^ j.index()).sum(j));
    }
    for r in grid(each(R)) {
        let both = (a.load((r, C)) + b.load((r, C)).cast::<i32>(), C.index());
        let last_greatest =
            both.reduce(C, (i32::MIN, -1), |a, b| if a.0 > b.0 || a.0 == b.0 && a.1 > b.1 { a } else { b });
        y.store((3, r), last_greatest.1);
    }
}
