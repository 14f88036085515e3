//! Runs a kernel at any stage of compilation, slowly and exactly. It is the oracle, and the `reference` device.
//!
//! [`run`] takes the caller's memory. [`Sample`] makes seeded arguments and compares results, for tests.
//! [`run_with_slack`] also tells how far a right artifact may differ.
//!
//! A span that is shorter than its capacity gets a dead lane; one shows all that many would. A load leaves zero there,
//! a pointwise operation keeps a zero that it computes there, and [`Op::Mask`](crate::Op::Mask) puts its fill there.
//! Every other dead lane is poisoned, with NaN or a wild integer. Folds take dead lanes in once the kernel is
//! [`masked`](Kernel::masked), so a missing mask spoils the result. Float sums are kept in f64 and rounded once.

mod control;
mod fold;
mod memory;
mod sample;
mod slack;
mod tile;
mod values;
mod watch;

pub use memory::{Bytes, View};
pub use sample::Sample;
pub use slack::{Arithmetic, Slack, distance};
pub use watch::Watch;

use crate::{Const, Diagnostic, Kernel, Rule, verify};

/// How the ranges of grids and loops are cut into spans. A masked kernel is right only at its capacities, so it uses
/// those whatever the cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// Spans of this length, and a shorter last one.
    Spans(u32),
    /// One span for the whole range.
    Whole,
    /// Spans of each axis' capacity, or the whole range where it has none. A whole axis must fit its capacity.
    Scheduled,
}

impl Cut {
    /// The cuts that a test should try.
    pub const ALL: [Cut; 4] = [Cut::Spans(1), Cut::Spans(3), Cut::Whole, Cut::Scheduled];
}

/// Launches `kernel`. `dims`, `tensors` and `scalars` follow the order of its interface; temps are allocated here.
///
/// A malformed kernel, or arguments that break its interface, give an error before anything is written. A failed
/// assertion gives its location and message, and leaves the outputs unspecified.
pub fn run(
    kernel: &Kernel,
    dims: &[i64],
    tensors: Vec<View<'_>>,
    scalars: &[Const],
    cut: Cut,
) -> Result<(), Diagnostic> {
    run_watching(kernel, dims, tensors, scalars, cut, Watch::default())
}

/// The same, but what `watch` asks for fails as an assertion does.
pub fn run_watching(
    kernel: &Kernel,
    dims: &[i64],
    tensors: Vec<View<'_>>,
    scalars: &[Const],
    cut: Cut,
    watch: Watch,
) -> Result<(), Diagnostic> {
    let mut machine = start(kernel, dims, tensors, scalars, cut)?;
    machine.watch = watch;
    kernel.grids.iter().try_for_each(|grid| machine.grid(grid))
}

/// [`run`] on whole ranges, which also gives the [`Slack`] of what it stores.
///
/// It fails too if a branch, an assertion or the end of a loop lies within the slack, and once it has computed more than
/// `effort` elements.
pub fn run_with_slack(
    kernel: &Kernel,
    dims: &[i64],
    tensors: Vec<View<'_>>,
    scalars: &[Const],
    arithmetic: Arithmetic,
    effort: u64,
) -> Result<Slack, Diagnostic> {
    let mut machine = start(kernel, dims, tensors, scalars, Cut::Whole)?;
    machine.tracker = Some(slack::Tracker::new(arithmetic, effort));
    kernel.grids.iter().try_for_each(|grid| machine.grid(grid))?;
    Ok(machine.tracker.map(|tracker| tracker.stored).unwrap_or_default())
}

fn start<'a, 'm>(
    kernel: &'a Kernel,
    dims: &'a [i64],
    tensors: Vec<View<'m>>,
    scalars: &'a [Const],
    cut: Cut,
) -> Result<control::Machine<'a, 'm>, Diagnostic> {
    verify(kernel)?;
    let interface = &kernel.interface;
    let refuse = |message: String| Diagnostic::new(&Default::default(), message);
    if dims.len() != interface.dims.len() {
        return Err(refuse(format!("`{}` has {} dimensions, not {}", kernel.name, interface.dims.len(), dims.len())));
    }
    if !scalars.iter().map(|scalar| scalar.dtype).eq(interface.scalars.values().map(|scalar| scalar.dtype)) {
        return Err(refuse(format!("the scalars do not have the types that `{}` takes", kernel.name)));
    }
    for check in &interface.checks {
        let (size, spelled) = (check.size.eval(dims), interface.spell(&check.size));
        let fault = match (size, &check.rule) {
            (None, _) => format!("`{spelled}` has no value"),
            (Some(size), Rule::FitsI32) if i32::try_from(size).is_err() => format!("`{spelled}` overflows i32"),
            (_, Rule::Equals(other)) if other.eval(dims) != size => {
                format!("`{spelled}` differs from `{}`", interface.spell(other))
            }
            _ => continue,
        };
        return Err(refuse(format!("{fault}, in {}", check.origin)));
    }
    let memory = memory::Memory::new(kernel, dims, tensors).map_err(refuse)?;
    Ok(control::Machine::new(kernel, dims, scalars, memory, cut))
}
