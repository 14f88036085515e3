//! The memory behind tensors and views, with the element type erased.

use std::sync::Arc;

use super::Layout;
use super::turns::Turns;
use crate::device::Storage;
use crate::{Device, Result};

/// An allocation and the device that it belongs to.
pub(crate) struct Buffer {
    pub storage: Box<dyn Storage>,
    pub device: Device,
    address: Option<u64>,
    pub(super) turns: Turns,
}

impl Buffer {
    /// A buffer of zeros.
    pub fn new(device: &Device, bytes: u64) -> Result<Arc<Buffer>> {
        let storage = device.backend().allocate(bytes)?;
        Ok(Arc::new(Buffer { address: storage.address(), storage, device: device.clone(), turns: Turns::new() }))
    }
}

/// What a view looks into.
#[derive(Clone, Copy)]
pub(crate) enum Memory<'a> {
    /// A tensor's buffer. It is counted, so that whatever outlives a launch can keep it.
    Owned(&'a Arc<Buffer>),
    /// The address of a slice of the caller's.
    Borrowed(usize),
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
            Memory::Borrowed(_) => None,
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
