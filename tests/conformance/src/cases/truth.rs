//! What several groups compute, in plain Rust, and the sizes that they try.

use crate::number::Number;
use crate::value::Value;

/// Rows and columns: empty, ragged, and each side of the lengths at which a row stops fitting a tile.
pub const ROWS: [[usize; 2]; 11] =
    [[0, 5], [3, 0], [1, 1], [2, 7], [37, 33], [4, 128], [5, 257], [3, 1024], [2, 1031], [2, 4099], [1, 17_001]];

/// M, K and N: empty, thin, ragged, exact, and long along each axis in turn.
pub const PRODUCTS: [[usize; 3]; 11] = [
    [0, 3, 2],
    [2, 0, 2],
    [2, 3, 0],
    [1, 1, 1],
    [1, 70, 131],
    [70, 37, 1],
    [32, 32, 64],
    [67, 9, 131],
    [7, 1030, 18],
    [1031, 2, 5],
    [3, 2, 1031],
];

/// Fewer of them, for kernels that repeat a computation.
pub const SOME_PRODUCTS: [[usize; 3]; 5] = [[2, 0, 2], [1, 35, 67], [67, 5, 70], [13, 33, 17], [3, 1030, 9]];

pub fn softmax(row: impl Iterator<Item = Number>) -> Vec<Number> {
    let weights = weights(row.collect());
    let sum = Number::sum(weights.iter().copied());
    // This bounds a division too.
    weights.into_iter().map(|weight| weight * (Number::from(1.0) / sum)).collect()
}

fn weights(scores: Vec<Number>) -> Vec<Number> {
    let max = scores.iter().copied().reduce(Number::max).unwrap_or(0.0.into());
    scores.into_iter().map(|score| (score - max).exp()).collect()
}

pub fn gelu(x: Number) -> Number {
    x * 0.5 * (((x + x * 0.044_715 * x * x) * 0.797_884_6).tanh() + 1.0)
}

/// One query's attention, with the weights rounded to `T` before they meet the values.
pub fn attend<T: Value>(scores: Vec<Number>, width: usize, value: impl Fn(usize, usize) -> Number) -> Vec<Number> {
    // An online softmax may rescale a weight once for each later key, by an `exp` and a product.
    let rescaling = 4.0 * scores.len() as f64;
    let weights: Vec<Number> = weights(scores).into_iter().map(|weight| weight.within(rescaling)).collect();
    let sum = Number::sum(weights.iter().copied());
    let rounded: Vec<Number> = weights.iter().map(|weight| weight.cast::<T>()).collect();
    (0..width).map(|d| (Number::dot(rounded.len(), |j| (rounded[j], value(j, d))) / sum).cast::<T>()).collect()
}
