//! Takes a block's warps in turn, each until it has to wait, and words the case in which all of them do.

use super::Machine;
use super::report::{Cause, Finding, Step};
use super::warp::{State, Warp};
use crate::FaultKind;
use crate::memory::{Conflict, Problem};
use crate::program::{Op, Space, Warpgroup};

/// How often the waits on mbarriers give up, with no phase completing, before that counts as a deadlock.
const MOST_TIMEOUTS: u32 = 1000;

impl Machine<'_> {
    pub(super) fn run_warps(&mut self, warps: &mut [Warp]) -> Step {
        let Err(finding) = self.take_turns(warps) else { return Ok(()) };
        if !reads_unwritten(&finding) || !self.clock.is_partial() {
            return Err(finding);
        }
        // The bytes may be those of a TMA load that merely comes later in this order of the warps. So the others go on.
        let (at, first_thread) = (self.at, self.first_thread);
        let later = loop {
            warps[self.first_thread / 32].state = State::Ended;
            match self.take_turns(warps) {
                Err(later) if reads_unwritten(&later) => {}
                outcome => break outcome,
            }
        };
        let overtaken = later.is_err_and(|later| {
            matches!(later.cause, Cause::Access { problem: Problem::Conflict(Conflict { earlier, .. }), .. }
                if earlier.instruction() == at && matches!(self.program.instructions[self.at].op, Op::Bulk(_)))
        });
        let line = self.line(self.at);
        (self.at, self.first_thread) = (at, first_thread);
        if !overtaken {
            return Err(finding);
        }
        let detail = format!("the read does not wait for the mbarrier phase of the TMA load at line {line}");
        Finding::at(finding.lane, FaultKind::UnobservedLoad, detail)
    }

    fn take_turns(&mut self, warps: &mut [Warp]) -> Step {
        loop {
            let steps_left = self.steps_left;
            for index in 0..warps.len() {
                if matches!(warps[index].state, State::Ready | State::Asleep(_)) {
                    warps[index].state = self.run_warp(&mut warps[index])?;
                    match warps[index].state {
                        State::AtBarrier(at) => self.arrive_at_barrier(warps, index, at)?,
                        State::AtProduct(at) => self.arrive_at_product(warps, index, at)?,
                        _ => {}
                    }
                }
            }
            // Loads take as long as they can, so that all the bytes of a phase are counted before it completes.
            if self.steps_left != steps_left || self.complete_phases()? {
                continue;
            }
            if warps.iter().all(|warp| warp.state == State::Ended) {
                return Ok(());
            }
            if self.mbarriers.timeouts == MOST_TIMEOUTS {
                return self.stall(warps);
            }
            self.mbarriers.timeouts += 1;
            warps.iter_mut().for_each(|warp| warp.gives_up = matches!(warp.state, State::Asleep(_)));
        }
    }

    fn stall(&mut self, warps: &[Warp]) -> Step {
        let places: Vec<_> = warps.iter().map(|warp| warp.state.instruction()).collect();
        let waits = self.describe_waits(warps);
        self.check_byte_counts(&format!("; {waits}"))?;
        let asleep = warps.iter().any(|warp| matches!(warp.state, State::Asleep(_)));
        for (index, at) in places.iter().enumerate().filter_map(|(index, at)| Some((index, (*at)?))) {
            let (mut company, name) = match self.program.instructions[at].op {
                Op::Barrier(barrier) if barrier.threads.is_none() => (0..warps.len(), "barrier"),
                Op::Warpgroup(Warpgroup::Multiply(_)) => (index / 4 * 4..index / 4 * 4 + 4, "wgmma"),
                _ => continue,
            };
            if let Some(other) = company.find(|&other| !asleep && places.get(other) != Some(&Some(at))) {
                (self.at, self.first_thread) = (at, index * 32);
                let place = match places.get(other) {
                    Some(&Some(at)) => format!("waits at line {}", self.line(at)),
                    Some(None) => "has exited".into(),
                    None => "does not exist".into(),
                };
                return Finding::at(0, FaultKind::Divergence, format!("warp {other} {place}, not at this {name}"));
            }
        }
        let first = places.iter().position(Option::is_some).unwrap_or(0);
        (self.at, self.first_thread) = (places[first].unwrap_or(0), first * 32);
        Finding::at(warps[first].live.trailing_zeros() as usize % 32, FaultKind::Deadlock, waits)
    }

    /// Says what each warp waits for, with neighbours that do the same taken together.
    fn describe_waits(&self, warps: &[Warp]) -> String {
        let describe = |warp: &Warp| {
            let Some(at) = warp.state.instruction() else { return "exited".into() };
            let object = match self.program.instructions[at].op {
                Op::Barrier(_) => self.describe_barrier(warp),
                Op::Mbarrier(..) => self.describe_phase(warp.polled),
                Op::Warpgroup(Warpgroup::SetRegisters { count, .. }) => self.describe_pool(warp, count),
                _ => "the rest of the warpgroup".into(),
            };
            format!("waiting at line {} for {object}", self.line(at))
        };
        let waits: Vec<(usize, String)> = warps.iter().map(describe).enumerate().collect();
        let runs = waits.chunk_by(|a, b| a.1 == b.1).map(|run| match run {
            [(only, wait)] => format!("warp {only}: {wait}"),
            _ => format!("warps {} to {}: {}", run[0].0, run[run.len() - 1].0, run[0].1),
        });
        runs.collect::<Vec<_>>().join("; ")
    }
}

fn reads_unwritten(finding: &Finding) -> bool {
    matches!(finding.cause, Cause::Access { problem: Problem::Uninitialized, space: Space::Shared, .. })
}
