//! Loads, stores and atomics: an address and a predicate for each vector of a tile.

use tilekiln_bundle::{Guard, Word};
use tilekiln_ir::{self as ir, Access, Axes, Axis, BinaryOp, Coord, DType, Range, Size, StoreKind, TensorId, Value};

use super::{Lowering, Tile};
use crate::layout::{Bit, Layout, bits_of, leading};
use crate::plan::store_shape;
use crate::simt::{Inst, Op, Place, Reg, Space, Touch, Type, Width};

/// The largest constant that an address takes as its offset.
const REACH: u64 = 1 << 20;

/// The instructions of one access.
pub struct Vectors {
    /// The bits that number a thread's elements. The first `covered` lie within a vector.
    pub bits: Vec<Bit>,
    pub covered: usize,
    pub places: Vec<Place>,
    /// Whether each vector is live and in range.
    pub when: Vec<Reg>,
}

impl Lowering<'_> {
    /// The accesses of a load, and the words that they give.
    pub(super) fn load_words(&mut self, value: Value, layout: &Layout) -> (Vectors, Vec<Reg>) {
        let data = &self.kernel.values[value];
        let ir::Op::Load { tensor, index, .. } = &data.op else { unreachable!("only a load is loaded") };
        let vectors = self.vectors(*tensor, index, &data.axes, layout, true);
        if self.written.contains(tensor) {
            self.touch(*tensor, index, layout, false);
        }
        let constant = self.kernel.interface.tensors[*tensor].access == Access::Read;
        let (bytes, accesses) = (data.dtype.bytes() << vectors.covered, vectors.places.iter().zip(&vectors.when));
        let words = accesses.flat_map(|(&place, &when)| self.b.load(place, bytes, when, constant)).collect();
        (vectors, words)
    }

    pub(super) fn load(&mut self, value: Value, layout: &Layout, bits: &[Bit]) -> Vec<Reg> {
        let (data, (vectors, words)) = (&self.kernel.values[value], self.load_words(value, layout));
        let accesses = words.chunks(words.len() / vectors.places.len());
        let unpack = |words| self.b.unpack(words, data.dtype, data.dtype.bytes(), 1 << vectors.covered);
        let mut regs: Vec<Reg> = accesses.flat_map(unpack).collect();
        if let ir::Op::Load { fill: Some(fill), .. } = &data.op {
            let mut fills = self.operand(*fill, layout, &vectors.bits);
            let zero = self.b.like(regs[0], 0);
            for &axis in &data.axes {
                let live = self.live(axis, layout, &vectors.bits);
                fills.iter_mut().zip(live).for_each(|(fill, live)| *fill = self.b.select(live, *fill, zero));
            }
            for (at, reg) in regs.iter_mut().enumerate() {
                *reg = self.b.select(vectors.when[at >> vectors.covered], *reg, fills[at]);
            }
        }
        Tile { dtype: data.dtype, layout: layout.clone(), bits: vectors.bits, regs }.arranged(bits)
    }

    pub(super) fn store(&mut self, kind: StoreKind, tensor: TensorId, index: &[Coord], value: Value) {
        if let Some((outbox, send)) = self.outbox.zip(self.plan.sends.get(&tensor)) {
            return self.send(outbox, send, value);
        }
        let (layout, dtype) = (self.plan.store_layout(tensor, index, value), self.kernel.values[value].dtype);
        let shape = store_shape(self.kernel, index, value);
        let vectors = self.vectors(tensor, index, &shape, &layout, kind == StoreKind::Plain);
        let (regs, owner) = (self.operand(value, &layout, &vectors.bits), self.owns(&layout));
        if !matches!(kind, StoreKind::Atomic(_)) {
            self.touch(tensor, index, &layout, true);
        }
        for ((elements, &place), &when) in regs.chunks(1 << vectors.covered).zip(&vectors.places).zip(&vectors.when) {
            let when = self.b.and(when, owner);
            if let StoreKind::Atomic(op) = kind {
                self.atomic(op, dtype, place, elements[0], when);
            } else {
                let (from, bytes) = (self.b.pack(elements, dtype.bytes()), dtype.bytes() << vectors.covered);
                self.b.push(Inst::Store { from, place, bytes, when, contended: kind == StoreKind::Scatter });
            }
        }
    }

    /// Whether this thread is the first of those that hold the same elements.
    pub(super) fn owns(&mut self, layout: &Layout) -> Reg {
        let (copy, zero) = (self.b.with(Op::And, self.thread, layout.copies().into()), self.b.u32(0));
        self.b.equal(copy, zero)
    }

    fn atomic(&mut self, op: BinaryOp, dtype: DType, place: Place, value: Reg, when: Reg) {
        let ty = Type::of(dtype);
        let native = match op {
            BinaryOp::Add => !(ty.is_float() && self.b.target.is_wgsl()),
            BinaryOp::Min | BinaryOp::Max => !(ty.is_float() || (ty.is_signed() && self.b.target.is_wgsl())),
            _ => true,
        };
        if native {
            return self.b.push(Inst::Atomic { op, ty, place, value, when });
        }
        // The first guess is zero. A swap that fails tells what to guess next.
        let zero = self.b.like(value, 0);
        self.b.open();
        let guess = self.b.variable_from(zero);
        self.b.open();
        let expected = self.b.get(guess);
        let value = self.b.binary(op, dtype, expected, value);
        let (old, swapped) = (self.b.result(ty.width()), self.b.result(Width::Bool));
        self.b.push(Inst::CompareSwap { old, swapped, place, expected, value });
        self.b.only_if(swapped, vec![Inst::Break]);
        self.b.set(guess, old);
        self.b.close_loop();
        let attempts = self.b.close();
        self.b.only_if(when, attempts);
    }

    fn touch(&mut self, tensor: TensorId, index: &[Coord], layout: &Layout, writes: bool) {
        // Positions go to the same threads each time only if spans always start at the same places.
        let steady = |coord: &Coord| match *coord {
            Coord::Axis(axis) => matches!(self.kernel.axes[axis].range, Range::Sizes(..)),
            Coord::Value(value) => self.kernel.constant(value).is_some() && self.kernel.values[value].axes.is_empty(),
        };
        let owner = (index.iter().all(steady) && (writes || layout.copies() == 0)).then(|| {
            let key = (index.to_vec(), layout.clone());
            self.owners.iter().position(|known| *known == key).unwrap_or_else(|| {
                self.owners.push(key);
                self.owners.len() - 1
            })
        });
        self.b.push(Inst::Touch(Touch { tensor, writes, owner }));
    }

    /// Cuts an access into vectors, which are single elements unless it may be `wide`.
    pub(super) fn vectors(
        &mut self,
        tensor: TensorId,
        index: &[Coord],
        shape: &Axes,
        layout: &Layout,
        wide: bool,
    ) -> Vectors {
        let (kernel, data, width) = (self.kernel, &self.kernel.interface.tensors[tensor], self.offset_width());
        let (run, held) = (self.plan.run(tensor, index), layout.registers(bits_of(kernel, shape)));
        let mut within = Vec::new();
        if let Some(run) = run.as_ref().filter(|_| wide) {
            within.extend(bits_of(kernel, [&run.axis]).into_iter().take(run.bits).take_while(|bit| held.contains(bit)));
            run.guards(kernel, within.len()).into_iter().flatten().for_each(|guard| self.guard(guard));
        }
        let bits = leading(&within, &held);
        let outer = &bits[within.len()..];
        if width == Width::B32 && data.access == Access::Temp {
            self.guard_narrow(
                &data.shape.iter().fold(i64::from(data.dtype.bytes()).into(), |bytes: Size, size| bytes * size.clone()),
            );
        } else if width == Width::B32 {
            self.guard(Guard::Near(tensor));
        }
        // Each of these has a register for each vector.
        let (mut terms, mut steps): (Vec<Vec<Reg>>, Vec<Vec<Reg>>) = (Vec::new(), Vec::new());
        let mut conditions: Vec<Vec<Reg>> = shape.iter().map(|&axis| self.live(axis, layout, outer)).collect();
        let unit = !within.is_empty() || (run.is_some() && self.plan.variant.dense && self.b.target.warps);
        for (dimension, (&coord, extent)) in index.iter().zip(&data.shape).enumerate() {
            let stride = self.stride(tensor, dimension, unit);
            let positions = match coord {
                Coord::Axis(axis) => {
                    let [span, thread, registers] = self.axis_terms(axis, stride, layout, outer);
                    terms.extend([span, thread]);
                    steps.push(registers);
                    match &kernel.axes[axis].range {
                        Range::Sizes(Size::Const(0..), end) if is_within(end, extent) => {
                            // An `each` axis is in no shape, but a stream runs ahead of its end too.
                            conditions.extend((!shape.contains(&axis)).then(|| self.live(axis, layout, outer)));
                            continue;
                        }
                        _ => self.positions(axis, layout, outer),
                    }
                }
                Coord::Value(value) => {
                    let (regs, signed) = (self.operand(value, layout, outer), kernel.values[value].dtype.is_signed());
                    let full = if self.b.width(regs[0]) == Width::B64 { Width::B64 } else { width };
                    let positions: Vec<Reg> = regs.into_iter().map(|reg| self.b.resize(reg, signed, full)).collect();
                    let term = |&position: &Reg| {
                        let position = self.b.resize(position, true, width);
                        self.b.mul(position, stride)
                    };
                    terms.push(positions.iter().map(term).collect());
                    positions
                }
            };
            let extent = self.exact_size(extent, self.b.width(positions[0]));
            conditions.push(positions.into_iter().map(|position| self.b.below(position, extent)).collect());
        }
        let (zero, always) = (self.b.constant(width, 0), self.b.bool(true));
        let (mut places, mut when) = (Vec::new(), Vec::new());
        for vector in 0..1 << outer.len() {
            let column = |rows: &[Vec<Reg>]| rows.iter().map(|row| row[vector]).collect::<Vec<_>>();
            // The steps come last, since all threads share them. Sums with a thread's part would each take a register.
            let [first, step] = [&terms, &steps].map(|rows| self.b.combine(Op::Add, zero, &mut column(rows)));
            let offset = self.b.add(first, step);
            places.push(self.place(Word::Address(tensor), offset, data.dtype.bytes()));
            when.push(self.b.combine(Op::And, always, &mut column(&conditions)));
        }
        Vectors { covered: within.len(), bits, places, when }
    }

    fn stride(&mut self, tensor: TensorId, dimension: usize, unit: bool) -> Reg {
        let (data, width) = (&self.kernel.interface.tensors[tensor], self.offset_width());
        let inner = &data.shape[dimension + 1..];
        if data.access == Access::Temp {
            self.size(&inner.iter().fold(Size::Const(1), |stride, size| stride * size.clone()), width)
        } else if unit && inner.is_empty() {
            self.guard(Guard::UnitStride(tensor, dimension as u8));
            self.b.constant(width, 1)
        } else {
            self.b.word(Word::Stride(tensor, dimension as u8), width)
        }
    }

    /// An axis' part of the offsets, as the span's, the thread's and the register's.
    fn axis_terms(&mut self, axis: Axis, stride: Reg, layout: &Layout, bits: &[Bit]) -> [Vec<Reg>; 3] {
        let (start, (first, distances), width) =
            (self.span(axis).start, self.lanes(axis, layout, bits), self.b.width(stride));
        let [start, first] = [(start, true), (first, false)].map(|(reg, signed)| {
            let reg = self.b.resize(reg, signed, width);
            self.b.mul(reg, stride)
        });
        let steps = self.per_lane(&distances, |this, distance| this.b.with(Op::Mul, stride, distance.into()));
        [vec![start; steps.len()], vec![first; steps.len()], steps]
    }

    fn positions(&mut self, axis: Axis, layout: &Layout, bits: &[Bit]) -> Vec<Reg> {
        let (start, (first, distances)) = (self.span(axis).start, self.lanes(axis, layout, bits));
        let first = self.b.resize(first, false, self.b.width(start));
        let first = self.b.add(start, first);
        self.per_lane(&distances, |this, distance| this.b.with(Op::Add, first, distance.into()))
    }

    /// The place of the element `offset` elements of `bytes` past what `word` addresses.
    pub(super) fn place(&mut self, word: Word, offset: Reg, bytes: u32) -> Place {
        let (offset, constant) =
            self.b.split_sum(offset).filter(|&(_, constant)| constant < REACH).unwrap_or((offset, 0));
        let number = self.b.argument(word.clone());
        let address = if self.b.target.is_wgsl() {
            let first = if word == Word::Status { self.b.u32(0) } else { self.b.word(word, Width::B32) };
            let element = self.b.add(first, offset);
            self.b.with(Op::Mul, element, bytes.into())
        } else {
            let (base, scale) = (self.b.word(word, Width::B64), self.b.like(offset, bytes.into()));
            let base = self.b.op(Op::Global, Type::U64, &[base]);
            let distance = match self.b.width(offset) {
                Width::B32 => self.b.op(Op::MulWide, Type::I32, &[offset, scale]),
                _ => self.b.mul(offset, scale),
            };
            self.b.add(base, distance)
        };
        Place { space: Space::Global(number), address, offset: constant as u32 * bytes }
    }
}

/// Whether `end` is provably at most `extent`.
fn is_within(end: &Size, extent: &Size) -> bool {
    end == extent || end.as_const().zip(extent.as_const()).is_some_and(|(end, extent)| end <= extent)
}
