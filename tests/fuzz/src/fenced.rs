//! Memory that ends at a page which cannot be touched, so that reading past a tensor is a crash.

use std::ptr;

/// A multiple of the size of a page on every machine.
const PAGE: usize = 1 << 16;

pub struct Fenced {
    mapping: *mut u8,
    /// The bytes before the fence, of which the last `length` are in use.
    open: usize,
    length: usize,
}

impl Fenced {
    pub fn new(bytes: &[u8]) -> Fenced {
        let (open, length) = (bytes.len().next_multiple_of(PAGE), bytes.len());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping disturbs nothing, and both the opened part and the copy lie within it.
        unsafe {
            let mapping = libc::mmap(ptr::null_mut(), open + PAGE, libc::PROT_NONE, flags, -1, 0);
            assert!(
                mapping != libc::MAP_FAILED && libc::mprotect(mapping, open, libc::PROT_READ | libc::PROT_WRITE) == 0
            );
            let mapping = mapping.cast::<u8>();
            mapping.add(open - length).copy_from(bytes.as_ptr(), length);
            Fenced { mapping, open, length }
        }
    }

    /// # Safety
    ///
    /// The bytes are a whole number of valid values of `T`, whose size is its alignment.
    pub unsafe fn elements<T>(&mut self) -> &mut [T] {
        // SAFETY: the bytes end at a page's edge, so they start at a multiple of the size of `T`.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.mapping.add(self.open - self.length).cast(),
                self.length / size_of::<T>(),
            )
        }
    }

    pub fn contents(&mut self) -> Vec<u8> {
        // SAFETY: any byte is a `u8`.
        unsafe { self.elements() }.to_vec()
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.mapping.cast(), self.open + PAGE) };
    }
}
