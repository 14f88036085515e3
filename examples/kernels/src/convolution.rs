//! Convolution, as one dot over the window and the channels.

use tilekiln::kernel::*;

/// A batch of images, with channels last, correlated with `filter`. `y`'s shape says how far the window goes, and
/// whatever lies outside `x` counts as zero.
#[kernel(T = [f32, f16])]
pub fn conv2d<T: Float>(
    x: &Tensor<T, B, H, W, C>,
    filter: &Tensor<T, R, S, C, O>,
    stride: i32,
    padding: i32,
    y: &mut Tensor<T, B, P, Q, O>,
) {
    for (b, p, q, o) in grid((each(B), each(P), Q, O)) {
        let mut sum = zeros::<f32>((q, o));
        for r in each(R) {
            for s in each(S) {
                let (h, w) = (p.index() * stride + r.index() - padding, q.index() * stride + s.index() - padding);
                sum += dot(x.load((b, h, w, C)), filter.load((r, s, C, o)), C);
            }
        }
        y.store((b, p, q, o), sum.cast());
    }
}
