//! Gathers without a gather: the source is computed again at the gathered index.
//!
//! A load from a tensor that the grid writes is not moved to other positions where that can be avoided, since rule 11
//! of the semantics is what lets a target run lanes in any order.

use std::collections::HashSet;

use tilekiln_ir::{
    Axes, Axis, AxisKind, BinaryOp, CompareOp, Coord, DType, Diagnostic, Grid, Kernel, Op, Range, Stmt, Value,
};

use crate::edit::{Builder, rewrite};
use crate::recompute::{guard, inside, position, recompute, survives_narrowing};
use crate::uses::{Tensors, cone, crossed_axes, defined, has, load, stored, within};

/// The most operations that a source may take and still count as cheap.
const CHEAP: usize = 12;

/// Replaces the gathers whose source is index arithmetic or one load, unless that is from a tensor in `spared`.
/// Returns whether there were any.
pub(crate) fn replace_cheap(kernel: &mut Kernel, grid: &mut Grid, spared: &Tensors) -> bool {
    let (written, mut changed) = (stored(grid.body.walk()), false);
    rewrite(kernel, &mut grid.body, |builder, stmt| {
        let gather = Gather::of(builder.kernel, stmt)?;
        let (kernel, source) = (&*builder.kernel, gather.source(builder.kernel, CHEAP + 1));
        let cheap = |&value: &Value| match &kernel.values[value].op {
            Op::Load { tensor, .. } => !written.contains(tensor) && !spared.contains(tensor),
            Op::Index(_) | Op::Broadcast(..) | Op::Cast(_) | Op::Bitcast(_) => true,
            op => op.is_arithmetic() && !kernel.values[value].dtype.is_float(),
        };
        let loads = source.iter().filter(|&&value| load(kernel, value).is_some()).count();
        (source.len() <= CHEAP && loads <= 1 && source.iter().all(cheap)).then(|| {
            changed = true;
            gather.recomputed(builder, &source)
        })
    });
    changed
}

/// Replaces every gather along a long axis. No loop or branch may define a tile with such an axis.
pub(crate) fn replace_long(kernel: &mut Kernel, grid: &mut Grid) -> Result<(), Diagnostic> {
    let written = stored(grid.body.walk());
    let (mut loads, mut stale, mut result) = (Vec::new(), HashSet::new(), Ok(()));
    rewrite(kernel, &mut grid.body, |builder, stmt| {
        let is_written = |kernel: &Kernel, value| load(kernel, value).is_some_and(|(t, _)| written.contains(&t));
        loads.extend(defined(stmt).filter(|&value| is_written(builder.kernel, value)));
        if matches!(stmt, Stmt::Store { .. } | Stmt::For { .. }) {
            let now = stored(within(stmt));
            stale.extend(
                loads.extract_if(.., |value| load(builder.kernel, *value).is_some_and(|(t, _)| now.contains(&t))),
            );
        }
        let kernel = &*builder.kernel;
        let gather = Gather::of(kernel, stmt).filter(|gather| kernel.axes[gather.axis].kind == AxisKind::Long)?;
        let source = gather.source(kernel, usize::MAX);
        // An operation that runs over one of these would confuse it with the index's own.
        let taken = &kernel.values[gather.index].axes | &Axes::from([gather.axis]);
        let movable = source.iter().all(|&value| crossed_axes(&kernel.values[value].op).is_disjoint(&taken));
        let reads_written = source.iter().any(|&value| is_written(kernel, value));
        let first = builder.stmts.len();
        let replacement = if movable && !reads_written {
            gather.recomputed(builder, &source)
        } else if !has(kernel, gather.index, gather.axis) {
            gather.searched(builder, gather.value, gather.axis)
        } else if let Some(&lost) = source.iter().find(|&value| stale.contains(value)) {
            result = Err(crate::roll::overwritten(kernel, lost, gather.axis));
            return None;
        } else if movable {
            gather.recomputed(builder, &source)
        } else {
            let twin = builder.kernel.axes.push(builder.kernel.axes[gather.axis].clone());
            let copies = recompute(builder, &source, &[(gather.axis, Coord::Axis(twin))].into());
            gather.searched(builder, copies[&gather.value], twin)
        };
        loads.extend(builder.stmts[first..].iter().filter_map(defined).filter(|&new| is_written(builder.kernel, new)));
        Some(replacement)
    });
    result
}

struct Gather {
    result: Value,
    value: Value,
    axis: Axis,
    index: Value,
}

impl Gather {
    fn of(kernel: &Kernel, stmt: &Stmt) -> Option<Gather> {
        let result = defined(stmt)?;
        let Op::Gather { value, axis, index } = kernel.values[result].op else { return None };
        Some(Gather { result, value, axis, index })
    }

    /// Up to `limit` of the values that vary along the axis and make up the source, operands first.
    fn source(&self, kernel: &Kernel, mut limit: usize) -> Vec<Value> {
        cone(kernel, [self.value], |value| {
            let follow = limit > 0 && has(kernel, value, self.axis);
            limit -= usize::from(follow);
            follow
        })
    }

    fn recomputed(&self, builder: &mut Builder, source: &[Value]) -> Value {
        let coord = Coord::Value(self.index);
        let copy = recompute(builder, source, &[(self.axis, coord)].into())[&self.value];
        let range = builder.kernel.axes[self.axis].range.clone();
        let tests = if self.is_zero_outside(builder.kernel) { Vec::new() } else { inside(builder, coord, &range) };
        let guarded = guard(builder, tests, copy, None);
        builder.broadcast(guarded, &builder.kernel.values[self.result].axes.clone())
    }

    /// Whether the source is a load that leaves its tensor just where the axis ends.
    fn is_zero_outside(&self, kernel: &Kernel) -> bool {
        let mut value = self.value;
        while let Op::Cast(inner) | Op::Bitcast(inner) = kernel.values[value].op {
            value = inner;
        }
        let Op::Load { tensor, index, fill: None } = &kernel.values[value].op else { return false };
        index.iter().zip(&kernel.interface.tensors[*tensor].shape).any(|(&coord, extent)| {
            coord == Coord::Axis(self.axis) && kernel.axes[self.axis].range == Range::upto(extent.clone())
        })
    }

    /// The gather as a reduction over `axis` that keeps the bits of the one lane whose position matches.
    fn searched(&self, builder: &mut Builder, value: Value, axis: Axis) -> Value {
        let dtype = builder.dtype(value);
        let unsigned = [DType::U16, DType::U32, DType::U64].into_iter().find(|bits| bits.bits() == dtype.bits());
        let unsigned = unsigned.filter(|_| dtype.is_float());
        let bits = unsigned.map_or(value, |unsigned| builder.add(unsigned, Op::Bitcast(value)));
        let [here, wanted] = [Coord::Axis(axis), Coord::Value(self.index)].map(|coord| position(builder, coord));
        let mut tests = survives_narrowing(builder, Coord::Value(self.index), wanted);
        tests.push(builder.add(DType::Bool, Op::Compare(CompareOp::Eq, here, wanted)));
        let kept = guard(builder, tests, bits, None);
        let found = builder.add_like(kept, Op::Reduce { op: BinaryOp::Or, value: kept, axes: [axis].into() });
        if unsigned.is_some() { builder.add(dtype, Op::Bitcast(found)) } else { found }
    }
}
