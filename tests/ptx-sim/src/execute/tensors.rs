//! TMA: copies of a tensor's box between global and shared memory.
//!
//! The bytes move when the copy is issued. Its accesses stay on record as unfinished for every thread that has not
//! learnt otherwise, from the mbarrier's phase or from the wait for the store's group.

use std::ops::Range;

use super::access::Addresses;
use super::groups::Groups;
use super::report::{Cause, Finding, Step};
use super::warp::Warp;
use super::{Machine, Registers, each_lane};
use crate::memory::{Channel, Heap, Problem, Region, Stamp, Sweep, View};
use crate::program::{Bulk, Order, SHARED_START, Space, TensorCopy};
use crate::tensor_map::swizzled;
use crate::{FaultKind, TensorMap};

/// One thread's TMA stores.
#[derive(Default)]
pub struct Stores {
    groups: Groups,
    /// The latest one that may still be reading.
    reading: Option<Stamp>,
}

/// One box on its way.
struct Transfer {
    lane: usize,
    tensor: u64,
    shared: u64,
    swizzle: u32,
    size: usize,
    /// For each row that meets the tensor, its global address and its bytes within the box.
    rows: Vec<(u64, Range<usize>)>,
    /// What the issuing thread knows.
    view: View,
}

impl Machine<'_> {
    pub(super) fn bulk(&mut self, warp: &mut Warp, op: &Bulk, lanes: u32) -> Step {
        let time = self.tick()?;
        for lane in each_lane(lanes) {
            let (stores, thread) = (&mut warp.stores[lane], self.first_thread + lane);
            match *op {
                Bulk::Copy(ref copy) => self.copy_tensor(warp, copy, lane)?,
                Bulk::Commit => stores.groups.commit(time),
                Bulk::Wait { keep, only_reads } => {
                    let horizon = stores.groups.horizon(keep);
                    stores.reading.take_if(|store| store.time() < horizon);
                    for channel in [Channel::StoreReads(thread), Channel::StoreWrites(thread)] {
                        let Some(number) = self.clock.find(channel) else { continue };
                        if !only_reads || channel == Channel::StoreReads(thread) {
                            self.clock.learn(thread / 32, 1 << lane, |view| view.advance(number, None, horizon));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// For the end of a block, whose shared memory then goes to another.
    pub(super) fn check_stores(&mut self, warp: &Warp) -> Step {
        let Some(store) = warp.stores.iter().find_map(|stores| stores.reading) else { return Ok(()) };
        let detail = "the block ends while this TMA store may still be reading its shared memory";
        self.blame(store, FaultKind::UnfinishedStore, detail.into())
    }

    fn copy_tensor(&mut self, warp: &mut Warp, copy: &TensorCopy, lane: usize) -> Step {
        let transfer = self.plan(&warp.registers, copy, lane)?;
        let sectors = sectors(&transfer.rows);
        if let Some(mbarrier) = copy.mbarrier {
            let address = self.mbarrier_addresses(&warp.registers, mbarrier, 1 << lane)?.of(lane).1;
            let now = self.count_load(address, lane, transfer.size as u64)?;
            self.counters[self.at].global_load_sectors += sectors;
            return self.load_box(&transfer, now);
        }
        let thread = self.first_thread + lane;
        let channels = [self.channel(Channel::StoreReads(thread))?, self.channel(Channel::StoreWrites(thread))?];
        warp.stores[lane].reading = Some(self.stamp(lane, Order::Weak));
        self.counters[self.at].global_store_sectors += sectors;
        self.store_box(&transfer, channels.map(|channel| Stamp::asynchronous(self.time, self.at, channel)))
    }

    fn plan(&mut self, registers: &Registers, copy: &TensorCopy, lane: usize) -> Step<Transfer> {
        let map = self.tensor_map(self.addresses(registers, copy.map, 1 << lane)?, lane)?;
        let coordinate = |&slot| Ok(i64::from(registers.read(slot, 1 << lane)?[lane] as i32));
        let corner = copy.corner.iter().map(coordinate).collect::<Step<Vec<_>>>()?;
        let shared = self.addresses(registers, copy.shared, 1 << lane)?.values[lane];
        let (element, width) = (i64::from(map.element_bytes), map.block[0] * map.element_bytes);
        let size = map.block[1..].iter().map(|&size| size as usize).product::<usize>() * width as usize;
        let offset = shared.wrapping_sub(SHARED_START) as i64;
        let (kind, detail) = if corner.len() != map.block.len() {
            (FaultKind::InvalidOperand, format!("the tensor map has {} dimensions", map.block.len()))
        } else if shared % 128 != 0 {
            (FaultKind::Misaligned, format!("the box at offset {offset} of shared memory is not at a multiple of 128"))
        } else if corner[0] * element % 16 != 0 {
            (FaultKind::Misaligned, format!("the inner coordinate {} is not at a multiple of 16 bytes", corner[0]))
        } else if copy.mbarrier.is_none() && corner.iter().any(|&coordinate| coordinate < 0) {
            (FaultKind::InvalidOperand, format!("a store cannot start at the negative coordinates {corner:?}"))
        } else if width < map.swizzle {
            let detail = format!("rows of {width} bytes under a swizzle of {} are not simulated", map.swizzle);
            (FaultKind::InvalidOperand, detail)
        } else if (offset as usize).saturating_add(size) > self.shared.bytes.len() {
            return failed(lane, Problem::OutOfBounds, "TMA copy", Space::Shared, shared, size);
        } else {
            let mut view = View::default();
            self.clock.release(self.first_thread / 32, 1 << lane, self.time, &mut view);
            return Ok(Transfer {
                lane,
                tensor: map.address,
                shared,
                swizzle: map.swizzle,
                size,
                rows: rows(&map, &corner),
                view,
            });
        };
        Finding::at(lane, kind, detail)
    }

    fn tensor_map(&mut self, mut place: Addresses, lane: usize) -> Step<TensorMap> {
        place.check_alignment(64, "tensor map's read")?;
        let (mut bytes, visible) = ([0; 128], matches!(place.of(lane).0, Space::Parameter | Space::Global));
        for piece in bytes.chunks_mut(16).filter(|_| visible) {
            piece.copy_from_slice(self.read(&place, lane, 16, self.stamp(lane, Order::Weak))?);
            place.values[lane] += 16;
        }
        let detail = "the address is not that of an encoded tensor map, among the parameters or in global memory";
        TensorMap::decode(&bytes).map_or_else(|| Finding::at(lane, FaultKind::InvalidOperand, detail.into()), Ok)
    }

    fn load_box(&mut self, transfer: &Transfer, now: Stamp) -> Step {
        let (views, lane, mut data) = ([&transfer.view], transfer.lane, vec![0; transfer.size]);
        let mut sweep = Sweep::new(now, &views, &self.clock);
        for (address, range) in transfer.rows.iter().cloned() {
            let (place, size) = (transfer.locate(self.heap, address), range.len());
            let row = place.and_then(|(region, offset)| region.read_async(offset, size, true, &mut sweep));
            data[range].copy_from_slice(
                row.or_else(|problem| failed(lane, problem, "TMA read", Space::Global, address, size))?,
            );
        }
        let mut sweep = Sweep::new(now, &views, &self.clock);
        for (piece, address) in data.as_chunks::<16>().0.iter().zip(transfer.pieces()) {
            let outcome = self.shared.write_async((address - SHARED_START) as usize, piece, false, &mut sweep);
            outcome.or_else(|problem| failed(lane, problem, "TMA write", Space::Shared, address, 16))?;
        }
        Ok(())
    }

    fn store_box(&mut self, transfer: &Transfer, [read, write]: [Stamp; 2]) -> Step {
        let (views, lane, mut data) = ([&transfer.view], transfer.lane, Vec::with_capacity(transfer.size));
        // What falls outside the tensor need not have been written.
        let mut stored = vec![0; transfer.size / 16];
        for (_, range) in &transfer.rows {
            range.clone().step_by(16).for_each(|start| stored[start / 16] = (range.end - start).min(16));
        }
        let mut sweep = Sweep::new(read, &views, &self.clock);
        for (address, size) in transfer.pieces().zip(stored) {
            let (offset, length) = ((address - SHARED_START) as usize, if size == 0 { 16 } else { size });
            let piece = self.shared.read_async(offset, length, size != 0, &mut sweep);
            data.extend(piece.or_else(|problem| failed(lane, problem, "TMA read", Space::Shared, address, length))?);
            data.resize(data.len() + 16 - length, 0);
        }
        let mut sweep = Sweep::new(write, &views, &self.clock);
        for (address, range) in transfer.rows.iter().cloned() {
            let (place, row) = (transfer.locate(self.heap, address), &data[range]);
            let outcome = place.and_then(|(region, offset)| region.write_async(offset, row, true, &mut sweep));
            outcome.or_else(|problem| failed(lane, problem, "TMA write", Space::Global, address, row.len()))?;
        }
        Ok(())
    }
}

impl Transfer {
    /// A row's place in the tensor's own allocation. A stride can be long enough to reach another.
    fn locate<'a>(&self, heap: &'a mut Heap, row: u64) -> Result<(&'a mut Region, usize), Problem> {
        let (region, start) = heap.locate(self.tensor).ok_or(Problem::OutOfBounds)?;
        Ok((region, start.wrapping_add(row.wrapping_sub(self.tensor) as usize)))
    }

    /// The shared address of each 16 bytes of the box.
    fn pieces(&self) -> impl Iterator<Item = u64> {
        (self.shared..self.shared + self.size as u64).step_by(16).map(|address| swizzled(address, self.swizzle))
    }
}

/// The parts of a box's rows that lie within the tensor.
fn rows(map: &TensorMap, corner: &[i64]) -> Vec<(u64, Range<usize>)> {
    let (element, width) = (map.element_bytes as usize, map.block[0] as usize);
    let (first, end) = (corner[0].max(0), (corner[0] + width as i64).min(map.extents[0] as i64));
    let row = |index: usize| {
        let (mut address, mut rest) = (map.address.wrapping_add(first as u64 * element as u64), index);
        for (axis, start) in corner.iter().enumerate().skip(1) {
            let position = (start + (rest % map.block[axis] as usize) as i64) as u64;
            rest /= map.block[axis] as usize;
            (position < map.extents[axis]).then_some(())?;
            address = address.wrapping_add(position.wrapping_mul(map.strides[axis - 1]));
        }
        let byte = |position: i64| (index * width + (position - corner[0]) as usize) * element;
        (first < end).then(|| (address, byte(first)..byte(end)))
    };
    (0..map.block[1..].iter().map(|&size| size as usize).product()).filter_map(row).collect()
}

/// The distinct 32-byte sectors of a box.
fn sectors(rows: &[(u64, Range<usize>)]) -> u64 {
    let span = |(address, range): &(u64, Range<usize>)| {
        (address / 32, address / 32 + (address % 32 + range.len() as u64).div_ceil(32))
    };
    let mut spans: Vec<_> = rows.iter().map(span).collect();
    spans.sort_unstable();
    spans
        .into_iter()
        .fold((0, 0), |(count, seen), (start, end)| (count + end.saturating_sub(start.max(seen)), end.max(seen)))
        .0
}

pub(super) fn failed<T>(
    lane: usize,
    problem: Problem,
    verb: &'static str,
    space: Space,
    address: u64,
    size: usize,
) -> Step<T> {
    Finding::of(lane, Cause::Access { problem, verb, space, address, size })
}
