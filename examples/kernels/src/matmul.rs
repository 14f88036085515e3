//! Products of dense matrices. They accumulate in f32, and take any number of rows.

use tilekiln::kernel::*;

/// `c = a b`.
#[kernel(T = [f32, f16])]
pub fn matmul<T: Float>(a: &Tensor<T, M, K>, b: &Tensor<T, K, N>, c: &mut Tensor<T, M, N>) {
    for (m, n) in grid((M, N)) {
        c.store((m, n), dot(a.load((m, K)), b.load((K, n)), K).cast());
    }
}

/// `y = x w^T`: each row of `w` holds the weights of one output.
#[kernel(T = [f32, f16])]
pub fn linear<T: Float>(x: &Tensor<T, M, K>, w: &Tensor<T, N, K>, y: &mut Tensor<T, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), dot(x.load((m, K)), w.load((n, K)), K).cast());
    }
}

/// [`matmul`] for each of a batch. Broadcast a view to share a matrix.
#[kernel(T = [f32, f16])]
pub fn batched_matmul<T: Float>(a: &Tensor<T, B, M, K>, b: &Tensor<T, B, K, N>, c: &mut Tensor<T, B, M, N>) {
    for (i, m, n) in grid((each(B), M, N)) {
        c.store((i, m, n), dot(a.load((i, m, K)), b.load((i, K, n)), K).cast());
    }
}

/// `y = w x`, for one row of f32 activations.
#[kernel(T = [f32, f16])]
pub fn matvec<T: Float>(w: &Tensor<T, N, K>, x: &Tensor<f32, K>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, dot(w.load((n, K)).cast::<f32>(), x.load(K), K));
    }
}
