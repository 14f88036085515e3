//! Dots with few rows. Their larger factor is used about once, so it is read where it lies, in the order of its memory.

use std::collections::BTreeSet;

use tilekiln_ir::{Axes, Axis, Kernel, Range, Size, SizeOp, Value};
use tilekiln_passes::{Role, Roles, length_bound};

/// The most rows of a thin dot.
pub const ROWS: u32 = 8;
/// Its lanes, if the result has them. Long runs let the processor foresee the reads.
pub const COLUMNS: u32 = 1024;
/// Its contracted axis then. Each place is a run of its own, and a cache set holds few runs that lie a page apart.
pub const DEPTH: u32 = 8;
/// An axis that one thin dot makes and another contracts. Both larger factors should stay in the level-1 cache.
pub const LINK: u32 = 32;

/// Whether the factor that has `lanes` meets few rows of the other.
pub fn is_thin(kernel: &Kernel, factors: [Value; 2], lanes: Axis) -> bool {
    let mut sides: [&Axes; 2] = factors.map(|factor| &kernel.values[factor].axes);
    sides.sort_by_key(|axes| axes.contains(&lanes));
    let rows = sides[0].difference(sides[1]).map(|&axis| length_bound(kernel, axis).unwrap_or(u64::MAX));
    rows.fold(1, u64::saturating_mul) <= ROWS.into()
}

/// The kernel as it is if all the dots' rows of unknown number are few, and the sizes of which that must hold.
pub fn assume(kernel: &Kernel) -> Option<(Kernel, BTreeSet<Size>)> {
    let roles = kernel.grids.iter().flat_map(|grid| Roles::of(kernel, grid).of);
    let rows = roles.filter(|&(axis, role)| role == Role::Row && length_bound(kernel, axis).is_none());
    let sizes: BTreeSet<Size> = rows.filter_map(|(axis, _)| end_of(&kernel.axes[axis].range).cloned()).collect();
    (!sizes.is_empty()).then(|| (bounded(kernel, &sizes, ROWS), sizes))
}

/// The kernel as it is if none of `sizes` is over `most`.
pub fn bounded(kernel: &Kernel, sizes: &BTreeSet<Size>, most: u32) -> Kernel {
    let mut kernel = kernel.clone();
    for data in kernel.axes.values_mut() {
        if let Some(end) = end_of(&data.range).filter(|end| sizes.contains(end)) {
            data.range = Range::upto(Size::apply(SizeOp::Min, end.clone(), i64::from(most).into()));
        }
    }
    kernel
}

fn end_of(range: &Range) -> Option<&Size> {
    if let Range::Sizes(Size::Const(0), end) = range { Some(end) } else { None }
}
