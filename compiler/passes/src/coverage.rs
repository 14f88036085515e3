//! Which tensors a grid provably writes in full.

use tilekiln_ir::{Affine, Axes, Axis, Block, Coord, Grid, Kernel, Range, Size, Stmt, StoreKind, TensorId};

use crate::ranges::{no_more, reach, same_size};
use crate::uses::{Tensors, escapes};

/// The tensors of which a single plain store in the grid writes every element.
pub(crate) fn covered(kernel: &Kernel, grid: &Grid) -> Tensors {
    let mut covered = Tensors::new();
    find_covered(kernel, &grid.body, &grid.axes, &mut covered);
    covered
}

/// Looks at the stores that run for every position of `around`, the axes of the grid and of the loops entered.
fn find_covered(kernel: &Kernel, block: &Block, around: &[Axis], covered: &mut Tensors) {
    for stmt in &block.stmts {
        match stmt {
            Stmt::Store { kind: StoreKind::Plain, tensor, index, .. } if covers(kernel, *tensor, index, around) => {
                covered.insert(*tensor);
            }
            Stmt::For { axis, body, .. } if !body.stmts.iter().any(escapes) => {
                find_covered(kernel, body, &[around, &[*axis]].concat(), covered);
            }
            _ => {}
        }
    }
}

fn covers(kernel: &Kernel, tensor: TensorId, index: &[Coord], around: &[Axis]) -> bool {
    let mut used = Axes::new();
    let fills = index.iter().zip(&kernel.interface.tensors[tensor].shape).all(|(&coord, extent)| {
        let affine = Affine::of(kernel, coord);
        affine.axes.keys().all(|&axis| used.insert(axis)) && fills(kernel, &affine, extent)
    });
    // Any other axis could be empty, and then nothing would be stored.
    let mut others = around.iter().copied().chain(kernel.index_shape(index)).filter(|axis| !used.contains(axis));
    fills && others.all(|axis| kernel.axes[axis].range.static_length().is_some_and(|length| length > 0))
}

/// Whether a coordinate takes every value in `0..extent`: its axes count like the digits of a number, far enough.
fn fills(kernel: &Kernel, affine: &Affine, extent: &Size) -> bool {
    let (mut digits, mut unit): (Vec<_>, Size) = (affine.axes.iter().collect(), 1.into());
    while let Some(place) = digits.iter().position(|(_, step)| same_size(kernel, step, &unit)) {
        let Range::Sizes(start, end) = &kernel.axes[*digits.remove(place).0].range else { return false };
        if !no_more(kernel, start, end) && affine.axes.len() > 1 {
            return false;
        }
        unit = unit * (end.clone() - start.clone());
    }
    let spans = |(low, high)| no_more(kernel, &low, &0.into()) && no_more(kernel, extent, &high);
    digits.is_empty() && affine.opaque.is_empty() && reach(kernel, affine).is_some_and(spans)
}
