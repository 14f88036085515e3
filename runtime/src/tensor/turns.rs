//! Taking turns on a buffer that a plan holds.
//!
//! A plan borrows nothing, so borrowing cannot keep its runs apart from a tensor's other uses. Each buffer therefore
//! has a readers-writer lock. A run takes it, and so does every launch and copy while some plan holds the buffer.
//!
//! Otherwise the lock is skipped, which is sound because a plan takes hold during a launch that borrows the tensor. If
//! the plan will write, that borrow is exclusive, so no use is under way and every later one sees the count. If the
//! plan will read, only reads can be under way, and every later write sees the count.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::RawRwLock;
use parking_lot::lock_api::RawRwLock as _;

use super::Buffer;

/// A buffer's part in this.
pub(crate) struct Turns {
    /// The number of [`Kept`] that refer to it.
    keepers: AtomicUsize,
    lock: RawRwLock,
}

impl Turns {
    pub fn new() -> Turns {
        Turns { keepers: AtomicUsize::new(0), lock: RawRwLock::INIT }
    }

    fn take(&self, write: bool) {
        if write { self.lock.lock_exclusive() } else { self.lock.lock_shared() }
    }

    /// # Safety
    ///
    /// The caller has taken a turn of this kind.
    unsafe fn end(&self, write: bool) {
        // SAFETY: the caller holds the lock.
        unsafe { if write { self.lock.unlock_exclusive() } else { self.lock.unlock_shared() } }
    }
}

impl Buffer {
    /// Whether a plan holds it. If not, the runs of those that did have ended.
    #[inline]
    pub fn is_kept(&self) -> bool {
        self.turns.keepers.load(Ordering::Acquire) > 0
    }
}

/// A buffer that a plan holds. It is made while the tensor is borrowed as the plan will use it.
pub(crate) struct Kept(Arc<Buffer>);

impl Kept {
    pub fn new(buffer: &Arc<Buffer>) -> Kept {
        buffer.turns.keepers.fetch_add(1, Ordering::Relaxed);
        Kept(Arc::clone(buffer))
    }

    pub fn buffer(&self) -> &Arc<Buffer> {
        &self.0
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.0.turns.keepers.fetch_sub(1, Ordering::Release);
    }
}

/// A buffer, and whether it is written to.
pub(crate) type Claim = (Arc<Buffer>, bool);

/// Leaves one claim for each buffer, in the order of their addresses. With one order for all, turns cannot deadlock.
pub(crate) fn settle(claims: &mut Vec<Claim>) {
    claims.sort_unstable_by_key(|(buffer, write)| (Arc::as_ptr(buffer), !write));
    claims.dedup_by_key(|(buffer, _)| Arc::as_ptr(buffer));
}

/// A turn on some buffers, until it is dropped. A thread has at most one.
pub(crate) struct Turn<'a>(&'a [Claim]);

impl<'a> Turn<'a> {
    /// Waits for each of some settled claims.
    #[inline]
    pub fn take(claims: &'a [Claim]) -> Turn<'a> {
        claims.iter().for_each(|(buffer, write)| buffer.turns.take(*write));
        Turn(claims)
    }
}

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `take` took each.
        self.0.iter().for_each(|(buffer, write)| unsafe { buffer.turns.end(*write) });
    }
}
