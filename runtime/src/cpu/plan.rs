//! A plan on the CPU: one script, with a workspace that its launches share, run with the pool kept awake.

use std::ops::Range;

use super::pool::Pool;
use super::script::Script;
use super::{Block, LINE};
use crate::Result;
use crate::device::Replay;
use crate::launch::{Reporter, Selected, Temps};

pub(super) struct CpuPlan {
    script: Script,
    /// Each launch's steps.
    launches: Vec<(Range<usize>, Reporter)>,
    parallel: bool,
    pool: &'static Pool,
    scratch: Option<Block>,
    _workspace: Option<Block>,
}

impl CpuPlan {
    pub fn new(pool: &'static Pool, selected: &[Selected<'_>]) -> Result<CpuPlan> {
        let (mut script, mut workspace, mut scratch) = (Script::default(), None, None);
        let bytes = selected.iter().map(|selected| selected.temps.bytes).max().unwrap_or(0);
        let address = Block::reuse(&mut workspace, bytes, Temps::ALIGNMENT)?.expose_provenance() as u64;
        let launches = selected.iter().map(|one| Ok((script.append(one, address, pool)?, one.reporter())));
        let launches = launches.collect::<Result<_>>()?;
        Block::reuse(&mut scratch, script.scratch_bytes.into(), LINE)?;
        Ok(CpuPlan { parallel: script.is_parallel(), script, launches, pool, scratch, _workspace: workspace })
    }
}

impl Replay for CpuPlan {
    unsafe fn run(&mut self) -> Result<()> {
        let scratch = Block::reuse(&mut self.scratch, self.script.scratch_bytes.into(), LINE)?;
        let _awake = self.parallel.then(|| self.pool.keep_awake());
        self.launches.iter().try_for_each(|(steps, reporter)| {
            // SAFETY: the caller vouches for the tensors, and the workspace and the scratch are this plan's.
            reporter.check(unsafe { self.script.run(steps.clone(), self.pool, scratch) })
        })
    }
}
