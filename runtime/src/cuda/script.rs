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
    /// Where each parameter starts among the words. A tensor map takes several.
    starts: Vec<usize>,
    /// The address of each parameter, which is how the driver takes them.
    parameters: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// At least one byte.
    Zero { address: u64, bytes: u64 },
    /// A grid that has blocks, with the number of its first parameter.
    Grid { function: Function, grid: &'static GpuGrid, blocks: [u32; 3], first: usize },
}

impl Script {
    pub fn clear(&mut self) {
        self.steps.clear();
        self.words.clear();
        self.starts.clear();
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
            let Some(mut blocks) = selected.call.fold(grid, MOST_BLOCKS, 40)? else { continue };
            let function = match functions.entry(ptr::from_ref(grid).addr()) {
                Entry::Occupied(found) => *found.get(),
                Entry::Vacant(place) => *place.insert(entered.load(grid)?),
            };
            if let Some(resident) = function.resident {
                blocks = [blocks[0].min(resident), 1, 1];
            }
            let first = self.starts.len();
            for word in &grid.words {
                self.starts.push(self.words.len());
                match word {
                    Word::Status => self.words.push(status),
                    Word::Resident => self.words.push(blocks[0].into()),
                    Word::TensorMap(map) => self.words.extend(entered.encode(map, selected, workspace)?.0),
                    _ => self.words.push(selected.word(word, workspace)?),
                }
            }
            self.steps.push(Step::Grid { function, grid, blocks, first });
        }
        Ok(())
    }

    /// Shows each step to `visit`, with the addresses of its parameters.
    pub fn walk(&mut self, mut visit: impl FnMut(Step, &mut [usize]) -> Result<()>) -> Result<()> {
        self.parameters.clear();
        self.parameters.extend(self.starts.iter().map(|&start| self.words[start..].as_ptr().expose_provenance()));
        self.steps.iter().try_for_each(|&step| match step {
            Step::Zero { .. } => visit(step, &mut []),
            Step::Grid { first, .. } => visit(step, &mut self.parameters[first..]),
        })
    }
}
