//! The five kernels' computations under other names, loop orders and operand orders.

use tilekiln::kernel::*;

/// One row an iteration, and a true division.
#[kernel]
pub fn softmax_by_row(logits: &Tensor<f32, Batch, Classes>, out: &mut Tensor<f32, Batch, Classes>) {
    for b in grid(each(Batch)) {
        let x = logits.load((b, Classes));
        let e = (x - x.max(Classes)).exp();
        out.store((b, Classes), e / e.sum(Classes));
    }
}

/// Down the columns.
#[kernel]
pub fn softmax_by_column(x: &Tensor<f32, P, Q>, y: &mut Tensor<f32, P, Q>) {
    for q in grid(Q) {
        let column = x.load((P, q));
        let e = (column - column.max(P)).exp();
        y.store((P, q), (1.0 / e.sum(P)) * e);
    }
}

/// Three loops of the author's own.
#[kernel]
pub fn softmax_in_passes(x: &Tensor<f32, R, C>, y: &mut Tensor<f32, R, C>) {
    for r in grid(R) {
        let mut max = full(r, f32::MIN);
        for c in tiles(C) {
            max = max.maximum(x.load((r, c)).max(c));
        }
        let mut sum = zeros::<f32>(r);
        for c in tiles(C) {
            sum += (x.load((r, c)) - max).exp().sum(c);
        }
        for c in tiles(C) {
            y.store((r, c), (x.load((r, c)) - max).exp() / sum);
        }
    }
}

#[kernel]
pub fn matmul_swapped(left: &Tensor<f32, I, P>, right: &Tensor<f32, P, J>, out: &mut Tensor<f32, I, J>) {
    for (j, i) in grid((J, I)) {
        let mut total = zeros::<f32>((j, i));
        for p in tiles(P) {
            total = dot(right.load((p, j)), left.load((i, p)), p) + total;
        }
        out.store((i, j), total);
    }
}

#[kernel]
pub fn matmul_whole(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        c.store((m, n), dot(a.load((m, K)), b.load((K, n)), K));
    }
}

#[kernel]
pub fn matmul_as_sum(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc += (a.load((m, k)) * b.load((k, n))).sum(k);
        }
        c.store((m, n), acc);
    }
}

#[kernel]
pub fn matmul_transposed_left(a: &Tensor<f32, K, M>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc += dot(a.load((k, m)), b.load((k, n)), k);
        }
        c.store((m, n), acc);
    }
}

#[kernel]
pub fn matmul_batched(a: &Tensor<f32, B, M, K>, b: &Tensor<f32, B, K, N>, c: &mut Tensor<f32, B, M, N>) {
    for (batch, m, n) in grid((B, M, N)) {
        let mut acc = zeros::<f32>((batch, m, n));
        for k in tiles(K) {
            acc += dot(a.load((batch, m, k)), b.load((batch, k, n)), k);
        }
        c.store((batch, m, n), acc);
    }
}

/// Weights as PyTorch stores them, and the bias as the first term.
#[kernel]
pub fn linear_transposed(
    x: &Tensor<f32, T, In>,
    w: &Tensor<f32, Out, In>,
    bias: &Tensor<f32, Out>,
    y: &mut Tensor<f32, T, Out>,
) {
    for (t, o) in grid((T, Out)) {
        let mut acc = zeros::<f32>((t, o)) + bias.load(o);
        for i in tiles(In) {
            acc += dot(x.load((t, i)), w.load((o, i)), i);
        }
        y.store((t, o), acc);
    }
}

#[kernel]
pub fn matvec(w: &Tensor<f32, N, K>, x: &Tensor<f32, K>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, dot(w.load((n, K)), x.load(K), K));
    }
}

/// Whole rows, in place.
#[kernel]
pub fn bias_gelu_in_place(bias: &Tensor<f32, W>, x: &mut Tensor<f32, H, W>) {
    for h in grid(H) {
        let v = bias.load(W) + x.load((h, W));
        x.store((h, W), 0.5 * v * (1.0 + (0.797_884_6 * (v + 0.044_715 * v * v * v)).tanh()));
    }
}

/// Tokens before heads, a head size known only at launch, and all of a row's scores at once.
#[kernel]
pub fn attention_in_one_pass(
    query: &Tensor<f32, T, Heads, E>,
    key: &Tensor<f32, T, Heads, E>,
    value: &Tensor<f32, T, Heads, E>,
    scale: f32,
    out: &mut Tensor<f32, T, Heads, E>,
) {
    for (t, h) in grid((T, each(Heads))) {
        let u = whole(T);
        let score = scale * dot(key.load((u, h, E)), query.load((t, h, E)), E);
        let score = select(t.index() >= u.index(), score, f32::MIN);
        let weight = (score - score.max(u)).exp();
        out.store((t, h, E), dot(value.load((u, h, E)), weight, u) / weight.sum(u));
    }
}
