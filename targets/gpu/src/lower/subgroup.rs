//! Crosses the bits of a thread's number on a rung with subgroups, whose size is not known until the shader runs.
//!
//! Shuffles reach the low bits, as many as [`Op::Lanes`] says, and the others go through shared memory. A driver that
//! knows the size as it compiles keeps only the part that it needs.

use tilekiln_ir::{BinaryOp, CompareOp};

use super::{Lowering, Tile};
use crate::layout::{Bit, Layout};
use crate::simt::{Inst, Op, Reg, Type};

/// The bits that number the lanes of the largest subgroup.
const MOST_LANE_BITS: usize = 7;

impl Lowering<'_> {
    /// Whether a shuffle reaches the thread whose number differs at `position`.
    fn reaches(&mut self, position: usize) -> Reg {
        let lanes = if self.b.target.is_wgsl() {
            self.b.op(Op::Lanes, Type::U32, &[])
        } else {
            // Printed as PTX, workgroups pose as having 4, 8, 16 and 32 lanes in turn, so that each path runs.
            let (group, least) = (self.b.op(Op::Group(0), Type::U32, &[]), self.b.u32(4));
            let turn = self.b.with(Op::And, group, 3);
            self.b.op(Op::Shl, Type::U32, &[least, turn])
        };
        self.b.with(Op::Compare(CompareOp::Gt), lanes, 1 << position)
    }

    /// Folds away `spread`, which are bits of threads, in the order of the layout. This takes at most one trip.
    pub(super) fn reduce_in_subgroups(&mut self, mut tile: Tile, op: BinaryOp, spread: &[Bit]) -> Tile {
        // How many of the values that `spread` numbers each thread has folded.
        let mut folded = self.b.u32(1);
        let positions = spread.iter().filter_map(|&bit| tile.layout.position(bit));
        for position in positions.filter(|&position| position < MOST_LANE_BITS) {
            let (reached, doubled) = (self.reaches(position), self.b.add(folded, folded));
            folded = self.b.select(reached, doubled, folded);
            for reg in &mut tile.regs {
                let other = self.b.shuffle(*reg, 1 << position);
                let merged = self.b.binary(op, tile.dtype, other, *reg);
                *reg = self.b.select(reached, merged, *reg);
            }
        }
        let layout = tile.layout.keep(|bit| !spread.contains(&bit));
        let variables = self.variables_from(&tile);
        let unfinished = self.b.with(Op::Compare(CompareOp::Lt), folded, 1 << spread.len());
        self.b.open();
        let total = self.in_pieces(&tile, &layout, &|this, piece| this.fold_parts(piece, op, spread, &layout, folded));
        self.set_all(&variables, &total);
        let trip = self.b.close();
        self.b.only_if(unfinished, trip);
        Tile { layout, ..self.snapshot(&variables) }
    }

    /// Folds every `step`th of the values that `spread` numbers. All threads take them in the same order.
    fn fold_parts(&mut self, tile: &Tile, op: BinaryOp, spread: &[Bit], layout: &Layout, step: Reg) -> Tile {
        let staged = self.write(tile, Vec::new(), Vec::new());
        let columns: Vec<u32> = spread.iter().map(|&bit| staged.swizzle.column(bit)).collect();
        let [zero, one, all] = [0, 1, 1 << spread.len()].map(|value| self.b.u32(value));
        let first = self.read(&staged, layout, tile.bits.clone(), (zero, 0));
        let (variables, parts) = (self.variables_from(&first), self.b.div(all, step));
        let part = self.b.open_counted(one, parts);
        let number = self.b.mul(part, step);
        let shift = (self.b.apply(&columns, number), columns.iter().fold(0, |mask, column| mask | column));
        let halves = [self.snapshot(&variables), self.read(&staged, layout, tile.bits.clone(), shift)];
        let total = self.merge(op, halves);
        self.set_all(&variables, &total);
        self.b.close_loop();
        self.snapshot(&variables)
    }

    /// The part of the thread that differs in `bit`, which is set in this one if `upper`, in the layout that lacks the
    /// bit; nothing if no subgroup could hold both threads.
    pub(super) fn partner(&mut self, tile: &Tile, bit: Bit, upper: Reg) -> Option<Tile> {
        let position = tile.layout.position(bit).filter(|&at| self.b.target.subgroups && at < MOST_LANE_BITS)?;
        let (reached, layout) = (self.reaches(position), tile.layout.keep(|own| own != bit));
        let variables = self.variables_from(tile);
        let arms = [true, false].map(|by_shuffle| {
            self.b.open();
            let regs = if by_shuffle {
                tile.regs.iter().map(|&reg| self.b.shuffle(reg, 1 << position)).collect()
            } else {
                let [low, high] = self.convert(tile, &layout).halves(bit).map(|half| half.arranged(&tile.bits));
                low.into_iter().zip(high).map(|(low, high)| self.b.select(upper, low, high)).collect()
            };
            self.set_all(&variables, &Tile { regs, ..tile.clone() });
            self.b.close()
        });
        self.b.push(Inst::If(reached, arms));
        Some(Tile { layout, ..self.snapshot(&variables) })
    }
}
