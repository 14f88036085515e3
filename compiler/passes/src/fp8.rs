//! 8-bit floats as bytes: their casts become integer arithmetic, so that no target needs to know the types.

use std::borrow::Cow;
use std::collections::HashMap;

use tilekiln_ir::{BinaryOp, CompareOp, Const, DType, Fp8, Kernel, Op, UnaryOp, Value};

use crate::edit::{Builder, each_grid, rewrite};
use crate::simplify;
use crate::uses::defined;

/// The bits of an f32's infinity.
const INFINITY: u32 = 0x7f80_0000;

/// The same kernel, with u8 wherever it has an 8-bit float: in its tensors and scalars too.
pub fn without_fp8(kernel: &Kernel) -> Cow<'_, Kernel> {
    let mut formats: HashMap<Value, Fp8> =
        kernel.values.iter().filter_map(|(value, data)| Some((value, data.dtype.fp8()?))).collect();
    if formats.is_empty() {
        return Cow::Borrowed(kernel);
    }
    let mut kernel = kernel.clone();
    let to_byte = |dtype: &mut DType| *dtype = dtype.fp8().map_or(*dtype, |_| DType::U8);
    kernel.interface.tensors.values_mut().for_each(|data| to_byte(&mut data.dtype));
    kernel.interface.scalars.values_mut().for_each(|data| to_byte(&mut data.dtype));
    for data in kernel.values.values_mut() {
        to_byte(&mut data.dtype);
        if let Op::Const(constant) = &mut data.op {
            to_byte(&mut constant.dtype);
        }
    }
    each_grid(&mut kernel, |kernel, grid| {
        rewrite(kernel, &mut grid.body, |b, stmt| {
            let value = defined(stmt)?;
            match b.kernel.values[value].op {
                Op::Cast(from) if formats.contains_key(&from) || formats.contains_key(&value) => {
                    let wide = formats.get(&from).map_or(from, |&format| decode(b, format, from));
                    let Some(&format) = formats.get(&value) else { return Some(b.cast(wide, b.dtype(value))) };
                    let narrow = encode(b, format, wide);
                    formats.insert(narrow, format);
                    Some(narrow)
                }
                Op::Compare(op, x, y) => {
                    let format = *formats.get(&x)?;
                    let [x, y] = [x, y].map(|side| decode(b, format, side));
                    Some(b.add(DType::Bool, Op::Compare(op, x, y)))
                }
                _ => None,
            }
        });
    });
    simplify(&mut kernel);
    Cow::Owned(kernel)
}

/// The f32 that a byte stands for. No step has a subnormal float, which WGSL might flush.
fn decode(b: &mut Builder, format: Fp8, byte: Value) -> Value {
    let bits = b.cast(byte, DType::U32);
    let magnitude = with(b, BinaryOp::And, bits, 0x7f);
    let shifted = with(b, BinaryOp::Shl, magnitude, 23 - format.fraction);
    let normal = with(b, BinaryOp::Add, shifted, (127 - format.bias) << 23);
    let steps = b.cast(magnitude, DType::I32);
    let subnormal = scaled(b, steps, format.spacing(0));
    let subnormal = b.add(DType::U32, Op::Bitcast(subnormal));
    let finite = below(b, magnitude, 1 << format.fraction, subnormal, normal);
    let special = with(b, BinaryOp::Or, shifted, INFINITY);
    let positive = below(b, magnitude, u32::from(format.largest) + 1, finite, special);
    let sign = with(b, BinaryOp::And, bits, 0x80);
    let sign = with(b, BinaryOp::Shl, sign, 24);
    let wide = b.binary(BinaryOp::Or, positive, sign);
    b.add(DType::F32, Op::Bitcast(wide))
}

/// The byte for a number of any other type.
fn encode(b: &mut Builder, format: Fp8, value: Value) -> Value {
    let (wide, dropped) = (b.cast(value, DType::F32), 23 - format.fraction);
    let bits = b.add(DType::U32, Op::Bitcast(wide));
    let magnitude = with(b, BinaryOp::And, bits, 0x7fff_ffff);
    let limited = with(b, BinaryOp::Min, magnitude, format.decode(format.largest).to_bits());
    // Adding just under half a step, and the last kept bit, rounds to nearest even.
    let kept = with(b, BinaryOp::Shr, limited, dropped);
    let odd = with(b, BinaryOp::And, kept, 1);
    let rounded = b.binary(BinaryOp::Add, limited, odd);
    let rebased = ((1u32 << (dropped - 1)) - 1).wrapping_sub((127 - format.bias) << 23);
    let rounded = with(b, BinaryOp::Add, rounded, rebased);
    let normal = with(b, BinaryOp::Shr, rounded, dropped);
    let small = b.add(DType::F32, Op::Bitcast(limited));
    let steps = scaled(b, small, format.spacing(0).recip());
    let steps = b.add(DType::F32, Op::Unary(UnaryOp::RoundEven, steps));
    let subnormal = b.cast(steps, DType::I32);
    let subnormal = b.cast(subnormal, DType::U32);
    let finite = below(b, limited, (128 - format.bias) << 23, subnormal, normal);
    let nan = b.constant(Const::int(DType::U32, Fp8::NAN.into()));
    let positive = below(b, magnitude, INFINITY + 1, finite, nan);
    let sign = with(b, BinaryOp::Shr, bits, 24);
    let sign = with(b, BinaryOp::And, sign, 0x80);
    let byte = b.binary(BinaryOp::Or, positive, sign);
    b.cast(byte, DType::U8)
}

fn with(b: &mut Builder, op: BinaryOp, value: Value, constant: u32) -> Value {
    let constant = b.constant(Const::int(DType::U32, constant.into()));
    b.binary(op, value, constant)
}

/// `value` as an f32, times a power of two.
fn scaled(b: &mut Builder, value: Value, factor: f32) -> Value {
    let (value, factor) = (b.cast(value, DType::F32), b.constant(Const::float(DType::F32, factor.into())));
    b.binary(BinaryOp::Mul, value, factor)
}

/// `yes` where `value` is under `limit`, else `no`.
fn below(b: &mut Builder, value: Value, limit: u32, yes: Value, no: Value) -> Value {
    let limit = b.constant(Const::int(DType::U32, limit.into()));
    let holds = b.add(DType::Bool, Op::Compare(CompareOp::Lt, value, limit));
    b.add(DType::U32, Op::Select(holds, yes, no))
}
