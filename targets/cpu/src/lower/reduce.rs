//! Reductions and scans.

use tilekiln_ir::{Axes, Axis, BinaryOp, Const, DType, Value};

use super::nest::{Ending, Point, Sweep};
use super::{Lowering, arithmetic};
use crate::vector::{Binary, Expr, Reg, Type};

impl Lowering<'_> {
    /// A variable that starts at the identity of `op`.
    pub(super) fn accumulator(&mut self, op: BinaryOp, dtype: DType, vector: bool) -> Reg {
        let identity = arithmetic::constant(&mut self.b, op.identity(dtype).unwrap_or(Const::zero(dtype)));
        let identity = if vector { self.b.splat(identity) } else { identity };
        self.b.copy(identity)
    }

    /// Combines the lanes of a vector. Each round pairs lanes half a vector apart, and leaves the pairs side by side.
    pub(super) fn fold_lanes(&mut self, op: BinaryOp, dtype: DType, vector: Reg) -> Reg {
        if dtype == DType::Bool {
            let bits = arithmetic::to_bits(&mut self.b, dtype, vector);
            let folded = self.fold_lanes(op, DType::I32, bits);
            return arithmetic::from_bits(&mut self.b, dtype, folded);
        }
        let folded = (0..self.b.rung.lanes.ilog2()).fold(vector, |vector, _| {
            let [low, high] = [Binary::ZipLow, Binary::ZipHigh].map(|zip| self.b.binary(zip, vector, vector));
            arithmetic::binary(&mut self.b, op, dtype, low, high)
        });
        self.b.pure(Type::scalar(self.b.ty(folded).lane), Expr::First(folded))
    }

    /// Adds the operand at each point to that point's accumulator, and stores the tiles that ride along.
    fn absorb(&mut self, op: BinaryOp, operand: Value, accumulators: &[Reg], points: &mut [Point], masked: bool) {
        let (dtype, riders) = (self.kernel.values[operand].dtype, self.riding.clone());
        let terms = self.eval_all(operand, points, Self::eval);
        for ((&accumulator, point), term) in accumulators.iter().zip(points).zip(terms) {
            let old = self.b.copy(accumulator);
            let mut new = arithmetic::binary(&mut self.b, op, dtype, old, term);
            if let Some(live) = self.live(point).filter(|_| masked) {
                new = self.b.select(live, new, old);
            }
            self.b.assign(accumulator, new);
            let regs: Vec<Reg> = riders.iter().map(|&rider| self.eval(rider, point)).collect();
            riders.iter().zip(regs).for_each(|(&rider, reg)| self.write(rider, point, reg));
        }
    }

    pub(super) fn reduce(&mut self, result: Value, op: BinaryOp, operand: Value, reduced: &Axes) {
        let (dtype, kept) = (self.kernel.values[result].dtype, &self.kernel.values[result].axes);
        self.riding = self.plan.storage.riders.get(&result).cloned().unwrap_or_default();
        let lanes = self.lanes_for(result, &(kept | reduced));
        let sweep = self.sweep_for(&[operand], lanes, false);
        match lanes.filter(|axis| reduced.contains(axis)) {
            Some(axis) => self.each(kept, &Point::default(), &mut |this, point| {
                let sums: Vec<Reg> = (0..sweep.unroll).map(|_| this.accumulator(op, dtype, true)).collect();
                this.each(&(reduced - &Axes::from([axis])), &point, &mut |this, point| {
                    this.sweep(lanes, Sweep { ending: Ending::Masked, ..sweep }, &point, &mut |this, mut points| {
                        this.absorb(op, operand, &sums, &mut points, true);
                    });
                });
                let total = this.combine(op, dtype, &sums);
                let total = this.fold_lanes(op, dtype, total);
                this.write(result, &point, total);
            }),
            None => self.nest(kept, lanes, sweep, &mut |this, points| {
                let sums: Vec<Reg> = points.iter().map(|_| this.accumulator(op, dtype, lanes.is_some())).collect();
                this.each(reduced, &Point::default(), &mut |this, inner| {
                    let mut points: Vec<Point> = points.iter().map(|point| point.join(&inner)).collect();
                    this.absorb(op, operand, &sums, &mut points, false);
                });
                for (point, &sum) in points.iter().zip(&sums) {
                    let total = this.b.copy(sum);
                    this.write(result, point, total);
                }
            }),
        }
        self.riding.clear();
    }

    /// Reads accumulators and combines them in a tree.
    pub(super) fn combine(&mut self, op: BinaryOp, dtype: DType, accumulators: &[Reg]) -> Reg {
        if let [only] = accumulators {
            return self.b.copy(*only);
        }
        let halves = accumulators.split_at(accumulators.len() / 2);
        let (first, second) = (self.combine(op, dtype, halves.0), self.combine(op, dtype, halves.1));
        arithmetic::binary(&mut self.b, op, dtype, first, second)
    }

    pub(super) fn scan(&mut self, result: Value, op: BinaryOp, operand: Value, axis: Axis) {
        let data = &self.kernel.values[result];
        let lanes = self.lanes_for(result, &data.axes).filter(|&lanes| lanes != axis);
        let sweep = Sweep { unroll: 1, ..self.sweep_for(&[operand], lanes, false) };
        self.nest(&(&data.axes - &Axes::from([axis])), lanes, sweep, &mut |this, points| {
            let running = this.accumulator(op, data.dtype, lanes.is_some());
            this.each(&Axes::from([axis]), &points[0], &mut |this, point| {
                let mut points = [point];
                this.absorb(op, operand, &[running], &mut points, false);
                let total = this.b.copy(running);
                this.write(result, &points[0], total);
            });
        });
    }
}
