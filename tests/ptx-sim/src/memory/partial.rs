//! Finds races where the order is partial.
//!
//! One remembered read is then too few, since a writer may be ordered after some readers and not after others. So a
//! cell that several warps read gets a row with the latest read of each, and every cell has a list of asynchronous
//! reads, one for each channel. Lists never change, so all the cells of an operand share one.

use super::clock::{Clock, Fact, View};
use super::history::{Conflict, History, Relation, Stamp, merge, races, relate};

/// In place of a read, marks the index of a row, which lies above the flags of a [`Stamp`].
const ROW: u64 = 32;
const ROW_SHIFT: u32 = 6;

#[derive(Default)]
pub struct Readers {
    /// The length of a row.
    warps: usize,
    rows: Vec<u64>,
    /// Each cell's list, as a position in `links` counted from 1. Empty until the first asynchronous access.
    lists: Vec<u32>,
    links: Vec<(Stamp, u32)>,
}

/// One asynchronous access to many cells of one memory. Most of them have the same past as the one before.
pub struct Sweep<'a> {
    now: Stamp,
    /// The views of the threads that issue it, which must all know what came earlier.
    views: &'a [&'a View],
    block_start: u32,
    /// The latest write, read and list that passed, and the list that a read made of that list.
    passed: [u64; 2],
    passed_list: u32,
    new_list: u32,
}

impl Readers {
    /// Follows the splitting of each cell into `parts`, which have become `cells`.
    pub(super) fn split(&mut self, parts: usize, cells: &mut [[u64; 2]]) {
        self.lists = self.lists.iter().flat_map(|&list| std::iter::repeat_n(list, parts)).collect();
        let rows = std::mem::take(&mut self.rows);
        for [_, read] in cells.iter_mut().take_while(|_| !rows.is_empty()).filter(|[_, read]| read & ROW != 0) {
            let start = self.rows.len() as u64;
            self.rows.extend(&rows[(*read >> ROW_SHIFT) as usize..][..self.warps]);
            *read = start << ROW_SHIFT | ROW;
        }
    }

    fn ordinary<'a>(&'a self, read: &'a u64) -> impl Iterator<Item = Stamp> {
        let reads = match read & ROW {
            0 => std::slice::from_ref(read),
            _ => &self.rows[(read >> ROW_SHIFT) as usize..][..self.warps],
        };
        reads.iter().filter(|&&read| read != 0).map(|&read| Stamp(read))
    }

    fn asynchronous(&self, list: u32) -> impl Iterator<Item = Stamp> {
        let link = |position: u32| position.checked_sub(1).map(|index| self.links[index as usize]);
        std::iter::successors(link(list), move |&(_, next)| link(next)).map(|(read, _)| read)
    }

    fn extended(&mut self, list: u32, Sweep { now, block_start, .. }: &Sweep<'_>) -> u32 {
        // Another block's read races with every write that can follow, so no other matters.
        if self.asynchronous(list).any(|read| read.time() < *block_start) {
            return list;
        }
        let kept: Vec<_> = self.asynchronous(list).filter(|read| read.channel() != now.channel()).collect();
        kept.into_iter().chain([*now]).fold(0, |next, read| {
            self.links.push((read, next));
            self.links.len() as u32
        })
    }
}

impl<'a> Sweep<'a> {
    pub fn new(now: Stamp, views: &'a [&'a View], clock: &Clock) -> Self {
        Sweep { now, views, block_start: clock.block_start, passed: [0; 2], passed_list: u32::MAX, new_list: 0 }
    }

    /// Checks that `earlier` has finished, and if it is an ordinary access, that `fact` is known of it.
    fn follows(&self, earlier: Stamp, wrote: bool, fact: Fact) -> Result<(), Conflict> {
        let known = |fact| self.views.iter().all(|view| view.knows(earlier, fact));
        let (ordered, unfenced) = match earlier {
            Stamp(0) => (true, false),
            _ if earlier.is_pending() || earlier.time() < self.block_start => (false, false),
            _ if earlier.is_asynchronous() => (self.views.iter().all(|view| has_finished(earlier, view)), false),
            _ if known(fact) => (true, false),
            _ => (false, known(Fact::Done)),
        };
        if ordered { Ok(()) } else { Err(Conflict { earlier, wrote, unfenced }) }
    }
}

fn has_finished(access: Stamp, view: &View) -> bool {
    access.time() < view.horizon(access.channel())
}

/// How an earlier access of any kind stands to an ordinary one.
#[inline]
fn relation(earlier: Stamp, now: Stamp, clock: &Clock, global: bool) -> Relation {
    if earlier.is_asynchronous() {
        let finished =
            earlier.time() >= clock.block_start && clock.views_of(now).all(|view| has_finished(earlier, view));
        return if finished { Relation::Ordered } else { Relation::OtherWarp };
    }
    match relate(earlier, now, clock, global) {
        Relation::OtherLane | Relation::OtherWarp
            if clock.views_of(now).all(|view| view.knows(earlier, Fact::Done)) =>
        {
            Relation::Ordered
        }
        relation => relation,
    }
}

/// Whether one ordinary access to shared memory is ordered before another.
pub fn precedes(earlier: Stamp, now: Stamp, clock: &Clock) -> bool {
    relation(earlier, now, clock, false) == Relation::Ordered
}

impl History {
    #[inline(never)]
    pub(super) fn read_partial(
        &mut self,
        offset: usize,
        size: usize,
        now: Stamp,
        clock: &Clock,
    ) -> Result<(), Conflict> {
        for cell in self.span(offset, size) {
            let earlier = Stamp(self.cells[cell][0]);
            if earlier.is_pending() || races(earlier, now, relation(earlier, now, clock, self.global)) {
                return Err(Conflict::new(earlier, true));
            }
            self.add_reader(cell, now, clock);
        }
        Ok(())
    }

    /// Remembers a read without checking it.
    pub fn note_read(&mut self, offset: usize, size: usize, now: Stamp, clock: &Clock) {
        self.span(offset, size).for_each(|cell| self.add_reader(cell, now, clock));
    }

    #[inline]
    fn add_reader(&mut self, cell: usize, now: Stamp, clock: &Clock) {
        let (read, readers) = (&mut self.cells[cell][1], &mut self.readers);
        if *read & ROW == 0 {
            let (earlier, start) = (Stamp(*read), readers.rows.len());
            let relation = relation(earlier, now, clock, self.global);
            if relation != Relation::OtherWarp {
                *read = merge(earlier, now, relation);
                return;
            }
            readers.warps = clock.warps();
            readers.rows.resize(start + readers.warps, 0);
            readers.rows[start + earlier.thread() / 32] = earlier.0;
            *read = (start as u64) << ROW_SHIFT | ROW;
        }
        let own = &mut readers.rows[(*read >> ROW_SHIFT) as usize + now.thread() / 32];
        *own = merge(Stamp(*own), now, relation(Stamp(*own), now, clock, self.global));
    }

    #[inline(never)]
    pub(super) fn write_partial(
        &mut self,
        offset: usize,
        size: usize,
        now: Stamp,
        clock: &Clock,
        unchanged: bool,
    ) -> Result<(), Conflict> {
        for cell in self.span(offset, size) {
            let [write, read] = self.cells[cell];
            let (earlier, list) = (Stamp(write), self.readers.lists.get(cell).copied().unwrap_or(0));
            let to_write = relation(earlier, now, clock, self.global);
            let harmless = unchanged && (self.global || !earlier.is_asynchronous());
            if earlier.forbids_write(now, to_write, || harmless) {
                return Err(Conflict::new(earlier, true));
            }
            let mut reads = self.readers.ordinary(&read).chain(self.readers.asynchronous(list));
            if let Some(read) = reads.find(|&read| races(read, now, relation(read, now, clock, self.global))) {
                return Err(Conflict::new(read, false));
            }
            drop(reads);
            self.cells[cell][0] = if now.is_pending() { now.0 } else { merge(earlier, now, to_write) };
        }
        Ok(())
    }

    #[inline]
    pub(super) fn read_async(&mut self, offset: usize, size: usize, sweep: &mut Sweep<'_>) -> Result<(), Conflict> {
        let fenced = if self.global { Fact::FencedGlobal } else { Fact::FencedShared };
        for cell in self.listed_span(offset, size) {
            let (write, list) = (self.cells[cell][0], self.readers.lists[cell]);
            if write != sweep.passed[0] {
                sweep.follows(Stamp(write), true, fenced)?;
                sweep.passed[0] = write;
            }
            if list != sweep.passed_list {
                (sweep.passed_list, sweep.new_list) = (list, self.readers.extended(list, sweep));
            }
            self.readers.lists[cell] = sweep.new_list;
        }
        Ok(())
    }

    /// Whatever follows this write follows all before it too, so it wipes the cells' past. `harmless` excuses it from
    /// racing with other writes.
    #[inline]
    pub(super) fn write_async(
        &mut self,
        offset: usize,
        size: usize,
        sweep: &mut Sweep<'_>,
        harmless: bool,
    ) -> Result<(), Conflict> {
        let [after_write, after_read] =
            if self.global { [Fact::FencedGlobal, Fact::Done] } else { [Fact::FencedShared; 2] };
        for cell in self.listed_span(offset, size) {
            let ([write, read], list) = (self.cells[cell], self.readers.lists[cell]);
            if write != sweep.passed[0] && !harmless {
                sweep.follows(Stamp(write), true, after_write)?;
                sweep.passed[0] = write;
            }
            if read != sweep.passed[1] || list != sweep.passed_list {
                let mut reads = self.readers.asynchronous(list).chain(self.readers.ordinary(&read));
                reads.try_for_each(|read| sweep.follows(read, false, after_read))?;
                (sweep.passed[1], sweep.passed_list) = (read, list);
            }
            (self.cells[cell], self.readers.lists[cell]) = ([sweep.now.0, 0], 0);
            if read & ROW != 0 {
                self.readers.rows[(read >> ROW_SHIFT) as usize..][..self.readers.warps].fill(0);
                self.cells[cell][1] = read;
            }
        }
        Ok(())
    }

    #[inline]
    fn listed_span(&mut self, offset: usize, size: usize) -> std::ops::Range<usize> {
        if self.readers.lists.is_empty() {
            self.readers.lists = vec![0; self.cells.len()];
        }
        self.span(offset, size)
    }
}
