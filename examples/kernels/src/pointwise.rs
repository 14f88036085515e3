//! Kernels in which each element of the result comes from one element of each input. Flatten a tensor to pass it.

use tilekiln::kernel::*;

/// `c = a + b`.
#[kernel(T = [f32, f16])]
pub fn add<T: Float>(a: &Tensor<T, N>, b: &Tensor<T, N>, c: &mut Tensor<T, N>) {
    for n in grid(N) {
        c.store(n, a.load(n) + b.load(n));
    }
}

/// `y = silu(gate) * up`.
#[kernel(T = [f32, f16])]
pub fn swiglu<T: Float>(gate: &Tensor<T, N>, up: &Tensor<T, N>, y: &mut Tensor<T, N>) {
    for n in grid(N) {
        y.store(n, (silu(gate.load(n).cast()) * up.load(n).cast::<f32>()).cast());
    }
}

/// `y` is `x` with its rows as columns.
#[kernel(T = [f32, f16])]
pub fn transpose<T: Float>(x: &Tensor<T, M, N>, y: &mut Tensor<T, N, M>) {
    for (m, n) in grid((M, N)) {
        y.store((n, m), x.load((m, n)));
    }
}

/// The rows of `table` that `ids` names. An id past its end gives zeros.
#[kernel(T = [f32, f16])]
pub fn embed<T: Float>(ids: &Tensor<u32, S>, table: &Tensor<T, V, D>, y: &mut Tensor<f32, S, D>) {
    for (s, d) in grid((S, D)) {
        y.store((s, d), table.load((ids.load(s), d)).cast());
    }
}

/// `x / (1 + exp(-x))`.
pub fn silu(x: Tile<f32>) -> Tile<f32> {
    x * x.sigmoid()
}
