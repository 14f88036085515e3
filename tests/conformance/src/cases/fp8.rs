//! The 8-bit floats, against their definitions: every byte, and each side of every tie.

use tilekiln::{f8e4m3, f8e5m2};

use crate::Outcome;
use crate::kernels::fp8 as kernels;
use crate::lanes::Run;
use crate::value::Value;

cases! {
    e4m3 = |run| convert::<f8e4m3>(run, 3, |bits| (bits == 0x7f).then_some(f32::NAN)),
    e5m2 = |run| convert::<f8e5m2>(run, 2, |bits| (bits >= 0x7c).then_some(if bits == 0x7c { f32::INFINITY } else { f32::NAN })),
}

fn convert<T: Value + kernels::convert::Instance>(run: &Run, fraction: i32, special: fn(u8) -> Option<f32>) -> Outcome {
    let value = |bits: u8| {
        let (exponent, part) =
            (i32::from(bits & 0x7f) >> fraction, f32::from(bits % (1 << fraction)) / 2f32.powi(fraction));
        let finite = (part + f32::from(exponent > 0)) * 2f32.powi(exponent.max(1) + 1 - (1 << (6 - fraction)));
        special(bits & 0x7f).unwrap_or(finite) * if bits < 0x80 { 1.0 } else { -1.0 }
    };
    let finite: Vec<u8> = (0..0x80).filter(|&bits| special(bits).is_none()).collect();
    let nearest = |x: f32| {
        let distance = |bits: u8| (f64::from(value(bits)) - f64::from(x.abs().min(1e6))).abs();
        let best = finite.iter().min_by(|&&a, &&b| distance(a).total_cmp(&distance(b)).then((a % 2).cmp(&(b % 2))));
        let magnitude = best.copied().filter(|_| !x.is_nan()).unwrap_or(0x7f);
        T::from_raw((magnitude | u8::from(x.is_sign_negative()) << 7).into())
    };
    let mut inputs = vec![f32::NAN, f32::INFINITY, f32::MAX, 1e-40, 464.0, 480.0, 61440.0];
    for pair in finite.windows(2) {
        let tie = (value(pair[0]) + value(pair[1])) / 2.0;
        inputs.extend([value(pair[0]), tie.next_down(), tie, tie.next_up(), value(pair[1])]);
    }
    inputs.extend(inputs.clone().into_iter().map(|x| -x));

    let (bytes, filler): (Vec<T>, T) = ((0..256).map(T::from_raw).collect(), nearest(3.0));
    let (mut wide, mut narrow) = (run.output::<f32>([2, 256])?, run.output::<T>([inputs.len() + 1])?);
    let (bytes, x) = (run.list(&bytes)?, run.list(&inputs)?);
    kernels::convert(&bytes.view(), &x.view(), filler, &mut wide.view_mut(), &mut narrow.view_mut())?;
    wide.expect_exactly(|[row, bits]| match (row, value(bits as u8)) {
        (0, value) => value,
        (_, value) if value < 3.0 => value as i32 as f32,
        _ => bits as f32,
    })?;
    narrow.expect_exactly(|[at]| inputs.get(at).map_or(filler, |&x| nearest(x)))
}
