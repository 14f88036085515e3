//! A warp's loads, stores and atomics, checked lane by lane.

use super::report::{Cause, Finding, Step};
use super::{Machine, Registers, each_lane, traffic};
use crate::memory::{Clock, Problem, Region, Stamp};
use crate::program::{
    Address, LOCAL_WINDOW, Lanes, Order, PARAMETER_WINDOW, SHARED_START, SHARED_WINDOW, Space, Update,
};
use crate::types::Type;

/// Where each active lane of a warp accesses memory.
pub struct Addresses {
    pub space: Space,
    pub lanes: u32,
    pub values: Lanes,
}

impl Addresses {
    /// A lane's state space, which is never generic, and its address there.
    #[inline(always)]
    pub fn of(&self, lane: usize) -> (Space, u64) {
        let address = self.values[lane];
        match (self.space, address >> 32 << 32) {
            (Space::Generic, SHARED_WINDOW) => (Space::Shared, address - SHARED_WINDOW),
            (Space::Generic, LOCAL_WINDOW) => (Space::Local, address - LOCAL_WINDOW),
            (Space::Generic, PARAMETER_WINDOW) => (Space::Parameter, address - PARAMETER_WINDOW),
            (Space::Generic, _) => (Space::Global, address),
            (space, _) => (space, address),
        }
    }

    /// The lanes whose addresses are in `space`.
    #[inline]
    pub fn lanes_in(&self, space: Space) -> u32 {
        match self.space {
            Space::Generic => {
                each_lane(self.lanes).filter(|&lane| self.of(lane).0 == space).map(|lane| 1 << lane).sum()
            }
            own if own == space => self.lanes,
            _ => 0,
        }
    }

    pub fn check_alignment(&self, size: usize, verb: &'static str) -> Step {
        let misaligned = |address: u64| address & (size as u64 - 1) != 0;
        if !misaligned(self.values.iter().fold(0, |all, address| all | address)) {
            return Ok(());
        }
        let lane = each_lane(self.lanes).find(|&lane| misaligned(self.values[lane]));
        lane.map_or(Ok(()), |lane| self.finding(lane, Problem::Misaligned, verb, size))
    }

    #[cold]
    fn finding<T>(&self, lane: usize, problem: Problem, verb: &'static str, size: usize) -> Step<T> {
        let (space, address) = self.of(lane);
        Finding::of(lane, Cause::Access { problem, verb, space, address, size })
    }
}

/// Calls a method whose const parameters are the bytes of an element and the number of elements, so that its copies
/// have fixed sizes.
macro_rules! by_shape {
    ($machine:ident.$method:ident $arguments:tt, $shape:expr) => {
        match $shape {
            (1, 1) => $machine.$method::<1, 1> $arguments,
            (1, 2) => $machine.$method::<1, 2> $arguments,
            (1, _) => $machine.$method::<1, 4> $arguments,
            (2, 1) => $machine.$method::<2, 1> $arguments,
            (2, 2) => $machine.$method::<2, 2> $arguments,
            (2, _) => $machine.$method::<2, 4> $arguments,
            (4, 1) => $machine.$method::<4, 1> $arguments,
            (4, 2) => $machine.$method::<4, 2> $arguments,
            (4, _) => $machine.$method::<4, 4> $arguments,
            (_, 1) => $machine.$method::<8, 1> $arguments,
            _ => $machine.$method::<8, 2> $arguments,
        }
    };
}

impl Machine<'_> {
    #[inline]
    pub(super) fn addresses(&self, registers: &Registers, address: Address, lanes: u32) -> Step<Addresses> {
        let mut values = *registers.read(address.base, lanes)?;
        values.iter_mut().for_each(|value| *value = value.wrapping_add(address.offset) & address.mask);
        Ok(Addresses { space: address.space, lanes, values })
    }

    /// The record of an access that a lane makes now.
    #[inline(always)]
    pub(super) fn stamp(&self, lane: usize, order: Order) -> Stamp {
        Stamp::new(self.time, self.at, self.first_thread + lane, order)
    }

    pub(super) fn load(&mut self, from: &Addresses, element: Type, order: Order, results: &mut [Lanes]) -> Step {
        let size = element.bytes() * results.len();
        from.check_alignment(size, "read")?;
        by_shape!(self.load_as(from, order, results), (element.bytes(), results.len()))?;
        self.count(from, size, false);
        Ok(())
    }

    fn load_as<const BYTES: usize, const COUNT: usize>(
        &mut self,
        from: &Addresses,
        order: Order,
        results: &mut [Lanes],
    ) -> Step {
        for lane in each_lane(from.lanes) {
            let bytes = self.read(from, lane, BYTES * COUNT, self.stamp(lane, order))?;
            for (result, bytes) in results[..COUNT].iter_mut().zip(bytes.as_chunks::<BYTES>().0) {
                result[lane] = little_endian(bytes);
            }
            if order == Order::NonCoherent
                && let Some((Region { history: Some(history), .. }, offset)) = self.heap.locate(from.values[lane])
                && let Some(write) = history.any_write(offset, BYTES * COUNT)
            {
                return from.finding(lane, Problem::Stale(write), "read", BYTES * COUNT);
            }
        }
        Ok(())
    }

    pub(super) fn store(&mut self, to: &Addresses, element: Type, order: Order, values: &[Lanes]) -> Step {
        let size = element.bytes() * values.len();
        to.check_alignment(size, "write")?;
        by_shape!(self.store_as(to, order, values), (element.bytes(), values.len()))?;
        self.count(to, size, true);
        Ok(())
    }

    fn store_as<const BYTES: usize, const COUNT: usize>(
        &mut self,
        to: &Addresses,
        order: Order,
        values: &[Lanes],
    ) -> Step {
        for lane in each_lane(to.lanes) {
            let mut data = [[0; BYTES]; COUNT];
            for (bytes, values) in data.iter_mut().zip(values) {
                bytes.copy_from_slice(&values[lane].to_le_bytes()[..BYTES]);
            }
            self.write(to, lane, data.as_flattened(), self.stamp(lane, order))?;
        }
        Ok(())
    }

    /// Gives the old values. Lanes take their turns from the lowest.
    pub(super) fn atomic(
        &mut self,
        at: &Addresses,
        element: Type,
        operands: [&Lanes; 2],
        update: &Update,
    ) -> Step<Lanes> {
        let (size, mut old) = (element.bytes(), [0; 32]);
        at.check_alignment(size, "atomic update")?;
        for lane in each_lane(at.lanes) {
            let now = self.stamp(lane, Order::Strong);
            old[lane] = little_endian(self.read(at, lane, size, now)?);
            let new = update(old[lane], operands.map(|values| values[lane]), at.of(lane).0 == Space::Global);
            self.write(at, lane, &new.to_le_bytes()[..size], now)?;
        }
        self.count(at, size, true);
        Ok(old)
    }

    #[inline(always)]
    pub(super) fn read(&mut self, from: &Addresses, lane: usize, size: usize, now: Stamp) -> Step<&[u8]> {
        let bytes = self
            .locate(from, lane, size, false)
            .and_then(|(region, offset, clock)| region.read(offset, size, now, clock));
        bytes.or_else(|problem| from.finding(lane, problem, "read", size))
    }

    #[inline(always)]
    pub(super) fn write(&mut self, to: &Addresses, lane: usize, data: &[u8], now: Stamp) -> Step {
        let size = data.len();
        let outcome = self
            .locate(to, lane, size, true)
            .and_then(|(region, offset, clock)| region.write(offset, data, now, clock));
        outcome.or_else(|problem| to.finding(lane, problem, "write", size))
    }

    #[inline(always)]
    fn locate(
        &mut self,
        addresses: &Addresses,
        lane: usize,
        size: usize,
        writes: bool,
    ) -> Result<(&mut Region, usize, &Clock), Problem> {
        let place = match addresses.of(lane) {
            (Space::Shared, address) => Ok((&mut self.shared, address.wrapping_sub(SHARED_START) as usize)),
            (Space::Global | Space::Generic, address) => self.heap.locate(address).ok_or(Problem::OutOfBounds),
            (Space::Parameter, address) if !writes => Ok((&mut self.parameters, address as usize)),
            (Space::Local, address) if (address as usize).saturating_add(size) <= self.program.local_bytes => {
                Ok((&mut self.local, (self.first_thread + lane) * self.local_stride + address as usize))
            }
            (Space::Local | Space::Parameter, _) => Err(Problem::OutOfBounds),
        };
        place.map(|(region, offset)| (region, offset, &self.clock))
    }

    /// Adds a warp's access of `size` bytes a lane to the running instruction's counters.
    pub(super) fn count(&mut self, addresses: &Addresses, size: usize, writes: bool) {
        let counters = &mut self.counters[self.at];
        let sectors = if writes { &mut counters.global_store_sectors } else { &mut counters.global_load_sectors };
        *sectors += traffic::sectors(&addresses.values, addresses.lanes_in(Space::Global));
        counters.bank_conflicts += traffic::bank_conflicts(&addresses.values, addresses.lanes_in(Space::Shared), size);
    }
}

#[inline(always)]
fn little_endian(bytes: &[u8]) -> u64 {
    let mut all = [0; 8];
    all[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(all)
}
