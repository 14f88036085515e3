//! Reading and writing the tiles that are stored in scratch.

use tilekiln_ir::{Axes, CompareOp, DType, Value};

use super::nest::{Ending, Lanes, Point, Sweep};
use super::value::Element;
use super::{Lowering, arithmetic, lane_of};
use crate::plan::{Buffer, STAGE};
use crate::vector::{Address, Binary, Expr, Lane, Memory, Mode, Reg, Stmt, Type};

impl<'a> Lowering<'a> {
    pub(super) fn address_in(&mut self, buffer: &Buffer, point: &Point) -> Address {
        let mut terms = vec![self.b.int(buffer.offset as i64)];
        for (number, &(axis, stride)) in buffer.strides.iter().enumerate() {
            let Some(place) = point.places.get(&axis) else { continue };
            let panel = buffer.panel.filter(|_| number == 0);
            // Sweeps step by powers of two, so adding the constant never carries from one panel into the next. A block
            // of a dot's rows may have any height, so there it is added first.
            let parts = if panel.is_some() && point.lanes.is_none_or(|lanes| lanes.axis != axis) {
                [self.place(point, axis), self.b.int(0)]
            } else {
                [place.reg, self.b.int(place.plus.into())]
            };
            for mut part in parts {
                if let Some(panel) = panel {
                    let width = self.b.rung.panel();
                    let before = self.b.with(Binary::And, part, -f64::from(width));
                    terms.push(self.b.with(Binary::Mul, before, (panel / u64::from(width)) as f64));
                    part = self.b.with(Binary::And, part, width - 1);
                }
                terms.push(self.b.with(Binary::Mul, part, stride as f64));
            }
        }
        self.b.address(self.scratch, terms)
    }

    /// The place of vector or lane `number` in one of the small areas at the start of scratch.
    pub(super) fn slot(&mut self, offset: u64, number: Reg, bytes: u32) -> Address {
        let terms = vec![self.b.int(offset as i64), self.b.with(Binary::Mul, number, bytes)];
        self.b.address(self.scratch, terms)
    }

    /// Stores a register as it is, but a bool as an i32.
    pub(super) fn spill(&mut self, address: Address, mut reg: Reg) {
        if self.b.ty(reg).lane == Lane::Bool {
            reg = arithmetic::to_bits(&mut self.b, DType::Bool, reg);
        }
        self.b.push(Stmt::Store(Memory::Full, address, Mode::All, reg));
    }

    /// Loads what [`Self::spill`] stored. A `fresh` load stays where it is, since the open nest wrote its memory.
    pub(super) fn reload(&mut self, ty: Type, address: Address, fresh: bool) -> Reg {
        let stored = if ty.lane == Lane::Bool { ty.with(Lane::I32) } else { ty };
        let reg = if fresh {
            self.b.pinned(stored, Expr::Load(Memory::Full, address, Mode::All))
        } else {
            self.b.load(stored, Memory::Full, address, Mode::All)
        };
        if ty.lane == Lane::Bool { self.b.is(reg, CompareOp::Ne, 0) } else { reg }
    }

    pub(super) fn read(&mut self, value: Value, point: &mut Point) -> Reg {
        let (buffer, lanes) = (&self.plan.buffers[&value], self.varies(value, point));
        if let Some(lanes) = lanes.filter(|lanes| buffer.strides[0].0 != lanes.axis) {
            return self.lane_by_lane(value, point, lanes, Self::read);
        }
        let address = self.address_in(buffer, point);
        self.reload(Type { lane: lane_of(self.kernel.values[value].dtype), vector: lanes.is_some() }, address, false)
    }

    pub(super) fn write(&mut self, value: Value, point: &Point, reg: Reg) {
        let reg = if self.varies(value, point).is_some() { self.b.splat(reg) } else { reg };
        let address = self.address_in(&self.plan.buffers[&value], point);
        self.spill(address, reg);
    }

    /// Builds a vector from scalars. This is the way out for every operation and access that has no vector form.
    pub(super) fn lane_by_lane(&mut self, value: Value, point: &Point, lanes: Lanes, element: Element<'a>) -> Reg {
        self.each_lane(point, lanes, &mut |this, (lane, mut point)| {
            let (reg, address) = (element(this, value, &mut point), this.slot(0, lane, 4));
            this.spill(address, reg);
        });
        let ty = Type { lane: lane_of(self.kernel.values[value].dtype), vector: true };
        self.reload(ty, Address::at(self.scratch), true)
    }

    /// Computes a pointwise tile into its buffer.
    pub(super) fn materialise(&mut self, value: Value) {
        let axes = &self.kernel.values[value].axes;
        let lanes = self.lanes_for(value, axes);
        match self.plan.storage.transposed.get(&value).copied().zip(lanes) {
            Some(turn) => self.transpose_load(value, turn),
            None => self.copy(value, value, Self::compute),
        }
    }

    /// Sets one tile's buffer to another tile.
    pub(super) fn fill(&mut self, target: Value, source: Value) {
        self.b.freeze_memory();
        self.copy(target, source, Self::eval);
    }

    fn copy(&mut self, target: Value, source: Value, element: Element<'a>) {
        let axes = &self.kernel.values[target].axes;
        let lanes = self.lanes_for(target, axes);
        self.nest(axes, lanes, self.sweep_for(&[source], lanes, target == source), &mut |this, mut points| {
            let regs = this.eval_all(source, &mut points, element);
            points.iter().zip(regs).for_each(|(point, reg)| this.write(target, point, reg));
        });
    }

    /// Moves the values that leave a block into their targets, all at once.
    pub(super) fn hand_over(&mut self, sources: &[Value], targets: &[Value]) {
        let buffers = &self.plan.buffers;
        let mut shapes = Vec::<(Axes, u32, Vec<(Value, Value)>)>::new();
        for (&source, &target) in sources.iter().zip(targets).filter(|(s, t)| buffers.get(s) != buffers.get(t)) {
            let data = &self.kernel.values[target];
            let shape = (data.axes.clone(), lane_of(data.dtype).bytes());
            match shapes.iter_mut().find(|group| (&group.0, group.1) == (&shape.0, shape.1)) {
                Some(group) => group.2.push((source, target)),
                None => shapes.push((shape.0, shape.1, vec![(source, target)])),
            }
        }
        // Only tiles of one shape can be each other's targets, so one nest for each shape reads before it writes.
        for (axes, _, moves) in shapes {
            self.b.freeze_memory();
            let lanes = self.lanes_for(moves[0].1, &axes);
            self.nest(&axes, lanes, Sweep { unroll: 1, ending: Ending::Step, runs: None }, &mut |this, mut points| {
                let regs: Vec<Reg> = moves.iter().map(|pair| this.eval(pair.0, &mut points[0])).collect();
                moves.iter().zip(regs).for_each(|(pair, reg)| this.write(pair.1, &points[0], reg));
            });
        }
    }

    /// The square of vectors in the staging area.
    pub(super) fn staged(&mut self, ty: Type) -> Vec<Reg> {
        (0..self.b.rung.lanes).map(|row| self.reload(ty, self.stage_row(row), true)).collect()
    }

    pub(super) fn stage_row(&self, row: u32) -> Address {
        Address { offset: (STAGE as u32 + row * self.b.rung.lanes * 4) as i32, ..Address::at(self.scratch) }
    }
}
