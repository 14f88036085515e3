//! The grid graph: which grids must run before which, because one writes a tensor that the other touches.

use std::collections::BTreeMap;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef};
use tilekiln_ir::{Grid, Kernel, Op, Stmt, StoreKind, TensorId};

use super::{Site, quote};
use crate::coverage::covered;
use crate::uses::{Tensors, crossed_axes, defined, loaded, stored};

/// How far apart two grids may be and still fuse. Fusing those between them brings them closer.
pub(super) const WINDOW: usize = 64;

/// A grid, with what is known of it.
pub(super) struct Node {
    pub(super) grid: Grid,
    /// Names the grid as it stands. It is 0 from when the grid changes until the next round simplifies it.
    pub(super) version: usize,
    pub(super) reads: Tensors,
    pub(super) writes: Tensors,
    /// Those of `writes` that it writes in full, and those that no earlier grid writes.
    pub(super) covers: Tensors,
    pub(super) firsts: Tensors,
    /// Who may see what it stores to each of `writes`, as the round began.
    pub(super) audiences: BTreeMap<TensorId, Audience>,
    /// The number of its statements.
    pub(super) size: usize,
    /// Whether it only computes elements one by one and stores them.
    pub(super) is_pointwise: bool,
    pub(super) has_dot: bool,
    /// Whether it can fail, which takes one more binding.
    pub(super) has_status: bool,
    /// What the grids that were merged into it cost on long rows, if that has been worked out.
    pub(super) cost_apart: Option<f64>,
}

/// Who may see what a grid stores to a tensor, before another grid overwrites all of it.
#[derive(Clone, Copy, Default)]
pub(super) struct Audience {
    pub(super) grids: usize,
    pub(super) caller: bool,
}

impl Audience {
    /// Whether it is more than so many grids.
    pub(super) fn exceeds(self, grids: usize) -> bool {
        self.caller || self.grids > grids
    }
}

impl Node {
    pub(super) fn new(kernel: &Kernel, grid: Grid) -> Node {
        let stmts = grid.body.walk();
        let is_pointwise = stmts.iter().all(|stmt| match stmt {
            Stmt::Let(value) => {
                let op = &kernel.values[*value].op;
                crossed_axes(op).is_empty() && !matches!(op, Op::Start(_) | Op::End(_))
            }
            Stmt::Store { kind, .. } => *kind == StoreKind::Plain,
            _ => false,
        });
        Node {
            version: 0,
            reads: loaded(kernel, stmts.iter().copied()),
            writes: stored(stmts.iter().copied()),
            covers: covered(kernel, &grid),
            firsts: Tensors::new(),
            audiences: BTreeMap::new(),
            size: stmts.len(),
            is_pointwise,
            has_dot: has_dot(kernel, &grid),
            has_status: stmts.iter().any(|stmt| matches!(stmt, Stmt::Assert { .. })),
            cost_apart: None,
            grid,
        }
    }

    /// Whether it has changed in this round. Only its reads and writes are then known.
    pub(super) fn is_new(&self) -> bool {
        self.version == 0
    }

    pub(super) fn change(&mut self) {
        (self.version, self.cost_apart) = (0, None);
    }

    pub(super) fn feeds(&self, later: &Node) -> bool {
        !self.writes.is_disjoint(&later.reads)
    }

    pub(super) fn bindings(&self) -> usize {
        self.reads.union(&self.writes).count() + usize::from(self.has_status)
    }

    /// The tensors whose contents matter after it.
    pub(super) fn wanted(&self) -> Tensors {
        self.audiences.iter().filter(|(_, audience)| audience.exceeds(0)).map(|(&tensor, _)| tensor).collect()
    }

    /// The same, were it merged with a later grid.
    pub(super) fn wanted_with(&self, later: &Node) -> Tensors {
        let own =
            self.audiences.iter().filter(|(tensor, audience)| audience.exceeds(later.reads.contains(tensor).into()));
        own.map(|(&tensor, _)| tensor).chain(later.wanted()).collect()
    }

    pub(super) fn site(&self, kernel: &Kernel) -> Site {
        let writes = self.writes.iter().map(|&tensor| kernel.interface.tensors[tensor].name.clone()).collect();
        Site { location: self.grid.location.clone(), writes }
    }
}

pub(super) fn has_dot(kernel: &Kernel, grid: &Grid) -> bool {
    grid.body.walk().into_iter().filter_map(defined).any(|value| matches!(kernel.values[value].op, Op::Dot { .. }))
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
            let (between, tensor) = (nodes[edge.source().index()].site(kernel), quote(kernel, *edge.weight()));
            Err(format!("{between} follows the first, and must be done with {tensor} before the second"))
        }
    }
}

/// Puts `merged` in place of the grid at `first` and the one past those that `followers` describes.
pub(super) fn contract(nodes: &mut Vec<Node>, first: usize, followers: &[bool], merged: Node) {
    let old = nodes.drain(first..first + followers.len() + 2).skip(1).zip(followers);
    let (after, before): (Vec<_>, Vec<_>) = old.partition(|(_, follows)| **follows);
    let [before, after] = [before, after].map(|side| side.into_iter().map(|(node, _)| node));
    nodes.splice(first..first, before.chain([merged]).chain(after));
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
