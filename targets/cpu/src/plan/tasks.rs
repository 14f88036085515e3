//! What the runtime needs in order to share a grid among threads.

use std::collections::{BTreeMap, BTreeSet};

use tilekiln_bundle::Cut;
use tilekiln_ir::{Axes, Axis, Block, Grid, Kernel, Op, Size, SizeOp, Stmt};

use super::cost::{cycles, domain, length};
use super::table::DotAxes;
use super::{Order, SHORT_ROW, capacity};
use crate::rung::Rung;

/// The grid's axes, with the one that varies fastest last. Consecutive tasks then store to nearby memory.
pub fn cuts(kernel: &Kernel, grid: &Grid, order: &Order, rung: Rung) -> Vec<(Axis, Cut)> {
    let stmts = grid.body.walk();
    let stored =
        stmts.iter().rev().find_map(|stmt| if let Stmt::Store { index, .. } = stmt { Some(index) } else { None });
    let place = |axis: &Axis| {
        let has = |&coord| tilekiln_ir::Affine::of(kernel, coord).axes.contains_key(axis);
        stored.and_then(|index| index.iter().position(has))
    };
    let mut axes = grid.axes.clone();
    axes.sort_by_key(place);
    let dots = DotAxes::of(kernel, grid, order, rung);
    let domains: BTreeSet<Axes> = stmts.iter().map(|stmt| domain(kernel, stmt)).collect();
    // Idle lanes cost little where each place stands for a long row of other work, and idle threads cost much.
    let fills_lanes = |axis: Axis| {
        let tops = || domains.iter().filter(|axes| axes.contains(&axis)).filter_map(|axes| order.top(axes));
        tops().any(|top| top == axis) && tops().all(|top| top == axis || capacity(kernel, top) <= SHORT_ROW)
    };
    let step = |axis: Axis| {
        let bounds = |stmt: &&Stmt| matches!(stmt, Stmt::Let(v) if matches!(kernel.values[*v].op, Op::Start(a) | Op::End(a) if a == axis));
        match () {
            // The span's bounds decide how an inner loop is cut, and results may not depend on the number of threads.
            () if stmts.iter().any(bounds) => u32::MAX,
            () if dots.lanes.contains(&axis) => rung.panel(),
            () if dots.beside.contains_key(&axis) => 1,
            () if dots.inline.contains(&axis) => rung.inline_rows(),
            () if dots.runs.contains(&axis) => rung.runs,
            () if dots.free.contains(&axis) => rung.block.0,
            () if fills_lanes(axis) => 4 * rung.lanes,
            () => 1,
        }
    };
    let cut = |axis: Axis| {
        let capacity = capacity(kernel, axis);
        Cut { length: length(kernel, axis), capacity, step: step(axis).min(capacity) }
    };
    axes.into_iter().map(|axis| (axis, cut(axis))).collect()
}

/// The cycles that the grid takes, as terms of a factor and the sizes that it multiplies.
pub fn work(kernel: &Kernel, grid: &Grid, rung: Rung) -> Vec<(f32, Vec<Size>)> {
    let mut terms = BTreeMap::new();
    count(kernel, &grid.body, &grid.axes, rung, &mut terms);
    terms.into_iter().filter(|term| term.1 > 0.0).map(|(sizes, factor)| (factor, sizes)).collect()
}

fn count(kernel: &Kernel, block: &Block, loops: &[Axis], rung: Rung, terms: &mut BTreeMap<Vec<Size>, f32>) {
    for stmt in &block.stmts {
        let inner = if let Stmt::For { axis, .. } = stmt { &[loops, &[*axis]].concat() } else { loops };
        stmt.blocks().iter().for_each(|block| count(kernel, block, inner, rung, terms));
        let axes: Axes = domain(kernel, stmt);
        let spans =
            |&axis: &Axis| Size::apply(SizeOp::DivCeil, length(kernel, axis), i64::from(capacity(kernel, axis)).into());
        let repeats = loops.iter().filter(|axis| !axes.contains(axis)).map(spans);
        let mut sizes: Vec<Size> = axes.iter().map(|&axis| length(kernel, axis)).chain(repeats).collect();
        sizes.sort();
        let cycles = if let Stmt::Let(value) = stmt { cycles(kernel, *value) } else { 1 };
        *terms.entry(sizes).or_default() += cycles as f32 / if axes.is_empty() { 1.0 } else { rung.lanes as f32 };
    }
}
