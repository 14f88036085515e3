//! The `cuda` device. The driver compiles each grid's PTX at its first launch.

mod context;
mod driver;
mod pool;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use context::{Context, Function};
use driver::Card;
pub(crate) use driver::count;
use pool::Pool;
use tilekiln_bundle::{Arch, Code, Word};

use crate::device::{Backend, Storage};
use crate::launch::{Call, Selected, Temps};
use crate::{Launch, Result};

/// The most blocks along each dimension of a grid, on every card from compute capability 3.0.
const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65535, 65535];

pub(crate) struct Cuda {
    pool: Arc<Pool>,
    chain: Vec<Arch>,
    launches: Mutex<Launches>,
}

/// What launches reuse.
#[derive(Default)]
struct Launches {
    /// By the address of the grid, which is never freed.
    functions: BTreeMap<usize, Function>,
    /// The number and the blocks of each grid that has any.
    steps: Vec<(usize, [u32; 3])>,
    words: Vec<u64>,
    /// The address of each word, which is how the driver takes them.
    parameters: Vec<usize>,
}

impl Cuda {
    pub fn open(ordinal: u32, rungs: &[Arch]) -> Result<Cuda> {
        let card = Card::find(ordinal)?;
        Ok(Cuda { chain: card.chain(rungs)?, pool: Pool::new(Context::open(card)?), launches: Mutex::default() })
    }

    fn run(&self, selected: &Selected<'_>) -> Result<()> {
        let Code::Ptx { grids, .. } = &selected.artifact.code else { return Err(selected.wrong_code()) };
        let entered = self.pool.context.enter()?;
        // The status follows the temps in the workspace.
        let has_status = grids.iter().any(|grid| grid.words.contains(&Word::Status));
        let bytes = selected.temps.bytes + 4 * u64::from(has_status);
        let block = (bytes > 0).then(|| self.pool.take(&entered, bytes)).transpose()?;
        let workspace = block.as_ref().map_or(0, |block| block.address);
        let status = workspace + selected.temps.bytes;

        let mut launches = self.launches.lock().unwrap_or_else(PoisonError::into_inner);
        let Launches { functions, steps, words, parameters } = &mut *launches;
        steps.clear();
        words.clear();
        for (number, grid) in grids.iter().enumerate() {
            let Some(blocks) = selected.call.fold(grid, MOST_BLOCKS, 40)? else { continue };
            for word in &grid.words {
                words.push(if matches!(word, Word::Status) { status } else { selected.word(word, workspace)? });
            }
            if let Entry::Vacant(place) = functions.entry(ptr::from_ref(grid).addr()) {
                place.insert(entered.load(grid)?);
            }
            steps.push((number, blocks));
        }
        if selected.call.preload {
            return Ok(());
        }
        parameters.clear();
        parameters.extend(words.iter().map(|word| ptr::from_ref(word).expose_provenance()));
        // SAFETY: the workspace is this launch's and holds the temps and the status. The artifact's guards hold, and
        // the words describe checked arguments. Their memory is reused or freed only in the stream's order.
        unsafe {
            for slot in selected.temps.slots.iter().filter(|slot| slot.zeroed) {
                entered.zero(workspace + slot.offset, slot.layout.bytes())?;
            }
            entered.zero(status, bytes - selected.temps.bytes)?;
            let mut first = 0;
            for &(number, blocks) in &*steps {
                let grid = &grids[number];
                entered.launch(&functions[&ptr::from_ref(grid).addr()], grid, blocks, &mut parameters[first..])?;
                first += grid.words.len();
            }
        }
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

    fn allocate(&self, bytes: u64) -> Result<Box<dyn Storage>> {
        let entered = self.pool.context.enter()?;
        let block = self.pool.take(&entered, bytes)?;
        // SAFETY: the block is new to its owner, and its size is a multiple of 256.
        unsafe { entered.zero(block.address, bytes.next_multiple_of(4))? };
        Ok(Box::new(block))
    }

    fn launch(&self, call: &Call<'_>, temps: &mut Temps) -> Result<Launch> {
        let selected = call.select(&self.chain, temps, |artifact| self.pool.context.card.obstacle(artifact))?;
        self.run(&selected)?;
        Ok(selected.record())
    }

    fn sync(&self) -> Result<()> {
        self.pool.context.enter()?.sync()
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // The primary context may outlive us in another library's hands, so the modules do not simply go with it.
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
