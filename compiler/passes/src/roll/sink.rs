//! Sinks, and the long axis that each is best rolled along first.

use std::cmp::Reverse;
use std::collections::HashSet;

use tilekiln_ir::{Axis, Diagnostic, Kernel, Stmt, Value};

use super::{describe, is_long, long_axes};
use crate::uses::{cone, crossed_axes, has, inputs, load, stmt_axes};

/// The long axes that a statement may be rolled along, best first. There are none unless it is a sink.
///
/// An inner reduction is repeated for each span of an outer loop whose axis it lacks, so the best axis is the one that
/// most inner reductions keep. Among equals, the axis along which memory is contiguous goes innermost.
pub(super) fn axes(kernel: &Kernel, stmt: &Stmt) -> Result<Vec<Axis>, Diagnostic> {
    let (mut axes, store) = match stmt {
        Stmt::Let(value) => (long_axes(kernel, &crossed_axes(&kernel.values[*value].op)), None),
        Stmt::Store { index, .. } => (long_axes(kernel, &stmt_axes(kernel, stmt)), Some(&index[..])),
        _ => (Vec::new(), None),
    };
    let Some(&first) = axes.first() else { return Ok(axes) };
    let blocked = blocking_scan(kernel, stmt, first);
    axes.retain(|&axis| blocking_scan(kernel, stmt, axis).is_none());
    if let (Some(scan), true) = (blocked, axes.is_empty()) {
        let message = format!("this scan runs along {} and its running total is as long", describe(kernel, first));
        let help = "cut the scan's other axes with the grid, and store it to a `temp` for a later grid to use";
        return Err(Diagnostic::new(&kernel.values[scan].location, message).with_help(help));
    }
    let tiles = cone(kernel, inputs(kernel, stmt), |value| is_long(kernel, value));
    axes.sort_by_cached_key(|&axis| {
        let keeps = |&&tile: &&Value| {
            let crossed = crossed_axes(&kernel.values[tile].op);
            !crossed.is_empty() && !crossed.contains(&axis) && has(kernel, tile, axis)
        };
        let indices = tiles.iter().filter_map(|&tile| Some(load(kernel, tile)?.1)).chain(store);
        let along =
            indices.filter_map(|index| index.last()).filter(|&&last| kernel.index_shape(&[last]).contains(&axis));
        (Reverse(tiles.iter().filter(keeps).count()), along.count())
    });
    Ok(axes)
}

/// The tiles that a loop along `axis` computes a span at a time for these sinks, operands first.
pub(super) fn streamed<'a>(kernel: &Kernel, sinks: impl IntoIterator<Item = &'a Stmt>, axis: Axis) -> Vec<Value> {
    cone(kernel, sinks.into_iter().flat_map(|sink| inputs(kernel, sink)), |value| has(kernel, value, axis))
}

/// The long tiles of which each iteration of a loop along `axis` needs more than its own span.
pub(super) fn needed_whole(kernel: &Kernel, sink: &Stmt, axis: Axis) -> HashSet<Value> {
    let tiles = streamed(kernel, [sink], axis).into_iter().flat_map(|tile| inputs(kernel, &Stmt::Let(tile)));
    let roots = tiles.chain(inputs(kernel, sink)).filter(|&value| !has(kernel, value, axis));
    cone(kernel, roots, |value| is_long(kernel, value)).into_iter().collect()
}

/// A scan along `axis` whose running total could not be carried, because it has another long axis.
fn blocking_scan(kernel: &Kernel, sink: &Stmt, axis: Axis) -> Option<Value> {
    streamed(kernel, [sink], axis).into_iter().find(|&tile| {
        let data = &kernel.values[tile];
        data.op.scanned() == Some(axis) && long_axes(kernel, &data.axes).len() > 1
    })
}
