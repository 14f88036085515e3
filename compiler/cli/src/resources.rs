//! What each grid of an artifact takes of its device, as far as the bundle tells.

use serde::Serialize;
use tilekiln_bundle::{Artifact, Code};
use tilekiln_ir::{Interface, Size, SizeOp};

use crate::source::Source;
use crate::{nvidia, output};

/// What a device does not have, or what is not known, is absent.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Resources {
    /// The most lanes on each axis: on a GPU by loop variable, and on a CPU by the length of each of the grid's axes.
    pub tile: String,
    /// The threads of a workgroup.
    pub threads: Option<u32>,
    pub shared_bytes: Option<u32>,
    /// The scratch of a CPU thread.
    pub scratch_bytes: Option<u32>,
    /// The barriers in the code, each of which a loop may pass many times.
    pub barriers: Option<usize>,
    /// The registers of a thread, by ptxas.
    pub registers: Option<u32>,
    /// The bytes of its spill stores and loads.
    pub spill_bytes: Option<u32>,
}

pub fn of(interface: &Interface, artifact: &Artifact) -> Vec<Resources> {
    if let Code::Cpu(grids) = &artifact.code {
        let grids = grids.iter().map(|grid| {
            let cuts =
                grid.cuts.iter().map(|cut| format!("{}:{}", interface.spell(unbounded(&cut.length)), cut.capacity));
            let tile = cuts.collect::<Vec<_>>().join(" ");
            Resources { tile, scratch_bytes: Some(grid.scratch), ..Resources::default() }
        });
        return grids.collect();
    }
    let grids = artifact.gpu_grids().iter().map(|grid| {
        let tile = grid.source.lines().find_map(|line| line.strip_prefix("// Tile: ")).unwrap_or_default();
        Resources {
            tile: tile.replace(" = ", ":").replace(", ", " "),
            threads: Some(grid.threads),
            shared_bytes: Some(grid.shared),
            barriers: Some(grid.source.lines().filter(|line| is_barrier(line)).count()),
            ..Resources::default()
        }
    });
    grids.collect()
}

/// A variant for small sizes has lengths such as `M.minimum(8)`. Its guard says that already.
fn unbounded(length: &Size) -> &Size {
    match length {
        Size::Apply(SizeOp::Min, pair) if pair[1].as_const().is_some() => &pair[0],
        _ => length,
    }
}

/// [`of`], with the registers of PTX if ptxas is found.
pub fn assembled(interface: &Interface, artifact: &Artifact) -> Vec<Resources> {
    let mut all = of(interface, artifact);
    let Code::Ptx { grids, .. } = &artifact.code else { return all };
    for (resources, grid) in all.iter_mut().zip(grids).filter(|_| nvidia::has("ptxas")) {
        match nvidia::assemble(&grid.source, artifact.arch) {
            Ok(cubin) => (resources.registers, resources.spill_bytes) = (cubin.registers, cubin.spill_bytes),
            Err(error) => output::warn(&format!("{error:#}")),
        }
    }
    all
}

fn is_barrier(line: &str) -> bool {
    let instruction = line.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default();
    ["bar.sync", "barrier.sync", "mbarrier.try_wait"].iter().any(|name| instruction.starts_with(name))
        || ["workgroupBarrier(", "workgroupUniformLoad("].iter().any(|call| line.contains(call))
}

/// The size of an artifact's PTX or WGSL, or of its CPU functions if their file has symbols.
pub fn code_bytes(source: &Source, artifact: &Artifact) -> Option<u64> {
    match &artifact.code {
        Code::Cpu(grids) => {
            grids.iter().try_fold(0u64, |sum, grid| sum.checked_add(*source.function_bytes.get(&grid.symbol)?))
        }
        _ => Some(artifact.gpu_grids().iter().map(|grid| grid.source.len() as u64).sum()),
    }
}
