//! Layouts that suit global memory: a vector in each thread, and neighbouring vectors in neighbouring lanes.

use std::collections::BTreeMap;

use tilekiln_ir::{Axes, Axis, Grid, Kernel, TensorId};
use tilekiln_passes::Role;

use super::{Plan, accesses};
use crate::layout::{Bit, LANE_BITS, Layout, bit_count, bits_of};
use crate::target::Target;
use crate::variant::{Run, Variant};

/// The bytes that global memory moves at a time.
const SECTOR: u32 = 32;

/// What all accesses of a grid agree on, so that tiles of one shape get one layout.
pub struct Coalescing {
    /// The axes of accesses, from the least stride in the largest access.
    order: Vec<Axis>,
    /// For each contiguous axis, the bits in a vector of the widest type along it.
    vectors: BTreeMap<Axis, usize>,
    /// The base-2 logarithm of the vectors in the smallest access that fills a warp.
    pub fewest_vectors: Option<usize>,
}

impl Coalescing {
    pub fn of(kernel: &Kernel, grid: &Grid, target: &Target, variant: &Variant) -> Coalescing {
        let mut accesses = accesses(kernel, grid);
        accesses.sort_by_cached_key(|(_, index)| std::cmp::Reverse(bit_count(kernel, &kernel.index_shape(index))));
        let mut coalescing = Coalescing { order: Vec::new(), vectors: BTreeMap::new(), fewest_vectors: None };
        for (tensor, index) in accesses {
            let run = Run::of(kernel, target, variant, tensor, index);
            let axes = index.iter().rev().flat_map(|&coord| kernel.index_shape(&[coord]).into_iter().rev());
            for axis in run.iter().map(|run| run.axis).chain(axes) {
                if !coalescing.order.contains(&axis) {
                    coalescing.order.push(axis);
                }
            }
            let vectors = bit_count(kernel, &kernel.index_shape(index)) - run.as_ref().map_or(0, |run| run.bits);
            if vectors >= LANE_BITS {
                coalescing.fewest_vectors = Some(coalescing.fewest_vectors.unwrap_or(vectors).min(vectors));
            }
            if let Some(run) = run.filter(|run| run.bits > 0) {
                let bits = coalescing.vectors.entry(run.axis).or_insert(run.bits);
                *bits = run.bits.min(*bits);
            }
        }
        coalescing
    }

    /// The bits in the longest vector.
    pub fn widest(&self) -> usize {
        self.vectors.values().copied().max().unwrap_or(0)
    }
}

impl Plan<'_> {
    /// The bits of `axes`, from those that are nearest in memory.
    pub fn ordered_bits(&self, axes: &Axes) -> Vec<Bit> {
        let mut axes: Vec<Axis> = axes.iter().copied().collect();
        axes.sort_by_key(|axis| self.coalescing.order.iter().position(|own| own == axis).unwrap_or(usize::MAX));
        bits_of(self.kernel, &axes)
    }

    /// The layout with vectors of `vector` bits along `first`. The grid's choices stand in for those not given.
    pub(super) fn coalesced(&self, axes: &Axes, first: Option<Axis>, vector: Option<usize>) -> Layout {
        self.holding(&[], axes, first, vector)
    }

    /// The same, with the bits `held` in registers too.
    pub(super) fn holding(&self, held: &[Bit], axes: &Axes, first: Option<Axis>, vector: Option<usize>) -> Layout {
        let mut bits = self.ordered_bits(axes);
        bits.sort_by_key(|bit| Some(bit.axis) != first);
        let usual = bits.first().and_then(|bit| self.coalescing.vectors.get(&bit.axis)).copied();
        bits.drain(..vector.or(usual).unwrap_or(0).min(bits.len()));
        bits.retain(|bit| !held.contains(bit));
        // Warps that hold different rows need not meet to reduce them.
        if let Some(beyond_lanes) = bits.get_mut(LANE_BITS..) {
            beyond_lanes.sort_by_key(|bit| matches!(self.roles.of[&bit.axis], Role::Reduced | Role::Contracted));
        }
        Layout::new(self.thread_bits, bits)
    }

    /// Whether an access in `layout` uses all of each sector that a warp touches.
    pub(super) fn fills_sectors(&self, layout: &Layout, tensor: TensorId, run: Option<&Run>) -> bool {
        let Some(run) = run else { return true };
        let in_sector = (SECTOR / self.kernel.interface.tensors[tensor].dtype.bytes()).ilog2() as usize;
        let bits = bits_of(self.kernel, [&run.axis]);
        let vector = bits.iter().take(run.bits).take_while(|&&bit| layout.position(bit).is_none()).count();
        bits.iter().take(in_sector).skip(vector).all(|&bit| layout.position(bit).is_some_and(|at| at < LANE_BITS))
    }
}
