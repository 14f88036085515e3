//! The arrangements of shared memory that wgmma and the tensor memory accelerator understand.
//!
//! A tile is cut into *rows* of 32, 64 or 128 bytes along its inner axis, and eight neighbouring rows are an *atom*.
//! Within an atom, bits 7 and up of an offset are added to bits 4 and up, so that a column of 16-byte pieces lies in
//! distinct banks. A tile of 128 x 128 halves along `m` and `k`, with `k` inner, has its bits in this order:
//!
//! ```text
//! k0 k1 k2 k3 k4 k5 | m0 m1 m2 | m3 m4 m5 m6 | k6
//! row                 atom       block         two blocks
//! ```
//!
//! One instruction of the accelerator moves a *block*. wgmma reads atoms, at distances that a [`Descriptor`] gives.

use tilekiln_ir::{Axis, Kernel};

use crate::layout::{Bit, bits_of, leading};
use crate::swizzle::Swizzle;
use crate::target::VECTOR;

/// The base-2 logarithm of the most elements that a block has along one dimension.
const BLOCK_BITS: u32 = 8;

/// A tile in atoms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Atoms {
    /// The bytes of one element.
    pub bytes: u32,
    /// The tile's bits, from the one that moves least far.
    pub order: Vec<Bit>,
    /// How many of those lie within a row, and within a block.
    pub in_row: usize,
    pub in_block: usize,
}

/// How one wgmma finds an operand, but for where it starts.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    /// Whether rows run along the operand's own axis, and not the contracted one.
    pub transposed: bool,
    /// The register, with 0 for the start.
    pub bits: u64,
}

impl Atoms {
    /// What a buffer of atoms starts at a multiple of. The hardware permutes by address, not by offset.
    pub const ALIGNMENT: u32 = 1024;

    /// Arranges a tile with these axes, the inner one first. Nothing if it does not fill an atom.
    pub fn new(kernel: &Kernel, bytes: u32, axes: &[Axis]) -> Option<Atoms> {
        let (inner, outer) = (bits_of(kernel, axes.get(..1)?), bits_of(kernel, &axes[1..]));
        let in_row = inner.len().min((128 / bytes).ilog2() as usize);
        let mut block = inner[..in_row].to_vec();
        block.extend(outer.iter().filter(|bit| bit.place < BLOCK_BITS));
        let order = leading(&block, &[outer, inner].concat());
        (bytes << in_row >= 32 && block.len() >= in_row + 3).then_some(Atoms {
            bytes,
            order,
            in_row,
            in_block: block.len(),
        })
    }

    /// The bytes of a row.
    pub fn width(&self) -> u32 {
        self.bytes << self.in_row
    }

    pub fn size(&self) -> u32 {
        self.bytes << self.order.len()
    }

    /// How far `bit` moves an element before the permutation; 0 if the tile lacks it.
    pub fn distance(&self, bit: Bit) -> u32 {
        self.order.iter().position(|&own| own == bit).map_or(0, |place| self.bytes << place)
    }

    pub fn swizzle(&self) -> Swizzle {
        let column = |&bit: &Bit| (bit, self.distance(bit) ^ ((self.distance(bit) >> 3) & (self.width() - VECTOR)));
        let minor = self.order[..(VECTOR / self.bytes).ilog2() as usize].to_vec();
        Swizzle::from_columns(self.bytes, minor, self.order.iter().map(column).collect())
    }

    /// The descriptor for an instruction that covers these bits of the operand's own side and of the contracted one.
    /// Nothing if they do not lie as wgmma needs.
    pub fn describe(&self, own: &[Bit], depth: &[Bit]) -> Option<Descriptor> {
        let (row, atom) = (&self.order[..self.in_row], &self.order[self.in_row..self.in_row + 3]);
        // The distance between the atoms that `bits` number, if it is even.
        let spacing = |bits: &[Bit]| {
            let first = bits.first().map_or(VECTOR, |&bit| self.distance(bit));
            bits.iter().zip(0..).all(|(&bit, place)| self.distance(bit) == first << place).then_some(first)
        };
        let (transposed, leading, stride) = if row.starts_with(depth) {
            (false, VECTOR, spacing(own.strip_prefix(atom)?)?)
        } else if self.bytes == 2 {
            (true, spacing(own.strip_prefix(row)?)?, spacing(depth.strip_prefix(atom)?)?)
        } else {
            return None;
        };
        let mode = 8 - self.width().ilog2();
        let bits = u64::from(leading >> 4) << 16 | u64::from(stride >> 4) << 32 | u64::from(mode) << 62;
        Some(Descriptor { transposed, bits })
    }
}
