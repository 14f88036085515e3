//! Whether fusing would hurt once whole axes turn out to be long.
//!
//! A value that passes through memory is computed once. One that is handed over is computed again in each loop that
//! the roll pass makes, which may repeat a dot, or need a load after its memory is overwritten. The way to know is to
//! roll both versions.

use tilekiln_ir::{Access, AxisKind, Block, Grid, Kernel, Op, Stmt};

use super::graph::Node;
use crate::uses::grid_axes;
use crate::{length_bound, roll};

/// The length up to which every target is expected to keep a whole axis in one piece.
const SHORT: u64 = 128;

/// Fails, with the reason, if `merged` rolls worse than the two grids that it would replace.
pub(super) fn compare(
    kernel: &Kernel,
    nodes: &[Node],
    producer: usize,
    consumer: usize,
    merged: &Grid,
) -> Result<(), String> {
    let wholes: Vec<_> =
        grid_axes(kernel, merged).into_iter().filter(|&a| kernel.axes[a].kind == AxisKind::Whole).collect();
    let stmts = merged.body.walk();
    let is_risky = |stmt: &&Stmt| matches!(stmt, Stmt::Let(value) if matches!(kernel.values[*value].op, Op::Dot { .. } | Op::Scan { .. }));
    let (first, second) = (&nodes[producer], &nodes[consumer]);
    let in_place = !(&first.reads | &(&second.reads - &first.writes)).is_disjoint(&(&first.writes | &second.writes));
    let has_blocks = stmts.iter().any(|stmt| !stmt.blocks().is_empty());
    if wholes.is_empty() || !(in_place || has_blocks || stmts.iter().any(is_risky) || alternates(kernel, &stmts)) {
        return Ok(());
    }
    let mut probe = kernel.clone();
    for (_, node) in nodes.iter().enumerate().filter(|&(place, _)| place != producer && place != consumer) {
        node.reads.iter().for_each(|&tensor| keep_stores(&mut probe, tensor));
    }
    let rolled = |grids: &[&Grid], short: u64| {
        let mut probe = Kernel { grids: grids.iter().copied().cloned().collect(), ..probe.clone() };
        for axis in grids.iter().flat_map(|grid| grid_axes(kernel, grid)) {
            if kernel.axes[axis].kind == AxisKind::Whole && length_bound(kernel, axis).is_none_or(|most| most > short) {
                probe.axes[axis].kind = AxisKind::Long;
            }
        }
        roll(&mut probe).map(|()| probe.grids.iter().map(|grid| repeats(&probe, &grid.body, 0)).sum::<usize>())
    };
    match (rolled(&[&first.grid, &second.grid], SHORT), rolled(&[merged], SHORT)) {
        (Ok(_), Err(refusal)) => Err(format!("as one grid they could not be streamed: {}", refusal.message)),
        (Ok(apart), Ok(together)) if together > apart => {
            Err("streaming a whole axis of one grid would repeat a dot or an inner reduction".to_owned())
        }
        _ => Ok(()),
    }
}

fn keep_stores(probe: &mut Kernel, tensor: tilekiln_ir::TensorId) {
    let data = &mut probe.interface.tensors[tensor];
    if data.access == Access::Temp {
        data.access = Access::Write;
    }
}

/// Whether some reduction keeps a whole axis, so that its loop would stand inside another.
fn alternates(kernel: &Kernel, stmts: &[&Stmt]) -> bool {
    stmts.iter().any(|stmt| matches!(stmt, Stmt::Let(value) if is_inner_reduction(kernel, *value)))
}

fn is_inner_reduction(kernel: &Kernel, value: tilekiln_ir::Value) -> bool {
    let data = &kernel.values[value];
    matches!(data.op, Op::Reduce { .. }) && data.axes.iter().any(|&axis| kernel.axes[axis].kind == AxisKind::Whole)
}

/// A measure of repeated work: each dot counts once and once more for each loop round it, and each reduction once for
/// each loop round it past the first.
fn repeats(kernel: &Kernel, block: &Block, depth: usize) -> usize {
    let cost = |stmt: &Stmt| match stmt {
        Stmt::Let(value) => match kernel.values[*value].op {
            Op::Dot { .. } => depth + 1,
            Op::Reduce { .. } => depth.saturating_sub(1),
            _ => 0,
        },
        Stmt::For { body, .. } => repeats(kernel, body, depth + 1),
        _ => stmt.blocks().iter().map(|arm| repeats(kernel, arm, depth)).sum(),
    };
    block.stmts.iter().map(cost).sum()
}
