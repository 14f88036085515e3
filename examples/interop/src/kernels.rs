//! The examples' kernels. Nothing in them depends on whose memory they get.

use tilekiln::kernel::*;

/// `c = a b`.
#[kernel]
pub fn matmul(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        c.store((m, n), dot(a.load((m, K)), b.load((K, n)), K));
    }
}

/// Each row less its greatest element.
#[kernel]
pub fn below_max(x: &Tensor<f32, R, C>, y: &mut Tensor<f32, R, C>) {
    for r in grid(R) {
        let row = x.load((r, C));
        y.store((r, C), row - row.max(C));
    }
}
