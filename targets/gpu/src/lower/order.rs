//! The order in which workgroups take a grid's tiles.

use tilekiln_bundle::Word;
use tilekiln_ir::{Axis, CompareOp, Grid, Range, Size, SizeOp};
use tilekiln_passes::Role;

use super::Lowering;
use super::axes::length;
use crate::layout::capacity;
use crate::simt::{Inst, Op, Reg, Type};

/// How many rows of tiles a dot's workgroups go down before they move to the next column. Those that run together then
/// share both operands in the L2 cache.
const BAND: i64 = 8;

impl Lowering<'_> {
    fn spans_along(&self, axis: Axis) -> Size {
        let Range::Sizes(start, end) = &self.kernel.axes[axis].range else {
            unreachable!("the verifier gives grids ranges of sizes")
        };
        Size::apply(SizeOp::DivCeil, length(start, end), i64::from(capacity(self.kernel, axis)).into())
    }

    pub(super) fn tile_count(&self, grid: &Grid) -> Size {
        grid.axes.iter().fold(Size::Const(1), |product, &axis| product * self.spans_along(axis))
    }

    /// Does `work` in each of this workgroup's tiles. It has one, unless there is a producer to run ahead into the next.
    ///
    /// Persistent workgroups take a round of tiles each, and go through every other round backwards. Where the work
    /// grows from tile to tile, as in causal attention, that evens it out.
    pub(super) fn each_tile(&mut self, grid: &Grid, work: impl FnOnce(&mut Self)) {
        let (width, persistent) = (self.offset_width(), !self.plan.feeds.channels.is_empty());
        let mut own = self.b.constant(width, 0);
        for dimension in (0..if persistent { 1 } else { 3 }).rev() {
            let [number, all] = [Op::Group(dimension), Op::Groups(dimension)].map(|op| {
                let narrow = self.b.op(op, Type::U32, &[]);
                self.b.resize(narrow, false, width)
            });
            let outer = self.b.mul(own, all);
            own = self.b.add(outer, number);
        }
        let total = self.exact_size(&self.tile_count(grid), width);
        if !persistent {
            self.enter_tile(grid, own, total, Inst::Return);
            return work(self);
        }
        let (resident, zero) = (self.b.word(Word::Resident, width), self.b.constant(width, 0));
        let (variables, last) = ([zero, own].map(|reg| self.b.variable_from(reg)), self.b.with(Op::Sub, resident, 1));
        self.b.open();
        let [round, place] = variables.map(|variable| self.b.get(variable));
        let next = [self.b.add(round, resident), self.b.sub(last, place)];
        variables.into_iter().zip(next).for_each(|(variable, reg)| self.b.set(variable, reg));
        let number = self.b.add(round, place);
        self.enter_tile(grid, number, total, Inst::Break);
        work(self);
        self.b.close_loop();
    }

    /// Finds the spans of tile `number`, or takes the way `out` if there are only `total`.
    fn enter_tile(&mut self, grid: &Grid, mut number: Reg, total: Reg, out: Inst) {
        let (roles, width) = (&self.plan.roles, self.offset_width());
        let surplus = self.b.compare(CompareOp::Ge, width.unsigned(), number, total);
        self.b.only_if(surplus, vec![out]);

        // The axes that vary fastest are those whose neighbouring tiles share memory.
        let mut order: Vec<Axis> = grid.axes.iter().rev().copied().collect();
        order.sort_by_key(|axis| match roles.of[axis] {
            Role::Column => 0,
            Role::Row => 1,
            _ if roles.stored_along.contains(axis) || roles.loaded_along.contains(axis) => 2,
            _ => 3,
        });
        let counts: Vec<Reg> = order.iter().map(|&axis| self.size(&self.spans_along(axis), width)).collect();
        let mut trips = Vec::new();
        for (position, &count) in counts.iter().enumerate() {
            let (rest, trip) = if position + 1 < counts.len() { self.divide(number, count) } else { (number, number) };
            trips.push(trip);
            number = rest;
        }
        if matches!(order[..], [a, b, ..] if roles.of[&a] == Role::Column && roles.of[&b] == Role::Row) {
            (trips[0], trips[1]) = self.band(trips[0], trips[1], counts[0], counts[1]);
        }
        order.iter().zip(trips).for_each(|(&axis, trip)| self.enter_span(axis, trip, None));
    }

    fn divide(&mut self, number: Reg, divisor: Reg) -> (Reg, Reg) {
        let quotient = self.b.div(number, divisor);
        let multiple = self.b.mul(quotient, divisor);
        (quotient, self.b.sub(number, multiple))
    }

    /// Permutes the tiles in each band of rows from row-major to column-major order.
    fn band(&mut self, column: Reg, row: Reg, columns: Reg, rows: Reg) -> (Reg, Reg) {
        let (top, below_top) = (self.b.with(Op::And, row, -BAND), self.b.with(Op::And, row, BAND - 1));
        let (left, passed) = (self.b.sub(rows, top), self.b.mul(below_top, columns));
        let (height, number) = (self.b.with(Op::Min, left, BAND), self.b.add(passed, column));
        let (column, down) = self.divide(number, height);
        (column, self.b.add(top, down))
    }
}
