//! Aligned, zeroed memory on the host.

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use crate::Result;
use crate::counters::Event;
use crate::device::Storage;
use crate::error::error;

/// The size of a cache line, and the least alignment of a block.
pub(crate) const LINE: usize = 64;

/// Blocks of this size and over start at a multiple of it, so that huge pages can back them.
const HUGE_PAGE: usize = 2 << 20;

/// An allocation that starts as zeros.
pub(crate) struct Block {
    start: NonNull<u8>,
    bytes: usize,
    origin: Origin,
}

enum Origin {
    Heap(Layout),
    /// A mapping, which is longer than the block so that it holds an aligned start.
    #[cfg(target_os = "linux")]
    Mapped(*mut libc::c_void, usize),
}

// SAFETY: a block owns its memory, and gives out only raw pointers to it.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    pub fn new(bytes: u64, alignment: usize) -> Result<Block> {
        Event::Allocation.count();
        let padded = usize::try_from(bytes).ok().and_then(|bytes| bytes.max(1).checked_next_multiple_of(LINE));
        let block = padded.and_then(|bytes| if bytes < HUGE_PAGE { heap(bytes, alignment) } else { huge(bytes) });
        block.ok_or_else(|| error!(OutOfMemory, "the host is out of memory for {bytes} bytes"))
    }

    /// The start of the block in `kept`, which is first replaced if it has fewer than `bytes`.
    ///
    /// A large one takes a whole huge page. Small pages would scatter it unevenly over the level-2 cache's sets.
    pub fn reuse(kept: &mut Option<Block>, bytes: u64, alignment: usize) -> Result<*mut u8> {
        match kept {
            Some(block) if block.bytes as u64 >= bytes => Ok(block.start.as_ptr()),
            _ => {
                *kept = None;
                let bytes = if bytes >= HUGE_PAGE as u64 / 16 { bytes.max(HUGE_PAGE as u64) } else { bytes };
                Ok(kept.insert(Block::new(bytes, alignment)?).start.as_ptr())
            }
        }
    }
}

fn heap(bytes: usize, alignment: usize) -> Option<Block> {
    let layout = Layout::from_size_align(bytes, alignment).ok()?;
    // SAFETY: the size is not zero.
    let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
    Some(Block { start, bytes, origin: Origin::Heap(layout) })
}

/// A mapping rather than the heap, because an aligned heap block is zeroed by touching it before any advice is given.
#[cfg(target_os = "linux")]
fn huge(bytes: usize) -> Option<Block> {
    let length = bytes.checked_add(HUGE_PAGE)?;
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping disturbs nothing, and the advised range lies within it.
    unsafe {
        let base = libc::mmap(ptr::null_mut(), length, access, flags, -1, 0);
        if base == libc::MAP_FAILED {
            return None;
        }
        let start = base.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
        // A kernel without huge pages refuses the advice, and the memory works all the same.
        libc::madvise(start, bytes, libc::MADV_HUGEPAGE);
        Some(Block { start: NonNull::new(start.cast())?, bytes, origin: Origin::Mapped(base, length) })
    }
}

#[cfg(not(target_os = "linux"))]
fn huge(bytes: usize) -> Option<Block> {
    heap(bytes, HUGE_PAGE)
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the memory goes back to where it came from, once.
        unsafe {
            match self.origin {
                Origin::Heap(layout) => alloc::dealloc(self.start.as_ptr(), layout),
                #[cfg(target_os = "linux")]
                Origin::Mapped(base, length) => _ = libc::munmap(base, length),
            }
        }
    }
}

impl Storage for Block {
    fn address(&self) -> Option<u64> {
        Some(self.start.as_ptr().expose_provenance() as u64)
    }

    unsafe fn upload(&self, offset: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { ptr::copy(data.as_ptr(), self.start.as_ptr().add(offset as usize), data.len()) };
        Ok(())
    }

    unsafe fn download(&self, offset: u64, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { ptr::copy(self.start.as_ptr().add(offset as usize), out.as_mut_ptr().cast(), out.len()) };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_zeroed() {
        for (bytes, alignment) in [(0, LINE), (1, LINE), (4097, LINE), (2 << 20, HUGE_PAGE), (5_000_001, HUGE_PAGE)] {
            let block = Block::new(bytes, LINE).unwrap();
            assert_eq!(block.start.addr().get() % alignment, 0, "{bytes} bytes");
            // SAFETY: the block has at least this many bytes.
            let contents = unsafe { std::slice::from_raw_parts(block.start.as_ptr(), bytes as usize) };
            assert_eq!(contents, vec![0; bytes as usize]);
        }
    }
}
