//! The simplify pass: the same kernel with less to compute.
//!
//! Afterwards no value has a constant's worth of work left in it, is computed twice where one would serve, stands in a
//! loop that does not change it, or goes unused; nothing is stored to a temp that is never read; and every grid has an
//! effect. Sums of products stand as dots. No exact result changes, and a bounded one stays within its bound.

mod dots;
mod fold;
mod prune;
mod share;

use tilekiln_ir::{Access, Grid, Kernel};

use crate::gather;
use crate::uses::{Tensors, loaded};

pub(crate) use share::share;

/// Simplifies every grid, and drops those with no effect.
pub fn simplify(kernel: &mut Kernel) {
    let tensors = kernel.interface.tensors.iter();
    let mut wanted: Tensors = tensors.filter(|(_, data)| data.access != Access::Temp).map(|(id, _)| id).collect();
    let mut grids = std::mem::take(&mut kernel.grids);
    for grid in grids.iter_mut().rev() {
        simplify_grid(kernel, grid, &wanted, &Tensors::new());
        wanted.extend(loaded(kernel, grid.body.walk()));
    }
    grids.retain(|grid| !grid.body.stmts.is_empty());
    kernel.grids = grids;
}

/// `wanted` holds the tensors whose contents matter after the grid. Loads from the `spared` tensors stay at their
/// positions, where fusion may yet match them with stores.
pub(crate) fn simplify_grid(kernel: &mut Kernel, grid: &mut Grid, wanted: &Tensors, spared: &Tensors) {
    let weight = |grid: &Grid| grid.body.walk().iter().map(|stmt| 1 + stmt.results().len()).sum::<usize>();
    loop {
        let before = weight(grid);
        let mut changed = share(kernel, grid);
        changed |= !kernel.masked && gather::replace_cheap(kernel, grid, spared);
        prune::prune(kernel, grid, wanted);
        changed |= dots::form(kernel, grid);
        if !changed && weight(grid) >= before {
            return;
        }
    }
}
