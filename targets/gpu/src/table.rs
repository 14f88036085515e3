//! Tile sizes. Axes grow from one lane by doubling, those of dots first and contiguous ones next, for as long as every
//! tile that has them stays within a budget.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use tilekiln_bundle::Guard;
use tilekiln_ir::{Axes, Axis, AxisKind, Block, Grid, Kernel, Op, Size, SizeOp, Stmt, Value};
use tilekiln_passes::{Role, Roles, Table, Wish, length_bound};

use crate::layout::bit_count;
use crate::plan::{Factors, accesses, accumulators, shapes, suited, values};
use crate::target::Target;
use crate::variant::Variant;

/// The most rows of a dot that the `thin` variant takes: one tensor-core instruction's.
const FEW_ROWS: u32 = 16;

/// The fewest tiles that the `wide` variant takes. With fewer, twice as many of half the size all run at once on the
/// 132 multiprocessors of an H100.
const WIDE_TILES: i64 = 67;

/// The elements of a tile that has no reason to be larger.
const ELEMENTS: u32 = 1024;

/// The table of one variant of one rung.
pub struct Sizes {
    pub target: Target,
    pub variant: Variant,
    /// How many times the budgets have been halved, because the lowering needed more shared memory than was foreseen.
    pub squeeze: u32,
    /// The conditions under which the wishes are good ones.
    pub guards: RefCell<Vec<Guard>>,
}

/// The dots of a grid that have both rows and columns.
fn products(kernel: &Kernel, grid: &Grid) -> Vec<Factors> {
    let dots = values(grid).into_iter().filter_map(|value| Factors::of(kernel, value));
    dots.filter(|dot| dot.sides.iter().all(|side| !side.is_empty())).collect()
}

/// The axes that must be in one piece to be carried round a loop, or that are much cheaper so.
fn unbreakable(kernel: &Kernel, grid: &Grid) -> Axes {
    let mut axes = Axes::new();
    for value in values(grid) {
        match kernel.values[value].op {
            Op::Argument => axes.extend(&kernel.values[value].axes),
            Op::Gather { axis, .. } => axes.extend([axis]),
            ref op => axes.extend(op.scanned()),
        }
    }
    axes
}

/// The contiguous axes of the accesses that no other access outdoes, in having their axes and more.
fn contiguous(kernel: &Kernel, grid: &Grid) -> Axes {
    let runs = accesses(kernel, grid)
        .into_iter()
        .map(|(_, index)| (kernel.index_shape(index), Roles::contiguous(kernel, index)));
    let runs: BTreeSet<(Axes, Axes)> = runs.collect();
    let largest =
        runs.iter().filter(|(shape, _)| !runs.iter().any(|(other, _)| other != shape && other.is_superset(shape)));
    largest.flat_map(|(_, axes)| axes).copied().collect()
}

/// The axes that dots contract besides a long contiguous one, such as a convolution's window. They are taken a lane at
/// a time, which leaves the whole depth to that one, and pads nothing.
fn windows(kernel: &Kernel, roles: &Roles, products: &[Factors]) -> Axes {
    let is_deep = |axis: &&Axis| {
        roles.loaded_along.contains(axis) && length_bound(kernel, **axis).is_none_or(|bound| bound >= 16)
    };
    let others =
        products.iter().filter_map(|dot| Some(&dot.contracted - &[*dot.contracted.iter().rfind(is_deep)?].into()));
    others.flatten().filter(|axis| !roles.loaded_along.contains(axis)).collect()
}

/// Whether rolling `axis` would take several passes: some tile has it, and also needs a reduction over it.
fn is_revisited(kernel: &Kernel, grid: &Grid, axis: Axis) -> bool {
    let mut after: BTreeSet<Value> = BTreeSet::new();
    values(grid).into_iter().any(|value| {
        let data = &kernel.values[value];
        let reduces =
            data.op.named_axes().contains(&axis) && (data.op.reduced().is_some() || matches!(data.op, Op::Dot { .. }));
        let later = data.op.operands().iter().any(|operand| after.contains(operand));
        after.extend((reduces || later).then_some(value));
        later && data.axes.contains(&axis)
    })
}

/// Capacities that are still growing, as bits.
struct Growth<'a> {
    kernel: &'a Kernel,
    bits: BTreeMap<Axis, u32>,
    settled: Axes,
}

impl Growth<'_> {
    /// Doubles each of `axes` in turn, up to `most` lanes and within `limits` on the lanes of sets of axes.
    fn grow(&mut self, axes: &[Axis], most: u32, limits: &[(&Axes, u32)]) {
        loop {
            let mut grown = false;
            for &axis in axes.iter().rev().filter(|axis| !self.settled.contains(axis)) {
                let lanes = 1 << self.bits[&axis];
                let room = |&(set, limit): &(&Axes, u32)| !set.contains(&axis) || self.bits_of(set) < limit.ilog2();
                let short = length_bound(self.kernel, axis).is_some_and(|bound| bound <= u64::from(lanes));
                if lanes < most && !short && limits.iter().all(room) {
                    self.bits.insert(axis, self.bits[&axis] + 1);
                    grown = true;
                }
            }
            if !grown {
                return;
            }
        }
    }

    fn bits_of(&self, axes: &Axes) -> u32 {
        axes.iter().map(|axis| self.bits[axis]).sum()
    }

    fn settle(&mut self, axis: Axis, lanes: u32) {
        self.bits.insert(axis, lanes.clamp(1, 1 << 20).next_power_of_two().ilog2());
        self.settled.insert(axis);
    }
}

impl Sizes {
    /// The most elements in any tile.
    fn largest(&self) -> u32 {
        (if self.target.warps { 16384 } else { 4096 } >> self.squeeze).max(1)
    }

    /// Whether a dot is expected to run on wgmma, from operands of 16 bits that arrive by themselves.
    fn is_grouped(&self, dot: &Factors) -> bool {
        self.target.warpgroups && self.variant.dense && dot.dtype.bytes() == 2
    }

    /// The most elements in a grid's tiles. The sums of one product of loads may fill half of the registers, if they are
    /// made in place and nothing else that is as large is loaded. They do in the wide variant, or if the user says so.
    fn largest_in(&self, kernel: &Kernel, grid: &Grid) -> u32 {
        let hinted = grid.axes.iter().any(|&axis| kernel.axes[axis].hint.is_some());
        if !self.target.warpgroups || self.variant.wide == hinted {
            return self.largest();
        }
        let loads = || values(grid).into_iter().filter(|&value| matches!(kernel.values[value].op, Op::Load { .. }));
        let is_wide = |dot: &Factors| {
            let spans = |value: Value| dot.sides.iter().all(|side| !side.is_disjoint(&kernel.values[value].axes));
            let in_loops = grid.body.walk().into_iter().filter(|stmt| matches!(stmt, Stmt::For { .. }));
            let in_loops = in_loops.flat_map(Stmt::blocks).flat_map(Block::walk).flat_map(Stmt::results);
            let in_place = |value: Value| matches!(kernel.values[value].op, Op::Dot { .. } | Op::Argument);
            self.is_grouped(dot)
                && dot.operands.iter().all(|operand| loads().any(|load| load == *operand))
                && !loads().any(spans)
                && in_loops.filter(|&value| spans(value)).all(in_place)
        };
        self.largest() << u32::from(matches!(&products(kernel, grid)[..], [dot] if is_wide(dot)))
    }

    /// Guards the wide variant, if a grid has grown beyond what the main one takes.
    fn guard_width(&self, growth: &Growth, grid: &Grid, shapes: &BTreeSet<Axes>) {
        if self.variant.wide && shapes.iter().any(|shape| growth.bits_of(shape) > self.largest().ilog2()) {
            let spans = grid.axes.iter().filter_map(|axis| {
                let lanes = Size::Const(1 << growth.bits[axis]);
                Some(Size::apply(SizeOp::DivCeil, growth.kernel.axes[*axis].range.length()?, lanes))
            });
            let tiles = spans.fold(Size::Const(1), |tiles, spans| tiles * spans);
            self.guards.borrow_mut().push(Guard::AtMost(Size::Const(WIDE_TILES) - tiles, 0));
        }
    }

    /// The axis that is worth keeping whole under a guard.
    fn guarded_row(&self, kernel: &Kernel, grid: &Grid, roles: &Roles, shapes: &BTreeSet<Axes>) -> Option<Axis> {
        let is_whole = |axis: &Axis| kernel.axes[*axis].kind == AxisKind::Whole;
        let unbreakable = unbreakable(kernel, grid);
        roles.loaded_along.iter().copied().filter(is_whole).find(|&axis| {
            let alone =
                |shape: &Axes| !shape.contains(&axis) || shape.iter().filter(|axis| is_whole(axis)).count() == 1;
            let unbounded = length_bound(kernel, axis).is_none() && kernel.axes[axis].range.length().is_some();
            unbounded && shapes.iter().all(alone) && (unbreakable.contains(&axis) || is_revisited(kernel, grid, axis))
        })
    }

    /// Settles the rows of dots that are expected to have few, and says whether the variant is a thin one for that.
    fn settle_few_rows(&self, growth: &mut Growth, roles: &Roles) -> bool {
        let with = |role| roles.of.iter().filter(move |(_, own)| **own == role).map(|(&axis, _)| axis);
        let rows: Vec<Axis> = with(Role::Row).filter(|axis| !growth.settled.contains(axis)).collect();
        let few = self.variant.thin && rows.len() == 1 && with(Role::Column).next().is_some();
        for axis in rows {
            let data = &growth.kernel.axes[axis];
            let open = data.range.length().filter(|_| length_bound(growth.kernel, axis).is_none());
            // An author who takes rows whole expects few of them.
            if data.kind == AxisKind::Whole {
                growth.settle(axis, FEW_ROWS);
            } else if let Some(length) = open.filter(|_| few) {
                growth.settle(axis, FEW_ROWS);
                self.guards.borrow_mut().push(Guard::AtMost(length, FEW_ROWS.into()));
                return true;
            }
        }
        false
    }

    /// Grows the axes of `products`.
    fn grow_products(
        &self,
        growth: &mut Growth,
        roles: &Roles,
        products: &[Factors],
        shapes: &BTreeSet<Axes>,
        largest: u32,
    ) {
        let (thin, fast) = (self.settle_few_rows(growth, roles), self.target.warps && self.variant.dense);
        let mut limits: Vec<(&Axes, u32)> = shapes.iter().map(|shape| (shape, largest)).collect();
        for dot in products {
            let (mut side, mut depth) = match self.target.mma(dot.dtype, dot.tf32) {
                // With few rows the time goes into reading the other operand, which takes many workgroups.
                _ if thin => (32, 256 / dot.dtype.bytes()),
                Some(_) if fast && self.target.stages > 1 => (128, 128 / dot.dtype.bytes()),
                Some(_) => (128, 64 / dot.dtype.bytes()),
                None if self.variant.dense && !self.target.warps && self.target.packs(dot.dtype) => (128, 64),
                None => (128, 16),
            };
            if !fast || dot.dtype.bytes() > 4 {
                side = side.min(64);
            }
            // An axis that another dot keeps is the width of that dot's result, which shares registers with this one's.
            if products.iter().flat_map(|other| &other.sides).any(|side| !side.is_disjoint(&dot.contracted)) {
                let settled = dot.sides.iter().map(|side| growth.bits_of(side)).fold(0, u32::max);
                let is_tall = |side: &Axes| !side.is_subset(&growth.settled) || growth.bits_of(side) >= 6;
                depth = match self.is_grouped(dot) && dot.sides.iter().all(is_tall) {
                    true => 128.min(16384 >> settled.min(8)),
                    false => depth.clamp(32, 64).min(4096 >> settled.min(8)),
                };
            }
            limits.push((&dot.contracted, depth));
            let wide = self.variant.wide && largest > self.largest();
            let widens = |axes: &Axes| wide && axes.iter().any(|axis| roles.of[axis] == Role::Column);
            limits.extend(dot.sides.iter().map(|axes| (axes, side << u32::from(widens(axes)))));
        }
        let mut axes: Vec<Axis> = roles.of.keys().copied().filter(|axis| roles.of[axis] >= Role::Row).collect();
        axes.sort_by_key(|axis| roles.of[axis]);
        growth.grow(&axes, u32::MAX, &limits);
        growth.settled.extend(axes);
    }
}

impl Table for Sizes {
    fn wishes(&self, kernel: &Kernel, grid: &Grid, roles: &Roles) -> BTreeMap<Axis, Wish> {
        let (shapes, products, unbreakable) = (shapes(kernel, grid), products(kernel, grid), unbreakable(kernel, grid));
        let row = self.variant.row.filter(|_| products.is_empty()).zip(self.guarded_row(kernel, grid, roles, &shapes));
        let windows = &windows(kernel, roles, &products) - &unbreakable;
        let whole = |axis: Axis| match row {
            Some((lanes, own)) if own == axis => lanes,
            _ if unbreakable.contains(&axis) => self.largest(),
            _ if windows.contains(&axis) => 1,
            _ if products.is_empty() => self.largest().min(8192),
            _ => 128,
        };
        let guarded = |axis: Axis| row.is_some_and(|(_, own)| own == axis);
        let mut growth =
            Growth { kernel, bits: roles.of.keys().map(|&axis| (axis, 0)).collect(), settled: Axes::new() };
        for &axis in roles.of.keys() {
            let data = &kernel.axes[axis];
            let bound = length_bound(kernel, axis).filter(|&bound| bound <= whole(axis).into());
            match (data.kind, data.hint, bound) {
                (AxisKind::Each, ..) => growth.settle(axis, 1),
                (_, Some(hint), _) => growth.settle(axis, hint),
                (AxisKind::Whole, _, Some(bound)) => growth.settle(axis, bound as u32),
                _ if guarded(axis) || windows.contains(&axis) => growth.settle(axis, whole(axis)),
                _ => {}
            }
        }
        if !products.is_empty() {
            self.grow_products(&mut growth, roles, &products, &shapes, self.largest_in(kernel, grid));
            self.guard_width(&growth, grid, &shapes);
        }
        let limits: Vec<(&Axes, u32)> = shapes.iter().map(|shape| (shape, ELEMENTS)).collect();
        let along = contiguous(kernel, grid);
        let (contiguous, others): (Vec<Axis>, Vec<Axis>) = roles.of.keys().partition(|axis| along.contains(axis));
        let reduced: Vec<Axis> = contiguous.iter().copied().filter(|axis| roles.of[axis] > Role::Pointwise).collect();
        // Lengths are unknown, so no axis takes the whole budget while others could share it. The more axes a tile has,
        // the shorter its rows tend to be.
        growth.grow(&contiguous, if shapes.iter().any(|shape| shape.len() > 2) { 64 } else { 256 }, &limits);
        growth.grow(&reduced, ELEMENTS, &limits);
        growth.grow(&others, ELEMENTS, &limits);
        growth.grow(&contiguous, ELEMENTS, &limits);
        let wish =
            |axis: Axis, bits: u32| Wish { span: 1 << bits, least: 16, whole: whole(axis), guarded: guarded(axis) };
        growth.bits.iter().map(|(&axis, &bits)| (axis, wish(axis, bits))).collect()
    }

    fn pad(&self, lanes: u32) -> u32 {
        lanes.clamp(1, 1 << 20).next_power_of_two()
    }

    fn fits(&self, kernel: &Kernel, grid: &Grid) -> bool {
        let largest = self.largest_in(kernel, grid);
        if shapes(kernel, grid).iter().any(|shape| bit_count(kernel, shape) > largest.ilog2() as usize) {
            return false;
        }
        if accumulators(kernel, &grid.body) > 2 * u64::from(self.largest()) {
            return false;
        }
        let loops = grid.body.walk().into_iter().filter_map(|stmt| match stmt {
            Stmt::For { axis, .. } => Some(*axis),
            _ => None,
        });
        let loops: Axes = loops.collect();
        // Factors in shared memory, by the loop that brings them: those of different loops take turns.
        let mut staged: BTreeMap<Option<Axis>, u32> = BTreeMap::new();
        for dot in values(grid).into_iter().filter_map(|value| Factors::of(kernel, value)) {
            for operand in dot.operands.into_iter().filter(|_| !dot.is_direct(kernel)) {
                let data = &kernel.values[operand];
                let moving = |axis: &&Axis| loops.contains(axis) || kernel.axes[**axis].kind == AxisKind::Long;
                let owner = data.axes.iter().rfind(moving).copied();
                let streamed = matches!(data.op, Op::Load { .. }) && owner.is_some();
                let copies = match (streamed, self.target.mma(dot.dtype, dot.tf32)) {
                    (true, _) if self.variant.dense => self.target.stages.min(2),
                    (false, Some(_)) => 0,
                    _ => 1,
                };
                let bytes = if self.target.packs(data.dtype) { 1 } else { self.target.shared_bytes(data.dtype) };
                *staged.entry(owner).or_default() += copies * (bytes << bit_count(kernel, &data.axes));
            }
        }
        let resident = staged.remove(&None).unwrap_or(0);
        resident + staged.into_values().max().unwrap_or(0) <= suited(self.target, kernel, grid).shared >> self.squeeze
    }
}
