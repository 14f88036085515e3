//! The `cuda` device. The driver compiles each grid's PTX at its first launch.

mod context;
mod driver;
mod foreign;
mod plan;
mod pool;
mod script;
mod tensor_map;

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, PoisonError};

use context::{Context, Entered};
use driver::Card;
pub(crate) use driver::count;
use plan::CudaPlan;
use pool::{Block, Pool};
use script::{Functions, Script, Step};
use tilekiln_bundle::{Arch, Machine};

use crate::device::{Backend, Replay, Storage, configured};
use crate::launch::{Call, Selected, Temps, select_all};
use crate::{Launch, Result};

pub(crate) struct Cuda {
    pool: Arc<Pool>,
    machine: Machine,
    launches: Mutex<Launches>,
}

/// What launches reuse.
#[derive(Default)]
struct Launches {
    functions: Functions,
    script: Script,
}

impl Cuda {
    pub fn open(ordinal: u32, rungs: &[Arch]) -> Result<Cuda> {
        let card = Card::find(ordinal)?;
        Ok(Cuda::new(configured(card.machine(rungs)?)?, Context::open(card)?))
    }

    /// # Safety
    ///
    /// Each handle is null, or outlives the device and its memory.
    unsafe fn adopt(context: *mut c_void, stream: *mut c_void, rungs: &[Arch]) -> Result<Cuda> {
        // SAFETY: the caller vouches for the handles.
        let context = unsafe { Context::adopt(context.cast(), stream.cast())? };
        Ok(Cuda::new(configured(context.card.machine(rungs)?)?, context))
    }

    fn new(machine: Machine, context: Context) -> Cuda {
        Cuda { machine, pool: Pool::new(context), launches: Mutex::default() }
    }

    /// Room for a launch's temps and then its status, if it has either.
    fn reserve(&self, selected: &Selected<'_>, entered: &Entered<'_>) -> Result<Option<Block>> {
        let bytes = selected.temps.bytes + 4 * u64::from(selected.has_status());
        (bytes > 0).then(|| self.pool.take(entered, bytes)).transpose()
    }

    fn run(&self, selected: &Selected<'_>, block: Option<Block>, entered: &Entered<'_>) -> Result<()> {
        let has_status = selected.has_status();
        let workspace = block.as_ref().map_or(0, |block| block.address);
        let status = workspace + selected.temps.bytes;

        let mut launches = self.launches.lock().unwrap_or_else(PoisonError::into_inner);
        let Launches { functions, script } = &mut *launches;
        script.clear();
        script.zero(status, 4 * u64::from(has_status));
        script.append(selected, workspace, status, entered, functions)?;
        if selected.call.preload {
            return Ok(());
        }
        // SAFETY: the workspace is this launch's and holds the temps and the status. The artifact's guards hold, and
        // the words describe checked arguments. Their memory is reused or freed only in the stream's order.
        script.walk(|step, parameters| unsafe {
            match step {
                Step::Zero { address, bytes } => entered.zero(address, bytes),
                Step::Grid { function, grid, blocks, .. } => entered.launch(&function, grid, blocks, parameters),
            }
        })?;
        drop(launches);
        if !has_status {
            return Ok(());
        }
        // Waiting here gives a failed assertion to the thread whose launch it was.
        let mut word = [MaybeUninit::new(0); 4];
        // SAFETY: the status is in this launch's workspace, and the bytes were initialised above.
        selected.check_status(u32::from_le_bytes(unsafe {
            entered.download(status, &mut word)?;
            word.map(|byte| byte.assume_init())
        }))
    }
}

impl Backend for Cuda {
    fn describe(&self) -> String {
        let card = &self.pool.context.card;
        format!("{}, compute capability {}", card.name, card.capability)
    }

    fn is_lost(&self) -> bool {
        self.pool.context.is_lost()
    }

    fn cuda_stream(&self) -> Option<*mut c_void> {
        Some(self.pool.context.stream.cast())
    }

    fn machine(&self) -> Option<&Machine> {
        Some(&self.machine)
    }

    fn address_space(&self) -> Result<&dyn Storage> {
        Ok(&self.pool.context)
    }

    fn allocate(&self, bytes: u64) -> Result<Box<dyn Storage>> {
        let entered = self.pool.context.enter()?;
        let block = self.pool.take(&entered, bytes)?;
        // SAFETY: the block is new to its owner, and its size is a multiple of 256.
        unsafe { entered.zero(block.address, bytes.next_multiple_of(4))? };
        Ok(Box::new(block))
    }

    fn launch(&self, call: &Call<'_>, temps: &mut Temps) -> Result<Launch> {
        let entered = self.pool.context.enter()?;
        let (selected, block) = call.select_with(&self.machine, temps, |one| self.reserve(one, &entered))?;
        self.run(&selected, block, &entered)?;
        Ok(selected.record())
    }

    fn plan(&self, calls: &[Call<'_>]) -> Result<Option<Box<dyn Replay>>> {
        let functions = &mut self.launches.lock().unwrap_or_else(PoisonError::into_inner).functions;
        let plan = select_all(calls, &self.machine, |all| CudaPlan::new(&self.pool, functions, all))?;
        Ok(Some(Box::new(plan)))
    }

    fn sync(&self) -> Result<()> {
        self.pool.context.enter()?.sync()
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // The context may outlive us in another library's hands, so the modules do not simply go with it.
        if let Ok(entered) = self.pool.context.enter()
            && entered.sync().is_ok()
        {
            for function in self.launches.get_mut().unwrap_or_else(PoisonError::into_inner).functions.values() {
                // SAFETY: the stream has drained, and nothing launches again.
                unsafe { entered.unload(function) };
            }
        }
    }
}
