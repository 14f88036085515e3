//! The plan that a thread is recording, and what the thread may not do meanwhile.
//!
//! Only launches are recorded. Anything else that would seem to be, or would see a recorded launch's effect, is refused.

use std::cell::RefCell;
use std::mem::take;
use std::sync::Arc;

use super::Node;
use crate::error::error;
use crate::launch::{self, Call, Printer};
use crate::tensor::Buffer;
use crate::{Device, Launch, Result};

struct Recording {
    device: Device,
    nodes: Vec<(Node, Launch)>,
    printers: Vec<Printer>,
}

/// Each launch, and the logs of those that print.
type Recorded = (Vec<(Node, Launch)>, Vec<Printer>);

thread_local! {
    /// The innermost comes last, and takes the launches.
    static RECORDINGS: RefCell<Vec<Recording>> = const { RefCell::new(Vec::new()) };
}

/// The launches that `launches` makes.
pub(super) fn record(device: &Device, launches: impl FnOnce() -> Result<()>) -> Result<Recorded> {
    /// Ends the recording even if `launches` panics.
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            RECORDINGS.with_borrow_mut(Vec::pop);
        }
    }
    let recording = Recording { device: device.clone(), nodes: Vec::new(), printers: Vec::new() };
    RECORDINGS.with_borrow_mut(|recordings| recordings.push(recording));
    let _restore = Restore;
    launch::without_preloading(launches)?;
    Ok(innermost(|recording| (take(&mut recording.nodes), take(&mut recording.printers))))
}

fn innermost<R>(work: impl FnOnce(&mut Recording) -> R) -> R {
    RECORDINGS.with_borrow_mut(|recordings| work(recordings.last_mut().expect("a plan is being recorded")))
}

#[inline]
pub(crate) fn is_recording() -> bool {
    RECORDINGS.try_with(|recordings| !recordings.borrow().is_empty()).unwrap_or(false)
}

/// Whether a call on `device` can be part of the plan.
pub(crate) fn admit(device: &Device, call: &Call<'_>) -> Result<()> {
    if let Some(tensor) = call.instance.tensors.iter().find(|tensor| call.args[tensor.arg].operand().buffer().is_none())
    {
        let name = &tensor.data.name;
        let what = if device.backend().is_host() { "a borrowed slice" } else { "a view of a caller's pointer" };
        return Err(error!(Invalid, "`{name}` is {what}, which a plan cannot keep: copy it to a tensor"));
    }
    innermost(|recording| {
        if recording.device == *device {
            return Ok(());
        }
        let (here, there) = (device.name(), recording.device.name());
        let which = if here == there { "another device named " } else { "" };
        Err(error!(Invalid, "its tensors are on {here}, but the plan is recorded on {which}{there}"))
    })
}

/// Adds an admitted call, which the device has checked.
pub(crate) fn push(call: &Call<'_>, launch: Launch, detoured: bool) {
    innermost(|recording| recording.nodes.push((Node::new(call, detoured), launch)));
}

/// Keeps the log of the call that was just added, for the plan to print after each run.
pub(crate) fn keep_printer(printer: Printer) {
    innermost(|recording| recording.printers.push(printer));
}

/// A copy happens at once, so it must not seem to follow a recorded launch that it conflicts with.
pub(crate) fn check_copy(buffer: &Arc<Buffer>, write: bool) -> Result<()> {
    let conflicts = |recording: &Recording| {
        let mut claims = recording.nodes.iter().flat_map(|(node, _)| node.claims());
        claims.any(|(claimed, written)| Arc::ptr_eq(&claimed, buffer) && (write || written))
    };
    if !RECORDINGS.try_with(|recordings| recordings.borrow().iter().any(conflicts)).unwrap_or(false) {
        return Ok(());
    }
    let (verb, usage) = if write { ("write to", "uses") } else { ("read", "writes") };
    Err(error!(
        Invalid,
        "cannot {verb} a tensor that the plan {usage} while it is recorded: a plan holds only launches"
    ))
}
