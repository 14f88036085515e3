//! Addresses in tensors, their range checks, and loads.
//!
//! A vector is one instruction when its lanes step through the last dimension and all are in range. One that is
//! known not to step so is [a field of records](super::window), [strided](super::strided), or else
//! [gathered](super::gather). Every other case goes a lane at a time.

use tilekiln_bundle::Word;
use tilekiln_ir::algebra::at_most;
use tilekiln_ir::{Access, Affine, CompareOp, Const, Coord, DType, Size, TensorId, Value};
use tilekiln_passes::Roles;

use super::nest::{Lanes, Point};
use super::{Lowering, arithmetic, lane_of};
use crate::plan::in_range;
use crate::vector::{Address, Binary, Expr, Memory, Mode, Reg, Type};

/// Where the first element at a point is, and whether it may be accessed there.
pub struct Site {
    pub address: Address,
    pub valid: Reg,
}

impl Lowering<'_> {
    /// The stride of a dimension, in elements.
    pub(super) fn stride(&mut self, tensor: TensorId, dimension: usize) -> Reg {
        let data = &self.kernel.interface.tensors[tensor];
        if data.access == Access::Temp {
            return self.size(&data.shape[dimension + 1..].iter().cloned().fold(Size::Const(1), |a, b| a * b));
        }
        self.word(Word::Stride(tensor, dimension as u8))
    }

    /// Locates one element or, with `lanes`, a run of them along the last dimension.
    pub(super) fn locate(&mut self, tensor: TensorId, index: &[Coord], point: &Point, lanes: Option<Lanes>) -> Site {
        let data = &self.kernel.interface.tensors[tensor];
        let mut valid = self.b.truth(true);
        let mut terms = Vec::new();
        let in_main_loop = lanes.is_some_and(|lanes| lanes.left.is_none());
        for (dimension, (&coord, extent)) in index.iter().zip(&data.shape).enumerate() {
            let run = lanes.filter(|_| dimension + 1 == index.len());
            let shifted =
                run.filter(|_| in_main_loop).and_then(|run| self.assume_run_inside(coord, extent, point, run));
            let parts = match coord {
                _ if shifted.is_some() => shifted.into_iter().flatten().collect(),
                Coord::Axis(axis) => {
                    let place = point.places.get(&axis).map(|place| [place.reg, self.b.int(place.plus.into())]);
                    place.into_iter().flatten().chain([self.span(axis).start]).collect()
                }
                Coord::Value(value) => vec![self.position(value, point)],
            };
            if shifted.is_none() && !in_range(self.kernel, coord, extent) {
                let first = parts.iter().fold(self.b.int(0), |sum, &part| self.b.binary(Binary::Add, sum, part));
                let inside = self.inside(first, extent, run, coord.value().is_some());
                // A row's own test comes first. The two loops sum in different orders, and spans vary with the threads.
                if !(in_main_loop && ((run.is_none() && self.assume(inside)) || self.assume_span_inside(coord, extent)))
                {
                    valid = self.b.binary(Binary::And, valid, inside);
                }
            }
            let mut stride = self.stride(tensor, dimension);
            if let Some(run) = run {
                if run.left.is_some() {
                    let dense = self.b.is(stride, CompareOp::Eq, 1);
                    valid = self.b.binary(Binary::And, valid, dense);
                } else if data.access != Access::Temp {
                    self.assume_stride(Word::Stride(tensor, dimension as u8), 1);
                }
                stride = self.b.int(1);
            }
            let bytes = self.b.with(Binary::Mul, stride, data.dtype.bytes());
            terms.extend(parts.into_iter().map(|part| self.b.binary(Binary::Mul, part, bytes)));
        }
        let pointer = self.word(Word::Address(tensor));
        Site { address: self.b.address(pointer, terms), valid }
    }

    /// Lets the open main loop take all of a span to be in range, if the coordinate is just that span.
    fn assume_span_inside(&mut self, coord: Coord, extent: &Size) -> bool {
        let Coord::Axis(axis) = coord else { return false };
        let (span, extent) = (self.span(axis), self.size(extent));
        let room = self.b.binary(Binary::Sub, extent, span.start);
        let (starts, ends) =
            (self.b.binary(Binary::Below, span.start, extent), self.b.compare(CompareOp::Le, span.extent, room));
        let inside = self.b.binary(Binary::And, starts, ends);
        self.assume(inside)
    }

    /// Ends the open main loop before a computed coordinate leaves its range, and gives the terms of that coordinate.
    ///
    /// One that may start below zero, as a stencil's does, is left to be checked at each vector.
    fn assume_run_inside(&mut self, coord: Coord, extent: &Size, point: &Point, run: Lanes) -> Option<[Reg; 3]> {
        let (value, place, affine) = (coord.value()?, *point.places.get(&run.axis)?, Affine::of(self.kernel, coord));
        let rises = affine.axes.values().chain([&affine.constant]).all(|term| at_most(&0.into(), term));
        if !rises || !affine.opaque.is_empty() || self.kernel.values[value].dtype != DType::I32 {
            return None;
        }
        let (zero, extent) = (self.b.int(0), self.size(extent));
        let mut start = point.at(run.axis, zero, 0);
        let first = self.position(value, &start);
        let extent = self.b.with(Binary::Min, extent, 1u32 << 31);
        // The coordinate may slide with the loops inside the main one, and must be in range at all of their places.
        let mut reach = zero;
        for (&axis, step) in affine.axes.iter().filter(|&(&axis, _)| axis != run.axis) {
            if point.places.get(&axis).is_some_and(|place| self.is_inside_main(place.reg)) {
                let places = self.span(axis).extent;
                let last = self.b.with(Binary::Sub, places, 1);
                let further = self.b.with(Binary::Mul, last, u16::try_from(step.as_const()?).ok()?);
                (start, reach) = (start.at(axis, zero, 0), self.b.binary(Binary::Add, reach, further));
            }
        }
        let least = if reach == zero { first } else { self.position(value, &start) };
        let (starts, mut room) =
            (self.b.binary(Binary::Below, least, extent), self.b.binary(Binary::Sub, extent, least));
        if reach != zero {
            room = self.b.binary(Binary::Sub, room, reach);
            room = self.b.with(Binary::Max, room, 0);
        }
        let room = self.b.select(starts, room, zero);
        self.assume_within(point, room).then(|| [first, place.reg, self.b.int(place.plus.into())])
    }

    /// Whether a position, and the rest of its run if it has one, is in `0..extent`.
    fn inside(&mut self, first: Reg, extent: &Size, run: Option<Lanes>, wraps: bool) -> Reg {
        let mut extent = self.size(extent);
        let starts = self.b.binary(Binary::Below, first, extent);
        let Some(run) = run else { return starts };
        if wraps {
            // The lanes of an i32 coordinate that passes 2^31 turn negative.
            extent = self.b.with(Binary::Min, extent, 1u32 << 31);
        }
        let width = self.b.int(self.b.rung.lanes.into());
        let count = run.left.map_or(width, |left| self.b.binary(Binary::Min, left, width));
        let end = self.b.binary(Binary::Add, first, count);
        let ends = self.b.compare(CompareOp::Le, end, extent);
        self.b.binary(Binary::And, starts, ends)
    }

    /// Locates a vector that one instruction can access if it is valid, and gives that instruction's mode.
    pub(super) fn locate_run(
        &mut self,
        tensor: TensorId,
        index: &[Coord],
        point: &Point,
        lanes: Lanes,
    ) -> Option<(Site, Mode)> {
        if !Roles::contiguous(self.kernel, index).contains(&lanes.axis) {
            return None;
        }
        let mut site = self.locate(tensor, index, point, Some(lanes));
        let Some(left) = lanes.left else { return Some((site, Mode::All)) };
        if self.b.rung.wide && self.kernel.interface.tensors[tensor].dtype.bytes() == 4 {
            return Some((site, self.live(point).map_or(Mode::All, Mode::Masked)));
        }
        let full = self.b.is(left, CompareOp::Ge, self.b.rung.lanes);
        site.valid = self.b.binary(Binary::And, site.valid, full);
        Some((site, Mode::All))
    }

    /// How an element lies in memory, and whether its lane needs converting from its bits there.
    pub(super) fn memory(&self, dtype: DType, vector: bool) -> (Memory, bool) {
        match dtype {
            DType::I8 => (Memory::I8, false),
            DType::U8 => (Memory::U8, false),
            DType::I16 => (Memory::I16, false),
            DType::U16 => (Memory::U16, false),
            DType::Bool => (Memory::U8, true),
            DType::F16 if vector && self.b.rung.wide => (Memory::Half, false),
            DType::F16 | DType::BF16 => (Memory::U16, true),
            _ => (Memory::Full, false),
        }
    }

    /// Loads elements. A `guarded` address is valid only where the load stands.
    pub(super) fn fetch(&mut self, dtype: DType, vector: bool, address: Address, mode: Mode, guarded: bool) -> Reg {
        let (memory, as_bits) = self.memory(dtype, vector);
        let ty = Type { lane: if as_bits { lane_of(dtype).as_int() } else { lane_of(dtype) }, vector };
        let reg = if guarded {
            self.b.pinned(ty, Expr::Load(memory, address, mode))
        } else {
            self.b.load(ty, memory, address, mode)
        };
        if as_bits { arithmetic::from_bits(&mut self.b, dtype, reg) } else { reg }
    }

    pub(super) fn load(
        &mut self,
        value: Value,
        tensor: TensorId,
        index: &[Coord],
        fill: Option<Value>,
        point: &mut Point,
    ) -> Reg {
        let dtype = self.kernel.values[value].dtype;
        let Some(lanes) = point.lanes.filter(|lanes| self.kernel.index_shape(index).contains(&lanes.axis)) else {
            let site = self.locate(tensor, index, point, None);
            if self.b.known_int(site.valid) == Some(1) {
                return self.fetch(dtype, false, site.address, Mode::All, false);
            }
            // Reading scratch instead of an element that is out of range needs no branch.
            let pointer = self.b.pointer(site.address);
            let pointer = self.b.select(site.valid, pointer, self.scratch);
            let element = self.fetch(dtype, false, Address::at(pointer), Mode::All, false);
            let fill = match fill {
                Some(fill) => self.eval(fill, point),
                None => arithmetic::constant(&mut self.b, Const::zero(dtype)),
            };
            return self.b.select(site.valid, element, fill);
        };
        let Some((site, mode)) = self.locate_run(tensor, index, point, lanes) else {
            let field = self.load_field(value, tensor, index, point, lanes);
            let shuffled = field.or_else(|| self.load_strided(value, tensor, index, point, lanes));
            return shuffled.unwrap_or_else(|| self.load_scattered(value, point, lanes));
        };
        if self.plan.storage.last_pass(value) == Some(self.position) {
            self.prefetch(tensor, index, point, site.address);
        }
        if self.b.known_int(site.valid) == Some(1) {
            return self.fetch(dtype, true, site.address, mode, false);
        }
        let whole = |this: &mut Self| this.fetch(dtype, true, site.address, mode, true);
        self.either(lane_of(dtype), site.valid, whole, |this| this.lane_by_lane(value, point, lanes, Self::compute))
    }
}
