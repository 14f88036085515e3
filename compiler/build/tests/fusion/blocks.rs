//! Kernels that call the layers. The comment above each gives the grids and the temps that fusion must leave.

use tilekiln::kernel::*;

use super::layers::*;

// 1 0
#[kernel]
pub fn chain_of_every_cut(x: &Tensor<f32, M, N>, b: &Tensor<f32, M, N>, y: &mut Tensor<f32, N, M>) {
    let [mut t, mut u, mut v, mut w] = [(); 4].map(|()| temp::<f32>((M, N)));
    scale(x, 2.0, &mut t);
    add(&t, b, &mut u);
    tanh(&u, &mut v);
    add_by_rows(&v, &t, &mut w);
    add_in_place(&mut w, x);
    transpose(&w, y);
}

// 1 0
#[kernel]
pub fn chain_through_two_buffers(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    let mut t = temp::<f32>((M, N));
    tanh(x, y);
    for _ in 0..3 {
        scale(y, 0.5, &mut t);
        add(&t, x, y);
    }
}

// 1 0
#[kernel]
pub fn producer_into_a_stencil(x: &Tensor<f32, M, N>, b: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    let mut t = temp::<f32>((M, N));
    add(x, b, &mut t);
    smooth(&t, y);
}

// 2 1
#[kernel]
pub fn costly_producer_before_a_stencil(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    let (mut t, mut u) = (temp::<f32>((M, N)), temp::<f32>((M, N)));
    tanh(x, &mut t);
    tanh(&t, &mut u);
    smooth(&u, y);
}

// 1 0
#[kernel]
pub fn producer_into_a_gather(
    ids: &Tensor<i32, S>,
    table: &Tensor<f32, V, D>,
    w: &Tensor<f32, D>,
    y: &mut Tensor<f32, S, D>,
) {
    let (mut scaled, mut rows) = (temp::<f32>((V, D)), temp::<f32>((S, D)));
    scale(table, 3.0, &mut scaled);
    embed(ids, &scaled, &mut rows);
    rms_norm(&rows, w, y);
}

// 1 0
#[kernel]
pub fn producer_into_a_matvec(w: &Tensor<f32, N, K>, x: &Tensor<f32, K>, y: &mut Tensor<f32, N>) {
    let mut scaled = temp::<f32>((N, K));
    scale(w, 3.0, &mut scaled);
    matvec(&scaled, x, y);
}

// 2 1
#[kernel]
pub fn producer_before_a_matmul(x: &Tensor<f32, M, K>, w: &Tensor<f32, K, N>, y: &mut Tensor<f32, M, N>) {
    let mut t = temp::<f32>((M, K));
    tanh(x, &mut t);
    matmul(&t, w, y);
}

// 1 0
#[kernel]
pub fn epilogues(x: &Tensor<f32, M, K>, w: &Tensor<f32, K, N>, residual: &mut Tensor<f32, M, N>) {
    let [mut t, mut u, mut v] = [(); 3].map(|()| temp::<f32>((M, N)));
    matmul(x, w, &mut t);
    scale(&t, 0.5, &mut u);
    tanh(&u, &mut v);
    add_in_place(residual, &v);
}

// 2 1
#[kernel]
pub fn softmax_after_a_matmul(x: &Tensor<f32, M, K>, w: &Tensor<f32, K, N>, y: &mut Tensor<f32, M, N>) {
    let (mut t, mut u) = (temp::<f32>((M, N)), temp::<f32>((M, N)));
    matmul(x, w, &mut t);
    scale(&t, 0.5, &mut u);
    softmax(&u, y);
}

// 1 0
#[kernel(keeps_sum = [false, true], by_rows = [false, true], norm_loops = [false, true], quantise_loops = [false, true])]
pub fn add_norm_quantise(
    x: &Tensor<f32, M, N>,
    delta: &Tensor<f32, M, N>,
    weight: &Tensor<f32, N>,
    sum: &mut Tensor<f32, M, N>,
    codes: &mut Tensor<i8, M, N>,
    steps: &mut Tensor<f32, M>,
    keeps_sum: bool,
    by_rows: bool,
    norm_loops: bool,
    quantise_loops: bool,
) {
    let (mut own, mut normed) = (temp::<f32>((M, N)), temp::<f32>((M, N)));
    let sum = match keeps_sum {
        true => sum,
        false => &mut own,
    };
    if by_rows {
        add_by_rows(x, delta, sum)
    } else {
        add(x, delta, sum)
    }
    if norm_loops {
        rms_norm_in_loops(sum, weight, &mut normed)
    } else {
        rms_norm(sum, weight, &mut normed)
    }
    if quantise_loops { quantise_in_loops(&normed, codes, steps) } else { quantise(&normed, codes, steps) }
}

// 1 0
#[kernel]
pub fn add_in_place_norm_quantise(
    x: &mut Tensor<f32, M, N>,
    delta: &Tensor<f32, M, N>,
    weight: &Tensor<f32, N>,
    codes: &mut Tensor<i8, M, N>,
    steps: &mut Tensor<f32, M>,
) {
    let mut normed = temp::<f32>((M, N));
    add_in_place(x, delta);
    rms_norm_by_rows(x, weight, &mut normed);
    quantise(&normed, codes, steps);
}

// 1 0
#[kernel]
pub fn add_norm_quantise_blocks(
    x: &Tensor<f32, M, N>,
    delta: &Tensor<f32, M, N>,
    weight: &Tensor<f32, N>,
    sum: &mut Tensor<f32, M, N>,
    codes: &mut Tensor<i8, M, { N / 4 }, 4>,
    steps: &mut Tensor<f32, M, { N / 4 }>,
) {
    let mut normed = temp::<f32>((M, N));
    add(x, delta, sum);
    rms_norm(sum, weight, &mut normed);
    quantise_blocks(&normed, codes, steps);
}

// 1 0
#[kernel]
pub fn norm_rotate(x: &Tensor<f32, M, N>, weight: &Tensor<f32, N>, y: &mut Tensor<f32, M, N>) {
    let mut normed = temp::<f32>((M, N));
    rms_norm(x, weight, &mut normed);
    rotate(&normed, y);
}

// 1 0
#[kernel]
pub fn softmax_in_pieces(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    let (mut top, mut e, mut total) = (temp::<f32>(M), temp::<f32>((M, N)), temp::<f32>(M));
    row_max(x, &mut top);
    exp_below(x, &top, &mut e);
    row_sum(&e, &mut total);
    divide_rows(&e, &total, y);
}

// 3 2
#[kernel]
pub fn six_softmaxes(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    let mut t = temp::<f32>((M, N));
    softmax(x, &mut t);
    for _ in 0..4 {
        let mut next = temp::<f32>((M, N));
        softmax(&t, &mut next);
        t = next;
    }
    softmax(&t, y);
}

// 1 0
#[kernel]
pub fn gate_up_swiglu(
    x: &Tensor<f32, M, K>,
    w_gate: &Tensor<f32, K, N>,
    w_up: &Tensor<f32, K, N>,
    y: &mut Tensor<f32, M, N>,
) {
    let (mut gate, mut up) = (temp::<f32>((M, N)), temp::<f32>((M, N)));
    matmul(x, w_gate, &mut gate);
    matmul(x, w_up, &mut up);
    swiglu(&gate, &up, y);
}

// 3 2
#[kernel]
pub fn feed_forward(
    x: &mut Tensor<f32, M, K>,
    weight: &Tensor<f32, K>,
    w_gate: &Tensor<f32, N, K>,
    w_up: &Tensor<f32, N, K>,
    w_down: &Tensor<f32, K, N>,
) {
    let (mut normed, mut down) = (temp::<f32>((M, K)), temp::<f32>((M, K)));
    let (mut gate, mut up, mut hidden) = (temp::<f32>((M, N)), temp::<f32>((M, N)), temp::<f32>((M, N)));
    rms_norm(x, weight, &mut normed);
    linear(&normed, w_gate, &mut gate);
    linear(&normed, w_up, &mut up);
    swiglu(&gate, &up, &mut hidden);
    linear(&hidden, w_down, &mut down);
    add_in_place(x, &down);
}

// 1 0
#[kernel]
pub fn two_projections(
    x: &Tensor<f32, M, K>,
    w_gate: &Tensor<f32, K, N>,
    w_up: &Tensor<f32, N, K>,
    gate: &mut Tensor<f32, M, N>,
    up: &mut Tensor<f32, M, N>,
) {
    matmul(x, w_gate, gate);
    linear(x, w_up, up);
}

// 1 0
#[kernel]
pub fn two_matvecs(
    x: &Tensor<f32, K>,
    a: &Tensor<f32, N, K>,
    b: &Tensor<f32, N, K>,
    y: &mut Tensor<f32, N>,
    z: &mut Tensor<f32, N>,
) {
    matvec(a, x, y);
    matvec(b, x, z);
}

// 1 0
#[kernel]
pub fn two_statistics(x: &Tensor<f32, M, N>, top: &mut Tensor<f32, M>, total: &mut Tensor<f32, M>) {
    row_max(x, top);
    row_sum(x, total);
}

// 2 0
#[kernel]
pub fn siblings_in_two_directions(
    x: &Tensor<f32, M, N>,
    z: &Tensor<f32, M, N>,
    y: &mut Tensor<f32, M, N>,
    w: &mut Tensor<f32, N, M>,
) {
    add(x, x, y);
    transpose(z, w);
}

// 2 1
#[kernel]
pub fn repeated_and_unused(x: &Tensor<f32, M, N>, w: &Tensor<f32, N, N>, y: &mut Tensor<f32, M, N>) {
    let [mut a, mut b, mut unused] = [(); 3].map(|()| temp::<f32>((M, N)));
    let (mut first, mut second) = (temp::<f32>((M, N)), temp::<f32>((M, N)));
    softmax(x, y);
    softmax(x, &mut a);
    matmul(&a, w, &mut first);
    tanh(&first, &mut unused);
    softmax(x, &mut b);
    matmul(&b, w, &mut second);
    add(&first, &second, y);
}

// 2 1
#[kernel]
pub fn nine_tensors(
    a: &Tensor<f32, M, N>,
    b: &Tensor<f32, M, N>,
    c: &Tensor<f32, M, N>,
    d: &Tensor<f32, M, N>,
    e: &Tensor<f32, M, N>,
    f: &Tensor<f32, M, N>,
    g: &Tensor<f32, M, N>,
    h: &Tensor<f32, M, N>,
    y: &mut Tensor<f32, M, N>,
) {
    let mut sum = temp::<f32>((M, N));
    add(a, b, &mut sum);
    for term in [c, d, e, f, g] {
        add_in_place(&mut sum, term);
    }
    add(&sum, h, y);
}

// 3 2
#[kernel]
pub fn norm_between_transposes(x: &Tensor<f32, N, M>, weight: &Tensor<f32, N>, y: &mut Tensor<f32, N, M>) {
    let (mut rows, mut normed) = (temp::<f32>((M, N)), temp::<f32>((M, N)));
    transpose(x, &mut rows);
    rms_norm(&rows, weight, &mut normed);
    transpose(&normed, y);
}

// 1 0
#[kernel]
pub fn transpose_into_row_sums(x: &Tensor<f32, N, M>, y: &mut Tensor<f32, M>) {
    let mut rows = temp::<f32>((M, N));
    transpose(x, &mut rows);
    row_sum(&rows, y);
}

// 2 0
#[kernel]
pub fn producer_and_a_computed_range(
    x: &Tensor<f32, M, N>,
    rows: i32,
    y: &mut Tensor<f32, M, N>,
    count: &mut Tensor<i32, 1>,
) {
    let mut t = temp::<f32>((M, N));
    scale(x, 2.0, &mut t);
    for () in grid(()) {
        count.atomic_add(0, 1);
    }
    for m in grid(0..rows) {
        y.store((m, N), t.load((m, N)));
    }
}

// 1 0
#[kernel]
pub fn repeated_into_two_outputs(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>, z: &mut Tensor<f32, M, N>) {
    softmax(x, y);
    softmax(x, z);
}
