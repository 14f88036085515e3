//! Whether fusing would hurt once whole axes turn out to be long.
//!
//! A value that passes through memory is computed once. One that is handed over is computed again in each loop that
//! the roll pass makes, which may repeat a dot, or need a load after its memory is overwritten. The way to know is to
//! roll both versions.

use tilekiln_ir::{Access, AxisKind, Block, Diagnostic, Grid, Kernel, Op, Stmt};

use super::graph::Node;
use crate::uses::grid_axes;
use crate::{length_bound, roll};

/// The length up to which a target is expected to keep a whole axis in one piece.
const SHORT: u64 = 128;

/// Fails, with the reason, if `merged` rolls worse than the two grids that it would replace.
pub(super) fn compare(kernel: &Kernel, nodes: &[Node], places: [usize; 2], merged: &Grid) -> Result<(), String> {
    let [first, second] = places.map(|place| &nodes[place]);
    let has_whole = grid_axes(kernel, merged).iter().any(|&axis| kernel.axes[axis].kind == AxisKind::Whole);
    let is_in_place = !(&first.reads | &(&second.reads - &first.writes)).is_disjoint(&(&first.writes | &second.writes));
    if !has_whole || !(is_in_place || merged.body.walk().into_iter().any(|stmt| may_roll_badly(kernel, stmt))) {
        return Ok(());
    }
    // The probe lacks the other grids, and must not take the stores that they read for dead.
    let mut probe = kernel.clone();
    let others = nodes.iter().enumerate().filter(|(place, _)| !places.contains(place));
    for &tensor in others.flat_map(|(_, node)| &node.reads) {
        let access = &mut probe.interface.tensors[tensor].access;
        if *access == Access::Temp {
            *access = Access::Write;
        }
    }
    // Even a short axis becomes long where its grid would not fit otherwise, and that must not fail the build.
    for short in [SHORT, 0] {
        match (rolled_cost(&probe, &[&first.grid, &second.grid], short), rolled_cost(&probe, &[merged], short)) {
            (Ok(_), Err(refusal)) => {
                return Err(format!("as one grid they could not be streamed: {}", refusal.message));
            }
            (Ok(apart), Ok(together)) if short == SHORT && together > apart => {
                return Err("streaming a whole axis of one grid would repeat a dot or an inner reduction".to_owned());
            }
            _ => {}
        }
    }
    Ok(())
}

/// Grids without such statements always roll into a flat sequence of loops, so they need no trial.
fn may_roll_badly(kernel: &Kernel, stmt: &Stmt) -> bool {
    let Stmt::Let(value) = stmt else { return !stmt.blocks().is_empty() };
    let data = &kernel.values[*value];
    match data.op {
        Op::Dot { .. } | Op::Scan { .. } | Op::Combine { .. } | Op::Gather { .. } => true,
        Op::Reduce { .. } => data.axes.iter().any(|&axis| kernel.axes[axis].kind == AxisKind::Whole),
        _ => false,
    }
}

/// The cost of `grids` if every whole axis that may be longer than `short` is rolled.
fn rolled_cost(kernel: &Kernel, grids: &[&Grid], short: u64) -> Result<usize, Diagnostic> {
    let mut probe = Kernel { grids: grids.iter().copied().cloned().collect(), ..kernel.clone() };
    for axis in grids.iter().flat_map(|grid| grid_axes(kernel, grid)) {
        if kernel.axes[axis].kind == AxisKind::Whole && length_bound(kernel, axis).is_none_or(|most| most > short) {
            probe.axes[axis].kind = AxisKind::Long;
        }
    }
    roll(&mut probe)?;
    Ok(probe.grids.iter().map(|grid| cost(&probe, &grid.body, 0)).sum())
}

/// A measure of repeated work: each dot counts once and once more for each loop round it, and each reduction once for
/// each loop round it past the first.
fn cost(kernel: &Kernel, block: &Block, depth: usize) -> usize {
    let of = |stmt: &Stmt| match stmt {
        Stmt::Let(value) => match kernel.values[*value].op {
            Op::Dot { .. } => depth + 1,
            ref op if op.reduced().is_some() => depth.saturating_sub(1),
            _ => 0,
        },
        Stmt::For { body, .. } => cost(kernel, body, depth + 1),
        _ => stmt.blocks().iter().map(|arm| cost(kernel, arm, depth)).sum(),
    };
    block.stmts.iter().map(of).sum()
}
