//! Mbarriers: their phases, the bytes that each expects, and what a wait may conclude.
//!
//! A wait learns only what every order of the warps would give it. If the last phase that its thread already knows of
//! has the parity that it asks for, it could have passed at once, and learns nothing.

use std::collections::BTreeMap;

use super::access::Addresses;
use super::report::{Finding, Step};
use super::warp::Warp;
use super::{Machine, Registers, each_lane};
use crate::FaultKind;
use crate::memory::{Channel, Stamp, View, precedes};
use crate::program::{Address, Awaited, Mbarrier, Order, SHARED_START, Slot, Space};

/// The most arrivals of a phase, and the most bytes that it can lack.
const LARGEST_COUNT: u64 = (1 << 20) - 1;

#[derive(Default)]
pub struct Mbarriers {
    by_address: BTreeMap<u64, Object>,
    /// How often waits have given up since a phase last completed.
    pub timeouts: u32,
    /// The first sign that phases may overtake one another. It is reported last, since the race that mostly follows
    /// says more about the cause.
    overtaking: Option<(Stamp, String)>,
}

struct Object {
    channel: usize,
    initialized: Stamp,
    count: u64,
    /// The number of the running phase.
    number: u64,
    phase: Phase,
    /// When the last phase completed, and the one before it.
    completed: [u32; 2],
    /// What the arrivals so far know, and what those of the completed phases do.
    released: View,
    published: View,
    /// The latest load that no wait has seen complete.
    unobserved: Option<Stamp>,
}

#[derive(Default)]
struct Phase {
    arrived: u64,
    expected: u64,
    loaded: u64,
    /// The latest instruction to expect bytes, or failing that to load some.
    transfer: Option<Stamp>,
}

impl Machine<'_> {
    pub(super) fn mbarrier(&mut self, warp: &mut Warp, address: Address, op: Mbarrier, lanes: u32) -> Step {
        let places = self.mbarrier_addresses(&warp.registers, address, lanes)?;
        let (mut results, index) = ([0; 32], warp.first_thread / 32);
        for (address, lanes) in groups(&places) {
            let lane = lanes.trailing_zeros() as usize;
            let sum = |slot: Slot| warp.registers.read(slot, lanes).map(|all| each_lane(lanes).map(|at| all[at]).sum());
            match op {
                Mbarrier::Init { count } => {
                    let count = warp.registers.read(count, lanes)?;
                    each_lane(lanes).try_for_each(|lane| self.initialize(&places, lane, count[lane]))?
                }
                Mbarrier::Invalidate => self.invalidate(&places, lane)?,
                Mbarrier::Expect { bytes } => {
                    self.use_mbarrier(address, lanes)?;
                    self.expect_bytes(address, lane, sum(bytes)?)?;
                }
                Mbarrier::Arrive { count, bytes, .. } => {
                    let number = self.arrive(address, lanes, sum(count)?, bytes.map(sum).transpose()?)?;
                    each_lane(lanes).for_each(|lane| results[lane] = number);
                }
                Mbarrier::Wait { phase, .. } => {
                    self.use_mbarrier(address, lanes)?;
                    let passing = self.passing(&warp.registers, address, phase, lanes)?;
                    self.observe(index, address, passing);
                    each_lane(passing).for_each(|lane| results[lane] = 1);
                }
            }
        }
        if let Mbarrier::Arrive { state: output, .. } | Mbarrier::Wait { output, .. } = op {
            warp.registers.write(output, lanes, &results);
        }
        Ok(())
    }

    /// Whether some lane's phase is incomplete, so that the wait had better be tried later.
    pub(super) fn must_wait(&mut self, warp: &mut Warp, address: Address, phase: Awaited, lanes: u32) -> Step<bool> {
        for (address, lanes) in groups(&self.mbarrier_addresses(&warp.registers, address, lanes)?) {
            self.check_initialized(address, lanes)?;
            if self.passing(&warp.registers, address, phase, lanes)? != lanes {
                warp.polled = address;
                return Ok(!std::mem::take(&mut warp.gives_up));
            }
        }
        Ok(false)
    }

    /// Counts a TMA load towards the running phase, and gives the load's record.
    pub(super) fn count_load(&mut self, address: u64, lane: usize, bytes: u64) -> Step<Stamp> {
        self.use_mbarrier(address, 1 << lane)?;
        let (now, time, at) = (self.stamp(lane, Order::Weak), self.time, self.at);
        let object = self.object(address);
        object.phase.loaded += bytes;
        object.phase.transfer.get_or_insert(now);
        object.unobserved = Some(now);
        Ok(Stamp::asynchronous(time, at, object.channel))
    }

    /// Lets the loads land, and says whether that completed any phase.
    pub(super) fn complete_phases(&mut self) -> Step<bool> {
        let arrived =
            self.mbarriers.by_address.iter().filter(|(_, object)| {
                object.phase.arrived == object.count && object.phase.loaded >= object.phase.expected
            });
        let addresses: Vec<_> = arrived.map(|(&address, _)| address).collect();
        addresses.iter().try_for_each(|&address| self.complete_phase(address))?;
        Ok(!addresses.is_empty())
    }

    /// For when no warp can go on. `suffix` ends the message.
    pub(super) fn check_byte_counts(&mut self, suffix: &str) -> Step {
        let arrived = self.mbarriers.by_address.iter().filter(|(_, object)| object.phase.arrived == object.count);
        let addresses: Vec<_> = arrived.map(|(&address, _)| address).collect();
        addresses.into_iter().try_for_each(|address| self.check_byte_count(address, suffix))?;
        match self.mbarriers.overtaking.take() {
            Some((culprit, detail)) => self.blame(culprit, FaultKind::MbarrierMisuse, detail + suffix),
            None => Ok(()),
        }
    }

    /// For the end of a block.
    pub(super) fn check_mbarriers(&mut self) -> Step {
        let addresses: Vec<_> = self.mbarriers.by_address.keys().copied().collect();
        addresses.into_iter().try_for_each(|address| self.check_idle(address, "the block ends"))?;
        self.check_byte_counts("")
    }

    pub(super) fn describe_phase(&self, address: u64) -> String {
        let Some(Object { number, count, phase, .. }) = self.mbarriers.by_address.get(&address) else {
            return name(address);
        };
        let bytes = phase.transfer.map(|_| format!(" and {} of its {} bytes", phase.loaded, phase.expected));
        let bytes = bytes.unwrap_or_default();
        format!("phase {number} of {}, which has {} of its {count} arrivals{bytes}", name(address), phase.arrived)
    }

    pub(super) fn mbarrier_addresses(&self, registers: &Registers, address: Address, lanes: u32) -> Step<Addresses> {
        let places = self.addresses(registers, address, lanes)?;
        places.check_alignment(8, "mbarrier")?;
        match lanes & !places.lanes_in(Space::Shared) {
            0 => Ok(places),
            outside => misuse(outside.trailing_zeros() as usize, "the address is not in shared memory".into()),
        }
    }

    fn initialize(&mut self, places: &Addresses, lane: usize, count: u64) -> Step {
        let (address, initialized) = (places.of(lane).1, self.stamp(lane, Order::Weak));
        if !(1..=LARGEST_COUNT).contains(&count) {
            return misuse(lane, format!("the count {count} is not from 1 to {LARGEST_COUNT}"));
        }
        if self.mbarriers.by_address.contains_key(&address) {
            return misuse(lane, format!("{} is initialised twice, with no `mbarrier.inval` between", name(address)));
        }
        // As a write that stays pending, it makes every ordinary access to its bytes a fault.
        self.write(places, lane, &[0xcd; 8], initialized.pending())?;
        let object = Object {
            channel: self.channel(Channel::Mbarrier(address))?,
            initialized,
            count,
            number: 0,
            phase: Phase::default(),
            completed: [0; 2],
            released: View::default(),
            published: View::default(),
            unobserved: None,
        };
        self.mbarriers.by_address.insert(address, object);
        Ok(())
    }

    fn invalidate(&mut self, places: &Addresses, lane: usize) -> Step {
        let (address, now) = (places.of(lane).1, self.stamp(lane, Order::Weak));
        self.check_initialized(address, 1 << lane)?;
        self.check_idle(address, "its mbarrier is invalidated")?;
        self.mbarriers.by_address.remove(&address);
        let offset = (address - SHARED_START) as usize;
        self.shared.history.iter_mut().for_each(|history| history.finish_copy(offset, 8, now));
        self.write(places, lane, &[0xcd; 8], now)?;
        self.shared.set_written(offset..offset + 8, false);
        Ok(())
    }

    /// Gives the number of the phase.
    fn arrive(&mut self, address: u64, lanes: u32, count: u64, bytes: Option<u64>) -> Step<u64> {
        let (lane, warp) = (lanes.trailing_zeros() as usize, self.first_thread / 32);
        self.use_mbarrier(address, lanes)?;
        if let Object { count, phase: Phase { arrived, .. }, .. } = *self.object(address)
            && arrived == count
        {
            self.complete_phase(address)?;
        }
        bytes.map_or(Ok(()), |bytes| self.expect_bytes(address, lane, bytes))?;
        let (now, time) = (self.stamp(lane, Order::Weak), self.tick()?);
        let Mbarriers { by_address, overtaking, .. } = &mut self.mbarriers;
        let object = by_address.get_mut(&address).expect("it was checked");
        let (number, lacking) = (object.number, object.count - object.phase.arrived);
        if count == 0 || count > lacking {
            return misuse(
                lane,
                format!("{count} arrivals at {}, whose phase {number} lacks {lacking}", name(address)),
            );
        }
        if self.clock.views(warp, lanes).any(|view| view.horizon(object.channel) < object.completed[0]) {
            let detail =
                || format!("an arrival for phase {number} of {} follows no wait for the phase before", name(address));
            overtaking.get_or_insert_with(|| (now, detail()));
        }
        self.clock.release(warp, lanes, time, &mut object.released);
        object.phase.arrived += count;
        if count == lacking && object.phase.transfer.is_none() {
            self.complete_phase(address)?;
        }
        Ok(number)
    }

    fn expect_bytes(&mut self, address: u64, lane: usize, bytes: u64) -> Step {
        let now = self.stamp(lane, Order::Weak);
        let phase = &mut self.object(address).phase;
        (phase.expected, phase.transfer) = (phase.expected + bytes, Some(now));
        match phase.expected {
            ..=LARGEST_COUNT => Ok(()),
            bytes => Finding::at(lane, FaultKind::TooManyBytesExpected, format!("no phase can expect {bytes} bytes")),
        }
    }

    /// Those of `lanes` whose phase is complete.
    fn passing(&self, registers: &Registers, address: u64, phase: Awaited, lanes: u32) -> Step<u32> {
        let (Awaited::Parity(slot) | Awaited::State(slot)) = phase;
        let (values, number) = (registers.read(slot, lanes)?, self.mbarriers.by_address[&address].number);
        if let (Awaited::Parity(_), Some(lane)) = (phase, each_lane(lanes).find(|&lane| values[lane] > 1)) {
            return misuse(lane, format!("a parity is 0 or 1, not {}", values[lane]));
        }
        Ok(each_lane(lanes).filter(|&lane| (values[lane] ^ number) & 1 == 1).map(|lane| 1 << lane).sum())
    }

    fn observe(&mut self, warp: usize, address: u64, lanes: u32) {
        let now = self.stamp(lanes.trailing_zeros() as usize % 32, Order::Weak);
        let Mbarriers { by_address, overtaking, .. } = &mut self.mbarriers;
        let Some(object) = by_address.get_mut(&address).filter(|_| lanes != 0) else { return };
        let [last, before] = object.completed;
        if self.clock.views(warp, lanes).any(|view| view.horizon(object.channel) < before) {
            let detail =
                || format!("the wait may pass at an earlier phase of {} than {}", name(address), object.number - 1);
            overtaking.get_or_insert_with(|| (now, detail()));
        } else {
            self.clock.learn(warp, lanes, |view| view.join(&object.published));
            object.unobserved.take_if(|load| load.time() < last);
        }
    }

    fn complete_phase(&mut self, address: u64) -> Step {
        self.check_byte_count(address, "")?;
        let time = self.tick()?;
        self.mbarriers.timeouts = 0;
        let object = self.object(address);
        object.released.advance(object.channel, None, time);
        object.published.join(&object.released);
        (object.number, object.phase, object.completed) =
            (object.number + 1, Phase::default(), [time, object.completed[0]]);
        Ok(())
    }

    fn check_byte_count(&mut self, address: u64, suffix: &str) -> Step {
        let Object { number, phase: Phase { expected, loaded, transfer, .. }, .. } = *self.object(address);
        let Some(culprit) = transfer.filter(|_| expected != loaded) else { return Ok(()) };
        let kind = if expected < loaded { FaultKind::TooFewBytesExpected } else { FaultKind::TooManyBytesExpected };
        let name = name(address);
        self.blame(
            culprit,
            kind,
            format!("phase {number} of {name} expects {expected} bytes, but its loads bring {loaded}{suffix}"),
        )
    }

    fn check_idle(&mut self, address: u64, event: &str) -> Step {
        self.check_byte_count(address, "")?;
        let Some(load) = self.object(address).unobserved else { return Ok(()) };
        self.blame(load, FaultKind::UnobservedLoad, format!("{event}, and no thread has waited for this TMA load"))
    }

    /// Checks that the lanes may use the mbarrier, and remembers that they did, for its invalidation.
    fn use_mbarrier(&mut self, address: u64, lanes: u32) -> Step {
        let now = self.check_initialized(address, lanes)?;
        let offset = (address - SHARED_START) as usize;
        self.shared.history.iter_mut().for_each(|history| history.note_read(offset, 8, now, &self.clock));
        Ok(())
    }

    /// Gives the record of the lanes' use.
    fn check_initialized(&self, address: u64, lanes: u32) -> Step<Stamp> {
        let first = lanes.trailing_zeros() as usize;
        let Some(object) = self.mbarriers.by_address.get(&address) else {
            return misuse(first, format!("{} is not initialised", name(address)));
        };
        let follows = |&lane: &usize| precedes(object.initialized, self.stamp(lane, Order::Weak), &self.clock);
        if let Some(lane) = each_lane(lanes).find(|lane| !follows(lane)) {
            let author = self.author(object.initialized);
            return misuse(
                lane,
                format!("the use of {} is not ordered after its initialisation {author}", name(address)),
            );
        }
        let now = self.stamp(first, Order::Weak);
        Ok(if lanes.is_power_of_two() { now } else { now.by_warp() })
    }

    fn object(&mut self, address: u64) -> &mut Object {
        self.mbarriers.by_address.get_mut(&address).expect("the address was checked")
    }
}

/// Each distinct shared address, with its lanes.
fn groups(places: &Addresses) -> impl Iterator<Item = (u64, u32)> {
    let mut left = places.lanes;
    std::iter::from_fn(move || {
        let first = each_lane(left).next()?;
        let same: u32 =
            each_lane(left).filter(|&lane| places.values[lane] == places.values[first]).map(|lane| 1 << lane).sum();
        left &= !same;
        Some((places.of(first).1, same))
    })
}

fn name(address: u64) -> String {
    format!("the mbarrier at offset {}", address.wrapping_sub(SHARED_START) as i64)
}

fn misuse<T>(lane: usize, detail: String) -> Step<T> {
    Finding::at(lane, FaultKind::MbarrierMisuse, detail)
}
