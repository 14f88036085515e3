//! Folded values must equal computed ones, and constants and scalars must keep their bits.

use tilekiln::{Device, bf16, f16};

use crate::Outcome;
use crate::kernels::constants as kernels;
use crate::lanes::Run;

cases! { integers, floats, scalars, random_bits_are_the_same_everywhere }

fn integers(run: &Run) -> Outcome {
    let (x, mut y) =
        (run.list(&[2, -2, 0, -36, 36, -35, -7, 1, i32::MIN, i32::MAX, -1])?, run.output::<i32>([12, 11])?);
    kernels::integers(&x.view(), &mut y.view_mut())?;
    y.expect_exactly(|[row, n]| {
        let x = x.get([n]);
        let ceiling = (f64::from(x) / 5.0).ceil() as i32;
        [i32::MIN, 44, i32::MIN, i32::MIN, -1, 0, x, x.wrapping_neg(), x / 4, x % 4, ceiling, x << 1][row]
    })
}

fn floats(run: &Run) -> Outcome {
    let points = [4.6875, -1.0, 2.0, 0.25, 5.0, -0.0, f32::NAN, f32::INFINITY];
    let points = &points[..if run.is_wgsl() { 5 } else { 8 }];
    let (x, mut y) = (run.array([19], points)?, run.output::<f32>([10, 19])?);
    kernels::floats(&x.view(), 0.9375, &mut y.view_mut())?;
    let found = y.read()?;
    y.expect_exactly(|[row, n]| {
        let (point, found) = (x.get([n]), found[row * 19 + n]);
        let exact = [
            1e-40,
            f32::NEG_INFINITY,
            -0.0,
            65504.0,
            f32::INFINITY,
            point.clamp(0.0, 1.0),
            point + 0.0,
            point * 0.0,
            point / 0.9375,
            point / 3.0,
        ][row];
        let also_allowed = match row {
            // `clamp` may give either zero.
            5 => found == exact,
            6 | 7 => run.is_wgsl() && found == exact,
            8 | 9 => run.is_wgsl() && (x.at([n]) / [0.9375, 3.0][row - 8]).allows(found.into()),
            _ => false,
        };
        if also_allowed { found } else { exact }
    })
}

fn scalars(run: &Run) -> Outcome {
    let mut y = run.output::<u32>([6])?;
    kernels::scalars(-3, 65535, true, f16::from_bits(0x8001), bf16::from_bits(0xc0a1), u32::MAX, &mut y.view_mut())?;
    y.expect_list(&[0xffff_fffd, 65535, 1, 0x8001, 0xc0a1, u32::MAX])
}

fn random_bits_are_the_same_everywhere(run: &Run) -> Outcome {
    let draw = |run: &Run| -> Outcome<_> {
        let mut y = run.output::<f32>([1031])?;
        kernels::uniform(0x0123_4567_89ab_cdef, &mut y.view_mut())?;
        Ok(y)
    };
    let expected = draw(&Run::new(Device::by_name("reference:whole")?))?.read()?;
    // The mean of this many has a standard error of 0.009.
    let mean = expected.iter().sum::<f32>() / 1031.0;
    if !expected.iter().all(|x| (0.0..1.0).contains(x)) || (mean - 0.5).abs() > 0.045 {
        return Err(format!("the numbers are not uniform in 0..1; their mean is {mean}").into());
    }
    draw(run)?.expect_list(&expected)
}
