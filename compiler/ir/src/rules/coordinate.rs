//! What one coordinate of an access tells about the positions of its axes, and when two cannot meet.
//!
//! Coordinates are compared by their low 32 bits. A launch checks that the terms of a store's axes stay within those.

use crate::algebra::{at_most, equal};
use crate::{Affine, Axes, Axis, BinaryOp, DType, Kernel, Op, Range, Size, Value};

/// One axis' share of a coordinate.
type Term<'a> = (&'a Axis, &'a Size);

/// An axis whose position the coordinate fixes, once those in `known` and the opaque terms are fixed. That is one
/// whose step is longer than all the other unknown terms together can range.
pub(super) fn fixed_axis(kernel: &Kernel, affine: &Affine, known: &Axes) -> Option<Axis> {
    let unknown = || affine.axes.iter().filter(|(axis, _)| !known.contains(axis));
    let fixes = |(axis, step): Term<'_>| {
        let (low, high) = interval(kernel, unknown().filter(|other| other.0 != axis))?;
        at_most(&(high - low + 1.into()), &magnitude(step)?).then_some(*axis)
    };
    unknown().find_map(fixes)
}

/// Whether two coordinates differ at all positions of their axes, given that their opaque terms are equal.
pub(super) fn never_meet(kernel: &Kernel, a: &Affine, b: &Affine) -> bool {
    // The range of `a - b`, without the terms that are multiples of `modulus`.
    let difference = |modulus: Option<&Size>| {
        let kept = |term: &Term<'_>| !modulus.is_some_and(|modulus| divides(modulus, term.1));
        let (a_low, a_high) = interval(kernel, a.axes.iter().filter(kept))?;
        let (b_low, b_high) = interval(kernel, b.axes.iter().filter(kept))?;
        let offset = a.constant.clone() - b.constant.clone();
        Some((offset.clone() + a_low - b_high, offset + a_high - b_low))
    };
    let apart = |(low, high): (Size, Size)| at_most(&1.into(), &low) || at_most(&high, &(-1).into());
    let between_multiples = |modulus: Size| {
        let Some((low, high)) = difference(Some(&modulus)) else { return false };
        let below = low.as_const().zip(modulus.as_const()).and_then(|(low, modulus)| low.checked_div_euclid(modulus));
        below.map_or(vec![0, -1], |below| vec![below]).into_iter().any(|below| {
            let multiple = modulus.clone() * below.into();
            at_most(&(multiple.clone() + 1.into()), &low)
                && at_most(&(high.clone() + 1.into()), &(multiple + modulus.clone()))
        })
    };
    difference(None).is_some_and(apart)
        || a.axes.values().chain(b.axes.values()).filter_map(magnitude).any(between_multiples)
}

fn divides(modulus: &Size, step: &Size) -> bool {
    match (modulus.as_const(), step.as_const()) {
        (Some(modulus), Some(step)) => step.checked_rem(modulus) == Some(0),
        _ => magnitude(step).is_some_and(|step| equal(&step, modulus)),
    }
}

/// The absolute value, if the sign is known.
fn magnitude(size: &Size) -> Option<Size> {
    [size.clone(), Size::from(0) - size.clone()].into_iter().find(|size| at_most(&0.into(), size))
}

/// The least and the greatest sum of the terms.
fn interval<'a>(kernel: &Kernel, mut terms: impl Iterator<Item = Term<'a>>) -> Option<(Size, Size)> {
    terms.try_fold((Size::from(0), Size::from(0)), |(low, high), (&axis, step)| {
        let (first, end) = match kernel.axes[axis].range {
            Range::Sizes(ref start, ref end) => (start.clone(), end.clone()),
            Range::Values(start, end) => {
                (bound(kernel, start, BinaryOp::Max, 4)?, bound(kernel, end, BinaryOp::Min, 4)?)
            }
        };
        let last = end - 1.into();
        let (least, greatest) = if magnitude(step)? == *step { (first, last) } else { (last, first) };
        Some((low + step.clone() * least, high + step.clone() * greatest))
    })
}

/// A size that bounds a computed end of a range, on the side from which `clamp` limits it.
fn bound(kernel: &Kernel, value: Value, clamp: BinaryOp, depth: u32) -> Option<Size> {
    let inner = |value| bound(kernel, value, clamp, depth.checked_sub(1)?);
    match kernel.values[value].op {
        Op::Const(constant) => i64::try_from(constant.to_int()).ok().map(Size::Const),
        Op::Size(ref size) => Some(size.clone()),
        Op::Cast(from) if kernel.values[from].dtype == DType::I32 && kernel.values[value].dtype == DType::I64 => {
            inner(from)
        }
        Op::Binary(op, a, b) if op == clamp => inner(b).or_else(|| inner(a)),
        _ => None,
    }
}
