//! Dead grids and dead stores, and who sees the stores that are left.

use std::collections::BTreeMap;

use tilekiln_ir::{Access, TensorId};

use super::graph::{Audience, Node};
use super::{Decision, Fuser, Outcome};
use crate::simplify::simplify_grid;
use crate::uses::Tensors;

impl Fuser<'_> {
    /// Goes from the last grid to the first. It simplifies each that has changed or lost a reader, and drops it if
    /// that leaves nothing. Afterwards no node is new, and each knows its audience.
    pub(super) fn drop_dead(&mut self) {
        let (mut audiences, first_decision) = (BTreeMap::<TensorId, Audience>::new(), self.decisions.len());
        for mut node in std::mem::take(&mut self.nodes).into_iter().rev() {
            for &tensor in node.reads.union(&node.writes) {
                let caller = self.kernel.interface.tensors[tensor].access != Access::Temp;
                audiences.entry(tensor).or_insert(Audience { grids: 0, caller });
            }
            let wanted: Tensors = node.writes.iter().copied().filter(|tensor| audiences[tensor].exceeds(0)).collect();
            if node.is_new() || wanted != node.wanted() {
                // An inlined grid is empty already, and has its decision.
                let site = (!node.grid.body.stmts.is_empty()).then(|| node.site(self.kernel));
                simplify_grid(self.kernel, &mut node.grid, &wanted, &self.spared);
                if node.grid.body.stmts.is_empty() {
                    let reason = "neither a later grid nor the caller sees anything that it stores".to_owned();
                    self.decisions.extend(site.map(|site| Decision {
                        outcome: Outcome::Dead,
                        grids: vec![site],
                        reason,
                    }));
                    continue;
                }
                self.versions += 1;
                node =
                    Node { version: self.versions, cost_apart: node.cost_apart, ..Node::new(self.kernel, node.grid) };
            }
            node.audiences = node.writes.iter().map(|tensor| (*tensor, audiences[tensor])).collect();
            audiences.extend(node.covers.iter().map(|&tensor| (tensor, Audience::default())));
            node.reads.iter().for_each(|&tensor| audiences.entry(tensor).or_default().grids += 1);
            self.nodes.push(node);
        }
        self.nodes.reverse();
        self.decisions[first_decision..].reverse();
        let mut written = Tensors::new();
        for node in &mut self.nodes {
            node.firsts = node.writes.iter().copied().filter(|&tensor| written.insert(tensor)).collect();
        }
    }
}
