//! Small kernels, and blocks that call them, for the `fusion` section.

use tilekiln::kernel::*;

#[kernel]
pub fn scale_shift(x: &Tensor<f32, N>, scale: f32, shift: f32, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, x.load(n) * scale + shift);
    }
}

#[kernel]
pub fn leaky_relu(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, x.load(n).maximum(0.1 * x.load(n)));
    }
}

#[kernel]
pub fn hard_swish(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, x.load(n) * (x.load(n) * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0));
    }
}

#[kernel]
pub fn chain(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| temp::<f32>(N));
    scale_shift(x, 3.0, 0.5, &mut a);
    leaky_relu(&a, &mut b);
    scale_shift(&b, 2.0, -1.0, &mut c);
    hard_swish(&c, &mut d);
    scale_shift(&d, 0.5, 0.25, y);
}

#[kernel]
pub fn add(a: &Tensor<f32, M, N>, b: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), a.load((m, n)) + b.load((m, n)));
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
pub fn quantise(x: &Tensor<f32, M, N>, codes: &mut Tensor<i8, M, N>, steps: &mut Tensor<f32, M>) {
    for m in grid(M) {
        let row = x.load((m, N));
        let most = row.abs().max(N);
        steps.store(m, most / 127.0);
        codes.store((m, N), (row * (127.0 / most)).round_ties_even().cast());
    }
}

#[kernel]
pub fn add_norm_quantise(
    x: &Tensor<f32, M, N>,
    delta: &Tensor<f32, M, N>,
    weight: &Tensor<f32, N>,
    sum: &mut Tensor<f32, M, N>,
    codes: &mut Tensor<i8, M, N>,
    steps: &mut Tensor<f32, M>,
) {
    let mut normed = temp::<f32>((M, N));
    add(x, delta, sum);
    rms_norm(sum, weight, &mut normed);
    quantise(&normed, codes, steps);
}

#[kernel]
pub fn quantise_blocks(x: &Tensor<f32, M, N>, codes: &mut Tensor<i8, M, N>, steps: &mut Tensor<f32, M, { N / 32 }>) {
    for (m, b) in grid((M, N / 32)) {
        let j = whole(32);
        let n = b.index() * 32 + j.index();
        let block = x.load((m, n));
        let most = block.abs().max(j);
        steps.store((m, b), most / 127.0);
        codes.store((m, n), (block * (127.0 / most)).round_ties_even().cast());
    }
}

#[kernel]
pub fn norm_quantise_blocks(
    x: &Tensor<f32, M, N>,
    weight: &Tensor<f32, N>,
    codes: &mut Tensor<i8, M, N>,
    steps: &mut Tensor<f32, M, { N / 32 }>,
) {
    let mut normed = temp::<f32>((M, N));
    rms_norm(x, weight, &mut normed);
    quantise_blocks(&normed, codes, steps);
}

#[kernel]
pub fn swiglu(gate: &Tensor<f32, M, N>, up: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in grid((M, N)) {
        let gate = gate.load((m, n));
        y.store((m, n), gate * gate.sigmoid() * up.load((m, n)));
    }
}

#[kernel]
pub fn gate_up_swiglu(
    x: &Tensor<f32, M, K>,
    w_gate: &Tensor<f32, K, N>,
    w_up: &Tensor<f32, K, N>,
    y: &mut Tensor<f32, M, N>,
) {
    let (mut gate, mut up) = (temp::<f32>((M, N)), temp::<f32>((M, N)));
    super::kernels::matmul(x, w_gate, &mut gate);
    super::kernels::matmul(x, w_up, &mut up);
    swiglu(&gate, &up, y);
}

#[kernel]
pub fn gate_and_up(
    x: &Tensor<f32, M, K>,
    w_gate: &Tensor<f32, K, N>,
    w_up: &Tensor<f32, K, N>,
    gate: &mut Tensor<f32, M, N>,
    up: &mut Tensor<f32, M, N>,
) {
    super::kernels::matmul(x, w_gate, gate);
    super::kernels::matmul(x, w_up, up);
}
