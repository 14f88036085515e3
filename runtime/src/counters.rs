//! Counts of the work that a plan's run must not do. Each thread has its own, so counting costs no lock.

use std::cell::Cell;

/// What the calling thread has done so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counters {
    /// Launches whose arguments were checked.
    pub checks: u64,
    /// Searches for an artifact.
    pub selections: u64,
    /// Requests for a block of any device's memory, even one that a pool serves.
    pub allocations: u64,
}

/// One of the [`Counters`].
pub(crate) enum Event {
    Check,
    Selection,
    Allocation,
}

thread_local!(static COUNTS: [Cell<u64>; 3] = const { [const { Cell::new(0) }; 3] });

impl Counters {
    /// The counts now.
    pub fn read() -> Counters {
        let [checks, selections, allocations] = COUNTS.with(|counts| counts.each_ref().map(Cell::get));
        Counters { checks, selections, allocations }
    }
}

impl Event {
    #[inline]
    pub fn count(self) {
        COUNTS.with(|counts| counts[self as usize].update(|count| count + 1));
    }
}
