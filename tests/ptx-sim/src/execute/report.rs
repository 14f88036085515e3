//! Words a broken rule. The running code says only what happened in which lane; the place is added here.

use super::registers::Hold;
use super::{Machine, coordinates};
use crate::memory::{Conflict, Problem, Stamp};
use crate::program::{Op, SHARED_START, Slot, Space};
use crate::{Fault, FaultKind, Site};

/// Boxed so that the path without a fault returns one word.
pub type Step<T = ()> = Result<T, Box<Finding>>;

pub struct Finding {
    pub lane: usize,
    pub cause: Cause,
}

pub enum Cause {
    Undefined(Slot),
    InFlight { slot: Slot, verb: &'static str, hold: Hold },
    Unfenced(Slot),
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
            Cause::InFlight { slot, verb, hold } => {
                let (name, line) = (&self.program.slots[slot as usize], self.line(hold.instruction));
                let role = if hold.sums.is_some() { "an accumulator" } else { "an input" };
                let detail =
                    format!("{name} is {verb} before the wait for the wgmma at line {line}, of which it is {role}");
                (FaultKind::UnfinishedWgmma, detail)
            }
            Cause::Unfenced(slot) => {
                let name = &self.program.slots[slot as usize];
                (
                    FaultKind::MissingWgmmaFence,
                    format!("no wgmma.fence lies between the latest access to {name} and this wgmma"),
                )
            }
            Cause::Access { problem, verb, space, address, size } => {
                let (kind, reason) = self.explain(problem, space, !verb.ends_with("read"));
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

    /// A fault whose site is an earlier instruction of this block.
    pub(super) fn blame<T>(&mut self, culprit: Stamp, kind: FaultKind, detail: String) -> Step<T> {
        (self.at, self.first_thread) = (culprit.instruction(), culprit.thread() / 32 * 32);
        Finding::at(culprit.thread() % 32, kind, detail)
    }

    pub(super) fn line(&self, instruction: usize) -> u32 {
        self.program.instructions[instruction].line
    }

    fn explain(&self, problem: Problem, space: Space, writes: bool) -> (FaultKind, String) {
        match problem {
            Problem::OutOfBounds => (FaultKind::OutOfBounds, String::new()),
            Problem::Misaligned => (FaultKind::Misaligned, String::new()),
            Problem::Uninitialized => (FaultKind::UninitializedMemory, String::new()),
            Problem::Stale(write) => {
                (FaultKind::GlobalRace, format!(", is non-coherent and may miss the write {}", self.author(write)))
            }
            Problem::Conflict(conflict) => self.explain_conflict(conflict, space == Space::Shared, writes),
        }
    }

    fn explain_conflict(&self, conflict: Conflict, shared: bool, writes: bool) -> (FaultKind, String) {
        let Conflict { earlier, wrote, unfenced } = conflict;
        let (author, verb) = (self.author(earlier), if wrote { "write" } else { "read" });
        let op = |instruction: usize| &self.program.instructions[instruction].op;
        let (kind, reason) = match op(earlier.instruction()) {
            Op::Mbarrier(..) if earlier.is_pending() => {
                (FaultKind::MbarrierMisuse, "overlaps the mbarrier initialised".into())
            }
            _ if earlier.is_pending() => (FaultKind::UnfinishedCopy, "comes before the wait for the copy".into()),
            _ if unfenced => (FaultKind::MissingProxyFence, format!("has no fence.proxy.async after the {verb}")),
            Op::Warpgroup(_) => (FaultKind::EarlyReuse, "is not ordered after every warp's wait for the wgmma".into()),
            Op::Bulk(_) if shared && wrote => {
                let kind = if writes { FaultKind::EarlyReuse } else { FaultKind::UnobservedLoad };
                (kind, "is not ordered after a wait for the mbarrier phase of the TMA load".into())
            }
            Op::Bulk(_) if shared && earlier.is_asynchronous() => {
                (FaultKind::EarlyReuse, "is not ordered after the wait for the TMA store".into())
            }
            _ => {
                let kind = match op(self.at) {
                    _ if !shared => FaultKind::GlobalRace,
                    Op::Bulk(_) if writes => FaultKind::EarlyReuse,
                    _ => FaultKind::SharedRace,
                };
                (kind, format!("is not ordered with the {verb}"))
            }
        };
        (kind, format!(", {reason} {author}"))
    }

    pub(super) fn author(&self, access: Stamp) -> String {
        let (launch, line) = (self.setup.launch, self.line(access.instruction()));
        let block = self.block_starts.partition_point(|&start| start <= access.time()) - 1;
        let (thread, block) =
            (coordinates(access.thread() as u64, launch.block), coordinates(block as u64, launch.grid));
        if access.is_asynchronous() {
            return format!("at line {line} in block {block:?}");
        }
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
