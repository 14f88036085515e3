//! The limits that are known at build time.

use crate::{Access, AxisKind, Block, Diagnostic, Grid, Kernel, Location, Stmt};

/// The most dimensions of a tensor, and axes of a tile or a grid.
pub const MAX_RANK: usize = 16;
/// The most grids in a kernel.
pub const MAX_GRIDS: usize = 4096;
/// The most statements in a kernel.
pub const MAX_OPERATIONS: usize = 1_000_000;
/// How deep loops and branches may nest.
pub const MAX_DEPTH: usize = 32;
const EXTENT: u64 = 1 << 40;

fn within(
    at: &Location,
    what: impl FnOnce() -> String,
    found: impl TryInto<u64>,
    limit: u64,
) -> Result<(), Diagnostic> {
    match found.try_into().unwrap_or(0) {
        found if found > limit => Err(Diagnostic::new(at, format!("{} is {found}, over the limit of {limit}", what()))),
        _ => Ok(()),
    }
}

pub(super) fn kernel(kernel: &Kernel) -> Result<(), Diagnostic> {
    let (interface, unknown) = (&kernel.interface, Location::default());
    let at = kernel.grids.first().map_or(&unknown, |grid| &grid.location);
    let of = |what: &'static str| move || format!("the number of {what} of `{}`", kernel.name);
    within(at, of("parameters"), interface.params.len(), 128)?;
    within(at, of("grids"), kernel.grids.len(), MAX_GRIDS as u64)?;
    let operations: usize = kernel.grids.iter().map(|grid| grid.body.walk().len()).sum();
    within(at, of("operations"), operations, MAX_OPERATIONS as u64)?;
    let params = interface.tensors.values().filter(|data| data.access != Access::Temp);
    let words = params.map(|data| 1 + data.shape.len()).sum::<usize>() + interface.dims.len() + interface.scalars.len();
    within(at, of("bytes in the parameters"), 8 * words, 4096)?;
    interface.tensors.values().try_for_each(|data| {
        within(at, || format!("the rank of `{}`", data.name), data.shape.len(), MAX_RANK as u64)?;
        let extents = data.shape.iter().map(|size| size.as_const().unwrap_or(0).max(0) as u64);
        within(at, || format!("an extent of `{}`", data.name), extents.clone().max().unwrap_or(0), EXTENT)?;
        let bytes = extents.fold(data.dtype.bytes().into(), u64::saturating_mul);
        within(at, || format!("the number of bytes in `{}`", data.name), bytes, 1 << 48)
    })
}

pub(super) fn grid(kernel: &Kernel, grid: &Grid) -> Result<(), Diagnostic> {
    let at = &grid.location;
    within(at, || "the number of this grid's axes".to_owned(), grid.axes.len(), MAX_RANK as u64)?;
    within(at, || "the depth of this grid's loops and branches".to_owned(), depth(&grid.body), MAX_DEPTH as u64)?;
    let single = grid.axes.iter().map(|&axis| &kernel.axes[axis]).filter(|data| data.kind == AxisKind::Each);
    let iterations = single.map(|data| data.range.static_length().unwrap_or(0)).fold(1, u64::saturating_mul);
    within(at, || "the number of this grid's iterations".to_owned(), iterations, EXTENT)?;
    grid.body.walk().into_iter().try_for_each(|stmt| {
        let (axes, at) = match stmt {
            Stmt::Let(value) => (kernel.values[*value].axes.len(), &kernel.values[*value].location),
            Stmt::Store { index, location, .. } => (kernel.index_shape(index).len(), location),
            _ => return Ok(()),
        };
        within(at, || "the number of this tile's axes".to_owned(), axes, MAX_RANK as u64)
    })
}

fn depth(block: &Block) -> usize {
    block.stmts.iter().flat_map(Stmt::blocks).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}
