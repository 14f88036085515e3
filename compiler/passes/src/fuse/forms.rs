//! Other forms of a grid, for where its loops keep it from merging.
//!
//! A loop of independent iterations can be an axis of the grid. And a kernel is right for every cut, so a loop over
//! spans can take its whole range in one piece.

use std::collections::BTreeMap;

use tilekiln_ir::{Axes, Axis, AxisKind, Block, Grid, Kernel, Op, Range, Stmt, StoreKind, Value, check_grid};

use super::extract::extract;
use super::unify::same_range;
use super::{copy, cuts};
use crate::simplify::share;
use crate::uses::{
    Tensors, crossed_axes, defined, escapes, follows, grid_axes, inputs, loaded, stmt_axes, stored, within,
};

/// The grid itself, and then its other forms.
pub(super) fn of(kernel: &mut Kernel, grid: &Grid) -> Vec<Grid> {
    let mut forms = Vec::from_iter(std::iter::successors(Some(grid.clone()), |grid| absorb_loop(kernel, grid)));
    forms.extend(widen_loops(kernel, grid));
    forms
}

fn obeys_rules(kernel: &Kernel, grid: &Grid) -> bool {
    let (alone, _) = extract(kernel, grid, &Tensors::new());
    check_grid(&alone, &alone.grids[0]).is_ok()
}

/// The grid with its last statement's axis added, if that is a loop of independent iterations and what precedes it is
/// cheap and safe to repeat.
fn absorb_loop(kernel: &Kernel, grid: &Grid) -> Option<Grid> {
    let (Stmt::For { axis, carried, body }, before) = grid.body.stmts.split_last()? else { return None };
    let is_cheap = |stmt| defined(stmt).is_some_and(|value| crossed_axes(&kernel.values[value].op).is_empty());
    let is_parallel = carried.is_empty()
        && matches!(kernel.axes[*axis].range, Range::Sizes(..))
        && !body.stmts.iter().any(escapes)
        && before.iter().all(is_cheap)
        && loaded(kernel, before).is_disjoint(&stored(body.walk()));
    let absorbed = is_parallel.then(|| Grid {
        axes: [&grid.axes[..], &[*axis]].concat(),
        body: Block { stmts: [before, &body.stmts].concat(), ..Block::default() },
        location: grid.location.clone(),
    });
    absorbed.filter(|grid| obeys_rules(kernel, grid))
}

/// The grid with a whole axis in place of each outer loop that only folds and maps. Loops over one range share it.
fn widen_loops(kernel: &mut Kernel, grid: &Grid) -> Option<Grid> {
    let loops = grid.body.stmts.iter().filter_map(|stmt| Some((folds_and_maps(kernel, stmt)?, stmt)));
    let loops: Vec<(Axis, &Stmt)> = loops.collect();
    // A tile cannot have one axis twice, so a loop cannot become a whole axis that it uses.
    let used: Axes = loops.iter().flat_map(|(_, stmt)| within(stmt)).flat_map(|stmt| stmt_axes(kernel, stmt)).collect();
    let mut wholes = &grid_axes(kernel, grid) - &used;
    wholes.retain(|&axis| kernel.axes[axis].kind == AxisKind::Whole);
    let mut replaced = BTreeMap::new();
    for &(axis, _) in &loops {
        let known = wholes.iter().copied().find(|&whole| same_range(kernel, axis, whole));
        let whole = known.unwrap_or_else(|| cuts::recut(kernel, axis, AxisKind::Whole));
        wholes.insert(whole);
        replaced.insert(axis, whole);
    }
    if replaced.is_empty() {
        return None;
    }
    let mut widened = copy::grid(kernel, grid, &replaced);
    for stmt in std::mem::take(&mut widened.body.stmts) {
        let stmts = &mut widened.body.stmts;
        match stmt {
            Stmt::For { axis, carried, body } if wholes.contains(&axis) => {
                let mut alias = |value: Value, other: Value| {
                    kernel.values[value].op = Op::Broadcast(other, Axes::new());
                    Stmt::Let(value)
                };
                stmts.extend(carried.iter().map(|tile| alias(tile.current, tile.init)));
                stmts.extend(body.stmts);
                stmts.extend(carried.iter().zip(body.exit.values).map(|(tile, next)| alias(tile.result, next)));
            }
            stmt => stmts.push(stmt),
        }
    }
    share(kernel, &mut widened);
    Some(widened).filter(|grid| obeys_rules(kernel, grid))
}

/// The axis of a loop that does nothing but store along it and fold along it into the tiles that it carries. For such
/// a loop, one iteration with no lanes is the same as no iteration.
fn folds_and_maps(kernel: &Kernel, stmt: &Stmt) -> Option<Axis> {
    let Stmt::For { axis, carried, body } = stmt else { return None };
    let data = &kernel.axes[*axis];
    let is_plain = |stmt: &Stmt| match stmt {
        Stmt::Let(value) => !matches!(kernel.values[*value].op, Op::Dot { .. } | Op::Start(_) | Op::End(_)),
        Stmt::Store { kind: StoreKind::Plain, index, .. } => index.iter().any(|&coord| follows(kernel, coord, *axis)),
        _ => false,
    };
    let read: Vec<Value> = body.stmts.iter().flat_map(|stmt| inputs(kernel, stmt)).collect();
    let reads = |value: Value| read.iter().filter(|&&other| other == value).count();
    let accumulates = |(current, &next): (Value, &Value)| {
        let Op::Binary(op, a, b) = kernel.values[next].op else { return false };
        let term = &kernel.values[if a == current { b } else { a }].op;
        let is_fold = matches!(term, Op::Reduce { op: fold, axes, .. } if *fold == op && axes.contains(axis));
        is_fold && (a == current || b == current) && reads(current) == 1 && reads(next) == 0
    };
    let is_simple = data.kind == AxisKind::Span
        && data.hint.is_none()
        && matches!(data.range, Range::Sizes(..))
        && body.stmts.iter().all(is_plain)
        && carried.iter().map(|tile| tile.current).zip(&body.exit.values).all(accumulates);
    is_simple.then_some(*axis)
}
