//! The order of a block's statements once its sinks share loops.
//!
//! A long load happens when a sink uses it, so that sink must run between the same stores as the load did. A store
//! may share a loop with an access that it must precede or follow only if the two meet at equal positions of the
//! loop's axis alone. Statements move no further than these rules and the sharing of loops demand.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use tilekiln_ir::{Axis, Coord, Diagnostic, Kernel, Stmt, StoreKind, TensorId, Value};

use super::{is_long, long_axes, overwritten, sink};
use crate::overlap::{disjoint, identical, in_step};
use crate::uses::{cone, deep_inputs, defined, escapes, has, load, stored, within};

/// Where each value of a block is defined.
pub(super) type Places = HashMap<Value, usize>;

/// One statement of the rolled block. Statements are named by their places in the old one.
pub(super) enum Step {
    /// A statement that has no long axis of its own.
    Keep(usize),
    /// A loop along an axis, for these sinks.
    Loop(Axis, Vec<usize>),
}

pub(super) fn places(stmts: &[Stmt]) -> Places {
    stmts.iter().enumerate().flat_map(|(place, stmt)| stmt.results().into_iter().map(move |v| (v, place))).collect()
}

/// Orders a block. Its long `let`s get no step, since the loops compute them.
pub(super) fn steps(kernel: &Kernel, stmts: &[Stmt], places: &Places) -> Result<Vec<Step>, Diagnostic> {
    let mut plan = Plan { kernel, stmts, nodes: BTreeMap::new() };
    let accesses = plan.follow_values(places)?;
    accesses.values().try_for_each(|accesses| plan.follow_memory(accesses))?;
    let loops = plan.share_loops()?;
    Ok(plan.arrange(&loops))
}

/// A statement that is not a long `let`.
#[derive(Default)]
struct Node {
    /// For a sink, the axes that it may be rolled along, best first.
    axes: Vec<Axis>,
    /// What must run first: each with the axes along which the two may share a loop instead.
    after: BTreeMap<usize, Vec<Axis>>,
    /// Those of `axes` that a long store cannot take, because it overwrites what a later span would load.
    unsafe_axes: Vec<Axis>,
    /// A long load that this statement overwrites, to blame if no order works.
    overwrites: Option<Value>,
}

struct Access<'a> {
    /// The statement that makes it.
    node: usize,
    /// Its place in the program, which for a long load is earlier. `None` is before the block.
    place: Option<usize>,
    index: &'a [Coord],
    store: Option<StoreKind>,
    long_load: Option<Value>,
}

struct Plan<'a> {
    kernel: &'a Kernel,
    stmts: &'a [Stmt],
    nodes: BTreeMap<usize, Node>,
}

impl<'a> Plan<'a> {
    /// Makes the nodes, ordered by values and by control. Returns the accesses to each tensor that the block writes.
    fn follow_values(&mut self, places: &Places) -> Result<BTreeMap<TensorId, Vec<Access<'a>>>, Diagnostic> {
        let (kernel, stmts) = (self.kernel, self.stmts);
        let mut accesses: BTreeMap<_, _> =
            stored(stmts.iter().flat_map(within)).into_iter().map(|t| (t, Vec::new())).collect();
        let (mut barrier, mut effects) = (None, Vec::new());
        for (place, stmt) in stmts.iter().enumerate() {
            if defined(stmt).is_some_and(|value| is_long(kernel, value)) {
                continue;
            }
            let mut node = Node { axes: sink::axes(kernel, stmt)?, ..Node::default() };
            let mut before = Vec::from_iter(barrier);
            let tiles = cone(kernel, deep_inputs(kernel, stmt), |value| {
                before.extend(places.get(&value).filter(|_| !is_long(kernel, value)));
                is_long(kernel, value)
            });
            if escapes(stmt) || within(stmt).any(|stmt| matches!(stmt, Stmt::Assert { .. })) {
                before.append(&mut effects);
                barrier = Some(place);
            } else if defined(stmt).is_none() {
                effects.push(place);
            }
            node.after.extend(before.into_iter().map(|earlier| (earlier, Vec::new())));
            self.nodes.insert(place, node);

            let mut record = |tensor, index, at, store, long_load| {
                if let Some(list) = accesses.get_mut(&tensor) {
                    list.push(Access { node: place, place: at, index, store, long_load });
                }
            };
            for inner in within(stmt) {
                if let Stmt::Store { kind, tensor, index, .. } = inner {
                    record(*tensor, &index[..], Some(place), Some(*kind), None);
                } else if let Some((tensor, index)) = defined(inner).and_then(|value| load(kernel, value)) {
                    record(tensor, index, Some(place), None, None);
                }
            }
            let own: HashSet<Value> = within(stmt).filter_map(defined).collect();
            for tile in tiles.into_iter().filter(|tile| !own.contains(tile)) {
                if let Some((tensor, index)) = load(kernel, tile) {
                    record(tensor, index, places.get(&tile).copied(), None, Some(tile));
                }
            }
        }
        Ok(accesses)
    }

    /// Orders the accesses to one tensor.
    fn follow_memory(&mut self, accesses: &[Access]) -> Result<(), Diagnostic> {
        for store in accesses.iter().filter(|access| access.store.is_some()) {
            for other in accesses.iter().filter(|other| other.place != store.place) {
                let commute = matches!(store.store, Some(StoreKind::Atomic(_))) && store.store == other.store;
                if commute || disjoint(self.kernel, store.index, other.index) {
                    continue;
                }
                let shared = self.shared_axes(store, other);
                let (first, second) = if other.place < store.place { (other, store) } else { (store, other) };
                let node = self.nodes.entry(second.node).or_default();
                node.overwrites = node.overwrites.or(first.long_load);
                if first.node != second.node {
                    node.after.entry(first.node).or_insert_with(|| shared.clone()).retain(|axis| shared.contains(axis));
                } else if let (Stmt::For { .. }, Some(lost)) = (&self.stmts[store.node], first.long_load) {
                    return Err(self.blame(lost));
                } else {
                    node.unsafe_axes.extend(node.axes.iter().filter(|axis| !shared.contains(axis)));
                }
            }
        }
        Ok(())
    }

    /// The axes along which two long stores keep the order of these accesses in one loop.
    fn shared_axes(&self, store: &Access, other: &Access) -> Vec<Axis> {
        let (kernel, reader) = (self.kernel, &self.stmts[other.node]);
        let one_to_one = store.store == Some(StoreKind::Plain) && identical(kernel, store.index, other.index);
        let keeps_order = |&axis: &Axis| {
            let streamed = |tile| has(kernel, tile, axis) && !sink::needed_whole(kernel, reader, axis).contains(&tile);
            (one_to_one || in_step(kernel, store.index, other.index, axis)) && other.long_load.is_none_or(streamed)
        };
        let axes = self.nodes[&store.node].axes.iter().copied().filter(|_| matches!(reader, Stmt::Store { .. }));
        axes.filter(keeps_order).collect()
    }

    fn blame(&self, lost: Value) -> Diagnostic {
        overwritten(self.kernel, lost, long_axes(self.kernel, &self.kernel.values[lost].axes)[0])
    }

    /// Groups the sinks. Stores wait until no reduction can run, so that they end up together.
    fn share_loops(&self) -> Result<Vec<(Axis, Vec<usize>)>, Diagnostic> {
        let (mut waiting, mut loops): (BTreeSet<usize>, _) = (self.nodes.keys().copied().collect(), Vec::new());
        loop {
            let is_ready = |place: usize, waiting: &BTreeSet<usize>| {
                self.nodes[&place].after.keys().all(|earlier| !waiting.contains(earlier))
            };
            let before = waiting.len();
            for place in Vec::from_iter(waiting.iter().copied()) {
                if self.nodes[&place].axes.is_empty() && is_ready(place, &waiting) {
                    waiting.remove(&place);
                }
            }
            if waiting.is_empty() {
                return Ok(loops);
            } else if waiting.len() < before {
                continue;
            }
            let folds = waiting.iter().copied().filter(|&place| defined(&self.stmts[place]).is_some());
            let mut folds: Vec<usize> = folds.filter(|&place| is_ready(place, &waiting)).collect();
            let group = if let Some(axis) = folds.first().map(|first| self.nodes[first].axes[0]) {
                folds.retain(|place| self.nodes[place].axes[0] == axis);
                (axis, folds)
            } else {
                // Only an overwritten long load orders a statement after a later one, or bars an axis.
                let lost = waiting.iter().find_map(|place| self.nodes[place].overwrites);
                self.next_stores(&waiting).ok_or_else(|| self.blame(lost.expect("program order is always possible")))?
            };
            waiting.retain(|place| !group.1.contains(place));
            loops.push(group);
        }
    }

    /// The most long stores that can run now in one loop, along their best axis if possible.
    fn next_stores(&self, waiting: &BTreeSet<usize>) -> Option<(Axis, Vec<usize>)> {
        let stores = waiting.iter().filter(|&&place| matches!(self.stmts[place], Stmt::Store { .. }));
        [1, usize::MAX].into_iter().find_map(|choices| {
            let axes = |place: &usize| {
                let node = &self.nodes[place];
                node.axes.iter().copied().filter(|axis| !node.unsafe_axes.contains(axis)).take(choices)
            };
            let mut tried = BTreeSet::new();
            stores.clone().flat_map(axes).filter(|&axis| tried.insert(axis)).find_map(|axis| {
                let mut group: BTreeSet<usize> =
                    stores.clone().filter(|place| axes(place).any(|a| a == axis)).copied().collect();
                let is_stuck = |place: &usize, group: &BTreeSet<usize>| {
                    let mut open = self.nodes[place].after.iter().filter(|(earlier, _)| waiting.contains(earlier));
                    open.any(|(earlier, shared)| !group.contains(earlier) || !shared.contains(&axis))
                };
                while let Some(stuck) = group.iter().copied().find(|place| is_stuck(place, &group)) {
                    group.remove(&stuck);
                }
                (!group.is_empty()).then(|| (axis, Vec::from_iter(group)))
            })
        })
    }

    /// Goes through the statements in program order, placing before each whatever it must follow.
    fn arrange(&self, loops: &[(Axis, Vec<usize>)]) -> Vec<Step> {
        let loop_of: HashMap<usize, _> =
            loops.iter().flat_map(|group| group.1.iter().map(move |&place| (place, group))).collect();
        let mut stack: Vec<(usize, bool)> = self.nodes.keys().rev().map(|&place| (place, false)).collect();
        let (mut seen, mut steps) = (HashSet::new(), Vec::new());
        while let Some((place, ready)) = stack.pop() {
            let group = loop_of.get(&place);
            let members = group.map_or(vec![place], |group| group.1.clone());
            if ready {
                steps.push(group.map_or(Step::Keep(place), |group| Step::Loop(group.0, members)));
            } else if seen.insert(members[0]) {
                stack.push((place, true));
                let before: BTreeSet<_> = members.iter().flat_map(|member| self.nodes[member].after.keys()).collect();
                stack.extend(before.into_iter().rev().map(|&earlier| (earlier, false)));
            }
        }
        steps
    }
}
