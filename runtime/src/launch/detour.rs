//! Running a call on the CPU, on copies of its tensors, because the GPU that `Device::best` picked cannot.

use std::mem::MaybeUninit;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tracing::subscriber::NoSubscriber;

use super::{Arg, Call, Kind, Temps, watch};
use crate::device::Replay;
use crate::tensor::{Buffer, Layout, Memory, Operand};
use crate::{Device, Error, ErrorKind, Launch, Result};

/// Room on the host for each of a call's tensors.
pub(crate) struct Detour {
    cpu: Device,
    mirrors: Vec<Mirror>,
}

/// Everything from a view's first element to its furthest, with the same strides.
struct Mirror {
    remote: Arc<Buffer>,
    offset: u64,
    host: Arc<Buffer>,
    layout: Layout,
    write: bool,
}

/// Whether a device's refusal of a call sends it to the CPU.
pub(super) fn is_due(call: &Call<'_>, refusal: &Error) -> bool {
    let mut buffers = call.instance.tensors.iter().map(|tensor| call.args[tensor.arg].operand().buffer());
    refusal.kind() == ErrorKind::Unsupported && buffers.all(|buffer| buffer.is_some_and(|b| b.device.falls_back()))
}

#[cold]
pub(super) fn launch(gpu: &Device, call: &Call<'_>, temps: &mut Temps, refusal: &Error) -> Result<Launch> {
    let attempt = |temps: &mut Temps| {
        let detour = Detour::new(call)?;
        let args = detour.args(call);
        let mut run = || watch::launch(&detour.cpu, &Call { args: &args, ..*call }, temps, Some((gpu, refusal)));
        // SAFETY: a call's tensors are its own to use.
        if call.preload { run() } else { unsafe { detour.around(run) } }
    };
    let launch = attempt(temps).map_err(|error| match error.kind() {
        ErrorKind::Assertion => error,
        _ => error.within(format_args!("on {}, {refusal}; on the CPU", gpu.name())),
    })?;
    if !call.instance.has_detoured.swap(true, Ordering::Relaxed) {
        let (kernel, device) = (call.instance.kernel, gpu.name());
        let message = format!("kernel `{kernel}` runs on the CPU, with copies, because on {device} {refusal}");
        // Such a slowdown must not pass unseen in a program that has no subscriber.
        if tracing::dispatcher::get_default(tracing::Dispatch::is::<NoSubscriber>) {
            use std::io::Write;
            _ = writeln!(std::io::stderr(), "tilekiln: {message}");
        }
        tracing::warn!(target: "tilekiln", kernel, device, "{message}");
    }
    Ok(launch)
}

impl Detour {
    fn new(call: &Call<'_>) -> Result<Detour> {
        let (cpu, mut mirrors) = (Device::cpu()?, Vec::new());
        for arg in call.args {
            let (Kind::Read(operand) | Kind::Write(operand)) = &arg.0 else { continue };
            mirrors.push(Mirror {
                remote: Arc::clone(operand.buffer().expect("a GPU's call has no borrowed memory")),
                offset: operand.layout.offset_bytes(),
                host: Buffer::new(&cpu, operand.layout.reach_bytes())?,
                layout: operand.layout.at_start(),
                write: matches!(arg.0, Kind::Write(_)),
            });
        }
        Ok(Detour { cpu, mirrors })
    }

    /// The step of a plan that runs a call in this way.
    pub fn plan(call: &Call<'_>) -> Result<Box<dyn Replay>> {
        let detour = Detour::new(call)?;
        let replay = detour.cpu.backend().plan(&[Call { args: &detour.args(call), ..*call }])?;
        Ok(Box::new(Planned(replay.expect("the CPU prepares its plans"), detour)))
    }

    fn args(&self, call: &Call<'_>) -> Vec<Arg<'_>> {
        let mut mirrors = self.mirrors.iter();
        let mut next = || {
            let mirror = mirrors.next().expect("each tensor has a mirror");
            Operand { memory: Memory::Owned(&mirror.host), layout: &mirror.layout }
        };
        let kinds = call.args.iter().map(|arg| match arg.0 {
            Kind::Read(_) => Kind::Read(next()),
            Kind::Write(_) => Kind::Write(next()),
            Kind::Scalar(value) => Kind::Scalar(value),
        });
        kinds.map(Arg).collect()
    }

    /// Copies every tensor to the host, does `work`, and copies back those that are written to. That happens after a
    /// failed assertion too, for the lines that were printed before it.
    ///
    /// # Safety
    ///
    /// No other thread uses the call's buffers in a way that conflicts, nor the mirrors at all.
    unsafe fn around<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let filled = self.mirrors.iter().filter(|mirror| mirror.layout.count() > 0);
        for mirror in filled.clone() {
            let (start, bytes) = mirror.range();
            // SAFETY: the range is the mirror's allocation, and the view's layout lies within its buffer.
            unsafe {
                let room = slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>(), bytes);
                mirror.remote.storage.download(mirror.offset, room)?;
            }
        }
        let result = match work() {
            Err(error) if error.kind() != ErrorKind::Assertion => return Err(error),
            result => result,
        };
        for mirror in filled.filter(|mirror| mirror.write) {
            let (start, bytes) = mirror.range();
            // SAFETY: as above. The bytes between strided elements go back as they came.
            unsafe { mirror.remote.storage.upload(mirror.offset, slice::from_raw_parts(start, bytes))? };
        }
        result
    }
}

impl Mirror {
    fn range(&self) -> (*mut u8, usize) {
        let operand = Operand { memory: Memory::Owned(&self.host), layout: &self.layout };
        (operand.address() as *mut u8, self.layout.reach_bytes() as usize)
    }
}

struct Planned(Box<dyn Replay>, Detour);

impl Replay for Planned {
    unsafe fn run(&mut self) -> Result<()> {
        // SAFETY: the caller vouches for the call's buffers, and the mirrors are this step's.
        unsafe { self.1.around(|| self.0.run()) }
    }
}
