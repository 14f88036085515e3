//! Where a tile's elements lie in shared memory.
//!
//! Memory has 32 banks of one word, and serves 128 bytes of a warp's access at a time: a *phase*. A phase is free of
//! conflicts when the map from its bits to banks loses no rank. Given every layout that will write or read a tile, this
//! module picks the bits that lie side by side, for wide accesses, and then adds bank bits to the columns of the others
//! until no phase loses rank.

use crate::layout::{Bit, LANE_BITS, Layout, leading, rank};
use crate::target::VECTOR;

/// A linear map from a tile's bits to byte offsets.
#[derive(Clone, Debug)]
pub struct Swizzle {
    /// The bytes of one element.
    pub bytes: u32,
    /// The bits that number neighbouring elements, in order.
    pub minor: Vec<Bit>,
    columns: Vec<(Bit, u32)>,
}

/// One side of an exchange.
#[derive(Clone, Debug)]
pub struct Party {
    pub layout: Layout,
    /// The bits that it may cover with one access.
    pub registers: Vec<Bit>,
    /// Whether it may use `ldmatrix`.
    pub matrices: bool,
}

/// How a party reaches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Plain accesses that cover this many of the minor bits.
    Vector(usize),
    /// `ldmatrix`.
    Matrix,
    /// `ldmatrix.trans`, which pairs elements along this bit.
    Transposed(Bit),
}

impl Party {
    /// The widest way to reach elements of `bytes` that lie side by side along `minor`.
    pub fn way(&self, minor: &[Bit], bytes: u32) -> Way {
        let held = minor.iter().take_while(|bit| self.registers.contains(bit)).count();
        if self.matrices && bytes <= 4 && bytes << minor.len() == 16 {
            let selects =
                |from: usize, bits: &[Bit]| bits.iter().zip(from..).all(|(&b, at)| self.layout.0[at] == Some(b));
            if held == minor.len() - 2 && selects(0, &minor[held..]) {
                return Way::Matrix;
            }
            let below = self.layout.0[0].and_then(|bit| Some(Bit { place: bit.place.checked_sub(1)?, ..bit }));
            if let Some(pair) = below.filter(|pair| bytes == 2 && self.registers.contains(pair) && selects(2, minor)) {
                return Way::Transposed(pair);
            }
        }
        Way::Vector(held)
    }

    /// How many of the minor bits one access covers.
    fn width(&self, minor: &[Bit], bytes: u32) -> usize {
        match self.way(minor, bytes) {
            Way::Vector(held) => held,
            _ => minor.len(),
        }
    }

    /// The bits that vary within one phase.
    fn phase(&self, minor: &[Bit], bytes: u32) -> Vec<Bit> {
        let mut bits = minor[..self.width(minor, bytes)].to_vec();
        let lanes = match self.way(minor, bytes) {
            Way::Vector(held) => 0..(128 / (bytes << held).max(4)).ilog2() as usize,
            Way::Matrix => 2..LANE_BITS,
            Way::Transposed(pair) => {
                bits.push(pair);
                0..2
            }
        };
        bits.extend(self.layout.0[lanes].iter().flatten());
        bits
    }
}

impl Swizzle {
    /// What a large tile starts at a multiple of: one word of each bank.
    pub const ALIGNMENT: u32 = 128;

    /// Arranges a tile for `parties`, of which the first writes it. A copy from global memory dictates `minor`.
    pub fn new(bits: &[Bit], bytes: u32, parties: &[Party], minor: Option<Vec<Bit>>) -> Swizzle {
        let minor = minor.unwrap_or_else(|| best_minor(bits, bytes, parties));
        let phases: Vec<Vec<Bit>> = parties.iter().map(|party| party.phase(&minor, bytes)).collect();
        let order = leading(&leading(&minor, &phases[0]), bits);
        let step = (bytes << minor.len()).max(4);
        let mut swizzle = Swizzle { bytes, minor, columns: Vec::new() };
        for (place, &bit) in order.iter().enumerate() {
            let plain = bytes << place;
            let twists = if plain >= 128 && phases.iter().any(|phase| phase.contains(&bit)) { 128 / step } else { 1 };
            swizzle.columns.push((bit, plain));
            let mut best = (usize::MAX, plain);
            for twist in 0..twists {
                swizzle.columns[place].1 = plain ^ (twist * step);
                best = best.min((phases.iter().map(|phase| swizzle.lost_rank(phase)).sum(), swizzle.columns[place].1));
                if best.0 == 0 {
                    break;
                }
            }
            swizzle.columns[place].1 = best.1;
        }
        swizzle
    }

    /// An arrangement that the hardware dictates.
    pub fn from_columns(bytes: u32, minor: Vec<Bit>, columns: Vec<(Bit, u32)>) -> Swizzle {
        Swizzle { bytes, minor, columns }
    }

    /// Whether none of `parties` has a bank conflict.
    pub fn suits(&self, parties: &[Party]) -> bool {
        parties.iter().all(|party| self.lost_rank(&party.phase(&self.minor, self.bytes)) == 0)
    }

    /// The offset of the element in which only `bit` is set; zero for a bit that the tile lacks.
    pub fn column(&self, bit: Bit) -> u32 {
        self.columns.iter().find(|(own, _)| *own == bit).map_or(0, |&(_, column)| column)
    }

    /// The bytes that the tile takes.
    pub fn size(&self) -> u32 {
        self.bytes << self.columns.len()
    }

    /// The base-2 logarithm of the number of words that a phase wants from one bank.
    fn lost_rank(&self, phase: &[Bit]) -> usize {
        let words = phase.iter().map(|&bit| self.column(bit) / 4);
        rank(words.clone()) - rank(words.map(|word| word % 32))
    }
}

/// The low bits of the axis along which the parties' accesses are widest. Reads count double, as they repeat.
fn best_minor(bits: &[Bit], bytes: u32, parties: &[Party]) -> Vec<Bit> {
    let most = (VECTOR / bytes).ilog2();
    let candidates = bits.iter().filter(|bit| bit.place == 0).map(|first| {
        let run = (0..most).map(|place| Bit { place, ..*first }).take_while(|bit| bits.contains(bit));
        let mut minor: Vec<Bit> = run.collect();
        let widths: Vec<usize> = parties.iter().map(|party| party.width(&minor, bytes)).collect();
        minor.truncate(widths.iter().copied().max().unwrap_or(0));
        (2 * widths.iter().sum::<usize>() - widths[0], minor)
    });
    candidates.max().map(|(_, minor)| minor).unwrap_or_default()
}
