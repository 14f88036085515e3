//! Matrices with the numbers of GGUF's Q4_0 and Q8_0: codes of `[panels, blocks, 32 outputs, W]` bytes, and an f16 scale
//! for each block of each output.
//!
//! With `W = 16`, a block's low nibbles come first and then its high ones, each 8 more than its code. With `W = 32`, each
//! byte is 128 more than its code.

use tilekiln::kernel::*;

use super::rows::{activations, add_to, normalized, swiglu};

/// Quantises a matrix that has a row for each output, with ggml's rounding.
#[kernel(W = [16, 32])]
pub fn pack(
    matrix: &Tensor<f32, P, 32, B, 32>,
    codes: &mut Tensor<u8, P, B, 32, W>,
    scales: &mut Tensor<f16, P, B, 32>,
) {
    let nibbles = W.as_static() == Some(16);
    for (p, b, t) in grid((each(P), each(B), 32)) {
        let (all, j) = (whole(32), whole(16));
        let block = matrix.load((p, t, b, all));
        let scale = if nibbles { block.at(all, block.abs().argmax(all)) / -8.0 } else { block.abs().max(all) / 127.0 };
        let inverse = select(scale == 0.0, 0.0, 1.0 / scale);
        let halves = [0, 16].map(|first| matrix.load((p, t, b, j.index() + first)) * inverse);
        if nibbles {
            let [low, high] = halves.map(|half| (half + 8.5).minimum(15.0).cast::<u8>());
            codes.store((p, b, t, j), low | (high << 4));
        } else {
            let [low, high] = halves.map(|half| (half.round() + 128.0).cast::<u8>());
            codes.store((p, b, t, j), low);
            codes.store((p, b, t, j.index() + 16), high);
        }
        scales.store((p, b, t), scale.cast());
    }
}

/// The matrix's row for each token.
#[kernel(W = [16, 32])]
pub fn embed(
    tokens: &Tensor<u32, M>,
    codes: &Tensor<u8, P, B, 32, W>,
    scales: &Tensor<f16, P, B, 32>,
    y: &mut Tensor<f32, M, B, 32>,
) {
    for (m, b) in grid((each(M), B)) {
        let (token, j) = (tokens.load(m), whole(16));
        let (p, t) = (token / 32, token % 32);
        for (first, half) in halves(W, |first| codes.load((p, b, t, j.index() + first))) {
            y.store((m, b, j.index() + first), half.cast::<f32>() * scales.load((p, b, t)).cast::<f32>());
        }
    }
}

/// `y = w norm(x)`.
#[kernel(M = [1, _], W = [16, 32])]
pub fn project(
    x: &Tensor<f32, M, B, 32>,
    norm: &Tensor<f32, B, 32>,
    eps: f32,
    codes: &Tensor<u8, P, B, 32, W>,
    scales: &Tensor<f16, P, B, 32>,
    y: &mut Tensor<f32, M, P, 32>,
) {
    multiply(&normalized(x, norm, eps), (codes, scales), y);
}

/// `y += w x`.
#[kernel(M = [1, _], W = [16, 32])]
pub fn accumulate(
    x: &Tensor<f32, M, B, 32>,
    codes: &Tensor<u8, P, B, 32, W>,
    scales: &Tensor<f16, P, B, 32>,
    y: &mut Tensor<f32, M, P, 32>,
) {
    add_to(&product(x, (codes, scales)), y);
}

/// `y = silu(gate norm(x)) * up norm(x)`.
#[kernel(M = [1, _], W = [16, 32])]
pub fn gated(
    x: &Tensor<f32, M, B, 32>,
    norm: &Tensor<f32, B, 32>,
    eps: f32,
    gate: &Tensor<u8, P, B, 32, W>,
    gate_scales: &Tensor<f16, P, B, 32>,
    up: &Tensor<u8, P, B, 32, W>,
    up_scales: &Tensor<f16, P, B, 32>,
    y: &mut Tensor<f32, M, P, 32>,
) {
    let x = normalized(x, norm, eps);
    swiglu(&product(&x, (gate, gate_scales)), &product(&x, (up, up_scales)), y);
}

type Matrix<'a> = (&'a Tensor<u8>, &'a Tensor<f16>);

fn product(x: &Tensor<f32>, w: Matrix) -> Tensor<f32> {
    let mut y = activations(x.dim(0), w.0.dim(0));
    multiply(x, w, &mut y);
    y
}

/// The activations are rounded to bytes, so that integers are multiplied.
#[helper]
fn multiply(x: &Tensor<f32>, (codes, scales): Matrix, y: &mut Tensor<f32>) {
    let (bytes, steps) = round(x);
    for (m, p) in grid((x.dim(0), codes.dim(0))) {
        let (b, j, t) = (whole(x.dim(1)), whole(16), whole(32));
        let halves = halves(codes.dim(3), |first| codes.load((p, b, t, j.index() + first)));
        let [low, high] = halves.map(|(first, half)| dot(half, bytes.load((m, b, j.index() + first)), j));
        let sums = (low + high).cast::<f32>() * scales.load((p, b, t)).cast::<f32>() * steps.load((m, b));
        y.store((m, p, t), sums.sum(b));
    }
}

/// Each block as multiples of a step of its own, and those steps.
#[helper]
fn round(x: &Tensor<f32>) -> (Tensor<i8>, Tensor<f32>) {
    let (mut bytes, mut steps) = (temp::<i8>((x.dim(0), x.dim(1), 32)), temp::<f32>((x.dim(0), x.dim(1))));
    for (m, b) in grid((x.dim(0), x.dim(1))) {
        let j = whole(32);
        let block = x.load((m, b, j));
        let step = block.abs().max(j) / 127.0;
        steps.store((m, b), step);
        bytes.store((m, b, j), (block * (1.0 / step.maximum(1e-30))).round_ties_even().cast());
    }
    (bytes, steps)
}

/// The codes of a block's two halves, each with its first column. `bytes` loads 16 of the block's bytes.
fn halves(width: Dim, bytes: impl Fn(i32) -> Tile<u8>) -> [(i32, Tile<i8>); 2] {
    if width.as_static() == Some(16) {
        [(0, bytes(0) & 15), (16, bytes(0) >> 4)].map(|(first, nibble)| (first, nibble.cast::<i8>() - 8))
    } else {
        [0, 16].map(|first| (first, (bytes(first) - 128).bitcast()))
    }
}
