//! Axes at run time: sizes, spans, positions and live lanes.

use tilekiln_bundle::{Guard, Word};
use tilekiln_ir::algebra::at_most;
use tilekiln_ir::{self as ir, Axis, AxisKind, BinaryOp, CompareOp, Range, Size, SizeOp, Value};

use super::Lowering;
use crate::layout::{Bit, Layout, capacity, images, lane_column};
use crate::simt::{Op, Reg, Type, Width};

/// The part of an axis that one tile covers.
#[derive(Clone, Copy)]
pub struct Span {
    /// The position of lane 0, as a signed integer.
    pub start: Reg,
    /// How many lanes are live, unless all are.
    pub live: Option<Reg>,
}

fn may_be_negative(size: &Size) -> bool {
    match size {
        Size::Dim(_) => false,
        Size::Const(value) => *value < 0,
        Size::Apply(SizeOp::Max, parts) => parts.iter().all(may_be_negative),
        Size::Apply(op, parts) => *op == SizeOp::Sub || parts.iter().any(may_be_negative),
    }
}

/// The number of positions in `start..end`.
pub(super) fn length(start: &Size, end: &Size) -> Size {
    // The difference of two constants may overflow where the range is empty.
    if at_most(end, start) {
        return 0.into();
    }
    let length = end.clone() - start.clone();
    if may_be_negative(&length) { Size::apply(SizeOp::Max, length, 0.into()) } else { length }
}

impl Lowering<'_> {
    /// The width of offsets and extents.
    pub(super) fn offset_width(&self) -> Width {
        if self.plan.variant.near { Width::B32 } else { Width::B64 }
    }

    /// A size, cut to `width`.
    pub(super) fn size(&mut self, size: &Size, width: Width) -> Reg {
        match size.as_const() {
            Some(value) => self.b.constant(width, value as u64),
            None => self.b.word(Word::Size(size.clone()), width),
        }
    }

    /// A size, under guards that it fits `width`.
    pub(super) fn exact_size(&mut self, size: &Size, width: Width) -> Reg {
        if width == Width::B32 {
            self.guard_narrow(size);
        }
        self.size(size, width)
    }

    pub(super) fn guard_narrow(&mut self, size: &Size) {
        if size.as_const().is_none_or(|value| i32::try_from(value).is_err()) {
            self.guard(Guard::AtMost(size.clone(), i32::MAX.into()));
            if may_be_negative(size) {
                self.guard(Guard::AtMost(Size::Const(0) - size.clone(), i32::MAX.into()));
            }
        }
    }

    /// The width that holds an axis' positions. Adds to `sizes` those that must then fit it.
    fn position_width(&self, axis: Axis, budget: &mut u32, sizes: &mut Vec<Size>) -> Width {
        let narrow = match &self.kernel.axes[axis].range {
            Range::Sizes(start, end) => [start, end].into_iter().all(|size| self.size_fits(size, sizes)),
            Range::Values(start, end) => [*start, *end].into_iter().all(|bound| self.fits(bound, budget, sizes)),
        };
        if narrow { self.offset_width() } else { Width::B64 }
    }

    fn size_fits(&self, size: &Size, sizes: &mut Vec<Size>) -> bool {
        sizes.push(size.clone());
        self.plan.variant.near && size.as_const().is_none_or(|value| i32::try_from(value).is_ok())
    }

    /// Whether an i64 scalar provably fits an i32, from at most `budget` values.
    fn fits(&self, value: Value, budget: &mut u32, sizes: &mut Vec<Size>) -> bool {
        *budget = budget.saturating_sub(1);
        match &self.kernel.values[value].op {
            _ if *budget == 0 => false,
            ir::Op::Const(constant) => i32::try_from(constant.to_int()).is_ok(),
            ir::Op::Size(size) => self.size_fits(size, sizes),
            ir::Op::Start(axis) | ir::Op::End(axis) => self.position_width(*axis, budget, sizes) == Width::B32,
            ir::Op::Cast(from) => {
                let from = self.kernel.values[*from].dtype;
                !from.is_float() && from.bytes() + u32::from(!from.is_signed()) <= 4
            }
            ir::Op::Binary(BinaryOp::Min | BinaryOp::Max, a, b) => {
                self.fits(*a, budget, sizes) && self.fits(*b, budget, sizes)
            }
            _ => false,
        }
    }

    /// The first position of an axis, and its unsigned length.
    pub(super) fn extent(&mut self, axis: Axis) -> (Reg, Reg) {
        let mut sizes = Vec::new();
        let width = self.position_width(axis, &mut 64, &mut sizes);
        sizes.iter().filter(|_| width == Width::B32).for_each(|size| self.guard_narrow(size));
        match &self.kernel.axes[axis].range {
            Range::Sizes(start, end) => (self.size(start, width), self.size(&length(start, end), width)),
            Range::Values(start, end) => {
                let [start, end] = [*start, *end].map(|bound| self.b.resize(self.scalar(bound), true, width));
                let end = self.b.op(Op::Max, width.signed(), &[start, end]);
                (start, self.b.sub(end, start))
            }
        }
    }

    /// The number of full spans along an axis, and of all.
    pub(super) fn trips(&mut self, axis: Axis) -> (Reg, Reg) {
        let ((_, length), lanes) = (self.extent(axis), capacity(self.kernel, axis));
        let (full, rest) =
            (self.b.with(Op::Shr, length, lanes.ilog2().into()), self.b.with(Op::And, length, (lanes - 1).into()));
        let ragged = self.b.with(Op::Min, rest, 1);
        (full, self.b.add(full, ragged))
    }

    /// Makes span number `trip` the current one. If `trips` is given, a span past that many has no live lane.
    pub(super) fn enter_span(&mut self, axis: Axis, trip: Reg, trips: Option<Reg>) {
        let ((first, length), lanes) = (self.extent(axis), capacity(self.kernel, axis));
        let trip = self.b.resize(trip, false, self.b.width(first));
        let passed = self.b.with(Op::Mul, trip, lanes.into());
        let even = lanes == 1 || self.b.as_const(length).is_some_and(|length| length.is_multiple_of(lanes.into()));
        let mut live = (!even).then(|| {
            let left = self.b.sub(length, passed);
            self.clip(left, lanes)
        });
        if let Some(trips) = trips {
            let (within, all, none) = (self.b.below(trip, trips), self.b.u32(lanes), self.b.u32(0));
            live = Some(self.b.select(within, live.unwrap_or(all), none));
        }
        let start = self.b.add(first, passed);
        self.spans.insert(axis, Span { start, live });
    }

    fn clip(&mut self, length: Reg, lanes: u32) -> Reg {
        let live = self.b.with(Op::Min, length, lanes.into());
        self.b.resize(live, false, Width::B32)
    }

    pub(super) fn span(&mut self, axis: Axis) -> Span {
        if self.kernel.axes[axis].kind != AxisKind::Whole {
            return self.spans[&axis];
        }
        let ((start, length), lanes) = (self.extent(axis), capacity(self.kernel, axis));
        let live = self.clip(length, lanes);
        Span { start, live: Some(live).filter(|&live| self.b.as_const(live) != Some(lanes.into())) }
    }

    pub(super) fn live_count(&mut self, axis: Axis) -> Reg {
        self.span(axis).live.unwrap_or_else(|| self.b.u32(capacity(self.kernel, axis)))
    }

    /// The start or the end of the current span, as an i64.
    pub(super) fn span_bound(&mut self, axis: Axis, end: bool) -> Reg {
        let (start, live) = (self.span(axis).start, if end { self.live_count(axis) } else { self.b.u32(0) });
        let live = self.b.resize(live, false, self.b.width(start));
        let bound = self.b.add(start, live);
        self.b.resize(bound, true, Width::B64)
    }

    /// A thread's first lane along an axis, and how much further the lane of each register is.
    pub(super) fn lanes(&mut self, axis: Axis, layout: &Layout, bits: &[Bit]) -> (Reg, Vec<u32>) {
        let first = self.b.apply(&layout.then(|bit| lane_column(axis, bit)), self.thread);
        (first, images(bits.iter().map(|&bit| lane_column(axis, bit))))
    }

    /// `each` of every register's distance along an axis. It is asked once for each distance.
    pub(super) fn per_lane(&mut self, distances: &[u32], mut each: impl FnMut(&mut Self, u32) -> Reg) -> Vec<Reg> {
        let mut known = rustc_hash::FxHashMap::default();
        distances.iter().map(|&distance| *known.entry(distance).or_insert_with(|| each(self, distance))).collect()
    }

    pub(super) fn indices(&mut self, axis: Axis, layout: &Layout, bits: &[Bit]) -> Vec<Reg> {
        let (start, (first, distances)) = (self.span(axis).start, self.lanes(axis, layout, bits));
        let start = self.b.resize(start, true, Width::B32);
        let first = self.b.add(start, first);
        self.per_lane(&distances, |this, distance| this.b.with(Op::Add, first, distance.into()))
    }

    /// The axis whose positions `value` is, if they are never negative.
    pub(super) fn counted_axis(&self, value: Value) -> Option<Axis> {
        let ir::Op::Index(axis) = self.kernel.values[value].op else { return None };
        let counted = match &self.kernel.axes[axis].range {
            Range::Sizes(start, _) => !may_be_negative(start),
            Range::Values(start, _) => self.kernel.constant(*start).is_some_and(|start| start.to_int() >= 0),
        };
        counted.then_some(axis)
    }

    /// Compares the positions of two such axes. Their difference cannot overflow, so one serves all registers.
    pub(super) fn compare_indices(
        &mut self,
        op: CompareOp,
        axes: [Axis; 2],
        layout: &Layout,
        bits: &[Bit],
    ) -> Vec<Reg> {
        let [a, b] = axes.map(|axis| self.indices(axis, layout, &[])[0]);
        let (difference, [a, b]) = (self.b.sub(a, b), axes.map(|axis| self.lanes(axis, layout, bits).1));
        let gaps: Vec<u32> = a.into_iter().zip(b).map(|(a, b)| b.wrapping_sub(a)).collect();
        self.per_lane(&gaps, |this, gap| {
            let gap = this.b.u32(gap);
            this.b.compare(op, Type::I32, difference, gap)
        })
    }

    /// Whether each register's lane is live along an axis.
    pub(super) fn live(&mut self, axis: Axis, layout: &Layout, bits: &[Bit]) -> Vec<Reg> {
        let Some(live) = self.span(axis).live else { return vec![self.b.bool(true); 1 << bits.len()] };
        let (first, distances) = self.lanes(axis, layout, bits);
        let left = self.b.sub(live, first);
        self.per_lane(&distances, |this, distance| {
            let distance = this.b.u32(distance);
            this.b.compare(CompareOp::Gt, Type::I32, left, distance)
        })
    }
}
