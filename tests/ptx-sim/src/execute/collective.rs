//! Shuffles, votes, reductions, elections and the warp barrier, once their members have come together.

use super::report::{Finding, Step};
use super::warp::Warp;
use super::{Machine, each_lane};
use crate::FaultKind;
use crate::program::{Collective, SINK, Shuffle, Slot};

impl Machine<'_> {
    pub(super) fn collective(&mut self, warp: &mut Warp, op: &Collective, members: Slot, lanes: u32) -> Step {
        let registers = &mut warp.registers;
        let members = registers.read(members, lanes)?.map(|mask| mask as u32 & lanes);
        if let Some(lane) = each_lane(lanes).find(|&lane| members[lane] >> lane & 1 == 0) {
            return Finding::at(lane, FaultKind::InvalidOperand, "the thread is not in its own mask of members".into());
        }
        let mut results = [0; 32];
        match *op {
            // Only this orders memory, and the history can express that only for the warp as a whole.
            Collective::Synchronize => {
                if each_lane(warp.live).all(|lane| lanes >> lane & 1 == 1 && members[lane] == warp.live) {
                    warp.met = self.tick()?;
                    self.clock.warp_barrier = warp.met;
                    self.clock.meet(warp.first_thread / 32, warp.met);
                }
            }
            Collective::Elect { leader, elected } => {
                let leaders = members.map(|members| u64::from(members.trailing_zeros()));
                registers.write(leader, lanes, &leaders);
                registers.write(elected, lanes, &std::array::from_fn(|lane| (leaders[lane] == lane as u64).into()));
            }
            Collective::Shuffle { mode, output, in_range, value, lane: selector, bounds } => {
                let (selectors, bounds) = (registers.read(selector, lanes)?, registers.read(bounds, lanes)?);
                let (mut sources, mut found, mut absent, mut used) = ([0; 32], [0; 32], 0, 0);
                for lane in each_lane(lanes) {
                    let source = shuffle_source(mode, lane as i32, selectors[lane] as i32 & 31, bounds[lane] as i32);
                    (sources[lane], found[lane]) = (source.unwrap_or(lane), source.is_some().into());
                    used |= members[lane] & 1 << sources[lane];
                    absent |= (!members[lane] >> sources[lane] & 1) << lane;
                }
                let values = registers.read(value, used)?;
                registers.write(output, lanes, &sources.map(|source| values[source % 32]));
                // A value from a lane that takes no part is undefined, which is a fault only if it is used.
                registers.set_defined(output, absent, false);
                if in_range != SINK {
                    registers.write(in_range, lanes, &found);
                }
            }
            Collective::Vote { output, condition, tally } => {
                let votes = registers.test(condition, lanes)?;
                each_lane(lanes).for_each(|lane| results[lane] = tally(votes & members[lane], members[lane]).into());
                registers.write(output, lanes, &results);
            }
            Collective::Reduce { output, value, combine } => {
                let values = registers.read(value, lanes)?;
                for lane in each_lane(lanes) {
                    let others = each_lane(members[lane] & !(1 << lane)).map(|other| values[other] as u32);
                    results[lane] = others.fold(values[lane] as u32, combine).into();
                }
                registers.write(output, lanes, &results);
            }
        }
        Ok(())
    }
}

/// The lane to read, unless it is outside this lane's segment. `bounds` has the clamp in its low bits, and from bit 8
/// the mask of the lane bits that name the segment.
#[inline]
fn shuffle_source(mode: Shuffle, lane: i32, selector: i32, bounds: i32) -> Option<usize> {
    let segment_bits = bounds >> 8 & 31;
    let segment = lane & segment_bits;
    let limit = segment | bounds & 31 & !segment_bits;
    let source = match mode {
        Shuffle::Up => return (lane - selector >= limit).then_some((lane - selector) as usize),
        Shuffle::Down => lane + selector,
        Shuffle::Butterfly => lane ^ selector,
        Shuffle::Index => segment | selector & !segment_bits,
    };
    (source <= limit).then_some(source as usize)
}
