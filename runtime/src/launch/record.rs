//! What a thread remembers of its launches. Being per thread, it costs no lock and cannot describe another's launch.

use std::cell::{Cell, RefCell};
use std::fmt;

use crate::Device;

/// Which code a launch ran, from [`Device::last_launch`].
///
/// The names of generated variants, the grids and the revision are the compiler's choices, and change between releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel's path in its crate: `kernels::matmul`.
    pub kernel: &'static str,
    /// The values of its listed names: `T = f32, D = 64`. Empty if it lists none.
    pub instance: &'static str,
    /// The rung: `x86-64-v3`, `sm_80`. On the reference device, `interpreter`.
    pub arch: &'static str,
    /// Which of that rung's artifacts: `main`, `thin`, `any`.
    pub variant: &'static str,
    /// The user's bodies that stood in for kernels' own, joined by `+`. Empty if none did.
    pub body: &'static str,
    /// The tile sizes that the tuning file gave: `m=64,n=32`. Empty if it gave none.
    pub tiles: &'static str,
    /// A hash of the code that ran.
    pub revision: u64,
    /// The number of grids, after fusion.
    pub grids: usize,
    /// The size of the intermediates that reached memory. Of those that share memory, only the largest counts.
    pub temp_bytes: u64,
}

thread_local! {
    static LAST: Cell<Option<(u64, Launch)>> = const { Cell::new(None) };
    static PRELOADING: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn forget() {
    LAST.set(None);
}

pub(crate) fn remember(device: &Device, launch: Launch) {
    LAST.set(Some((device.id(), launch)));
}

pub(crate) fn last(device: &Device) -> Option<Launch> {
    LAST.get().filter(|(id, _)| *id == device.id()).map(|(_, launch)| launch)
}

pub(crate) fn is_preloading(device: &Device) -> bool {
    PRELOADING.try_with(|devices| devices.borrow().contains(&device.id())).unwrap_or(false)
}

pub(crate) fn preloading<R>(device: &Device, launches: impl FnOnce() -> R) -> R {
    /// Ends the preloading even if `launches` panics.
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            PRELOADING.with_borrow_mut(Vec::pop);
        }
    }
    PRELOADING.with_borrow_mut(|devices| devices.push(device.id()));
    let _restore = Restore;
    launches()
}

/// Suspends all preloading during `launches`.
pub(crate) fn without_preloading<R>(launches: impl FnOnce() -> R) -> R {
    struct Restore(Vec<u64>);
    impl Drop for Restore {
        fn drop(&mut self) {
            PRELOADING.set(std::mem::take(&mut self.0));
        }
    }
    let _restore = Restore(PRELOADING.take());
    launches()
}

impl Launch {
    /// The artifact's name in messages: `sm_80/main`, or with a body and tile sizes `sm_80/split/main(m=64)`.
    pub fn artifact(&self) -> String {
        tilekiln_bundle::artifact_name(self.arch, self.body, self.variant, self.tiles)
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Launch { kernel, instance, revision, grids, temp_bytes, .. } = *self;
        f.write_str(kernel)?;
        if !instance.is_empty() {
            write!(f, "<{instance}>")?;
        }
        let plural = if grids == 1 { "" } else { "s" };
        let artifact = self.artifact();
        write!(f, " as {artifact}: {grids} grid{plural}, {temp_bytes} bytes of temps, revision {revision:016x}")
    }
}
