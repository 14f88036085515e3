//! Asynchronous operations that are committed in groups, and waited for oldest first.

use std::collections::VecDeque;

/// Far more than a wait can leave in flight on any GPU.
const MOST_GROUPS: usize = 1 << 12;

/// When the latest groups were committed.
#[derive(Default)]
pub struct Groups(VecDeque<u32>);

impl Groups {
    pub fn commit(&mut self, time: u32) {
        self.0.truncate(MOST_GROUPS);
        self.0.push_front(time);
    }

    /// The time before which all operations have finished, once at most `keep` groups are in flight.
    pub fn horizon(&self, keep: usize) -> u32 {
        self.0.get(keep).copied().unwrap_or(0)
    }
}
