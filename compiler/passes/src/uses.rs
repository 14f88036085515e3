//! What values and statements read, name and touch.
//!
//! The bounds of a computed range count as read by everything that has or names its axis, so that no pass moves or
//! drops them from under it.

use std::collections::{BTreeSet, HashSet};

use tilekiln_ir::{Affine, Axes, Axis, Block, Coord, ExitKind, Grid, Kernel, Op, Stmt, TensorId, Value};

/// A set of tensors.
pub(crate) type Tensors = BTreeSet<TensorId>;

/// The axes that a value has or names.
pub(crate) fn value_axes(kernel: &Kernel, value: Value) -> Axes {
    let data = &kernel.values[value];
    &data.axes | &data.op.named_axes()
}

/// The axes that a statement has or names, apart from those inside its blocks.
pub(crate) fn stmt_axes(kernel: &Kernel, stmt: &Stmt) -> Axes {
    match stmt {
        Stmt::Let(value) => value_axes(kernel, *value),
        Stmt::Store { index, value, .. } => {
            let named = index.iter().filter_map(|coord| coord.axis());
            named.chain(kernel.index_shape(index)).chain(kernel.values[*value].axes.iter().copied()).collect()
        }
        Stmt::For { axis, .. } => [*axis].into(),
        Stmt::If { .. } | Stmt::Assert { .. } => Axes::new(),
    }
}

/// Every axis of a grid.
pub(crate) fn grid_axes(kernel: &Kernel, grid: &Grid) -> Axes {
    grid.body.walk().into_iter().flat_map(|stmt| stmt_axes(kernel, stmt)).chain(grid.axes.iter().copied()).collect()
}

/// The values that a statement reads, apart from those that its blocks read.
pub(crate) fn inputs(kernel: &Kernel, stmt: &Stmt) -> Vec<Value> {
    let mut inputs = match stmt {
        Stmt::Let(value) => kernel.values[*value].op.operands(),
        _ => stmt.operands(),
    };
    inputs.extend(stmt_axes(kernel, stmt).into_iter().flat_map(|axis| kernel.axes[axis].range.operands()));
    inputs
}

/// A statement and all those inside it, in program order.
pub(crate) fn within(stmt: &Stmt) -> impl Iterator<Item = &Stmt> {
    std::iter::once(stmt).chain(stmt.blocks().iter().flat_map(Block::walk))
}

/// The values that a statement reads at any depth, exits included.
pub(crate) fn deep_inputs(kernel: &Kernel, stmt: &Stmt) -> Vec<Value> {
    let exits = |stmt: &Stmt| stmt.blocks().iter().flat_map(|block| block.exit.values.clone()).collect::<Vec<_>>();
    within(stmt).flat_map(|stmt| inputs(kernel, stmt).into_iter().chain(exits(stmt))).collect()
}

/// The tensors that these statements store to.
pub(crate) fn stored<'a>(stmts: impl IntoIterator<Item = &'a Stmt>) -> Tensors {
    let tensor = |stmt: &Stmt| if let Stmt::Store { tensor, .. } = stmt { Some(*tensor) } else { None };
    stmts.into_iter().filter_map(tensor).collect()
}

/// The tensors that these statements load from.
pub(crate) fn loaded<'a>(kernel: &Kernel, stmts: impl IntoIterator<Item = &'a Stmt>) -> Tensors {
    stmts.into_iter().filter_map(|stmt| Some(load(kernel, defined(stmt)?)?.0)).collect()
}

/// The value of a `let`.
pub(crate) fn defined(stmt: &Stmt) -> Option<Value> {
    if let Stmt::Let(value) = stmt { Some(*value) } else { None }
}

/// The tensor and the index of a load.
pub(crate) fn load(kernel: &Kernel, value: Value) -> Option<(TensorId, &[Coord])> {
    if let Op::Load { tensor, index, .. } = &kernel.values[value].op { Some((*tensor, index)) } else { None }
}

/// Whether a coordinate steps with the positions of `axis`.
pub(crate) fn follows(kernel: &Kernel, coord: Coord, axis: Axis) -> bool {
    Affine::of(kernel, coord).axes.contains_key(&axis)
}

/// The axes along which an operation combines or moves lanes.
pub(crate) fn crossed_axes(op: &Op) -> Axes {
    match op {
        Op::Reduce { axes, .. } | Op::Dot { axes, .. } | Op::Combine { axes, .. } => axes.clone(),
        Op::Scan { axis, .. } | Op::Gather { axis, .. } => [*axis].into(),
        Op::Const(_)
        | Op::Scalar(_)
        | Op::Size(_)
        | Op::Argument
        | Op::Index(_)
        | Op::Start(_)
        | Op::End(_)
        | Op::Load { .. }
        | Op::Broadcast(..)
        | Op::Mask { .. }
        | Op::Unary(..)
        | Op::Binary(..)
        | Op::Compare(..)
        | Op::Select(..)
        | Op::MulAdd(..)
        | Op::Cast(_)
        | Op::Bitcast(_) => Axes::new(),
    }
}

/// Whether a `break` or a `continue` can leave the statement.
pub(crate) fn escapes(stmt: &Stmt) -> bool {
    let leaves = |arm: &Block| arm.exit.kind != ExitKind::Yield || arm.stmts.iter().any(escapes);
    matches!(stmt, Stmt::If { arms, .. } if arms.iter().any(leaves))
}

/// Whether a value has an axis.
pub(crate) fn has(kernel: &Kernel, value: Value, axis: Axis) -> bool {
    kernel.values[value].axes.contains(&axis)
}

/// The values that `roots` reach through values that `follow` accepts, each after its operands.
pub(crate) fn cone(
    kernel: &Kernel,
    roots: impl IntoIterator<Item = Value>,
    mut follow: impl FnMut(Value) -> bool,
) -> Vec<Value> {
    let mut stack: Vec<(Value, bool)> = roots.into_iter().map(|root| (root, false)).collect();
    stack.reverse();
    let (mut seen, mut order) = (HashSet::new(), Vec::new());
    while let Some((value, finished)) = stack.pop() {
        if finished {
            order.push(value);
        } else if seen.insert(value) && follow(value) {
            stack.push((value, true));
            stack.extend(inputs(kernel, &Stmt::Let(value)).into_iter().rev().map(|input| (input, false)));
        }
    }
    order
}
