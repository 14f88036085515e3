//! RoPE, and attention with grouped queries.

use tilekiln::{Device, Result, Tensor, f16};
use tilekiln_kernels::attention;

use crate::dense::for_floats;
use crate::{Real, check, check_within, input, output, sum};

on_each_device!(rope causal decode);

const SCALE: f32 = 0.4;

fn rope(device: &Device) -> Result<()> {
    for_floats!(T {
        let ((mut x, before), (frequencies, speeds)) = (input::<T>(device, 1, &[3, 2, 20])?, input::<f32>(device, 2, &[10])?);
        attention::rope(&mut x, &frequencies, &Tensor::from_slice(device, [1], &[4])?)?;
        // WGSL's sine and cosine are each within 2^-9.
        let tolerance = if device.name() == "wgpu" { 4e-3 } else { 0.0 } + T::TOLERANCE;
        check_within(&x, tolerance, |at| {
            let (sin, cos) = ((at / 40 + 4) as f64 * speeds[at % 10]).sin_cos();
            before[at] * cos + if at % 20 < 10 { -before[at + 10] } else { before[at - 10] } * sin
        })?;
    })
}

/// One query's output, from the keys and the values that it sees.
fn attend(query: &[f64], keys: &[f64], values: &[f64]) -> Vec<f64> {
    let width = query.len();
    let weights: Vec<f64> =
        keys.chunks(width).map(|key| (sum(width, |d| query[d] * key[d]) * f64::from(SCALE)).exp()).collect();
    let mixed = |d| sum(weights.len(), |j| weights[j] * values[j * width + d]) / weights.iter().sum::<f64>();
    (0..width).map(mixed).collect()
}

fn causal(device: &Device) -> Result<()> {
    for_floats!(T {
        for [new, all, width] in [[19, 19, 64], [2, 70, 128]] {
            let (q, k) = (input::<T>(device, 1, &[4, new, width])?, input::<T>(device, 2, &[2, all, width])?);
            let (v, mut o) = (input::<T>(device, 3, &[2, all, width])?, output::<T>(device, &[4, new, width])?);
            attention::causal(&q.0, &k.0, &v.0, SCALE, &mut o)?;
            let rows = q.1.chunks(width).enumerate().flat_map(|(row, query)| {
                let first = row / new / 2 * all * width;
                let seen = first..first + (all - new + row % new + 1) * width;
                attend(query, &k.1[seen.clone()], &v.1[seen])
            });
            let truth: Vec<f64> = rows.collect();
            check(&o, |at| truth[at])?;
        }
    })
}

fn decode(device: &Device) -> Result<()> {
    for_floats!(T {
        for [heads, groups, room, length, width] in [[6, 2, 2100, 1031, 64], [9, 1, 40, 40, 128], [2, 2, 7, 1, 128]] {
            let (q, k) = (input::<T>(device, 1, &[heads, width])?, input::<T>(device, 2, &[groups, room, width])?);
            let (v, mut o) = (input::<T>(device, 3, &[groups, room, width])?, output::<T>(device, &[heads, width])?);
            attention::decode(&q.0, &k.0, &v.0, &Tensor::from_slice(device, [1], &[length as i32])?, SCALE, &mut o)?;
            let rows = q.1.chunks(width).enumerate().flat_map(|(head, query)| {
                let first = head / (heads / groups) * room * width;
                attend(query, &k.1[first..][..length * width], &v.1[first..][..length * width])
            });
            let truth: Vec<f64> = rows.collect();
            check(&o, |at| truth[at])?;
        }
    })
}
