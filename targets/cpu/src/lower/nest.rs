//! Loop nests over the axes of a tile, and the points that they visit.
//!
//! The lanes' axis gets two loops. The main one takes several whole vectors at a time, and assumes dense strides and
//! rows in range. The last one takes one vector at a time, with a mask and any strides. So no guard is needed for any view.
//! A long fold has another main loop before those, which reads [several runs](super::runs) at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tilekiln_bundle::Word;
use tilekiln_ir::{Axes, Axis, AxisKind, CompareOp, Op, Value};

use super::runs::Runs;
use super::{Lowering, lane_of};
use crate::plan::{SHORT_ROW, capacity, longest_step, spread};
use crate::vector::{Binary, Lane, Reg, Stmt, Unary};

/// A place in a span, as an i64 register plus a constant, which addresses can fold.
#[derive(Clone, Copy)]
pub struct Place {
    pub reg: Reg,
    pub plus: u32,
}

/// The lanes of a vector.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub axis: Axis,
    /// In the last loop, how many elements are left, which may be more than a vector holds.
    pub left: Option<Reg>,
}

/// One element of a tile, or one vector of them. An axis that is not named is at its first place.
#[derive(Clone, Default)]
pub struct Point {
    pub places: BTreeMap<Axis, Place>,
    pub lanes: Option<Lanes>,
    pub known: HashMap<Value, Reg>,
    /// For an inline dot: the words of its streamed factor, where another point has unpacked them.
    pub words: HashMap<Value, Vec<Reg>>,
}

impl Point {
    pub fn at(&self, axis: Axis, reg: Reg, plus: u32) -> Point {
        let mut places = self.places.clone();
        places.insert(axis, Place { reg, plus });
        Point { places, lanes: self.lanes, ..Point::default() }
    }

    /// This point with the places and the lanes of another added.
    pub fn join(&self, other: &Point) -> Point {
        let mut point = self.with_lanes(self.lanes.or(other.lanes));
        point.places.extend(&other.places);
        point
    }

    pub fn with_lanes(&self, lanes: Option<Lanes>) -> Point {
        Point { places: self.places.clone(), lanes, ..Point::default() }
    }
}

/// How to step along the lanes' axis.
#[derive(Clone, Copy)]
pub struct Sweep {
    /// The vectors in one step of the main loop: a power of two.
    pub unroll: u32,
    pub ending: Ending,
    /// For a masked sweep whose order is free: the runs that a loop before the main one reads side by side.
    pub runs: Option<Runs>,
}

impl Sweep {
    pub fn masked(unroll: u32) -> Sweep {
        Sweep { unroll, ending: Ending::Masked, runs: None }
    }
}

/// How a sweep takes what is left after the last full step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// In masked vectors, which touch nothing past the extent.
    Masked,
    /// In whole vectors. This and the next are for nests that touch only scratch, which is padded.
    Vectors,
    /// In one more step, which needs no second loop.
    Step,
}

/// The open main loop, with what it takes for granted. Unless all of that holds, the last loop does all the work.
pub struct MainLoop {
    index: Reg,
    /// The place of its first vector. That is the index, unless it reads [`Runs`].
    place: Reg,
    strides: Vec<(Word, u32)>,
    conditions: Vec<Reg>,
    /// Places at which it stops.
    limits: Vec<Reg>,
}

pub type Body<'b, 'a, T> = &'b mut dyn FnMut(&mut Lowering<'a>, T);

impl<'a> Lowering<'a> {
    /// A counted loop. One that is known to run at most once leaves no loop behind.
    pub(super) fn count(&mut self, start: Reg, end: Reg, step: u32, body: Body<'_, 'a, Reg>) {
        match self.b.known_int(start).zip(self.b.known_int(end)).map(|(start, end)| end.saturating_sub(start)) {
            Some(..=0) => {}
            Some(length) if length <= step.into() => body(self, start),
            _ => {
                let index = self.b.open_loop();
                body(self, index);
                let body = self.b.close();
                self.b.push(Stmt::Loop { index, start, end, step: step.into(), body });
            }
        }
    }

    /// Visits each element of `axes`, the one that is best for lanes innermost.
    pub(super) fn each(&mut self, axes: &Axes, point: &Point, body: Body<'_, 'a, Point>) {
        let Some(axis) = self.plan.order.sorted(&spread(self.kernel, axes)).pop() else {
            return body(self, point.clone());
        };
        let (zero, extent) = (self.b.int(0), self.span(axis).extent);
        let inner = axes - &Axes::from([axis]);
        self.count(zero, extent, 1, &mut |this, place| this.each(&inner, &point.at(axis, place, 0), body));
    }

    /// Visits all of `axes`, in vectors along `lanes` if there are any.
    pub(super) fn nest(&mut self, axes: &Axes, lanes: Option<Axis>, sweep: Sweep, body: Body<'_, 'a, Vec<Point>>) {
        let outer = axes - &lanes.into_iter().collect();
        self.each(&outer, &Point::default(), &mut |this, point| this.sweep(lanes, sweep, &point, body));
    }

    /// Steps along the lanes' axis. With none, visits the one point.
    pub(super) fn sweep(&mut self, lanes: Option<Axis>, sweep: Sweep, point: &Point, body: Body<'_, 'a, Vec<Point>>) {
        let Some(axis) = lanes else { return body(self, vec![point.clone()]) };
        let width = self.b.rung.lanes;
        let vectors = capacity(self.kernel, axis).div_ceil(width);
        let unroll = sweep.unroll.min(longest_step(vectors));
        let (zero, mut extent) = (self.b.int(0), self.span(axis).extent);
        let group = |reg, count: u32, left| -> Vec<Point> {
            let point = point.with_lanes(Some(Lanes { axis, left }));
            (0..count).map(|number| point.at(axis, reg, number * width)).collect()
        };
        if sweep.ending != Ending::Masked {
            let unit = if sweep.ending == Ending::Step { width * unroll } else { width };
            let rounded = self.b.with(Binary::Add, extent, unit - 1);
            extent = self.b.with(Binary::And, rounded, -f64::from(unit));
        }
        if sweep.ending != Ending::Masked {
            let bulk = self.b.with(Binary::And, extent, -f64::from(width * unroll));
            self.count(zero, bulk, width * unroll, &mut |this, place| body(this, group(place, unroll, None)));
            if unroll > 1 && sweep.ending == Ending::Vectors {
                self.count(bulk, extent, width, &mut |this, place| body(this, group(place, 1, None)));
            }
            return;
        }
        let mut done = zero;
        if let Some(runs) = sweep.runs {
            done = self.main_loop((done, extent), runs, &mut |this, place| {
                let point = point.with_lanes(Some(Lanes { axis, left: None }));
                let points: Vec<Point> = (0..runs.count).map(|run| point.at(axis, place, run * runs.length)).collect();
                points.chunks(unroll as usize).for_each(|points| body(this, points.to_vec()));
            });
        }
        if capacity(self.kernel, axis) >= width * unroll {
            let vectors = Runs { count: unroll, length: width };
            done = self.main_loop((done, extent), vectors, &mut |this, place| body(this, group(place, unroll, None)));
        }
        self.count(done, extent, width, &mut |this, place| {
            let left = this.b.binary(Binary::Sub, extent, place);
            body(this, group(place, 1, Some(left)));
        });
    }

    /// A main loop that takes a vector of each run in a step, and gives `body` the first one's place. Returns where it ends.
    fn main_loop(&mut self, (start, extent): (Reg, Reg), runs: Runs, body: Body<'_, 'a, Reg>) -> Reg {
        let (zero, width, block) = (self.b.int(0), self.b.rung.lanes, f64::from(runs.count * runs.length));
        let mut end = self.b.with(Binary::And, extent, -block);
        let index = self.b.open_loop();
        let mut place = index;
        if runs.length > width {
            let (first, within) =
                (self.b.with(Binary::And, index, -block), self.b.with(Binary::And, index, block - 1.0));
            let along = self.b.with(Binary::Shr, within, runs.count.ilog2());
            place = self.b.binary(Binary::Add, first, along);
        }
        let (strides, conditions, limits) = Default::default();
        let outer = self.main.replace(MainLoop { index, place, strides, conditions, limits });
        body(self, place);
        let body = self.b.close();
        if let Some(MainLoop { strides, mut conditions, limits, .. }) = std::mem::replace(&mut self.main, outer) {
            for limit in BTreeSet::from_iter(limits) {
                let limit = self.b.with(Binary::And, limit, -block);
                end = self.b.binary(Binary::Min, end, limit);
            }
            for (word, dense) in strides {
                let stride = self.word(word);
                conditions.push(self.b.is(stride, CompareOp::Eq, dense));
            }
            end = BTreeSet::from_iter(conditions).into_iter().fold(end, |end, holds| self.b.select(holds, end, zero));
        }
        self.b.push(Stmt::Loop { index, start, end, step: (width * runs.count).into(), body });
        if start == zero { end } else { self.b.binary(Binary::Max, start, end) }
    }

    /// Whether a register is defined inside the open main loop.
    pub(super) fn is_inside_main(&self, reg: Reg) -> bool {
        self.main.as_ref().is_some_and(|main| !self.b.precedes(reg, main.index))
    }

    /// Whether the open loop reads runs side by side.
    pub(super) fn is_in_runs(&self) -> bool {
        self.main.as_ref().is_some_and(|main| main.place != main.index)
    }

    /// Lets the open main loop take a stride to have this value.
    pub(super) fn assume_stride(&mut self, stride: Word, dense: u32) {
        self.main.iter_mut().for_each(|main| main.strides.push((stride.clone(), dense)));
    }

    /// Lets the open main loop take a condition to hold, if that can be tested before it. Returns whether it can.
    ///
    /// What relies on the condition must depend on the loop's index, or the builder could move it out of the loop.
    pub(super) fn assume(&mut self, condition: Reg) -> bool {
        let main = self.main.as_mut().filter(|main| self.b.precedes(condition, main.index));
        main.map(|main| main.conditions.push(condition)).is_some()
    }

    /// The same for a number of places, past which the main loop at `point` must not go.
    pub(super) fn assume_within(&mut self, point: &Point, limit: Reg) -> bool {
        let place = point.lanes.and_then(|lanes| point.places.get(&lanes.axis));
        let main = self.main.as_mut().filter(|main| place.is_some_and(|place| place.reg == main.place));
        main.filter(|main| self.b.precedes(limit, main.index)).map(|main| main.limits.push(limit)).is_some()
    }

    /// The axis for the lanes of a nest that computes `value`. A 64-bit type has none.
    pub(super) fn lanes_for(&self, value: Value, axes: &Axes) -> Option<Axis> {
        let narrow = lane_of(self.kernel.values[value].dtype).bytes() == 4;
        self.plan.order.top(&spread(self.kernel, axes)).filter(|_| narrow)
    }

    /// The tiles that a nest computes in order to evaluate `operands`, or to compute them if `fresh`.
    pub(super) fn computed(&self, operands: &[Value], fresh: bool) -> Vec<Value> {
        let mut inline: Vec<Value> = operands.iter().copied().filter(|&v| fresh || self.is_inline(v)).collect();
        let (mut next, mut seen) = (0, BTreeSet::from_iter(inline.clone()));
        while let Some(&value) = inline.get(next) {
            for operand in self.kernel.values[value].op.operands() {
                if self.is_inline(operand) && seen.insert(operand) {
                    inline.push(operand);
                }
            }
            next += 1;
        }
        inline
    }

    /// How to sweep a nest that evaluates `operands`, or computes them if `fresh`.
    pub(super) fn sweep_for(&self, operands: &[Value], lanes: Option<Axis>, fresh: bool) -> Sweep {
        let mut inline = self.computed(operands, fresh);
        inline.retain(|&value| lanes.is_some_and(|axis| self.kernel.values[value].axes.contains(&axis)));
        // A buffer is padded only along its own lanes, and a gather's source may have those on another axis.
        let loads =
            inline.iter().any(|&value| matches!(self.kernel.values[value].op, Op::Load { .. } | Op::Gather { .. }));
        let cycles: u32 = inline.iter().map(|&value| crate::plan::cycles(self.kernel, value)).sum();
        // A short row of unknown length would seldom fill a longer step.
        let short =
            lanes.is_some_and(|axis| self.is_short_row(axis) && self.kernel.axes[axis].range.static_length().is_none());
        Sweep {
            unroll: if short { 1 } else { [4, 2, 1][(cycles as usize / 32).min(2)] },
            ending: if loads { Ending::Masked } else { Ending::Step },
            runs: None,
        }
    }

    /// Whether an axis is whole, and so short that the work for each row matters as much as that for each element.
    pub(super) fn is_short_row(&self, axis: Axis) -> bool {
        self.kernel.axes[axis].kind == AxisKind::Whole && capacity(self.kernel, axis) <= SHORT_ROW
    }

    /// A point's place along an axis, as one i64.
    pub(super) fn place(&mut self, point: &Point, axis: Axis) -> Reg {
        match point.places.get(&axis) {
            Some(place) => self.b.with(Binary::Add, place.reg, place.plus),
            None => self.b.int(0),
        }
    }

    /// The same from the start of the axis, and not of its span.
    pub(super) fn coordinate(&mut self, point: &Point, axis: Axis) -> Reg {
        let (start, place) = (self.span(axis).start, self.place(point, axis));
        self.b.binary(Binary::Add, start, place)
    }

    /// The live lanes at a point, unless all are.
    pub(super) fn live(&mut self, point: &Point) -> Option<Reg> {
        let count = self.b.with(Binary::Min, point.lanes?.left?, self.b.rung.lanes);
        let count = self.b.convert(Unary::Convert, count, Lane::I32);
        let iota = self.iota();
        Some(self.b.compare(CompareOp::Lt, iota, count))
    }

    /// Visits each live lane of a vector alone, with its number.
    pub(super) fn each_lane(&mut self, point: &Point, lanes: Lanes, body: Body<'_, 'a, (Reg, Point)>) {
        let (zero, width) = (self.b.int(0), self.b.int(self.b.rung.lanes.into()));
        let count = lanes.left.map_or(width, |left| self.b.binary(Binary::Min, left, width));
        let first = self.place(point, lanes.axis);
        self.count(zero, count, 1, &mut |this, lane| {
            let place = this.b.binary(Binary::Add, first, lane);
            body(this, (lane, point.with_lanes(None).at(lanes.axis, place, 0)));
        });
    }
}
