//! The tile IR's pointwise operations on registers.
//!
//! A narrow integer lives extended to 32 bits, and an f16 or bf16 as the f32 of the same value. Each operation ends by
//! bringing its result back into that set.

use tilekiln_ir::{BinaryOp, CompareOp, Const, DType, UnaryOp};

use super::division::quotient;
use super::{halves, math};
use crate::vector::{Binary, Builder, Expr, Lane, Reg, Type, Unary};

/// The lane that holds an element.
pub fn lane_of(dtype: DType) -> Lane {
    match dtype {
        DType::Bool => Lane::Bool,
        DType::F64 => Lane::F64,
        DType::I64 | DType::U64 => Lane::I64,
        _ if dtype.is_float() => Lane::F32,
        _ => Lane::I32,
    }
}

pub fn constant(b: &mut Builder, constant: Const) -> Reg {
    let bits = match constant.dtype {
        DType::F16 | DType::BF16 => constant.cast(DType::F32).bits,
        DType::I8 | DType::I16 => constant.to_int() as u64,
        _ => constant.bits,
    };
    b.constant(Type::scalar(lane_of(constant.dtype)), bits)
}

/// The element whose bits in memory are the low bits of an integer.
pub fn from_bits(b: &mut Builder, dtype: DType, bits: Reg) -> Reg {
    match dtype {
        DType::Bool => b.is(bits, CompareOp::Ne, 0),
        DType::F16 => halves::from_f16(b, bits),
        DType::BF16 => halves::from_bf16(b, bits),
        DType::F32 | DType::F64 => b.convert(Unary::Bitcast, bits, lane_of(dtype)),
        _ => narrow(b, dtype, bits),
    }
}

/// An integer whose low bits are the element's in memory. An f32 that stands for an f16 or a bf16 is rounded.
pub fn to_bits(b: &mut Builder, dtype: DType, a: Reg) -> Reg {
    match dtype {
        DType::Bool => {
            let [one, zero] = [1, 0].map(|bits| b.constant(Type::scalar(Lane::I32), bits));
            b.select(a, one, zero)
        }
        DType::F16 => halves::to_f16(b, a),
        DType::BF16 => halves::to_bf16(b, a),
        _ => b.convert(Unary::Bitcast, a, lane_of(dtype).as_int()),
    }
}

/// Wraps or rounds a lane to a value of `dtype`.
fn narrow(b: &mut Builder, dtype: DType, a: Reg) -> Reg {
    match dtype {
        DType::U8 => b.with(Binary::And, a, 0xff),
        DType::U16 => b.with(Binary::And, a, 0xffff),
        DType::I8 | DType::I16 => {
            let high = b.with(Binary::Shl, a, 32 - dtype.bits());
            b.with(Binary::Shr, high, 32 - dtype.bits())
        }
        DType::F16 | DType::BF16 => {
            let bits = to_bits(b, dtype, a);
            from_bits(b, dtype, bits)
        }
        _ => a,
    }
}

/// Applies a bitwise operation to floats and the mask of their sign, or of all but their sign.
fn on_sign(b: &mut Builder, op: Binary, a: Reg, inverted: bool) -> Reg {
    let ty = b.ty(a);
    let sign = 1u64 << (ty.lane.bytes() * 8 - 1);
    let mask = b.constant(ty.with(ty.lane.as_int()), if inverted { !sign } else { sign });
    let bits = b.convert(Unary::Bitcast, a, ty.lane.as_int());
    let bits = b.binary(op, bits, mask);
    b.convert(Unary::Bitcast, bits, ty.lane)
}

pub fn magnitude(b: &mut Builder, a: Reg) -> Reg {
    on_sign(b, Binary::And, a, true)
}

/// `positive` with the sign of `like`.
pub fn with_sign(b: &mut Builder, positive: Reg, like: Reg) -> Reg {
    let lane = b.ty(like).lane;
    let sign = on_sign(b, Binary::And, like, false);
    let [sign, rest] = [sign, positive].map(|reg| b.convert(Unary::Bitcast, reg, lane.as_int()));
    let bits = b.binary(Binary::Or, sign, rest);
    b.convert(Unary::Bitcast, bits, lane)
}

pub fn unary(b: &mut Builder, op: UnaryOp, dtype: DType, a: Reg) -> Reg {
    use UnaryOp::*;
    let zero = b.number(a, 0.0);
    let result = match op {
        Neg if dtype.is_float() => return on_sign(b, Binary::Xor, a, false),
        Abs if dtype.is_float() => return magnitude(b, a),
        IsNan => return b.compare(CompareOp::Ne, a, a),
        Neg => b.binary(Binary::Sub, zero, a),
        Abs if dtype.is_signed() => {
            let negated = b.binary(Binary::Sub, zero, a);
            b.binary(Binary::Max, a, negated)
        }
        Abs => a,
        Not => b.with(Binary::Xor, a, -1),
        Floor => b.unary(Unary::Floor, a),
        Ceil => b.unary(Unary::Ceil, a),
        Trunc => b.unary(Unary::Trunc, a),
        RoundEven => b.unary(Unary::Nearest, a),
        Round => {
            // Adding the float just below a half carries exactly the values that are half way or more.
            let half = b.number(a, if dtype == DType::F64 { 0.5f64.next_down() } else { 0.5f32.next_down().into() });
            let nudge = with_sign(b, half, a);
            let nudged = b.binary(Binary::Add, a, nudge);
            b.unary(Unary::Trunc, nudged)
        }
        Sqrt => b.unary(Unary::Sqrt, a),
        Exp | Exp2 | Log | Log2 | Sin | Cos | Tanh | Erf | Rsqrt | Sigmoid => math::transcendental(b, op, a),
    };
    narrow(b, dtype, result)
}

pub fn binary(b: &mut Builder, op: BinaryOp, dtype: DType, x: Reg, y: Reg) -> Reg {
    let result = match op {
        BinaryOp::Add => b.binary(Binary::Add, x, y),
        BinaryOp::Sub => b.binary(Binary::Sub, x, y),
        BinaryOp::Mul => b.binary(Binary::Mul, x, y),
        BinaryOp::And => return b.binary(Binary::And, x, y),
        BinaryOp::Or => return b.binary(Binary::Or, x, y),
        BinaryOp::Xor => return b.binary(Binary::Xor, x, y),
        BinaryOp::Max | BinaryOp::Min => return extreme(b, op == BinaryOp::Max, dtype, x, y),
        BinaryOp::Div if dtype.is_float() => b.binary(Binary::Div, x, y),
        BinaryOp::Rem if dtype.is_float() => math::remainder(b, x, y),
        BinaryOp::Pow => math::pow(b, x, y),
        BinaryOp::Div => quotient(b, dtype, x, y),
        BinaryOp::Rem => {
            let quotient = quotient(b, dtype, x, y);
            let product = b.binary(Binary::Mul, quotient, y);
            b.binary(Binary::Sub, x, product)
        }
        BinaryOp::Shl | BinaryOp::Shr => {
            let amount = b.with(Binary::And, y, dtype.bits() - 1);
            let right = if dtype.is_signed() { Binary::Shr } else { Binary::ShrUnsigned };
            b.binary(if op == BinaryOp::Shl { Binary::Shl } else { right }, x, amount)
        }
        BinaryOp::MulHigh => b.binary(Binary::MulHigh, x, y),
    };
    narrow(b, dtype, result)
}

/// The greater or the lesser, or a NaN if either is one. Only `y` is tested, which keeps a fold's chain short.
fn extreme(b: &mut Builder, greater: bool, dtype: DType, x: Reg, y: Reg) -> Reg {
    if matches!(dtype, DType::Bool | DType::U32 | DType::U64) {
        let wins = compare(b, if greater { CompareOp::Gt } else { CompareOp::Lt }, dtype, x, y);
        return b.select(wins, x, y);
    }
    let extreme = b.binary(if greater { Binary::Max } else { Binary::Min }, y, x);
    if !dtype.is_float() {
        return extreme;
    }
    let ordered = b.compare(CompareOp::Eq, y, y);
    b.select(ordered, extreme, y)
}

pub fn compare(b: &mut Builder, op: CompareOp, dtype: DType, x: Reg, y: Reg) -> Reg {
    let [x, y] = [x, y].map(|reg| match dtype {
        DType::Bool => to_bits(b, dtype, reg),
        DType::U32 | DType::U64 => on_sign(b, Binary::Xor, reg, false),
        _ => reg,
    });
    b.compare(op, x, y)
}

pub fn mul_add(b: &mut Builder, dtype: DType, operands: [Reg; 3]) -> Reg {
    let [x, y, z] = b.unify(operands);
    let result = b.pure(b.ty(x), Expr::MulAdd(x, y, z));
    narrow(b, dtype, result)
}

pub fn cast(b: &mut Builder, from: DType, to: DType, a: Reg) -> Reg {
    let by_sign =
        |dtype| if matches!(dtype, DType::U32 | DType::U64) { Unary::ConvertUnsigned } else { Unary::Convert };
    match (from, to) {
        _ if from == to => a,
        (_, DType::Bool) => b.is(a, CompareOp::Ne, 0),
        (DType::Bool, _) => {
            let [one, zero] = [1, 0].map(|value| constant(b, Const::int(to, value)));
            b.select(a, one, zero)
        }
        (_, DType::U32) if from.is_float() && b.ty(a).vector => {
            // The upper half of the range converts as its distance from 2^31.
            let positive = b.with(Binary::Max, a, 0);
            let (upper, excess) = (b.is(a, CompareOp::Ge, 1u32 << 31), b.with(Binary::Sub, a, 1u32 << 31));
            let low = b.select(upper, excess, positive);
            let low = b.convert(Unary::Convert, low, Lane::I32);
            let high = b.with(Binary::Or, low, 1u32 << 31);
            b.select(upper, high, low)
        }
        _ if from.is_float() && to.is_int() => {
            let whole = b.convert(by_sign(to), a, lane_of(to));
            if to.bytes() >= 4 {
                return whole;
            }
            let above = b.with(Binary::Max, whole, Const::lowest(to).to_float());
            b.with(Binary::Min, above, Const::highest(to).to_float())
        }
        (DType::U32, _) if to.is_float() && b.ty(a).vector => {
            // Both halves convert exactly, so their sum is the only rounding.
            let halves = [b.with(Binary::ShrUnsigned, a, 16), b.with(Binary::And, a, 0xffff)];
            let [high, low] = halves.map(|half| b.convert(Unary::Convert, half, Lane::F32));
            let scale = b.number(high, 65536.0);
            let sum = b.multiply_add(high, scale, low);
            narrow(b, to, sum)
        }
        _ => {
            let converted = b.convert(by_sign(from), a, lane_of(to));
            narrow(b, to, converted)
        }
    }
}
