//! Reductions, one bit at a time. A bit in registers costs nothing to cross, one in lanes a shuffle, and any
//! other a conversion that brings it into registers.

use tilekiln_ir::{Axes, BinaryOp, DType};

use super::{Lowering, Tile};
use crate::layout::{Bit, LANE_BITS};
use crate::simt::{Op, Reg, Type};

/// How many bits one trip through shared memory reduces. Each doubles the partial results that a thread reads.
const BITS_A_TRIP: usize = 3;

impl Lowering<'_> {
    pub(super) fn reduce(&mut self, mut tile: Tile, op: BinaryOp, axes: &Axes) -> Tile {
        loop {
            tile = self.fold_registers(tile, op, axes);
            let spread: Vec<Bit> =
                tile.layout.0.iter().flatten().copied().filter(|bit| axes.contains(&bit.axis)).collect();
            let Some(&lowest) = spread.first() else { return tile };
            if self.b.target.subgroups {
                return self.reduce_in_subgroups(tile, op, &spread);
            }
            tile = match self.shuffle(&tile, lowest) {
                // Every operation here commutes, so both lanes get the same bits.
                Some(other) => self.merge(op, [other, tile]),
                None => {
                    let brought = &spread[..spread.len().min(BITS_A_TRIP)];
                    self.convert(&tile, &tile.layout.keep(|bit| !brought.contains(&bit)))
                }
            };
        }
    }

    /// Folds away the bits of `axes` that number registers.
    pub(super) fn fold_registers(&mut self, mut tile: Tile, op: BinaryOp, axes: &Axes) -> Tile {
        if tile.dtype == DType::F32 && matches!(op, BinaryOp::Max | BinaryOp::Min) && !self.b.target.is_at_least(80) {
            tile = self.extremes(tile, op, axes);
        }
        while let Some(&bit) = tile.bits.iter().find(|bit| axes.contains(&bit.axis)) {
            tile = self.merge(op, tile.halves(bit));
        }
        tile
    }

    /// Folds registers with an instruction that drops NaN, and looks for one apart, two elements at a time.
    fn extremes(&mut self, tile: Tile, op: BinaryOp, axes: &Axes) -> Tile {
        let (folded, kept): (Vec<Bit>, Vec<Bit>) = tile.bits.iter().partition(|bit| axes.contains(&bit.axis));
        if folded.is_empty() || self.b.target.is_wgsl() {
            return tile;
        }
        let (op, nan) = (if op == BinaryOp::Max { Op::Max } else { Op::Min }, self.b.float(Type::F32, f64::NAN));
        let extreme = |row: &[Reg]| {
            let mut tests: Vec<Reg> = row.chunks(2).map(|pair| self.b.op(Op::Unordered, Type::F32, pair)).collect();
            let extreme = row[1..].iter().fold(row[0], |so_far, &reg| self.b.op(op, Type::F32, &[so_far, reg]));
            let unordered = self.b.combine(Op::Or, tests[0], &mut tests[1..]);
            self.b.select(unordered, nan, extreme)
        };
        let regs = tile.arranged(&[&folded[..], &kept].concat()).chunks(1 << folded.len()).map(extreme).collect();
        Tile { bits: kept, regs, ..tile }
    }

    /// The part of the lane that differs in `bit`, in the layout that lacks the bit; nothing if no shuffle reaches it.
    pub(super) fn shuffle(&mut self, tile: &Tile, bit: Bit) -> Option<Tile> {
        let position = tile.layout.position(bit).filter(|&position| self.b.target.warps && position < LANE_BITS)?;
        let shuffled = tile.regs.iter().map(|&reg| self.b.shuffle(reg, 1 << position));
        Some(Tile { regs: shuffled.collect(), layout: tile.layout.keep(|own| own != bit), ..tile.clone() })
    }

    /// Combines two tiles with the same register bits, in the layout of the first.
    pub(super) fn merge(&mut self, op: BinaryOp, [mut a, b]: [Tile; 2]) -> Tile {
        a.regs.iter_mut().zip(b.regs).for_each(|(reg, other)| *reg = self.b.binary(op, a.dtype, *reg, other));
        a
    }
}
