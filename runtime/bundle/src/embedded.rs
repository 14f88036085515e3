//! How a bundle and its CPU code lie in a program.

/// Runs tasks `first..last` of a grid, and returns the status: 0, or one more than the failed assertion's number.
///
/// `words` points to the grid's words. `scratch` is aligned to 64 bytes and initialised, and no other thread uses it.
pub type CpuEntry = unsafe extern "C" fn(words: *const u64, scratch: *mut u8, first: u64, last: u64) -> u32;

/// The record that build.rs links into a program under a symbol that the launcher names.
#[derive(Debug)]
#[repr(C)]
pub struct Embedded {
    /// The encoded bundle.
    pub bytes: *const u8,
    /// Its length.
    pub length: usize,
    /// A function for each of [`Bundle::symbols`](crate::Bundle::symbols).
    pub entries: *const CpuEntry,
    /// Their number.
    pub count: usize,
}
