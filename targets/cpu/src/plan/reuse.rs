//! Folds that use each loaded element many times, as a dot does: distances between pairs, or a sliding window.
//!
//! A stream's tiles would load, and perhaps transpose, one operand again for each row of the other.

use std::collections::{BTreeMap, BTreeSet};

use tilekiln_ir::{Affine, Axes, Axis, AxisKind, Coord, Grid, Kernel, Op, Size, Stmt, Value};

use super::cost::domain;
use super::{Order, spread};

/// Each side of a result whose rows share a load that has the lanes.
const SIDE: u32 = 64;
/// The lanes of any other result.
const LANES: u32 = 1024;
/// Each other side of that.
const FEW: u32 = 4;
/// A folded axis. What the lanes load along it should stay in the level-1 cache.
const DEPTH: u32 = 128;
/// The longest step of a sliding window at which neighbouring vectors still read the same elements.
const LONGEST_SLIDE: u64 = 64;

/// The span of each axis of a grid's folds of that kind, if their results have the lanes.
///
/// Lanes on a whole axis are left alone: to cut that row would compute the fold again in each pass over it.
pub fn spans(kernel: &Kernel, grid: &Grid, order: &Order) -> BTreeMap<Axis, u32> {
    let mut spans = BTreeMap::new();
    for stmt in grid.body.walk() {
        let &Stmt::Let(value) = stmt else { continue };
        let (data, all) = (&kernel.values[value], spread(kernel, &domain(kernel, stmt)));
        let (Op::Reduce { .. } | Op::Combine { .. }) = data.op else { continue };
        let kept = &all & &data.axes;
        let lanes = order.top(&all).filter(|lanes| kept.contains(lanes) && kernel.axes[*lanes].kind == AxisKind::Span);
        let Some((lanes, loads)) = lanes.and_then(|lanes| Some((lanes, loads(kernel, value)?))) else { continue };
        let slides = |&coord: &Coord| {
            let steps = Affine::of(kernel, coord).axes;
            let is_short =
                |axis| steps.get(axis).and_then(Size::as_const).is_some_and(|by| by.unsigned_abs() <= LONGEST_SLIDE);
            steps.contains_key(&lanes) && all.difference(&kept).any(is_short)
        };
        let shapes: Vec<Axes> = loads.iter().map(|index| kernel.index_shape(index)).collect();
        let is_reused = |(index, shape): (&&[Coord], &Axes)| !all.is_subset(shape) || index.iter().any(slides);
        if !loads.is_empty() && loads.iter().zip(&shapes).all(is_reused) {
            let shared = shapes.iter().any(|shape| shape.contains(&lanes) && !kept.is_subset(shape));
            let span = |axis: Axis| match () {
                () if !kept.contains(&axis) => DEPTH,
                () if axis == lanes && shared => SIDE,
                () if axis == lanes => LANES,
                () if shared && shapes.iter().any(|shape| !shape.contains(&axis)) => SIDE,
                () if shared => 1,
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
