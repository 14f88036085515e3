//! GPU memory, kept for reuse because the driver's own allocation and release are slow and wait for the GPU.
//!
//! All work is on one stream, so a block may be handed out again while earlier launches that use it are still queued.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::context::{Context, Entered};
use crate::counters::Event;
use crate::device::Storage;
use crate::{Error, ErrorKind, Result};

/// The most idle memory that is withheld from other users of the GPU.
const MOST_IDLE: u64 = 1 << 30;

pub(super) struct Pool {
    pub context: Context,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    by_size: BTreeMap<u64, Vec<u64>>,
    bytes: u64,
}

/// Memory that goes back to its pool when it is dropped.
pub(super) struct Block {
    pub address: u64,
    size: u64,
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(context: Context) -> Arc<Pool> {
        Arc::new(Pool { context, idle: Mutex::default() })
    }

    /// At least `bytes` of any contents, at a multiple of 256.
    pub fn take(self: &Arc<Pool>, entered: &Entered<'_>, bytes: u64) -> Result<Block> {
        Event::Allocation.count();
        // Sizes are rounded up by at most an eighth, and by at most 2 MiB, so that near ones share their blocks.
        let size = bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).clamp(256, 2 << 20));
        let mut idle = self.idle();
        let address = match idle.by_size.get_mut(&size).and_then(Vec::pop) {
            Some(address) => {
                idle.bytes -= size;
                Ok(address)
            }
            None => entered.allocate(size).or_else(|error| match error.kind() {
                ErrorKind::OutOfMemory if idle.bytes > 0 => idle.release(entered).and_then(|()| entered.allocate(size)),
                _ => Err(error),
            }),
        };
        let address = address.map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => Error::new(error.kind(), format!("{error} for {bytes} bytes")),
            _ => error,
        })?;
        Ok(Block { address, size, pool: Arc::clone(self) })
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Idle {
    /// Gives all idle memory back to the driver.
    fn release(&mut self, entered: &Entered<'_>) -> Result<()> {
        entered.sync()?;
        // SAFETY: the stream has drained, and no block owns these addresses.
        std::mem::take(self).by_size.into_values().flatten().try_for_each(|address| unsafe { entered.free(address) })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut idle = self.pool.idle();
        idle.by_size.entry(self.size).or_default().push(self.address);
        idle.bytes += self.size;
        if idle.bytes > MOST_IDLE {
            // A failure here loses the device, which its next use reports.
            _ = self.pool.context.enter().and_then(|entered| idle.release(&entered));
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // The memory of a lost context goes with the context.
        _ = self.context.enter().and_then(|entered| self.idle().release(&entered));
    }
}

/// All of a context's memory.
impl Storage for Context {
    fn address(&self) -> Option<u64> {
        Some(0)
    }

    unsafe fn upload(&self, address: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { self.enter()?.upload(address, data) }
    }

    unsafe fn download(&self, address: u64, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { self.enter()?.download(address, out) }
    }
}

impl Storage for Block {
    fn address(&self) -> Option<u64> {
        Some(self.address)
    }

    unsafe fn upload(&self, offset: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { self.pool.context.upload(self.address + offset, data) }
    }

    unsafe fn download(&self, offset: u64, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { self.pool.context.download(self.address + offset, out) }
    }
}
