//! Dead code: values, carried tiles, results, loops, branches and stores on which nothing observable depends.

use std::collections::{BTreeMap, HashSet};

use tilekiln_ir::{Axis, Block, Coord, ExitKind, Grid, Kernel, Stmt, StoreKind, TensorId, Value};

use crate::overlap::identical;
use crate::uses::{Tensors, defined, escapes, inputs, load, loaded, within};

/// Removes what is dead. `wanted` holds the tensors whose contents matter after the grid.
pub(super) fn prune(kernel: &Kernel, grid: &mut Grid, wanted: &Tensors) {
    drop_overwritten(kernel, &mut grid.body);
    let mut live = Live { kernel, wanted, values: HashSet::new(), loops: HashSet::new(), loaded: Tensors::new() };
    // A loop hands values and stores back to its own start, so one backward sweep may not find everything.
    let mut known = usize::MAX;
    while known != live.values.len() + live.loops.len() {
        known = live.values.len() + live.loops.len();
        live.mark(&grid.body, &[], None);
    }
    live.sweep(&mut grid.body, &[], None);
}

/// Removes each store whose elements a later one in its block writes again before anything can read them.
fn drop_overwritten(kernel: &Kernel, block: &mut Block) {
    // Only the nearest later store is kept for each tensor, which keeps this linear.
    let mut later: BTreeMap<TensorId, Vec<Coord>> = BTreeMap::new();
    block.stmts.reverse();
    block.stmts.retain_mut(|stmt| {
        stmt.blocks_mut().iter_mut().for_each(|inner| drop_overwritten(kernel, inner));
        if let Stmt::Store { kind: StoreKind::Plain, tensor, index, .. } = stmt {
            let next = later.insert(*tensor, index.clone());
            let covers = |next: Vec<Coord>| {
                identical(kernel, index, &next) && kernel.index_shape(index) == kernel.index_shape(&next)
            };
            return !next.is_some_and(covers);
        }
        if escapes(stmt) {
            later.clear();
        }
        for tensor in loaded(kernel, within(stmt)) {
            later.remove(&tensor);
        }
        true
    });
    block.stmts.reverse();
}

/// The innermost loop: its axis, and which of its carried tiles are live.
type Loop<'a> = Option<(Axis, &'a [bool])>;

struct Live<'k> {
    kernel: &'k Kernel,
    wanted: &'k Tensors,
    values: HashSet<Value>,
    loops: HashSet<Axis>,
    loaded: Tensors,
}

impl Live<'_> {
    /// Which of the values that the statement's blocks yield are live.
    fn yields(&self, stmt: &Stmt) -> Vec<bool> {
        let live = |value| self.values.contains(value);
        match stmt {
            Stmt::For { carried, .. } => carried.iter().map(|tile| live(&tile.current) || live(&tile.result)).collect(),
            _ => stmt.results().iter().map(live).collect(),
        }
    }

    fn is_live(&self, stmt: &Stmt, innermost: Option<Axis>) -> bool {
        match stmt {
            Stmt::Let(value) => self.values.contains(value),
            Stmt::Store { tensor, .. } => self.wanted.contains(tensor) || self.loaded.contains(tensor),
            Stmt::Assert { .. } => true,
            Stmt::For { axis, .. } if self.loops.contains(axis) => true,
            Stmt::If { .. } if escapes(stmt) && innermost.is_some_and(|axis| self.loops.contains(&axis)) => true,
            Stmt::For { .. } | Stmt::If { .. } => {
                let mut inside = stmt.blocks().iter().flat_map(|block| &block.stmts);
                self.yields(stmt).contains(&true) || inside.any(|stmt| self.is_live(stmt, None))
            }
        }
    }

    fn mark(&mut self, block: &Block, yields: &[bool], innermost: Loop) {
        let kept = exit_mask(block, yields, innermost);
        self.values.extend(block.exit.values.iter().zip(kept).filter(|(_, kept)| **kept).map(|(value, _)| *value));
        for stmt in block.stmts.iter().rev() {
            if !self.is_live(stmt, innermost.map(|(axis, _)| axis)) {
                continue;
            }
            let yields = if stmt.blocks().is_empty() { Vec::new() } else { self.yields(stmt) };
            if let Stmt::For { axis, carried, body } = stmt {
                self.loops.insert(*axis);
                self.values.extend(self.kernel.axes[*axis].range.operands());
                self.values.extend(carried.iter().zip(&yields).filter(|(_, kept)| **kept).map(|(tile, _)| tile.init));
                self.mark(body, &yields, Some((*axis, &yields)));
            } else {
                stmt.blocks().iter().for_each(|arm| self.mark(arm, &yields, innermost));
                self.values.extend(inputs(self.kernel, stmt));
                self.loaded.extend(defined(stmt).and_then(|value| load(self.kernel, value)).map(|(tensor, _)| tensor));
            }
        }
    }

    fn sweep(&self, block: &mut Block, yields: &[bool], innermost: Loop) {
        let kept = exit_mask(block, yields, innermost);
        keep(&mut block.exit.values, kept);
        block.stmts.retain(|stmt| self.is_live(stmt, innermost.map(|(axis, _)| axis)));
        for stmt in block.stmts.iter_mut().filter(|stmt| !stmt.blocks().is_empty()) {
            let yields = self.yields(stmt);
            match stmt {
                Stmt::For { axis, carried, body } => {
                    keep(carried, &yields);
                    self.sweep(body, &yields, Some((*axis, &yields)));
                }
                Stmt::If { arms, results, .. } => {
                    keep(results, &yields);
                    arms.iter_mut().for_each(|arm| self.sweep(arm, &yields, innermost));
                }
                _ => {}
            }
        }
    }
}

/// Which of the values that leave the block are live.
fn exit_mask<'a>(block: &Block, yields: &'a [bool], innermost: Loop<'a>) -> &'a [bool] {
    match (block.exit.kind, innermost) {
        (ExitKind::Break | ExitKind::Continue, Some((_, carried))) => carried,
        _ => yields,
    }
}

fn keep<T>(items: &mut Vec<T>, kept: &[bool]) {
    let mut kept = kept.iter();
    items.retain(|_| kept.next() == Some(&true));
}
