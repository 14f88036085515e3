//! Plans: launches that are checked and selected once, and replayed many times.

mod node;
mod recording;

use std::fmt;

use node::Node;
pub(crate) use recording::{admit, check_copy, is_recording, keep_printer, push};

use crate::device::Replay;
use crate::error::error;
use crate::launch::{self, Call, Detour, Printer};
use crate::tensor::{Claim, Turn, settle};
use crate::{Device, Launch, Result};

/// The launches that [`Device::record`] saw, ready to run again and again.
///
/// A plan borrows nothing, and keeps its tensors' memory alive. A run takes turns with every other use of those
/// tensors, on any thread.
pub struct Plan {
    // This goes first, because it points into the nodes' buffers and the device's code. There is more than one
    // only if some launch falls back to the CPU.
    steps: Vec<Box<dyn Replay>>,
    _nodes: Vec<Node>,
    claims: Vec<Claim>,
    launches: Vec<Launch>,
    printers: Vec<Printer>,
    device: Device,
}

impl Plan {
    pub(crate) fn record(device: &Device, launches: impl FnOnce() -> Result<()>) -> Result<Plan> {
        let (recorded, printers) = recording::record(device, launches)?;
        let (nodes, launches): (Vec<Node>, _) = recorded.into_iter().unzip();
        let mut claims = nodes.iter().flat_map(Node::claims).collect();
        settle(&mut claims);
        let runs = nodes.chunk_by(|a, b| !a.detoured && !b.detoured).chain(nodes.is_empty().then_some(&[][..]));
        let steps = runs.map(|nodes| replay(device, nodes)).collect::<Result<_>>();
        Ok(Plan {
            steps: steps.map_err(|error| error.within("a plan"))?,
            _nodes: nodes,
            claims,
            launches,
            printers,
            device: device.clone(),
        })
    }

    /// Runs the launches in order, on what their tensors hold now.
    ///
    /// Like a launch, a run is queued on a GPU, unless a kernel in it prints, or has an `assert!` or a `while`. If one
    /// of those fails, the error names the first, and whatever the plan writes is unspecified.
    ///
    /// # Errors
    ///
    /// [`Assertion`](crate::ErrorKind::Assertion) if a kernel's `assert!` fails, [`Invalid`](crate::ErrorKind::Invalid)
    /// while the thread records another plan, and [`DeviceLost`](crate::ErrorKind::DeviceLost) or
    /// [`Driver`](crate::ErrorKind::Driver) if the device fails.
    ///
    /// # Examples
    ///
    /// See [launching](mod@crate::kernel#launching).
    pub fn run(&mut self) -> Result<()> {
        launch::forget();
        if launch::is_preloading(&self.device) {
            return Ok(());
        }
        if is_recording() {
            return Err(error!(
                Invalid,
                "a plan cannot run while another is recorded: make its launches there instead"
            ));
        }
        let (device, launches) = (self.device.name(), self.launches.len());
        let _span = tracing::debug_span!(target: "tilekiln", "plan", device, launches).entered();
        let turn = Turn::take(&self.claims);
        // SAFETY: the nodes keep the buffers alive, and this is the plan's turn on them.
        let ran = self.steps.iter_mut().try_for_each(|step| unsafe { step.run() });
        drop(turn);
        ran.and(self.printers.iter_mut().try_for_each(Printer::drain))?;
        if let Some(&last) = self.launches.last() {
            launch::remember(&self.device, last);
        }
        Ok(())
    }

    /// The code that each of its launches runs.
    pub fn launches(&self) -> &[Launch] {
        &self.launches
    }
}

fn replay(device: &Device, nodes: &[Node]) -> Result<Box<dyn Replay>> {
    let args: Vec<_> = nodes.iter().map(Node::args).collect();
    let calls: Vec<Call<'_>> = nodes.iter().zip(&args).map(|(node, args)| node.call(args)).collect();
    if nodes.first().is_some_and(|node| node.detoured) {
        return Detour::plan(&calls[0]);
    }
    let prepared = device.backend().plan(&calls)?;
    Ok(prepared.unwrap_or_else(|| Box::new(Relaunch { nodes: nodes.to_vec(), device: device.clone() })))
}

/// The plan of a device that has nothing to prepare: each call again, unchecked.
struct Relaunch {
    nodes: Vec<Node>,
    device: Device,
}

impl Replay for Relaunch {
    unsafe fn run(&mut self) -> Result<()> {
        self.nodes.iter().try_for_each(|node| {
            let args = node.args();
            let call = node.call(&args);
            let launched = self.device.backend().launch(&call, &mut Default::default());
            launched.map(drop).map_err(|error| error.in_kernel(call.instance.kernel))
        })
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan of {} launches on {}", self.launches.len(), self.device.name())
    }
}
