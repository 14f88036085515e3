//! Reads whose lanes are not side by side: `Op::Gather`, and loads with computed or strided coordinates.
//!
//! A wide rung reads elements of up to 32 bits at 32-bit coordinates with its gather instruction. The offsets have 64 bits, so
//! that serves a tensor of any size. Everything else goes a lane at a time.

use tilekiln_bundle::Word;
use tilekiln_ir::{Axis, CompareOp, Const, Coord, DType, Op, TensorId, Value};

use super::nest::{Lanes, Point};
use super::{Lowering, arithmetic, lane_of};
use crate::plan::in_range;
use crate::vector::{Binary, Expr, Lane, Reg, Type, Unary};

/// The lanes of one gather: each is at the sum of `places` times their strides in bytes, if it is `valid`.
struct Reach {
    places: Vec<(Reg, Reg)>,
    valid: Reg,
}

impl Lowering<'_> {
    /// A vector of a load whose lanes may lie anywhere.
    pub(super) fn load_scattered(&mut self, value: Value, point: &mut Point, lanes: Lanes) -> Reg {
        let gathered = match self.kernel.values[value].op {
            Op::Load { tensor, ref index, fill } => self.gather_load(tensor, index, fill, point, lanes),
            _ => None,
        };
        gathered.unwrap_or_else(|| self.lane_by_lane(value, point, lanes, Self::compute))
    }

    /// The same, if the rung can gather it.
    fn gather_load(
        &mut self,
        tensor: TensorId,
        index: &[Coord],
        fill: Option<Value>,
        point: &mut Point,
        lanes: Lanes,
    ) -> Option<Reg> {
        let data = &self.kernel.interface.tensors[tensor];
        let mut computed = index.iter().filter_map(|coord| coord.value());
        if !self.b.rung.wide || data.dtype.bytes() > 4 || computed.any(|value| self.varies_in_64_bits(value, point)) {
            return None;
        }
        let (zero, mut base) = (self.b.int(0), self.word(Word::Address(tensor)));
        let mut reach = self.reach(point);
        for (dimension, (&coord, extent)) in index.iter().zip(&data.shape).enumerate() {
            let (stride, end) = (self.stride(tensor, dimension), self.size(extent));
            let bytes = self.b.with(Binary::Mul, stride, data.dtype.bytes());
            // The coordinate is a scalar, a vector, or the sum of both.
            let (first, vector) = match coord {
                Coord::Axis(axis) => {
                    (self.coordinate(point, axis), (axis == lanes.axis).then(|| (self.iota(), DType::I32)))
                }
                Coord::Value(value) if self.varies(value, point).is_some() => {
                    (zero, Some((self.eval(value, point), self.kernel.values[value].dtype)))
                }
                Coord::Value(value) => (self.position(value, point), None),
            };
            if !in_range(self.kernel, coord, extent) {
                let inside = match vector {
                    Some((reg, dtype)) => {
                        let [low, high] = [zero, end].map(|bound| self.b.binary(Binary::Sub, bound, first));
                        self.between(reg, dtype, low, high)
                    }
                    None => self.b.binary(Binary::Below, first, end),
                };
                reach.valid = self.b.binary(Binary::And, reach.valid, inside);
            }
            let offset = self.b.binary(Binary::Mul, first, bytes);
            base = self.b.binary(Binary::Add, base, offset);
            reach.places.extend(vector.map(|(reg, _)| (reg, bytes)));
        }
        let collect = if data.dtype.bytes() == 4 { Self::collect } else { Self::collect_narrow };
        let (valid, element) = (reach.valid, collect(self, data.dtype, base, reach));
        let Some(fill) = fill else { return Some(element) };
        let fill = self.eval(fill, point);
        Some(self.b.select(valid, element, fill))
    }

    /// The tile `value`, which is `source` at the positions `index` of an axis.
    pub(super) fn gather(&mut self, value: Value, source: Value, axis: Axis, index: Value, point: &mut Point) -> Reg {
        let (span, zero) = (self.span(axis), self.b.int(0));
        let lanes = self.varies(value, point);
        let Some(lanes) = lanes.filter(|_| self.varies(index, point).is_some()) else {
            let position = self.position(index, point);
            let place = self.b.binary(Binary::Sub, position, span.start);
            let inside = self.b.binary(Binary::Below, place, span.extent);
            let place = self.b.select(inside, place, zero);
            let element = self.eval(source, &mut point.with_lanes(lanes).at(axis, place, 0));
            let nothing = self.b.number(element, 0.0);
            return self.b.select(inside, element, nothing);
        };
        let possible = self.b.rung.wide && !self.varies_in_64_bits(index, point) && !self.scalars.contains_key(&source);
        let Some(buffer) = self.plan.buffers.get(&source).filter(|buffer| possible && buffer.panel.is_none()) else {
            return self.lane_by_lane(value, point, lanes, Self::compute);
        };
        let (positions, end) = (self.eval(index, point), self.b.binary(Binary::Add, span.start, span.extent));
        let inside = self.between(positions, self.kernel.values[index].dtype, span.start, end);
        // The source may have its own lanes on another axis, and then has no padding along this one.
        let (extent, place) = (self.span(lanes.axis).extent, self.place(point, lanes.axis));
        let left = Some(self.b.binary(Binary::Sub, extent, place));
        let mut reach = self.reach(&point.with_lanes(Some(Lanes { left, ..lanes })));
        reach.valid = self.b.binary(Binary::And, reach.valid, inside);
        for &(along, stride) in &buffer.strides {
            let places = if along == axis {
                let start = self.b.convert(Unary::Convert, span.start, Lane::I32);
                self.b.binary(Binary::Sub, positions, start)
            } else if along == lanes.axis {
                self.iota()
            } else {
                continue;
            };
            reach.places.push((places, self.b.int(stride as i64)));
        }
        let address = self.address_in(buffer, &point.at(axis, zero, 0));
        let base = self.b.pointer(address);
        self.collect(self.kernel.values[source].dtype, base, reach)
    }

    fn varies_in_64_bits(&self, value: Value, point: &Point) -> bool {
        self.varies(value, point).is_some() && self.kernel.values[value].dtype.bytes() == 8
    }

    /// The live lanes of a point, with no places yet.
    fn reach(&mut self, point: &Point) -> Reach {
        Reach { places: Vec::new(), valid: self.live(point).unwrap_or_else(|| self.b.truth(true)) }
    }

    /// Whether each integer of at most 32 bits lies in `low..high`, which are i64 scalars.
    fn between(&mut self, reg: Reg, dtype: DType, low: Reg, high: Reg) -> Reg {
        let first = self.b.with(Binary::Max, low, Const::lowest(dtype).to_float());
        let end = self.b.with(Binary::Min, high, Const::highest(dtype).to_float() + 1.0);
        let (any, last) = (self.b.compare(CompareOp::Lt, first, end), self.b.with(Binary::Sub, end, 1));
        let [first, last] = [first, last].map(|bound| self.b.convert(Unary::Convert, bound, Lane::I32));
        let [past, most] = [reg, last].map(|reg| self.b.binary(Binary::Sub, reg, first));
        let near = arithmetic::compare(&mut self.b, CompareOp::Le, DType::U32, past, most);
        self.b.binary(Binary::And, near, any)
    }

    /// Reads each narrow element as part of its aligned word, which never crosses into another page.
    fn collect_narrow(&mut self, dtype: DType, base: Reg, mut reach: Reach) -> Reg {
        let mut low = self.b.convert(Unary::Convert, base, Lane::I32);
        for &(places, stride) in &reach.places {
            let stride = self.b.convert(Unary::Convert, stride, Lane::I32);
            let offsets = self.b.binary(Binary::Mul, places, stride);
            low = self.b.binary(Binary::Add, low, offsets);
        }
        let within = self.b.with(Binary::And, low, 3);
        // Places have no sign, so the base steps back instead.
        reach.places.push((self.b.with(Binary::Xor, within, 3), self.b.int(1)));
        let base = self.b.with(Binary::Sub, base, 3);
        let (words, amount) = (self.collect(DType::I32, base, reach), self.b.with(Binary::Shl, within, 3));
        let bits = self.b.binary(Binary::ShrUnsigned, words, amount);
        self.element_in(dtype, bits)
    }

    /// Reads 32-bit lanes, and zero for those that are not valid.
    fn collect(&mut self, dtype: DType, base: Reg, reach: Reach) -> Reg {
        let places = reach.places.into_iter().map(|(places, stride)| (self.b.splat(places), stride)).collect();
        let expr = Expr::Gather { base, mask: self.b.splat(reach.valid), places };
        let lane = if dtype == DType::Bool { Lane::I32 } else { lane_of(dtype) };
        let reg = self.b.pinned(Type { lane, vector: true }, expr);
        if dtype == DType::Bool { arithmetic::from_bits(&mut self.b, dtype, reg) } else { reg }
    }
}
