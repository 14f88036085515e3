//! Folds that use each loaded element many times, as a dot does: distances between pairs, or a sliding window.
//!
//! They are limited by arithmetic and not by memory, so they want a dot's tiles and not a stream's.

use std::collections::{BTreeMap, BTreeSet};

use tilekiln_ir::{Axes, Axis, Coord, Grid, Kernel, Op, Stmt, Value};

use super::cost::domain;
use super::{Order, spread};

/// Each side of the result, where its rows share what its lanes load.
const SIDE: u32 = 64;
/// The lanes where they do not, and then each other side.
const LANES: u32 = 1024;
const FEW: u32 = 4;
/// A folded axis. What the lanes load along it should stay in the level-1 cache.
const DEPTH: u32 = 128;

/// The span of each axis of a grid's folds of that kind, if their results have the lanes.
pub fn spans(kernel: &Kernel, grid: &Grid, order: &Order) -> BTreeMap<Axis, u32> {
    let mut spans = BTreeMap::new();
    for stmt in grid.body.walk() {
        let &Stmt::Let(value) = stmt else { continue };
        let (data, all) = (&kernel.values[value], spread(kernel, &domain(kernel, stmt)));
        let (Op::Reduce { .. } | Op::Combine { .. }) = data.op else { continue };
        let Some(lanes) = order.top(&all).filter(|lanes| data.axes.contains(lanes)) else { continue };
        let Some(loads) = loads(kernel, value) else { continue };
        let slides = |&coord: &Coord| {
            let axes = kernel.index_shape(&[coord]);
            axes.contains(&lanes) && !axes.is_subset(&data.axes)
        };
        let shapes: Vec<Axes> = loads.iter().map(|index| kernel.index_shape(index)).collect();
        let is_reused = |(index, shape): (&&[Coord], &Axes)| !all.is_subset(shape) || index.iter().any(slides);
        if !loads.is_empty() && loads.iter().zip(&shapes).all(is_reused) {
            let kept = &all & &data.axes;
            let shared = shapes.iter().any(|shape| shape.contains(&lanes) && !kept.is_subset(shape));
            let span = |axis: Axis| match () {
                () if !kept.contains(&axis) => DEPTH,
                () if shared => SIDE,
                () if axis == lanes => LANES,
                () => FEW,
            };
            all.iter().for_each(|&axis| _ = spans.entry(axis).or_insert(span(axis)));
        }
    }
    spans
}

/// The indices of the loads that a fold's terms are computed from, unless a term needs another tile that has loops.
fn loads(kernel: &Kernel, fold: Value) -> Option<Vec<&[Coord]>> {
    let (mut open, mut seen, mut loads) = (kernel.values[fold].op.operands(), BTreeSet::new(), Vec::new());
    while let Some(value) = open.pop() {
        let data = &kernel.values[value];
        match &data.op {
            _ if data.axes.is_empty() || !seen.insert(value) => {}
            Op::Load { index, .. } => loads.push(&index[..]),
            Op::Index(_) | Op::Broadcast(..) => open.extend(data.op.operands()),
            op if op.is_arithmetic() => open.extend(op.operands()),
            _ => return None,
        }
    }
    Some(loads)
}
