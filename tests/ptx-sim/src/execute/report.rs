//! Words a broken rule. The running code says only what happened in which lane; the place is added here.

use super::{Machine, coordinates};
use crate::memory::{Conflict, Problem, Stamp};
use crate::program::{SHARED_START, Slot, Space};
use crate::{Fault, FaultKind, Site};

/// Boxed so that the path without a fault returns one word.
pub type Step<T = ()> = Result<T, Box<Finding>>;

pub struct Finding {
    lane: usize,
    cause: Cause,
}

pub enum Cause {
    Undefined(Slot),
    Access { problem: Problem, verb: &'static str, space: Space, address: u64, size: usize },
    Other(FaultKind, String),
}

impl Finding {
    #[cold]
    pub fn of<T>(lane: usize, cause: Cause) -> Step<T> {
        Err(Box::new(Finding { lane, cause }))
    }

    #[cold]
    pub fn at<T>(lane: usize, kind: FaultKind, detail: String) -> Step<T> {
        Finding::of(lane, Cause::Other(kind, detail))
    }
}

impl Machine<'_> {
    pub(super) fn fault(&self, Finding { lane, cause }: Finding) -> Fault {
        let (kind, detail) = match cause {
            Cause::Other(kind, detail) => (kind, detail),
            Cause::Undefined(slot) => {
                (FaultKind::UninitializedRegister, format!("{} holds no value", self.program.slots[slot as usize]))
            }
            Cause::Access { problem, verb, space, address, size } => {
                let (kind, reason) = self.explain(problem, space);
                (kind, format!("{verb} of {size} bytes at {}{reason}", self.describe(space, address)))
            }
        };
        let (launch, line) = (self.setup.launch, self.program.instructions[self.at].line);
        let text = self.setup.kernel.source.text.lines().nth(line as usize - 1).unwrap_or_default();
        let site = Site {
            line,
            text: text.split_whitespace().collect::<Vec<_>>().join(" "),
            block: coordinates(self.block_starts.len() as u64 - 1, launch.grid),
            thread: coordinates((self.first_thread + lane) as u64, launch.block),
        };
        Fault { kind, kernel: self.program.name.clone(), detail, site: Some(Box::new(site)) }
    }

    fn explain(&self, problem: Problem, space: Space) -> (FaultKind, String) {
        match problem {
            Problem::OutOfBounds => (FaultKind::OutOfBounds, String::new()),
            Problem::Misaligned => (FaultKind::Misaligned, String::new()),
            Problem::Uninitialized => (FaultKind::UninitializedMemory, String::new()),
            Problem::Stale(write) => {
                (FaultKind::GlobalRace, format!(", is non-coherent and may miss the write {}", self.author(write)))
            }
            Problem::Conflict(Conflict { earlier, .. }) if earlier.is_pending() => {
                (FaultKind::UnfinishedCopy, format!(", comes before the wait for the copy {}", self.author(earlier)))
            }
            Problem::Conflict(Conflict { earlier, wrote }) => {
                let kind = if space == Space::Shared { FaultKind::SharedRace } else { FaultKind::GlobalRace };
                let verb = if wrote { "write" } else { "read" };
                (kind, format!(", is not ordered with the {verb} {}", self.author(earlier)))
            }
        }
    }

    fn author(&self, access: Stamp) -> String {
        let (launch, line) = (self.setup.launch, self.program.instructions[access.instruction()].line);
        let block = self.block_starts.partition_point(|&start| start <= access.time()) - 1;
        let (thread, block) =
            (coordinates(access.thread() as u64, launch.block), coordinates(block as u64, launch.grid));
        let company = if access.is_by_many() { " and others of its warp" } else { "" };
        format!("at line {line} by thread {thread:?} of block {block:?}{company}")
    }

    fn describe(&self, space: Space, address: u64) -> String {
        let (offset, size, name) = match space {
            Space::Global | Space::Generic => return self.heap.describe(address),
            Space::Shared => (address.wrapping_sub(SHARED_START), self.shared.bytes.len(), "shared memory"),
            Space::Local => (address, self.program.local_bytes, "local memory"),
            Space::Parameter => (address, self.parameters.bytes.len(), "parameters"),
        };
        format!("offset {} of the {size} bytes of {name}", offset as i64)
    }
}
