//! What each kind of device provides.

use std::any::Any;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::pin::Pin;

use tilekiln_bundle::Machine;

use crate::error::error;
use crate::launch::{Call, Temps};
use crate::{Launch, Result};

/// One kind of device. Its work takes effect in the order in which it was asked for.
pub(crate) trait Backend: Any + Send + Sync {
    /// The hardware, in a few words.
    fn describe(&self) -> String;

    /// What selection knows of it, if it runs compiled code.
    fn machine(&self) -> Option<&Machine> {
        None
    }

    /// Whether its kernels work on the host's memory.
    fn is_host(&self) -> bool {
        false
    }

    /// Whether it is a GPU in name only, which [`Device::best`](crate::Device::best) passes over.
    fn is_software(&self) -> bool {
        false
    }

    /// Whether it has failed for good, so that opening its name again should give a new device.
    fn is_lost(&self) -> bool {
        false
    }

    /// The `CUstream` on which all its work runs, if it is a CUDA device.
    fn cuda_stream(&self) -> Option<*mut c_void> {
        None
    }

    /// All of its memory, as one allocation that starts at address zero.
    fn address_space(&self) -> Result<&dyn Storage> {
        Err(error!(Invalid, "the view is not valid: its device is not a CUDA device"))
    }

    /// Memory that holds zeros.
    fn allocate(&self, bytes: u64) -> Result<Box<dyn Storage>>;

    /// Picks code for a checked call and runs it. Whatever can be refused is refused before anything is written.
    ///
    /// `temps` is room to work in. A launch on the host's memory has finished when this returns.
    fn launch(&self, call: &Call<'_>, temps: &mut Temps) -> Result<Launch>;

    /// Prepares calls that have each been preloaded, to run many times. `None` if there is nothing to prepare.
    fn plan(&self, _calls: &[Call<'_>]) -> Result<Option<Box<dyn Replay>>> {
        Ok(None)
    }

    /// Waits for all work so far.
    fn sync(&self) -> Result<()> {
        Ok(())
    }
}

/// A plan, as its device runs it.
pub(crate) trait Replay: Send + Sync {
    /// Runs each call in order.
    ///
    /// # Safety
    ///
    /// The device and the calls' buffers are alive, and no other thread uses a buffer in a way that conflicts.
    unsafe fn run(&mut self) -> Result<()>;
}

/// Bytes that are on their way to the host. More may follow those that were ordered.
pub(crate) type Delivery<'a> = Pin<Box<dyn Future<Output = Result<Box<dyn AsRef<[u8]>>>> + Send + 'a>>;

/// An allocation on some device.
pub(crate) trait Storage: Any + Send + Sync {
    /// Where it starts, if the device's memory has addresses.
    fn address(&self) -> Option<u64>;

    /// Copies `data` to `offset`, and changes no other byte.
    ///
    /// # Safety
    ///
    /// The range lies within the allocation, and no other thread uses the allocation.
    unsafe fn upload(&self, offset: u64, data: &[u8]) -> Result<()>;

    /// Waits for earlier launches, and fills `out` from `offset`.
    ///
    /// # Safety
    ///
    /// The range lies within the allocation, and no other thread writes to the allocation.
    unsafe fn download(&self, offset: u64, out: &mut [MaybeUninit<u8>]) -> Result<()>;

    /// Queues a copy of some bytes from a tensor's start, and waits for nothing. `None` if the device cannot do that.
    fn order(&self, _offset: u64, _bytes: u64) -> Option<Delivery<'_>> {
        None
    }
}
