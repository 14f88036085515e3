//! Computing a tile again at other positions, and testing positions against a range.

use std::collections::{BTreeMap, HashMap};

use tilekiln_ir::{
    Affine, Axis, BinaryOp, Check, CompareOp, Const, Coord, DType, Kernel, Op, Range, Rule, Size, SizeOp, Value,
};

use crate::edit::Builder;
use crate::ranges::{narrowest, no_more, reach};

/// Builds `values` again, with each axis in `positions` read at the coordinate given for it. Returns their copies.
///
/// `values` lists operands first. A reduction, scan, dot or gather in it may run over a replaced axis only if that is
/// replaced by another axis. A copy may lack axes along which it does not vary.
pub(crate) fn recompute(
    builder: &mut Builder,
    values: &[Value],
    positions: &BTreeMap<Axis, Coord>,
) -> HashMap<Value, Value> {
    let mut copies = HashMap::new();
    for &value in values {
        let mut op = builder.kernel.values[value].op.clone();
        op.operands_mut().into_iter().for_each(|operand| *operand = *copies.get(operand).unwrap_or(operand));
        let at = |axis: Axis| positions.get(&axis).copied().unwrap_or(Coord::Axis(axis));
        let copy = match &mut op {
            Op::Index(axis) => position(builder, at(*axis)),
            Op::Broadcast(inner, axes) => {
                let coords: Vec<Coord> = axes.iter().map(|&axis| at(axis)).collect();
                builder.broadcast(*inner, &builder.kernel.index_shape(&coords))
            }
            Op::Load { index, .. } => {
                for coord in index {
                    if let Coord::Axis(axis) = *coord {
                        *coord = at(axis);
                    }
                }
                builder.add_like(value, op)
            }
            _ => {
                op.map_axes(|axis| if let Coord::Axis(other) = at(axis) { other } else { axis });
                builder.add_like(value, op)
            }
        };
        copies.insert(value, copy);
    }
    copies
}

/// A coordinate as an i32 tile.
pub(crate) fn position(builder: &mut Builder, coord: Coord) -> Value {
    match coord {
        Coord::Axis(axis) => builder.add(DType::I32, Op::Index(axis)),
        Coord::Value(value) => builder.cast(value, DType::I32),
    }
}

/// The conditions under which `coord` lies in `range`. Those that provably hold are left out.
///
/// The tests are in i32, so that a kernel without 64-bit tiles gains none.
pub(crate) fn inside(builder: &mut Builder, coord: Coord, range: &Range) -> Vec<Value> {
    let affine = Affine::of(builder.kernel, coord);
    let never_wraps = |(_, high): &(Size, Size)| matches!(coord, Coord::Axis(_)) || fits_i32(builder.kernel, high);
    let known = reach(builder.kernel, &affine).filter(|_| affine.opaque.is_empty()).filter(never_wraps);
    let (above, below) = match (&known, range) {
        (Some((low, high)), Range::Sizes(start, end)) => {
            (no_more(builder.kernel, start, low), no_more(builder.kernel, high, end))
        }
        _ => (false, false),
    };
    if above && below {
        return Vec::new();
    }
    // The launch must fail rather than let the positions wrap.
    if let Some((_, size)) = known.filter(|(_, size)| !fits_i32(builder.kernel, size)) {
        let origin = format!("the load at {}", builder.location);
        builder.kernel.interface.checks.push(Check { size, rule: Rule::FitsI32, origin });
    }
    let narrow = position(builder, coord);
    let mut tests = survives_narrowing(builder, coord, narrow);
    let [start, end] = match range {
        Range::Sizes(start, end) => [start, end].map(|size| size_bound(builder, size)),
        Range::Values(start, end) => [start, end].map(|&value| value_bound(builder, value)),
    };
    for (holds, op, bound) in [(above, CompareOp::Ge, start), (below, CompareOp::Lt, end)] {
        tests.extend((!holds).then(|| builder.add(DType::Bool, Op::Compare(op, narrow, bound))));
    }
    tests
}

/// The conditions under which the i32 `narrow` is the same number as `coord`.
pub(crate) fn survives_narrowing(builder: &mut Builder, coord: Coord, narrow: Value) -> Vec<Value> {
    let Coord::Value(wide) = coord else { return Vec::new() };
    let (dtype, mut tests) = (builder.dtype(wide), Vec::new());
    if dtype.bits() == 64 {
        let back = builder.cast(narrow, dtype);
        tests.push(builder.add(DType::Bool, Op::Compare(CompareOp::Eq, back, wide)));
    }
    if matches!(dtype, DType::U32 | DType::U64) {
        let zero = builder.constant(Const::zero(DType::I32));
        tests.push(builder.add(DType::Bool, Op::Compare(CompareOp::Ge, narrow, zero)));
    }
    tests
}

/// `value` where every test holds, else `fill` or zero.
pub(crate) fn guard(builder: &mut Builder, tests: Vec<Value>, value: Value, fill: Option<Value>) -> Value {
    let all = tests.into_iter().reduce(|a, b| builder.add(DType::Bool, Op::Binary(BinaryOp::And, a, b)));
    let Some(all) = all else { return value };
    let dtype = builder.dtype(value);
    let fill = fill.unwrap_or_else(|| builder.constant(Const::zero(dtype)));
    builder.add(dtype, Op::Select(all, value, fill))
}

/// Whether `size` is at most `i32::MAX` at every launch that passes its checks.
fn fits_i32(kernel: &Kernel, size: &Size) -> bool {
    let mut checked = kernel.interface.checks.iter().filter(|check| check.rule == Rule::FitsI32);
    no_more(kernel, size, &i64::from(i32::MAX).into()) || checked.any(|check| no_more(kernel, size, &check.size))
}

fn size_bound(builder: &mut Builder, size: &Size) -> Value {
    if size.as_const().is_none() && fits_i32(builder.kernel, size) {
        return builder.add(DType::I32, Op::Size(size.clone()));
    }
    match Size::apply(SizeOp::Min, size.clone(), i64::from(i32::MAX).into()) {
        Size::Const(bound) => builder.constant(Const::int(DType::I32, bound.max(i32::MIN.into()).into())),
        bound => builder.add(DType::I32, Op::Size(bound)),
    }
}

fn value_bound(builder: &mut Builder, bound: Value) -> Value {
    let mut bound = narrowest(builder.kernel, bound);
    if builder.dtype(bound).bits() == 64 || builder.dtype(bound) == DType::U32 {
        let dtype = builder.dtype(bound);
        for (op, limit) in [(BinaryOp::Min, i32::MAX), (BinaryOp::Max, if dtype.is_signed() { i32::MIN } else { 0 })] {
            let limit = builder.constant(Const::int(dtype, limit.into()));
            bound = builder.add(dtype, Op::Binary(op, bound, limit));
        }
    }
    builder.cast(bound, DType::I32)
}
