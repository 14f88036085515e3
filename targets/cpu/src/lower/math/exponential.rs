//! `exp`, `exp2` and `pow` of f32.

use std::f64::consts::LOG2_E;

use tilekiln_ir::CompareOp;

use super::logarithm::log2;
use super::{bits_of, clamp, float_of, polynomial, unless};
use crate::lower::arithmetic::{magnitude, with_sign};
use crate::vector::{Binary, Builder, Reg, Unary};

/// 2^x on [0, 1], from fit.py.
const EXP2: [f32; 6] = [1.0, 0.693_154_7, 0.240_132_03, 0.055_896_975, 0.008_902_2, 0.001_914_034_5];

pub fn exp(b: &mut Builder, x: Reg) -> Reg {
    // Rounding this product costs under 1.3 |x| ULP, which the stated bound allows.
    let power = b.with(Binary::Mul, x, LOG2_E);
    exp2(b, power)
}

pub fn exp2(b: &mut Builder, x: Reg) -> Reg {
    // The exponent field is 0 at the lower end and all ones at the upper, which gives exactly zero and infinity.
    let x = if b.rung.scale { x } else { clamp(b, x, -127.0, 128.0) };
    let whole = b.unary(Unary::Floor, x);
    let fraction = b.binary(Binary::Sub, x, whole);
    let mantissa = polynomial(b, fraction, &EXP2);
    if b.rung.scale {
        // An infinite `x` makes the mantissa a quiet NaN, which this instruction still scales to zero or to infinity.
        return b.binary(Binary::Scale, mantissa, x);
    }
    // At 2^23 a float's last place is 1, so the biased exponent lands in the low bits.
    let biased = b.with(Binary::Add, whole, (1 << 23) + 127);
    let biased = bits_of(b, biased);
    let scale = b.with(Binary::Shl, biased, 23);
    let scale = float_of(b, scale);
    b.binary(Binary::Mul, mantissa, scale)
}

pub fn pow(b: &mut Builder, x: Reg, y: Reg) -> Reg {
    // These products are within 3 ULP, and have the special points of `pow`.
    if let Some(count) = (1..=4u8).find(|&count| b.number(y, count.into()) == y) {
        return (1..count).fold(x, |power, _| b.binary(Binary::Mul, power, x));
    }
    let base = magnitude(b, x);
    let log = log2(b, base);
    let exponent = b.binary(Binary::Mul, log, y);
    // Here zero wins over an infinite or NaN factor.
    let [unit, zeroth] = [log, y].map(|factor| b.is(factor, CompareOp::Eq, 0));
    let trivial = b.binary(Binary::Or, unit, zeroth);
    let exponent = unless(b, exponent, trivial, 0.0);
    let power = exp2(b, exponent);
    let half = b.with(Binary::Mul, y, 0.5);
    let [fractional, uneven] = [y, half].map(|value| {
        let floor = b.unary(Unary::Floor, value);
        b.compare(CompareOp::Ne, floor, value)
    });
    let whole = b.with(Binary::Xor, fractional, -1);
    let (odd, signed) = (b.binary(Binary::And, whole, uneven), with_sign(b, power, x));
    let power = b.select(odd, signed, power);
    let (negative, finite) = (b.is(x, CompareOp::Lt, 0), b.is(base, CompareOp::Lt, f64::INFINITY));
    let rootless = b.binary(Binary::And, negative, finite);
    let invalid = b.binary(Binary::And, rootless, fractional);
    unless(b, power, invalid, f64::NAN)
}
