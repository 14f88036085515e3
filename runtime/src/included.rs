//! How a bundle lies in a module for a browser, where the launcher includes its file and nothing is linked.

use std::ops::Deref;

use tilekiln_bundle::Embedded;

/// The record of a bundle that has no CPU code.
pub struct Included(Embedded);

// SAFETY: it points only to constant bytes.
unsafe impl Sync for Included {}

impl Included {
    /// Takes the bytes of a bundle.
    pub const fn new(bundle: &'static [u8]) -> Included {
        Included(Embedded { bytes: bundle.as_ptr(), length: bundle.len(), entries: std::ptr::dangling(), count: 0 })
    }
}

impl Deref for Included {
    type Target = Embedded;

    fn deref(&self) -> &Embedded {
        &self.0
    }
}
