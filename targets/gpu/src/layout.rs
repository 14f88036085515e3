//! The layout algebra: linear maps over GF(2) between the bits of thread numbers, registers, tiles and addresses.
//!
//! Capacities are powers of two, so an element of a tile is a set of [`Bit`]s: those that are set in its lane numbers.
//! A linear map is given by its *columns*, the images of single bits, and maps a set to the XOR of their columns.
//!
//! Take a 4x4 tile with the bits `m0 m1 n0 n1`, and four threads. The [`Layout`] `[n1, m0]` says that bit 0 of a
//! thread's number is `n1` and that bit 1 is `m0`. The other bits, `n0` and `m1`, number a thread's four registers:
//!
//! ```text
//!        thread      register       address, with the columns n0 = 1, n1 = 2, m0 = 4 ^ 2, m1 = 8
//! m = 0  0 0 1 1     0 1 0 1         0  1  2  3
//! m = 1  2 2 3 3     0 1 0 1         6  7  4  5
//! m = 2  0 0 1 1     2 3 2 3         8  9 10 11
//! m = 3  2 2 3 3     2 3 2 3        14 15 12 13
//! ```
//!
//! Reducing over `n` projects that layout to `[none, m0]`, in which threads 0 and 1 hold copies. Broadcasting along `n`
//! reads the same projection, so it moves nothing. Coalesced layouts and tensor-core fragments differ only in their
//! lists, and a swizzle is a map to addresses in which some columns have a second bit.

use tilekiln_ir::{Axes, Axis, Kernel};

/// The bits of a thread's number that select its lane in a warp.
pub const LANE_BITS: usize = 5;

/// One bit of the lane numbers along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bit {
    pub axis: Axis,
    pub place: u32,
}

/// For each bit of a thread's number, the bit of the tile that it selects; none where threads hold copies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout(pub Vec<Option<Bit>>);

impl Layout {
    /// Gives `bits` in order to the `count` bits of a thread's number.
    pub fn new(count: usize, bits: impl IntoIterator<Item = Bit>) -> Layout {
        Layout(bits.into_iter().map(Some).chain(std::iter::repeat(None)).take(count).collect())
    }

    /// The layout that is left when only some bits are kept.
    pub fn keep(&self, keep: impl Fn(Bit) -> bool) -> Layout {
        Layout(self.0.iter().map(|bit| bit.filter(|&bit| keep(bit))).collect())
    }

    /// The layout of a tile that has only `axes`.
    pub fn project(&self, axes: &Axes) -> Layout {
        self.keep(|bit| axes.contains(&bit.axis))
    }

    /// The bit of a thread's number that selects `bit`.
    pub fn position(&self, bit: Bit) -> Option<usize> {
        self.0.iter().position(|own| *own == Some(bit))
    }

    /// Those of `bits` that number registers.
    pub fn registers(&self, mut bits: Vec<Bit>) -> Vec<Bit> {
        bits.retain(|&bit| self.position(bit).is_none());
        bits
    }

    /// The bits of a thread's number that select nothing, as a mask.
    pub fn copies(&self) -> u32 {
        self.0.iter().enumerate().filter(|(_, bit)| bit.is_none()).map(|(place, _)| 1 << place).sum()
    }

    /// The composition with a map from the tile's bits: the columns of a map from thread numbers.
    pub fn then(&self, column: impl Fn(Bit) -> u32) -> Vec<u32> {
        self.0.iter().map(|bit| bit.map_or(0, &column)).collect()
    }
}

/// The lanes of a tile along `axis`.
pub fn capacity(kernel: &Kernel, axis: Axis) -> u32 {
    kernel.axes[axis].capacity.unwrap_or(1)
}

/// The bits of `axes`, each from its lowest.
pub fn bits_of<'a>(kernel: &Kernel, axes: impl IntoIterator<Item = &'a Axis>) -> Vec<Bit> {
    let mut bits = Vec::new();
    for &axis in axes {
        bits.extend((0..capacity(kernel, axis).ilog2()).map(|place| Bit { axis, place }));
    }
    bits
}

/// The number of bits that `axes` have.
pub fn bit_count<'a>(kernel: &Kernel, axes: impl IntoIterator<Item = &'a Axis>) -> usize {
    axes.into_iter().map(|&axis| capacity(kernel, axis).ilog2() as usize).sum()
}

/// The column of `bit` in the map to lane numbers along `axis`.
pub fn lane_column(axis: Axis, bit: Bit) -> u32 {
    if bit.axis == axis { 1 << bit.place } else { 0 }
}

/// The images of 0, 1, 2 and so on under the map with these columns.
pub fn images(columns: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut images = vec![0];
    for column in columns {
        for earlier in 0..images.len() {
            images.push(images[earlier] ^ column);
        }
    }
    images
}

/// For each register numbered by `bits`, the number of the same element among registers numbered by `within`.
pub fn renumber(bits: &[Bit], within: &[Bit]) -> Vec<u32> {
    images(bits.iter().map(|bit| within.iter().position(|other| other == bit).map_or(0, |place| 1 << place)))
}

/// `bits`, reordered to begin with `first`.
pub fn leading(first: &[Bit], bits: &[Bit]) -> Vec<Bit> {
    first.iter().chain(bits.iter().filter(|bit| !first.contains(bit))).copied().collect()
}

/// The dimension of the space that `columns` span.
pub fn rank(columns: impl IntoIterator<Item = u32>) -> usize {
    let mut basis: Vec<u32> = Vec::new();
    for column in columns {
        let rest = basis.iter().fold(column, |rest, vector| rest.min(rest ^ vector));
        basis.extend((rest != 0).then_some(rest));
    }
    basis.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bit(axis: u32, place: u32) -> Bit {
        Bit { axis: Axis::from_u32(axis), place }
    }

    #[test]
    fn the_worked_example_holds() {
        let [m0, m1, n0, n1] = [bit(0, 0), bit(0, 1), bit(1, 0), bit(1, 1)];
        let layout = Layout::new(2, [n1, m0]);
        assert_eq!(layout.registers(vec![n0, n1, m0, m1]), [n0, m1]);
        assert_eq!(images(layout.then(|bit| lane_column(n0.axis, bit))), [0, 2, 0, 2]);
        assert_eq!(images([1, 2, 4 ^ 2, 8]), [0, 1, 2, 3, 6, 7, 4, 5, 8, 9, 10, 11, 14, 15, 12, 13]);
        let reduced = layout.project(&[m0.axis].into());
        assert_eq!((reduced.copies(), reduced.position(m0)), (1, Some(1)));
        assert_eq!(renumber(&[n0, m1], &[m1]), [0, 0, 1, 1]);
    }

    #[test]
    fn rank_sees_dependent_columns() {
        assert_eq!([rank([1, 2, 3]), rank([3, 6, 5, 0]), rank([3, 6, 4]), rank([])], [2, 2, 3, 0]);
    }
}
