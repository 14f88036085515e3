//! A warp's register file, which knows for each lane whether a register has been written.

use super::each_lane;
use super::report::{Cause, Finding, Step};
use crate::program::{Compute, Condition, Lanes, Slot};

#[derive(Default)]
pub struct Registers {
    values: Vec<Lanes>,
    /// For each slot, the lanes that hold a value.
    defined: Vec<u32>,
}

impl Registers {
    /// Makes every one of `slots` registers undefined.
    pub fn reset(&mut self, slots: usize) {
        if self.values.len() < slots {
            self.values.resize(slots, [0; 32]);
        }
        self.defined.clear();
        self.defined.resize(slots, 0);
    }

    /// The values of a slot, of which `lanes` must be defined.
    #[inline]
    pub fn read(&self, slot: Slot, lanes: u32) -> Step<&Lanes> {
        match lanes & !self.defined[slot as usize] {
            0 => Ok(&self.values[slot as usize]),
            missing => Finding::of(missing.trailing_zeros() as usize, Cause::Undefined(slot)),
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
        let target = &mut self.values[slot as usize];
        // Lanes that hold no value may be overwritten too, which is the common case and needs no loop.
        if self.defined[slot as usize] & !lanes == 0 {
            *target = *values;
        } else {
            each_lane(lanes).for_each(|lane| target[lane] = values[lane]);
        }
        self.defined[slot as usize] |= lanes;
    }

    pub fn set_defined(&mut self, slot: Slot, lanes: u32, defined: bool) {
        let mask = &mut self.defined[slot as usize];
        *mask = if defined { *mask | lanes } else { *mask & !lanes };
    }

    #[inline]
    pub fn evaluate(&self, compute: &Compute, lanes: u32, results: &mut Lanes) -> Step {
        let [a, b, c, d] = compute.inputs;
        let inputs = [self.read(a, lanes)?, self.read(b, lanes)?, self.read(c, lanes)?, self.read(d, lanes)?];
        (compute.function)(inputs, results);
        Ok(())
    }
}
