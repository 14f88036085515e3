//! Constant folding and algebra. Every rule is exact, for zeros of either sign and for NaN too.

use tilekiln_ir::{AxisKind, BinaryOp, Const, DType, Kernel, Op, Range, UnaryOp, Value};

use crate::ranges::narrowest;

/// What an operation comes to.
pub(super) enum Folded {
    /// A value that exists.
    Value(Value),
    /// An operation, which may be the one given.
    Op(Op),
}

/// Simplifies an operation whose operands are simple already. The result may lack axes along which it does not vary.
pub(super) fn fold(kernel: &Kernel, dtype: DType, op: Op) -> Folded {
    if let Some(constant) = evaluate(kernel, dtype, &op) {
        return Folded::Op(Op::Const(constant));
    }
    let of = |value: Value| &kernel.values[value];
    let same = match op {
        Op::Cast(value) | Op::Bitcast(value) if of(value).dtype == dtype => Some(value),
        Op::Cast(value) => match of(value).op {
            Op::Cast(inner) if of(inner).dtype == dtype && keeps_all(kernel, inner, value) => Some(inner),
            Op::Size(ref size) if dtype == DType::I64 => return Folded::Op(Op::Size(size.clone())),
            _ => None,
        },
        Op::Bitcast(value) => match of(value).op {
            Op::Bitcast(inner) => return fold(kernel, dtype, Op::Bitcast(inner)),
            _ => None,
        },
        Op::Unary(outer @ (UnaryOp::Neg | UnaryOp::Not), value) => match of(value).op {
            Op::Unary(inner, original) if inner == outer => Some(original),
            _ => None,
        },
        Op::Binary(op, a, b) => binary(kernel, dtype, op, a, b),
        Op::Select(_, a, b) if a == b => Some(a),
        Op::Select(condition, a, b) => kernel.constant(condition).map(|known| if known.bits != 0 { a } else { b }),
        Op::Dot { lhs, rhs, ref axes, acc: Some(acc), tf32 } if kernel.constant(acc) == Some(Const::zero(dtype)) => {
            return Folded::Op(Op::Dot { lhs, rhs, axes: axes.clone(), acc: None, tf32 });
        }
        Op::Start(axis) | Op::End(axis) if matches!(kernel.axes[axis].kind, AxisKind::Whole | AxisKind::Long) => {
            let is_start = matches!(op, Op::Start(_));
            match &kernel.axes[axis].range {
                Range::Values(start, end) => Some(if is_start { *start } else { *end }),
                Range::Sizes(start, end) => {
                    return fold(kernel, dtype, Op::Size(if is_start { start } else { end }.clone()));
                }
            }
        }
        _ => None,
    };
    same.map_or(Folded::Op(op), Folded::Value)
}

/// Whether the operands of `op` may change places.
pub(super) fn commutes(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, Add | Mul | Max | Min | And | Or | Xor | MulHigh)
}

fn binary(kernel: &Kernel, dtype: DType, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
    use BinaryOp::*;
    let (zero, one) = (Const::zero(dtype), Const::int(dtype, 1));
    let neutral = match op {
        Add if dtype.is_float() => Some(Const::float(dtype, -0.0)),
        Sub | Shl | Shr => Some(zero),
        Div => Some(one),
        _ => op.identity(dtype),
    };
    let absorbing = match op {
        Mul | And if !dtype.is_float() => Some(zero),
        Or => Some(Const::int(dtype, -1)),
        _ => None,
    };
    let with_constant = |value: Value, other: Value| match kernel.constant(other) {
        known @ Some(_) if known == neutral => Some(value),
        known @ Some(_) if known == absorbing => Some(other),
        _ => None,
    };
    let idempotent = (a == b && matches!(op, Max | Min | And | Or)).then_some(a);
    idempotent.or_else(|| with_constant(a, b)).or_else(|| with_constant(b, a).filter(|_| commutes(op)))
}

/// Whether `wide`, a cast of `narrow`, loses nothing.
fn keeps_all(kernel: &Kernel, narrow: Value, wide: Value) -> bool {
    let (from, to) = (kernel.values[narrow].dtype, kernel.values[wide].dtype);
    from == DType::Bool
        || narrowest(kernel, wide) != wide
        || (from.is_float() && to.is_float() && from.bits() < to.bits())
}

/// The result of an operation on constants, where every target must give just those bits.
fn evaluate(kernel: &Kernel, dtype: DType, op: &Op) -> Option<Const> {
    match op {
        Op::Size(size) => Some(Const::int(dtype, size.as_const()?.into())),
        // A `select` folds to the value that it picks.
        Op::Select(..) => None,
        _ if op.is_arithmetic() && !op.is_bounded() => op.eval(dtype, |value| kernel.constant(value)),
        _ => None,
    }
}
