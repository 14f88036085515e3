//! The CPU's tile sizes. They are capacities: a launch shortens a grid's spans until every thread has work.

use std::collections::{BTreeMap, BTreeSet};

use tilekiln_ir::{Axes, Axis, AxisKind, Grid, Kernel, Op, Stmt};
use tilekiln_passes::{Role, Roles, Table, Wish, length_bound};

use super::bytes::{factors, inline_axis};
use super::cost::domain;
use super::{Order, Plan, reuse, thin};
use crate::rung::Rung;

/// The scratch that a schedule aims to stay within, which is about a level-2 cache.
const SCRATCH: u64 = 640 << 10;
/// A dot's lanes.
const COLUMNS: u32 = 64;
/// A dot's rows. They share each packed factor, so a tall tile amortises the packing.
const ROWS: u32 = 1024;
/// A contracted axis. The accumulators go to memory once for each span.
const DEPTH: u32 = 1024;
/// A batch axis of an inline dot. The packed factor should stay in the level-1 cache.
const BLOCKS: u32 = 512;
/// The same where the lanes lie across the blocks. A block of packed rows should stay in the level-1 cache.
const INLINE_BLOCKS: u32 = 64;
/// The rows and the columns of such a dot. The columns should stay in the level-2 cache.
const INLINE_ROWS: u32 = 96;
const INLINE_COLUMNS: u32 = 512;
/// An axis that one dot makes and another contracts. The tile between them should stay in the level-1 cache.
const LINK: u32 = 192;
/// The longest row that a reduction keeps in one piece.
const WHOLE_ROW: u32 = 16 << 10;
/// The longest row of which each pass takes many, so that their folds are done together.
pub const SHORT_ROW: u32 = 64;
/// The elements of a tile that is read more than once, and of one that only streams through.
const REREAD: u32 = 4 << 10;
const STREAMED: u32 = 64 << 10;
/// Each side of a tile that is transposed.
const SQUARE: u32 = 64;

pub struct CpuTable {
    pub rung: Rung,
    /// Whether rows of unknown length stay in one piece, under a guard.
    pub guarded: bool,
}

/// How a grid's dots use their axes.
#[derive(Default)]
pub struct DotAxes {
    pub lanes: Axes,
    pub free: Axes,
    pub contracted: Axes,
    /// The other free axes of a factor whose lanes are short, each with the length of those lanes.
    pub beside: BTreeMap<Axis, u32>,
    /// The free axes of inline dots whose lanes are free too.
    pub inline: Axes,
    /// For a contracted axis, the places in the shorter static axes that its dot also contracts.
    depths: BTreeMap<Axis, u32>,
    /// Those that a dot of bytes contracts.
    bytes: Axes,
    /// The batch axes of inline dots.
    blocks: Axes,
    /// All the axes of the thin dots whose lanes are not contracted.
    thin: Axes,
    /// The rows of dots by a vector whose lanes are contracted, on a rung that reads each row as a run of its own.
    pub runs: Axes,
    /// The axes that any other kind of dot contracts. It may have to pack a whole span of them.
    packed: Axes,
}

impl DotAxes {
    pub fn of(kernel: &Kernel, grid: &Grid, order: &Order, rung: Rung) -> DotAxes {
        let mut dots = DotAxes::default();
        for stmt in grid.body.walk() {
            let Stmt::Let(value) = stmt else { continue };
            let Op::Dot { lhs, rhs, axes, .. } = &kernel.values[*value].op else { continue };
            let (all, left, right) = (domain(kernel, stmt), &kernel.values[*lhs].axes, &kernel.values[*rhs].axes);
            let (top, free) = (order.top(&all), left ^ right);
            dots.lanes.extend(top);
            dots.free.extend(&free);
            dots.contracted.extend(axes);
            let short = |axis: Axis| length_bound(kernel, axis).filter(|&length| length <= COLUMNS.into());
            for &axis in axes {
                let shorter = axes.iter().filter_map(|&other| short(other).filter(|_| short(axis).is_none()));
                let depth = dots.depths.entry(axis).or_insert(1);
                *depth = shorter.fold(1, |places: u32, length| places.saturating_mul(length as u32)).max(*depth);
            }
            if let Some(lanes) = top.filter(|lanes| free.contains(lanes))
                && let Some(length) = short(lanes)
            {
                let own = if left.contains(&lanes) { left - right } else { right - left };
                let length = (length.max(1) as u32).next_multiple_of(rung.lanes);
                dots.beside.extend(own.into_iter().filter(|&axis| axis != lanes).map(|axis| (axis, length)));
            }
            if let Some(lanes) = top.filter(|lanes| !axes.contains(lanes))
                && factors(kernel, *value).is_none()
                && thin::is_thin(kernel, [*lhs, *rhs], lanes)
            {
                dots.thin.extend(all);
            }
            let by_vector = left.is_subset(right) || right.is_subset(left);
            if rung.runs > 1 && by_vector && top.is_some_and(|lanes| axes.contains(&lanes)) {
                dots.runs.extend(&free);
            } else {
                dots.packed.extend(axes);
            }
            dots.bytes.extend(factors(kernel, *value).into_iter().flat_map(|(_, axes)| axes));
            if inline_axis(kernel, *value).is_some() {
                dots.blocks.extend(&(left & right) - axes);
                dots.inline.extend(free.iter().filter(|_| top.is_some_and(|lanes| free.contains(&lanes))));
            }
        }
        dots
    }
}

impl Table for CpuTable {
    fn wishes(&self, kernel: &Kernel, grid: &Grid, roles: &Roles) -> BTreeMap<Axis, Wish> {
        let order = Order::choose(kernel, grid, self.rung);
        let dots = DotAxes::of(kernel, grid, &order, self.rung);
        let reusing = if dots.contracted.is_empty() { reuse::spans(kernel, grid, &order) } else { BTreeMap::new() };
        let memory = &roles.loaded_along | &roles.stored_along;
        let tiled: Axes = roles.of.keys().copied().filter(|&axis| kernel.axes[axis].kind != AxisKind::Each).collect();
        let mut shapes = BTreeMap::<Axis, BTreeSet<Axes>>::new();
        for shape in grid.body.walk().into_iter().map(|stmt| domain(kernel, stmt)) {
            shape.iter().for_each(|&axis| _ = shapes.entry(axis).or_default().insert(shape.clone()));
        }
        let budget = if roles.of.values().any(|&role| role != Role::Pointwise) { REREAD } else { STREAMED };
        let is_word = |stmt: &&Stmt| match stmt {
            Stmt::Store { tensor, .. } => kernel.interface.tensors[*tensor].dtype.bytes() == 4,
            _ => true,
        };
        let streams = self.rung.wide && grid.body.walk().iter().all(is_word);
        let mut wishes = BTreeMap::new();
        let mut granted = BTreeMap::<Axis, u32>::new();
        for axis in order.sorted(&tiled) {
            let beside = || shapes.get(&axis).into_iter().flatten();
            let inner = beside().map(|shape| shape.iter().filter_map(|a| granted.get(a)).copied());
            let inner = inner.map(|lengths| lengths.fold(1, u32::saturating_mul)).max().unwrap_or(1);
            let crossed = memory.contains(&axis) && beside().any(|shape| shape.intersection(&memory).count() > 1);
            let (free, contracted) = (dots.free.contains(&axis), dots.contracted.contains(&axis));
            let (rows, blocks) = (self.rung.block.0, inner == 1 && dots.blocks.contains(&axis));
            let turned = crossed && roles.of[&axis] == Role::Pointwise;
            let thin = dots.thin.contains(&axis);
            let (inline, depth) = (dots.inline.contains(&axis), dots.depths.get(&axis).copied().unwrap_or(1));
            let columns = if thin {
                thin::COLUMNS
            } else if inline {
                INLINE_COLUMNS
            } else {
                COLUMNS
            };
            let span = match (free, contracted) {
                (true, true) if thin => thin::LINK,
                (true, true) => LINK,
                (true, false) if dots.lanes.contains(&axis) => columns,
                (true, false) if dots.beside.contains_key(&axis) => columns / dots.beside[&axis],
                (true, false) if inline => INLINE_ROWS.next_multiple_of(self.rung.inline_rows()),
                (true, false) => ROWS.next_multiple_of(rows),
                (false, true) if thin && depth == 1 => {
                    (thin::DEPTH * thin::COLUMNS / inner).clamp(thin::DEPTH, thin::LINK)
                }
                (false, true) if thin || dots.bytes.contains(&axis) || !dots.packed.contains(&axis) => {
                    (4 * DEPTH).div_ceil(depth)
                }
                (false, true) => DEPTH.div_ceil(depth),
                _ if blocks => BLOCKS,
                _ if dots.blocks.contains(&axis) && !dots.inline.is_empty() => INLINE_BLOCKS,
                _ if turned && !streams => SQUARE,
                _ if turned && inner == 1 => self.rung.written_run,
                _ if turned => (STREAMED / inner).max(self.rung.lanes),
                // A fold across vectors pays for loading and storing its accumulators once a span.
                _ if inner > 1 && roles.of[&axis] == Role::Reduced => (budget / inner).max(16),
                _ => (budget / inner).clamp(1, REREAD),
            };
            let row = inner == 1 && !free && !contracted && !blocks;
            let whole = if row { WHOLE_ROW } else { span.max(256) };
            let guarded = self.guarded && row && roles.of[&axis] == Role::Reduced;
            let span = reusing.get(&axis).copied().unwrap_or(span);
            wishes.insert(axis, Wish { span, least: span.min(COLUMNS), whole, guarded });
            let bound = length_bound(kernel, axis).map_or(u32::MAX, |bound| bound.min(u32::MAX.into()) as u32);
            let kept = kernel.axes[axis].kind == AxisKind::Whole && bound <= whole;
            granted.insert(axis, if kept { bound } else { span.min(bound) }.max(1));
        }
        wishes
    }

    fn pad(&self, lanes: u32) -> u32 {
        lanes
    }

    fn fits(&self, kernel: &Kernel, grid: &Grid) -> bool {
        Plan::new(kernel, grid, self.rung).scratch <= SCRATCH
    }
}
