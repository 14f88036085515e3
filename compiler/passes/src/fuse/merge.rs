//! Merging two grids into one whose iteration does the first's work, then the second's.

use tilekiln_ir::{AxisKind, Grid, Kernel, Stmt, StoreKind, check_grid};

use super::extract::extract;
use super::graph::Node;
use super::unify::unify;
use super::{Outcome, copy, cost, cuts, directions, forms, quote, rereads, siblings, streaming};
use crate::uses::Tensors;

/// A merged grid, with what to tell the user.
pub(super) struct Merged {
    pub(super) node: Node,
    pub(super) outcome: Outcome,
    pub(super) reason: String,
}

/// The merged grid, or why there is none. Nothing between the two grids may have to stay between them, and only the
/// `wanted` tensors matter after them.
pub(super) fn merge(kernel: &mut Kernel, first: &Node, second: &Node, wanted: &Tensors) -> Result<Merged, String> {
    for (node, other) in [(first, second), (second, first)] {
        // The deal pass gives these grids workers, each of which would do all of the other grid's work, or wait for it.
        if node.grid.parallel_axes(kernel).len() > node.grid.axes.len() {
            return Err("one of them runs over a range that the kernel computes".into());
        } else if node.writes.iter().any(|&tensor| kernel.interface.is_log(tensor)) {
            return Err("one of them prints".into());
        }
        // Rule 11 keeps other iterations away from a plain store's elements, but not from these.
        for stmt in node.grid.body.walk() {
            if let Stmt::Store { kind: StoreKind::Scatter | StoreKind::Atomic(_), tensor, .. } = stmt
                && (other.reads.contains(tensor) || other.writes.contains(tensor))
            {
                return Err(format!("both use {}, which an atomic or a scatter writes", quote(kernel, *tensor)));
            }
        }
    }
    cost::check_size(first.size + second.size)?;
    let attempt = |kernel: &mut Kernel, grids: [&Grid; 2]| {
        let checks = kernel.interface.checks.len();
        merge_forms(kernel, [first, second], grids, wanted).inspect_err(|_| kernel.interface.checks.truncate(checks))
    };
    attempt(kernel, [&first.grid, &second.grid]).or_else(|reason| {
        if !first.feeds(second) {
            return Err(reason);
        }
        let [firsts, seconds] = [first, second].map(|node| forms::of(kernel, &node.grid));
        let mut pairs = firsts.iter().flat_map(|a| seconds.iter().map(move |b| [a, b])).skip(1);
        pairs.find_map(|grids| attempt(kernel, grids).ok()).ok_or(reason)
    })
}

/// Merges one form of each part.
fn merge_forms(kernel: &mut Kernel, parts: [&Node; 2], grids: [&Grid; 2], wanted: &Tensors) -> Result<Merged, String> {
    let ([first, second], consumer) = (parts, grids[1]);
    let (mut grid, mut unified) = (grids[0].clone(), unify(kernel, grids, first.is_pointwise)?);
    let (outcome, reason) = match first.writes.intersection(&second.reads).next() {
        None => (Outcome::Siblings, siblings::judge(kernel, first, second, &unified)?),
        Some(&tensor) => {
            let outcome = match () {
                () if first.is_pointwise && second.is_pointwise => Outcome::Chain,
                () if first.has_dot => Outcome::Epilogue,
                () => Outcome::Rows,
            };
            (outcome, format!("each iteration reads of {} just what it has stored", quote(kernel, tensor)))
        }
    };
    if first.is_pointwise {
        first.writes.iter().try_for_each(|&tensor| rereads::count(kernel, consumer, tensor).map(drop))?;
        if let Some(recut) = cuts::follow(kernel, &grid, &unified, second.is_pointwise) {
            unified = unify(kernel, [&recut, consumer], false)?;
            grid = recut;
        }
    }
    cuts::check(kernel, consumer, &unified)?;
    let is_heavy = |node: &&Node| !node.grid.axes.is_empty() && cost::per_element(kernel, &node.grid) > cost::SERIAL;
    if grid.axes.is_empty() && parts.iter().any(is_heavy) {
        return Err("one of them runs once, and the other has too much work to give up its parallel iterations".into());
    }

    let mut axes = unified.axes.clone();
    axes.extend(unified.widened.iter().map(|&axis| (axis, cuts::recut(kernel, axis, AxisKind::Whole))));
    grid.body.stmts.extend(copy::body(kernel, &consumer.body, axes, &unified.stored).stmts);
    if directions::turns_rows(kernel, &grid) && !grids.iter().any(|part| directions::turns_rows(kernel, part)) {
        return Err(directions::REASON.into());
    }
    let (alone, _) = extract(kernel, &grid, wanted);
    check_grid(&alone, &alone.grids[0])
        .map_err(|broken| format!("as one grid they would break a rule: {}", broken.message))?;
    let mut node = Node::new(kernel, grid);
    let bindings = (&node.reads | &(&node.writes & wanted)).len() + usize::from(node.has_status);
    cost::check_bindings(bindings, first.bindings().max(second.bindings()))?;
    let recomputes = unified.stored.values().any(|handover| !handover.recipe.is_empty());
    node.cost_apart = streaming::compare(kernel, parts, &alone, recomputes)?;

    for (own, taken) in unified.axes {
        if kernel.axes[own].kind == kernel.axes[taken].kind {
            kernel.axes[taken].hint = kernel.axes[taken].hint.or(kernel.axes[own].hint);
        }
    }
    Ok(Merged { node, outcome, reason })
}
