//! Times kernels of 8-bit integers on each CPU rung that the machine has, or on the devices that the arguments name.
//!
//! The conformance suite holds the same forms to plain Rust. Here each rung must give the same integers as the first.

mod kernels;

use std::error::Error;
use std::time::{Duration, Instant};

use tilekiln::{Device, Element, Result, Tensor};

const RUNGS: [&str; 4] = ["cpu:x86-64-v4", "cpu:x86-64-v3", "cpu:x86-64-v2", "cpu:aarch64"];
const DURATION: Duration = Duration::from_millis(200);

/// The best time in milliseconds, and a checksum of the output.
type Timed = (f64, u64);
/// A name, the operations in a launch, and the timing.
type Workload = (&'static str, usize, fn(&Device) -> Result<Timed>);

const WORKLOADS: [Workload; 5] = [
    ("matmul 1024, i8 by i8", 2 << 30, |device| {
        let (a, b) = (seeded(device, &[1024, 1024])?, seeded(device, &[1024, 1024])?);
        time(device, &[1024, 1024], |c| kernels::matmul(&a, &b, c))
    }),
    ("linear 512x768x3072, u8 by i8", 2 * 512 * 768 * 3072, |device| {
        let (x, w) = (seeded(device, &[512, 768])?, seeded(device, &[3072, 768])?);
        time(device, &[512, 3072], |y| kernels::linear(&x, &w, y))
    }),
    ("matvec 4096x4096, i8", 2 << 24, |device| {
        let (x, w) = (seeded(device, &[4096])?, seeded(device, &[4096, 4096])?);
        time(device, &[4096], |y| kernels::matvec(&x, &w, y))
    }),
    ("matvec_q4 14336x4096", 2 * 14336 * 4096, |device| {
        let x = Tensor::from_slice(device, [4096], &Vec::from_iter((0..4096).map(|at| (at as f32).sin())))?;
        // Each block's scale is kept near 1. The order of the float sum is free, so its bits are not compared.
        let byte = |at: usize| if at % 18 == 1 { 0x3c } else { noise(at) };
        let w = Tensor::from_slice(device, [14336, 128, 18], &Vec::from_iter((0..14336 * 128 * 18).map(byte)))?;
        Ok((time(device, &[14336], |y| kernels::matvec_q4(&x, &w, y))?.0, 0))
    }),
    ("look_up 4M", 1 << 22, |device| {
        let (x, table) = (seeded(device, &[1 << 22])?, seeded(device, &[256])?);
        time(device, &[1 << 22], |y| kernels::look_up(&x, &table, y))
    }),
];

fn main() -> Result<(), Box<dyn Error>> {
    let mut devices = std::env::args().skip(1).map(|name| Device::by_name(&name)).collect::<Result<Vec<_>>>()?;
    if devices.is_empty() {
        devices = RUNGS.iter().filter_map(|name| Device::by_name(name).ok()).collect();
    }
    println!("{:<32}{:<16}{:>10}{:>10}", "", "", "best ms", "GOP/s");
    for (name, operations, workload) in WORKLOADS {
        let mut first = None;
        for device in &devices {
            let (best, checksum) = workload(device)?;
            if *first.get_or_insert(checksum) != checksum {
                return Err(format!("{name} on {device} differs from {}", devices[0]).into());
            }
            let (rate, variant) =
                (operations as f64 / best / 1e6, device.last_launch().map_or("", |last| last.variant));
            println!("{name:<32}{:<16}{best:>10.3}{rate:>10.1}  {variant}", device.name());
        }
    }
    Ok(())
}

fn noise(at: usize) -> u8 {
    ((at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
}

fn seeded<T: Element>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    let elements = (0..shape.iter().product()).map(|at| T::from_raw(noise(at).into()));
    Tensor::from_slice(device, shape, &Vec::from_iter(elements))
}

fn time<T: Element>(device: &Device, shape: &[usize], launch: impl Fn(&mut Tensor<T>) -> Result<()>) -> Result<Timed> {
    let (mut output, mut best, began) = (Tensor::zeros(device, shape)?, f64::INFINITY, Instant::now());
    while began.elapsed() < DURATION {
        let start = Instant::now();
        launch(&mut output).and_then(|()| device.sync())?;
        best = best.min(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok((best, output.to_vec()?.into_iter().fold(0, |sum: u64, element| sum.wrapping_mul(31) ^ element.to_const().bits)))
}
