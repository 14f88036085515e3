//! The kernels in plain Rust, on row-major slices, computed in f64.

pub fn softmax(x: &[f32], columns: usize) -> Vec<f32> {
    let row = |row: &[f32]| weights(row.iter().map(|&value| value.into()).collect());
    x.chunks(columns).flat_map(row).map(|weight| weight as f32).collect()
}

pub fn matmul(a: &[f32], b: &[f32], inner: usize, columns: usize) -> Vec<f32> {
    a.chunks(inner).flat_map(|row| mix(row.iter().map(|&value| value.into()), b, columns)).collect()
}

pub fn bias_gelu(x: &[f32], bias: &[f32]) -> Vec<f32> {
    let gelu = |x: f64| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh());
    x.iter().zip(bias.iter().cycle()).map(|(&x, &bias)| gelu(f64::from(x) + f64::from(bias)) as f32).collect()
}

/// Causal attention over heads of `length` rows, each of `depth` elements.
pub fn attention(q: &[f32], k: &[f32], v: &[f32], length: usize, depth: usize, scale: f64) -> Vec<f32> {
    let attend = |(row, query): (usize, &[f32])| {
        let visible = row / length * length * depth..(row + 1) * depth;
        let score =
            |key: &[f32]| scale * query.iter().zip(key).map(|(&q, &k)| f64::from(q) * f64::from(k)).sum::<f64>();
        mix(weights(k[visible.clone()].chunks(depth).map(score).collect()), &v[visible], depth)
    };
    q.chunks(depth).enumerate().flat_map(attend).collect()
}

/// The softmax of one row.
fn weights(scores: Vec<f64>) -> Vec<f64> {
    let max = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let sum: f64 = scores.iter().map(|score| (score - max).exp()).sum();
    scores.iter().map(|score| (score - max).exp() / sum).collect()
}

/// The sum of the rows of a matrix, each times its weight.
fn mix(weights: impl IntoIterator<Item = f64>, matrix: &[f32], columns: usize) -> Vec<f32> {
    let mut sums = vec![0.0; columns];
    for (weight, row) in weights.into_iter().zip(matrix.chunks(columns)) {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += weight * f64::from(value));
    }
    sums.into_iter().map(|sum| sum as f32).collect()
}
