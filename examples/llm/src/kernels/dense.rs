//! Matrices in f16, as `[panels, blocks, 32 inputs, 32 outputs]`.

use tilekiln::kernel::*;

use super::rows::{activations, add_to, normalized, swiglu};

/// Stores a matrix that has a row for each output.
#[kernel]
pub fn pack(matrix: &Tensor<f32, P, 32, B, 32>, w: &mut Tensor<f16, P, B, 32, 32>) {
    for (p, b) in grid((each(P), B)) {
        let (j, t) = (whole(32), whole(32));
        w.store((p, b, j, t), matrix.load((p, t, b, j)).cast());
    }
}

/// The matrix's row for each token.
#[kernel]
pub fn embed(tokens: &Tensor<u32, M>, w: &Tensor<f16, P, B, 32, 32>, y: &mut Tensor<f32, M, B, 32>) {
    for (m, b) in grid((each(M), B)) {
        let (token, j) = (tokens.load(m), whole(32));
        y.store((m, b, j), w.load((token / 32, b, j, token % 32)).cast());
    }
}

/// `y = w norm(x)`.
#[kernel(M = [1, _])]
pub fn project(
    x: &Tensor<f32, M, B, 32>,
    norm: &Tensor<f32, B, 32>,
    eps: f32,
    w: &Tensor<f16, P, B, 32, 32>,
    y: &mut Tensor<f32, M, P, 32>,
) {
    multiply(&normalized(x, norm, eps), w, y);
}

/// `y += w x`.
#[kernel(M = [1, _])]
pub fn accumulate(x: &Tensor<f32, M, B, 32>, w: &Tensor<f16, P, B, 32, 32>, y: &mut Tensor<f32, M, P, 32>) {
    add_to(&product(x, w), y);
}

/// `y = silu(gate norm(x)) * up norm(x)`.
#[kernel(M = [1, _])]
pub fn gated(
    x: &Tensor<f32, M, B, 32>,
    norm: &Tensor<f32, B, 32>,
    eps: f32,
    gate: &Tensor<f16, P, B, 32, 32>,
    up: &Tensor<f16, P, B, 32, 32>,
    y: &mut Tensor<f32, M, P, 32>,
) {
    let x = normalized(x, norm, eps);
    swiglu(&product(&x, gate), &product(&x, up), y);
}

fn product(x: &Tensor<f32>, w: &Tensor<f16>) -> Tensor<f32> {
    let mut y = activations(x.dim(0), w.dim(0));
    multiply(x, w, &mut y);
    y
}

#[helper]
fn multiply(x: &Tensor<f32>, w: &Tensor<f16>, y: &mut Tensor<f32>) {
    for (m, p) in grid((x.dim(0), w.dim(0))) {
        let (b, j, t) = (whole(x.dim(1)), whole(32), whole(32));
        y.store((m, p, t), dot(x.load((m, b, j)), w.load((p, b, j, t)).cast::<f32>(), (b, j)));
    }
}
