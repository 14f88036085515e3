//! A launch: find the kernel, match an instance, check the arguments, and hand over to the device.
//!
//! After a thread's first launch of a kernel, nothing on this path allocates unless it fails.

mod arg;
mod check;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod fold;
mod matching;
mod program;
mod record;
mod select;

use std::cell::Cell;
use std::sync::OnceLock;

pub use arg::Arg;
pub(crate) use program::Instance;
use program::Program;
pub use record::Launch;
pub(crate) use record::{last, preloading};
pub(crate) use select::{Selected, Temps};
use tilekiln_bundle::Embedded;
use tilekiln_ir::{Const, ScalarId, Size, TensorId};

use crate::error::error;
use crate::tensor::Operand;
use crate::{Device, Result};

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
        record::clear();
        // SAFETY: the caller vouches for the record.
        let program = self.program.get_or_init(|| unsafe { Program::load(embedded, path) });
        let launched = match program {
            Ok(program) => reusing(&FRAME, |frame| launch(program, args, frame)),
            Err(error) => Err(error.clone()),
        };
        launched.map_err(|error| error.within(format_args!("kernel `{path}`")))
    }
}

fn launch(program: &'static Program, args: &[Arg<'_>], frame: &mut Frame) -> Result<()> {
    let instance = matching::instance(program, args)?;
    let cpu;
    let device = match check::device(instance, args)? {
        Some(device) => device,
        None => {
            cpu = Device::cpu()?;
            &cpu
        }
    };
    check::dimensions(instance, args, &mut frame.dims)?;
    check::overlaps(instance, args)?;
    let call = Call { instance, args, dims: &frame.dims, preload: record::is_preloading(device) };
    let launch = device.backend().launch(&call, &mut frame.temps)?;
    record::set(device, launch);
    Ok(())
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
/// Its tensors are all on the device that receives it, and those that it writes are exclusively borrowed.
pub(crate) struct Call<'a> {
    pub instance: &'static Instance,
    args: &'a [Arg<'a>],
    /// The value of each named dimension.
    pub dims: &'a [i64],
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

    pub fn size(&self, size: &Size) -> Result<i64> {
        match size.eval(self.dims) {
            Some(value) => Ok(value),
            None => Err(error!(Invalid, "{}", check::undefined(&self.instance.data.interface, size, self.dims))),
        }
    }
}
