//! One stretch of memory: an allocation, a block's shared or local memory, or the parameters.

use std::ops::Range;

use super::history::{Conflict, History, Stamp};
use super::{Clock, Sweep};

#[derive(Default)]
pub struct Region {
    pub bytes: Vec<u8>,
    /// One bit for each byte. An aligned access of up to 16 bytes falls in one word.
    written: Vec<u16>,
    /// Present only during a launch, and only where threads can meet.
    pub history: Option<History>,
}

pub enum Problem {
    OutOfBounds,
    Misaligned,
    Uninitialized,
    Conflict(Conflict),
    /// A non-coherent load of what this access wrote.
    Stale(Stamp),
}

/// What unwritten bytes hold, so that a host which reads them does not see a plausible zero.
const POISON: u8 = 0xcd;

impl Region {
    /// `None` if the host lacks the memory.
    pub fn new(size: usize) -> Option<Region> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).ok()?;
        bytes.resize(size, POISON);
        Some(Region { bytes, written: vec![0; size.div_ceil(16)], history: None })
    }

    /// Starts to look for races, among blocks too if the memory is `global`.
    pub fn watch(&mut self, global: bool) {
        self.history = Some(History::new(self.bytes.len(), global));
    }

    pub fn forget_writes(&mut self) {
        self.written.fill(0);
    }

    pub fn is_written(&self, offset: usize) -> bool {
        self.written[offset / 16] >> (offset % 16) & 1 == 1
    }

    pub fn set_written(&mut self, range: Range<usize>, written: bool) {
        let mut offset = range.start;
        while offset < range.end {
            let size = (16 - offset % 16).min(range.end - offset);
            let (word, bits) = (&mut self.written[offset / 16], bits(offset, size));
            *word = if written { *word | bits } else { *word & !bits };
            offset += size;
        }
    }

    /// A thread's read of 1 to 16 bytes within one aligned piece of 16.
    #[inline(always)]
    pub fn read(&mut self, offset: usize, size: usize, now: Stamp, clock: &Clock) -> Result<&[u8], Problem> {
        let bytes = self.bytes.get(offset..offset.wrapping_add(size)).ok_or(Problem::OutOfBounds)?;
        if let Some(history) = &mut self.history {
            history.read(offset, size, now, clock).map_err(Problem::Conflict)?;
        }
        if !self.written[offset / 16] & bits(offset, size) != 0 { Err(Problem::Uninitialized) } else { Ok(bytes) }
    }

    /// A thread's write, under the same conditions.
    #[inline(always)]
    pub fn write(&mut self, offset: usize, data: &[u8], now: Stamp, clock: &Clock) -> Result<(), Problem> {
        let bytes = self.bytes.get_mut(offset..offset.wrapping_add(data.len())).ok_or(Problem::OutOfBounds)?;
        if let Some(history) = &mut self.history {
            history.write(offset, data.len(), now, clock, || bytes == data).map_err(Problem::Conflict)?;
        }
        bytes.copy_from_slice(data);
        self.written[offset / 16] |= bits(offset, data.len());
        Ok(())
    }

    /// A read by TMA or wgmma from a multiple of 16. If the bytes are `used`, they must have been written.
    #[inline(always)]
    pub fn read_async(
        &mut self,
        offset: usize,
        size: usize,
        used: bool,
        sweep: &mut Sweep<'_>,
    ) -> Result<&[u8], Problem> {
        let bytes = self.bytes.get(offset..offset.wrapping_add(size)).ok_or(Problem::OutOfBounds)?;
        if let Some(history) = &mut self.history {
            history.read_async(offset, size, sweep).map_err(Problem::Conflict)?;
        }
        let lacks = |piece: usize| !self.written[offset / 16 + piece] & bits(0, (size - 16 * piece).min(16)) != 0;
        if used && (0..size.div_ceil(16)).any(lacks) { Err(Problem::Uninitialized) } else { Ok(bytes) }
    }

    /// A write by TMA at a multiple of 16. In `global` memory it may repeat what another write left.
    #[inline(always)]
    pub fn write_async(
        &mut self,
        offset: usize,
        data: &[u8],
        global: bool,
        sweep: &mut Sweep<'_>,
    ) -> Result<(), Problem> {
        let bytes = self.bytes.get_mut(offset..offset.wrapping_add(data.len())).ok_or(Problem::OutOfBounds)?;
        if let Some(history) = &mut self.history {
            history.write_async(offset, data.len(), sweep, global && bytes == data).map_err(Problem::Conflict)?;
        }
        bytes.copy_from_slice(data);
        self.written[offset / 16..]
            .iter_mut()
            .zip(data.chunks(16))
            .for_each(|(word, piece)| *word |= bits(0, piece.len()));
        Ok(())
    }
}

#[inline]
fn bits(offset: usize, size: usize) -> u16 {
    (((1u32 << size) - 1) << (offset % 16)) as u16
}
