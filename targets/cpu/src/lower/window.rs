//! Loads in which each lane reads a *window* of 16 neighbouring bytes, and the lanes lie evenly spaced.
//!
//! That is an array of records, such as the blocks of a quantised matrix. A vector of windows costs one load a lane
//! and eight shuffles, and all the fields that lie in one window share them.

use tilekiln_bundle::Word;
use tilekiln_ir::{Access, Affine, CompareOp, Coord, DType, Size, TensorId, Value};

use super::access::Site;
use super::nest::{Lanes, Point};
use super::{Lowering, arithmetic, lane_of};
use crate::plan::{WINDOW, in_range};
use crate::vector::{Address, Binary, Expr, Lane, Reg, Type};

/// The elements that each lane reads along the last dimension.
#[derive(Clone, Copy)]
pub struct Run {
    pub length: u32,
    /// Whether they all lie where the index itself goes, so that what is proved of it holds for them.
    pub alive: bool,
}

impl Lowering<'_> {
    /// Locates a run for each of the lanes, or with none just one. Gives the bytes from one lane's run to the next too.
    ///
    /// The index may lack its last coordinate, which leaves the run's start and its range to the caller.
    pub(super) fn locate_runs(
        &mut self,
        tensor: TensorId,
        index: &[Coord],
        point: &Point,
        lanes: Option<Lanes>,
        run: Run,
    ) -> Option<(Site, Reg)> {
        let step = |&coord: &Coord| match lanes {
            Some(lanes) => {
                u16::try_from(Affine::of(self.kernel, coord).step(self.kernel, lanes.axis)?.as_const()?).ok()
            }
            None => Some(0),
        };
        let steps: Vec<u16> = index.iter().map(step).collect::<Option<_>>()?;
        let data = &self.kernel.interface.tensors[tensor];
        let (mut site, mut apart) = (self.locate(tensor, index, point, None), self.b.int(0));
        let in_main_loop = lanes.is_some_and(|lanes| lanes.left.is_none());
        let last_lane = lanes.map_or(apart, |lanes| self.live_lane(lanes, self.b.rung.lanes - 1));
        for (dimension, ((&coord, extent), step)) in index.iter().zip(&data.shape).zip(steps).enumerate() {
            let stride = match data.shape[dimension + 1..] {
                // Records that lie end to end need no registers for their offsets.
                [Size::Const(length @ 1..=256)] if step > 0 && in_main_loop && data.access != Access::Temp => {
                    self.assume_stride(Word::Stride(tensor, dimension as u8), length as u32);
                    self.b.int(length)
                }
                _ => self.stride(tensor, dimension),
            };
            let bytes = self.b.with(Binary::Mul, stride, u32::from(step) * data.dtype.bytes());
            apart = self.b.binary(Binary::Add, apart, bytes);
            let is_last = dimension + 1 == data.shape.len();
            if (step == 0 && !is_last) || (in_range(self.kernel, coord, extent) && (run.alive || !is_last)) {
                continue;
            }
            let first = match coord {
                Coord::Axis(axis) => self.coordinate(point, axis),
                Coord::Value(value) => self.position(value, point),
            };
            let reach = self.b.with(Binary::Mul, last_lane, step);
            let reach = self.b.with(Binary::Add, reach, if is_last { run.length - 1 } else { 0 });
            let (furthest, extent) = (self.b.binary(Binary::Add, first, reach), self.size(extent));
            // An i32 coordinate that passes 2^31 turns negative.
            let extent = if coord.value().is_some() { self.b.with(Binary::Min, extent, 1u32 << 31) } else { extent };
            let inside = self.b.binary(Binary::Below, furthest, extent);
            site.valid = self.b.binary(Binary::And, site.valid, inside);
        }
        let dimension = data.shape.len() - 1;
        if lanes.is_none_or(|lanes| lanes.left.is_some()) {
            let stride = self.stride(tensor, dimension);
            let dense = self.b.is(stride, CompareOp::Eq, 1);
            site.valid = self.b.binary(Binary::And, site.valid, dense);
        } else if data.access != Access::Temp {
            self.assume_stride(Word::Stride(tensor, dimension as u8), 1);
        }
        Some((site, apart))
    }

    /// A lane's number or, if that lane is dead, the last live one's.
    fn live_lane(&mut self, lanes: Lanes, lane: u32) -> Reg {
        let lane = self.b.int(lane.into());
        let Some(left) = lanes.left else { return lane };
        let last = self.b.with(Binary::Sub, left, 1);
        self.b.binary(Binary::Min, lane, last)
    }

    /// The four words of each lane's window. A `guarded` address is valid only where the loads stand.
    pub(super) fn windows(&mut self, first: Reg, apart: Reg, lanes: Lanes, guarded: bool) -> [Reg; 4] {
        let (ty, width) = (Type { lane: Lane::I32, vector: true }, self.b.rung.lanes);
        let mut rows = [0, 1, 2, 3].map(|row| {
            let address = |lane| {
                let lane = self.live_lane(lanes, lane);
                Address { index: Some(self.b.binary(Binary::Mul, lane, apart)), ..Address::at(first) }
            };
            let pieces = Expr::Pieces((row..width).step_by(4).map(address).collect());
            if guarded { self.b.pinned(ty, pieces) } else { self.b.read(ty, pieces) }
        });
        // Two perfect shuffles transpose each square of four words by four.
        for _ in 0..2 {
            let [a, b, c, d] = rows;
            let (low, high) = (Binary::UnpackLow, Binary::UnpackHigh);
            rows = [(low, a, c), (high, a, c), (low, b, d), (high, b, d)].map(|(op, x, y)| self.b.binary(op, x, y));
        }
        rows
    }

    /// A vector of a load whose last coordinate is a constant, if a record is long enough to hold a window.
    pub(super) fn load_field(
        &mut self,
        value: Value,
        tensor: TensorId,
        index: &[Coord],
        point: &Point,
        lanes: Lanes,
    ) -> Option<Reg> {
        let (data, (last, outer)) = (&self.kernel.interface.tensors[tensor], index.split_last()?);
        let (dtype, window) = (data.dtype, i128::from(WINDOW));
        let bytes = i128::from(dtype.bytes());
        let at = self.kernel.constant(last.value()?)?.to_int() * bytes;
        let end = i128::from(data.shape.last()?.as_const()?) * bytes;
        if bytes > 4 || !(0..end).contains(&at) || !(window..1 << 30).contains(&end) {
            return None;
        }
        // Windows count from the record's end, because a header is what makes its length odd.
        let start = (end - ((end - at - 1) / window + 1) * window).max(0);
        let (site, apart) = self.locate_runs(tensor, outer, point, Some(lanes), Run { length: 1, alive: true })?;
        let field = |this: &mut Self, guarded| {
            let first = this.b.pointer(site.address);
            let first = this.b.with(Binary::Add, first, start as i32);
            let word = this.windows(first, apart, lanes, guarded)[(at - start) as usize / 4];
            let bits = this.b.with(Binary::ShrUnsigned, word, (at - start) as i32 % 4 * 8);
            this.element_in(dtype, bits)
        };
        if self.b.known_int(site.valid) == Some(1) {
            return Some(field(self, false));
        }
        let singly = |this: &mut Self| this.lane_by_lane(value, point, lanes, Self::compute);
        Some(self.either(lane_of(dtype), site.valid, |this| field(this, true), singly))
    }

    /// The element in the low bits of a word, whatever the others hold.
    pub(super) fn element_in(&mut self, dtype: DType, word: Reg) -> Reg {
        let bits = if dtype == DType::Bool { self.b.with(Binary::And, word, 0xff) } else { word };
        arithmetic::from_bits(&mut self.b, dtype, bits)
    }
}
