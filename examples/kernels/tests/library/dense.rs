//! Pointwise kernels, long reductions, products and convolution.

use tilekiln::{Device, Result, Tensor, f16};
use tilekiln_kernels::{convolution, matmul, pointwise, reductions};

use crate::{check, input, output, sum};

on_each_device!(elements long_vectors products convolutions);

/// Runs the block for f32 and for f16, as the type of that name.
macro_rules! for_floats {
    ($type:ident $body:block) => {{
        {
            type $type = f32;
            $body
        }
        {
            type $type = f16;
            $body
        }
        Ok(())
    }};
}
pub(crate) use for_floats;

fn elements(device: &Device) -> Result<()> {
    for_floats!(T {
        let ((a, x), (b, y)) = (input::<T>(device, 1, &[37 * 70])?, input::<T>(device, 2, &[37 * 70])?);
        let (mut c, mut turned) = (output::<T>(device, &[37 * 70])?, output::<T>(device, &[70, 37])?);
        pointwise::add(&a, &b, &mut c)?;
        check(&c, |at| x[at] + y[at])?;
        pointwise::swiglu(&a, &b, &mut c)?;
        check(&c, |at| x[at] / (1.0 + (-x[at]).exp()) * y[at])?;
        let table = a.view().reshape([37, 70])?;
        pointwise::transpose(&table, &mut turned)?;
        check(&turned, |at| x[at % 37 * 70 + at / 37])?;
        let (ids, mut rows) = ([36u32, 0, 37], output::<f32>(device, &[3, 70])?);
        pointwise::embed(&Tensor::from_slice(device, [3], &ids)?, &table, &mut rows)?;
        check(&rows, |at| x.get(ids[at / 70] as usize * 70 + at % 70).copied().unwrap_or(0.0))?;
    })
}

fn long_vectors(device: &Device) -> Result<()> {
    for_floats!(T {
        for length in [0, 5, 40_000] {
            let ((x, values), mut total) = (input::<T>(device, 1, &[length])?, output::<f32>(device, &[1])?);
            reductions::sum(&x, &mut total)?;
            check(&total, |_| sum(length, |at| values[at]))?;
            let mut place = Tensor::from_slice(device, [1], &[7])?;
            reductions::argmax(&x, &mut place)?;
            let first = values.iter().position(|value| values.iter().all(|other| other <= value));
            assert_eq!(place.to_vec()?, [first.map_or(-1, |at| at as i32)]);
        }
    })
}

fn products(device: &Device) -> Result<()> {
    for_floats!(T {
        for [m, k, n] in [[1, 70, 131], [3, 1030, 21], [8, 32, 64], [9, 5, 70], [35, 33, 17]] {
            let ((a, x), (b, w)) = (input::<T>(device, 1, &[2, m, k])?, input::<T>(device, 2, &[2, k, n])?);
            let (mut c, mut both) = (output::<T>(device, &[m, n])?, output::<T>(device, &[2, m, n])?);
            let product = |at: usize| sum(k, |i| x[at / n * k + i] * w[(at / (m * n) * k + i) * n + at % n]);
            matmul::batched_matmul(&a, &b, &mut both)?;
            check(&both, product)?;
            let (a, b) = (a.view().slice(0, ..1)?.reshape([m, k])?, b.view().slice(0, ..1)?);
            matmul::matmul(&a, &b.reshape([k, n])?, &mut c)?;
            check(&c, product)?;
            let (b, w) = input::<T>(device, 3, &[n, k])?;
            matmul::linear(&a, &b, &mut c)?;
            check(&c, |at| sum(k, |i| x[at / n * k + i] * w[at % n * k + i]))?;
            let ((row, x), mut y) = (input::<f32>(device, 4, &[k])?, output::<f32>(device, &[n])?);
            matmul::matvec(&b, &row, &mut y)?;
            check(&y, |at| sum(k, |i| x[i] * w[at * k + i]))?;
        }
    })
}

fn convolutions(device: &Device) -> Result<()> {
    for_floats!(T {
        let ((images, x), (filter, w)) = (input::<T>(device, 1, &[2, 5, 11, 7])?, input::<T>(device, 2, &[3, 2, 7, 9])?);
        for (stride, padding, [p, q]) in [(1, 1, [5, 12]), (2, 0, [2, 5])] {
            let mut y = output::<T>(device, &[2, p, q, 9])?;
            convolution::conv2d(&images, &filter, stride as i32, padding as i32, &mut y)?;
            let term = |at: usize, tap: usize| {
                let row = (at / 9 / q % p * stride + tap / 14).checked_sub(padding).filter(|&row| row < 5)?;
                let column = (at / 9 % q * stride + tap / 7 % 2).checked_sub(padding).filter(|&column| column < 11)?;
                Some(x[((at / (9 * p * q) * 5 + row) * 11 + column) * 7 + tap % 7] * w[tap * 9 + at % 9])
            };
            check(&y, |at| sum(42, |tap| term(at, tap).unwrap_or(0.0)))?;
        }
    })
}
