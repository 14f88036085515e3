//! The named variant that a thread asks for.

use std::cell::Cell;

use super::Instance;

thread_local!(static ASKED: Cell<Option<*const str>> = const { Cell::new(None) });

/// Asks for the variant `name` in each launch that the calling thread makes during `launches`.
///
/// A kernel that has no body of that name, or none that can take the launch, runs as it otherwise would. A plan keeps
/// what was asked for when it was recorded.
///
/// # Examples
///
/// See [`kernel`](macro@crate::kernel::kernel#examples).
pub fn with_variant<R>(name: &str, launches: impl FnOnce() -> R) -> R {
    /// Takes the name back even if `launches` panics.
    struct Restore(Option<*const str>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ASKED.set(self.0);
        }
    }
    let _restore = Restore(ASKED.replace(Some(name)));
    launches()
}

/// The variant that is asked for, if the instance has one of that name.
#[inline]
pub(super) fn asked(instance: &'static Instance) -> Option<&'static str> {
    // SAFETY: the name is set only while `with_variant` borrows it, further up this thread's stack.
    let name = unsafe { &*ASKED.get()? };
    instance.data.bodies.iter().filter_map(|body| body.variant.as_deref()).find(|variant| *variant == name)
}
