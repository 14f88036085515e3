//! Inlining a pointwise producer: each load of its temp computes the value from the producer's own inputs.

use std::collections::{BTreeMap, HashSet};

use tilekiln_ir::{Access, Axis, Coord, Grid, Kernel, Op, Range, Stmt, TensorId, Value};

use super::cost::{self, LOAD, SERIAL, SLACK, STORE};
use super::graph::{Node, WINDOW};
use super::unify::coord_axis;
use super::{directions, quote, rereads};
use crate::edit::{Builder, rewrite};
use crate::ranges::no_more;
use crate::recompute::{guard, inside, recompute};
use crate::uses::{Tensors, cone, defined, load, value_axes};

/// An inlining that is right, and that pays.
pub(super) struct Plan {
    recipe: Recipe,
    inputs: Tensors,
    /// The places of the grids that load the temp, counted from the producer.
    pub(super) consumers: Vec<usize>,
}

/// How to inline what the first of `nodes` stores to `tensor`. The error gives a reason only if that grid is pointwise.
pub(super) fn plan(kernel: &Kernel, nodes: &[Node], tensor: TensorId) -> Result<Plan, Option<String>> {
    let producer = &nodes[0];
    if producer.is_new() || !producer.is_pointwise {
        return Err(None);
    }
    let consumers = consumers(nodes, tensor)?;
    if producer.reads.contains(&tensor) {
        return Err(Some("the first reads it too".into()));
    }
    let is_temp = kernel.interface.tensors[tensor].access == Access::Temp;
    // Where the producer stores nothing, the readers must see zeros.
    let is_alone = producer.covers.contains(&tensor) || (is_temp && producer.firsts.contains(&tensor));
    let recipe = Recipe::of(kernel, &producer.grid, tensor).filter(|_| is_alone);
    let recipe = recipe.ok_or("it is not filled by one store at its axes' own positions".to_owned())?;
    let inputs: Tensors = recipe.values.iter().filter_map(|&value| Some(load(kernel, value)?.0)).collect();
    let mut written = nodes[..=*consumers.last().ok_or(None)?].iter().flat_map(|node| &node.writes);
    if let Some(&input) = written.find(|tensor| inputs.contains(tensor)) {
        return Err(Some(format!("its input {} is overwritten meanwhile", quote(kernel, input))));
    }

    let (work, mut times) = (recipe.work(kernel), 0.0);
    for consumer in consumers.iter().map(|&place| &nodes[place]) {
        times += rereads::count(kernel, &consumer.grid, tensor)?;
        let loads = consumer.grid.body.walk().into_iter().filter_map(|stmt| load(kernel, defined(stmt)?));
        cost::check_size(consumer.size + recipe.values.len() * loads.filter(|load| load.0 == tensor).count())?;
        let added = inputs.difference(&(&consumer.reads | &consumer.writes)).count();
        cost::check_bindings(consumer.bindings() + added - 1, consumer.bindings())?;
        if consumer.grid.parallel_axes(kernel).is_empty() && !producer.grid.axes.is_empty() && work > SERIAL {
            return Err(Some("it is too much work for a grid that runs once".into()));
        } else if directions::would_turn_rows(kernel, &producer.grid, &consumer.grid) {
            return Err(Some(directions::REASON.into()));
        }
    }
    if times * work > SLACK * (work + STORE + times * LOAD) {
        return Err(Some("each element is read several times, and costs more to compute than to load".into()));
    }
    Ok(Plan { recipe, inputs, consumers })
}

/// The places of all the grids that see what the first of `nodes` stores to `tensor`, if they see nothing else there.
fn consumers(nodes: &[Node], tensor: TensorId) -> Result<Vec<usize>, Option<String>> {
    let (audience, mut consumers) = (nodes[0].audiences[&tensor], Vec::new());
    if audience.caller {
        return Err(Some("the caller sees it".into()));
    }
    for (place, node) in nodes.iter().enumerate().skip(1).take(WINDOW) {
        if consumers.len() == audience.grids {
            break;
        } else if node.writes.contains(&tensor) {
            return Err(Some("a later grid updates it".into()));
        } else if node.reads.contains(&tensor) && node.is_new() {
            return Err(None);
        }
        consumers.extend(node.reads.contains(&tensor).then_some(place));
    }
    if consumers.len() < audience.grids {
        return Err(Some(format!("it is read more than {WINDOW} grids later")));
    }
    Ok(consumers)
}

impl Plan {
    /// Replaces every load of the temp, and removes its store.
    pub(super) fn apply(self, kernel: &mut Kernel, nodes: &mut [Node]) {
        let tensor = self.recipe.tensor;
        for &place in &self.consumers {
            let node = &mut nodes[place];
            rewrite(kernel, &mut node.grid.body, |builder, stmt| self.recipe.replace(builder, defined(stmt)?));
            node.reads.remove(&tensor);
            node.reads.extend(&self.inputs);
            node.change();
        }
        let node = &mut nodes[0];
        node.grid.body.stmts.retain(|stmt| !matches!(stmt, Stmt::Store { tensor: stored, .. } if *stored == tensor));
        node.writes.remove(&tensor);
        node.change();
        if node.writes.is_empty() {
            node.grid.body.stmts.clear();
        }
    }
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
        let is_sized = |axis: &Axis| matches!(kernel.axes[*axis].range, Range::Sizes(..));
        let axis = |&coord: &Coord| coord_axis(kernel, coord).filter(is_sized);
        let axes: Vec<Axis> = index.iter().map(axis).collect::<Option<_>>()?;
        let (values, distinct) = (cone(kernel, [value], |_| true), axes.iter().copied().collect::<tilekiln_ir::Axes>());
        let is_whole_story = distinct.len() == axes.len()
            && grid.axes.iter().all(|axis| distinct.contains(axis))
            && kernel.index_shape(index).is_subset(&distinct)
            && values.iter().all(|&value| value_axes(kernel, value).is_subset(&distinct));
        is_whole_story.then_some(Recipe { tensor, axes, values })
    }

    /// The cost of an element. What is the same for all of them is computed once, and so is free.
    fn work(&self, kernel: &Kernel) -> f64 {
        let mut varying = HashSet::new();
        for &value in &self.values {
            let follows = kernel.values[value].op.operands().iter().any(|operand| varying.contains(operand));
            varying.extend((follows || !value_axes(kernel, value).is_empty()).then_some(value));
        }
        let values = self.values.iter().filter(|value| varying.contains(value));
        values.map(|&value| cost::weight(kernel, &Stmt::Let(value))).sum()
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
