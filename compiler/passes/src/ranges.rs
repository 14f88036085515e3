//! What is provable about the ranges of axes and of coordinates.

use tilekiln_ir::algebra::{at_most, difference, equal, is_multiple_of};
use tilekiln_ir::{Affine, Axis, AxisKind, BinaryOp, Coord, DType, Kernel, Op, Range, Rule, Size, SizeOp, Value};

/// How many `minimum`s, `maximum`s and other operations the analysis looks through. Each may double its work.
const DEPTH: u32 = 8;

/// The most positions that `axis` can have, if that is bounded at build time.
///
/// The bound holds even where the arithmetic of a computed range wraps.
pub fn length_bound(kernel: &Kernel, axis: Axis) -> Option<u64> {
    let most = match &kernel.axes[axis].range {
        Range::Sizes(start, end) => size_gap(start, end, DEPTH),
        Range::Values(start, end) => value_gap(kernel, *start, *end, DEPTH),
    };
    u64::try_from(most?.max(0)).ok()
}

/// Whether no tile has a dead lane on `axis`, given that spans are cut at its capacity from the start of its range.
pub fn is_full(kernel: &Kernel, axis: Axis) -> bool {
    let data = &kernel.axes[axis];
    let length = data.range.length();
    match (data.kind, data.capacity) {
        (AxisKind::Each, _) | (AxisKind::Span, Some(1)) => true,
        (AxisKind::Span, Some(lanes @ 1..)) => length.is_some_and(|length| is_multiple_of(&length, lanes.into())),
        (AxisKind::Whole, Some(lanes)) => length.is_some_and(|length| equal(&length, &i64::from(lanes).into())),
        _ => false,
    }
}

/// A guess at a size, for choices that affect only speed or memory. It takes every dimension to be a few thousand.
pub(crate) fn typical(size: &Size) -> i64 {
    match size {
        Size::Const(value) => (*value).max(0),
        Size::Dim(_) => 4096,
        Size::Apply(op, operands) => {
            let [a, b] = operands.each_ref().map(typical);
            let op = if *op == SizeOp::Div { SizeOp::DivCeil } else { *op };
            op.eval(a, b).unwrap_or(i64::MAX).max(1)
        }
    }
}

/// Whether two sizes are equal at every launch that passes its checks.
pub(crate) fn same_size(kernel: &Kernel, a: &Size, b: &Size) -> bool {
    let checked = |a: &Size, b: &Size| {
        kernel.interface.checks.iter().any(|check| check.size == *a && matches!(&check.rule, Rule::Equals(c) if c == b))
    };
    equal(a, b) || checked(a, b) || checked(b, a)
}

/// Whether `a` is provably at most `b` at every launch that passes its checks.
pub(crate) fn no_more(kernel: &Kernel, a: &Size, b: &Size) -> bool {
    a == b || at_most(a, b) || same_size(kernel, a, b)
}

/// The half-open range of an affine coordinate less its opaque terms, where its axes' ranges are known at launch.
pub(crate) fn reach(kernel: &Kernel, affine: &Affine) -> Option<(Size, Size)> {
    if let (Some((&axis, step)), 1, Some(0)) =
        (affine.axes.first_key_value(), affine.axes.len(), affine.constant.as_const())
        && let (Range::Sizes(start, end), Some(1)) = (&kernel.axes[axis].range, step.as_const())
    {
        return Some((start.clone(), end.clone()));
    }
    let (mut low, mut high) = (affine.constant.clone(), affine.constant.clone());
    for (&axis, step) in &affine.axes {
        let Range::Sizes(start, end) = &kernel.axes[axis].range else { return None };
        let mut ends = [start.clone(), end.clone() - 1.into()];
        if at_most(step, &0.into()) {
            ends.reverse();
        } else if !at_most(&0.into(), step) {
            return None;
        }
        let [least, most] = ends.map(|position| position * step.clone());
        (low, high) = (low + least, high + most);
    }
    Some((low, high + 1.into()))
}

/// The tighter or the looser of two bounds, where `None` is no bound.
fn combine(tighter: bool, [a, b]: [Option<i128>; 2]) -> Option<i128> {
    if tighter { a.into_iter().chain(b).min() } else { Some(a?.max(b?)) }
}

/// The most that `end - start` can be.
fn size_gap(start: &Size, end: &Size, depth: u32) -> Option<i128> {
    difference(end, start).or_else(|| match (start, end, depth.checked_sub(1)?) {
        (_, Size::Apply(op @ (SizeOp::Min | SizeOp::Max), ends), depth) => {
            combine(*op == SizeOp::Min, ends.each_ref().map(|end| size_gap(start, end, depth)))
        }
        (Size::Apply(op @ (SizeOp::Min | SizeOp::Max), starts), _, depth) => {
            combine(*op == SizeOp::Max, starts.each_ref().map(|start| size_gap(start, end, depth)))
        }
        _ => end.as_const().filter(|_| at_most(&0.into(), start)).map(i128::from),
    })
}

/// The same for two integer scalars, as the numbers that their own types make of them.
fn value_gap(kernel: &Kernel, start: Value, end: Value, depth: u32) -> Option<i128> {
    let (start, end) = (narrowest(kernel, start), narrowest(kernel, end));
    if start == end {
        return Some(0);
    }
    let depth = depth.checked_sub(1)?;
    let direct = match (&kernel.values[start].op, &kernel.values[end].op) {
        (Op::Size(start), Op::Size(end)) => size_gap(start, end, depth),
        (Op::Start(a), Op::End(b)) if a == b => length_bound(kernel, *a).map(i128::from),
        _ => offset(kernel, start, end),
    };
    let by_end = match kernel.values[end].op {
        Op::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
            combine(op == BinaryOp::Min, [a, b].map(|end| value_gap(kernel, start, end, depth)))
        }
        _ => None,
    };
    let by_start = match kernel.values[start].op {
        Op::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
            combine(op == BinaryOp::Max, [a, b].map(|start| value_gap(kernel, start, end, depth)))
        }
        _ => None,
    };
    // What the types alone allow for 32 bits and more is no use as a capacity.
    let apart = Some(interval(kernel, end, depth).1 - interval(kernel, start, depth).0).filter(|&gap| gap < 1 << 30);
    [direct, by_end, by_start, apart].into_iter().flatten().min()
}

/// The constant by which `end` exceeds `start` before wrapping, if it is not negative.
///
/// Wrapping can then only put `end` lower. A negative constant could wrap it far above `start`.
fn offset(kernel: &Kernel, start: Value, end: Value) -> Option<i128> {
    let constant = |value| kernel.constant(value).map(|constant| constant.to_int());
    let gap = match (kernel.values[start].dtype, kernel.values[end].dtype, &kernel.values[end].op) {
        (DType::I32, DType::I32, _) => {
            let [start, end] = [start, end].map(|value| Affine::of(kernel, Coord::Value(value)));
            let gap = end.plus((-1).into(), &start);
            let cancels =
                gap.axes.values().chain(gap.opaque.values()).all(|step| difference(step, &0.into()) == Some(0));
            difference(&gap.constant, &0.into()).filter(|_| cancels)
        }
        (_, _, &Op::Binary(BinaryOp::Add, a, b)) if narrowest(kernel, a) == start => constant(b),
        (_, _, &Op::Binary(BinaryOp::Add, a, b)) if narrowest(kernel, b) == start => constant(a),
        _ => None,
    };
    gap.filter(|&gap| gap >= 0)
}

/// The value before any casts that keep every number.
pub(crate) fn narrowest(kernel: &Kernel, mut value: Value) -> Value {
    while let Op::Cast(inner) = kernel.values[value].op {
        let (from, to) = (kernel.values[inner].dtype, kernel.values[value].dtype);
        if !(from.is_int() && to.is_int() && limits(to).0 <= limits(from).0 && limits(from).1 <= limits(to).1) {
            break;
        }
        value = inner;
    }
    value
}

fn limits(dtype: DType) -> (i128, i128) {
    (tilekiln_ir::Const::lowest(dtype).to_int(), tilekiln_ir::Const::highest(dtype).to_int())
}

/// The least and the most that an integer can be.
fn interval(kernel: &Kernel, value: Value, depth: u32) -> (i128, i128) {
    let data = &kernel.values[narrowest(kernel, value)];
    let any = limits(data.dtype);
    let Some(depth) = depth.checked_sub(1) else { return any };
    let (low, high) = match &data.op {
        Op::Const(constant) => (constant.to_int(), constant.to_int()),
        Op::Size(size) => {
            (if at_most(&0.into(), size) { 0 } else { any.0 }, size_gap(&0.into(), size, depth).unwrap_or(any.1))
        }
        Op::Index(axis) | Op::Start(axis) | Op::End(axis) => match &kernel.axes[*axis].range {
            Range::Sizes(start, end) => (
                start.as_const().map_or(any.0, i128::from),
                end.as_const().map_or(any.1, |end| i128::from(end) - i128::from(!matches!(data.op, Op::End(_)))),
            ),
            Range::Values(..) => any,
        },
        &Op::Binary(op, a, b) => {
            let (a, b) = (interval(kernel, a, depth), interval(kernel, b, depth));
            match op {
                BinaryOp::Min => (a.0.min(b.0), a.1.min(b.1)),
                BinaryOp::Max => (a.0.max(b.0), a.1.max(b.1)),
                BinaryOp::Add => (a.0 + b.0, a.1 + b.1),
                BinaryOp::Sub => (a.0 - b.1, a.1 - b.0),
                BinaryOp::And if b.0 >= 0 => (0, b.1),
                BinaryOp::Rem if b.0 > 0 => (a.0.clamp(1 - b.1, 0), b.1 - 1),
                _ => any,
            }
        }
        _ => any,
    };
    if any.0 <= low && low <= high && high <= any.1 { (low, high) } else { any }
}
