//! What a grid holds.

use std::collections::BTreeSet;

use tilekiln_ir::{Axes, Block, Coord, ExitKind, Grid, Kernel, Op, Stmt, TensorId, Value};

use super::Factors;
use crate::layout::bit_count;
use crate::target::Target;

/// Every value of a grid, in program order.
pub fn values(grid: &Grid) -> Vec<Value> {
    let defined = |stmt: &Stmt| match stmt {
        Stmt::For { carried, .. } => carried.iter().flat_map(|carried| [carried.current, carried.result]).collect(),
        _ => stmt.results(),
    };
    grid.body.walk().into_iter().flat_map(defined).collect()
}

/// The tensor and the index of each load and store of a grid.
pub fn accesses<'a>(kernel: &'a Kernel, grid: &'a Grid) -> Vec<(TensorId, &'a [Coord])> {
    let access = |stmt: &'a Stmt| match stmt {
        Stmt::Store { tensor, index, .. } => Some((*tensor, &index[..])),
        Stmt::Let(value) if let Op::Load { tensor, index, .. } = &kernel.values[*value].op => {
            Some((*tensor, &index[..]))
        }
        _ => None,
    };
    grid.body.walk().into_iter().filter_map(access).collect()
}

/// The tensors that a grid stores to.
pub fn written(grid: &Grid) -> BTreeSet<TensorId> {
    let tensor = |stmt: &Stmt| if let Stmt::Store { tensor, .. } = stmt { Some(*tensor) } else { None };
    grid.body.walk().into_iter().filter_map(tensor).collect()
}

/// Each read of a value in a statement and in its blocks, other than by an axis' range.
pub fn reads(kernel: &Kernel, stmt: &Stmt) -> Vec<Value> {
    let mut read = stmt.operands();
    read.extend(stmt.results().into_iter().flat_map(|value| kernel.values[value].op.operands()));
    for block in stmt.blocks() {
        read.extend(block.stmts.iter().flat_map(|inner| reads(kernel, inner)).chain(block.exit.values.iter().copied()));
    }
    read
}

/// Whether control may go anywhere but to the next statement.
pub fn may_leave(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Assert { .. }) || stmt.blocks().iter().any(|block| block.exit.kind != ExitKind::Yield)
}

/// The shapes of a grid's values and stores.
pub fn shapes(kernel: &Kernel, grid: &Grid) -> BTreeSet<Axes> {
    let of_values: BTreeSet<&Axes> = values(grid).into_iter().map(|value| &kernel.values[value].axes).collect();
    let stores = grid.body.walk().into_iter().filter_map(|stmt| match stmt {
        Stmt::Store { index, value, .. } => Some(store_shape(kernel, index, *value)),
        _ => None,
    });
    of_values.into_iter().cloned().chain(stores).collect()
}

/// What a grid should use of a rung.
pub fn suited(target: Target, kernel: &Kernel, grid: &Grid) -> Target {
    let mut dots = values(grid).into_iter().filter_map(|value| Factors::of(kernel, value));
    if dots.any(|dot| !dot.is_direct(kernel) && target.mma(dot.dtype, dot.tf32).is_some()) {
        target
    } else {
        target.without_cores()
    }
}

/// The most elements that the results of staged dots have in any one block.
pub fn accumulators(kernel: &Kernel, block: &Block) -> u64 {
    let is_staged = |value: &Value| Factors::of(kernel, *value).is_some_and(|dot| !dot.is_direct(kernel));
    let own = block.stmts.iter().flat_map(Stmt::results).filter(is_staged);
    let own = own.map(|value| 1 << bit_count(kernel, &kernel.values[value].axes).min(32)).sum();
    block.stmts.iter().flat_map(Stmt::blocks).map(|inner| accumulators(kernel, inner)).fold(own, u64::max)
}

/// The axes that a store runs over.
pub fn store_shape(kernel: &Kernel, index: &[Coord], value: Value) -> Axes {
    &kernel.index_shape(index) | &kernel.values[value].axes
}
