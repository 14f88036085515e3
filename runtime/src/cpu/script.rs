//! Launches as a list of steps with every argument computed. A launch makes one and runs it; a plan keeps it.

use std::ops::Range;

use tilekiln_bundle::{Code, CpuEntry, CpuGrid, Word};
use tilekiln_ir::{Access, TensorId};

use super::pool::{Grid, Pool};
use super::spans;
use crate::Result;
use crate::error::error;
use crate::launch::{Call, Selected};

const MAX_TASKS: u64 = 1 << 40;

#[derive(Default)]
pub(super) struct Script {
    steps: Vec<Step>,
    words: Vec<u64>,
    /// The most scratch that a step needs.
    pub scratch_bytes: u32,
    /// Room to cut a grid in.
    axes: Vec<spans::Axis>,
}

enum Step {
    Zero { address: u64, bytes: u64 },
    Grid { entry: CpuEntry, words: Range<usize>, tasks: u64, threads: usize, scratch_bytes: u32 },
}

impl Script {
    pub fn clear(&mut self) {
        self.steps.clear();
        self.words.clear();
        self.scratch_bytes = 0;
    }

    /// Adds a launch whose temps lie in a workspace at `workspace`, and returns its steps.
    pub fn append(&mut self, selected: &Selected<'_>, workspace: u64, pool: &Pool) -> Result<Range<usize>> {
        let Code::Cpu(grids) = &selected.artifact.code else { return Err(selected.wrong_code()) };
        let first = self.steps.len();
        for slot in selected.temps.slots.iter().filter(|slot| slot.zeroed) {
            self.steps.push(Step::Zero { address: workspace + slot.offset, bytes: slot.layout.bytes() });
        }
        for (number, grid) in grids.iter().enumerate() {
            self.append_grid(selected, number, grid, workspace, pool)?;
        }
        Ok(first..self.steps.len())
    }

    /// Cuts a grid and computes its words, unless it has no tasks.
    fn append_grid(
        &mut self,
        selected: &Selected<'_>,
        number: usize,
        grid: &CpuGrid,
        workspace: u64,
        pool: &Pool,
    ) -> Result<()> {
        let call = selected.call;
        self.axes.clear();
        for cut in &grid.cuts {
            match call.size(&cut.length)? {
                ..=0 => return Ok(()),
                length => self.axes.push(spans::Axis::new(length as u64, cut.capacity, cut.step)),
            }
        }
        let mut cycles = 0.0;
        for (factor, sizes) in &grid.work {
            cycles += sizes.iter().fold(*factor, |term, size| term * size.eval(call.dims).unwrap_or(1).max(0) as f32);
        }
        let threads = spans::threads(cycles, pool.threads);
        let tasks = spans::split(&mut self.axes, threads);
        if tasks > MAX_TASKS {
            return Err(error!(Unsupported, "grid {number} is over the limit of 2^40 iterations"));
        }
        let first = self.words.len();
        for word in &grid.words {
            self.words.push(match *word {
                Word::Span(cut) => self.axes[usize::from(cut)].span,
                Word::Streaming(id) => streams(call, id).into(),
                _ => selected.word(word, workspace)?,
            });
        }
        self.scratch_bytes = self.scratch_bytes.max(grid.scratch);
        self.steps.push(Step::Grid {
            entry: call.instance.entries[selected.number][number],
            words: first..self.words.len(),
            tasks,
            threads: tasks.min(threads as u64) as usize,
            scratch_bytes: grid.scratch,
        });
        Ok(())
    }

    /// Whether some step uses the pool's workers.
    pub fn is_parallel(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Grid { threads: 2.., .. }))
    }

    /// Runs some steps, up to the first that fails, and returns the status.
    ///
    /// # Safety
    ///
    /// The tensors and the workspace are alive, and no other thread's use of them conflicts. `scratch` is the caller's,
    /// and has [`Script::scratch_bytes`].
    pub unsafe fn run(&self, steps: Range<usize>, pool: &'static Pool, scratch: *mut u8) -> u32 {
        for step in &self.steps[steps] {
            match *step {
                // SAFETY: the range is a slot of the workspace.
                Step::Zero { address, bytes } => unsafe { (address as *mut u8).write_bytes(0, bytes as usize) },
                Step::Grid { entry, ref words, tasks, threads, scratch_bytes } => {
                    let grid = Grid { entry, words: &self.words[words.clone()], tasks, threads, scratch_bytes };
                    // SAFETY: the processor has the artifact's rung, its guards hold, and the words describe checked
                    // arguments in the host's memory.
                    let status = unsafe { pool.run(&grid, scratch) };
                    if status != 0 {
                        return status;
                    }
                }
            }
        }
        0
    }
}

/// Whether stores to a tensor should bypass the cache. A temp is read again soon, so it never does.
fn streams(call: &Call<'_>, id: TensorId) -> bool {
    call.operand(id).is_some_and(|operand| operand.layout.bytes() >= spans::STREAMING_BYTES)
        && call.instance.data.interface.tensors[id].access == Access::Write
}
