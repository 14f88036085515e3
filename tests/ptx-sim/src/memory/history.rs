//! Finds races, by remembering one write and one read of each piece of memory.
//!
//! Blocks run one after another, and between two barriers so do warps. An earlier access by another block, or by
//! another warp since the last barrier, therefore races with whatever can still follow, and is the one worth keeping.
//! Within a warp the latest access is kept, marked if several lanes made it.
//!
//! Pieces start at 16 bytes and are all split when a smaller access comes, so the check is exact to the byte while
//! vector code pays for one cell an access.

use crate::program::Order;

pub const MOST_INSTRUCTIONS: usize = 1 << 22;
pub const LAST_TICK: u32 = (1 << 28) - 1;

/// An access: from the top, 28 bits of time, 22 of instruction, 10 of thread and 4 flags. Zero is no access.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp(u64);

/// Several lanes of the warp made the access.
const MANY: u64 = 1;
const STRONG: u64 = 2;
/// A weak access of the same block came before this strong one, so other blocks may not overlap with it.
const AFTER_WEAK: u64 = 4;
/// An asynchronous copy that has not been waited for.
const PENDING: u64 = 8;

/// The times of the running warp's latest synchronisations. Time starts at 1 and ticks at each of them.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub block_start: u32,
    pub block_barrier: u32,
    pub warp_barrier: u32,
}

/// The earlier access that a new one may not overlap with.
pub struct Conflict {
    pub earlier: Stamp,
    pub wrote: bool,
}

impl Stamp {
    #[inline]
    pub fn new(time: u32, instruction: usize, thread: usize, order: Order) -> Stamp {
        let flags = if order == Order::Strong { STRONG } else { 0 };
        Stamp(u64::from(time) << 36 | (instruction as u64) << 14 | (thread as u64) << 4 | flags)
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
        (self.0 >> 14) as usize & (MOST_INSTRUCTIONS - 1)
    }

    #[inline]
    pub fn thread(self) -> usize {
        (self.0 >> 4) as usize & 1023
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
enum Relation {
    Ordered,
    OtherLane,
    OtherWarp,
    OtherBlock,
}

pub struct History {
    /// Whether blocks share this memory.
    global: bool,
    /// A cell covers `1 << shift` bytes.
    shift: u32,
    /// The write and the read, as plain integers so that the allocator can hand out untouched zero pages.
    cells: Vec<[u64; 2]>,
}

impl History {
    pub fn new(bytes: usize, global: bool) -> History {
        History { global, shift: 4, cells: vec![[0; 2]; bytes.div_ceil(16)] }
    }

    #[inline(always)]
    pub fn read(&mut self, offset: usize, size: usize, now: Stamp, clock: &Clock) -> Result<(), Conflict> {
        let global = self.global;
        for [write, read] in self.cells(offset, size) {
            let earlier = Stamp(*write);
            if earlier.is_pending() || races(earlier, now, relate(earlier, now, clock, global)) {
                return Err(Conflict { earlier, wrote: true });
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
        let global = self.global;
        for [write, read] in self.cells(offset, size) {
            let earlier = Stamp(*write);
            let relation = relate(earlier, now, clock, global);
            let clashes = match earlier.is_pending() {
                true => !(now.is_pending() && earlier.instruction() == now.instruction() && unchanged()),
                false => races(earlier, now, relation) && !unchanged(),
            };
            if clashes {
                return Err(Conflict { earlier, wrote: true });
            }
            if races(Stamp(*read), now, relate(Stamp(*read), now, clock, global)) {
                return Err(Conflict { earlier: Stamp(*read), wrote: false });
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
        let shift = (offset | size).trailing_zeros();
        if shift < self.shift {
            self.split(shift);
        }
        &mut self.cells[offset >> self.shift..(offset + size) >> self.shift]
    }

    #[cold]
    fn split(&mut self, shift: u32) {
        let parts = 1 << (self.shift - shift);
        let mut cells = vec![[0; 2]; self.cells.len() * parts];
        for (parts, &cell) in cells.chunks_mut(parts).zip(&self.cells).filter(|(_, cell)| **cell != [0; 2]) {
            parts.fill(cell);
        }
        (self.cells, self.shift) = (cells, shift);
    }
}

#[inline]
fn relate(earlier: Stamp, now: Stamp, clock: &Clock, global: bool) -> Relation {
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
fn races(earlier: Stamp, now: Stamp, relation: Relation) -> bool {
    let both_strong = earlier.has(STRONG) && now.has(STRONG);
    relation != Relation::Ordered && (!both_strong || relation == Relation::OtherBlock && earlier.has(AFTER_WEAK))
}

/// The record to keep of two reads, or of two writes, that do not race.
#[inline]
fn merge(earlier: Stamp, now: Stamp, relation: Relation) -> u64 {
    let weak_before = earlier.0 != 0 && (!earlier.has(STRONG) || earlier.has(AFTER_WEAK));
    let latest = if now.has(STRONG) && weak_before { now.0 | AFTER_WEAK } else { now.0 };
    match relation {
        Relation::Ordered => latest,
        Relation::OtherLane => latest & (earlier.0 | !STRONG) | MANY,
        _ if earlier.has(STRONG) && !now.has(STRONG) => now.0,
        _ => earlier.0,
    }
}
