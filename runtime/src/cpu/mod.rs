//! The CPU device: calls the functions that build.rs linked in, on the pool's threads.

mod block;
mod features;
mod plan;
mod pool;
mod script;
mod spans;

use std::cell::Cell;

pub(crate) use block::{Block, LINE};
use plan::CpuPlan;
use pool::Pool;
use script::Script;
use tilekiln_bundle::{Arch, Hardware, Machine};
use tilekiln_ir::{Access, DType};

use crate::browser::{self, IN_BROWSER};
use crate::device::{Backend, Replay, Storage, configured};
use crate::error::error;
use crate::launch::{Call, Selected, Temps, reusing, select_all};
use crate::tensor::normalize_bools;
use crate::{Launch, Result};

pub(crate) struct Cpu {
    /// It has at least one rung.
    machine: Machine,
    pool: &'static Pool,
}

/// What a thread's launches reuse.
#[derive(Default)]
struct Frame {
    scratch: Option<Block>,
    workspace: Option<Block>,
    script: Script,
}

impl Cpu {
    /// A device with those of `rungs` that the processor offers.
    pub fn open(rungs: &[Arch]) -> Result<Cpu> {
        if IN_BROWSER {
            return Err(browser::no_device("cpu"));
        }
        if let &[arch] = rungs
            && let Some(feature) = features::missing(arch)
        {
            return Err(error!(Unavailable, "this CPU cannot run {arch}: it lacks {feature}"));
        }
        let chain: Vec<Arch> = rungs.iter().copied().filter(|&arch| features::missing(arch).is_none()).collect();
        if chain.is_empty() {
            return Err(error!(Unavailable, "this CPU is neither x86-64-v2 or later nor aarch64"));
        }
        Ok(Cpu {
            machine: configured(Machine::new(Hardware::Cpu { lacks: features::lacks() }, &chain))?,
            pool: Pool::get()?,
        })
    }

    fn run(&self, selected: &Selected<'_>, workspace: *mut u8, frame: &mut Frame) -> Result<()> {
        frame.script.clear();
        let steps = frame.script.append(selected, workspace.expose_provenance() as u64, self.pool)?;
        let scratch = Block::reuse(&mut frame.scratch, frame.script.scratch_bytes.into(), LINE)?;
        if selected.call.preload {
            return Ok(());
        }
        // SAFETY: the arguments stay borrowed until this returns, and the workspace and the scratch are this thread's.
        let status = unsafe { frame.script.run(steps, self.pool, scratch) };
        mend_borrowed_bools(selected.call);
        selected.check_status(status)
    }
}

/// A kernel may store any byte but zero for true, which the caller's own `&mut [bool]` must never hold.
fn mend_borrowed_bools(call: &Call<'_>) {
    for (id, tensor) in call.instance.data.interface.tensors.iter() {
        if tensor.dtype == DType::Bool
            && tensor.access == Access::Write
            && let Some(operand) = call.operand(id).filter(|operand| operand.buffer().is_none())
        {
            let start = operand.address() as *mut u8;
            // SAFETY: the launch borrows the elements exclusively, though not what lies between them.
            operand
                .each_run(|at, bytes| normalize_bools(unsafe { std::slice::from_raw_parts_mut(start.add(at), bytes) }));
        }
    }
}

impl Backend for Cpu {
    fn describe(&self) -> String {
        let threads = self.pool.threads;
        format!("{}, {threads} thread{}", self.machine.rungs[0], if threads == 1 { "" } else { "s" })
    }

    fn is_host(&self) -> bool {
        true
    }

    fn machine(&self) -> Option<&Machine> {
        Some(&self.machine)
    }

    fn allocate(&self, bytes: u64) -> Result<Box<dyn Storage>> {
        Ok(Box::new(Block::new(bytes, LINE)?))
    }

    fn launch(&self, call: &Call<'_>, temps: &mut Temps) -> Result<Launch> {
        thread_local!(static FRAME: Cell<Option<Box<Frame>>> = const { Cell::new(None) });
        reusing(&FRAME, |frame| {
            let reserve = |one: &Selected<'_>| Block::reuse(&mut frame.workspace, one.temps.bytes, Temps::ALIGNMENT);
            let (selected, workspace) = call.select_with(&self.machine, temps, reserve)?;
            self.run(&selected, workspace, frame)?;
            Ok(selected.record())
        })
    }

    fn plan(&self, calls: &[Call<'_>]) -> Result<Option<Box<dyn Replay>>> {
        let plan = select_all(calls, &self.machine, |all| CpuPlan::new(self.pool, all))?;
        Ok(Some(Box::new(plan)))
    }
}
