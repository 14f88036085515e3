//! The grid graph: which grids must run before which, because one writes a tensor that the other touches.

use std::collections::BTreeMap;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef};
use tilekiln_ir::{Grid, Kernel, TensorId};

use super::quote;
use crate::uses::{Tensors, loaded, stored};

/// A grid, with the tensors that it touches.
pub(super) struct Node {
    pub(super) grid: Grid,
    pub(super) reads: Tensors,
    pub(super) writes: Tensors,
}

impl Node {
    pub(super) fn new(kernel: &Kernel, grid: Grid) -> Node {
        let stmts = grid.body.walk();
        Node { reads: loaded(kernel, stmts.iter().copied()), writes: stored(stmts), grid }
    }
}

/// For each grid between the first and the last, whether it must follow the first.
///
/// Fails if one of those must also precede the last, so that the two can never be neighbours.
pub(super) fn followers(kernel: &Kernel, nodes: &[Node]) -> Result<Vec<bool>, String> {
    let (graph, first, last) = (dependences(nodes), NodeIndex::new(0), NodeIndex::new(nodes.len() - 1));
    let (mut follows, mut search) = (vec![false; nodes.len()], Dfs::new(&graph, first));
    while let Some(node) = search.next(&graph) {
        follows[node.index()] = true;
    }
    let mut edges = graph.edges_directed(last, Direction::Incoming);
    match edges.find(|edge| edge.source() != first && follows[edge.source().index()]) {
        None => Ok(follows[1..nodes.len() - 1].to_vec()),
        Some(edge) => {
            let (between, tensor) = (&nodes[edge.source().index()].grid.location, quote(kernel, *edge.weight()));
            Err(format!("the grid at {between} uses {tensor} and must run between the two"))
        }
    }
}

/// Puts `merged` in place of the grid at `first` and the one past those that `followers` describes. Returns its place.
pub(super) fn contract(nodes: &mut Vec<Node>, first: usize, followers: &[bool], merged: Node) -> usize {
    let old = nodes.drain(first..first + followers.len() + 2).skip(1).zip(followers);
    let (after, before): (Vec<_>, Vec<_>) = old.partition(|(_, follows)| **follows);
    let place = first + before.len();
    let [before, after] = [before, after].map(|side| side.into_iter().map(|(node, _)| node));
    nodes.splice(first..first, before.chain([merged]).chain(after));
    place
}

/// Each edge carries a tensor that causes it. Edges that others imply are left out.
fn dependences(nodes: &[Node]) -> DiGraph<(), TensorId> {
    let mut graph = DiGraph::new();
    let (mut writers, mut readers) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for node in nodes {
        let this = graph.add_node(());
        for &tensor in node.reads.union(&node.writes) {
            let mut earlier = Vec::from_iter(writers.get(&tensor).copied());
            if node.writes.contains(&tensor) {
                earlier.extend(readers.remove(&tensor).unwrap_or_default());
                writers.insert(tensor, this);
            } else {
                readers.entry(tensor).or_default().push(this);
            }
            for earlier in earlier {
                graph.add_edge(earlier, this, tensor);
            }
        }
    }
    graph
}
