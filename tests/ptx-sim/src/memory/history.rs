//! Finds races, by remembering one write and one read of each piece of memory.
//!
//! Blocks run one after another, and between two barriers so do warps. An earlier access by another block, or by
//! another warp since the last barrier, therefore races with whatever can still follow, and is the one worth keeping.
//! Within a warp the latest access is kept, marked if several lanes made it. Kernels whose order is partial need
//! more, which is in [`super::partial`].
//!
//! Pieces start at 16 bytes and are all split when a smaller access comes, so the check is exact to the byte while
//! vector code pays for one cell an access.

use std::ops::Range;

use super::Clock;
use super::partial::Readers;
use crate::program::Order;

pub const MOST_INSTRUCTIONS: usize = 1 << 20;
pub const LAST_TICK: u32 = (1 << 28) - 1;

/// An access: from the top, 28 bits of time, 20 of instruction, 10 of thread and 6 flags. Zero is no access.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp(pub(super) u64);

/// Several lanes of the warp made the access.
const MANY: u64 = 1;
const STRONG: u64 = 2;
/// A weak access of the same block came before this strong one, so other blocks may not overlap with it.
const AFTER_WEAK: u64 = 4;
/// A `cp.async` that has not been waited for, or a live mbarrier.
const PENDING: u64 = 8;
/// An access by TMA or wgmma, which has a channel in place of a thread.
const ASYNCHRONOUS: u64 = 16;

/// The earlier access that a new one may not overlap with.
pub struct Conflict {
    pub earlier: Stamp,
    pub wrote: bool,
    /// It is ordered before the new one, and only the proxy fence is missing.
    pub unfenced: bool,
}

impl Conflict {
    pub(super) fn new(earlier: Stamp, wrote: bool) -> Conflict {
        Conflict { earlier, wrote, unfenced: false }
    }
}

impl Stamp {
    #[inline]
    pub fn new(time: u32, instruction: usize, thread: usize, order: Order) -> Stamp {
        let flags = if order == Order::Strong { STRONG } else { 0 };
        Stamp(u64::from(time) << 36 | (instruction as u64) << 16 | (thread as u64) << 6 | flags)
    }

    pub fn asynchronous(time: u32, instruction: usize, channel: usize) -> Stamp {
        Stamp(Stamp::new(time, instruction, channel, Order::Weak).0 | ASYNCHRONOUS)
    }

    /// The same access, made on behalf of the whole warp.
    pub fn by_warp(self) -> Stamp {
        Stamp(self.0 | MANY)
    }

    pub fn pending(self) -> Stamp {
        Stamp(self.0 | PENDING)
    }

    #[inline]
    pub fn time(self) -> u32 {
        (self.0 >> 36) as u32
    }

    pub fn instruction(self) -> usize {
        (self.0 >> 16) as usize & (MOST_INSTRUCTIONS - 1)
    }

    #[inline]
    pub fn thread(self) -> usize {
        (self.0 >> 6) as usize & 1023
    }

    pub(super) fn channel(self) -> usize {
        self.thread()
    }

    #[inline]
    pub fn is_asynchronous(self) -> bool {
        self.has(ASYNCHRONOUS)
    }

    /// Whether the write `now` may not follow this one.
    #[inline(always)]
    pub(super) fn forbids_write(self, now: Stamp, relation: Relation, unchanged: impl Fn() -> bool) -> bool {
        match self.is_pending() {
            true => !(now.is_pending() && self.instruction() == now.instruction() && unchanged()),
            false => races(self, now, relation) && !unchanged(),
        }
    }

    pub fn is_by_many(self) -> bool {
        self.has(MANY)
    }

    #[inline]
    pub fn is_pending(self) -> bool {
        self.has(PENDING)
    }

    #[inline]
    fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }
}

/// How an earlier access stands to the running thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    Ordered,
    OtherLane,
    OtherWarp,
    OtherBlock,
}

pub struct History {
    /// Whether blocks share this memory.
    pub(super) global: bool,
    /// A cell covers `1 << shift` bytes.
    shift: u32,
    /// The write and the read, as plain integers so that the allocator can hand out untouched zero pages.
    pub(super) cells: Vec<[u64; 2]>,
    pub(super) readers: Readers,
}

impl History {
    pub fn new(bytes: usize, global: bool) -> History {
        History { global, shift: 4, cells: vec![[0; 2]; bytes.div_ceil(16)], readers: Readers::default() }
    }

    #[inline(always)]
    pub fn read(&mut self, offset: usize, size: usize, now: Stamp, clock: &Clock) -> Result<(), Conflict> {
        if clock.is_partial() {
            return self.read_partial(offset, size, now, clock);
        }
        let global = self.global;
        for [write, read] in self.cells(offset, size) {
            let earlier = Stamp(*write);
            if earlier.is_pending() || races(earlier, now, relate(earlier, now, clock, global)) {
                return Err(Conflict::new(earlier, true));
            }
            *read = merge(Stamp(*read), now, relate(Stamp(*read), now, clock, global));
        }
        Ok(())
    }

    /// Two writes of the same bytes are harmless, so `unchanged` excuses a write from racing with another.
    #[inline(always)]
    pub fn write(
        &mut self,
        offset: usize,
        size: usize,
        now: Stamp,
        clock: &Clock,
        unchanged: impl Fn() -> bool,
    ) -> Result<(), Conflict> {
        if clock.is_partial() {
            return self.write_partial(offset, size, now, clock, unchanged());
        }
        let global = self.global;
        for [write, read] in self.cells(offset, size) {
            let earlier = Stamp(*write);
            let relation = relate(earlier, now, clock, global);
            if earlier.forbids_write(now, relation, &unchanged) {
                return Err(Conflict::new(earlier, true));
            }
            if races(Stamp(*read), now, relate(Stamp(*read), now, clock, global)) {
                return Err(Conflict::new(Stamp(*read), false));
            }
            *write = if now.is_pending() { now.0 } else { merge(earlier, now, relation) };
        }
        Ok(())
    }

    /// Turns a pending copy into the plain write `now`.
    #[inline]
    pub fn finish_copy(&mut self, offset: usize, size: usize, now: Stamp) {
        self.cells(offset, size).iter_mut().for_each(|[write, _]| *write = now.0);
    }

    /// A write to these bytes at any time in the launch.
    #[inline]
    pub fn any_write(&mut self, offset: usize, size: usize) -> Option<Stamp> {
        self.cells(offset, size).iter().map(|&[write, _]| Stamp(write)).find(|write| write.0 != 0)
    }

    #[inline]
    fn cells(&mut self, offset: usize, size: usize) -> &mut [[u64; 2]] {
        let span = self.span(offset, size);
        &mut self.cells[span]
    }

    /// The cells that cover exactly these bytes.
    #[inline]
    pub(super) fn span(&mut self, offset: usize, size: usize) -> Range<usize> {
        let shift = (offset | size).trailing_zeros();
        if shift < self.shift {
            self.split(shift);
        }
        offset >> self.shift..(offset + size) >> self.shift
    }

    #[cold]
    fn split(&mut self, shift: u32) {
        let parts = 1 << (self.shift - shift);
        let mut cells = vec![[0; 2]; self.cells.len() * parts];
        for (parts, &cell) in cells.chunks_mut(parts).zip(&self.cells).filter(|(_, cell)| **cell != [0; 2]) {
            parts.fill(cell);
        }
        self.readers.split(parts, &mut cells);
        (self.cells, self.shift) = (cells, shift);
    }
}

#[inline]
pub(super) fn relate(earlier: Stamp, now: Stamp, clock: &Clock, global: bool) -> Relation {
    let time = earlier.time();
    if time < clock.block_barrier {
        if global && time != 0 && time < clock.block_start { Relation::OtherBlock } else { Relation::Ordered }
    } else if earlier.thread() / 32 != now.thread() / 32 {
        Relation::OtherWarp
    } else if time >= clock.warp_barrier && (earlier.thread() != now.thread() || earlier.has(MANY) || now.has(MANY)) {
        Relation::OtherLane
    } else {
        Relation::Ordered
    }
}

#[inline]
pub(super) fn races(earlier: Stamp, now: Stamp, relation: Relation) -> bool {
    let both_strong = earlier.has(STRONG) && now.has(STRONG);
    relation != Relation::Ordered && (!both_strong || relation == Relation::OtherBlock && earlier.has(AFTER_WEAK))
}

/// The record to keep of two reads, or of two writes, that do not race.
#[inline]
pub(super) fn merge(earlier: Stamp, now: Stamp, relation: Relation) -> u64 {
    let weak_before = earlier.0 != 0 && (!earlier.has(STRONG) || earlier.has(AFTER_WEAK));
    let latest = if now.has(STRONG) && weak_before { now.0 | AFTER_WEAK } else { now.0 };
    match relation {
        Relation::Ordered => latest,
        Relation::OtherLane => latest & (earlier.0 | !STRONG) | MANY,
        _ if earlier.has(STRONG) && !now.has(STRONG) => now.0,
        _ => earlier.0,
    }
}
