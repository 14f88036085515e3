//! The rings that the producer fills, and the consumers' side of them.
//!
//! Each buffer of a ring has two signals. *Full* flips when its bytes have landed, and *empty* when every consumer warp
//! has released it. Both sides step through the ring with a cursor of their own, which runs on from one of the grid's
//! tiles to the next. So the loads for a tile start while the one before is still being stored.

use tilekiln_ir::Value;

use super::{Lowering, Staged};
use crate::atoms::Atoms;
use crate::layout::LANE_BITS;
use crate::plan::How;
use crate::simt::{Async, Buffer, Op, Reg, Type};

/// The bytes of a signal.
const SIGNAL: u32 = 8;

/// A channel's buffers.
pub struct Ring {
    stages: u32,
    /// Those of each load.
    pub buffers: Vec<Buffer>,
    /// The full signals, then the empty ones.
    signals: Buffer,
    /// Variables for the next slot, and for the parity of the phase to wait for there.
    cursor: [Reg; 2],
    /// The slot that the consumers took last.
    taken: Reg,
}

/// One of a slot's signals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Full,
    Empty,
}

impl Lowering<'_> {
    /// Makes every channel's ring, and has thread 0 prepare its signals.
    pub(super) fn open_rings(&mut self) {
        let (plan, zero) = (self.plan, self.b.u32(0));
        let first = self.b.equal(self.thread, zero);
        self.b.open();
        for (number, channel) in plan.feeds.channels.iter().enumerate() {
            let stages = if channel.innermost { plan.target.stages } else { 1 };
            let buffers =
                channel.loads.iter().map(|(_, window)| self.b.pinned(window.atoms.size() * stages, Atoms::ALIGNMENT));
            let (buffers, signals) = (buffers.collect(), self.b.pinned(2 * SIGNAL * stages, SIGNAL));
            self.rings.push(Ring { stages, buffers, signals, cursor: [zero; 2], taken: zero });
            for slot in 0..stages {
                for (kind, arrivals) in [(Signal::Full, 1), (Signal::Empty, 1 << (plan.thread_bits - LANE_BITS))] {
                    let slot = self.b.u32(slot);
                    let signal = self.signal(number, slot, kind);
                    self.b.start(Async::Init { signal, arrivals });
                }
            }
        }
        self.b.start(Async::Fence);
        let block = self.b.close();
        self.b.only_if(first, block);
        self.b.start(Async::Meet);
    }

    /// Puts this side's cursors at the start. The producer's first round waits for nothing, as its parity is odd.
    pub(super) fn start_cursors(&mut self, waits_for: Signal) {
        let start = [0, u32::from(waits_for == Signal::Empty)].map(|value| self.b.u32(value));
        for ring in &mut self.rings {
            ring.cursor = start.map(|value| self.b.variable_from(value));
        }
    }

    pub(super) fn signal(&mut self, channel: usize, slot: Reg, kind: Signal) -> Reg {
        let Ring { stages, signals, .. } = self.rings[channel];
        let (base, offset) =
            (self.b.op(Op::Shared(signals), Type::U32, &[]), self.b.with(Op::Mul, slot, SIGNAL.into()));
        let full = self.b.add(base, offset);
        self.b.with(Op::Add, full, if kind == Signal::Full { 0 } else { (SIGNAL * stages).into() })
    }

    /// Waits for a signal of the next slot, moves the cursor on, and gives the slot.
    pub(super) fn take_slot(&mut self, channel: usize, waits_for: Signal) -> Reg {
        let (Ring { stages, cursor, .. }, zero) = (&self.rings[channel], self.b.u32(0));
        let (stages, cursor) = (*stages, *cursor);
        let (slot, parity) = (if stages > 1 { self.b.get(cursor[0]) } else { zero }, self.b.get(cursor[1]));
        let signal = self.signal(channel, slot, waits_for);
        self.b.start(Async::Await { signal, parity });
        let (following, stages) = (self.b.with(Op::Add, slot, 1), self.b.u32(stages));
        let (wraps, flipped) = (self.b.equal(following, stages), self.b.with(Op::Xor, parity, 1));
        let next = [self.b.select(wraps, zero, following), self.b.select(wraps, flipped, parity)];
        cursor.into_iter().zip(next).for_each(|(variable, reg)| self.b.set(variable, reg));
        slot
    }

    /// The channel that the consumers wait for where `value` is defined, if it is the first of one.
    pub(super) fn opens(&self, value: Value) -> Option<usize> {
        self.plan.feeds.channel(value).filter(|&channel| self.plan.feeds.channels[channel].loads[0].0 == value)
    }

    /// Waits for a channel's next loads, and stages them.
    pub(super) fn acquire(&mut self, channel: usize) {
        let slot = self.take_slot(channel, Signal::Full);
        self.rings[channel].taken = slot;
        for ((value, window), &buffer) in
            self.plan.feeds.channels[channel].loads.iter().zip(&self.rings[channel].buffers)
        {
            let (dtype, start) =
                (self.kernel.values[*value].dtype, self.b.with(Op::Mul, slot, window.atoms.size().into()));
            self.staged
                .insert(*value, Staged { dtype, swizzle: window.atoms.swizzle(), word: Vec::new(), buffer, start });
        }
    }

    /// Gives back the slot that was taken last.
    pub(super) fn release(&mut self, channel: usize) {
        let (slot, always) = (self.rings[channel].taken, self.b.bool(true));
        self.release_slot(channel, slot, always);
    }

    /// Gives back the slot before the one that was taken last, `when` there was one.
    pub(super) fn release_previous(&mut self, channel: usize, when: Reg) {
        let slot = self.before(channel, self.rings[channel].taken);
        self.release_slot(channel, slot, when);
    }

    /// The same for the last slot of a loop that has ended.
    pub(super) fn release_last(&mut self, channel: usize, when: Reg) {
        let next = self.b.get(self.rings[channel].cursor[0]);
        let slot = self.before(channel, next);
        self.release_slot(channel, slot, when);
    }

    fn before(&mut self, channel: usize, slot: Reg) -> Reg {
        // One less than 0 is the largest word.
        let less = self.b.with(Op::Sub, slot, 1);
        self.b.with(Op::Min, less, (self.rings[channel].stages - 1).into())
    }

    fn release_slot(&mut self, channel: usize, slot: Reg, when: Reg) {
        let mut needs = self.plan.feeds.channels[channel].loads.iter().flat_map(|(value, _)| &self.plan.needs[value]);
        // A wait for wgmma speaks for the whole warp, but lanes that read for themselves must be gathered.
        if needs.any(|need| need.how != How::Described) {
            self.b.start(Async::Fence);
            self.b.start(Async::WarpBarrier);
        }
        let (lane, zero) = (self.b.with(Op::And, self.thread, (1 << LANE_BITS) - 1), self.b.u32(0));
        let (first, signal) = (self.b.equal(lane, zero), self.signal(channel, slot, Signal::Empty));
        let when = self.b.and(first, when);
        self.b.start(Async::Arrive { signal, when });
    }
}
