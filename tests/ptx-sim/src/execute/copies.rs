//! Asynchronous copies, which take as long as PTX allows.
//!
//! A copy may land at any time from its issue to its wait. So it must be ordered after earlier accesses when it is
//! issued, any access to its destination faults until the wait, and it then counts as a write made at the wait.

use std::collections::VecDeque;

use super::access::Addresses;
use super::report::{Finding, Step};
use super::warp::Warp;
use super::{Machine, each_lane};
use crate::FaultKind;
use crate::memory::Stamp;
use crate::program::{Address, Order, SHARED_START, SourceSize};

/// More than fit in any shared memory, so only a loop that repeats a copy without waiting gets here.
const MOST_PENDING: usize = 1 << 16;

/// One thread's unfinished copies, oldest first.
#[derive(Default)]
pub struct Copies {
    pending: VecDeque<Pending>,
    /// The groups committed so far, which is also the number of the open one.
    committed: u64,
}

struct Pending {
    group: u64,
    instruction: u32,
    offset: u32,
    size: u8,
}

impl Copies {
    pub fn commit(&mut self) {
        self.committed += 1;
    }
}

impl Machine<'_> {
    pub(super) fn copy(
        &mut self,
        warp: &mut Warp,
        lanes: u32,
        [to, from]: [Address; 2],
        size: usize,
        source_size: SourceSize,
    ) -> Step {
        let registers = &warp.registers;
        let sizes = match source_size {
            SourceSize::Bytes(slot) => *registers.read(slot, lanes)?,
            SourceSize::NoneIf(condition) => {
                let ignored = registers.test(condition, lanes)?;
                std::array::from_fn(|lane| if ignored >> lane & 1 == 1 { 0 } else { size as u64 })
            }
        };
        let reading = each_lane(lanes).filter(|&lane| sizes[lane] != 0).map(|lane| 1 << lane).sum();
        let to = self.addresses(registers, to, lanes)?;
        let from = Addresses { lanes: reading, ..self.addresses(registers, from, lanes)? };
        to.check_alignment(size, "write")?;
        from.check_alignment(size, "read")?;
        for lane in each_lane(lanes) {
            let (now, mut data) = (self.stamp(lane, Order::Weak), [0; 16]);
            match sizes[lane] as usize {
                0 => {}
                16 if size == 16 => data.copy_from_slice(self.read(&from, lane, 16, now)?),
                part if part <= size => data[..part].copy_from_slice(self.read(&from, lane, part, now)?),
                more => {
                    let detail = format!("the source size {more} exceeds the copy's size {size}");
                    return Finding::at(lane, FaultKind::InvalidOperand, detail);
                }
            }
            self.write(&to, lane, &data[..size], now.pending())?;
            let (copies, offset) = (&mut warp.copies[lane], (to.values[lane] - SHARED_START) as u32);
            let copy = Pending { group: copies.committed, instruction: self.at as u32, offset, size: size as u8 };
            copies.pending.push_back(copy);
            if copies.pending.len() > MOST_PENDING {
                return Finding::at(lane, FaultKind::Runaway, format!("over {MOST_PENDING} copies are unfinished"));
            }
        }
        self.count(&from, size, false);
        self.count(&to, size, true);
        Ok(())
    }

    pub(super) fn wait_for_copies(&mut self, warp: &mut Warp, lanes: u32, keep: u32, commit: bool) {
        let Some(history) = &mut self.shared.history else { return };
        for lane in each_lane(lanes) {
            let copies = &mut warp.copies[lane];
            copies.committed += u64::from(commit);
            let unfinished = copies.committed.saturating_sub(keep.into());
            while let Some(copy) = copies.pending.pop_front_if(|copy| copy.group < unfinished) {
                let now = Stamp::new(self.time, copy.instruction as usize, warp.first_thread + lane, Order::Weak);
                history.finish_copy(copy.offset as usize, copy.size.into(), now);
            }
        }
    }
}
