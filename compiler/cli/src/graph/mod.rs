//! A kernel's grids and the tensors between them, as a graph.

mod dot;
mod layout;
mod svg;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
pub use dot::dot;
use serde::Serialize;
pub use svg::svg;
use tilekiln_ir::{Access, Grid, Kernel, Op, Stmt, TensorId};

use crate::parameters;
use crate::rebuild::Form;
use crate::source::Found;

/// Each edge leads to a later node. A tensor has a node for each grid that writes it.
#[derive(Serialize)]
pub struct Graph {
    title: &'static str,
    nodes: Vec<Node>,
    edges: Vec<(usize, usize)>,
}

#[derive(Serialize)]
struct Node {
    kind: Kind,
    label: String,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Grid,
    Parameter,
    Temp,
}

impl Kind {
    /// Its fill and its outline.
    fn colours(self) -> (&'static str, &'static str) {
        match self {
            Kind::Grid => ("#dbe9fb", "#2f6fc0"),
            Kind::Parameter => ("#f1f2f4", "#7c8592"),
            Kind::Temp => ("#fdebcf", "#c27a12"),
        }
    }
}

impl Graph {
    /// The graph as it was written, and after fusion if that changes the number of grids.
    pub fn before_and_after(found: Found<'_>, form: &Form) -> Result<Vec<Graph>> {
        let (written, (fused, _)) = (form.captured(found)?, form.fused(found)?);
        let after = (fused.grids.len() != written.grids.len()).then(|| Graph::of("after fusion", &fused));
        Ok([Graph::of("as written", &written)].into_iter().chain(after).collect())
    }

    fn of(title: &'static str, kernel: &Kernel) -> Graph {
        let (mut graph, mut latest) = (Graph { title, nodes: Vec::new(), edges: Vec::new() }, BTreeMap::new());
        for (number, grid) in kernel.grids.iter().enumerate() {
            let reads = loaded(kernel, grid).into_iter();
            let inputs: Vec<usize> =
                reads.map(|id| *latest.entry(id).or_insert_with(|| graph.tensor(kernel, id))).collect();
            let file = grid.location.file.rsplit('/').next().unwrap_or_default();
            let detail = if grid.location.line > 0 { format!("{file}:{}", grid.location.line) } else { String::new() };
            let node =
                graph.add(Node { kind: Kind::Grid, label: format!("grid {number}{}", folds(kernel, grid)), detail });
            graph.edges.extend(inputs.into_iter().map(|input| (input, node)));
            for id in stored(kernel, grid) {
                let output = graph.tensor(kernel, id);
                graph.edges.push((node, output));
                latest.insert(id, output);
            }
        }
        graph
    }

    fn tensor(&mut self, kernel: &Kernel, id: TensorId) -> usize {
        let data = &kernel.interface.tensors[id];
        let kind = if data.access == Access::Temp { Kind::Temp } else { Kind::Parameter };
        self.add(Node { kind, label: data.name.clone(), detail: parameters::spell_type(&kernel.interface, data) })
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}

fn operations<'a>(kernel: &'a Kernel, grid: &'a Grid) -> impl Iterator<Item = &'a Op> {
    let stmts = grid.body.walk().into_iter();
    stmts.filter_map(|stmt| if let Stmt::Let(value) = stmt { Some(&kernel.values[*value].op) } else { None })
}

/// What sets a grid apart from a pointwise one: `: dot, max`.
fn folds(kernel: &Kernel, grid: &Grid) -> String {
    let names = operations(kernel, grid).filter_map(|op| match op {
        Op::Dot { .. } => Some("dot"),
        Op::Reduce { .. } | Op::Combine { scan: false, .. } => Some("reduce"),
        Op::Scan { .. } | Op::Combine { .. } => Some("scan"),
        _ => None,
    });
    let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
    if names.is_empty() { String::new() } else { format!(": {}", names.join(", ")) }
}

fn loaded(kernel: &Kernel, grid: &Grid) -> BTreeSet<TensorId> {
    let loads =
        operations(kernel, grid).filter_map(|op| if let Op::Load { tensor, .. } = op { Some(*tensor) } else { None });
    loads.filter(|&id| !kernel.interface.is_log(id)).collect()
}

fn stored(kernel: &Kernel, grid: &Grid) -> BTreeSet<TensorId> {
    let stmts = grid.body.walk().into_iter();
    let stores = stmts.filter_map(|stmt| if let Stmt::Store { tensor, .. } = stmt { Some(*tensor) } else { None });
    stores.filter(|&id| !kernel.interface.is_log(id)).collect()
}

/// The names of the tensors that a grid writes.
pub fn written(kernel: &Kernel, grid: &Grid) -> Vec<String> {
    stored(kernel, grid).into_iter().map(|id| kernel.interface.tensors[id].name.clone()).collect()
}
