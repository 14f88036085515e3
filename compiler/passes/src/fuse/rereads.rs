//! How often a grid reads each element of a tensor, and so how often it would compute one in place of loading it.

use std::collections::{HashMap, HashSet};

use tilekiln_ir::{Affine, Axes, Axis, AxisKind, Block, Grid, Kernel, Op, Stmt, TensorId, Value};

use super::cost::SHORT;
use super::quote;
use crate::length_bound;
use crate::uses::{cone, crossed_axes, defined, has, load};

/// What a load counts as if it is a window or lacks an axis round it, and if its positions are themselves loaded.
const REPEATED: f64 = 8.0;
const GATHERED: f64 = 2.0;

/// The estimate. It fails if a dot reads an element more than once, since nothing may slow a dot's inner loop.
pub(super) fn count(kernel: &Kernel, grid: &Grid, tensor: TensorId) -> Result<f64, String> {
    let factors = grid.body.walk().into_iter().filter_map(|stmt| match kernel.values[defined(stmt)?].op {
        Op::Dot { lhs, rhs, .. } => Some([lhs, rhs]),
        _ => None,
    });
    let factors = cone(kernel, factors.flatten(), |value| crossed_axes(&kernel.values[value].op).is_empty());
    let counter = Counter { kernel, grid, tensor, factors: factors.into_iter().collect() };
    let count = counter.block(&grid.body, &grid.axes);
    count.ok_or_else(|| format!("a dot would compute each element of {} many times", quote(kernel, tensor)))
}

struct Counter<'a> {
    kernel: &'a Kernel,
    grid: &'a Grid,
    tensor: TensorId,
    /// The values from which the factors of dots are computed element by element.
    factors: HashSet<Value>,
}

impl Counter<'_> {
    fn block(&self, block: &Block, around: &[Axis]) -> Option<f64> {
        let of = |stmt: &Stmt| match stmt {
            Stmt::Let(value) => self.value(*value, around),
            Stmt::For { axis, body, .. } => self.block(body, &[around, &[*axis]].concat()),
            _ => stmt.blocks().iter().map(|arm| self.block(arm, around)).sum(),
        };
        block.stmts.iter().map(of).sum()
    }

    fn value(&self, value: Value, around: &[Axis]) -> Option<f64> {
        let kernel = self.kernel;
        let Some((_, index)) = load(kernel, value).filter(|(tensor, _)| *tensor == self.tensor) else {
            return Some(0.0);
        };
        let affines: Vec<Affine> = index.iter().map(|&coord| Affine::of(kernel, coord)).collect();
        let mut opaque = affines.iter().flat_map(|affine| affine.opaque.keys());
        let is_gather = opaque.any(|&term| !matches!(kernel.values[term].op, Op::Scalar(_)));
        let is_window = |affine: &Affine| affine.axes.values().filter(|&step| *step == 1.into()).count() > 1;
        let is_indexed = |axis: &Axis| {
            affines.iter().any(|affine| affine.axes.contains_key(axis)) || length_bound(kernel, *axis) == Some(1)
        };
        let is_long = |axis: &&Axis| {
            kernel.axes[**axis].kind == AxisKind::Whole && length_bound(kernel, **axis).is_none_or(|most| most > SHORT)
        };
        if self.factors.contains(&value) {
            let beside: Axes = self.factors.iter().flat_map(|&factor| &kernel.values[factor].axes).copied().collect();
            if !around.iter().chain(beside.iter().filter(is_long)).all(is_indexed) || affines.iter().any(is_window) {
                return None;
            }
        }
        let picks = |axis: &Axis| is_gather && (has(kernel, value, *axis) || kernel.axes[*axis].kind == AxisKind::Each);
        let times = match () {
            () if affines.iter().any(is_window) || !around.iter().all(|axis| is_indexed(axis) || picks(axis)) => {
                REPEATED
            }
            () if is_gather => GATHERED,
            () => 1.0,
        };
        let passes = kernel.values[value].axes.iter().filter(is_long).map(|&axis| self.passes(axis)).max();
        Some(times * f64::from(passes.unwrap_or(1)))
    }

    /// The loops that rolling `axis` takes: one more for each fold along it on which a tile with that axis waits.
    fn passes(&self, axis: Axis) -> u32 {
        let (mut levels, mut deepest) = (HashMap::<Value, u32>::new(), 0);
        for value in self.grid.body.walk().into_iter().filter_map(defined) {
            let op = &self.kernel.values[value].op;
            let before = op.operands().iter().filter_map(|operand| levels.get(operand)).copied().max().unwrap_or(0);
            if has(self.kernel, value, axis) {
                deepest = deepest.max(before);
            }
            levels
                .insert(value, before + u32::from(crossed_axes(op).contains(&axis) && !has(self.kernel, value, axis)));
        }
        deepest + 1
    }
}
