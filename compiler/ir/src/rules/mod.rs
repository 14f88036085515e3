//! The rules that a user's kernel must keep to be right for every cut and every order of its iterations.
//!
//! They hold for a kernel as it is captured and fused. The numbers are those of `docs/semantics.md`: `spans` and
//! `counting` have rules 2 and 3, and `races` has rules 10 and 11. Of rule 6, the verifier refuses a tile outside
//! its loop, and capture refuses a dimension twice in one index, since the IR does not tell a dimension from any other
//! whole axis.

mod coordinate;
mod counting;
mod limits;
mod races;
mod spans;
mod variation;

pub use limits::{MAX_DEPTH, MAX_GRIDS, MAX_OPERATIONS, MAX_RANK};

use crate::{Diagnostic, Grid, Kernel, verify};

/// Checks that a kernel is well-formed, within the limits, and free of races and of results that depend on the cut.
pub fn check_rules(kernel: &Kernel) -> Result<(), Diagnostic> {
    verify(kernel)?;
    limits::kernel(kernel)?;
    kernel.grids.iter().try_for_each(|grid| check_grid(kernel, grid))
}

/// Checks the rules for one well-formed grid over `kernel`'s arenas. It need not be one of `kernel.grids`.
pub fn check_grid(kernel: &Kernel, grid: &Grid) -> Result<(), Diagnostic> {
    limits::grid(kernel, grid)?;
    spans::check(kernel, grid)?;
    counting::check(kernel, grid)?;
    races::check(kernel, grid)
}
