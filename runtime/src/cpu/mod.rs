//! The CPU device: calls the functions that build.rs linked in, on the pool's threads.

mod block;
mod features;
mod pool;
mod spans;

use std::cell::Cell;
use std::ops::Range;

pub(crate) use block::{Block, LINE};
use pool::{Grid, Pool};
use tilekiln_bundle::{Arch, Code, CpuGrid, Word};
use tilekiln_ir::{Access, DType, TensorId};

use crate::device::{Backend, Storage};
use crate::error::error;
use crate::launch::{Call, Selected, Temps, reusing};
use crate::tensor::normalize_bools;
use crate::{Launch, Result};

const MAX_TASKS: u64 = 1 << 40;

pub(crate) struct Cpu {
    /// The rungs that it may run, best first. There is at least one.
    chain: Vec<Arch>,
    pool: &'static Pool,
}

/// What a thread's launches reuse.
#[derive(Default)]
struct Frame {
    scratch: Option<Block>,
    workspace: Option<Block>,
    axes: Vec<spans::Axis>,
    words: Vec<u64>,
    steps: Vec<Step>,
}

/// A grid that has tasks, ready to run.
struct Step {
    number: usize,
    words: Range<usize>,
    tasks: u64,
    threads: usize,
}

impl Cpu {
    /// A device with those of `rungs` that the processor offers.
    pub fn open(rungs: &[Arch]) -> Result<Cpu> {
        if let &[arch] = rungs
            && let Some(feature) = features::missing(arch)
        {
            return Err(error!(Unavailable, "this CPU cannot run {arch}: it lacks {feature}"));
        }
        let chain: Vec<Arch> = rungs.iter().copied().filter(|&arch| features::missing(arch).is_none()).collect();
        if chain.is_empty() {
            return Err(error!(Unavailable, "this CPU is neither x86-64-v2 or later nor aarch64"));
        }
        Ok(Cpu { chain, pool: Pool::get()? })
    }

    fn run(&self, selected: &Selected<'_>, frame: &mut Frame) -> Result<()> {
        let Code::Cpu(grids) = &selected.artifact.code else { return Err(selected.wrong_code()) };
        let workspace = Block::reuse(&mut frame.workspace, selected.temps.bytes, Temps::ALIGNMENT)?;
        frame.words.clear();
        frame.steps.clear();
        let mut scratch_bytes = 0;
        for (number, grid) in grids.iter().enumerate() {
            self.prepare(selected, number, grid, workspace.expose_provenance() as u64, frame)?;
            scratch_bytes = grid.scratch.max(scratch_bytes);
        }
        let scratch = Block::reuse(&mut frame.scratch, scratch_bytes.into(), LINE)?;
        if selected.call.preload {
            return Ok(());
        }
        for slot in &selected.temps.slots {
            if slot.zeroed {
                // SAFETY: the workspace is this thread's, and holds every slot.
                unsafe { workspace.add(slot.offset as usize).write_bytes(0, slot.layout.bytes() as usize) };
            }
        }
        let (entries, mut status) = (&selected.call.instance.entries[selected.number], 0);
        for &Step { number, ref words, tasks, threads } in &frame.steps {
            let (words, scratch_bytes) = (&frame.words[words.clone()], grids[number].scratch);
            // SAFETY: the processor has the artifact's rung, its guards hold, and the words describe checked arguments
            // in the host's memory, which stay borrowed until this returns.
            status = unsafe {
                self.pool.run(&Grid { entry: entries[number], words, tasks, threads, scratch_bytes }, scratch)
            };
            if status != 0 {
                break;
            }
        }
        mend_borrowed_bools(selected.call);
        selected.check_status(status)
    }

    /// Cuts a grid and computes its words, unless it has no tasks.
    fn prepare(
        &self,
        selected: &Selected<'_>,
        number: usize,
        grid: &CpuGrid,
        workspace: u64,
        frame: &mut Frame,
    ) -> Result<()> {
        let call = selected.call;
        frame.axes.clear();
        for cut in &grid.cuts {
            match call.size(&cut.length)? {
                ..=0 => return Ok(()),
                length => frame.axes.push(spans::Axis::new(length as u64, cut.capacity, cut.step)),
            }
        }
        let mut cycles = 0.0;
        for (factor, sizes) in &grid.work {
            cycles += sizes.iter().fold(*factor, |term, size| term * size.eval(call.dims).unwrap_or(1).max(0) as f32);
        }
        let threads = spans::threads(cycles, self.pool.threads);
        let tasks = spans::split(&mut frame.axes, threads);
        if tasks > MAX_TASKS {
            return Err(error!(Unsupported, "grid {number} is over the limit of 2^40 iterations"));
        }
        let first = frame.words.len();
        for word in &grid.words {
            frame.words.push(match *word {
                Word::Span(cut) => frame.axes[usize::from(cut)].span,
                Word::Streaming(id) => streams(call, id).into(),
                _ => selected.word(word, workspace)?,
            });
        }
        let threads = tasks.min(threads as u64) as usize;
        frame.steps.push(Step { number, words: first..frame.words.len(), tasks, threads });
        Ok(())
    }
}

/// Whether stores to a tensor should bypass the cache. A temp is read again soon, so it never does.
fn streams(call: &Call<'_>, id: TensorId) -> bool {
    call.operand(id).is_some_and(|operand| operand.layout.bytes() >= spans::STREAMING_BYTES)
        && call.instance.data.interface.tensors[id].access == Access::Write
}

/// A kernel may store any byte but zero for true, which the caller's own `&mut [bool]` must never hold.
fn mend_borrowed_bools(call: &Call<'_>) {
    for (id, tensor) in call.instance.data.interface.tensors.iter() {
        if tensor.dtype == DType::Bool
            && tensor.access == Access::Write
            && let Some(operand) = call.operand(id).filter(|operand| operand.buffer().is_none())
        {
            let (start, bytes) = (operand.address() as *mut u8, operand.layout.reach_bytes() as usize);
            // SAFETY: the range lies within a slice that the launch borrows exclusively.
            normalize_bools(unsafe { std::slice::from_raw_parts_mut(start, bytes) });
        }
    }
}

impl Backend for Cpu {
    fn describe(&self) -> String {
        let threads = self.pool.threads;
        format!("{}, {threads} thread{}", self.chain[0], if threads == 1 { "" } else { "s" })
    }

    fn is_host(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: u64) -> Result<Box<dyn Storage>> {
        Ok(Box::new(Block::new(bytes, LINE)?))
    }

    fn launch(&self, call: &Call<'_>, temps: &mut Temps) -> Result<Launch> {
        thread_local!(static FRAME: Cell<Option<Box<Frame>>> = const { Cell::new(None) });
        let selected = call.select(&self.chain, temps, |_| None::<&str>)?;
        reusing(&FRAME, |frame| self.run(&selected, frame))?;
        Ok(selected.record())
    }
}
