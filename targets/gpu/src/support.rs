//! Refuses what no GPU can hold, before anything is lowered.

use tilekiln_ir::{Diagnostic, Grid, Kernel};

use crate::layout::{bit_count, capacity};
use crate::plan::shapes;

/// The base-2 logarithm of the most elements in a tile: 256 for each thread, which is already more than fit registers.
const MOST_BITS: usize = 16;

/// Refuses a scheduled grid with a tile that could not be cut small enough.
pub fn check_tiles(kernel: &Kernel, grid: &Grid) -> Result<(), Diagnostic> {
    let Some(shape) = shapes(kernel, grid).into_iter().find(|shape| bit_count(kernel, shape) > MOST_BITS) else {
        return Ok(());
    };
    let long = shape.iter().filter(|&&axis| capacity(kernel, axis) > 1);
    let names: Vec<String> = long.map(|&axis| format!("`{}`", kernel.axes[axis].name)).collect();
    let message =
        format!("a tile over {} has more than the {} elements that a GPU can hold", names.join(", "), 1 << MOST_BITS);
    Err(Diagnostic::new(&grid.location, message)
        .with_help("a loop carries it whole, so put one of its axes in the grid"))
}
