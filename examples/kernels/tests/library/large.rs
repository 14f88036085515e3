//! Outputs so large that a CPU stores them past its cache, in rows that do and do not fill its lines.

use tilekiln::{Device, Result};
use tilekiln_kernels::{pointwise, rows};

use crate::{check, check_within, input, output};

const ELEMENTS: usize = 1 << 22;

/// Runs a test on the best rung, and on the one whose vectors are half a line.
fn on_wide_rungs(test: fn(Device) -> Result<()>) -> Result<()> {
    test(Device::by_name("cpu")?)?;
    match Device::by_name("cpu:x86-64-v3") {
        Ok(device) => test(device)?,
        Err(error) => tilekiln_lanes::not_run("cpu:x86-64-v3", &error.to_string()),
    }
    Ok(())
}

#[test]
fn rows_of_any_length() -> Result<()> {
    on_wide_rungs(softmax)
}

#[test]
fn transposed_squares() -> Result<()> {
    on_wide_rungs(transpose)
}

fn softmax(device: Device) -> Result<()> {
    for columns in [8, 24, 32, 1000] {
        let shape = [ELEMENTS.div_ceil(columns), columns];
        let ((x, numbers), mut y) = (input::<f32>(&device, 1, &shape)?, output::<f32>(&device, &shape)?);
        rows::softmax(&x, &mut y)?;
        let sums: Vec<f64> = numbers.chunks(columns).map(|row| row.iter().map(|x| x.exp()).sum()).collect();
        check(&y, |at| numbers[at].exp() / sums[at / columns])?;
    }
    Ok(())
}

fn transpose(device: Device) -> Result<()> {
    let [m, n] = [2056, 2051];
    let ((x, numbers), mut y) = (input::<f32>(&device, 1, &[m, n])?, output::<f32>(&device, &[n, m])?);
    pointwise::transpose(&x, &mut y)?;
    check_within(&y, 0.0, |at| numbers[at % m * n + at / m])
}
