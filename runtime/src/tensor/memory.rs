//! The memory behind tensors and views, with the element type erased.

use std::sync::Arc;

use super::Layout;
use super::turns::Turns;
use crate::device::Storage;
use crate::error::error;
use crate::{Device, Result};

/// An allocation and the device that it belongs to.
pub(crate) struct Buffer {
    pub storage: Box<dyn Storage>,
    pub device: Device,
    address: Option<u64>,
    /// Whether nothing may write to it, because it holds an owner's bytes.
    read_only: bool,
    pub(super) turns: Turns,
}

impl Buffer {
    /// A buffer of zeros.
    pub fn new(device: &Device, bytes: u64) -> Result<Arc<Buffer>> {
        Ok(Buffer::over(device, device.backend().allocate(bytes)?, false))
    }

    /// The buffer of some memory that `device` can use.
    pub fn over(device: &Device, storage: Box<dyn Storage>, read_only: bool) -> Arc<Buffer> {
        let (address, device) = (storage.address(), device.clone());
        Arc::new(Buffer { storage, device, address, read_only, turns: Turns::new() })
    }
}

/// What a view looks into.
#[derive(Clone, Copy)]
#[cfg_attr(target_family = "wasm", allow(dead_code, reason = "a browser has no CUDA, whatever the features"))]
pub(crate) enum Memory<'a> {
    /// A tensor's buffer. It is counted, so that whatever outlives a launch can keep it.
    Owned(&'a Arc<Buffer>),
    /// The address of an array of the caller's, on the host. What lies between its elements may be another thread's.
    Borrowed(usize),
    /// The caller's memory on a GPU. The layout's offset counts from address zero.
    #[cfg(feature = "cuda")]
    Foreign(&'a Device),
    /// No memory, for this reason. Every use is an error.
    #[cfg(feature = "cuda")]
    Refused(&'static &'static str),
}

/// A tensor or a view, as a launch or a copy sees it. The layout stays within the memory, which lives for `'a`.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub(crate) memory: Memory<'a>,
    pub(crate) layout: &'a Layout,
}

impl<'a> Operand<'a> {
    /// Its buffer, unless it is borrowed.
    pub(crate) fn buffer(&self) -> Option<&'a Arc<Buffer>> {
        match self.memory {
            Memory::Owned(buffer) => Some(buffer),
            _ => None,
        }
    }

    /// Its device, unless it is borrowed from the host. Its memory may be used only if this succeeds.
    #[inline]
    pub(crate) fn device(&self) -> Result<Option<&'a Device>> {
        match self.memory {
            Memory::Owned(buffer) => Ok(Some(&buffer.device)),
            Memory::Borrowed(_) => Ok(None),
            #[cfg(feature = "cuda")]
            Memory::Foreign(device) => device.backend().address_space().map(|_| Some(device)),
            #[cfg(feature = "cuda")]
            Memory::Refused(why) => Err(error!(Invalid, "the view is not valid: {why}")),
        }
    }

    /// What copies go through, and its device, if the host cannot reach the memory directly.
    pub(super) fn remote(&self) -> Result<Option<(&'a dyn Storage, &'a Device)>> {
        let Some(device) = self.device()?.filter(|device| !device.backend().is_host()) else { return Ok(None) };
        let storage = self.buffer().map_or_else(|| device.backend().address_space(), |buffer| Ok(&*buffer.storage))?;
        Ok(Some((storage, device)))
    }

    /// Fails if nothing may write to it.
    #[inline]
    pub(crate) fn check_writable(&self) -> Result<()> {
        match self.memory {
            Memory::Owned(buffer) if buffer.read_only => {
                Err(error!(Invalid, "a tensor from `from_owner` is read-only: write to a copy, which `to` makes"))
            }
            _ => Ok(()),
        }
    }

    /// Where its first element is: an address, or, on a device without them, an offset in its buffer.
    pub(crate) fn address(&self) -> u64 {
        self.base().unwrap_or(0) + self.layout.offset_bytes()
    }

    /// Whether its extent in memory meets that of another operand on the same device.
    pub(crate) fn overlaps(&self, other: &Operand<'_>) -> bool {
        let (start, other_start) = (self.address(), other.address());
        let end = (start + self.layout.reach_bytes()).min(other_start + other.layout.reach_bytes());
        start.max(other_start) < end
            && (self.base().is_some() || self.buffer().map(Arc::as_ptr) == other.buffer().map(Arc::as_ptr))
    }

    fn base(&self) -> Option<u64> {
        match self.memory {
            Memory::Owned(buffer) => buffer.address,
            Memory::Borrowed(address) => Some(address as u64),
            #[cfg(feature = "cuda")]
            Memory::Foreign(_) | Memory::Refused(_) => Some(0),
        }
    }
}

/// Safe code cannot make such arguments, so no launch can test this.
#[test]
fn operands_overlap_where_their_bytes_meet() {
    let [four, none] = [4, 0].map(|length| Layout::dense(tilekiln_ir::DType::F32, &[length]).unwrap());
    let at = |address, layout| Operand { memory: Memory::Borrowed(address), layout };
    let meets = |address, layout| at(100, &four).overlaps(&at(address, layout));
    assert_eq!([84, 88, 100, 112, 116].map(|address| meets(address, &four)), [false, true, true, true, false]);
    assert!(!meets(104, &none));
}
