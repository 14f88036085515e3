//! A launch: find the kernel, match an instance, check the arguments, and hand over to the device.
//!
//! After a thread's first launch of a kernel, nothing on this path allocates unless it fails.

mod arg;
mod check;
mod choose;
mod detour;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod fold;
mod guards;
mod matching;
mod print;
mod program;
mod record;
mod selected;
mod status;
mod temps;
mod variant;
mod watch;

use std::cell::Cell;
use std::sync::OnceLock;

pub use arg::Arg;
pub(crate) use arg::Kind;
pub(crate) use detour::Detour;
pub(crate) use print::Printer;
pub use print::printed_by;
pub(crate) use program::Instance;
use program::Program;
pub use record::Launch;
pub(crate) use record::{forget, is_preloading, last, preloading, remember, without_preloading};
pub(crate) use selected::{Selected, select_all};
pub(crate) use status::Reporter;
pub(crate) use temps::Temps;
use tilekiln_bundle::Embedded;
use tilekiln_ir::{Const, ScalarId, Size, TensorId};
pub use variant::with_variant;
pub use watch::{Explanation, explain};

use crate::counters::Event;
use crate::error::error;
use crate::tensor::{Claim, Operand, Turn, settle};
use crate::{Device, Result, plan};

/// The state of one kernel's launches.
#[derive(Default)]
pub struct Launcher {
    program: OnceLock<Result<Program>>,
}

/// The vectors that a thread's launches reuse.
#[derive(Default)]
struct Frame {
    dims: Vec<i64>,
    temps: Temps,
    claims: Vec<Claim>,
}

impl Launcher {
    /// A launcher that has not read its bundle yet.
    pub const fn new() -> Launcher {
        Launcher { program: OnceLock::new() }
    }

    /// Launches the kernel at `path` in its crate.
    ///
    /// # Safety
    ///
    /// `embedded` is a record as `tilekiln-build` makes it: its pointers are valid for good, and its code touches only
    /// what its bundle declares. Every call on one launcher passes the same `embedded` and `path`.
    pub unsafe fn launch(
        &'static self,
        embedded: &'static Embedded,
        path: &'static str,
        args: &[Arg<'_>],
    ) -> Result<()> {
        thread_local!(static FRAME: Cell<Option<Box<Frame>>> = const { Cell::new(None) });
        forget();
        // SAFETY: the caller vouches for the record.
        let program = self.program.get_or_init(|| unsafe { Program::load(embedded, path) });
        let launched = match program {
            Ok(program) => reusing(&FRAME, |frame| launch(program, args, frame)),
            Err(error) => Err(error.clone()),
        };
        launched.map_err(|error| error.in_kernel(path))
    }
}

fn launch(program: &'static Program, args: &[Arg<'_>], frame: &mut Frame) -> Result<()> {
    Event::Check.count();
    let instance = matching::instance(program, args)?;
    let cpu;
    let device = match check::device(instance, args)? {
        Some(device) => device,
        None => {
            cpu = Device::cpu()?;
            &cpu
        }
    };
    match &instance.data.interface.log {
        None => run(instance, device, args, frame),
        Some(log) => print::with_log(log, device, args, |args| run(instance, device, args, frame)),
    }
}

fn run(instance: &'static Instance, device: &Device, args: &[Arg<'_>], frame: &mut Frame) -> Result<()> {
    check::dimensions(instance, args, &mut frame.dims)?;
    check::overlaps(instance, args)?;
    let preload = is_preloading(device);
    let record = !preload && plan::is_recording();
    let variant = variant::asked(instance);
    let call = Call { instance, args, dims: &frame.dims, variant, denied: None, preload: preload || record };
    if record {
        plan::admit(device, &call)?;
    }
    let mut detoured = false;
    let launch = in_turn(&call, &mut frame.claims, || match watch::launch(device, &call, &mut frame.temps, None) {
        Err(refusal) if detour::is_due(&call, &refusal) => {
            detoured = true;
            detour::launch(device, &call, &mut frame.temps, &refusal)
        }
        launched => launched,
    })?;
    if record {
        plan::push(&Call { denied: frame.temps.denied, ..call }, launch, detoured);
    }
    remember(device, launch);
    Ok(())
}

/// Does `work` during a turn on those of a call's tensors that some plan holds. `claims` is empty before and after.
#[inline]
fn in_turn<R>(call: &Call<'_>, claims: &mut Vec<Claim>, work: impl FnOnce() -> R) -> R {
    for arg in call.args {
        if let Kind::Read(operand) | Kind::Write(operand) = &arg.0
            && let Some(buffer) = operand.buffer().filter(|buffer| buffer.is_kept() && !call.preload)
        {
            claims.push((buffer.clone(), matches!(arg.0, Kind::Write(_))));
        }
    }
    if claims.is_empty() {
        return work();
    }
    settle(claims);
    let turn = Turn::take(claims);
    let result = work();
    drop(turn);
    claims.clear();
    result
}

/// Lends `work` the calling thread's `T`, or a new one if the thread is ending and has dropped its own.
pub(crate) fn reusing<T: Default, R>(
    key: &'static std::thread::LocalKey<Cell<Option<Box<T>>>>,
    work: impl FnOnce(&mut T) -> R,
) -> R {
    let mut kept = key.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut kept);
    _ = key.try_with(|cell| cell.set(Some(kept)));
    result
}

/// A launch whose arguments have passed every check that does not depend on the device.
///
/// Its tensors are all on the device that receives it, and those that it writes are exclusively borrowed or a plan's.
pub(crate) struct Call<'a> {
    pub instance: &'static Instance,
    pub args: &'a [Arg<'a>],
    /// The value of each named dimension.
    pub dims: &'a [i64],
    /// The named variant that is asked for, if the instance has it.
    pub variant: Option<&'static str>,
    /// The size from which a workspace is known not to be had. See [`Temps::denied`].
    pub denied: Option<u64>,
    /// Whether to stop once the code is loaded.
    pub preload: bool,
}

impl<'a> Call<'a> {
    /// The argument for a tensor; `None` for a temp.
    pub fn operand(&self, id: TensorId) -> Option<&'a Operand<'a>> {
        self.instance.tensors.get(id.as_u32() as usize).map(|tensor| self.args[tensor.arg].operand())
    }

    pub fn scalar(&self, id: ScalarId) -> Const {
        self.args[self.instance.scalars[id.as_u32() as usize]].value()
    }

    /// What the reference device runs: the number of the body in [`Instance::parsed`], its functions, key and IR.
    #[cfg(feature = "reference")]
    pub fn source(&self) -> (usize, &'static str, u64, &'static str) {
        let data = self.instance.data;
        let asked = data.bodies.iter().enumerate().find(|(_, body)| {
            body.portable
                && body.variant.as_deref() == self.variant
                && check::first_broken(&body.checks, self.dims).is_none()
        });
        asked
            .map_or((data.bodies.len(), "", data.key, &data.ir), |(at, body)| (at, &body.functions, body.key, &body.ir))
    }

    pub fn size(&self, size: &Size) -> Result<i64> {
        match size.eval(self.dims) {
            Some(value) => Ok(value),
            None => Err(error!(Invalid, "{}", check::undefined(&self.instance.data.interface, size, self.dims))),
        }
    }
}
