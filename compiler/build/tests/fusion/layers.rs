//! Small kernels as a user would write them, several in more than one way.

use tilekiln::kernel::*;

#[kernel]
pub fn add(a: &Tensor<f32, M, N>, b: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), a.load((m, n)) + b.load((m, n)));
    }
}

#[kernel]
pub fn add_in_place(x: &mut Tensor<f32, M, N>, b: &Tensor<f32, M, N>) {
    for (n, m) in grid((N, M)) {
        x.store((m, n), x.load((m, n)) + b.load((m, n)));
    }
}

#[kernel]
pub fn add_by_rows(a: &Tensor<f32, M, N>, b: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for m in grid(each(M)) {
        for n in tiles(N) {
            y.store((m, n), a.load((m, n)) + b.load((m, n)));
        }
    }
}

#[kernel]
pub fn scale(x: &Tensor<f32, M, N>, by: f32, y: &mut Tensor<f32, M, N>) {
    for m in grid(M) {
        y.store((m, N), x.load((m, N)) * by);
    }
}

#[kernel]
pub fn tanh(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((each(M), N)) {
        y.store((m, n), x.load((m, n)).tanh());
    }
}

#[kernel]
pub fn transpose(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, N, M>) {
    for (m, n) in grid((M, N)) {
        y.store((n, m), x.load((m, n)));
    }
}

#[kernel]
pub fn swiglu(gate: &Tensor<f32, M, N>, up: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let gate = gate.load((m, n));
        y.store((m, n), gate * gate.sigmoid() * up.load((m, n)));
    }
}

#[kernel]
pub fn smooth(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), x.load((m, n.index() - 1)) + x.load((m, n)) + x.load((m, n.index() + 1)));
    }
}

#[kernel]
pub fn embed(ids: &Tensor<i32, S>, table: &Tensor<f32, V, D>, y: &mut Tensor<f32, S, D>) {
    for (s, d) in grid((S, D)) {
        y.store((s, d), table.load((ids.load(s), d)));
    }
}

#[kernel]
pub fn rms_norm(x: &Tensor<f32, M, N>, weight: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>) {
    for m in grid(M) {
        let row = x.load((m, N));
        let scale = ((row * row).sum(N) / N.size().cast::<f32>() + 1e-5).rsqrt();
        y.store((m, N), row * scale * weight.load(N));
    }
}

#[kernel]
pub fn rms_norm_by_rows(x: &Tensor<f32, M, N>, weight: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>) {
    for m in grid(each(M)) {
        let n = whole(N);
        let row = x.load((m, n));
        let scale = ((row * row).sum(n) / N.size().cast::<f32>() + 1e-5).rsqrt();
        y.store((m, n), row * scale * weight.load(n));
    }
}

#[kernel]
pub fn rms_norm_in_loops(x: &Tensor<f32, M, N>, weight: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>) {
    for m in grid(M) {
        let mut squares = zeros::<f32>(m);
        for n in tiles(N) {
            let piece = x.load((m, n));
            squares += (piece * piece).sum(n);
        }
        let scale = (squares / N.size().cast::<f32>() + 1e-5).rsqrt();
        for n in tiles(N) {
            y.store((m, n), x.load((m, n)) * scale * weight.load(n));
        }
    }
}

#[kernel]
pub fn quantise(x: &Tensor<f32, M, N>, codes: &mut Tensor<i8, M, N>, steps: &mut Tensor<f32, M>) {
    for m in grid(M) {
        let row = x.load((m, N));
        let step = row.abs().max(N) / 127.0;
        steps.store(m, step);
        codes.store((m, N), (row / step).round().cast());
    }
}

#[kernel]
pub fn quantise_in_loops(x: &Tensor<f32, M, N>, codes: &mut Tensor<i8, M, N>, steps: &mut Tensor<f32, M>) {
    for m in grid(each(M)) {
        let mut most = zeros::<f32>(());
        for n in tiles(N) {
            most = most.maximum(x.load((m, n)).abs().max(n));
        }
        steps.store(m, most / 127.0);
        for n in tiles(N) {
            codes.store((m, n), (x.load((m, n)) * (127.0 / most)).round().cast());
        }
    }
}

#[kernel]
pub fn quantise_blocks(
    x: &Tensor<f32, M, N>,
    codes: &mut Tensor<i8, M, { N / 4 }, 4>,
    steps: &mut Tensor<f32, M, { N / 4 }>,
) {
    for (m, b) in grid((M, N / 4)) {
        let j = whole(4);
        let block = x.load((m, b.index() * 4 + j.index()));
        let step = block.abs().max(j) / 127.0;
        steps.store((m, b), step);
        codes.store((m, b, j), (block / step).round().cast());
    }
}

#[kernel]
pub fn rotate(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, low) in grid((M, N / 2)) {
        let high = low.index() + N / 2;
        let (a, b) = (x.load((m, low)), x.load((m, high)));
        y.store((m, low), a * 0.6 - b * 0.8);
        y.store((m, high), a * 0.8 + b * 0.6);
    }
}

#[kernel]
pub fn row_max(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in grid(M) {
        y.store(m, x.load((m, N)).max(N));
    }
}

#[kernel]
pub fn row_sum(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in grid(M) {
        y.store(m, x.load((m, N)).sum(N));
    }
}

#[kernel]
pub fn exp_below(x: &Tensor<f32, M, N>, top: &Tensor<f32, M>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), (x.load((m, n)) - top.load(m)).exp());
    }
}

#[kernel]
pub fn divide_rows(x: &Tensor<f32, M, N>, by: &Tensor<f32, M>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), x.load((m, n)) * (1.0 / by.load(m)));
    }
}

#[kernel]
pub fn softmax(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for m in grid(M) {
        let row = x.load((m, N));
        let e = (row - row.max(N)).exp();
        y.store((m, N), e * (1.0 / e.sum(N)));
    }
}

#[kernel]
pub fn matmul(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut acc = zeros::<f32>((m, n));
        for k in tiles(K) {
            acc += dot(a.load((m, k)), b.load((k, n)), k);
        }
        c.store((m, n), acc);
    }
}

#[kernel]
pub fn linear(x: &Tensor<f32, M, K>, w: &Tensor<f32, N, K>, y: &mut Tensor<f32, M, N>) {
    for (n, m) in grid((N, M)) {
        y.store((m, n), dot(x.load((m, K)), w.load((n, K)), K));
    }
}

#[kernel]
pub fn matvec(w: &Tensor<f32, N, K>, x: &Tensor<f32, K>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, (w.load((n, K)) * x.load(K)).sum(K));
    }
}
