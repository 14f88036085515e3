//! Launches as a list of steps with every argument computed. A launch queues one; a plan makes a graph of it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ptr;

use tilekiln_bundle::{Code, GpuGrid, Word};

use super::context::{Entered, Function};
use crate::Result;
use crate::launch::Selected;

/// The most blocks along each dimension of a grid, on every card from compute capability 3.0.
const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65535, 65535];

/// The grids that are loaded, by their addresses, which are never freed.
pub(super) type Functions = BTreeMap<usize, Function>;

#[derive(Default)]
pub(super) struct Script {
    steps: Vec<Step>,
    words: Vec<u64>,
    /// The address of each word, which is how the driver takes them.
    parameters: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// At least one byte.
    Zero { address: u64, bytes: u64 },
    /// A grid that has blocks, with the position of its first word.
    Grid { function: Function, grid: &'static GpuGrid, blocks: [u32; 3], first: usize },
}

impl Script {
    pub fn clear(&mut self) {
        self.steps.clear();
        self.words.clear();
    }

    pub fn zero(&mut self, address: u64, bytes: u64) {
        self.steps.extend((bytes > 0).then_some(Step::Zero { address, bytes }));
    }

    /// Adds a launch, given the addresses of its workspace and its status, and loads its code.
    pub fn append(
        &mut self,
        selected: &Selected<'_>,
        workspace: u64,
        status: u64,
        entered: &Entered<'_>,
        functions: &mut Functions,
    ) -> Result<()> {
        let Code::Ptx { grids, .. } = &selected.artifact.code else { return Err(selected.wrong_code()) };
        for slot in selected.temps.slots.iter().filter(|slot| slot.zeroed) {
            self.zero(workspace + slot.offset, slot.layout.bytes());
        }
        for grid in grids {
            let Some(blocks) = selected.call.fold(grid, MOST_BLOCKS, 40)? else { continue };
            let first = self.words.len();
            for word in &grid.words {
                self.words.push(if matches!(word, Word::Status) { status } else { selected.word(word, workspace)? });
            }
            let function = match functions.entry(ptr::from_ref(grid).addr()) {
                Entry::Occupied(found) => *found.get(),
                Entry::Vacant(place) => *place.insert(entered.load(grid)?),
            };
            self.steps.push(Step::Grid { function, grid, blocks, first });
        }
        Ok(())
    }

    /// Shows each step to `visit`, with the addresses of its words.
    pub fn walk(&mut self, mut visit: impl FnMut(Step, &mut [usize]) -> Result<()>) -> Result<()> {
        self.parameters.clear();
        self.parameters.extend(self.words.iter().map(|word| ptr::from_ref(word).expose_provenance()));
        self.steps.iter().try_for_each(|&step| match step {
            Step::Zero { .. } => visit(step, &mut []),
            Step::Grid { first, .. } => visit(step, &mut self.parameters[first..]),
        })
    }
}
