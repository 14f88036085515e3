//! Outputs so large that a CPU stores them past its cache, in rows that do and do not fill its lines.

use tilekiln::{Device, Result};
use tilekiln_kernels::{pointwise, rows};

use crate::{check, check_within, input, output};

const ELEMENTS: usize = 1 << 22;

#[test]
fn softmax() -> Result<()> {
    let device = Device::by_name("cpu")?;
    for columns in [8, 24, 32, 1000] {
        let shape = [ELEMENTS.div_ceil(columns), columns];
        let ((x, numbers), mut y) = (input::<f32>(&device, 1, &shape)?, output::<f32>(&device, &shape)?);
        rows::softmax(&x, &mut y)?;
        let sums: Vec<f64> = numbers.chunks(columns).map(|row| row.iter().map(|x| x.exp()).sum()).collect();
        check(&y, |at| numbers[at].exp() / sums[at / columns])?;
    }
    Ok(())
}

#[test]
fn transpose() -> Result<()> {
    let (device, [m, n]) = (Device::by_name("cpu")?, [2056, 2051]);
    let ((x, numbers), mut y) = (input::<f32>(&device, 1, &[m, n])?, output::<f32>(&device, &[n, m])?);
    pointwise::transpose(&x, &mut y)?;
    check_within(&y, 0.0, |at| numbers[at % m * n + at / m])
}
