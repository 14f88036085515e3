//! Kernels that normalise each row, and their gradients. They compute in f32.

use tilekiln::kernel::*;

/// `y = exp(x) / sum(exp(x))`.
#[kernel(T = [f32, f16])]
pub fn softmax<T: Float>(x: &Tensor<T, R, C>, y: &mut Tensor<T, R, C>) {
    for r in grid(R) {
        let row = x.load((r, C)).cast::<f32>();
        let e = (row - row.max(C)).exp();
        y.store((r, C), (e * (1.0 / e.sum(C))).cast());
    }
}

/// The gradient of [`softmax`]'s input, from its output `y` and the gradient `dy` of that.
#[kernel]
pub fn softmax_backward(y: &Tensor<f32, R, C>, dy: &Tensor<f32, R, C>, dx: &mut Tensor<f32, R, C>) {
    for r in grid(R) {
        let (p, slope) = (y.load((r, C)), dy.load((r, C)));
        dx.store((r, C), p * (slope - (p * slope).sum(C)));
    }
}

/// `y = x / sqrt(mean(x^2) + eps) * weight`.
#[kernel(T = [f32, f16])]
pub fn rms_norm<T: Float>(x: &Tensor<T, R, C>, weight: &Tensor<T, C>, eps: f32, y: &mut Tensor<T, R, C>) {
    for r in grid(R) {
        let row = x.load((r, C)).cast::<f32>();
        y.store((r, C), (row * inverse_rms(row, C, eps) * weight.load(C).cast::<f32>()).cast());
    }
}

/// The gradients of [`rms_norm`]'s input and weight.
#[kernel]
pub fn rms_norm_backward(
    x: &Tensor<f32, R, C>,
    weight: &Tensor<f32, C>,
    eps: f32,
    dy: &Tensor<f32, R, C>,
    dx: &mut Tensor<f32, R, C>,
    dweight: &mut Tensor<f32, C>,
) {
    let mut scales = temp::<f32>(R);
    for r in grid(R) {
        let (row, slope) = (x.load((r, C)), dy.load((r, C)) * weight.load(C));
        let scale = inverse_rms(row, C, eps);
        dx.store((r, C), (slope - row * (mean(slope * row, C) * scale * scale)) * scale);
        scales.store(r, scale);
    }
    for c in grid(C) {
        dweight.store(c, (dy.load((R, c)) * x.load((R, c)) * scales.load(R)).sum(R));
    }
}

/// `y = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias`.
#[kernel(T = [f32, f16])]
pub fn layer_norm<T: Float>(
    x: &Tensor<T, R, C>,
    weight: &Tensor<T, C>,
    bias: &Tensor<T, C>,
    eps: f32,
    y: &mut Tensor<T, R, C>,
) {
    for r in grid(R) {
        let row = x.load((r, C)).cast::<f32>();
        let centred = row - mean(row, C);
        let unit = centred * inverse_rms(centred, C, eps);
        y.store((r, C), (unit * weight.load(C).cast::<f32>() + bias.load(C).cast::<f32>()).cast());
    }
}

/// The gradients of [`layer_norm`]'s input, weight and bias.
#[kernel]
pub fn layer_norm_backward(
    x: &Tensor<f32, R, C>,
    weight: &Tensor<f32, C>,
    eps: f32,
    dy: &Tensor<f32, R, C>,
    dx: &mut Tensor<f32, R, C>,
    dweight: &mut Tensor<f32, C>,
    dbias: &mut Tensor<f32, C>,
) {
    let (mut means, mut scales) = (temp::<f32>(R), temp::<f32>(R));
    for r in grid(R) {
        let (row, slope) = (x.load((r, C)), dy.load((r, C)) * weight.load(C));
        let middle = mean(row, C);
        let scale = inverse_rms(row - middle, C, eps);
        let unit = (row - middle) * scale;
        dx.store((r, C), (slope - mean(slope, C) - unit * mean(slope * unit, C)) * scale);
        means.store(r, middle);
        scales.store(r, scale);
    }
    for c in grid(C) {
        let slope = dy.load((R, c));
        dweight.store(c, (slope * (x.load((R, c)) - means.load(R)) * scales.load(R)).sum(R));
        dbias.store(c, slope.sum(R));
    }
}

/// `1 / sqrt(mean(x^2) + eps)` along a dimension.
pub fn inverse_rms(x: Tile<f32>, along: Dim, eps: Tile<f32>) -> Tile<f32> {
    (mean(x * x, along) + eps).rsqrt()
}

fn mean(x: Tile<f32>, along: Dim) -> Tile<f32> {
    x.sum(along) / along.size().cast::<f32>()
}
