//! The page's kernels. Nothing in them is special to a browser.

use tilekiln::kernel::*;

/// The squared distance from each point to each centre.
#[kernel]
pub fn distances(points: &Tensor<f32, P, D>, centres: &Tensor<f32, C, D>, squares: &mut Tensor<f32, P, C>) {
    for (p, c) in grid((P, C)) {
        let offset = points.load((p, D)) - centres.load((c, D));
        squares.store((p, c), (offset * offset).sum(D));
    }
}

/// Shares each point among the centres, with most for the nearest.
#[kernel]
pub fn shares(squares: &Tensor<f32, P, C>, shares: &mut Tensor<f32, P, C>) {
    for p in grid(P) {
        let row = squares.load((p, C));
        let weight = (row.min(C) - row).exp();
        shares.store((p, C), weight / weight.sum(C));
    }
}
