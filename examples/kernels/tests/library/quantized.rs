//! Each format is decoded by hand. The activations are whole numbers that reach 127 in each block, so rounding them
//! to 8 bits changes nothing.

use tilekiln::{Device, Result, Tensor, f16};
use tilekiln_kernels::quantized;

use crate::{check, output, sum};

on_each_device!(q8_0 q4_0 q4tp);

const ROWS: usize = 11;
const OUTPUTS: usize = 21;
const BLOCKS: usize = 19;
const DEPTH: usize = 32 * BLOCKS;

fn bytes(count: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| random.u8(..)).collect()
}

fn activation(at: usize) -> f32 {
    // The second block is all zeros, whose step is zero.
    match (at / 32, at % 32) {
        (1, _) => 0.0,
        (_, 5) => 127.0,
        _ => (at * 37 % 251) as f32 - 125.0,
    }
}

/// Checks a format's two products against its weights.
fn products(
    device: &Device,
    weight: impl Fn(usize, usize) -> f64,
    matvec: impl Fn(&Tensor<f32>, &mut Tensor<f32>) -> Result<()>,
    matmul: impl Fn(&Tensor<f32>, &mut Tensor<f32>) -> Result<()>,
) -> Result<()> {
    let truth = |at: usize| sum(DEPTH, |k| weight(at % OUTPUTS, k) * f64::from(activation(at / OUTPUTS * DEPTH + k)));
    let inputs = |shape: &[usize]| {
        Tensor::from_slice(device, shape, &Vec::from_iter((0..shape.iter().product()).map(activation)))
    };
    let mut y = output(device, &[OUTPUTS])?;
    matvec(&inputs(&[DEPTH])?, &mut y)?;
    check(&y, truth)?;
    [2, ROWS].into_iter().try_for_each(|rows| {
        let mut y = output(device, &[rows, OUTPUTS])?;
        matmul(&inputs(&[rows, DEPTH])?, &mut y)?;
        check(&y, truth)
    })
}

/// GGUF's blocks of this many bytes, and the scale of each.
fn blocks(size: usize) -> (Vec<u8>, impl Fn(usize, usize) -> f64) {
    let scale = |block: usize| f16::from_f32((block % 13) as f32 / 50.0 - 0.11);
    let mut stored = bytes(OUTPUTS * BLOCKS * size);
    stored
        .chunks_mut(size)
        .zip(0..)
        .for_each(|(block, number)| block[..2].copy_from_slice(&scale(number).to_le_bytes()));
    (stored, move |n, k| scale(n * BLOCKS + k / 32).to_f64())
}

fn q8_0(device: &Device) -> Result<()> {
    let (stored, scale) = blocks(34);
    let w = Tensor::from_slice(device, [OUTPUTS, BLOCKS, 34], &stored)?;
    let weight = |n, k| f64::from(stored[(n * BLOCKS + k / 32) * 34 + 2 + k % 32] as i8) * scale(n, k);
    products(device, weight, |x, y| quantized::matvec_q8_0(&w, x, y), |x, y| quantized::matmul_q8_0(x, &w, y))
}

fn q4_0(device: &Device) -> Result<()> {
    let (stored, scale) = blocks(18);
    let w = Tensor::from_slice(device, [OUTPUTS, BLOCKS, 18], &stored)?;
    let weight = |n, k| {
        (f64::from(stored[(n * BLOCKS + k / 32) * 18 + 2 + k % 16] >> (k % 32 / 16 * 4) & 15) - 8.0) * scale(n, k)
    };
    let matmul = |x: &Tensor<f32>, y: &mut Tensor<f32>| quantized::matmul_q4_0(x, &w, y);
    products(device, weight, |x, y| quantized::matvec_q4_0(&w, x, y), matmul)?;
    let (mut nibbles, mut scales) =
        (Tensor::<u8>::zeros(device, [OUTPUTS, BLOCKS, 16])?, output::<f16>(device, &[OUTPUTS, BLOCKS])?);
    quantized::split_q4_0(&w, &mut nibbles, &mut scales)?;
    products(device, weight, |x, y| quantized::matvec_q4_split(&nibbles, &scales, x, y), matmul)
}

fn q4tp(device: &Device) -> Result<()> {
    const CODE_BYTES: usize = (BLOCKS * 5).div_ceil(8);
    let (packed, codes) = (bytes(OUTPUTS * DEPTH / 2), bytes(OUTPUTS * CODE_BYTES));
    let ends: Vec<f16> = (0..OUTPUTS).flat_map(|n| [n as f32 / 8.0 - 7.0, 0.1]).map(f16::from_f32).collect();
    let weight = |n: usize, k: usize| {
        let bit = |at: usize| i32::from(codes[n * CODE_BYTES + at / 8] >> (at % 8) & 1);
        let code: i32 = (0..5).map(|place| bit(k / 32 * 5 + place) << place).sum();
        let nibble = packed[(n * DEPTH + k) / 2] >> (k % 2 * 4) & 15;
        (f64::from(nibble) - 8.0) * ends[2 * n].to_f64().exp2() * ends[2 * n + 1].to_f64().exp2().powi(code)
    };
    let nibbles = Tensor::from_slice(device, [OUTPUTS, BLOCKS, 16], &packed)?;
    let (ladders, rungs) =
        (Tensor::from_slice(device, [OUTPUTS, 2], &ends)?, Tensor::from_slice(device, [OUTPUTS, CODE_BYTES], &codes)?);
    let matvec = |x: &Tensor<f32>, y: &mut Tensor<f32>| quantized::matvec_q4tp(&nibbles, &ladders, &rungs, x, y);
    products(device, weight, matvec, |x, y| quantized::matmul_q4tp(x, &nibbles, &ladders, &rungs, y))
}
