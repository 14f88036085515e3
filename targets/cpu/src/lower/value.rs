//! Evaluates a tile at a point. The result is a vector if the tile varies along the point's lanes, else a scalar.

use tilekiln_bundle::Word;
use tilekiln_ir::{Axis, BinaryOp, DType, Op, Value};

use super::nest::{Lanes, Point};
use super::{Lowering, arithmetic, lane_of};
use crate::vector::{Binary, Expr, Lane, Reg, Type, Unary};

/// A way to get a tile's value at a point: [`Lowering::eval`], or [`Lowering::compute`] while it is being stored.
pub type Element<'a> = fn(&mut Lowering<'a>, Value, &mut Point) -> Reg;

impl<'a> Lowering<'a> {
    pub(super) fn is_inline(&self, value: Value) -> bool {
        !self.scalars.contains_key(&value) && (!self.plan.buffers.contains_key(&value) || self.riding.contains(&value))
    }

    /// The point's lanes, if `value` varies along them.
    pub(super) fn varies(&self, value: Value, point: &Point) -> Option<Lanes> {
        point.lanes.filter(|lanes| self.kernel.values[value].axes.contains(&lanes.axis))
    }

    /// Reads a tile from where it is kept, or else computes it.
    pub(super) fn eval(&mut self, value: Value, point: &mut Point) -> Reg {
        if let Some(&reg) = self.scalars.get(&value).or(point.known.get(&value)) {
            return reg;
        }
        let reg = if self.is_inline(value) { self.compute(value, point) } else { self.read(value, point) };
        point.known.insert(value, reg);
        reg
    }

    /// Evaluates a tile at several points, with their instructions interleaved.
    pub(super) fn eval_all(&mut self, value: Value, points: &mut [Point], element: Element<'a>) -> Vec<Reg> {
        let regs = points.iter_mut().map(|point| element(self, value, point)).collect();
        self.b.interleave();
        regs
    }

    /// Whether a value's own operation takes vectors.
    fn has_lanes(&self, value: Value) -> bool {
        let data = &self.kernel.values[value];
        let dtype = |value: Value| self.kernel.values[value].dtype;
        match data.op {
            Op::Load { .. } | Op::Gather { .. } => true,
            Op::Binary(BinaryOp::Rem, ..) if data.dtype.is_float() => false,
            _ => data.op.operands().into_iter().all(|operand| dtype(operand).bytes() < 8),
        }
    }

    /// Applies a value's own operation.
    pub(super) fn compute(&mut self, value: Value, point: &mut Point) -> Reg {
        if let Some(lanes) = self.varies(value, point).filter(|_| !self.has_lanes(value)) {
            return self.lane_by_lane(value, point, lanes, Self::compute);
        }
        let data = &self.kernel.values[value];
        let dtype = data.dtype;
        let dtype_of = |value: Value| self.kernel.values[value].dtype;
        match data.op {
            Op::Const(constant) => arithmetic::constant(&mut self.b, constant),
            Op::Scalar(scalar) => {
                let bits = self.word_as(Word::Scalar(scalar), lane_of(dtype).as_int());
                arithmetic::from_bits(&mut self.b, dtype, bits)
            }
            Op::Size(ref size) => {
                let size = self.size(size);
                self.b.convert(Unary::Convert, size, lane_of(dtype))
            }
            Op::Index(axis) => self.index(axis, point),
            Op::Start(axis) => self.span(axis).start,
            Op::End(axis) => {
                let span = self.span(axis);
                self.b.binary(Binary::Add, span.start, span.extent)
            }
            Op::Broadcast(inner, _) | Op::Mask { value: inner, .. } => self.eval(inner, point),
            Op::Load { tensor, ref index, fill } => self.load(value, tensor, index, fill, point),
            Op::Gather { value: source, axis, index } => self.gather(value, source, axis, index, point),
            ref op if op.is_arithmetic() => {
                let operands = op.operands().into_iter().map(|operand| (dtype_of(operand), self.eval(operand, point)));
                let operands: Vec<_> = operands.collect();
                self.pointwise(op, dtype, &operands)
            }
            Op::Dot { acc, .. } => match self.byte_dot(value).filter(|_| self.plan.storage.is_inline_dot(value)) {
                Some(bytes) => self.inline_dot(value, bytes, acc, point),
                None => self.read(value, point),
            },
            _ => self.read(value, point),
        }
    }

    /// A constant, or arithmetic on `operands`, each with its type.
    pub(super) fn pointwise(&mut self, op: &Op, dtype: DType, operands: &[(DType, Reg)]) -> Reg {
        let b = &mut self.b;
        match (op, operands) {
            (&Op::Const(constant), _) => arithmetic::constant(b, constant),
            (&Op::Unary(op, _), &[(from, x)]) => arithmetic::unary(b, op, from, x),
            (&Op::Binary(op, ..), &[(_, x), (_, y)]) => arithmetic::binary(b, op, dtype, x, y),
            (&Op::Compare(op, ..), &[(from, x), (_, y)]) => arithmetic::compare(b, op, from, x, y),
            (Op::Select(..), &[(_, condition), (_, x), (_, y)]) => b.select(condition, x, y),
            (Op::MulAdd(..), &[(_, x), (_, y), (_, z)]) => arithmetic::mul_add(b, dtype, [x, y, z]),
            (Op::Cast(_), &[(from, x)]) => arithmetic::cast(b, from, dtype, x),
            (Op::Bitcast(_), &[(from, x)]) => {
                let mut bits = arithmetic::to_bits(b, from, x);
                if from == DType::I16 {
                    bits = b.with(Binary::And, bits, 0xffff);
                }
                arithmetic::from_bits(b, dtype, bits)
            }
            _ => unreachable!("{op:?} is not pointwise"),
        }
    }

    fn index(&mut self, axis: Axis, point: &Point) -> Reg {
        let first = self.coordinate(point, axis);
        let first = self.b.convert(Unary::Convert, first, Lane::I32);
        if point.lanes.is_none_or(|lanes| lanes.axis != axis) {
            return first;
        }
        let iota = self.iota();
        self.b.binary(Binary::Add, first, iota)
    }

    /// The numbers of the lanes.
    pub(super) fn iota(&mut self) -> Reg {
        self.b.pure(Type { lane: Lane::I32, vector: true }, Expr::Iota)
    }

    /// An integer tile at a point without its lanes, as an i64. A u64 past `i64::MAX` comes out negative.
    pub(super) fn position(&mut self, value: Value, point: &Point) -> Reg {
        let reg = self.eval(value, &mut point.with_lanes(None));
        arithmetic::cast(&mut self.b, self.kernel.values[value].dtype, DType::I64, reg)
    }
}
