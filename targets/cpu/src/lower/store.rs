//! Stores, scatters and atomics.

use tilekiln_bundle::Word;
use tilekiln_ir::{Access, BinaryOp, CompareOp, Coord, DType, StoreKind, TensorId, Value};

use super::nest::{Ending, Point, Sweep};
use super::prefetch::LINE;
use super::{Lowering, arithmetic, lane_of};
use crate::plan::Storage;
use crate::vector::{Address, Binary, Expr, Memory, Mode, Reg, Stmt, Type};

impl Lowering<'_> {
    pub(super) fn store(&mut self, kind: StoreKind, tensor: TensorId, index: &[Coord], value: Value) {
        let data = &self.kernel.values[value];
        let axes = &self.kernel.index_shape(index) | &data.axes;
        let lanes = self.lanes_for(value, &axes);
        if let StoreKind::Atomic(op) = kind {
            return self.each(&axes, &Point::default(), &mut |this, mut point| {
                let (reg, site) = (this.eval(value, &mut point), this.locate(tensor, index, &point, None));
                let pointer = this.b.pointer(site.address);
                this.branch(site.valid, |this| this.atomic(op, data.dtype, pointer, reg), |_| {});
            });
        }
        if let Some(turn) = lanes.zip(Storage::across(self.kernel, data.dtype, index, lanes)) {
            return self.squares(&axes, turn, &mut |this, square| {
                this.turn(&square, value, Self::eval, &mut |this, (point, reg)| {
                    this.put(tensor, index, &point, reg, None)
                });
            });
        }
        let sweep = Sweep { ending: Ending::Masked, ..self.sweep_for(&[value], lanes, false) };
        self.nest(&axes, lanes, sweep, &mut |this, mut points| {
            let regs = this.eval_all(value, &mut points, Self::eval);
            let put_all = |this: &mut Self, mode| {
                points.iter().zip(&regs).for_each(|(point, &reg)| this.put(tensor, index, point, reg, mode));
            };
            let streams = this.streams(tensor, index, &points);
            this.branch(streams, |this| put_all(this, Some(Mode::Streaming)), |this| put_all(this, None));
        });
    }

    /// Whether a step of the main loop bypasses the cache: the runtime asks for it, and the loop writes whole lines.
    /// A line that gets both kinds of store takes hundreds of nanoseconds.
    fn streams(&mut self, tensor: TensorId, index: &[Coord], step: &[Point]) -> Reg {
        let (data, point) = (&self.kernel.interface.tensors[tensor], &step[0]);
        let possible = self.b.rung.wide
            && data.access == Access::Write
            && data.dtype.bytes() == 4
            && !self.plan.storage.loaded.contains(&tensor);
        let never = self.b.truth(false);
        let Some(lanes) = point.lanes.filter(|lanes| possible && lanes.left.is_none()) else { return never };
        let zero = self.b.int(0);
        let Some((row, _)) = self.locate_run(tensor, index, &point.at(lanes.axis, zero, 0), lanes) else {
            return never;
        };
        let (pointer, wanted) = (self.b.pointer(row.address), self.word(Word::Streaming(tensor)));
        let mut misalignment = self.b.with(Binary::And, pointer, LINE - 1);
        let elements = step.len() as u32 * self.b.rung.lanes;
        if 4 * elements < LINE {
            let extent = self.span(lanes.axis).extent;
            let beyond_lines = self.b.with(Binary::And, extent, LINE / 4 - elements);
            misalignment = self.b.binary(Binary::Or, misalignment, beyond_lines);
        }
        self.b.compare(CompareOp::Lt, misalignment, wanted)
    }

    /// Stores one element or one vector, as far as it is live and in range.
    fn put(&mut self, tensor: TensorId, index: &[Coord], point: &Point, reg: Reg, mode: Option<Mode>) {
        let dtype = self.kernel.interface.tensors[tensor].dtype;
        let Some(lanes) = point.lanes else {
            let site = self.locate(tensor, index, point, None);
            return self.branch(site.valid, |this| this.deposit(dtype, site.address, Mode::All, reg), |_| {});
        };
        let reg = self.b.splat(reg);
        let singly = |this: &mut Self| {
            this.spill(Address::at(this.scratch), reg);
            this.each_lane(point, lanes, &mut |this, (lane, point)| {
                let address = this.slot(0, lane, 4);
                let element = this.reload(Type::scalar(lane_of(dtype)), address, true);
                this.put(tensor, index, &point, element, None);
            });
        };
        match self.locate_run(tensor, index, point, lanes) {
            Some((site, usual)) => {
                if mode.is_none() {
                    self.prefetch(tensor, index, point, site.address);
                }
                self.branch(site.valid, |this| this.deposit(dtype, site.address, mode.unwrap_or(usual), reg), singly);
            }
            None => singly(self),
        }
    }

    fn deposit(&mut self, dtype: DType, address: Address, mode: Mode, reg: Reg) {
        let (memory, as_bits) = self.memory(dtype, self.b.ty(reg).vector);
        let reg = if as_bits { arithmetic::to_bits(&mut self.b, dtype, reg) } else { reg };
        self.b.push(Stmt::Store(memory, address, mode, reg));
    }

    fn atomic(&mut self, op: BinaryOp, dtype: DType, pointer: Reg, operand: Reg) {
        if dtype.is_int() && matches!(op, BinaryOp::Add | BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) {
            return self.b.push(Stmt::Atomic(op, pointer, operand));
        }
        let ty = Type::scalar(lane_of(dtype).as_int());
        let expected = self.b.pinned(ty, Expr::Load(Memory::Full, Address::at(pointer), Mode::All));
        let (done, zero, forever) = (self.b.label(), self.b.int(0), self.b.int(i64::MAX));
        self.labelled(true, done, |this| {
            this.count(zero, forever, 1, &mut |this, _| {
                let old = this.b.copy(expected);
                let element = arithmetic::from_bits(&mut this.b, dtype, old);
                let combined = arithmetic::binary(&mut this.b, op, dtype, element, operand);
                let (new, seen) = (arithmetic::to_bits(&mut this.b, dtype, combined), this.b.declare(ty));
                this.b.push(Stmt::CompareExchange { address: pointer, old, new, seen });
                let swapped = this.b.compare(CompareOp::Eq, seen, old);
                this.b.push(Stmt::If(swapped, vec![Stmt::Leave(done)], vec![Stmt::Assign(expected, seen)]));
            });
        });
    }
}
