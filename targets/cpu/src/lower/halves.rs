//! Conversions between f32 and the bits of f16 and bf16, to nearest even.

use tilekiln_ir::CompareOp;

use super::arithmetic::magnitude;
use crate::vector::{Binary, Builder, Lane, Reg, Unary};

pub fn from_bf16(b: &mut Builder, bits: Reg) -> Reg {
    let high = b.with(Binary::Shl, bits, 16);
    b.convert(Unary::Bitcast, high, Lane::F32)
}

pub fn to_bf16(b: &mut Builder, a: Reg) -> Reg {
    let bits = b.convert(Unary::Bitcast, a, Lane::I32);
    let rounded = drop_bits(b, bits, 16);
    let (is_nan, nan) = (b.compare(CompareOp::Ne, a, a), b.number(bits, f64::from(0x7fc0)));
    b.select(is_nan, nan, rounded)
}

pub fn from_f16(b: &mut Builder, bits: Reg) -> Reg {
    if b.rung.wide {
        return b.convert(Unary::FromHalf, bits, Lane::F32);
    }
    let size = b.with(Binary::And, bits, 0x7fff);
    let placed = b.with(Binary::Shl, size, 13);
    let normal = b.with(Binary::Add, placed, 112 << 23);
    let (is_special, special) = (b.is(size, CompareOp::Ge, 0x7c00), b.with(Binary::Or, placed, 0xff << 23));
    let large = b.select(is_special, special, normal);
    // A subnormal is a count of steps of 2^-24.
    let steps = b.convert(Unary::Convert, size, Lane::F32);
    let small = b.with(Binary::Mul, steps, 2f64.powi(-24));
    let (is_small, small) = (b.is(size, CompareOp::Lt, 0x400), b.convert(Unary::Bitcast, small, Lane::I32));
    let unsigned = b.select(is_small, small, large);
    let sign = b.with(Binary::And, bits, 0x8000);
    let sign = b.with(Binary::Shl, sign, 16);
    let signed = b.binary(Binary::Or, unsigned, sign);
    b.convert(Unary::Bitcast, signed, Lane::F32)
}

pub fn to_f16(b: &mut Builder, a: Reg) -> Reg {
    if b.rung.wide {
        return b.convert(Unary::ToHalf, a, Lane::I32);
    }
    let size = magnitude(b, a);
    let size_bits = b.convert(Unary::Bitcast, size, Lane::I32);
    let rebiased = b.with(Binary::Sub, size_bits, 112 << 23);
    let normal = drop_bits(b, rebiased, 13);
    let normal = b.with(Binary::Min, normal, 0x7c00);
    // Next to 0.5 an f32's last place is 2^-24, so the addition does the rounding of a subnormal.
    let shifted = b.with(Binary::Add, size, 0.5);
    let shifted = b.convert(Unary::Bitcast, shifted, Lane::I32);
    let (is_small, small) = (b.is(size, CompareOp::Lt, 2f64.powi(-14)), b.with(Binary::And, shifted, 0x7ff));
    let finite = b.select(is_small, small, normal);
    let (is_nan, nan) = (b.compare(CompareOp::Ne, a, a), b.number(finite, f64::from(0x7e00)));
    let unsigned = b.select(is_nan, nan, finite);
    let bits = b.convert(Unary::Bitcast, a, Lane::I32);
    let sign = b.with(Binary::ShrUnsigned, bits, 16);
    let sign = b.with(Binary::And, sign, 0x8000);
    b.binary(Binary::Or, unsigned, sign)
}

/// Shifts right by `count`, rounding to nearest even.
fn drop_bits(b: &mut Builder, bits: Reg, count: i32) -> Reg {
    let kept = b.with(Binary::ShrUnsigned, bits, count);
    let odd = b.with(Binary::And, kept, 1);
    let biased = b.with(Binary::Add, bits, (1 << (count - 1)) - 1);
    let biased = b.binary(Binary::Add, biased, odd);
    b.with(Binary::ShrUnsigned, biased, count)
}
