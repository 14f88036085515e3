//! Products with quantised weights. Each row of the weights makes one output, and is stored in blocks of 32 columns.
//!
//! | Format | Tensors | A weight |
//! |---|---|---|
//! | GGUF's Q8_0 | `[N, K / 32, 34]`: an f16 scale, then 32 signed bytes | `byte * scale` |
//! | GGUF's Q4_0 | `[N, K / 32, 18]`: an f16 scale, then 16 bytes. Their low nibbles come first, then their high ones. | `(nibble - 8) * scale` |
//! | Split Q4_0 | The same bytes and scales, each in a tensor of its own | The same |
//! | q4tp | Nibbles, the low one of each byte first; an f16 `lo` and `step` for each row; a 5-bit code for each block, packed from the lowest bit | `(nibble - 8) * exp2(lo) * exp2(step)^code` |
//!
//! Each product rounds its activations to 8 bits in blocks of 32, as ggml's do, and multiplies integers.

use tilekiln::kernel::*;

/// `y = w x` for Q8_0.
#[kernel]
pub fn matvec_q8_0(w: &Tensor<u8, N, { K / 32 }, 34>, x: &Tensor<f32, K>, y: &mut Tensor<f32, N>) {
    let (codes, steps) = quantized(x, |j| j);
    for n in grid(N) {
        let (b, j) = (whole(K / 32), whole(32));
        let sums = dot(w.load((n, b, j.index() + 2)).bitcast::<i8>(), codes.load((b, j)), j);
        y.store(n, (sums.cast::<f32>() * stored_scale(w, n, b) * steps.load(b)).sum(b));
    }
}

/// `y = w x` for Q4_0.
#[kernel]
pub fn matvec_q4_0(w: &Tensor<u8, N, { K / 32 }, 18>, x: &Tensor<f32, K>, y: &mut Tensor<f32, N>) {
    let (codes, steps) = quantized(x, |j| j);
    for n in grid(N) {
        let (b, j) = (whole(K / 32), whole(16));
        let sums = nibble_dot(w.load((n, b, j.index() + 2)), j, |half| codes.load((b, j.index() + 16 * half)));
        y.store(n, (sums * stored_scale(w, n, b) * steps.load(b)).sum(b));
    }
}

/// Repacks Q4_0 for [`matvec_q4_split`].
#[kernel]
pub fn split_q4_0(w: &Tensor<u8, N, B, 18>, nibbles: &mut Tensor<u8, N, B, 16>, scales: &mut Tensor<f16, N, B>) {
    for (n, b) in grid((N, B)) {
        let j = whole(16);
        nibbles.store((n, b, j), w.load((n, b, j.index() + 2)));
        scales.store((n, b), stored_scale(w, n, b).cast());
    }
}

/// `y = w x` for split Q4_0.
#[kernel]
pub fn matvec_q4_split(
    nibbles: &Tensor<u8, N, { K / 32 }, 16>,
    scales: &Tensor<f16, N, { K / 32 }>,
    x: &Tensor<f32, K>,
    y: &mut Tensor<f32, N>,
) {
    let (codes, steps) = quantized(x, |j| j);
    for n in grid(N) {
        let (b, j) = (whole(K / 32), whole(16));
        let sums = nibble_dot(nibbles.load((n, b, j)), j, |half| codes.load((b, j.index() + 16 * half)));
        y.store(n, (sums * scales.load((n, b)).cast::<f32>() * steps.load(b)).sum(b));
    }
}

/// `y = w x` for q4tp.
#[kernel]
pub fn matvec_q4tp(
    nibbles: &Tensor<u8, N, { K / 32 }, 16>,
    ladders: &Tensor<f16, N, 2>,
    rungs: &Tensor<u8, N, { (K / 32 * 5).div_ceil(8) }>,
    x: &Tensor<f32, K>,
    y: &mut Tensor<f32, N>,
) {
    let (codes, steps) = quantized(x, evens_first);
    for n in grid(N) {
        let (b, j) = (whole(K / 32), whole(16));
        let sums = nibble_dot(nibbles.load((n, b, j)), j, |half| codes.load((b, j.index() + 16 * half)));
        y.store(n, (sums * ladder_scale(ladders, rungs, n, b) * steps.load(b)).sum(b));
    }
}

/// `y = x w^T` for Q8_0.
#[kernel]
pub fn matmul_q8_0(x: &Tensor<f32, M, K>, w: &Tensor<u8, N, { K / 32 }, 34>, y: &mut Tensor<f32, M, N>) {
    let (codes, steps) = quantized_rows(x, |j| j);
    for (m, n) in grid((M, N)) {
        let (b, j) = (whole(K / 32), whole(32));
        let sums = dot(w.load((n, b, j.index() + 2)).bitcast::<i8>(), codes.load((m, b, j)), j);
        y.store((m, n), (sums.cast::<f32>() * stored_scale(w, n, b) * steps.load((m, b))).sum(b));
    }
}

/// `y = x w^T` for Q4_0.
#[kernel]
pub fn matmul_q4_0(x: &Tensor<f32, M, K>, w: &Tensor<u8, N, { K / 32 }, 18>, y: &mut Tensor<f32, M, N>) {
    let (codes, steps) = quantized_rows(x, |j| j);
    for (m, n) in grid((M, N)) {
        let (b, j) = (whole(K / 32), whole(16));
        let sums = nibble_dot(w.load((n, b, j.index() + 2)), j, |half| codes.load((m, b, j.index() + 16 * half)));
        y.store((m, n), (sums * stored_scale(w, n, b) * steps.load((m, b))).sum(b));
    }
}

/// `y = x w^T` for q4tp.
#[kernel]
pub fn matmul_q4tp(
    x: &Tensor<f32, M, K>,
    nibbles: &Tensor<u8, N, { K / 32 }, 16>,
    ladders: &Tensor<f16, N, 2>,
    rungs: &Tensor<u8, N, { (K / 32 * 5).div_ceil(8) }>,
    y: &mut Tensor<f32, M, N>,
) {
    let (codes, steps) = quantized_rows(x, evens_first);
    for (m, n) in grid((M, N)) {
        let (b, j) = (whole(K / 32), whole(16));
        let sums = nibble_dot(nibbles.load((n, b, j)), j, |half| codes.load((m, b, j.index() + 16 * half)));
        y.store((m, n), (sums * ladder_scale(ladders, rungs, n, b) * steps.load((m, b))).sum(b));
    }
}

/// Each block of `x` as multiples of a step of its own, and those steps. Place `j` of a block gets its column `column(j)`.
#[helper]
fn quantized(x: &Tensor<f32>, column: Column) -> (Tensor<i8>, Tensor<f32>) {
    let blocks = x.dim(0) / 32;
    let (mut codes, mut steps) = (temp::<i8>((blocks, 32)), temp::<f32>(blocks));
    for b in grid(blocks) {
        let j = whole(32);
        let (block, step) = rounded(x.load(b.index() * 32 + column(j.index())), j);
        codes.store((b, j), block);
        steps.store(b, step);
    }
    (codes, steps)
}

/// The same for each row.
#[helper]
fn quantized_rows(x: &Tensor<f32>, column: Column) -> (Tensor<i8>, Tensor<f32>) {
    let (rows, blocks) = (x.dim(0), x.dim(1) / 32);
    let (mut codes, mut steps) = (temp::<i8>((rows, blocks, 32)), temp::<f32>((rows, blocks)));
    for (m, b) in grid((each(rows), blocks)) {
        let j = whole(32);
        let (block, step) = rounded(x.load((m, b.index() * 32 + column(j.index()))), j);
        codes.store((m, b, j), block);
        steps.store((m, b), step);
    }
    (codes, steps)
}

type Column = fn(Tile<i32>) -> Tile<i32>;

/// q4tp's low nibbles are a block's even columns.
fn evens_first(j: Tile<i32>) -> Tile<i32> {
    (j & 15) * 2 + (j >> 4)
}

/// A block as multiples of a step, and that step.
fn rounded(block: Tile<f32>, j: Span) -> (Tile<i8>, Tile<f32>) {
    let step = block.abs().max(j) / 127.0;
    ((block / step).round_ties_even().cast(), step)
}

/// The low and the high nibbles, less 8.
fn nibbles_of(bytes: Tile<u8>) -> [Tile<i8>; 2] {
    [bytes & 15, bytes >> 4].map(|nibble| nibble.cast::<i8>() - 8)
}

/// The sum along `j` of the low nibbles times `codes(0)` and the high ones times `codes(1)`.
fn nibble_dot(bytes: Tile<u8>, j: Span, codes: impl Fn(i32) -> Tile<i8>) -> Tile<f32> {
    let [low, high] = nibbles_of(bytes);
    (dot(low, codes(0), j) + dot(high, codes(1), j)).cast()
}

/// The f16 with which each of GGUF's blocks starts.
fn stored_scale(w: &Tensor<u8>, n: Span, b: Span) -> Tile<f32> {
    (w.load((n, b, 0)).cast::<u16>() | (w.load((n, b, 1)).cast::<u16>() << 8)).bitcast::<f16>().cast()
}

/// The scale of each of q4tp's blocks: the rung of its row's ladder that its code names.
fn ladder_scale(ladders: &Tensor<f16>, rungs: &Tensor<u8>, n: Span, b: Span) -> Tile<f32> {
    let (bit, [lo, step]) = (b.index() * 5, [0, 1].map(|field| ladders.load((n, field)).cast::<f32>()));
    let pair = rungs.load((n, bit >> 3)).cast::<i32>() | (rungs.load((n, (bit >> 3) + 1)).cast::<i32>() << 8);
    ((pair >> (bit & 7)) & 31).cast::<f32>().mul_add(step, lo).exp2()
}
