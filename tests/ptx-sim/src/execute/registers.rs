//! A warp's register file, which knows for each lane whether a register has been written, and which ones a wgmma holds.

use std::cell::Cell;

use super::each_lane;
use super::report::{Cause, Finding, Step};
use crate::FaultKind;
use crate::program::{Compute, Condition, Lanes, Slot};

#[derive(Default)]
pub struct Registers {
    values: Vec<Lanes>,
    marks: Vec<Mark>,
    /// For each slot, the latest wgmma to use it, and the fences before that. Empty until the first wgmma.
    holds: Vec<(Hold, u32)>,
    held: Vec<Slot>,
    /// The `wgmma.fence`s so far.
    fences: u32,
    /// A held register that an instruction has just written.
    clobbered: Option<Slot>,
}

#[derive(Clone, Default)]
struct Mark {
    /// The lanes that hold a value. There are none while the register is held, so a read needs no second check.
    defined: u32,
    /// The fences before its latest ordinary read or write.
    touched: Cell<u32>,
    held: bool,
}

/// A wgmma's claim on a register.
#[derive(Clone, Copy, Default)]
pub struct Hold {
    pub time: u32,
    pub instruction: usize,
    /// For an accumulator, a number for the wgmma's shape.
    pub sums: Option<usize>,
}

impl Registers {
    /// Makes every one of `slots` registers undefined.
    pub fn reset(&mut self, slots: usize) {
        if self.values.len() < slots {
            self.values.resize(slots, [0; 32]);
        }
        self.marks.clear();
        self.marks.resize(slots, Mark::default());
        self.holds.clear();
        self.held.clear();
        (self.fences, self.clobbered) = (0, None);
    }

    /// The values of a slot, of which `lanes` must be defined.
    #[inline]
    pub fn read(&self, slot: Slot, lanes: u32) -> Step<&Lanes> {
        let mark = &self.marks[slot as usize];
        mark.touched.set(self.fences);
        match lanes & !mark.defined {
            0 => Ok(&self.values[slot as usize]),
            missing => self.unreadable(slot, missing.trailing_zeros() as usize),
        }
    }

    #[cold]
    fn unreadable<T>(&self, slot: Slot, lane: usize) -> Step<T> {
        if self.marks[slot as usize].held {
            self.in_flight(slot, lane, "read")
        } else {
            Finding::of(lane, Cause::Undefined(slot))
        }
    }

    /// The value of an operand that must be the same in all of `lanes`.
    pub fn uniform(&self, slot: Slot, lanes: u32) -> Step<u64> {
        let values = self.read(slot, lanes)?;
        let first = values[lanes.trailing_zeros() as usize % 32];
        let differs = values.iter().fold(0, |bits, value| bits | value ^ first) != 0;
        match differs.then(|| each_lane(lanes).find(|&lane| values[lane] != first)).flatten() {
            Some(lane) => Finding::at(lane, FaultKind::InvalidOperand, "an operand differs within the warp".into()),
            None => Ok(first),
        }
    }

    /// Those of `lanes` in which the condition holds.
    #[inline]
    pub fn test(&self, condition: Condition, lanes: u32) -> Step<u32> {
        let values = self.read(condition.slot, lanes)?;
        let set = values.iter().enumerate().fold(0, |set, (lane, &value)| set | (value as u32 & 1) << lane);
        Ok(lanes & if condition.negated { !set } else { set })
    }

    #[inline]
    pub fn write(&mut self, slot: Slot, lanes: u32, values: &Lanes) {
        let (target, mark) = (&mut self.values[slot as usize], &mut self.marks[slot as usize]);
        // Lanes that hold no value may be overwritten too, which is the common case and needs no loop.
        if mark.defined & !lanes == 0 {
            *target = *values;
        } else {
            each_lane(lanes).for_each(|lane| target[lane] = values[lane]);
        }
        mark.defined |= lanes;
        mark.touched.set(self.fences);
        if mark.held {
            self.clobbered = Some(slot);
        }
    }

    /// Checks that the latest instruction, which `lanes` executed, wrote no held register.
    #[inline]
    pub fn check_writes(&self, lanes: u32) -> Step {
        self.clobbered.map_or(Ok(()), |slot| self.in_flight(slot, lanes.trailing_zeros() as usize, "written"))
    }

    pub fn set_defined(&mut self, slot: Slot, lanes: u32, defined: bool) {
        let mask = &mut self.marks[slot as usize].defined;
        *mask = if defined { *mask | lanes } else { *mask & !lanes };
    }

    #[inline]
    pub fn evaluate(&self, compute: &Compute, lanes: u32, results: &mut Lanes) -> Step {
        let [a, b, c, d] = compute.inputs;
        let inputs = [self.read(a, lanes)?, self.read(b, lanes)?, self.read(c, lanes)?, self.read(d, lanes)?];
        (compute.function)(inputs, results);
        Ok(())
    }

    pub fn fence(&mut self) {
        self.fences += 1;
    }

    /// Hands a register to a wgmma, which `reads` it or only writes it. Only wgmmas that use it in the same way may
    /// follow one another with no wait and no fence.
    #[inline]
    pub fn hold(&mut self, slot: Slot, hold: Hold, reads: bool) -> Step {
        if self.holds.is_empty() {
            self.holds.resize(self.marks.len(), Default::default());
        }
        let (mark, (earlier, fences)) = (&mut self.marks[slot as usize], self.holds[slot as usize]);
        let alike = earlier.sums == hold.sums;
        if mark.held && !alike {
            return self.in_flight(slot, 0, "used in another shape or role");
        }
        if reads && !mark.held && mark.defined != u32::MAX {
            return Finding::of(mark.defined.trailing_ones() as usize, Cause::Undefined(slot));
        }
        if mark.touched.get() == self.fences || fences == self.fences && !alike {
            return Finding::of(0, Cause::Unfenced(slot));
        }
        if !mark.held {
            self.held.push(slot);
        }
        (mark.held, mark.defined, self.holds[slot as usize]) = (true, 0, (hold, self.fences));
        Ok(())
    }

    pub fn held(&self, slot: Slot) -> &Lanes {
        &self.values[slot as usize]
    }

    pub fn held_mut(&mut self, slot: Slot) -> &mut Lanes {
        &mut self.values[slot as usize]
    }

    /// Gives back the registers of the wgmmas before `horizon`.
    pub fn release(&mut self, horizon: u32) {
        for slot in self.held.extract_if(.., |slot| self.holds[*slot as usize].0.time < horizon) {
            let mark = &mut self.marks[slot as usize];
            (mark.held, mark.defined) = (false, u32::MAX);
        }
    }

    #[cold]
    fn in_flight<T>(&self, slot: Slot, lane: usize, verb: &'static str) -> Step<T> {
        Finding::of(lane, Cause::InFlight { slot, verb, hold: self.holds[slot as usize].0 })
    }
}
