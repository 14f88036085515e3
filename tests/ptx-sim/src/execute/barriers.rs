//! The 16 numbered barriers, at which whole warps meet.

use super::report::{Finding, Step};
use super::warp::{State, Warp};
use super::{Machine, each_lane};
use crate::FaultKind;
use crate::memory::{Channel, View};
use crate::program::{BarrierVote, Op};

/// The round that a barrier is in.
#[derive(Default)]
pub struct Round {
    /// The warps that it needs, that have come, and of those the mask of the ones that wait.
    needed: u32,
    arrived: u32,
    waiting: u32,
    /// Where the first one came.
    at: usize,
    released: View,
    /// When the round before ended.
    began: u32,
}

impl Machine<'_> {
    pub(super) fn arrive_at_barrier(&mut self, warps: &mut [Warp], index: usize, at: usize) -> Step {
        let Op::Barrier(barrier) = self.program.instructions[at].op else { return Ok(()) };
        let (all, warp) = (warps.len() as u32, &mut warps[index]);
        let number = warp.registers.uniform(barrier.number, warp.threads)? as usize;
        let threads = barrier.threads.map(|slot| warp.registers.uniform(slot, warp.threads)).transpose()?;
        if number > 15 || threads.is_some_and(|threads| threads == 0 || threads % 32 != 0) {
            let detail = "a barrier's number is at most 15, and its threads are a positive multiple of 32";
            return Finding::at(0, FaultKind::InvalidOperand, detail.into());
        }
        let needed = threads.map_or(all, |threads| threads as u32 / 32);
        warp.barrier = number;
        let round = &mut self.rounds[number];
        if round.arrived == 0 {
            (round.needed, round.at) = (needed, at);
        } else if round.needed != needed {
            let (threads, at) = (32 * round.needed, round.at);
            let detail = format!("barrier {number} already waits for {threads} threads, at line {}", self.line(at));
            return Finding::at(0, FaultKind::Divergence, detail);
        } else if round.at != at && barrier.aligned && threads.is_none() {
            // This warp never goes on, which is worded once the others have stopped too.
            return Ok(());
        }
        round.arrived += 1;
        if barrier.waits {
            round.waiting |= 1 << index;
        } else {
            warp.state = State::Ready;
        }
        if self.clock.is_partial() {
            let (time, channel) = (self.tick()?, self.channel(Channel::Barrier(number))?);
            let round = &mut self.rounds[number];
            if self.clock.views(index, warp.threads).all(|view| view.horizon(channel) < round.began) {
                let detail = format!("more warps can reach barrier {number} at once than it counts");
                return Finding::at(0, FaultKind::Divergence, detail);
            }
            self.clock.release(index, u32::MAX, time, &mut round.released);
        }
        if self.rounds[number].arrived == needed { self.end_round(warps, number) } else { Ok(()) }
    }

    fn end_round(&mut self, warps: &mut [Warp], number: usize) -> Step {
        let time = self.tick()?;
        let Round { waiting, at, mut released, .. } =
            std::mem::replace(&mut self.rounds[number], Round { began: time, ..Round::default() });
        self.count_votes(warps, waiting)?;
        self.counters[at].barriers += 1;
        if waiting.count_ones() as usize == warps.len() {
            self.clock.block_barrier = time;
        }
        if self.clock.is_partial() {
            released.advance(self.channel(Channel::Barrier(number))?, None, time);
            for index in each_lane(waiting) {
                self.clock.meet(index, time);
                self.clock.learn(index, u32::MAX, |view| view.join(&released));
            }
        }
        each_lane(waiting).for_each(|index| (warps[index].state, warps[index].met) = (State::Ready, time));
        Ok(())
    }

    fn count_votes(&mut self, warps: &mut [Warp], waiting: u32) -> Step {
        let program = self.program;
        let ballot = |warp: &Warp| -> Option<(usize, BarrierVote)> {
            let at = warp.state.instruction()?;
            if let Op::Barrier(barrier) = program.instructions[at].op { Some((at, barrier.vote?)) } else { None }
        };
        let (mut votes, mut threads) = (0, 0);
        for warp in each_lane(waiting).map(|index| &warps[index]) {
            let Some((at, vote)) = ballot(warp) else { continue };
            (self.at, self.first_thread) = (at, warp.first_thread);
            votes += warp.registers.test(vote.condition, warp.threads)?.count_ones();
            threads += warp.threads.count_ones();
        }
        for index in each_lane(waiting) {
            let warp = &mut warps[index];
            let Some((_, vote)) = ballot(warp) else { continue };
            warp.registers.write(vote.output, warp.threads, &[(vote.tally)(votes.into(), threads.into()); 32]);
        }
        Ok(())
    }

    pub(super) fn describe_barrier(&self, warp: &Warp) -> String {
        let Round { needed, arrived, .. } = self.rounds[warp.barrier];
        format!("barrier {}, which has {} of its {} threads", warp.barrier, 32 * arrived, 32 * needed)
    }
}
