//! Whether a fused grid would go through memory both along its rows and across them.
//!
//! A transposition is fast in square tiles. A grid that folds long rows holds only a few at a time, so it would move
//! single elements instead: uncoalesced on a GPU, and with most lanes idle on a CPU.

use tilekiln_ir::{Axes, Axis, AxisKind, Coord, Grid, Kernel, Stmt};

use super::cost::SHORT;
use crate::length_bound;
use crate::uses::{defined, follows, load};

/// The reason not to fuse for this.
pub(super) const REASON: &str = "a grid that folds long rows holds too few of them to transpose them quickly";

/// Whether a grid transposes rows that it folds.
pub(super) fn turns_rows(kernel: &Kernel, grid: &Grid) -> bool {
    rows(kernel, grid).into_iter().any(|row| turns(kernel, grid, row))
}

/// Whether `consumer` would do so with `producer` inlined.
pub(super) fn would_turn_rows(kernel: &Kernel, producer: &Grid, consumer: &Grid) -> bool {
    let stores_along = |row: Axis| {
        consumer.body.walk().into_iter().any(|stmt| match stmt {
            Stmt::Store { index, .. } => index.last().is_some_and(|&last| follows(kernel, last, row)),
            _ => false,
        })
    };
    producer.axes.iter().any(|&axis| turns(kernel, producer, axis))
        && rows(kernel, consumer).into_iter().any(stores_along)
}

/// The axes that a grid folds, of which it holds few at a time.
fn rows(kernel: &Kernel, grid: &Grid) -> Axes {
    let takes_one = grid.axes.iter().all(|&axis| kernel.axes[axis].kind == AxisKind::Each);
    let folded = grid.body.walk().into_iter().filter_map(|stmt| kernel.values[defined(stmt)?].op.reduced());
    let is_row = |axis: &Axis| takes_one || length_bound(kernel, *axis).is_none_or(|most| most > SHORT);
    folded.flatten().copied().filter(is_row).collect()
}

/// Whether one matrix lies along `axis`, and another that has it lies along another axis of the grid.
fn turns(kernel: &Kernel, grid: &Grid, axis: Axis) -> bool {
    let (mut along, mut across) = (false, false);
    for stmt in grid.body.walk() {
        let index = match stmt {
            Stmt::Store { index, .. } => Some(&index[..]),
            _ => defined(stmt).and_then(|value| load(kernel, value)).map(|(_, index)| index),
        };
        let Some((&last, outer)) = index.and_then(<[Coord]>::split_last) else { continue };
        along |= !outer.is_empty() && follows(kernel, last, axis);
        across |= outer.iter().any(|&coord| follows(kernel, coord, axis))
            && grid.axes.iter().any(|&other| other != axis && follows(kernel, last, other));
    }
    along && across
}
