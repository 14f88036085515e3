//! Sums of products become dots, however they are spelled, since targets have their best code for those.

use std::collections::{HashMap, HashSet};

use tilekiln_ir::{BinaryOp, Block, DType, Grid, Kernel, Op, Value};

use crate::uses::{deep_inputs, defined};

/// Rewrites `(a * b).sum(k)` and `x + dot(..)`, leaving their parts for dead code. Returns whether it found any.
pub(super) fn form(kernel: &mut Kernel, grid: &Grid) -> bool {
    let mut uses: HashMap<Value, usize> = HashMap::new();
    for input in grid.body.stmts.iter().flat_map(|stmt| deep_inputs(kernel, stmt)) {
        *uses.entry(input).or_default() += 1;
    }
    form_in(kernel, &grid.body, &uses)
}

fn form_in(kernel: &mut Kernel, block: &Block, uses: &HashMap<Value, usize>) -> bool {
    // A dot from an outer block stays there, or it would run once for each iteration.
    let (mut movable, mut changed) = (HashSet::new(), false);
    for stmt in &block.stmts {
        for inner in stmt.blocks() {
            changed |= form_in(kernel, inner, uses);
        }
        let Some(value) = defined(stmt) else { continue };
        let dot = match kernel.values[value].op {
            Op::Binary(BinaryOp::Add, a, b) => [(a, b), (b, a)]
                .into_iter()
                .find_map(|(term, dot)| movable.contains(&dot).then(|| accumulating(kernel, dot, term))?),
            _ => contraction(kernel, value),
        };
        if let Some(dot) = dot {
            kernel.values[value].op = dot;
            changed = true;
        }
        if uses.get(&value) == Some(&1) && matches!(kernel.values[value].op, Op::Dot { .. }) {
            movable.insert(value);
        }
    }
    changed
}

fn accumulating(kernel: &Kernel, dot: Value, term: Value) -> Option<Op> {
    let Op::Dot { lhs, rhs, ref axes, acc: None, tf32 } = kernel.values[dot].op else { return None };
    let fits = kernel.values[term].axes.is_subset(&kernel.values[dot].axes);
    fits.then(|| Op::Dot { lhs, rhs, axes: axes.clone(), acc: Some(term), tf32 })
}

/// A product whose factors have the same axes is better left to a reduction: nothing in it is reused.
fn contraction(kernel: &Kernel, sum: Value) -> Option<Op> {
    let Op::Reduce { op: BinaryOp::Add, value, ref axes } = kernel.values[sum].op else { return None };
    let Op::Binary(BinaryOp::Mul, lhs, rhs) = kernel.values[value].op else { return None };
    let (left, right) = (&kernel.values[lhs].axes, &kernel.values[rhs].axes);
    let is_dot = matches!(kernel.values[sum].dtype, DType::F32 | DType::F64)
        && !axes.is_empty()
        && axes.is_subset(&(left & right))
        && !left.is_subset(right)
        && !right.is_subset(left);
    is_dot.then(|| Op::Dot { lhs, rhs, axes: axes.clone(), acc: None, tf32: false })
}
