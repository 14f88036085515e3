//! The fuse pass: fewer grids, and fewer values that pass through memory.
//!
//! Two grids are *merged* if one iteration can do the work of both, with what the first stores handed over as a tile.
//! A temp that a pointwise grid fills may instead be *inlined*: computed at each of its loads. Either way the value is
//! still rounded to the tensor's type, a load outside the tensor still gives zero, and every effect happens once. The
//! pass runs before tile sizes are chosen, and serves every target.
//!
//! It works in rounds, in each of which a grid changes at most once. A chain therefore halves each round, and no step
//! looks further than a window of grids or copies more than a bounded grid, so the time is linear in the kernel's size.

mod copy;
mod cost;
mod cuts;
mod dead;
mod decision;
mod directions;
mod extract;
mod forms;
mod graph;
mod inline;
mod merge;
mod repeats;
mod rereads;
mod siblings;
mod streaming;
mod unify;

use std::collections::{BTreeMap, HashMap};

pub use decision::{Decision, Outcome, Site};
use graph::{Node, WINDOW};
use merge::Merged;
use tilekiln_ir::{Kernel, TensorId};

use crate::simplify::simplify;
use crate::temps::zero_late;
use crate::uses::{Tensors, stored};

/// How many earlier grids are tried as siblings.
const NEIGHBOURS: usize = 8;

/// Fuses until nothing more will, simplifying before and after. Returns what it did, then what it left and why.
pub fn fuse(kernel: &mut Kernel) -> Vec<Decision> {
    let names = decision::tell_apart(kernel);
    let spared = stored(kernel.grids.iter().flat_map(|grid| grid.body.walk()));
    let nodes = std::mem::take(&mut kernel.grids).into_iter().map(|grid| Node::new(kernel, grid)).collect();
    let mut fuser = Fuser { kernel, nodes, spared, versions: 0, refusals: HashMap::new(), decisions: Vec::new() };
    fuser.drop_dead();
    fuser.drop_common();
    // Merging repeats no work, so it comes first, but for a pointwise producer and a consumer that is not: inlined, its
    // values need not be held while the consumer's loops run. Siblings come last, since they could block the rest.
    loop {
        fuser.drop_dead();
        let changed = fuser
            .merge_round(|first, second| first.feeds(second) && (second.is_pointwise || !first.is_pointwise))
            || fuser.inline_round()
            || fuser.merge_round(Node::feeds)
            || fuser.merge_round(|first, second| first.grid.axes.len() == second.grid.axes.len());
        if !changed {
            break;
        }
    }
    fuser.explain_the_rest();
    let Fuser { nodes, decisions, .. } = fuser;
    kernel.grids = nodes.into_iter().map(|node| node.grid).collect();
    kernel.interface.tensors.values_mut().zip(names).for_each(|(data, name)| data.name = name);
    simplify(kernel);
    zero_late(kernel);
    decisions
}

/// The kernel's grids are in `nodes` meanwhile.
struct Fuser<'k> {
    kernel: &'k mut Kernel,
    nodes: Vec<Node>,
    /// The tensors whose loads must stay at their positions, where they may yet match a store.
    spared: Tensors,
    /// The latest [`Node::version`].
    versions: usize,
    /// Why two versions do not merge, when so many tensors are wanted of them.
    refusals: HashMap<(usize, usize, usize), String>,
    decisions: Vec<Decision>,
}

impl Fuser<'_> {
    /// Merges each grid with the nearest earlier one that `suits` it and allows that. Returns whether any did.
    fn merge_round(&mut self, suits: impl Fn(&Node, &Node) -> bool) -> bool {
        let (mut nodes, before) = (Vec::new(), self.decisions.len());
        for node in std::mem::take(&mut self.nodes) {
            nodes.push(node);
            let last = nodes.len() - 1;
            for first in (last.saturating_sub(WINDOW)..last).rev() {
                let (a, b) = (&nodes[first], &nodes[last]);
                if a.is_new() || !suits(a, b) || (last - first > NEIGHBOURS && !a.feeds(b)) {
                    continue;
                }
                if let Ok((followers, Merged { node, outcome, reason })) = self.attempt(&nodes[first..]) {
                    self.decide(outcome, &[a, b], reason);
                    graph::contract(&mut nodes, first, &followers, node);
                    break;
                }
            }
        }
        self.nodes = nodes;
        self.decisions.len() > before
    }

    /// Tries to merge the first of `nodes` with the last.
    fn attempt(&mut self, nodes: &[Node]) -> Result<(Vec<bool>, Merged), String> {
        let followers = graph::followers(self.kernel, nodes)?;
        let (first, second) = (&nodes[0], &nodes[nodes.len() - 1]);
        let wanted = first.wanted_with(second);
        let key = (first.version, second.version, wanted.len());
        if let Some(reason) = self.refusals.get(&key) {
            return Err(reason.clone());
        }
        let merged = merge::merge(self.kernel, first, second, &wanted);
        Ok((followers, merged.inspect_err(|reason| _ = self.refusals.insert(key, reason.clone()))?))
    }

    /// Inlines each temp that allows it. Returns whether any did.
    fn inline_round(&mut self) -> bool {
        let (mut nodes, before) = (std::mem::take(&mut self.nodes), self.decisions.len());
        for producer in 0..nodes.len() {
            for tensor in nodes[producer].writes.clone() {
                let Ok(plan) = inline::plan(self.kernel, &nodes[producer..], tensor) else { continue };
                for &consumer in &plan.consumers {
                    let reason =
                        format!("{} costs less to compute at its loads than to store", quote(self.kernel, tensor));
                    self.decide(Outcome::Inlined, &[&nodes[producer], &nodes[producer + consumer]], reason);
                }
                plan.apply(self.kernel, &mut nodes[producer..]);
            }
        }
        self.nodes = nodes;
        self.decisions.len() > before
    }

    /// Says why each grid stays apart from those whose results it reads, and from the one before it.
    fn explain_the_rest(&mut self) {
        let (nodes, mut writers) = (std::mem::take(&mut self.nodes), BTreeMap::<TensorId, usize>::new());
        for (place, node) in nodes.iter().enumerate() {
            let mut sources: BTreeMap<usize, Vec<TensorId>> = BTreeMap::new();
            sources.extend(place.checked_sub(1).map(|previous| (previous, Vec::new())));
            for tensor in &node.reads {
                writers.get(tensor).into_iter().for_each(|&writer| sources.entry(writer).or_default().push(*tensor));
            }
            for (source, tensors) in sources {
                let refusal = (place - source <= WINDOW).then(|| self.attempt(&nodes[source..=place]).err()).flatten();
                let mut reason = refusal.unwrap_or_else(|| format!("they are more than {WINDOW} grids apart"));
                for tensor in tensors {
                    if let Err(Some(why)) = inline::plan(self.kernel, &nodes[source..], tensor) {
                        reason += &format!("; {} is not inlined, because {why}", quote(self.kernel, tensor));
                    }
                }
                self.decide(Outcome::Kept, &[&nodes[source], node], reason);
            }
            writers.extend(node.writes.iter().map(|&tensor| (tensor, place)));
        }
        self.nodes = nodes;
    }

    fn decide(&mut self, outcome: Outcome, nodes: &[&Node], reason: String) {
        let grids = nodes.iter().map(|node| node.site(self.kernel)).collect();
        self.decisions.push(Decision { outcome, grids, reason });
    }
}

/// A tensor's name, for a reason.
fn quote(kernel: &Kernel, tensor: TensorId) -> String {
    format!("`{}`", kernel.interface.tensors[tensor].name)
}
