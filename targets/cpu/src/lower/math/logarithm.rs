//! `log` and `log2` of f32.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use tilekiln_ir::CompareOp;

use super::{add_scaled, bits_of, float_of, polynomial, unless};
use crate::vector::{Binary, Builder, Lane, Reg, Unary};

/// log(1 + f) / f for 1 + f between the roots of 1/2 and 2, within a relative 3e-8, from fit.py.
const LOG: [f32; 9] = [
    1.0,
    -0.499_999_9,
    0.333_339_48,
    -0.250_017_82,
    0.199_621_51,
    -0.165_701_09,
    0.149_169_25,
    -0.143_093_6,
    0.087_394_305,
];
/// The same for log2.
const LOG2: [f32; 9] = [
    std::f32::consts::LOG2_E,
    -0.721_347_4,
    0.480_908_96,
    -0.360_700_58,
    0.287_953_5,
    -0.239_014_85,
    0.215_480_76,
    -0.206_787_5,
    0.125_843_5,
];

pub fn log(b: &mut Builder, x: Reg) -> Reg {
    let (f, exponent) = split(b, x);
    let ratio = polynomial(b, f, &LOG);
    let fraction = b.binary(Binary::Mul, f, ratio);
    let log = add_scaled(b, exponent, LN_2, fraction);
    with_special_points(b, x, log)
}

pub fn log2(b: &mut Builder, x: Reg) -> Reg {
    let (f, exponent) = split(b, x);
    let ratio = polynomial(b, f, &LOG2);
    let log = b.multiply_add(f, ratio, exponent);
    with_special_points(b, x, log)
}

/// `f` and `e` such that a positive finite `x` is `(1 + f) 2^e`, with `1 + f` between the roots of 1/2 and 2.
fn split(b: &mut Builder, x: Reg) -> (Reg, Reg) {
    let (bits, lowest) = (bits_of(b, x), (FRAC_1_SQRT_2 as f32).to_bits());
    // A subnormal is its bits times 2^-149. Arithmetic on the subnormal itself would be slow on some processors.
    let (subnormal, steps) = (b.is(bits, CompareOp::Lt, 1 << 23), b.convert(Unary::Convert, bits, Lane::F32));
    let (steps, zero) = (bits_of(b, steps), b.number(bits, 0.0));
    let (normal, bias) = (b.select(subnormal, steps, bits), unless(b, zero, subnormal, 149.0));
    let shifted = b.with(Binary::Sub, normal, lowest);
    let (exponent, digits) = (b.with(Binary::Shr, shifted, 23), b.with(Binary::And, shifted, 0x7f_ffff));
    let (exponent, mantissa) = (b.binary(Binary::Sub, exponent, bias), b.with(Binary::Add, digits, lowest));
    let mantissa = float_of(b, mantissa);
    (b.with(Binary::Sub, mantissa, 1.0), b.convert(Unary::Convert, exponent, Lane::F32))
}

fn with_special_points(b: &mut Builder, x: Reg, log: Reg) -> Reg {
    let finite = b.is(x, CompareOp::Lt, f64::INFINITY);
    let log = b.select(finite, log, x);
    [(CompareOp::Eq, f64::NEG_INFINITY), (CompareOp::Lt, f64::NAN)].into_iter().fold(log, |log, (op, special)| {
        let holds = b.is(x, op, 0);
        unless(b, log, holds, special)
    })
}
