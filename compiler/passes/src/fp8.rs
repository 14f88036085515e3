//! 8-bit floats as bytes: their casts become integer arithmetic, so that no target needs to know the types.

use std::borrow::Cow;
use std::collections::HashMap;

use tilekiln_ir::{BinaryOp, Combiner, CompareOp, Const, DType, Fp8, Kernel, Op, UnaryOp, Value};

use crate::edit::{Builder, each_grid, rewrite};
use crate::simplify;
use crate::uses::defined;

/// The bits of an f32's infinity.
const INFINITY: u32 = 0x7f80_0000;

/// The same kernel, with u8 wherever it has an 8-bit float: in its tensors and scalars too.
pub fn without_fp8(kernel: &Kernel) -> Cow<'_, Kernel> {
    if !kernel.values.values().any(|data| data.dtype.fp8().is_some() || combines_fp8(&data.op)) {
        return Cow::Borrowed(kernel);
    }
    let mut kernel = kernel.clone();
    kernel.interface.tensors.values_mut().for_each(|data| to_byte(&mut data.dtype));
    kernel.interface.scalars.values_mut().for_each(|data| to_byte(&mut data.dtype));
    let mut formats: HashMap<Value, Fp8> =
        kernel.values.iter().filter_map(|(value, data)| Some((value, data.dtype.fp8()?))).collect();
    for data in kernel.values.values_mut() {
        to_byte(&mut data.dtype);
        retype(&mut data.op);
    }
    each_grid(&mut kernel, |kernel, grid| {
        rewrite(kernel, &mut grid.body, |b, stmt| {
            let value = defined(stmt)?;
            let op = b.kernel.values[value].op.clone();
            let (from, to) = (formats.get(op.operands().first()?).copied(), formats.get(&value).copied());
            let new = expand(b, &op, from, to, b.dtype(value))?;
            formats.extend(to.map(|format| (new, format)));
            Some(new)
        });
    });
    simplify(&mut kernel);
    Cow::Owned(kernel)
}

fn combines_fp8(op: &Op) -> bool {
    let Op::Combine { combiner, .. } = op else { return false };
    combiner.inputs().chain(combiner.steps.iter().map(|step| step.0)).any(|dtype| dtype.fp8().is_some())
}

fn to_byte(dtype: &mut DType) {
    *dtype = dtype.fp8().map_or(*dtype, |_| DType::U8);
}

/// Changes the types that an operation holds.
fn retype(op: &mut Op) {
    let combines = combines_fp8(op);
    match op {
        Op::Const(constant) => to_byte(&mut constant.dtype),
        Op::Combine { combiner, .. } if combines => *combiner = on_bytes(combiner).into(),
        _ => {}
    }
}

/// The same function, rebuilt in a kernel whose values are its slots.
fn on_bytes(combiner: &Combiner) -> Combiner {
    let (mut bytes, mut slots) = (combiner.clone(), Kernel::default());
    bytes.identity.iter_mut().for_each(|member| to_byte(&mut member.dtype));
    bytes.scalars.iter_mut().for_each(to_byte);
    let b = &mut Builder::new(&mut slots, Default::default());
    let inputs: Vec<Value> = bytes.inputs().map(|dtype| b.add(dtype, Op::Argument)).collect();
    bytes.results = combiner.apply([&inputs, &[], &[]], |op, mut dtype, operands| {
        let (mut op, from, to) = (op.clone(), operands.first().and_then(|operand| operand.0.fp8()), dtype.fp8());
        op.operands_mut().into_iter().zip(operands).for_each(|(slot, operand)| *slot = operand.1);
        retype(&mut op);
        to_byte(&mut dtype);
        expand(b, &op, from, to, dtype).unwrap_or_else(|| b.add(dtype, op))
    });
    bytes.steps = slots.values.values().skip(inputs.len()).map(|data| (data.dtype, data.op.clone())).collect();
    bytes
}

/// Arithmetic for a cast or a comparison whose first operand had the format `from`, or whose result had `to`.
fn expand(b: &mut Builder, op: &Op, from: Option<Fp8>, to: Option<Fp8>, dtype: DType) -> Option<Value> {
    match *op {
        Op::Cast(value) if from.or(to).is_some() => {
            let wide = from.map_or(value, |format| decode(b, format, value));
            Some(if let Some(format) = to { encode(b, format, wide) } else { b.cast(wide, dtype) })
        }
        Op::Compare(op, x, y) if let Some(format) = from => {
            let [x, y] = [x, y].map(|side| decode(b, format, side));
            Some(b.add(DType::Bool, Op::Compare(op, x, y)))
        }
        _ => None,
    }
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
