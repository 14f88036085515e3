//! Where a view's elements lie in its memory.
//!
//! Every operation gives a layout that reaches only elements which the old one reached. That is what keeps views
//! inside their allocations.

use std::ops::{Bound, RangeBounds};

use tilekiln_ir::DType;

use crate::Result;
use crate::error::error;

/// The most axes that a tensor has.
pub(crate) const MAX_RANK: usize = 16;
const MAX_EXTENT: u64 = 1 << 40;
const MAX_BYTES: u64 = 1 << 48;

/// A type, a shape, strides and an offset. Strides and the offset count elements.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(crate) dtype: DType,
    rank: usize,
    shape: [usize; MAX_RANK],
    /// An axis of extent 0 or 1 has a stride of 1, so nothing is held against an axis that is never stepped along.
    strides: [u64; MAX_RANK],
    offset: u64,
    count: u64,
    /// One more than the furthest element's distance from the first; 0 if there is none.
    reach: u64,
    /// Whether [`Layout::dense`] gave these strides. That spares a launch a walk over the axes of each output.
    whole: bool,
}

impl Layout {
    /// The row-major layout of `shape`.
    pub(crate) fn dense(dtype: DType, shape: &[usize]) -> Result<Layout> {
        let count = checked_count(dtype, shape)?;
        let (mut strides, mut stride) = ([1; MAX_RANK], 1u64);
        for axis in (0..shape.len()).rev() {
            strides[axis] = stride;
            // Only the strides of an empty tensor, which lead nowhere, can pass the limit.
            stride = stride.saturating_mul(shape[axis] as u64).min(MAX_BYTES);
        }
        Ok(Layout { whole: true, ..Layout::new(dtype, shape, strides, 0, count) })
    }

    /// The layout of someone else's array, whose first element is at the start of the memory.
    #[cfg(any(all(feature = "cuda", not(target_family = "wasm")), feature = "ndarray"))]
    pub(crate) fn strided(dtype: DType, shape: &[usize], strides: impl Iterator<Item = usize>) -> Result<Layout> {
        let (count, mut kept, mut furthest) = (checked_count(dtype, shape)?, [1; MAX_RANK], 0u64);
        for ((kept, stride), &extent) in kept.iter_mut().zip(strides).zip(shape) {
            *kept = (stride as u64).min(MAX_BYTES);
            furthest = furthest.saturating_add(kept.saturating_mul((extent as u64).saturating_sub(1)));
        }
        if count > 0 && furthest >= MAX_BYTES / u64::from(dtype.bytes()) {
            return Err(error!(Invalid, "the strides of shape {shape:?} reach over the limit of 2^48 bytes"));
        }
        Ok(Layout::new(dtype, shape, kept, 0, count))
    }

    fn new(dtype: DType, extents: &[usize], mut strides: [u64; MAX_RANK], offset: u64, count: u64) -> Layout {
        let (mut shape, mut reach) = ([1; MAX_RANK], u64::from(count > 0));
        for (axis, &extent) in extents.iter().enumerate() {
            shape[axis] = extent;
            if extent <= 1 {
                strides[axis] = 1;
            } else if count > 0 {
                reach += (extent as u64 - 1) * strides[axis];
            }
        }
        let offset = if count > 0 { offset } else { 0 };
        Layout { dtype, rank: extents.len(), shape, strides, offset, count, reach, whole: false }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    pub(crate) fn strides(&self) -> &[u64] {
        &self.strides[..self.rank]
    }

    /// The same shape and strides, with the first element at the start of the memory.
    pub(crate) fn at_start(&self) -> Layout {
        Layout { offset: 0, ..self.clone() }
    }

    /// The same shape and strides, with the first element so many bytes into the memory. That is a multiple of its
    /// size.
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub(crate) fn at(self, bytes: u64) -> Layout {
        Layout { offset: if self.count > 0 { bytes / self.element_bytes() } else { 0 }, ..self }
    }

    /// The same memory, without the repeats of a broadcast.
    pub(crate) fn without_repeats(&self) -> Layout {
        let mut shape = self.shape;
        shape.iter_mut().zip(self.strides()).filter(|(_, stride)| **stride == 0).for_each(|(extent, _)| *extent = 1);
        let count = if self.count > 0 { shape.iter().map(|&extent| extent as u64).product() } else { 0 };
        Layout::new(self.dtype, &shape[..self.rank], self.strides, self.offset, count)
    }

    /// The number of elements.
    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// The size of one element.
    pub(crate) fn element_bytes(&self) -> u64 {
        self.dtype.bytes().into()
    }

    /// The size of all elements, laid side by side.
    pub(crate) fn bytes(&self) -> u64 {
        self.count * self.element_bytes()
    }

    /// The distance from the start of the memory to the first element.
    pub(crate) fn offset_bytes(&self) -> u64 {
        self.offset * self.element_bytes()
    }

    /// The distance from the first element to the end of the furthest.
    pub(crate) fn reach_bytes(&self) -> u64 {
        self.reach * self.element_bytes()
    }

    /// The axes that are stepped along, as extent and stride, from the last to the first.
    fn steps(&self) -> impl Iterator<Item = (u64, u64)> {
        let axes = self.shape().iter().zip(self.strides()).rev();
        axes.filter(|(extent, _)| **extent > 1).map(|(&extent, &stride)| (extent as u64, stride))
    }

    /// The length of the runs of elements that are adjacent both in row-major order and in memory, and the number of
    /// leading axes that lie outside a run.
    pub(crate) fn run(&self) -> (u64, usize) {
        let (mut length, mut outer) = (1u64, self.rank);
        while outer > 0 && (self.shape[outer - 1] <= 1 || self.strides[outer - 1] == length) {
            outer -= 1;
            length = length.saturating_mul(self.shape[outer] as u64);
        }
        (length, outer)
    }

    /// Whether the elements lie side by side in row-major order.
    pub(crate) fn is_dense(&self) -> bool {
        self.whole || self.count == 0 || self.run().1 == 0
    }

    /// Whether two indices might name one element: with the axes sorted by stride, some stride does not exceed the
    /// furthest offset that the smaller ones reach.
    pub(crate) fn may_overlap_itself(&self) -> bool {
        if self.is_dense() {
            return false;
        }
        let mut sorted = [(0, 0); MAX_RANK];
        let used = sorted.iter_mut().zip(self.steps()).map(|(slot, (extent, stride))| *slot = (stride, extent)).count();
        sorted[..used].sort_unstable();
        let mut furthest = 0;
        sorted[..used].iter().any(|&(stride, extent)| {
            let overlaps = stride <= furthest;
            furthest += stride * (extent - 1);
            overlaps
        })
    }

    pub(crate) fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Layout> {
        let old = self.shape();
        let Some(&extent) = old.get(axis) else {
            return Err(error!(Invalid, "cannot slice axis {axis} of shape {old:?}: there is no such axis"));
        };
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => extent,
        };
        if start > end || end > extent {
            return Err(error!(
                Invalid,
                "cannot slice axis {axis} of shape {old:?}: {start}..{end} is not a range within 0..{extent}"
            ));
        }
        let mut shape = self.shape;
        shape[axis] = end - start;
        let count = checked_count(self.dtype, &shape[..self.rank])?;
        let offset = if count > 0 { self.offset + start as u64 * self.strides[axis] } else { 0 };
        Ok(Layout::new(self.dtype, &shape[..self.rank], self.strides, offset, count))
    }

    pub(crate) fn permute(&self, order: &[usize]) -> Result<Layout> {
        if order.len() != self.rank || !(0..self.rank).all(|axis| order.contains(&axis)) {
            let (shape, rank) = (self.shape(), self.rank);
            return Err(error!(
                Invalid,
                "cannot permute shape {shape:?} by {order:?}: the order must hold each axis in 0..{rank} once"
            ));
        }
        let mut permuted = Layout { whole: false, ..self.clone() };
        for (to, &from) in order.iter().enumerate() {
            (permuted.shape[to], permuted.strides[to]) = (self.shape[from], self.strides[from]);
        }
        Ok(permuted)
    }

    /// The same elements in the same row-major order. Axes split freely, and merge where their strides line up.
    pub(crate) fn reshape(&self, shape: &[usize]) -> Result<Layout> {
        let (old, count) = (self.shape(), checked_count(self.dtype, shape)?);
        if count != self.count {
            let had = self.count;
            return Err(error!(Invalid, "cannot reshape {old:?} to {shape:?}: they have {had} and {count} elements"));
        }
        if count == 0 {
            return Layout::dense(self.dtype, shape);
        }
        let (mut steps, mut strides) = (self.steps(), [1; MAX_RANK]);
        // The evenly spaced positions that the old axes taken so far still offer.
        let (mut left, mut stride) = (1, 1);
        for axis in (0..shape.len()).rev() {
            let extent = shape[axis] as u64;
            while left % extent != 0 {
                match steps.next() {
                    Some(step) if left == 1 => (left, stride) = step,
                    Some((more, next)) if next == stride * left => left *= more,
                    _ => {
                        let strides = self.strides();
                        return Err(error!(
                            Invalid,
                            "cannot reshape {old:?} with strides {strides:?} to {shape:?} without a copy"
                        ));
                    }
                }
            }
            strides[axis] = stride;
            (left, stride) = (left / extent, stride * extent);
        }
        Ok(Layout::new(self.dtype, shape, strides, self.offset, count))
    }

    pub(crate) fn flatten(&self) -> Result<Layout> {
        let count = usize::try_from(self.count);
        self.reshape(&[count.map_err(|_| error!(Invalid, "{} elements are more than a usize counts", self.count))?])
    }

    /// Repeats axes of extent 1, and adds leading ones.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Result<Layout> {
        let (old, count) = (self.shape(), checked_count(self.dtype, shape)?);
        let Some(added) = shape.len().checked_sub(self.rank) else {
            return Err(error!(Invalid, "cannot broadcast {old:?} to {shape:?}: that has fewer axes"));
        };
        let mut strides = [0; MAX_RANK];
        for (axis, (&from, &to)) in old.iter().zip(&shape[added..]).enumerate() {
            if from == to {
                strides[added + axis] = self.strides[axis];
            } else if from != 1 {
                return Err(error!(
                    Invalid,
                    "cannot broadcast {old:?} to {shape:?}: axis {axis} has extent {from}, which is neither 1 nor {to}"
                ));
            }
        }
        Ok(Layout::new(self.dtype, shape, strides, self.offset, count))
    }
}

/// The number of elements of a shape that is within the limits.
fn checked_count(dtype: DType, shape: &[usize]) -> Result<u64> {
    if shape.len() > MAX_RANK {
        return Err(error!(Invalid, "shape {shape:?} has {} axes, over the limit of {MAX_RANK}", shape.len()));
    }
    let mut count = 1u64;
    for &extent in shape {
        if extent as u64 > MAX_EXTENT {
            return Err(error!(Invalid, "shape {shape:?} has an extent over the limit of 2^40"));
        }
        count = count.saturating_mul(extent as u64);
    }
    if count.saturating_mul(dtype.bytes().into()) > MAX_BYTES {
        return Err(error!(Invalid, "shape {shape:?} of {dtype} is over the limit of 2^48 bytes"));
    }
    Ok(count)
}
