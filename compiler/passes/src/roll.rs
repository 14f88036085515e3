//! The roll pass: a long whole axis becomes loops over its spans.
//!
//! A tile with a long axis never exists in one piece. It is computed again, a span at a time, in each loop that needs
//! it. Those loops stand for the *sinks*: the reductions and dots that leave no long axis, and the stores that have
//! one. Sinks that do not wait for each other share a loop, so an axis gets one loop for each level of reduction and
//! one for its stores. Each loop takes one axis, and its body is then rolled in turn for any others.
//!
//! Every element is computed by the same expression as before. Only the order within sums and scans changes.

mod branches;
mod loops;
mod order;
mod sink;

use tilekiln_ir::{Axes, Axis, AxisKind, Block, Diagnostic, Grid, Kernel, MAX_DEPTH, MAX_OPERATIONS, Stmt, Value};

use crate::edit::each_grid;
use crate::uses::{grid_axes, load};
use crate::{gather, simplify};
use order::Step;

/// Removes every [`AxisKind::Long`] axis.
///
/// # Errors
///
/// If a loop carries a long axis, if a load would have to be repeated after its memory is overwritten, or if a scan's
/// running total has a long axis itself. The kernel is then of no further use.
pub fn roll(kernel: &mut Kernel) -> Result<(), Diagnostic> {
    let has_long = |kernel: &Kernel, grid: &Grid| !long_axes(kernel, &grid_axes(kernel, grid)).is_empty();
    if !kernel.grids.iter().any(|grid| has_long(kernel, grid)) {
        return Ok(());
    }
    simplify(kernel);
    let (limit, mut result) = (kernel.values.len() + MAX_OPERATIONS, Ok(()));
    each_grid(kernel, |kernel, grid| {
        if result.is_ok() && has_long(kernel, grid) {
            result = branches::flatten(kernel, &mut grid.body)
                .and_then(|()| gather::replace_long(kernel, grid))
                .and_then(|()| roll_block(kernel, &mut grid.body, 1, limit));
        }
    });
    result.map(|()| simplify(kernel))
}

fn roll_block(kernel: &mut Kernel, block: &mut Block, depth: usize, limit: usize) -> Result<(), Diagnostic> {
    let stmts = std::mem::take(&mut block.stmts);
    let places = order::places(&stmts);
    for step in order::steps(kernel, &stmts, &places)? {
        match step {
            Step::Keep(place) => block.stmts.push(stmts[place].clone()),
            Step::Loop(axis, sinks) => block.stmts.extend(loops::build(kernel, axis, &sinks, &stmts, &places)),
        }
    }
    for stmt in &mut block.stmts {
        if let Stmt::For { axis, .. } = *stmt
            && (depth >= MAX_DEPTH || kernel.values.len() > limit)
        {
            let message = format!(
                "streaming {} takes loops more than {MAX_DEPTH} deep or more than {MAX_OPERATIONS} operations",
                describe(kernel, axis)
            );
            let help = "store an intermediate result to a `temp`, and continue in another grid";
            return Err(Diagnostic::new(&kernel.axes[axis].location, message).with_help(help));
        }
        stmt.blocks_mut().iter_mut().try_for_each(|inner| roll_block(kernel, inner, depth + 1, limit))?;
    }
    Ok(())
}

fn long_axes(kernel: &Kernel, axes: &Axes) -> Vec<Axis> {
    axes.iter().copied().filter(|&axis| kernel.axes[axis].kind == AxisKind::Long).collect()
}

/// Whether a tile has a long axis, so that it is computed only where a sink needs it.
fn is_long(kernel: &Kernel, value: Value) -> bool {
    kernel.values[value].axes.iter().any(|&axis| kernel.axes[axis].kind == AxisKind::Long)
}

fn describe(kernel: &Kernel, axis: Axis) -> String {
    format!("the whole axis `{}`, which may be too long for one tile,", kernel.axes[axis].name)
}

/// The refusal for a load that streaming `axis` would repeat too late.
pub(crate) fn overwritten(kernel: &Kernel, value: Value, axis: Axis) -> Diagnostic {
    let tensor = load(kernel, value).map_or("", |(tensor, _)| &kernel.interface.tensors[tensor].name);
    let message = format!(
        "this load runs along {} so it is repeated where it is used, but by then the grid has overwritten `{tensor}`",
        describe(kernel, axis)
    );
    let help = format!("store the result to another tensor, or copy `{tensor}` to a `temp` in an earlier grid");
    Diagnostic::new(&kernel.values[value].location, message).with_help(help)
}
