//! The kernels that the commands are tested on. Each costs a build for every rung, so they are few.

use tilekiln::kernel::*;

#[kernel]
pub fn softmax(x: &Tensor<f32, R, C>, y: &mut Tensor<f32, R, C>) {
    for r in grid(R) {
        let row = x.load((r, C));
        let e = (row - row.max(C)).exp();
        y.store((r, C), e * (1.0 / e.sum(C)));
    }
}

#[kernel]
pub fn matmul(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc += dot(a.load((m, k)), b.load((k, n)), k);
        }
        c.store((m, n), acc);
    }
}

#[kernel(T = [f32, f16])]
pub fn scale<T: Float>(x: &Tensor<T, N>, factor: f32, y: &mut Tensor<T, N>) {
    for n in grid(N) {
        y.store(n, (x.load(n).cast::<f32>() * factor).cast());
    }
}
