//! Common subexpressions among grids: one that repeats an earlier grid into other temps is dropped.
//!
//! Grids that share only a part of their work are merged as siblings, and the simplify pass then shares that part.

use std::collections::{BTreeMap, HashMap};

use tilekiln_ir::{Access, Kernel, Op, TensorId};

use super::extract::extract;
use super::graph::Node;
use super::{Fuser, Outcome};
use crate::uses::{Tensors, defined};

impl Fuser<'_> {
    /// One pass also drops a repeated chain, since each grid's loads are redirected before it is compared.
    pub(super) fn drop_common(&mut self) {
        let mut writers = BTreeMap::<TensorId, usize>::new();
        self.nodes.iter().flat_map(|node| &node.writes).for_each(|&tensor| *writers.entry(tensor).or_default() += 1);
        let (mut versions, mut read, mut aliases) = (BTreeMap::new(), Tensors::new(), BTreeMap::new());
        let (mut nodes, mut known) = (Vec::<Node>::new(), HashMap::<String, (usize, Vec<TensorId>)>::new());
        let is_alone = self.nodes.len() == 1;
        for mut node in std::mem::take(&mut self.nodes) {
            if node.reads.iter().any(|tensor| aliases.contains_key(tensor)) {
                for value in node.grid.body.walk().into_iter().filter_map(defined) {
                    if let Op::Load { tensor, .. } = &mut self.kernel.values[value].op {
                        *tensor = *aliases.get(tensor).unwrap_or(tensor);
                    }
                }
                node = Node::new(self.kernel, node.grid);
            }
            let is_temp = |tensor: &TensorId| self.kernel.interface.tensors[*tensor].access == Access::Temp;
            // Its outputs hold what it stores, and zeros besides, from here to the end.
            let is_function = node.writes.iter().all(|tensor| {
                writers[tensor] == 1
                    && !node.reads.contains(tensor)
                    && (is_temp(tensor) || node.covers.contains(tensor))
            });
            let is_replaceable = node.writes.iter().all(|tensor| is_temp(tensor) && !read.contains(tensor));
            if is_function && !is_alone {
                let (text, outputs) = fingerprint(self.kernel, &node, &versions);
                let (place, originals) = known.entry(text).or_insert((nodes.len(), outputs.clone()));
                if let Some(original) = nodes.get(*place).filter(|_| is_replaceable) {
                    aliases.extend(outputs.into_iter().zip(originals.iter().copied()));
                    let reason = "they compute the same from the same inputs".to_owned();
                    self.decide(Outcome::Common, &[original, &node], reason);
                    continue;
                }
            }
            node.writes.iter().for_each(|&tensor| *versions.entry(tensor).or_default() += 1);
            read.extend(&node.reads);
            nodes.push(node);
        }
        self.nodes = nodes;
    }
}

/// The grid's text without the user's names, and its outputs in the order in which the text has them.
fn fingerprint(kernel: &Kernel, node: &Node, versions: &BTreeMap<TensorId, usize>) -> (String, Vec<TensorId>) {
    let (mut alone, mut tensors) = extract(kernel, &node.grid, &Tensors::new());
    alone.interface.checks.clear();
    alone.axes.values_mut().for_each(|axis| axis.name = "a".into());
    for (data, tensor) in alone.interface.tensors.values_mut().zip(&tensors) {
        let version = versions.get(tensor).unwrap_or(&0);
        data.name = if node.writes.contains(tensor) { "out".into() } else { format!("{tensor}_{version}") };
        // The text gives the type and the shape of a temp.
        data.access = Access::Temp;
    }
    tensors.retain(|tensor| node.writes.contains(tensor));
    (alone.to_string_without_locations(), tensors)
}
