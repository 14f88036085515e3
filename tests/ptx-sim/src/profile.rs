//! What a launch cost, line by line.

use std::ops::{AddAssign, RangeBounds};

/// Events summed over all the warps of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Instructions issued, once for a warp however many of its threads take part.
    pub instructions: u64,
    /// The distinct 32-byte sectors that each warp-wide load or asynchronous copy touches. No cache is modelled.
    pub global_load_sectors: u64,
    /// The same for stores and atomics.
    pub global_store_sectors: u64,
    /// The extra passes that shared accesses need because different words lie in one bank.
    pub bank_conflicts: u64,
    /// Numbered barriers passed, once for all the warps that meet.
    pub barriers: u64,
}

/// The counters of one launch.
#[derive(Clone, Debug)]
pub struct Profile(pub(crate) Vec<(u32, Counters)>);

impl Profile {
    /// The sum over the whole kernel.
    pub fn total(&self) -> Counters {
        self.within(..)
    }

    /// The sum over some lines of the PTX text, such as those of a main loop. Lines count from 1.
    pub fn within(&self, lines: impl RangeBounds<u32>) -> Counters {
        let mut sum = Counters::default();
        self.lines().filter(|(line, _)| lines.contains(line)).for_each(|(_, counters)| sum += counters);
        sum
    }

    /// Each line that ran, in order, with its counters.
    pub fn lines(&self) -> impl Iterator<Item = (u32, Counters)> {
        self.0.iter().copied()
    }
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.global_load_sectors += other.global_load_sectors;
        self.global_store_sectors += other.global_store_sectors;
        self.bank_conflicts += other.bank_conflicts;
        self.barriers += other.barriers;
    }
}
