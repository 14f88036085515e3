//! Scans, and reductions by a user's function. Both cross one bit at a time, with the earlier half on the left.

use tilekiln_ir::{Axes, Combiner, Value};

use super::{Lowering, Tile};
use crate::layout::{Bit, Layout, bits_of};
use crate::simt::{Op, Reg, Width};

impl Lowering<'_> {
    /// The first member's inclusive prefixes if `scan`, else its totals, from `operands` in `layout`.
    ///
    /// After each bit, `totals` holds the fold of every block of the bits so far.
    pub(super) fn combine(
        &mut self,
        combiner: &Combiner,
        operands: &[Value],
        axes: &Axes,
        scan: bool,
        layout: &Layout,
    ) -> Tile {
        let (members, scalars) = operands.split_at(combiner.members());
        let scalars: Vec<Reg> = scalars.iter().map(|&scalar| self.scalar(scalar)).collect();
        let mut totals: Vec<Tile> = members.iter().map(|&member| self.fetch(member, layout)).collect();
        let (mut prefixes, mut order) = (totals.clone(), bits_of(self.kernel, axes));
        if !scan {
            order.sort_by_key(|&bit| layout.position(bit).is_some());
        }
        for bit in order {
            let upper = layout.position(bit).map(|position| {
                let own = self.b.with(Op::And, self.thread, 1 << position);
                self.b.resize(own, false, Width::Bool)
            });
            let halves = totals.iter().map(|total| match upper {
                Some(upper) => self.halves_across(total, bit, upper).into(),
                None => total.halves(bit).into(),
            });
            let (earlier, later): (Vec<Tile>, Vec<Tile>) = halves.unzip();
            if scan {
                let regs = [false, true].map(|set| upper.unwrap_or_else(|| self.b.bool(set))).into();
                let in_upper = Tile { bits: vec![bit], regs, ..prefixes[0].clone() };
                let longer = self.apply(combiner, [&earlier, &prefixes], &scalars);
                for (prefix, longer) in prefixes.iter_mut().zip(longer) {
                    let choices = in_upper.arranged(&prefix.bits).into_iter().zip(longer.arranged(&prefix.bits));
                    for (reg, (upper, longer)) in prefix.regs.iter_mut().zip(choices) {
                        *reg = self.b.select(upper, longer, *reg);
                    }
                }
            }
            totals = self.apply(combiner, [&earlier, &later], &scalars);
        }
        if scan { prefixes } else { totals }.swap_remove(0)
    }

    /// The function of two tuples of tiles, with the registers of the later one.
    fn apply(&mut self, combiner: &Combiner, sides: [&[Tile]; 2], scalars: &[Reg]) -> Vec<Tile> {
        let bits = &sides[1][0].bits;
        let regs = sides.map(|side| side.iter().map(|tile| tile.arranged(bits)).collect::<Vec<_>>());
        let emptied = |tile: &Tile| Tile { bits: bits.clone(), regs: Vec::new(), ..tile.clone() };
        let mut results: Vec<Tile> = sides[1].iter().map(emptied).collect();
        for at in 0..1 << bits.len() {
            let [earlier, later] = regs.each_ref().map(|side| side.iter().map(|regs| regs[at]).collect::<Vec<_>>());
            let members = combiner.apply([&earlier, &later, scalars], |op, dtype, operands| match *op {
                tilekiln_ir::Op::Const(constant) => self.b.element(constant),
                _ => self.b.pointwise(op, operands[0].0, dtype, [0, 1, 2].map(|at| operands[at % operands.len()].1)),
            });
            results.iter_mut().zip(members).for_each(|(result, reg)| result.regs.push(reg));
        }
        results
    }

    /// The parts in which a bit of the threads is clear, and set. This thread's is the second if `upper`.
    fn halves_across(&mut self, tile: &Tile, bit: Bit, upper: Reg) -> [Tile; 2] {
        let Some(other) = self.shuffle(tile, bit).or_else(|| self.partner(tile, bit, upper)) else {
            return self.convert(tile, &tile.layout.keep(|own| own != bit)).halves(bit);
        };
        [(&other, tile), (tile, &other)].map(|(a, b)| Tile {
            regs: a.regs.iter().zip(&b.regs).map(|(&a, &b)| self.b.select(upper, a, b)).collect(),
            ..other.clone()
        })
    }
}
