//! Merging two grids into one whose iteration does the producer's work, then the consumer's.

use tilekiln_ir::{Block, Grid, Kernel, Range, Stmt, StoreKind, check_grid};

use super::graph::Node;
use super::unify::{Unified, unify};
use super::{copy, quote, streaming};
use crate::uses::{crossed_axes, defined, escapes, loaded, stored};

/// The merged grid, or why there is none. Nothing between the two grids may have to stay between them.
pub(super) fn merge(kernel: &mut Kernel, nodes: &[Node], producer: usize, consumer: usize) -> Result<Grid, String> {
    let (first, second) = (&nodes[producer], &nodes[consumer]);
    // Rule 11 keeps other iterations away from a plain store's elements, but not from these.
    for (node, other) in [(first, second), (second, first)] {
        for stmt in node.grid.body.walk() {
            if let Stmt::Store { kind: StoreKind::Scatter | StoreKind::Atomic(_), tensor, .. } = stmt
                && (other.reads.contains(tensor) || other.writes.contains(tensor))
            {
                return Err(format!("both grids use {}, which an atomic or a scatter writes", quote(kernel, *tensor)));
            }
        }
    }
    let (first, second, unified) = match unify(kernel, &first.grid, &second.grid) {
        Ok(unified) => (first.grid.clone(), second.grid.clone(), unified),
        Err(reason) => unify_loops(kernel, &first.grid, &second.grid).ok_or(reason)?,
    };
    let checks = kernel.interface.checks.len();
    let mut merged = first;
    merged.body.stmts.extend(copy::copy(kernel, &second.body, &unified).stmts);
    let verdict =
        obeys_rules(kernel, &merged).and_then(|()| streaming::compare(kernel, nodes, [producer, consumer], &merged));
    if verdict.is_err() {
        kernel.interface.checks.truncate(checks);
    }
    verdict?;
    for (own, taken) in unified.axes {
        if kernel.axes[own].kind == kernel.axes[taken].kind {
            kernel.axes[taken].hint = kernel.axes[taken].hint.or(kernel.axes[own].hint);
        }
    }
    Ok(merged)
}

fn obeys_rules(kernel: &Kernel, grid: &Grid) -> Result<(), String> {
    check_grid(kernel, grid).map_err(|broken| format!("as one grid they would break a rule: {}", broken.message))
}

/// Tries again with each grid's outer loops taken as axes of the grid.
fn unify_loops(kernel: &Kernel, producer: &Grid, consumer: &Grid) -> Option<(Grid, Grid, Unified)> {
    let [producers, consumers] = [producer, consumer]
        .map(|grid| Vec::from_iter(std::iter::successors(Some(grid.clone()), |grid| absorb_loop(kernel, grid))));
    let mut pairs = producers.iter().flat_map(|first| consumers.iter().map(move |second| (first, second))).skip(1);
    pairs.find_map(|(first, second)| {
        unify(kernel, first, second).ok().map(|unified| (first.clone(), second.clone(), unified))
    })
}

/// The grid with its last statement's axis added, if that is a loop of independent iterations and what precedes it is
/// cheap and safe to repeat.
fn absorb_loop(kernel: &Kernel, grid: &Grid) -> Option<Grid> {
    let (Stmt::For { axis, carried, body }, before) = grid.body.stmts.split_last()? else { return None };
    let is_cheap = |stmt| defined(stmt).is_some_and(|value| crossed_axes(&kernel.values[value].op).is_empty());
    let is_parallel = carried.is_empty()
        && matches!(kernel.axes[*axis].range, Range::Sizes(..))
        && !body.stmts.iter().any(escapes)
        && before.iter().all(is_cheap)
        && loaded(kernel, before).is_disjoint(&stored(body.walk()));
    let absorbed = is_parallel.then(|| Grid {
        axes: [&grid.axes[..], &[*axis]].concat(),
        body: Block { stmts: [before, &body.stmts].concat(), ..Block::default() },
        location: grid.location.clone(),
    });
    absorbed.filter(|grid| obeys_rules(kernel, grid).is_ok())
}
