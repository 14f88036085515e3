//! Other bodies for a kernel, from `#[kernel(body(..))]`.
//!
//! A kernel that takes one inlines a call to it in place of its own body. One capture has one [`Wish`], which holds for
//! every kernel that it inlines; build.rs captures again for each wish that the [`Survey`] shows to matter.

use std::cell::RefCell;

use tilekiln_ir::{Access, Location, Piece};

use crate::call::Signature;

/// One `body(..)` of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Body {
    /// The function's name.
    pub function: &'static str,
    /// The name under which a launch asks for it.
    pub variant: Option<&'static str>,
    /// The device or rung that it is for.
    pub on: Option<&'static str>,
}

/// Which bodies a capture takes.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// The named variant.
    pub variant: Option<&'static str>,
    /// The names of the target, from the widest to the narrowest: `cuda`, `cuda:sm_80`.
    pub targets: Vec<String>,
    /// What the `println!`s of the instance's earlier captures write.
    pub lines: Vec<Vec<Piece>>,
}

/// The bodies that a capture met.
#[derive(Debug, Default)]
pub struct Survey {
    /// Each, with the place of its kernel.
    pub offered: Vec<(Body, Location)>,
    /// Those that it took, once each.
    pub taken: Vec<Body>,
}

#[derive(Default)]
struct State {
    wish: Wish,
    survey: Survey,
    /// The kernels whose bodies are replaced just now, outermost first.
    active: Vec<Replaced>,
}

struct Replaced {
    kernel: &'static str,
    offered: &'static [Body],
    function: &'static str,
    /// How many calls deep the kernel is.
    depth: usize,
    /// How it holds each parameter that is a tensor.
    accesses: Vec<Option<Access>>,
}

thread_local!(static STATE: RefCell<State> = RefCell::default());

/// Runs a capture under a wish.
pub(crate) fn under<R>(wish: &Wish, capture: impl FnOnce() -> R) -> (R, Survey) {
    STATE.set(State { wish: wish.clone(), ..State::default() });
    (capture(), STATE.take().survey)
}

pub(crate) fn earlier_lines() -> Vec<Vec<Piece>> {
    STATE.with_borrow(|state| state.wish.lines.clone())
}

/// The number of the body that the innermost of `calls` takes, until [`end`]. A named variant beats a rung, and a rung
/// beats a device.
pub(crate) fn begin(
    calls: &mut [&'static Signature],
    at: &Location,
    offered: &'static [Body],
    accesses: &[Option<Access>],
) -> Option<usize> {
    let (depth, signature) = (calls.len(), calls.last_mut()?);
    STATE.with_borrow_mut(|State { wish, survey, active }| {
        survey.offered.extend(offered.iter().map(|&body| (body, at.clone())));
        // A body may call the kernel that it stands in for, and then means that kernel's own.
        if active.iter().any(|replaced| replaced.kernel == signature.name && replaced.offered == offered) {
            return None;
        }
        let merit = |body: &Body| {
            let narrowness =
                body.on.map_or(Some(0), |on| Some(1 + wish.targets.iter().position(|name| name == on)?))?;
            (body.variant.is_none() || body.variant == wish.variant).then_some((body.variant.is_some(), narrowness))
        };
        let (_, number) = offered.iter().enumerate().filter_map(|(number, body)| Some((merit(body)?, number))).max()?;
        let body = offered[number];
        if !survey.taken.contains(&body) {
            survey.taken.push(body);
        }
        let (kernel, accesses) = (signature.name, accesses.to_vec());
        active.push(Replaced { kernel, offered, function: body.function, depth, accesses });
        // The kernel's tile sizes belong to its own body.
        *signature = Box::leak(Box::new(Signature { hints: &[], ..**signature }));
        Some(number)
    })
}

/// Notes that the kernel which is `depth` calls deep has ended, and tells whether any body has been taken so far.
pub(crate) fn end(depth: usize) -> bool {
    STATE.with_borrow_mut(|state| {
        state.active.pop_if(|replaced| replaced.depth == depth);
        !state.survey.taken.is_empty()
    })
}

/// If the innermost of `calls` stands in for a kernel: that kernel's name, and how it holds a parameter.
pub(crate) fn replaced(calls: &[&'static Signature], param: usize) -> Option<(&'static str, Option<Access>)> {
    STATE.with_borrow(|state| {
        let replaced = state.active.last()?;
        let is_direct = replaced.depth + 1 == calls.len() && calls.last()?.name == replaced.function;
        is_direct.then(|| (replaced.kernel, replaced.accesses.get(param).copied().flatten()))
    })
}
