//! Chooses the axis along which each loop's vector lanes lie.
//!
//! There is one order of preference for a whole grid, and each loop and each stored tile puts its lanes on the first
//! of its axes in that order. A loop's operands have no axis that it lacks, so they always agree with it. Only tensors
//! can disagree, and those accesses go through a transposition.
//!
//! Naming the next axis settles every operation that has it. The choice is the axis that costs those operations the
//! least over their own best. That depends on the data flow alone, and not on how the kernel was spelled.

use std::collections::{BTreeMap, BTreeSet};

use tilekiln_ir::{Axes, Axis, Block, Coord, Grid, Kernel, Op, Stmt, Value};
use tilekiln_passes::{Roles, length_bound};

use super::bytes::inline_axis;
use super::cost::{TYPICAL_LENGTH, cycles, domain};
use super::spread;
use crate::rung::Rung;

/// The rank of each of a grid's axes. The best for lanes has the least.
pub struct Order(BTreeMap<Axis, usize>);

/// What one operation costs with its lanes on each of its axes.
type Costs = Vec<(Axis, f64)>;

/// The span that a loop is taken to have, for counting how often it repeats what does not depend on it.
const TYPICAL_SPAN: f64 = 256.0;
/// The cycles for an element that is transposed, or moved alone.
const MISMATCH: f64 = 0.5;
/// The cycles to fold the lanes of one vector.
const HORIZONTAL: f64 = 8.0;

impl Order {
    pub fn choose(kernel: &Kernel, grid: &Grid, rung: Rung) -> Order {
        let mut model = Model { kernel, rung, operations: Vec::new(), unrolled: Axes::new() };
        model.block(&grid.body, &grid.axes);
        // For each axis, what it costs each unsettled operation over that operation's best.
        let mut open: BTreeMap<Axis, BTreeMap<usize, f64>> = BTreeMap::new();
        for (number, costs) in model.operations.iter_mut().enumerate() {
            costs.retain(|(axis, _)| !model.unrolled.contains(axis));
            let least = costs.iter().map(|entry| entry.1).fold(f64::INFINITY, f64::min);
            costs.iter().for_each(|&(axis, cost)| _ = open.entry(axis).or_default().insert(number, cost - least));
        }
        // No regret is negative, so the bits of their sums sort as the sums do.
        let regret = |open: &BTreeMap<Axis, BTreeMap<usize, f64>>, axis: Axis| {
            (open.get(&axis).map_or(0.0, |regrets| regrets.values().sum::<f64>()).abs().to_bits(), axis)
        };
        let axes = Roles::of(kernel, grid).of.into_keys().filter(|axis| !model.unrolled.contains(axis));
        let mut rest: BTreeSet<(u64, Axis)> = axes.map(|axis| regret(&open, axis)).collect();
        let mut order = Vec::new();
        while let Some((_, best)) = rest.pop_first() {
            let settled: Vec<usize> = open.remove(&best).unwrap_or_default().into_keys().collect();
            let touched: Axes =
                settled.iter().flat_map(|&number| &model.operations[number]).map(|cost| cost.0).collect();
            for axis in touched.into_iter().filter(|&axis| axis != best) {
                rest.remove(&regret(&open, axis));
                open.entry(axis).and_modify(|regrets| settled.iter().for_each(|number| _ = regrets.remove(number)));
                rest.insert(regret(&open, axis));
            }
            order.push(best);
        }
        Order(order.into_iter().chain(model.unrolled).zip(0..).collect())
    }

    /// `axes` with the best for lanes first.
    pub fn sorted(&self, axes: &Axes) -> Vec<Axis> {
        let mut sorted: Vec<Axis> = axes.iter().copied().filter(|axis| self.0.contains_key(axis)).collect();
        sorted.sort_by_key(|axis| self.0[axis]);
        sorted
    }

    /// The one of `axes` that takes the lanes.
    pub fn top(&self, axes: &Axes) -> Option<Axis> {
        self.sorted(axes).first().copied()
    }
}

struct Model<'a> {
    kernel: &'a Kernel,
    rung: Rung,
    operations: Vec<Costs>,
    /// The axes over which an inline dot is unrolled. They come last.
    unrolled: Axes,
}

impl Model<'_> {
    fn length(&self, axis: Axis) -> f64 {
        length_bound(self.kernel, axis).unwrap_or(TYPICAL_LENGTH.into()).max(1) as f64
    }

    /// The lanes of a vector that are at work along an axis, on average.
    fn busy(&self, axis: Axis) -> f64 {
        let length = self.length(axis).min(self.kernel.axes[axis].hint.map_or(f64::INFINITY, f64::from)).max(1.0);
        length / (length / f64::from(self.rung.lanes)).ceil()
    }

    fn block(&mut self, block: &Block, loops: &[Axis]) {
        for stmt in &block.stmts {
            let inner = if let Stmt::For { axis, .. } = stmt { &[loops, &[*axis]].concat() } else { loops };
            stmt.blocks().iter().for_each(|block| self.block(block, inner));
            if let Stmt::Let(value) = stmt {
                self.unrolled.extend(inline_axis(self.kernel, *value));
            }
            let axes = domain(self.kernel, stmt);
            let repeats = |&axis: &Axis| match self.kernel.axes[axis].kind {
                tilekiln_ir::AxisKind::Each => self.length(axis),
                _ => (self.length(axis) / TYPICAL_SPAN).ceil(),
            };
            let count = axes.iter().map(|&axis| self.length(axis)).product::<f64>()
                * loops.iter().filter(|axis| !axes.contains(axis)).map(repeats).product::<f64>();
            let costs = spread(self.kernel, &axes).into_iter().map(|axis| (axis, count * self.element(stmt, axis)));
            self.operations.push(costs.collect());
        }
    }

    /// The cycles for one element of a statement, with the lanes on `axis`.
    fn element(&self, stmt: &Stmt, axis: Axis) -> f64 {
        let per_lane = 1.0 / self.busy(axis);
        let folding = HORIZONTAL / self.length(axis).min(TYPICAL_LENGTH.into());
        let access = |index: &[Coord]| {
            let outer = index.iter().rev().position(|&coord| self.kernel.index_shape(&[coord]).contains(&axis));
            let mismatch = if Roles::contiguous(self.kernel, index).contains(&axis) { 0.0 } else { MISMATCH };
            per_lane + mismatch * (1.0 + 0.01 * outer.unwrap_or(0) as f64)
        };
        let value = match stmt {
            Stmt::Let(value) => *value,
            // Of a load and a store that disagree, the store keeps its lanes, since only then can it bypass the cache.
            Stmt::Store { index, .. } => return 1.1 * access(index) - 0.1 * per_lane,
            _ => return 0.0,
        };
        match &self.kernel.values[value].op {
            Op::Load { index, .. } => access(index),
            op if op.reduced().is_some_and(|axes| axes.contains(&axis)) => {
                f64::from(cycles(self.kernel, value)) * (per_lane + folding)
            }
            op if op.scanned() == Some(axis) => cycles(self.kernel, value).into(),
            Op::Dot { .. } if inline_axis(self.kernel, value).is_some() => per_lane / 4.0,
            Op::Dot { axes, .. } if axes.contains(&axis) => 1.15 * per_lane + folding,
            // On a batch axis, no operand is reused from a register.
            Op::Dot { lhs, rhs, .. } if [lhs, rhs].iter().all(|&&f| self.kernel.values[f].axes.contains(&axis)) => {
                2.0 * per_lane
            }
            Op::Dot { lhs, rhs, .. } if !self.rung.broadcasts && self.is_one_vector([*lhs, *rhs], axis) => {
                2.0 * per_lane
            }
            _ => f64::from(cycles(self.kernel, value)) * per_lane,
        }
    }

    /// Whether all that a dot's factor has alone is one vector along `axis`. Each product then needs a broadcast.
    fn is_one_vector(&self, mut factors: [Value; 2], axis: Axis) -> bool {
        let axes = |factor: Value| spread(self.kernel, &self.kernel.values[factor].axes);
        factors.sort_by_key(|&factor| !axes(factor).contains(&axis));
        (&axes(factors[0]) - &axes(factors[1])).len() == 1 && self.length(axis) <= self.rung.lanes.into()
    }
}
