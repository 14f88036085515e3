//! Dots of bytes in every mix of signs, and reads of narrow elements that do not lie side by side.

use tilekiln::f16;

use super::truth::SOME_PRODUCTS;
use crate::Outcome;
use crate::array::Array;
use crate::kernels::bytes as kernels;
use crate::lanes::Run;
use crate::value::Value;

cases! {
    matmuls = |run| SOME_PRODUCTS.into_iter().try_for_each(|sizes| matmuls(run, sizes, None)),
    matmuls_views = |run| run.each_view(|run| matmuls(run, [7, 67, 19], None)),
    matvecs = |run| [[3, 0], [1, 3], [9, 64], [6, 4200]].into_iter().try_for_each(|shape| matvecs(run, shape, None)),
    no_sum_saturates,
    fields_i8 = fields::<i8>,
    fields_f16 = fields::<f16>,
}

/// Seeded bytes, or one byte throughout.
fn bytes(run: &Run, shape: &[usize], byte: Option<u8>) -> Outcome<Array<u8>> {
    byte.map_or_else(|| run.input_in(shape, 0.0, 256.0), |byte| run.array(shape, &[byte]))
}

fn product(mix: usize, a: u8, b: u8) -> i32 {
    [i32::from(a) * i32::from(b as i8), i32::from(a) * i32::from(b), i32::from(a as i8) * i32::from(b >> 4)][mix]
}

fn matmuls(run: &Run, [m, k, n]: [usize; 3], pair: Option<(u8, u8)>) -> Outcome {
    let (a, b) = (bytes(run, &[m, k], pair.unzip().0)?, bytes(run, &[k, n], pair.unzip().1)?);
    let mut c = run.output::<i32>([3, m, n])?;
    kernels::matmuls(&a.view(), &b.view(), &mut c.view_mut())?;
    c.expect_exactly(|[mix, i, j]| (0..k).map(|p| product(mix, a.get([i, p]), b.get([p, j]))).sum())
}

fn matvecs(run: &Run, [m, k]: [usize; 2], pair: Option<(u8, u8)>) -> Outcome {
    let (a, b) = (bytes(run, &[m, k], pair.unzip().0)?, bytes(run, &[k], pair.unzip().1)?);
    let mut c = run.output::<i32>([3, m])?;
    kernels::matvecs(&a.view(), &b.view(), &mut c.view_mut())?;
    c.expect_exactly(|[mix, i]| (0..k).map(|p| product(mix, a.get([i, p]), b.get([p]))).sum())
}

/// A sum of two such products does not fit 16 bits.
fn no_sum_saturates(run: &Run) -> Outcome {
    [(255, 128), (255, 127), (255, 255), (128, 255)]
        .into_iter()
        .try_for_each(|pair| matmuls(run, [2, 64, 9], Some(pair)).and(matvecs(run, [2, 128], Some(pair))))
}

fn fields<T: Value + kernels::fields_and_lookups::Instance>(run: &Run) -> Outcome {
    let read = |run: &Run, length: usize| {
        let records = run.input_in::<T>([length, 19], -100.0, 100.0)?;
        let (ids, mut y) = (run.input_in::<i32>([length], -2.0, length as f64 + 2.0)?, run.output::<T>([4, length])?);
        kernels::fields_and_lookups(&records.view(), &ids.view(), &mut y.view_mut())?;
        y.expect_exactly(|[row, n]| match [[n, 0], [n, 2], [n, 18], [ids.get([n]) as usize, n % 20]][row] {
            index @ [record, ..19] if record < length => records.get(index),
            _ => T::from_f64(0.0),
        })
    };
    read(run, 1).and(read(run, 203)).and(run.each_view(|run| read(run, 71)))
}
