//! Integer division that never traps: `x / 0 = 0` and `MIN / -1 = MIN`.
//!
//! A 32-bit divisor that is a constant, or the same for a whole vector, becomes a multiplication by its reciprocal.
//! Other vectors are divided as floats that are wide enough to be exact.

use tilekiln_ir::{CompareOp, DType};

use super::arithmetic::compare;
use crate::vector::{Binary, Builder, Lane, Reg, Unary};

/// The quotient, before it wraps to a narrow `dtype`.
pub fn quotient(b: &mut Builder, dtype: DType, x: Reg, y: Reg) -> Reg {
    let zero = b.number(y, 0.0);
    let by_zero = b.compare(CompareOp::Eq, y, zero);
    let divisor = replace(b, by_zero, 1, y);
    let (uniform, vector) = (!b.ty(y).vector, b.ty(x).vector || b.ty(y).vector);
    let quotient = if dtype.bytes() <= 4 && uniform && (vector || b.known_int(y).is_some()) {
        by_reciprocal(b, dtype, x, divisor)
    } else if vector && dtype.bytes() < 4 {
        // A quotient that is not whole misses the next whole number by a relative 2^-16 or more.
        let [x, divisor] = [x, divisor].map(|reg| b.convert(Unary::Convert, reg, Lane::F32));
        let ratio = b.binary(Binary::Div, x, divisor);
        b.convert(Unary::Convert, ratio, Lane::I32)
    } else if dtype.is_signed() {
        let (negates, negated) = (b.is(y, CompareOp::Eq, -1), b.binary(Binary::Sub, zero, x));
        let (dividend, divisor) = (b.select(negates, negated, x), replace(b, negates, 1, divisor));
        b.binary(Binary::Div, dividend, divisor)
    } else if vector {
        unsigned_by_signed(b, x, divisor)
    } else {
        b.binary(Binary::DivUnsigned, x, divisor)
    };
    replace(b, by_zero, 0, quotient)
}

fn replace(b: &mut Builder, condition: Reg, number: i32, otherwise: Reg) -> Reg {
    let number = b.number(otherwise, number.into());
    b.select(condition, number, otherwise)
}

/// Half of a u32 is an i32, and twice its quotient is short by at most one.
fn unsigned_by_signed(b: &mut Builder, x: Reg, y: Reg) -> Reg {
    let half = b.with(Binary::ShrUnsigned, x, 1);
    let (huge, halved) = (b.is(y, CompareOp::Lt, 0), b.binary(Binary::Div, half, y));
    let halved = replace(b, huge, 0, halved);
    let even = b.binary(Binary::Add, halved, halved);
    let product = b.binary(Binary::Mul, even, y);
    let rest = b.binary(Binary::Sub, x, product);
    let (short, odd) = (compare(b, CompareOp::Ge, DType::U32, rest, y), b.with(Binary::Add, even, 1));
    b.select(short, odd, even)
}

/// Divides by a scalar that is not zero.
fn by_reciprocal(b: &mut Builder, dtype: DType, x: Reg, y: Reg) -> Reg {
    if !dtype.is_signed() {
        return divide_magnitudes(b, x, y, dtype == DType::U32);
    }
    let [x_sign, y_sign] = [x, y].map(|reg| b.with(Binary::Shr, reg, 31));
    let [x, y] = [(x, x_sign), (y, y_sign)].map(|(reg, sign)| negate_if(b, reg, sign));
    let (quotient, sign) = (divide_magnitudes(b, x, y, false), b.binary(Binary::Xor, x_sign, y_sign));
    negate_if(b, quotient, sign)
}

/// Negates where `sign` is all ones.
fn negate_if(b: &mut Builder, a: Reg, sign: Reg) -> Reg {
    let flipped = b.binary(Binary::Xor, a, sign);
    b.binary(Binary::Sub, flipped, sign)
}

/// Divides u32s. Unless the dividend is `full`, it is at most 2^31.
///
/// With 2^l the first power of two from `y` on, a reciprocal that is rounded up to n + l places gives the exact quotient
/// of every dividend up to 2^n (Granlund and Montgomery, 1994). For n = 32 that reciprocal has 33 bits.
fn divide_magnitudes(b: &mut Builder, x: Reg, y: Reg, full: bool) -> Reg {
    if let Some(divisor) = b.known_int(y).map(|divisor| divisor as u32) {
        let places = u64::from(divisor).next_power_of_two().ilog2();
        if divisor.is_power_of_two() {
            return b.with(Binary::ShrUnsigned, x, places);
        }
        if !full {
            let high = b.with(Binary::MulHigh, x, (1u64 << (31 + places)).div_ceil(divisor.into()) as u32);
            return b.with(Binary::ShrUnsigned, high, places - 1);
        }
    }
    let (reciprocal, places) = reciprocal(b, y);
    // The reciprocal's 33rd bit adds `x` to the product. Halving first keeps that sum in 32 bits.
    let (high, first) = (b.binary(Binary::MulHigh, x, reciprocal), b.with(Binary::Min, places, 1));
    let gap = b.binary(Binary::Sub, x, high);
    let half = b.binary(Binary::ShrUnsigned, gap, first);
    let (sum, others) = (b.binary(Binary::Add, half, high), b.binary(Binary::Sub, places, first));
    b.binary(Binary::ShrUnsigned, sum, others)
}

/// The low 32 bits of a scalar's 33-bit reciprocal, and its `l`.
fn reciprocal(b: &mut Builder, y: Reg) -> (Reg, Reg) {
    if let Some(divisor) = b.known_int(y).map(|divisor| u64::from(divisor as u32)) {
        let power = divisor.next_power_of_two();
        return (b.number(y, (((power - divisor) << 32) / divisor + 1) as f64), b.number(y, power.ilog2().into()));
    }
    let (divisor, one) = (b.convert(Unary::ConvertUnsigned, y, Lane::I64), b.int(1));
    // `l` is the exponent of 2 y - 1.
    let doubled = b.binary(Binary::Add, divisor, divisor);
    let odd = b.binary(Binary::Sub, doubled, one);
    let float = b.convert(Unary::Convert, odd, Lane::F64);
    let bits = b.convert(Unary::Bitcast, float, Lane::I64);
    let biased = b.with(Binary::ShrUnsigned, bits, 52);
    let places = b.with(Binary::Sub, biased, 1023);
    let power = b.binary(Binary::Shl, one, places);
    let excess = b.binary(Binary::Sub, power, divisor);
    let scaled = b.with(Binary::Shl, excess, 32);
    let floor = b.binary(Binary::DivUnsigned, scaled, divisor);
    let ceiling = b.binary(Binary::Add, floor, one);
    [ceiling, places].map(|reg| b.convert(Unary::Convert, reg, Lane::I32)).into()
}
