//! The kernels that the known faults need, beyond those of the other groups.

use tilekiln::kernel::*;

#[kernel(tile(N = 32))]
pub fn sum_of_exps(x: &Tensor<f32, N>, y: &mut Tensor<f32, 1>) {
    for _ in grid(()) {
        y.store(0, x.load(N).exp().sum(N));
    }
}

#[kernel(T = [f32, i32])]
pub fn row_sums<T: Element>(x: &Tensor<T, R, C>, y: &mut Tensor<f32, R>) {
    for r in grid(R) {
        y.store(r, x.load((r, C)).cast::<f32>().sum(C));
    }
}

#[kernel]
pub fn fill_with_seven(y: &mut Tensor<u8, R, C>) {
    for (r, c) in grid((R, C)) {
        y.store((r, c), 7);
    }
}

#[kernel]
pub fn fill_with_positions(y: &mut Tensor<u8, N>) {
    for n in grid(N) {
        y.store(n, n.index().cast());
    }
}

#[kernel]
pub fn wrapping_constants(words: &mut Tensor<i32, 2, N>, bytes: &mut Tensor<i8, N>) {
    for n in grid(N) {
        words.store((0, n), full(n, 1i32) << 31);
        words.store((1, n), full(n, i32::MAX) + 1);
        bytes.store(n, full(n, 300i32).cast());
    }
}

#[kernel]
pub fn fill_with_extremes(tiny: &mut Tensor<f32, 8, 16>, infinite: &mut Tensor<f32, 4>) {
    for (r, c) in grid((8, 16)) {
        tiny.store((r, c), 1e-40);
    }
    for n in grid(4) {
        infinite.store(n, f32::NEG_INFINITY);
    }
}

#[kernel]
pub fn cancel(a: &Tensor<f32, N>, b: &Tensor<f32, N>, y: &mut Tensor<f32, 2, N>) {
    for n in grid(N) {
        let (a, b) = (a.load(n), b.load(n));
        y.store((0, n), a * a - b * b);
        y.store((1, n), a.mul_add(a, -(b * b)));
    }
}

#[kernel(tile(k = 32))]
pub fn matmul_in_short_steps(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc += dot(a.load((m, k)), b.load((k, n)), k);
        }
        c.store((m, n), acc);
    }
}

#[kernel]
pub fn number_and_transpose(y: &mut Tensor<i32, 64, 64>) {
    let mut t = temp::<i32>((64, 64));
    for (m, n) in grid((64, 64)) {
        t.store((m, n), 64 * m.index() + n.index());
    }
    for (m, n) in grid((64, 64)) {
        y.store((m, n), t.load((n, m)));
    }
}

#[kernel]
pub fn square(x: &mut Tensor<i32, N>) {
    for n in grid(N) {
        x.store(n, x.load(n) * x.load(n));
    }
}

#[kernel]
pub fn vector_patterns(x: &Tensor<i32, 4>, z: &Tensor<f32, 4>, same: &mut Tensor<bool, 4>, y: &mut Tensor<f32, 4>) {
    for n in grid(4) {
        let at = n.index();
        let c = select(at == 0, 1, select(at == 1, -2, select(at == 2, 3, zeros::<i32>(n))));
        same.store(n, c == c.minimum(x.load(n)));
        y.store(n, z.load(n).maximum(0.0));
    }
}
