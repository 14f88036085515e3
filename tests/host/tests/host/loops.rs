//! Sizes on each side of what the CPU's main loops and its variant for short rows take for granted.

use tilekiln::{Device, Result, Tensor};
use tilekiln_host_tests::kernels;

use crate::bundle_of;

on_each_device!(a_missing_row_changes_no_other a_shifted_load_stops_at_the_end short_rows);

/// Spans vary with the number of threads, so a row's bits may not depend on the rest of its span.
fn a_missing_row_changes_no_other(device: &Device) -> Result<()> {
    let x = Tensor::from_slice(device, [8, 128], &Vec::from_iter((0..1024).map(|at| (at as f32).sin())))?;
    let sums = |rows: usize| {
        let mut y = Tensor::<f32>::zeros(device, [8])?;
        kernels::long_sums(&x.view().slice(0, ..rows)?, &mut y)?;
        y.to_vec()
    };
    assert_eq!(sums(7)?, [&sums(8)?[..7], &[0.0]].concat());
    Ok(())
}

/// The rows that share a block of accumulators, and its size, also vary with the span.
#[test]
fn a_product_has_the_same_bits_in_any_block() -> Result<()> {
    let (device, [rows, depth]) = (Device::cpu()?, [27, 4200]);
    let w = Tensor::from_slice(&device, [rows, depth], &Vec::from_iter((0..rows * depth).map(|at| (at as f32).sin())))?;
    let x = Tensor::from_slice(&device, [depth], &Vec::from_iter((0..depth).map(|at| (at as f32).sqrt())))?;
    let from = |first: usize| {
        let mut y = Tensor::<f32>::zeros(&device, [rows - first])?;
        kernels::matvec(&w.view().slice(0, first..)?, &x, &mut y)?;
        y.to_vec()
    };
    let all = from(0)?;
    for first in 1..rows {
        assert_eq!(from(first)?, all[first..], "from row {first}");
    }
    Ok(())
}

#[test]
fn each_long_row_may_have_a_thread() {
    let bundle = bundle_of("row_maxima");
    let mut seen = 0;
    for artifact in &bundle.kernels[0].instances[0].artifacts {
        for cut in artifact.cpu_grids().iter().flat_map(|grid| &grid.cuts) {
            assert_eq!(cut.step == 1, artifact.variant != "short", "{}/{}: {cut:?}", artifact.arch, artifact.variant);
            seen += 1;
        }
    }
    assert!(seen >= 2);
}

fn a_shifted_load_stops_at_the_end(device: &Device) -> Result<()> {
    let x = Tensor::from_slice(device, [200], &Vec::from_iter(0..200))?;
    for length in [2, 66, 67, 68, 131] {
        let mut y = Tensor::from_slice(device, [192], &[-1; 192])?;
        kernels::shifted(&x.view().slice(0, ..length as usize)?, &mut y)?;
        assert_eq!(y.to_vec()?, Vec::from_iter((3..195).map(|at| if at < length { at } else { 0 })));
    }
    Ok(())
}

fn short_rows(device: &Device) -> Result<()> {
    for (rows, length) in [(70, 1), (17, 16), (33, 47), (3, 64), (3, 65)] {
        let elements = Vec::from_iter((0..rows * length).map(|at| (at * at % 1009) as i32 - 2000));
        let mut y = Tensor::<i32>::zeros(device, [rows, length])?;
        kernels::below_max(&Tensor::from_slice(device, [rows, length], &elements)?, &mut y)?;
        let expected = elements.chunks(length).flat_map(|row| row.iter().map(|x| x - row.iter().max().unwrap()));
        assert_eq!(y.to_vec()?, Vec::from_iter(expected));
    }
    Ok(())
}
