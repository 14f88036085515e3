//! Matching a consumer's accesses with a producer's, and so its axes with the producer's.
//!
//! Names and order play no part: two axes match if they stand in the same coordinate with the same step and range.
//! What the consumer loads of the producer's stores must match. Inputs that both load, and then ranges alone, settle
//! the axes that are left.

use std::collections::{BTreeMap, HashMap};

use tilekiln_ir::{Affine, Axes, Axis, AxisKind, Coord, Grid, Kernel, Op, Range, Stmt, StoreKind, TensorId, Value};

use super::graph::has_dot;
use super::quote;
use crate::Roles;
use crate::overlap::disjoint;
use crate::ranges::{no_more, same_size};
use crate::uses::{Tensors, cone, crossed_axes, defined, grid_axes, load, stored, within};

/// How a consumer continues a producer's iteration.
#[derive(Default)]
pub(super) struct Unified {
    /// The producer's axis for each of the consumer's that has one. No two share one.
    pub(super) axes: BTreeMap<Axis, Axis>,
    /// The consumer's grid axes that have none, and become whole: they run along rows that the producer holds.
    pub(super) widened: Axes,
    /// For each load of a tensor that the producer writes, what the producer left there.
    pub(super) stored: HashMap<Value, Handover>,
    /// An input that both load at the same positions.
    pub(super) shared: Option<TensorId>,
}

/// A stored tile, in place of a load.
pub(super) struct Handover {
    pub(super) tile: Value,
    /// For a load at other positions of a row: the row's axis in each such coordinate, and the values to compute again
    /// at those positions, operands first.
    pub(super) rows: Vec<Option<Axis>>,
    pub(super) recipe: Vec<Value>,
}

/// A store's index, and its value if that can be handed over.
type Store<'a> = (&'a [Coord], Option<Value>);

/// `may_recut` says that the producer will take the consumer's cuts.
pub(super) fn unify(kernel: &Kernel, [producer, consumer]: [&Grid; 2], may_recut: bool) -> Result<Unified, String> {
    let mut unifier = Unifier { kernel, producer, consumer, may_recut, unified: Unified::default() };
    unifier.match_stores()?;
    unifier.match_inputs();
    unifier.match_ranges();
    let (mut unified, name) = (unifier.unified, |axis: &Axis| &kernel.axes[*axis].name);
    unified.widened.retain(|axis| consumer.axes.contains(axis) && !unified.axes.contains_key(axis));
    let own = consumer.axes.iter().find(|axis| !unified.axes.contains_key(axis) && !unified.widened.contains(axis));
    let other = producer.axes.iter().find(|axis| !unified.axes.values().any(|taken| taken == *axis));
    match (own, other) {
        (None, None) => Ok(unified),
        _ if unified.stored.is_empty() => Err("they are independent, and run over different ranges".into()),
        (Some(axis), _) => Err(format!("the first would run again for each span of `{}`", name(axis))),
        (_, Some(axis)) => Err(format!("the second would run again for each span of `{}`", name(axis))),
    }
}

struct Unifier<'a> {
    kernel: &'a Kernel,
    producer: &'a Grid,
    consumer: &'a Grid,
    may_recut: bool,
    unified: Unified,
}

impl Unifier<'_> {
    fn match_stores(&mut self) -> Result<(), String> {
        let kernel = self.kernel;
        // The last store comes first. Only one outside every loop and branch has a value to hand over.
        let mut stores: BTreeMap<TensorId, Vec<Store>> = BTreeMap::new();
        for outer in self.producer.body.stmts.iter().rev() {
            for stmt in Vec::from_iter(within(outer)).into_iter().rev() {
                if let Stmt::Store { kind, tensor, index, value, .. } = stmt {
                    let handed = (*kind == StoreKind::Plain && outer.blocks().is_empty()).then_some(*value);
                    stores.entry(*tensor).or_default().push((&index[..], handed));
                }
            }
        }
        let mut unmatched = Vec::new();
        for (value, tensor, index) in loads(kernel, self.consumer) {
            let Some(stores) = stores.get(&tensor) else { continue };
            let refusal = self.match_exactly(value, tensor, index, stores).err();
            unmatched.extend(refusal.map(|reason| (value, tensor, index, reason)));
        }
        let written = &stored(self.consumer.body.walk()) | &stores.keys().copied().collect();
        for (value, tensor, index, reason) in unmatched {
            self.match_rows(value, tensor, index, &stores[&tensor], &written).ok_or(reason)?;
        }
        Ok(())
    }

    /// Matches a load of just the elements that one store wrote.
    fn match_exactly(
        &mut self,
        value: Value,
        tensor: TensorId,
        index: &[Coord],
        stores: &[Store],
    ) -> Result<(), String> {
        let (kernel, name) = (self.kernel, quote(self.kernel, tensor));
        let matched = stores.iter().enumerate().find_map(|(place, (stored, handed))| {
            Some((extend(kernel, self.unified.axes.clone(), index, stored)?, place, *handed))
        });
        let (axes, place, handed) =
            matched.ok_or_else(|| format!("the second does not read {name} at just the spans stored"))?;
        let is_last = stores[..place].iter().all(|(later, _)| disjoint(kernel, later, stores[place].0));
        let tile = handed.filter(|_| is_last);
        let tile =
            tile.ok_or_else(|| format!("{name} is not written by one plain store outside loops and branches"))?;
        if let Some(own) = axes.keys().find(|&&own| is_loop(kernel, self.consumer, own)) {
            return Err(format!("the second reads {name} along `{}` in a loop", kernel.axes[*own].name));
        }
        self.unified.axes = axes;
        self.unified.stored.insert(value, Handover { tile, rows: Vec::new(), recipe: Vec::new() });
        Ok(())
    }

    /// Matches a load at any positions of a row that the producer holds whole, if the row can be computed again there.
    fn match_rows(
        &mut self,
        value: Value,
        tensor: TensorId,
        index: &[Coord],
        stores: &[Store],
        written: &Tensors,
    ) -> Option<()> {
        let (kernel, &[(stored, Some(tile))]) = (self.kernel, stores) else { return None };
        let is_whole = |axis: &Axis| kernel.axes[*axis].kind == AxisKind::Whole;
        let will_be_whole =
            |axis: &Axis| self.may_recut && self.unified.axes.iter().any(|(own, taken)| taken == axis && is_whole(own));
        let row = |(&coord, extent)| {
            let axis = coord_axis(kernel, coord).filter(|axis| is_whole(axis) || will_be_whole(axis))?;
            let Range::Sizes(start, end) = &kernel.axes[axis].range else { return None };
            let is_alone = stored.iter().filter(|&&other| kernel.index_shape(&[other]).contains(&axis)).count() == 1;
            (is_alone && no_more(kernel, start, &0.into()) && no_more(kernel, extent, end)).then_some(axis)
        };
        let rows: Vec<Option<Axis>> = stored.iter().zip(&kernel.interface.tensors[tensor].shape).map(row).collect();
        let part = |coords: &[Coord], along: bool| -> Vec<Coord> {
            coords.iter().zip(&rows).filter(|(_, row)| row.is_some() == along).map(|(&coord, _)| coord).collect()
        };
        let axes = extend(kernel, self.unified.axes.clone(), &part(index, false), &part(stored, false))?;
        let along: Axes = rows.iter().flatten().copied().collect();
        let recipe = cone(kernel, [tile], |value| !kernel.values[value].axes.is_disjoint(&along));
        let is_repeatable = |&value: &Value| match &kernel.values[value].op {
            Op::Load { tensor, .. } => !written.contains(tensor),
            op => *op != Op::Argument && crossed_axes(op).is_empty(),
        };
        if !recipe.iter().all(is_repeatable) || axes.keys().any(|&own| is_loop(kernel, self.consumer, own)) {
            return None;
        }
        let walked = part(index, true).into_iter().flat_map(|coord| Affine::of(kernel, coord).axes.into_keys());
        self.unified.widened.extend(walked);
        self.unified.axes = axes;
        self.unified.stored.insert(value, Handover { tile, rows, recipe });
        Some(())
    }

    /// Matches the loads of tensors that both only read, so that each becomes one load.
    fn match_inputs(&mut self) {
        let (kernel, producer, consumer) = (self.kernel, self.producer, self.consumer);
        let theirs: Vec<_> = loads(kernel, producer).collect();
        for (value, tensor, index) in loads(kernel, consumer) {
            if self.unified.stored.contains_key(&value) {
                continue;
            }
            let matched = theirs.iter().filter(|other| other.1 == tensor).find_map(|&(_, _, other)| {
                let mut axes = extend(kernel, self.unified.axes.clone(), index, other)?;
                // A loop keeps its own axis, and reads what the other grid's loop or row has read.
                axes.retain(|&own, &mut taken| {
                    let is_looped = is_loop(kernel, consumer, own) || is_loop(kernel, producer, taken);
                    !is_looped || consumer.axes.contains(&own) || producer.axes.contains(&taken)
                });
                // A grid's spans may join a row that the producer has just read, and that is still in the cache.
                let joins_row = |taken: &Axis| {
                    !self.unified.stored.is_empty()
                        && !producer.axes.is_empty()
                        && Roles::contiguous(kernel, other).contains(taken)
                };
                let fits = |(own, taken): (&Axis, &Axis)| match (kernel.axes[*own].kind, kernel.axes[*taken].kind) {
                    _ if self.unified.axes.contains_key(own) => true,
                    (AxisKind::Whole, AxisKind::Whole) => true,
                    (_, AxisKind::Whole) => consumer.axes.contains(own) && joins_row(taken),
                    _ => consumer.axes.contains(own) && producer.axes.contains(taken),
                };
                axes.iter().all(fits).then_some(axes)
            });
            if let Some(axes) = matched {
                self.unified.axes = axes;
                self.unified.shared =
                    self.unified.shared.or(Some(tensor).filter(|_| !kernel.index_shape(index).is_empty()));
            }
        }
    }

    /// Pairs the axes that are left by their ranges. Whole axes stay apart near a dot, which sizes its own.
    fn match_ranges(&mut self) {
        let kernel = self.kernel;
        let has_dot = has_dot(kernel, self.producer) || has_dot(kernel, self.consumer);
        let [theirs, ours] = [self.producer, self.consumer].map(|grid| {
            let wholes = grid_axes(kernel, grid).into_iter().filter(|&axis| kernel.axes[axis].kind == AxisKind::Whole);
            Vec::from_iter(grid.axes.iter().copied().chain(wholes.filter(|_| !has_dot)))
        });
        for own in ours {
            let axes = &mut self.unified.axes;
            let suits = |&&taken: &&Axis| {
                kernel.axes[own].kind == kernel.axes[taken].kind
                    && same_range(kernel, own, taken)
                    && axes.iter().all(|(&a, &b)| a != own && b != taken)
            };
            if let Some(&taken) = theirs.iter().find(suits) {
                axes.insert(own, taken);
            }
        }
    }
}

fn loads<'a>(kernel: &'a Kernel, grid: &'a Grid) -> impl Iterator<Item = (Value, TensorId, &'a [Coord])> {
    let values = grid.body.walk().into_iter().filter_map(defined);
    values.filter_map(|value| load(kernel, value).map(|(tensor, index)| (value, tensor, index)))
}

fn is_loop(kernel: &Kernel, grid: &Grid, axis: Axis) -> bool {
    kernel.axes[axis].kind != AxisKind::Whole && !grid.axes.contains(&axis)
}

/// The axis whose own positions a coordinate takes, however it is spelled.
pub(super) fn coord_axis(kernel: &Kernel, coord: Coord) -> Option<Axis> {
    let affine = Affine::of(kernel, coord);
    affine.axes.keys().copied().next().filter(|&axis| affine == Affine::of(kernel, Coord::Axis(axis)))
}

/// Whether two axes have one range, which is known at launch.
pub(super) fn same_range(kernel: &Kernel, a: Axis, b: Axis) -> bool {
    match (&kernel.axes[a].range, &kernel.axes[b].range) {
        (Range::Sizes(a, b), Range::Sizes(c, d)) => same_size(kernel, a, c) && same_size(kernel, b, d),
        _ => false,
    }
}

/// Adds to `axes` the pairs that make the two indices equal, if there are such.
fn extend(
    kernel: &Kernel,
    mut axes: BTreeMap<Axis, Axis>,
    load: &[Coord],
    store: &[Coord],
) -> Option<BTreeMap<Axis, Axis>> {
    // The grids share no values, so of the terms that are not affine only parameters can be compared.
    let parameters = |affine: &Affine| -> Option<BTreeMap<_, _>> {
        let parameter = |value: Value| if let Op::Scalar(id) = kernel.values[value].op { Some(id) } else { None };
        affine.opaque.iter().map(|(&value, step)| Some((parameter(value)?, step.clone()))).collect()
    };
    for (&load, &store) in load.iter().zip(store) {
        let (load, mut store) = (Affine::of(kernel, load), Affine::of(kernel, store));
        if !same_size(kernel, &load.constant, &store.constant) || parameters(&load)? != parameters(&store)? {
            return None;
        }
        for (own, step) in load.axes {
            let free = |taken: Axis| axes.iter().all(|(&a, &b)| (a == own) == (b == taken));
            let (&taken, _) = store.axes.iter().find(|&(&taken, other)| {
                same_size(kernel, &step, other) && same_range(kernel, own, taken) && free(taken)
            })?;
            store.axes.remove(&taken);
            axes.insert(own, taken);
        }
        if !store.axes.is_empty() {
            return None;
        }
    }
    Some(axes)
}
