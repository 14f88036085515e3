//! Telling whoever listens what each launch ran and why: [`explain`], and `tracing` spans.

use std::cell::RefCell;
use std::fmt;

use tracing::field::{Empty, display};
use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};

use super::{Call, Temps};
use crate::{Device, Error, Launch, Result};

/// What a launch ran, and why nothing else did. See [`explain`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// What ran.
    pub launch: Launch,
    /// Each other artifact for the device, with the reason: `("sm_80/thin", "needs M to be at most 8, not 64")`. If the
    /// launch fell back to the CPU, the GPU comes first.
    pub passed_over: Vec<(String, String)>,
}

thread_local!(static EXPLAINED: RefCell<Vec<Vec<Explanation>>> = const { RefCell::new(Vec::new()) });

/// Calls `launches`, and explains each launch that the calling thread makes in it.
///
/// They run as usual. To run none, call [`Device::preload`] within.
///
/// # Errors
///
/// The error that `launches` returns.
///
/// # Examples
///
/// See [launching](mod@crate::kernel#launching).
pub fn explain(launches: impl FnOnce() -> Result<()>) -> Result<Vec<Explanation>> {
    /// Stops the listening even if `launches` panics.
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            EXPLAINED.with_borrow_mut(Vec::pop);
        }
    }
    EXPLAINED.with_borrow_mut(|listeners| listeners.push(Vec::new()));
    let _restore = Restore;
    launches()?;
    Ok(EXPLAINED.with_borrow_mut(|listeners| listeners.last_mut().map(std::mem::take).unwrap_or_default()))
}

fn is_explaining() -> bool {
    EXPLAINED.try_with(|listeners| !listeners.borrow().is_empty()).unwrap_or(false)
}

/// Hands a call to a device. `refusal` is that of a GPU which was tried first.
#[inline]
pub(super) fn launch(
    device: &Device,
    call: &Call<'_>,
    temps: &mut Temps,
    refusal: Option<(&Device, &Error)>,
) -> Result<Launch> {
    let traced = STATIC_MAX_LEVEL >= LevelFilter::DEBUG && LevelFilter::current() >= LevelFilter::DEBUG;
    if traced || is_explaining() { watched(device, call, temps, refusal) } else { device.backend().launch(call, temps) }
}

#[cold]
fn watched(device: &Device, call: &Call<'_>, temps: &mut Temps, refusal: Option<(&Device, &Error)>) -> Result<Launch> {
    let span = tracing::debug_span!(
        target: "tilekiln",
        "launch",
        kernel = call.instance.kernel,
        instance = call.instance.label.as_str(),
        device = device.name(),
        runs = !call.preload,
        artifact = Empty,
        revision = Empty,
        passed_over = Empty,
        error = Empty,
    )
    .entered();
    let launch = device.backend().launch(call, temps).inspect_err(|error| _ = span.record("error", display(error)))?;
    if span.is_disabled() && !is_explaining() {
        return Ok(launch);
    }
    let gpu = refusal.map(|(gpu, error)| (gpu.name().to_owned(), format!("refused it: {error}")));
    let call = Call { denied: temps.denied, ..*call };
    // The launch has happened, so another artifact's unfit temps must not fail it.
    let others = device.backend().machine().and_then(|machine| call.explain(machine).ok()).unwrap_or_default();
    let explanation = Explanation { launch, passed_over: gpu.into_iter().chain(others).collect() };
    span.record("artifact", launch.artifact().as_str());
    span.record("revision", format!("{:016x}", launch.revision).as_str());
    span.record("passed_over", explanation.reasons().join("; ").as_str());
    _ = EXPLAINED
        .try_with(|listeners| listeners.borrow_mut().iter_mut().for_each(|seen| seen.push(explanation.clone())));
    Ok(launch)
}

impl Explanation {
    fn reasons(&self) -> Vec<String> {
        self.passed_over.iter().map(|(name, reason)| format!("{name} {reason}")).collect()
    }
}

/// The launch, then an indented line for each reason.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.launch)?;
        self.reasons().iter().try_for_each(|reason| write!(f, "\n  {reason}"))
    }
}
