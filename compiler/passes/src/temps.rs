//! Memory planning: which temps need memory, which need zeros, and which share a region of the workspace.
//!
//! A temp *lives* from the first grid that uses it to the last. Temps whose lives do not meet share a region, so no
//! grid binds one region twice, which WebGPU would forbid. The runtime writes zeros only before the first grid. A temp
//! that needs zeros in a region that another has used gets them from a grid of its own, so a launch stays one
//! sequence of grids on every device.

use std::collections::BTreeMap;

use tilekiln_bundle::Temp;
use tilekiln_ir::algebra::equal;
use tilekiln_ir::{
    Access, AxisData, AxisKind, Block, Const, Coord, Grid, Kernel, Location, Op, Range, Size, Stmt, StoreKind, TensorId,
};

use crate::coverage::covered;
use crate::ranges::typical;
use crate::uses::{Tensors, loaded, stored};

/// The static size up to which a temp keeps a region to itself, rather than take a grid to zero it.
const SMALL_BYTES: i64 = 4096;

/// The temps that some grid uses, each with its region.
///
/// One needs no zeros if a single store provably writes all of it, in a grid before any that reads or updates it.
pub fn temps(kernel: &Kernel) -> Vec<Temp> {
    let mut lives = lives(kernel);
    lives.iter_mut().filter(|life| life.zeroed).for_each(|life| life.first = 0);
    let mut temps = Vec::new();
    for (region, tenants) in (0..).zip(regions(lives)) {
        temps.extend(tenants.into_iter().map(|Life { id, zeroed, .. }| {
            let data = &kernel.interface.tensors[id];
            Temp { id, dtype: data.dtype, shape: data.shape.clone(), zeroed, region }
        }));
    }
    temps.sort_by_key(|temp| temp.id);
    temps
}

/// Adds a grid that zeroes each temp that can then take over another's memory.
pub(crate) fn zero_late(kernel: &mut Kernel) {
    let mut lives = lives(kernel);
    let is_small = |life: &Life| life.bytes.as_const().is_some_and(|bytes| bytes <= SMALL_BYTES);
    lives.iter_mut().filter(|life| life.zeroed && is_small(life)).for_each(|life| life.first = 0);
    let mut fills: BTreeMap<usize, Vec<TensorId>> = BTreeMap::new();
    for life in regions(lives).iter().flat_map(|tenants| &tenants[1..]).filter(|life| life.zeroed) {
        fills.entry(life.first).or_default().push(life.id);
    }
    for (number, grid) in std::mem::take(&mut kernel.grids).into_iter().enumerate() {
        for temp in fills.remove(&number).unwrap_or_default() {
            let fill = fill(kernel, temp, &grid.location);
            kernel.grids.push(fill);
        }
        kernel.grids.push(grid);
    }
}

struct Life {
    id: TensorId,
    /// The numbers of the first and the last grid that use the temp.
    first: usize,
    last: usize,
    zeroed: bool,
    bytes: Size,
}

fn lives(kernel: &Kernel) -> Vec<Life> {
    let (mut lives, mut written) = (BTreeMap::new(), Tensors::new());
    for (number, grid) in kernel.grids.iter().enumerate() {
        let stmts = grid.body.walk();
        let updates = stmts.iter().filter(|stmt| matches!(stmt, Stmt::Store { kind: StoreKind::Atomic(_), .. }));
        let read = &loaded(kernel, stmts.iter().copied()) | &stored(updates.copied());
        for id in (&read | &stored(stmts)).into_iter() {
            let data = &kernel.interface.tensors[id];
            if data.access != Access::Temp {
                continue;
            }
            let life = lives.entry(id).or_insert_with(|| {
                let bytes = data.shape.iter().cloned().fold(i64::from(data.dtype.bytes()).into(), |a: Size, b| a * b);
                Life { id, first: number, last: number, zeroed: false, bytes }
            });
            life.last = number;
            life.zeroed |= read.contains(&id) && !written.contains(&id);
        }
        written.extend(covered(kernel, grid));
    }
    lives.into_values().collect()
}

/// The tenants of each region, in order. A temp opens a region only if none is free.
///
/// Sizes are symbolic, so the best fit is a guess: a region of provably the same size, else the smallest that is
/// typically large enough, else the largest. A wrong guess only makes a region grow.
fn regions(mut lives: Vec<Life>) -> Vec<Vec<Life>> {
    lives.sort_by_cached_key(|life| (life.first, -typical(&life.bytes)));
    // Each region comes with the size of its typically largest tenant.
    let mut regions: Vec<(Vec<Life>, Size, i64)> = Vec::new();
    for life in lives {
        let needed = typical(&life.bytes);
        let free = regions.iter_mut().filter(|(tenants, ..)| tenants.last().is_some_and(|last| last.last < life.first));
        let best = free.min_by_key(|(_, size, room)| {
            (*room < needed, room.abs_diff(needed), *room != needed || !equal(size, &life.bytes))
        });
        match best {
            Some((tenants, size, room)) => {
                if needed > *room {
                    (*size, *room) = (life.bytes.clone(), needed);
                }
                tenants.push(life);
            }
            None => {
                let size = life.bytes.clone();
                regions.push((vec![life], size, needed));
            }
        }
    }
    regions.into_iter().map(|(tenants, ..)| tenants).collect()
}

/// A grid that stores zeros to all of a tensor.
fn fill(kernel: &mut Kernel, tensor: TensorId, location: &Location) -> Grid {
    let data = kernel.interface.tensors[tensor].clone();
    let axis = |extent: Size| {
        let name = kernel.interface.spell(&extent);
        kernel.axes.push(AxisData::new(name, AxisKind::Span, Range::upto(extent), location.clone()))
    };
    let axes: Vec<_> = data.shape.into_iter().map(axis).collect();
    let value = kernel.add(data.dtype, Op::Const(Const::zero(data.dtype)), location.clone());
    let index = axes.iter().copied().map(Coord::Axis).collect();
    let store = Stmt::Store { kind: StoreKind::Plain, tensor, index, value, location: location.clone() };
    Grid { axes, body: Block { stmts: vec![Stmt::Let(value), store], ..Block::default() }, location: location.clone() }
}
