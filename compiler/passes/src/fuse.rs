//! The fuse pass: fewer grids, and fewer values that pass through memory.
//!
//! A grid that reads what an earlier one stored is *merged* with it if it reads exactly the spans stored, so that the
//! value can be handed over as a tile. A temp that a pointwise grid fills is instead *inlined*: computed at each of its
//! loads. Either way the value is still rounded to the tensor's type, a load outside the tensor still gives zero, and
//! every effect happens once. The pass runs before tile sizes are chosen, and serves every target.

mod copy;
mod graph;
mod inline;
mod merge;
mod streaming;
mod unify;

use std::collections::BTreeMap;
use std::fmt;

use tilekiln_ir::{Kernel, Location, TensorId};

use crate::simplify::{simplify, simplify_sparing};
use crate::uses::stored;
use graph::Node;

/// What became of one tensor that one grid writes and a later one reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// The tensor's name.
    pub tensor: String,
    /// Where the user wrote the grid that writes it, or the first part of that grid if it has been merged.
    pub producer: Location,
    /// The same for the grid that reads it.
    pub consumer: Location,
    /// What was done.
    pub outcome: Outcome,
    /// Why, in the user's names.
    pub reason: String,
}

/// What the fuse pass did with two grids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// They became one.
    Merged,
    /// The reader computes the value itself.
    Inlined,
    /// The value passes through memory.
    Kept,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Decision { tensor, producer, consumer, outcome, reason } = self;
        let outcome = match outcome {
            Outcome::Merged => "merged",
            Outcome::Inlined => "inlined",
            Outcome::Kept => "kept in memory",
        };
        write!(f, "`{tensor}`, from {producer} to {consumer}: {outcome}, because {reason}")
    }
}

/// Fuses until nothing more will, simplifying before and after. Returns what it did, then what it left and why.
pub fn fuse(kernel: &mut Kernel) -> Vec<Decision> {
    let mut decisions = Vec::new();
    // Merging comes first, since it repeats no work, but for pointwise producers: inlined, their values need not be
    // held while the consumer's loops run.
    let mut merge_pointwise = false;
    let written = stored(kernel.grids.iter().flat_map(|grid| grid.body.walk()));
    loop {
        simplify_sparing(kernel, &written);
        let nodes = std::mem::take(&mut kernel.grids).into_iter().map(|grid| Node::new(kernel, grid)).collect();
        let done = decisions.len();
        let mut fuser = Fuser { kernel, nodes, decisions: &mut decisions };
        let mut kept = fuser.merge_all(merge_pointwise);
        let not_inlined = if fuser.decisions.len() == done { fuser.inline_all() } else { BTreeMap::new() };
        kernel.grids = fuser.nodes.into_iter().map(|node| node.grid).collect();
        if decisions.len() == done && std::mem::replace(&mut merge_pointwise, true) {
            for (tensor, decision) in &mut kept {
                decision
                    .reason
                    .extend(not_inlined.get(tensor).map(|why| format!("; it is not inlined, because {why}")));
            }
            decisions.extend(kept.into_iter().map(|(_, decision)| decision));
            simplify(kernel);
            crate::temps::zero_late(kernel);
            return decisions;
        }
    }
}

/// The kernel's grids are in `nodes` meanwhile.
struct Fuser<'k> {
    kernel: &'k mut Kernel,
    nodes: Vec<Node>,
    decisions: &'k mut Vec<Decision>,
}

impl Fuser<'_> {
    /// Tries each grid with the last writer of each tensor that it reads. Returns the refusals.
    fn merge_all(&mut self, merge_pointwise: bool) -> Vec<(TensorId, Decision)> {
        let (mut kept, mut consumer) = (Vec::new(), 0);
        'grids: while consumer < self.nodes.len() {
            for tensor in self.nodes[consumer].reads.clone() {
                let writer = self.nodes[..consumer].iter().rposition(|node| node.writes.contains(&tensor));
                let Some(producer) = writer else { continue };
                if !merge_pointwise && inline::is_pointwise(self.kernel, &self.nodes[producer].grid) {
                    continue;
                }
                let merged = graph::followers(self.kernel, &self.nodes[producer..=consumer])
                    .and_then(|followers| Ok((followers, merge::merge(self.kernel, &self.nodes, producer, consumer)?)));
                match merged {
                    Err(reason) => kept.push((tensor, self.decide(tensor, producer, consumer, Outcome::Kept, reason))),
                    Ok((followers, grid)) => {
                        let reason = "the second grid reads just the spans that the first stores".to_owned();
                        self.decisions.push(self.decide(tensor, producer, consumer, Outcome::Merged, reason));
                        consumer = graph::contract(&mut self.nodes, producer, &followers, Node::new(self.kernel, grid));
                        continue 'grids;
                    }
                }
            }
            consumer += 1;
        }
        kept
    }

    /// Goes from the last grid to the first, so that each link of a chain is copied once. Returns the refusals.
    fn inline_all(&mut self) -> BTreeMap<TensorId, String> {
        let mut refusals = BTreeMap::new();
        for producer in (0..self.nodes.len()).rev() {
            for tensor in self.nodes[producer].writes.clone() {
                match inline::inline(self.kernel, &mut self.nodes, producer, tensor) {
                    Err(reason) => refusals.extend(reason.map(|reason| (tensor, reason))),
                    Ok(consumers) => {
                        for consumer in consumers {
                            let reason = "the first grid is pointwise".to_owned();
                            self.decisions.push(self.decide(tensor, producer, consumer, Outcome::Inlined, reason));
                        }
                    }
                }
            }
            if self.nodes[producer].grid.body.stmts.is_empty() {
                self.nodes.remove(producer);
            }
        }
        refusals
    }

    fn decide(&self, tensor: TensorId, producer: usize, consumer: usize, outcome: Outcome, reason: String) -> Decision {
        let [producer, consumer] = [producer, consumer].map(|place| self.nodes[place].grid.location.clone());
        Decision { tensor: self.kernel.interface.tensors[tensor].name.clone(), producer, consumer, outcome, reason }
    }
}

/// A tensor's name, for a reason.
fn quote(kernel: &Kernel, tensor: TensorId) -> String {
    format!("`{}`", kernel.interface.tensors[tensor].name)
}
