//! Reductions and scans, one bit at a time. A bit in registers costs nothing to cross, one in lanes a shuffle, and any
//! other a conversion that brings it into registers.

use tilekiln_ir::{Axes, Axis, BinaryOp, DType};

use super::{Lowering, Tile};
use crate::layout::{Bit, LANE_BITS, bits_of};
use crate::simt::{Inst, Op, Reg, Type, Width};

/// How many bits one trip through shared memory reduces. Each doubles the partial results that a thread reads.
const BITS_A_TRIP: usize = 3;

impl Lowering<'_> {
    pub(super) fn reduce(&mut self, mut tile: Tile, op: BinaryOp, axes: &Axes) -> Tile {
        loop {
            tile = self.fold_registers(tile, op, axes);
            let spread: Vec<Bit> =
                tile.layout.0.iter().flatten().copied().filter(|bit| axes.contains(&bit.axis)).collect();
            let Some(&lowest) = spread.first() else { return tile };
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

    /// The inclusive prefixes. After each bit, `total` holds the fold of every block of the bits so far.
    pub(super) fn scan(&mut self, tile: Tile, op: BinaryOp, axis: Axis) -> Vec<Reg> {
        let (mut prefixes, mut total) = (tile.regs.clone(), tile.clone());
        for bit in bits_of(self.kernel, [&axis]) {
            let (halves, in_upper) = match tile.layout.position(bit) {
                None => {
                    let regs = vec![self.b.bool(false), self.b.bool(true)];
                    (total.halves(bit), Tile { bits: vec![bit], regs, ..tile.clone() }.arranged(&tile.bits))
                }
                Some(position) => {
                    let own = self.b.with(Op::And, self.thread, 1 << position);
                    let upper = self.b.resize(own, false, Width::Bool);
                    (self.halves_across(&total, bit, upper), vec![upper; prefixes.len()])
                }
            };
            for ((prefix, before), upper) in prefixes.iter_mut().zip(halves[0].arranged(&tile.bits)).zip(in_upper) {
                let longer = self.b.binary(op, tile.dtype, before, *prefix);
                *prefix = self.b.select(upper, longer, *prefix);
            }
            total = self.merge(op, halves);
        }
        prefixes
    }

    /// The parts in which a bit of the threads is clear, and set. This thread's is the second if `upper`.
    fn halves_across(&mut self, tile: &Tile, bit: Bit, upper: Reg) -> [Tile; 2] {
        let Some(other) = self.shuffle(tile, bit) else {
            return self.convert(tile, &tile.layout.keep(|own| own != bit)).halves(bit);
        };
        [(&other, tile), (tile, &other)].map(|(a, b)| Tile {
            regs: a.regs.iter().zip(&b.regs).map(|(&a, &b)| self.b.select(upper, a, b)).collect(),
            ..other.clone()
        })
    }

    /// The part of the lane that differs in `bit`, in the layout that lacks the bit; nothing if no shuffle reaches it.
    fn shuffle(&mut self, tile: &Tile, bit: Bit) -> Option<Tile> {
        let position = tile.layout.position(bit).filter(|&position| self.b.target.warps && position < LANE_BITS)?;
        let shuffled = tile.regs.iter().map(|&reg| {
            self.b.map_words(reg, |b, from| {
                let to = b.result(Width::B32);
                b.push(Inst::Shuffle { to, from, mask: 1 << position });
                to
            })
        });
        Some(Tile { regs: shuffled.collect(), layout: tile.layout.keep(|own| own != bit), ..tile.clone() })
    }

    /// Combines two tiles with the same register bits, in the layout of the first.
    fn merge(&mut self, op: BinaryOp, [mut a, b]: [Tile; 2]) -> Tile {
        a.regs.iter_mut().zip(b.regs).for_each(|(reg, other)| *reg = self.b.binary(op, a.dtype, *reg, other));
        a
    }
}
