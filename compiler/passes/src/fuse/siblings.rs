//! Whether two independent grids gain by becoming one.
//!
//! They save a launch, and a pass over each input that they share. But one grid has one cut and one direction for its
//! lanes, so they must be alike.

use tilekiln_ir::{Axes, Kernel};

use super::graph::Node;
use super::quote;
use super::unify::Unified;
use crate::Roles;

/// The reason to merge them, or the reason not to.
pub(super) fn judge(kernel: &Kernel, first: &Node, second: &Node, unified: &Unified) -> Result<String, String> {
    for (&own, &taken) in &unified.axes {
        let (own, taken) = (&kernel.axes[own], &kernel.axes[taken]);
        if own.kind != taken.kind || own.hint.zip(taken.hint).is_some_and(|(a, b)| a != b) {
            return Err(format!("they are independent, and cut `{}` differently", own.name));
        }
    }
    let [ours, theirs] = [first, second].map(|node| Roles::of(kernel, &node.grid));
    let mapped = |axes: &Axes| -> Axes { axes.iter().map(|axis| *unified.axes.get(axis).unwrap_or(axis)).collect() };
    let is_alike = match (first.has_dot, second.has_dot) {
        (true, true) if unified.shared.is_none() => return Err("they are independent, and share no input".into()),
        (true, true) => ours.stored_along == mapped(&theirs.stored_along),
        (false, false) => {
            &ours.loaded_along | &ours.stored_along == mapped(&(&theirs.loaded_along | &theirs.stored_along))
                && ours.of.keys().eq(&mapped(&theirs.of.keys().copied().collect()))
        }
        _ => return Err("they are independent, and only one has a dot, which needs tiles of its own".into()),
    };
    if !is_alike {
        return Err("they are independent, and run through memory along different axes".into());
    }
    let shared = unified.shared.map(|tensor| format!(", and both read {}", quote(kernel, tensor))).unwrap_or_default();
    Ok(format!("they are independent and run over the same ranges{shared}"))
}
