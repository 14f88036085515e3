//! Proves that a coordinate needs no range check, and that a loop's counter cannot wrap.

use tilekiln_ir::algebra::at_most;
use tilekiln_ir::{Affine, Axis, BinaryOp, Coord, Kernel, Op, Range, Size, SizeOp, Value};

/// Whether every live lane of `coord` lies in `0..extent`.
pub fn in_range(kernel: &Kernel, coord: Coord, extent: &Size) -> bool {
    let affine = Affine::of(kernel, coord);
    let terms: Vec<(Axis, &Size)> = affine.axes.iter().map(|(&axis, step)| (axis, step)).collect();
    match (affine.constant.as_const(), &terms[..]) {
        _ if !affine.opaque.is_empty() => false,
        (Some(0), [(axis, Size::Const(1))]) => starts_inside(kernel, *axis) && ends_by(kernel, *axis, extent),
        (Some(least @ 0..), _) => {
            let most = terms.iter().try_fold(least, |sum, &(axis, step)| {
                let Range::Sizes(Size::Const(0..), Size::Const(end)) = kernel.axes[axis].range else { return None };
                sum.checked_add(step.as_const().filter(|&step| step > 0)?.checked_mul((end - 1).max(0))?)
            });
            most.zip(extent.as_const()).is_some_and(|(most, extent)| most < extent.min(1 << 31))
        }
        _ => false,
    }
}

/// Whether a step past the end of an axis' range, or the range's length, may overflow an i64.
pub fn may_wrap(kernel: &Kernel, axis: Axis) -> bool {
    let far = |at: i128| at.abs() > 1 << 60;
    let size = |size: &Size| !matches!(size, Size::Dim(_)) && size.as_const().is_none_or(|at| far(at.into()));
    let value = |value: Value| match &kernel.values[value].op {
        Op::Const(constant) => far(constant.to_int()),
        Op::Size(at) => size(at),
        Op::Start(outer) | Op::End(outer) => may_wrap(kernel, *outer),
        Op::Cast(from) => kernel.values[*from].dtype.is_float() || kernel.values[*from].dtype.bytes() == 8,
        _ => true,
    };
    match &kernel.axes[axis].range {
        Range::Sizes(start, end) => size(start) || size(end),
        Range::Values(start, end) => value(*start) || value(*end),
    }
}

fn starts_inside(kernel: &Kernel, axis: Axis) -> bool {
    match kernel.axes[axis].range {
        Range::Sizes(ref start, _) => at_most(&0.into(), start),
        Range::Values(start, _) => match kernel.values[start].op {
            Op::Const(constant) => constant.to_int() >= 0,
            Op::Size(ref size) => at_most(&0.into(), size),
            Op::Start(outer) | Op::End(outer) => starts_inside(kernel, outer),
            _ => false,
        },
    }
}

fn ends_by(kernel: &Kernel, axis: Axis, extent: &Size) -> bool {
    match &kernel.axes[axis].range {
        Range::Sizes(_, end @ Size::Apply(SizeOp::Min, ends)) => {
            [end, &ends[0], &ends[1]].iter().any(|end| at_most(end, extent))
        }
        Range::Sizes(_, end) => at_most(end, extent),
        Range::Values(_, end) => value_at_most(kernel, *end, extent, 4),
    }
}

fn value_at_most(kernel: &Kernel, value: Value, extent: &Size, depth: u32) -> bool {
    match &kernel.values[value].op {
        Op::Const(constant) => at_most(&Size::Const(constant.to_int() as i64), extent),
        Op::Size(size) => at_most(size, extent),
        Op::Start(outer) | Op::End(outer) => ends_by(kernel, *outer, extent),
        Op::Binary(BinaryOp::Min, a, b) if depth > 0 => {
            [a, b].into_iter().any(|&side| value_at_most(kernel, side, extent, depth - 1))
        }
        _ => false,
    }
}
