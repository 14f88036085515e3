//! A plan on CUDA: a graph that is one chain of nodes, and memory for the launches' shared workspace and their statuses.
//!
//! The graph is built node by node. Capturing a stream would make other libraries' calls in this context fail meanwhile.

use std::mem::MaybeUninit;
use std::ptr::{self, null_mut};
use std::sync::Arc;

use cudarc::driver::sys;

use super::context::{Entered, call};
use super::driver;
use super::pool::{Block, Pool};
use super::script::{Functions, Script, Step};
use crate::Result;
use crate::device::Replay;
use crate::launch::{Reporter, Selected};

pub(super) struct CudaPlan {
    graph: sys::CUgraphExec,
    /// The launches that have a status, in the order of the words at `statuses`.
    reporters: Vec<Reporter>,
    statuses: u64,
    /// Room to read those words into.
    read: Vec<MaybeUninit<u8>>,
    _block: Option<Block>,
    pool: Arc<Pool>,
}

// SAFETY: the driver's handles may be used from any thread, and the graph is used only through `&mut`.
unsafe impl Send for CudaPlan {}
// SAFETY: as for `Send`.
unsafe impl Sync for CudaPlan {}

impl CudaPlan {
    pub fn new(pool: &Arc<Pool>, functions: &mut Functions, selected: &[Selected<'_>]) -> Result<CudaPlan> {
        let entered = pool.context.enter()?;
        let reporters: Vec<_> = selected.iter().filter(|one| one.has_status()).map(Selected::reporter).collect();
        let temp_bytes = selected.iter().map(|selected| selected.temps.bytes).max().unwrap_or(0);
        let status_bytes = 4 * reporters.len() as u64;
        let bytes = temp_bytes + status_bytes;
        let block = (bytes > 0).then(|| pool.take(&entered, bytes)).transpose()?;
        let workspace = block.as_ref().map_or(0, |block| block.address);
        let statuses = workspace + temp_bytes;

        let (mut script, mut status) = (Script::default(), statuses);
        script.zero(statuses, status_bytes);
        for selected in selected {
            script.append(selected, workspace, status, &entered, functions)?;
            status += 4 * u64::from(selected.has_status());
        }
        let (graph, read) = (entered.instantiate(&mut script)?, vec![MaybeUninit::new(0); status_bytes as usize]);
        Ok(CudaPlan { graph, reporters, statuses, read, _block: block, pool: Arc::clone(pool) })
    }
}

impl Replay for CudaPlan {
    unsafe fn run(&mut self) -> Result<()> {
        let context = &self.pool.context;
        let entered = context.enter()?;
        // SAFETY: the caller vouches for the tensors, and the block is this plan's.
        unsafe { call!(context, cuGraphLaunch(self.graph, context.stream))? };
        if self.reporters.is_empty() {
            return Ok(());
        }
        // SAFETY: the statuses are in the block, and `read` has been initialised since it was made.
        let read = unsafe {
            entered.download(self.statuses, &mut self.read)?;
            self.read.assume_init_ref()
        };
        let mut statuses = self.reporters.iter().zip(read.as_chunks().0);
        statuses.try_for_each(|(reporter, word)| reporter.check(u32::from_le_bytes(*word)))
    }
}

impl Drop for CudaPlan {
    fn drop(&mut self) {
        // The graph of a lost context goes with the context.
        if let Ok(_entered) = self.pool.context.enter() {
            // SAFETY: the handle is given up once. The driver lets a run that is queued finish.
            unsafe { driver::cuGraphExecDestroy(self.graph) };
        }
    }
}

impl Entered<'_> {
    /// A graph that does the script's steps in order.
    fn instantiate(&self, script: &mut Script) -> Result<sys::CUgraphExec> {
        let (context, mut graph, mut last, mut instance) = (self.context, null_mut(), null_mut(), null_mut());
        // SAFETY: the pointer leads to room for a handle.
        unsafe { call!(context, cuGraphCreate(&mut graph, 0))? };
        let added = script.walk(|step, parameters| {
            let before: sys::CUgraphNode = last;
            let (after, count) = if before.is_null() { (ptr::null(), 0) } else { (&raw const before, 1) };
            match step {
                Step::Zero { address, bytes } => {
                    let width = bytes as usize;
                    let fill = sys::CUDA_MEMSET_NODE_PARAMS {
                        dst: address,
                        pitch: 0,
                        value: 0,
                        elementSize: 1,
                        width,
                        height: 1,
                    };
                    // SAFETY: the graph and the earlier node are alive, and the driver copies the description.
                    unsafe { call!(context, cuGraphAddMemsetNode(&mut last, graph, after, count, &fill, context.raw)) }
                }
                Step::Grid { function, grid, blocks: [x, y, z], .. } => {
                    let kernel = sys::CUDA_KERNEL_NODE_PARAMS_st {
                        func: function.raw,
                        gridDimX: x,
                        gridDimY: y,
                        gridDimZ: z,
                        blockDimX: grid.threads,
                        blockDimY: 1,
                        blockDimZ: 1,
                        sharedMemBytes: grid.shared,
                        kernelParams: parameters.as_mut_ptr().cast(),
                        extra: null_mut(),
                    };
                    // SAFETY: as above, and it copies the words too.
                    unsafe { call!(context, cuGraphAddKernelNode(&mut last, graph, after, count, &kernel)) }
                }
            }
        });
        // SAFETY: the instance does not refer to the graph, which is given up once.
        unsafe {
            let made = added
                .and_then(|()| call!(context, cuGraphInstantiate(&mut instance, graph, null_mut(), null_mut(), 0)));
            driver::cuGraphDestroy(graph);
            made.map(|()| instance)
        }
    }
}
