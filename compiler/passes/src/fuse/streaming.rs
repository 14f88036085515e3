//! Whether merging would hurt once whole axes turn out to be long.
//!
//! A value that passes through memory is computed once. One that is handed over is computed again in each loop that
//! the roll pass makes, which may repeat a dot or a chain of costly functions, or need a load after its memory is
//! overwritten. The way to know is to roll both versions.

use tilekiln_ir::{AxisKind, Diagnostic, Kernel, Op, Stmt};

use super::cost::{self, SHORT, SLACK};
use super::extract::extract;
use super::graph::Node;
use crate::uses::grid_axes;
use crate::{Roles, length_bound, roll, simplify};

/// Fails, with the reason, if the one grid of `merged` rolls markedly worse than its parts. Returns what those cost.
///
/// That is the cost of the grids that the user wrote, so that the slack of one merge does not compound with the next.
/// `recomputes` says that a row is computed again at other positions.
pub(super) fn compare(
    kernel: &Kernel,
    parts: [&Node; 2],
    merged: &Kernel,
    recomputes: bool,
) -> Result<Option<f64>, String> {
    let ([first, second], grid) = (parts, &merged.grids[0]);
    let mut wholes = grid_axes(merged, grid);
    wholes.retain(|&axis| merged.axes[axis].kind == AxisKind::Whole);
    let is_in_place = !(&first.reads | &(&second.reads - &first.writes)).is_disjoint(&(&first.writes | &second.writes));
    let is_one_pass = first.is_pointwise && second.is_pointwise && !is_in_place && !recomputes;
    if wholes.is_empty() || is_one_pass {
        return Ok(None);
    }
    let alone = |node: &Node, short| rolled_cost(extract(kernel, &node.grid, &node.wanted()).0, short);
    let together = |short| match rolled_cost(merged.clone(), short) {
        Err(refusal) if parts.iter().all(|part| alone(part, short).is_ok()) => {
            Err(format!("as one grid they could not be streamed: {}", refusal.message))
        }
        cost => Ok(cost.ok()),
    };
    let apart: Option<f64> = parts.iter().map(|part| part.cost_apart.or_else(|| alone(part, SHORT).ok())).sum();
    if let (Some(apart), Some(together)) = (apart, together(SHORT)?)
        && together > SLACK * apart
    {
        let ratio = together / apart;
        return Err(format!("on long rows one grid would repeat work, and cost about {ratio:.1} times as much"));
    }
    // Even a short axis becomes long where its grid would not fit otherwise, and that must not fail the build.
    let has_short = wholes.iter().any(|&axis| length_bound(merged, axis).is_some_and(|most| most <= SHORT));
    if has_short && (is_in_place || grid.body.walk().into_iter().any(|stmt| may_not_roll(merged, stmt))) {
        together(0)?;
    }
    Ok(apart)
}

/// Grids without such statements always roll into a flat sequence of loops, so they need no trial.
fn may_not_roll(kernel: &Kernel, stmt: &Stmt) -> bool {
    let Stmt::Let(value) = stmt else { return !stmt.blocks().is_empty() };
    let data = &kernel.values[*value];
    match data.op {
        Op::Dot { .. } | Op::Scan { .. } | Op::Combine { .. } | Op::Gather { .. } => true,
        Op::Reduce { .. } => data.axes.iter().any(|&axis| kernel.axes[axis].kind == AxisKind::Whole),
        _ => false,
    }
}

/// The cost of a kernel if every whole axis that may be longer than `short` is rolled, as the schedule pass would.
fn rolled_cost(mut probe: Kernel, short: u64) -> Result<f64, Diagnostic> {
    simplify(&mut probe);
    for roles in Vec::from_iter(probe.grids.iter().map(|grid| Roles::of(&probe, grid))) {
        for &axis in roles.of.keys() {
            let stays = length_bound(&probe, axis).is_some_and(|most| most <= short || roles.carried.contains(&axis));
            if probe.axes[axis].kind == AxisKind::Whole && !stays {
                probe.axes[axis].kind = AxisKind::Long;
            }
        }
    }
    roll(&mut probe)?;
    Ok(probe.grids.iter().map(|grid| cost::total(&probe, grid)).sum())
}
