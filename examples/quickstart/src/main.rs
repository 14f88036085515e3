//! Runs five kernels on the best device, checks each against plain Rust, and prints what ran and how fast.

mod kernels;
mod plain;

use std::error::Error;
use std::time::{Duration, Instant};

use tilekiln::{Device, Tensor};

/// The greatest error allowed, as a share of the largest expected magnitude.
const TOLERANCE: f64 = 1e-4;
/// How long each kernel is timed for.
const BUDGET: Duration = Duration::from_millis(200);

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::best()?;
    println!("device: {}", device.name());
    let upload = |shape: &[usize], data: &[f32]| Tensor::from_slice(&device, shape, data);

    let (m, k, n) = (512, 384, 500);
    let (x, w, bias) = (noise(m * k, 1), noise(k * n, 2), noise(n, 3));
    let (x_tensor, w_tensor, bias_tensor) = (upload(&[m, k], &x)?, upload(&[k, n], &w)?, upload(&[n], &bias)?);
    let product = plain::matmul(&x, &w, k, n);
    let product_tensor = upload(&[m, n], &product)?;
    let activated = plain::bias_gelu(&product, &bias);
    let (bytes, flops) = (Work::Bytes(2 * 4 * m * n), Work::Flops(2 * m * k * n));

    run("softmax", &device, &[m, n], &plain::softmax(&product, n), bytes, |y| kernels::softmax(&product_tensor, y))?;
    run("matmul", &device, &[m, n], &product, flops, |y| kernels::matmul(&x_tensor, &w_tensor, y))?;
    run("bias_gelu", &device, &[m, n], &activated, bytes, |y| kernels::bias_gelu(&product_tensor, &bias_tensor, y))?;
    run("linear_gelu", &device, &[m, n], &activated, flops, |y| {
        kernels::linear_gelu(&x_tensor, &w_tensor, &bias_tensor, y)
    })?;

    let shape @ [heads, length, depth] = [4, 500, 64];
    let [q, k, v] = [4, 5, 6].map(|seed| noise(heads * length * depth, seed));
    let expected = plain::attention(&q, &k, &v, length, depth, 0.125);
    let (q, k, v) = (upload(&shape, &q)?, upload(&shape, &k)?, upload(&shape, &v)?);
    let flops = Work::Flops(2 * heads * length * (length + 1) * depth);
    run("attention", &device, &shape, &expected, flops, |o| kernels::attention(&q, &k, &v, 0.125, o))
}

/// What one launch does.
#[derive(Clone, Copy)]
enum Work {
    Bytes(usize),
    Flops(usize),
}

/// Checks a kernel's output, then prints the artifact that ran and its best time.
fn run(
    name: &str,
    device: &Device,
    shape: &[usize],
    expected: &[f32],
    work: Work,
    launch: impl Fn(&mut Tensor<f32>) -> tilekiln::Result<()>,
) -> Result<(), Box<dyn Error>> {
    let mut output = Tensor::zeros(device, shape)?;
    launch(&mut output)?;
    let largest = expected.iter().fold(0.0, |most, value| f64::from(value.abs()).max(most));
    for (position, (&actual, &expected)) in output.to_vec()?.iter().zip(expected).enumerate() {
        if actual.is_nan() || f64::from(actual - expected).abs() > TOLERANCE * largest {
            return Err(format!("{name}: element {position} is {actual}, and plain Rust gives {expected}").into());
        }
    }

    let (started, mut best) = (Instant::now(), Duration::MAX);
    while started.elapsed() < BUDGET {
        let start = Instant::now();
        launch(&mut output)?;
        device.sync()?;
        best = best.min(start.elapsed());
    }
    let (amount, unit) = match work {
        Work::Bytes(bytes) => (bytes, "GB/s"),
        Work::Flops(flops) => (flops, "GFLOP/s"),
    };
    let (milliseconds, rate) = (best.as_secs_f64() * 1e3, amount as f64 / best.as_secs_f64() / 1e9);
    let artifact = device.last_launch().ok_or("no launch was recorded")?;
    println!("{name:<12} correct {milliseconds:>8.3} ms {rate:>7.1} {unit:<8} {artifact}");
    Ok(())
}

/// Numbers in `-1.0..1.0` that depend only on the seed.
fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut state = seed;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..count).map(|_| next()).collect()
}
