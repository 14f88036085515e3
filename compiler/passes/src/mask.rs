//! The mask pass: dead lanes are neutralised where lanes meet.
//!
//! A target computes every lane up to an axis' capacity, and a dead lane may hold anything. So the operand of each
//! reduction and scan gets the operation's identity there, and both factors of a dot get zero on the contracted axes.
//! Nothing is masked on an axis that is always full, nor where a load has left the right value already. Stores skip
//! dead lanes by themselves, and a gather tests its index against the range.

use tilekiln_ir::{Axes, Const, Kernel, Op, Value};

use crate::edit::{Builder, each_grid, rewrite};
use crate::is_full;
use crate::simplify::share;
use crate::uses::{crossed_axes, defined};

/// Inserts the masks, and sets [`Kernel::masked`]. The kernel is scheduled and has no long axis.
pub fn mask(kernel: &mut Kernel) {
    if std::mem::replace(&mut kernel.masked, true) {
        return;
    }
    each_grid(kernel, |kernel, grid| {
        // Folding comes first, because it may take away the load that makes a mask redundant.
        share(kernel, grid);
        rewrite(kernel, &mut grid.body, |builder, stmt| {
            let consumer = defined(stmt)?;
            let mut op = builder.kernel.values[consumer].op.clone();
            let axes = crossed_axes(&op);
            match &mut op {
                Op::Reduce { op, value, .. } | Op::Scan { op, value, .. } => {
                    *value = masked(builder, *value, &axes, op.identity(builder.dtype(*value))?);
                }
                Op::Combine { combiner, operands, .. } => {
                    for (member, &identity) in operands.iter_mut().zip(&combiner.identity) {
                        *member = masked(builder, *member, &axes, identity);
                    }
                }
                Op::Dot { lhs, rhs, .. } => {
                    for factor in [lhs, rhs] {
                        *factor = masked(builder, *factor, &axes, Const::zero(builder.dtype(*factor)));
                    }
                }
                _ => return None,
            }
            builder.kernel.values[consumer].op = op;
            None
        });
        // Consumers of one tile share its mask, and the mask of a tile from outside a loop leaves the loop.
        share(kernel, grid);
    });
}

fn masked(builder: &mut Builder, mut value: Value, axes: &Axes, fill: Const) -> Value {
    let zeros = if fill.bits == 0 { zero_when_dead(builder.kernel, value) } else { Axes::new() };
    for &axis in axes.difference(&zeros) {
        if !is_full(builder.kernel, axis) {
            value = builder.add(fill.dtype, Op::Mask { value, axis, fill });
        }
    }
    value
}

/// The axes in whose dead lanes `value` is zero as it stands.
fn zero_when_dead(kernel: &Kernel, mut value: Value) -> Axes {
    loop {
        match &kernel.values[value].op {
            Op::Cast(inner) | Op::Bitcast(inner) | Op::Broadcast(inner, _) => value = *inner,
            Op::Load { index, .. } => return kernel.index_shape(index),
            _ => return Axes::new(),
        }
    }
}
