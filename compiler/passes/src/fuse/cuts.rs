//! How a merged grid cuts the axes that its two parts cut differently.
//!
//! A pointwise grid can take any cut, so it takes the other's. Otherwise the second grid takes the first's, if it can.

use std::collections::BTreeMap;

use tilekiln_ir::{Axis, AxisData, AxisKind, Grid, Kernel, Op, Range, Stmt};

use super::copy;
use super::unify::Unified;
use crate::uses::{crossed_axes, follows, grid_axes, has};

/// A pointwise producer with its consumer's cuts, unless it has them already. Of two pointwise grids, spans win.
pub(super) fn follow(kernel: &mut Kernel, producer: &Grid, unified: &Unified, only_spans: bool) -> Option<Grid> {
    let mut replaced = BTreeMap::new();
    for (&own, &taken) in &unified.axes {
        let kind = kernel.axes[own].kind;
        let is_better = kind != kernel.axes[taken].kind && (kind == AxisKind::Span || !only_spans);
        if is_better && obstacle(kernel, producer, taken, kind).is_none() {
            replaced.insert(taken, recut(kernel, taken, kind));
        }
    }
    if replaced.is_empty() {
        return None;
    }
    let mut grid = copy::grid(kernel, producer, &replaced);
    grid.axes.extend(replaced.iter().filter(|(old, _)| !producer.axes.contains(old)).map(|(_, new)| *new));
    grid.axes.retain(|&axis| kernel.axes[axis].kind != AxisKind::Whole);
    Some(grid)
}

/// Fails, with the reason, unless the consumer can take the producer's cuts.
pub(super) fn check(kernel: &Kernel, consumer: &Grid, unified: &Unified) -> Result<(), String> {
    let kinds = unified.axes.iter().map(|(&own, &taken)| (own, kernel.axes[taken].kind));
    for (own, kind) in kinds.chain(unified.widened.iter().map(|&own| (own, AxisKind::Whole))) {
        if let Some(obstacle) = obstacle(kernel, consumer, own, kind) {
            return Err(format!("they cut `{}` differently, and the second {obstacle}", kernel.axes[own].name));
        }
    }
    Ok(())
}

/// A new axis that covers the same range in another way.
pub(super) fn recut(kernel: &mut Kernel, axis: Axis, kind: AxisKind) -> Axis {
    kernel.axes.push(AxisData { kind, hint: None, ..kernel.axes[axis].clone() })
}

/// What keeps the grid from covering `axis` as `kind` says. It can if it treats each position alike and alone.
fn obstacle(kernel: &Kernel, grid: &Grid, axis: Axis, kind: AxisKind) -> Option<&'static str> {
    let old = kernel.axes[axis].kind;
    if old == kind {
        return None;
    }
    let was_scalar = old == AxisKind::Each;
    if was_scalar && grid_axes(kernel, grid).iter().any(|&axis| matches!(kernel.axes[axis].range, Range::Values(..))) {
        return Some("computes a range for each position");
    }
    grid.body.walk().into_iter().find_map(|stmt| match stmt {
        Stmt::Assert { .. } => Some("has an assertion"),
        Stmt::For { .. } | Stmt::If { .. } if was_scalar => Some("loops or branches for each position"),
        Stmt::For { carried, .. }
            if kind == AxisKind::Whole && carried.iter().any(|tile| has(kernel, tile.init, axis)) =>
        {
            Some("carries it round a loop")
        }
        Stmt::Store { index, .. } if !index.iter().any(|&coord| follows(kernel, coord, axis)) => {
            Some("has a store that does not run along it")
        }
        Stmt::Let(value) => match &kernel.values[*value].op {
            op if crossed_axes(op).contains(&axis) => Some("reduces, scans or gathers along it"),
            Op::Start(of) | Op::End(of) if *of == axis => Some("uses the bounds of its spans"),
            // Its tiles would no longer have one shape, nor its scalars none.
            Op::Combine { .. } if was_scalar => Some("folds with a combiner for each position"),
            Op::Dot { .. } if was_scalar || (kind != AxisKind::Span && has(kernel, *value, axis)) => {
                Some("has a dot that needs its own cut")
            }
            _ => None,
        },
        _ => None,
    })
}
