//! What fusing may cost. One rough model serves every target: it need only tell a marked loss from a gain.

use tilekiln_ir::{Affine, Axis, AxisKind, BinaryOp, Block, Coord, DType, Grid, Kernel, Op, Stmt, UnaryOp, Value};

use crate::length_bound;
use crate::ranges::typical;
use crate::uses::{crossed_axes, stmt_axes};

/// The cost of an element that is loaded or stored, where plain arithmetic on one costs 1.
pub(super) const LOAD: f64 = 4.0;
pub(super) const STORE: f64 = 8.0;
/// How much more than its parts a fused grid may cost. It also saves a launch, and a pass that the model does not see.
pub(super) const SLACK: f64 = 1.25;
/// The most that an element may cost where its work moves from a parallel grid into one that runs once.
pub(super) const SERIAL: f64 = 48.0;
/// The length up to which a target is expected to keep a whole axis in one piece.
pub(super) const SHORT: u64 = 128;

/// The most statements in a fused grid. One so large is bound by its arithmetic, and compiles slowly.
const MOST_STMTS: usize = 1024;
/// The most tensors in a fused grid. WebGPU promises no more bindings, and a CPU's cache has no more ways.
const MOST_TENSORS: usize = 8;
/// The length of a span, and of an axis whose range is computed.
const SPAN: f64 = 256.0;
const COMPUTED: f64 = 4096.0;

/// Fails if a fused grid would have too many statements.
pub(super) fn check_size(stmts: usize) -> Result<(), String> {
    if stmts > MOST_STMTS { Err(format!("one grid would have more than {MOST_STMTS} operations")) } else { Ok(()) }
}

/// Fails if a fused grid would bind too many tensors, and more than a part of it did.
pub(super) fn check_bindings(fused: usize, before: usize) -> Result<(), String> {
    if fused > MOST_TENSORS.max(before) {
        return Err(format!("one grid would use more than the {MOST_TENSORS} tensors that every device can bind"));
    }
    Ok(())
}

/// The cost of one element of a statement's own work.
pub(super) fn weight(kernel: &Kernel, stmt: &Stmt) -> f64 {
    use UnaryOp::*;
    let value = match stmt {
        Stmt::Let(value) => *value,
        Stmt::Store { .. } => return STORE,
        _ => return 0.0,
    };
    match kernel.values[value].op {
        Op::Load { .. } => LOAD,
        Op::Broadcast(..) | Op::Bitcast(_) => 0.0,
        Op::Binary(..) if is_address(kernel, value) => 0.0,
        Op::Dot { .. } => 0.25,
        Op::Unary(Sqrt | Rsqrt, _) | Op::Binary(BinaryOp::Div | BinaryOp::Rem, ..) => 6.0,
        Op::Scan { .. } | Op::Combine { .. } | Op::Gather { .. } => 8.0,
        Op::Unary(Exp | Exp2 | Log | Log2 | Sin | Cos | Tanh | Erf | Sigmoid, _) => 14.0,
        Op::Binary(BinaryOp::Pow, ..) => 30.0,
        ref op if op.operands().is_empty() => 0.0,
        _ => 1.0,
    }
}

/// Whether a value is affine in the axes, so that an address can absorb it.
fn is_address(kernel: &Kernel, value: Value) -> bool {
    let is_scalar = |term: &Value| kernel.values[*term].axes.is_empty();
    kernel.values[value].dtype == DType::I32 && Affine::of(kernel, Coord::Value(value)).opaque.keys().all(is_scalar)
}

/// The cost of one element of a grid, were all its tiles of one size.
pub(super) fn per_element(kernel: &Kernel, grid: &Grid) -> f64 {
    let tiles = grid.body.walk().into_iter().filter(|stmt| !stmt_axes(kernel, stmt).is_empty());
    tiles.map(|stmt| weight(kernel, stmt)).sum()
}

/// The cost of a whole grid at typical sizes.
pub(super) fn total(kernel: &Kernel, grid: &Grid) -> f64 {
    block_cost(kernel, &grid.body, &grid.axes)
}

/// A statement runs once for each span of the axes `around` it that it lacks.
fn block_cost(kernel: &Kernel, block: &Block, around: &[Axis]) -> f64 {
    let of = |stmt: &Stmt| {
        let own = match stmt {
            Stmt::Let(value) => &kernel.values[*value].axes | &crossed_axes(&kernel.values[*value].op),
            Stmt::Store { index, value, .. } => &kernel.index_shape(index) | &kernel.values[*value].axes,
            Stmt::For { axis, body, .. } => return block_cost(kernel, body, &[around, &[*axis]].concat()),
            _ => return stmt.blocks().iter().map(|arm| block_cost(kernel, arm, around)).sum(),
        };
        let trips = |&axis: &Axis| match kernel.axes[axis].kind {
            AxisKind::Each => length(kernel, axis),
            _ => (length(kernel, axis) / SPAN).ceil(),
        };
        let elements: f64 = own.iter().map(|&axis| length(kernel, axis)).product();
        weight(kernel, stmt) * elements * around.iter().filter(|axis| !own.contains(axis)).map(trips).product::<f64>()
    };
    block.stmts.iter().map(of).sum()
}

fn length(kernel: &Kernel, axis: Axis) -> f64 {
    let guess = || kernel.axes[axis].range.length().map_or(COMPUTED, |length| typical(&length) as f64);
    length_bound(kernel, axis).map_or_else(guess, |bound| bound as f64).max(1.0)
}
