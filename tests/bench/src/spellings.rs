//! The quickstart's computations, as other authors would write them. Each should run as fast as the original.

use tilekiln::kernel::*;

use super::kernels::bias_gelu;

#[kernel]
pub fn normalize_logits(logits: &Tensor<f32, B, V>, probabilities: &mut Tensor<f32, B, V>) {
    for batch in grid(B) {
        let values = logits.load((batch, V));
        let peak = values.max(V);
        let weights = (values - peak).exp();
        let inverse = 1.0 / weights.sum(V);
        probabilities.store((batch, V), inverse * weights);
    }
}

#[kernel]
pub fn softmax_each_divide(x: &Tensor<f32, R, C>, y: &mut Tensor<f32, R, C>) {
    for r in grid(each(R)) {
        let row = x.load((r, C));
        let e = (row - row.max(C)).exp();
        y.store((r, C), e / e.sum(C));
    }
}

fn gelu_by_tanh(x: Tile<f32>) -> Tile<f32> {
    (((x * x * 0.044_715 + 1.0) * x * 0.797_884_6).tanh() + 1.0) * x * 0.5
}

fn gelu_by_sigmoid(x: Tile<f32>) -> Tile<f32> {
    x * (1.595_769 * (x + 0.044_715 * x * x * x)).sigmoid()
}

fn gelu_by_exp(x: Tile<f32>) -> Tile<f32> {
    x / (1.0 + (x * (-1.595_769 - 0.071_354_814 * x * x)).exp())
}

#[kernel]
pub fn bias_gelu_grid_nm(x: &Tensor<f32, M, N>, bias: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>) {
    for (n, m) in grid((N, M)) {
        y.store((m, n), gelu_by_tanh(bias.load(n) + x.load((m, n))));
    }
}

#[kernel]
pub fn bias_gelu_sigmoid(x: &Tensor<f32, M, N>, bias: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), gelu_by_sigmoid(x.load((m, n)) + bias.load(n)));
    }
}

#[kernel]
pub fn bias_gelu_exp(x: &Tensor<f32, M, N>, bias: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), gelu_by_exp(x.load((m, n)) + bias.load(n)));
    }
}

#[kernel]
pub fn project(tokens: &Tensor<f32, Z, I>, weights: &Tensor<f32, I, A>, out: &mut Tensor<f32, Z, A>) {
    for (row, column) in grid((Z, A)) {
        let mut total = zeros::<f32>((row, column));
        for inner in tiles(I) {
            let left = tokens.load((row, inner));
            let right = weights.load((inner, column));
            total += dot(left, right, inner);
        }
        out.store((row, column), total);
    }
}

#[kernel]
pub fn matmul_grid_nm(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (n, m) in grid((N, M)) {
        let mut acc = zeros::<f32>((n, m));
        for k in tiles(K) {
            acc += dot(a.load((m, k)), b.load((k, n)), k);
        }
        c.store((m, n), acc);
    }
}

#[kernel]
pub fn matmul_swapped(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc += dot(b.load((k, n)), a.load((m, k)), k);
        }
        c.store((m, n), acc);
    }
}

#[kernel]
#[allow(clippy::assign_op_pattern, reason = "this order of operands is what is timed")]
pub fn matmul_dot_plus_acc(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc = dot(a.load((m, k)), b.load((k, n)), k) + acc;
        }
        c.store((m, n), acc);
    }
}

#[kernel]
pub fn matmul_whole_axis(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        c.store((m, n), dot(a.load((m, K)), b.load((K, n)), K));
    }
}

#[kernel]
pub fn matmul_weights_nk(a: &Tensor<f32, M, K>, b: &Tensor<f32, N, K>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc += dot(a.load((m, k)), b.load((n, k)), k);
        }
        c.store((m, n), acc);
    }
}

#[kernel]
pub fn linear_gelu_one_grid(
    x: &Tensor<f32, M, K>,
    w: &Tensor<f32, K, N>,
    bias: &Tensor<f32, N>,
    y: &mut Tensor<f32, M, N>,
) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc += dot(x.load((m, k)), w.load((k, n)), k);
        }
        y.store((m, n), gelu_by_tanh(acc + bias.load(n)));
    }
}

/// The two grids list their axes in opposite orders.
#[kernel]
pub fn linear_gelu_grid_nm(
    x: &Tensor<f32, M, K>,
    w: &Tensor<f32, K, N>,
    bias: &Tensor<f32, N>,
    y: &mut Tensor<f32, M, N>,
) {
    let mut h = temp::<f32>((M, N));
    matmul_grid_nm(x, w, &mut h);
    bias_gelu(&h, bias, y);
}

#[kernel]
pub fn linear_gelu_weights_nk(
    x: &Tensor<f32, M, K>,
    w: &Tensor<f32, N, K>,
    bias: &Tensor<f32, N>,
    y: &mut Tensor<f32, M, N>,
) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), gelu_by_sigmoid(bias.load(n) + dot(x.load((m, K)), w.load((n, K)), K)));
    }
}

/// The grid's axes and the loop's statements are in another order, and the query is scaled instead of the scores.
#[kernel(D = [64])]
pub fn attention_reordered(
    q: &Tensor<f32, H, S, D>,
    k: &Tensor<f32, H, S, D>,
    v: &Tensor<f32, H, S, D>,
    scale: f32,
    o: &mut Tensor<f32, H, S, D>,
) {
    for (i, h) in grid((S, each(H))) {
        let mut acc = zeros::<f32>((D, i));
        let mut sum = zeros::<f32>(i);
        let mut max = full(i, f32::MIN);
        let query = q.load((h, i, D)) * scale;
        for j in tiles(0..i.end()) {
            let (values, keys) = (v.load((h, j, D)), k.load((h, j, D)));
            let score = select(j.index() > i.index(), f32::NEG_INFINITY, dot(query, keys, D));
            let old_max = max;
            max = score.max(j).maximum(old_max);
            let fade = (old_max - max).exp();
            acc *= fade;
            sum *= fade;
            let p = (score - max).exp();
            acc += dot(p, values, j);
            sum += p.sum(j);
        }
        o.store((h, i, D), acc * (1.0 / sum));
    }
}

/// Other names, and the operands of every product, sum and comparison swapped.
#[kernel(E = [64])]
pub fn mix_tokens(
    queries: &Tensor<f32, B, L, E>,
    keys: &Tensor<f32, B, L, E>,
    values: &Tensor<f32, B, L, E>,
    temperature: f32,
    mixed: &mut Tensor<f32, B, L, E>,
) {
    for (head, now) in grid((each(B), L)) {
        let asked = queries.load((head, now, E));
        let mut peak = full(now, f32::MIN);
        let mut mass = zeros::<f32>(now);
        let mut blend = zeros::<f32>((now, E));
        for past in tiles(0..now.end()) {
            let logit = temperature * dot(keys.load((head, past, E)), asked, E);
            let logit = select(now.index() >= past.index(), logit, f32::NEG_INFINITY);
            let next_peak = logit.max(past).maximum(peak);
            let (weight, decay) = ((logit - next_peak).exp(), (peak - next_peak).exp());
            mass = weight.sum(past) + decay * mass;
            blend = dot(values.load((head, past, E)), weight, past) + decay * blend;
            peak = next_peak;
        }
        mixed.store((head, now, E), blend / mass);
    }
}
