//! Whether two indices into one tensor can meet.

use tilekiln_ir::algebra::{at_most, difference, is_multiple_of};
use tilekiln_ir::{Affine, Axis, Coord, Kernel};

use crate::ranges::reach;

/// Whether no lane of `a` names an element that any lane of `b` names, in any iteration.
pub(crate) fn disjoint(kernel: &Kernel, a: &[Coord], b: &[Coord]) -> bool {
    a.iter().zip(b).any(|(&a, &b)| {
        let (a, b) = (Affine::of(kernel, a), Affine::of(kernel, b));
        let fixed = |&value| matches!(kernel.values[value].op, tilekiln_ir::Op::Scalar(_));
        a.opaque == b.opaque && a.opaque.keys().all(fixed) && (apart(kernel, &a, &b) || interleaved(&a, &b))
    })
}

/// Whether the two name the same element in each lane.
pub(crate) fn identical(kernel: &Kernel, a: &[Coord], b: &[Coord]) -> bool {
    a.iter().zip(b).all(|(&a, &b)| a == b || Affine::of(kernel, a) == Affine::of(kernel, b))
}

/// Whether the two can meet only at equal positions of `axis`, because one coordinate of both follows it alone.
pub(crate) fn in_step(kernel: &Kernel, a: &[Coord], b: &[Coord], axis: Axis) -> bool {
    a.iter().zip(b).any(|(&a, &b)| {
        let affine = Affine::of(kernel, a);
        let steps = affine.step(kernel, axis).and_then(|step| step.as_const()).is_some_and(|step| step != 0);
        steps && kernel.index_shape(&[a]).len() == 1 && affine == Affine::of(kernel, b)
    })
}

fn apart(kernel: &Kernel, a: &Affine, b: &Affine) -> bool {
    let (Some(a), Some(b)) = (reach(kernel, a), reach(kernel, b)) else { return false };
    at_most(&a.1, &b.0) || at_most(&b.1, &a.0)
}

/// As `2 * i` and `2 * j + 1` are. Only a power of two survives wrapping as a modulus.
fn interleaved(a: &Affine, b: &Affine) -> bool {
    let Some(gap) = difference(&a.constant, &b.constant).filter(|&gap| gap as i32 != 0) else { return false };
    let modulus = 2 << gap.trailing_zeros();
    a.axes.values().chain(b.axes.values()).all(|step| is_multiple_of(step, modulus))
}
