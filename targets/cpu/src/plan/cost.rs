//! Rough costs, for choices that need only the order of magnitude.

use tilekiln_ir::{Axes, Axis, BinaryOp, Kernel, Op, Range, Size, Stmt, UnaryOp, Value};
use tilekiln_passes::{Roles, length_bound};

/// The cycles that one vector of a value's own operation takes. Index arithmetic is free, since addresses absorb it.
pub fn cycles(kernel: &Kernel, value: Value) -> u32 {
    use UnaryOp::*;
    let data = &kernel.values[value];
    match &data.op {
        Op::Const(_) | Op::Scalar(_) | Op::Size(_) | Op::Index(_) | Op::Start(_) | Op::End(_) | Op::Argument => 0,
        Op::Broadcast(..) | Op::Bitcast(_) | Op::Mask { .. } => 0,
        Op::Binary(BinaryOp::Add | BinaryOp::Sub, ..) if data.dtype.is_int() => 0,
        // One divisor for a whole tile becomes a multiplication.
        Op::Binary(BinaryOp::Div | BinaryOp::Rem, _, by)
            if data.dtype.is_int() && kernel.values[*by].axes.is_empty() =>
        {
            let shifts = kernel.constant(*by).is_some_and(|by| (by.to_int() as u128).is_power_of_two());
            if shifts { 2 } else { 6 }
        }
        Op::Binary(BinaryOp::Rem, ..) if data.dtype.is_int() => 14,
        // These small powers are products.
        Op::Binary(BinaryOp::Pow, _, by)
            if kernel.constant(*by).is_some_and(|by| [1.0, 2.0, 3.0, 4.0].contains(&by.to_float())) =>
        {
            2
        }
        // One place for a whole tile is a plain read.
        Op::Gather { index, .. } if kernel.values[*index].axes.is_empty() => 2,
        Op::Unary(Sqrt | Rsqrt, _) | Op::Binary(BinaryOp::Div | BinaryOp::MulHigh, ..) => 6,
        Op::Unary(Exp | Exp2 | Log | Log2 | Sin | Cos | Tanh | Erf | Sigmoid, _) => 14,
        Op::Binary(BinaryOp::Pow | BinaryOp::Rem, ..) | Op::Gather { .. } => 30,
        Op::Load { index, .. } if !data.axes.is_empty() && Roles::contiguous(kernel, index).is_empty() => 16,
        Op::Combine { combiner, .. } => combiner.steps.len() as u32,
        _ => 1,
    }
}

/// The axes that a statement's own work runs over.
pub fn domain(kernel: &Kernel, stmt: &Stmt) -> Axes {
    match stmt {
        Stmt::Let(value) => match &kernel.values[*value].op {
            Op::Reduce { axes, .. } | Op::Dot { axes, .. } | Op::Combine { axes, .. } => {
                axes | &kernel.values[*value].axes
            }
            _ => kernel.values[*value].axes.clone(),
        },
        Stmt::Store { index, value, .. } => &kernel.index_shape(index) | &kernel.values[*value].axes,
        _ => Axes::new(),
    }
}

/// What an axis is taken to measure when nothing bounds it.
pub const TYPICAL_LENGTH: u32 = 1024;

/// The length of an axis as the host can estimate it.
pub fn length(kernel: &Kernel, axis: Axis) -> Size {
    let range = &kernel.axes[axis].range;
    if let Some(bound) = length_bound(kernel, axis).filter(|_| range.length().is_none()) {
        return Size::Const(bound.min(1 << 40) as i64);
    }
    match range {
        Range::Values(_, end) => match &kernel.values[*end].op {
            Op::End(outer) | Op::Start(outer) => length(kernel, *outer),
            Op::Size(size) => size.clone(),
            _ => Size::Const(TYPICAL_LENGTH.into()),
        },
        Range::Sizes(start, end) => end.clone() - start.clone(),
    }
}
