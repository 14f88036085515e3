//! Stores through `stmatrix` and the tensor memory accelerator. The threads go on while the last piece leaves.

use tilekiln_ir::Value;

use super::{Lowering, Staged};
use crate::atoms::Atoms;
use crate::layout::{LANE_BITS, leading};
use crate::plan::Send;
use crate::simt::{Async, Buffer, Inst, Op, Reg, Type};

/// The buffer that a grid's sends share, and whether this is the thread that starts them.
#[derive(Clone, Copy)]
pub struct Outbox {
    buffer: Buffer,
    sends: Reg,
}

impl Lowering<'_> {
    pub(super) fn open_outbox(&mut self) -> Option<Outbox> {
        let bytes = Some(self.plan.outbox()).filter(|&bytes| bytes > 0)?;
        let (warp, zero) = (self.b.op(Op::Warp, Type::U32, &[]), self.b.u32(0));
        let (first, elected) = (self.b.equal(warp, zero), self.b.elect());
        Some(Outbox { buffer: self.b.pinned(bytes, Atoms::ALIGNMENT), sends: self.b.and(first, elected) })
    }

    /// Waits until the accelerator has read the outbox.
    pub(super) fn empty_outbox(&mut self, Outbox { buffer, sends }: Outbox) {
        self.b.start(Async::Sent { when: sends });
        self.b.push(Inst::Use(buffer));
    }

    pub(super) fn send(&mut self, outbox: Outbox, Send { window, in_piece }: &Send, value: Value) {
        let (atoms, layout, zero) = (&window.atoms, &self.plan.homes[&value], self.b.u32(0));
        let (dtype, buffer) = (self.kernel.values[value].dtype, outbox.buffer);
        let staged = Staged { dtype, swizzle: atoms.swizzle(), word: Vec::new(), buffer, start: zero };
        let (inside, pieces) = atoms.order.split_at(*in_piece);
        let held = layout.registers(inside.to_vec());
        let regs = self.operand(value, layout, &leading(&held, pieces));
        let corners = self.corners(window, &atoms.order[atoms.in_block..]);
        let (map, base) = (self.map(window), self.b.op(Op::Shared(buffer), Type::U32, &[]));
        for (regs, corners) in regs.chunks(1 << held.len()).zip(corners.chunks(1 << (in_piece - atoms.in_block))) {
            self.empty_outbox(outbox);
            let places = self.matrix_places(&staged, layout, &layout.0[2..LANE_BITS], &held[1..], (zero, 0));
            for (elements, place) in regs.chunks(regs.len() / places.len()).zip(places) {
                let from = self.b.pack(elements, atoms.bytes);
                self.b.push(Inst::StoreMatrix { from, place });
            }
            self.b.start(Async::Fence);
            self.b.push(Inst::Use(buffer));
            let block = |(at, number): (&Vec<Reg>, i64)| {
                (at.clone(), self.b.with(Op::Add, base, i64::from(atoms.bytes) * (number << atoms.in_block)))
            };
            let blocks = corners.iter().zip(0..).map(block).collect();
            self.b.start(Async::Send { map, blocks, when: outbox.sends });
        }
    }
}
