//! Global memory.
//!
//! Each allocation lies in the middle of a vast window of addresses that no other allocation of the process ever gets.
//! So an address leads to its allocation by a shift, and no overrun, stale pointer or pointer from another device can
//! land in live memory.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Region;
use crate::MemoryError;

const WINDOW_BITS: u32 = 36;
/// Aligned to 256 bytes, as the driver promises, and to no more.
const START: u64 = (1 << (WINDOW_BITS - 1)) + 256;
const LARGEST: usize = 1 << (WINDOW_BITS - 2);

/// Window 0 holds the generic addresses of shared and local memory.
static NEXT_WINDOW: AtomicUsize = AtomicUsize::new(1);

#[derive(Default)]
pub struct Heap {
    windows: Vec<Option<Box<Region>>>,
    /// The windows that the running launch has touched.
    watched: Vec<usize>,
}

impl Heap {
    pub fn allocate(&mut self, size: usize) -> Result<u64, MemoryError> {
        let region = (size <= LARGEST).then(|| Region::new(size)).flatten();
        let region = region.ok_or_else(|| MemoryError(format!("out of memory for {size} bytes")))?;
        let window = NEXT_WINDOW.fetch_add(1, Ordering::Relaxed);
        self.windows.resize_with(window, || None);
        self.windows.push(Some(Box::new(region)));
        Ok((window as u64) << WINDOW_BITS | START)
    }

    /// Gives the size that the allocation had.
    pub fn free(&mut self, address: u64) -> Result<usize, MemoryError> {
        let (window, offset) = split(address);
        let freed = self.windows.get_mut(window).filter(|_| offset == 0).and_then(Option::take);
        let freed = freed.ok_or_else(|| MemoryError(format!("{address:#x} is not the start of a live allocation")))?;
        Ok(freed.bytes.len())
    }

    /// The place of a host's access.
    pub fn span(&mut self, address: u64, size: usize) -> Result<(&mut Region, Range<usize>), MemoryError> {
        let (window, offset) = split(address);
        let length = self.windows.get(window).and_then(Option::as_ref).map(|region| region.bytes.len());
        let end = offset.checked_add(size).filter(|&end| Some(end) <= length);
        let outside = end.is_none().then(|| format!("{size} bytes at {}", self.describe(address)));
        match (end, self.windows.get_mut(window)) {
            (Some(end), Some(Some(region))) => Ok((region, offset..end)),
            _ => Err(MemoryError(format!("out-of-bounds access: {}", outside.unwrap_or_default()))),
        }
    }

    /// The allocation that a thread's address belongs to, and the offset there, which may be out of bounds.
    #[inline]
    pub fn locate(&mut self, address: u64) -> Option<(&mut Region, usize)> {
        let (window, offset) = split(address);
        let region = self.windows.get_mut(window)?.as_deref_mut()?;
        if region.history.is_none() {
            region.watch(true);
            self.watched.push(window);
        }
        Some((region, offset))
    }

    /// Forgets who accessed what: the end of a launch orders everything.
    pub fn end_launch(&mut self) {
        for window in self.watched.drain(..) {
            self.windows[window].iter_mut().for_each(|region| region.history = None);
        }
    }

    pub fn describe(&self, address: u64) -> String {
        let (window, offset) = split(address);
        match self.windows.get(window) {
            Some(Some(region)) => {
                format!("offset {} of a global allocation of {} bytes", offset as isize, region.bytes.len())
            }
            _ => format!("{address:#x}, which is in no live allocation of this device"),
        }
    }
}

#[inline]
fn split(address: u64) -> (usize, usize) {
    ((address >> WINDOW_BITS) as usize, (address & ((1 << WINDOW_BITS) - 1)).wrapping_sub(START) as usize)
}
