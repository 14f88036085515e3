//! Inlining a pointwise producer: each load of its temp computes the value from the producer's own inputs.

use std::collections::{BTreeMap, HashSet};

use tilekiln_ir::{
    Access, Affine, Axis, AxisKind, Block, Coord, Grid, Kernel, Op, Range, Stmt, StoreKind, TensorId, Value,
};

use super::graph::Node;
use super::quote;
use crate::edit::{Builder, rewrite};
use crate::ranges::no_more;
use crate::recompute::{guard, inside, recompute};
use crate::uses::{cone, crossed_axes, defined, load, value_axes};

/// The most operations that may be copied in all, where a temp has several loads. It stops a chain of stencils from
/// growing exponentially.
const BUDGET: usize = 64;

/// Whether a grid only computes elements one by one and stores them.
pub(super) fn is_pointwise(kernel: &Kernel, grid: &Grid) -> bool {
    grid.body.stmts.iter().all(|stmt| match stmt {
        Stmt::Let(value) => {
            let op = &kernel.values[*value].op;
            crossed_axes(op).is_empty() && !matches!(op, Op::Start(_) | Op::End(_))
        }
        Stmt::Store { kind, .. } => *kind == StoreKind::Plain,
        _ => false,
    })
}

/// Replaces every load of `tensor` and removes its store, or does nothing. Returns the places of its readers.
///
/// The error gives a reason only if the tensor is a temp with a pointwise producer.
pub(super) fn inline(
    kernel: &mut Kernel,
    nodes: &mut [Node],
    producer: usize,
    tensor: TensorId,
) -> Result<Vec<usize>, Option<String>> {
    if kernel.interface.tensors[tensor].access != Access::Temp || !is_pointwise(kernel, &nodes[producer].grid) {
        return Err(None);
    }
    let writers = nodes.iter().filter(|node| node.writes.contains(&tensor)).count();
    let consumers: Vec<usize> = (0..nodes.len()).filter(|&place| nodes[place].reads.contains(&tensor)).collect();
    let (Some(&first), Some(&last)) = (consumers.first(), consumers.last()) else { return Err(None) };
    let recipe = Recipe::of(kernel, &nodes[producer].grid, tensor).filter(|_| writers == 1 && first > producer);
    let recipe =
        recipe.ok_or("it is not filled by one store at its axes' own positions before it is read".to_owned())?;
    let mut inputs = recipe.values.iter().filter_map(|&value| Some(load(kernel, value)?.0));
    if let Some(input) = inputs.find(|input| nodes[producer..=last].iter().any(|node| node.writes.contains(input))) {
        return Err(Some(format!("its input {} is overwritten meanwhile", quote(kernel, input))));
    }
    let mut loads = 0;
    for grid in consumers.iter().map(|&place| &nodes[place].grid) {
        let stmts = grid.body.walk();
        let factors = stmts.iter().filter_map(|stmt| match kernel.values[defined(stmt)?].op {
            Op::Dot { lhs, rhs, .. } => Some([lhs, rhs]),
            _ => None,
        });
        let factors = cone(kernel, factors.flatten(), |value| crossed_axes(&kernel.values[value].op).is_empty());
        if repeats_in_dot(kernel, &grid.body, &grid.axes, tensor, &factors.into_iter().collect()) {
            return Err(Some("a dot would compute each element of it many times".to_owned()));
        }
        loads += stmts.iter().filter_map(|stmt| load(kernel, defined(stmt)?)).filter(|(t, _)| *t == tensor).count();
    }
    let work = recipe.values.iter().filter(|&&value| !kernel.values[value].op.operands().is_empty()).count();
    if loads > 1 && loads * (work + 1) > BUDGET {
        return Err(Some(format!("that would repeat {work} operations at each of {loads} loads")));
    }

    for &place in &consumers {
        let node = &mut nodes[place];
        rewrite(kernel, &mut node.grid.body, |builder, stmt| recipe.replace(builder, defined(stmt)?));
        node.reads.remove(&tensor);
        node.reads.extend(recipe.values.iter().filter_map(|&value| Some(load(kernel, value)?.0)));
    }
    let node = &mut nodes[producer];
    node.grid.body.stmts.retain(|stmt| !matches!(stmt, Stmt::Store { tensor: stored, .. } if *stored == tensor));
    node.writes.remove(&tensor);
    if node.writes.is_empty() {
        node.grid.body.stmts.clear();
    }
    Ok(consumers)
}

/// Whether a load of `tensor` among `factors` reads some element more than once: because an axis round it or beside it
/// in the dot is missing from its index, or because its index is a window.
fn repeats_in_dot(kernel: &Kernel, block: &Block, around: &[Axis], tensor: TensorId, factors: &HashSet<Value>) -> bool {
    block.stmts.iter().any(|stmt| match stmt {
        Stmt::Let(value) if factors.contains(value) => load(kernel, *value).is_some_and(|(loaded, index)| {
            let affines: Vec<Affine> = index.iter().map(|&coord| Affine::of(kernel, coord)).collect();
            let indexed = |axis: &Axis| affines.iter().any(|affine| affine.axes.contains_key(axis));
            let is_window = |affine: &Affine| affine.axes.values().filter(|&step| *step == 1.into()).count() > 1;
            let may_loop =
                |&axis: &Axis| kernel.axes[axis].kind == AxisKind::Whole && crate::length_bound(kernel, axis).is_none();
            let beside = factors.iter().flat_map(|&factor| &kernel.values[factor].axes).filter(|axis| may_loop(axis));
            loaded == tensor && (!around.iter().chain(beside).all(indexed) || affines.iter().any(is_window))
        }),
        Stmt::For { axis, body, .. } => repeats_in_dot(kernel, body, &[around, &[*axis]].concat(), tensor, factors),
        _ => stmt.blocks().iter().any(|arm| repeats_in_dot(kernel, arm, around, tensor, factors)),
    })
}

/// How one element of a temp is computed.
struct Recipe {
    tensor: TensorId,
    /// The producer's axis for each of the temp's dimensions.
    axes: Vec<Axis>,
    /// Operands first, and the stored value last.
    values: Vec<Value>,
}

impl Recipe {
    fn of(kernel: &Kernel, grid: &Grid, tensor: TensorId) -> Option<Recipe> {
        let mut stores = grid.body.stmts.iter().filter_map(|stmt| match stmt {
            Stmt::Store { tensor: stored, index, value, .. } if *stored == tensor => Some((index, *value)),
            _ => None,
        });
        let ((index, value), None) = (stores.next()?, stores.next()) else { return None };
        let axis = |&coord: &Coord| {
            let affine = Affine::of(kernel, coord);
            let &axis = affine.axes.keys().next()?;
            let is_plain = affine == Affine::of(kernel, Coord::Axis(axis));
            (is_plain && matches!(kernel.axes[axis].range, Range::Sizes(..))).then_some(axis)
        };
        let axes: Vec<Axis> = index.iter().map(axis).collect::<Option<_>>()?;
        let (values, distinct) = (cone(kernel, [value], |_| true), axes.iter().copied().collect::<tilekiln_ir::Axes>());
        let is_whole_story = distinct.len() == axes.len()
            && grid.axes.iter().all(|axis| distinct.contains(axis))
            && kernel.index_shape(index).is_subset(&distinct)
            && values.iter().all(|&value| value_axes(kernel, value).is_subset(&distinct));
        is_whole_story.then_some(Recipe { tensor, axes, values })
    }

    /// The value of a load of the temp: zero where the producer stored nothing, and its fill outside the temp.
    fn replace(&self, builder: &mut Builder, value: Value) -> Option<Value> {
        let Op::Load { tensor, index, fill } = builder.kernel.values[value].op.clone() else { return None };
        if tensor != self.tensor {
            return None;
        }
        let positions: BTreeMap<Axis, Coord> = self.axes.iter().copied().zip(index.iter().copied()).collect();
        let computed = recompute(builder, &self.values, &positions)[self.values.last()?];
        let (mut stored, mut in_temp) = (Vec::new(), Vec::new());
        let extents = builder.kernel.interface.tensors[tensor].shape.clone();
        for ((&axis, coord), extent) in self.axes.iter().zip(index).zip(extents) {
            let (kernel, range) = (&*builder.kernel, builder.kernel.axes[axis].range.clone());
            let covers = |start, end| no_more(kernel, start, &0.into()) && no_more(kernel, &extent, end);
            if !matches!(&range, Range::Sizes(start, end) if covers(start, end)) {
                stored.extend(inside(builder, coord, &range));
            }
            in_temp.extend(inside(builder, coord, &Range::upto(extent)));
        }
        let element = guard(builder, stored, computed, None);
        let element = guard(builder, in_temp, element, fill);
        Some(builder.broadcast(element, &builder.kernel.values[value].axes.clone()))
    }
}
