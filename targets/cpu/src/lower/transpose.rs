//! Moves a tile's lanes from one axis to another, a square of vectors at a time.

use tilekiln_ir::{Axes, Axis, CompareOp, Op, Value};

use super::nest::{Body, Lanes, Point};
use super::value::Element;
use super::window::Run;
use super::{Lowering, lane_of};
use crate::plan::{STAGE, WINDOW, spread};
use crate::vector::{Binary, Lane, Reg, Type};

/// The most lanes at which loading windows takes fewer instructions than shuffling whole rows.
const MOST_WINDOWS: u32 = 8;

/// One square: its first element, and its lanes before and after.
pub struct Square {
    corner: Point,
    reading: Lanes,
    writing: Lanes,
}

impl<'a> Lowering<'a> {
    /// Visits the squares of a tile that is read along one axis and written along another.
    pub(super) fn squares(&mut self, axes: &Axes, (from, to): (Axis, Axis), body: Body<'_, 'a, Square>) {
        let (width, zero) = (self.b.rung.lanes, self.b.int(0));
        let [from_extent, to_extent] = [from, to].map(|axis| self.span(axis).extent);
        let others = &spread(self.kernel, axes) - &Axes::from([from, to]);
        self.each(&others, &Point::default(), &mut |this, point| {
            this.count(zero, to_extent, width, &mut |this, to_place| {
                this.count(zero, from_extent, width, &mut |this, from_place| {
                    let corner = point.at(to, to_place, 0).at(from, from_place, 0);
                    let [reading, writing] =
                        [(from, from_extent, from_place), (to, to_extent, to_place)].map(|(axis, extent, place)| {
                            Lanes { axis, left: Some(this.b.binary(Binary::Sub, extent, place)) }
                        });
                    body(this, Square { corner, reading, writing });
                });
            });
        });
    }

    /// Evaluates a square of `value` into the staging area, and hands its columns to `sink`.
    pub(super) fn turn(
        &mut self,
        square: &Square,
        value: Value,
        element: Element<'a>,
        sink: Body<'_, 'a, (Point, Reg)>,
    ) {
        let (&Square { ref corner, reading, writing }, bytes) = (square, 4 * self.b.rung.lanes);
        self.each_lane(corner, writing, &mut |this, (row, point)| {
            let reg = element(this, value, &mut point.with_lanes(Some(reading)));
            let (reg, address) = (this.b.splat(reg), this.slot(STAGE, row, bytes));
            this.spill(address, reg);
        });
        self.turn_stage();
        let ty = Type { lane: lane_of(self.kernel.values[value].dtype), vector: true };
        self.each_lane(corner, reading, &mut |this, (row, point)| {
            let address = this.slot(STAGE, row, bytes);
            let reg = this.reload(ty, address, true);
            sink(this, (point.with_lanes(Some(writing)), reg));
        });
    }

    /// Fills the buffer of a load whose memory runs across the buffer's lanes.
    pub(super) fn transpose_load(&mut self, value: Value, turn: (Axis, Axis)) {
        self.squares(&self.kernel.values[value].axes, turn, &mut |this, square| {
            let staged = |this: &mut Self| {
                this.turn(&square, value, Self::compute, &mut |this, (point, reg)| this.write(value, &point, reg));
            };
            match this.locate_square(value, &square) {
                Some((valid, first, apart)) => {
                    this.branch(valid, |this| this.load_columns(value, &square, first, apart), staged);
                }
                None => staged(this),
            }
        });
    }

    /// For a load of words: whether the square's rows are whole and in range, where the first is, and their distance.
    fn locate_square(&mut self, value: Value, square: &Square) -> Option<(Reg, Reg, Reg)> {
        let (data, width) = (&self.kernel.values[value], self.b.rung.lanes);
        let Op::Load { tensor, index, .. } = &data.op else { return None };
        if data.dtype.bytes() != 4 || width > MOST_WINDOWS {
            return None;
        }
        let run = Run { length: width, alive: true };
        let (site, apart) = self.locate_runs(*tensor, index, &square.corner, Some(square.writing), run)?;
        let whole = self.b.is(square.reading.left?, CompareOp::Ge, width);
        Some((self.b.binary(Binary::And, site.valid, whole), self.b.pointer(site.address), apart))
    }

    /// Reads such a square's columns straight from memory, as [windows](super::window).
    fn load_columns(&mut self, value: Value, square: &Square, first: Reg, apart: Reg) {
        let (point, from) = (square.corner.with_lanes(Some(square.writing)), square.reading.axis);
        let place = self.place(&point, from);
        for start in (0..self.b.rung.lanes).step_by(WINDOW as usize / 4) {
            let window = self.b.with(Binary::Add, first, 4 * start);
            for (column, words) in (start..).zip(self.windows(window, apart, square.writing, true)) {
                let elements = self.element_in(self.kernel.values[value].dtype, words);
                self.write(value, &point.at(from, place, column), elements);
            }
        }
    }

    /// Transposes the square of vectors in the staging area.
    fn turn_stage(&mut self) {
        let rows = self.staged(Type { lane: Lane::F32, vector: true });
        (0..).zip(self.unzip(rows)).for_each(|(row, reg)| self.spill(self.stage_row(row), reg));
    }

    /// Of `n` vectors that lie end to end, gives element `i` to vector `i % n`. `n` is a power of two. It takes one perfect
    /// shuffle for each bit of a lane's number.
    pub(super) fn unzip(&mut self, mut rows: Vec<Reg>) -> Vec<Reg> {
        for _ in 0..self.b.rung.lanes.ilog2() {
            let (upper, lower) = rows.split_at(rows.len() / 2);
            let pairs = upper.iter().zip(lower);
            rows = pairs
                .flat_map(|(&a, &b)| [Binary::ZipLow, Binary::ZipHigh].map(|zip| self.b.binary(zip, a, b)))
                .collect();
        }
        rows
    }
}
