//! What is done to each token's row, whatever the weights' format.

use tilekiln::kernel::*;

/// `y = x / sqrt(sum(x^2) + eps) * weight`. The host folds the row's true length into `eps` and `weight`.
#[helper]
pub fn normalized(x: &Tensor<f32>, weight: &Tensor<f32>, eps: Tile<f32>) -> Tensor<f32> {
    let mut y = activations(x.dim(0), x.dim(1));
    for m in grid(x.dim(0)) {
        let (b, j) = (whole(x.dim(1)), whole(32));
        let row = x.load((m, b, j));
        y.store((m, b, j), row * ((row * row).sum((b, j)) + eps).rsqrt() * weight.load((b, j)));
    }
    y
}

/// `y += x`.
#[helper]
pub fn add_to(x: &Tensor<f32>, y: &mut Tensor<f32>) {
    for (m, b) in grid((x.dim(0), x.dim(1))) {
        let j = whole(32);
        y.store((m, b, j), y.load((m, b, j)) + x.load((m, b, j)));
    }
}

/// `y = silu(gate) * up`.
#[helper]
pub fn swiglu(gate: &Tensor<f32>, up: &Tensor<f32>, y: &mut Tensor<f32>) {
    for (m, b) in grid((gate.dim(0), gate.dim(1))) {
        let j = whole(32);
        let gate = gate.load((m, b, j));
        y.store((m, b, j), gate * gate.sigmoid() * up.load((m, b, j)));
    }
}

/// A temp of activations.
pub fn activations(tokens: Dim, blocks: Dim) -> Tensor<f32> {
    temp((tokens, blocks, 32))
}

/// A checkpoint's 16-bit numbers, which are bf16 if `brain` and else f16.
#[kernel(brain = [false, true])]
pub fn widen(bits: &Tensor<u16, N>, brain: bool, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        let bits = bits.load(n);
        y.store(n, if brain { bits.bitcast::<bf16>().cast::<f32>() } else { bits.bitcast::<f16>().cast() });
    }
}

/// Draws a token from `softmax(logits / temperature)`: the greatest logit, once each has Gumbel noise added.
#[kernel]
pub fn draw(logits: &Tensor<f32, V>, temperature: f32, seed: &Tensor<u32, 1>, token: &mut Tensor<i32, 1>) {
    for () in grid(()) {
        let logit = logits.load(V);
        assert!(!logit.is_nan(), "a logit is NaN: the weights are damaged, or the model overflows f16");
        if temperature > 0.0 {
            let noise = -(-rand(seed.load(0), V.index()).maximum(1e-20).ln()).ln();
            token.store(0, (logit + temperature * noise).argmax(V));
        } else {
            token.store(0, logit.argmax(V));
        }
    }
}
