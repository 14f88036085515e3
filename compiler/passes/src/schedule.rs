//! The schedule pass: gives every axis a capacity.
//!
//! A target's table asks for a size for each axis, by its role. The user's `tile(..)` overrides that, a short range
//! lowers it, and the largest is halved until the table says that the grid fits. A whole axis that may be longer than
//! its capacity is either kept under a guard or marked [`AxisKind::Long`] for the roll pass.

use std::collections::BTreeMap;

use tilekiln_ir::{Axis, AxisKind, Grid, Kernel, Size};

use crate::{Roles, length_bound};

/// The longest whole axis that is kept in one piece for a loop to carry it.
const LONGEST_CARRIED: u32 = 1 << 16;

/// An architecture's choice of tile sizes.
pub trait Table {
    /// What it wants for each axis in `roles`. An axis that it leaves out gets one lane.
    fn wishes(&self, kernel: &Kernel, grid: &Grid, roles: &Roles) -> BTreeMap<Axis, Wish>;

    /// The capacity that holds `lanes` lanes: a power of two on a GPU, say.
    fn pad(&self, lanes: u32) -> u32;

    /// Whether the grid fits the machine at its present capacities. It may still have long axes.
    fn fits(&self, kernel: &Kernel, grid: &Grid) -> bool;
}

/// What a table wants for one axis.
#[derive(Clone, Copy, Debug)]
pub struct Wish {
    /// The length of a span, or of the pieces into which a long whole axis is rolled.
    pub span: u32,
    /// The length to which halving goes before it goes lower on any axis.
    pub least: u32,
    /// For a whole axis: the length up to which one with a bounded range stays in one piece.
    pub whole: u32,
    /// For a whole axis: whether one with an unbounded range stays in one piece too, under a guard on its length.
    pub guarded: bool,
}

/// Sets every capacity. Returns the guards: sizes, each with the most that it may be for this schedule to be right.
///
/// A grid that does not fit even at one lane an axis is left so, for its target to refuse.
pub fn schedule(kernel: &mut Kernel, table: &impl Table) -> Vec<(Size, u32)> {
    let mut guards = Vec::new();
    for number in 0..kernel.grids.len() {
        let roles = Roles::of(kernel, &kernel.grids[number]);
        let mut wishes = table.wishes(kernel, &kernel.grids[number], &roles);
        for &axis in roles.of.keys() {
            let wish = wishes.entry(axis).or_insert(Wish { span: 1, least: 1, whole: 1, guarded: false });
            grant(kernel, table, axis, *wish, roles.carried.contains(&axis));
        }
        wishes.retain(|axis, _| kernel.axes[*axis].kind != AxisKind::Whole || !roles.carried.contains(axis));
        while !table.fits(kernel, &kernel.grids[number]) {
            let Some(axis) = next_to_halve(kernel, &wishes) else { break };
            let half = table.pad(capacity(kernel, axis) / 2).min(capacity(kernel, axis) - 1);
            let data = &mut kernel.axes[axis];
            data.capacity = Some(half);
            if data.kind == AxisKind::Whole {
                data.kind = AxisKind::Long;
            }
        }
        for &axis in roles.of.keys().filter(|&&axis| kernel.axes[axis].kind == AxisKind::Whole) {
            let lanes = capacity(kernel, axis);
            if length_bound(kernel, axis).is_none_or(|bound| bound > lanes.into()) {
                guards.extend(kernel.axes[axis].range.length().map(|length| (length, lanes)));
            }
        }
    }
    guards.sort();
    guards.dedup_by(|later, earlier| later.0 == earlier.0);
    guards
}

fn capacity(kernel: &Kernel, axis: Axis) -> u32 {
    kernel.axes[axis].capacity.unwrap_or(1)
}

fn grant(kernel: &mut Kernel, table: &impl Table, axis: Axis, wish: Wish, carried: bool) {
    let bound = length_bound(kernel, axis).map(|bound| bound.clamp(1, u32::MAX.into()) as u32);
    let data = &mut kernel.axes[axis];
    let span = data.hint.unwrap_or(wish.span).min(bound.unwrap_or(u32::MAX)).max(1);
    let whole = data.hint.unwrap_or(wish.whole);
    let (kind, lanes) = match (data.kind, bound) {
        (AxisKind::Each, _) => {
            data.capacity = Some(1);
            return;
        }
        (AxisKind::Span, _) => (AxisKind::Span, span),
        (_, Some(bound)) if bound <= whole || (carried && bound <= LONGEST_CARRIED) => (AxisKind::Whole, bound),
        (_, None) if wish.guarded && data.range.length().is_some() => (AxisKind::Whole, whole),
        _ => (AxisKind::Long, span),
    };
    (data.kind, data.capacity) = (kind, Some(table.pad(lanes)));
}

/// The largest axis, sparing for as long as possible those at their least, those the user sized, and whole ones.
fn next_to_halve(kernel: &Kernel, wishes: &BTreeMap<Axis, Wish>) -> Option<Axis> {
    let halvable = wishes.iter().filter(|&(&axis, _)| capacity(kernel, axis) > 1);
    let chosen = halvable.max_by_key(|&(&axis, wish)| {
        let (data, lanes) = (&kernel.axes[axis], capacity(kernel, axis));
        (data.hint.is_none(), data.kind != AxisKind::Whole, lanes > wish.least, lanes)
    });
    chosen.map(|(&axis, _)| axis)
}
