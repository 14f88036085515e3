//! Holds artifacts to the interpreter, within the bounds that the semantics give each element.

mod oracle;
mod shapes;

use std::collections::HashMap;

use anyhow::{Error, Result};
use oracle::Expected;
pub use oracle::{Tally, compare, finite_magnitude};
use tilekiln::{Device, ErrorKind};
use tilekiln_bundle::DeviceKind;
use tilekiln_ir::Kernel;
use tilekiln_ir::interpreter::Arithmetic;

use crate::arguments::Shape;
use crate::execute::{Case, Fill, Given, Loaded};

/// Tries artifacts of one body of one instance, and keeps the interpreter's results for the next.
pub struct Examiner {
    kernel: Kernel,
    given: Given,
    seed: u64,
    /// The sizes that every case has.
    pinned: Vec<Option<i64>>,
    /// Sizes that the cases should come near, in place of the usual ones.
    pub near: Option<Vec<i64>>,
    known: HashMap<(Vec<i64>, Arithmetic, bool), Result<Expected, String>>,
}

pub enum Verdict {
    Passed(Evidence),
    Failed(String),
    /// No case could judge it, for this reason.
    Untried(String),
}

#[derive(Default)]
pub struct Evidence {
    pub shapes: Vec<Shape>,
    /// One for each output.
    pub tallies: Vec<Tally>,
    /// Why other cases were left out.
    pub dropped: Vec<String>,
}

impl Examiner {
    /// `kernel` is the IR as it was captured.
    pub fn new(kernel: Kernel, given: Given, pinned: &Shape, seed: u64) -> Examiner {
        let pinned = kernel.interface.dims.values().map(|name| pinned.get(name)).collect();
        Examiner { kernel, given, seed, pinned, near: None, known: HashMap::new() }
    }

    pub fn examine(&mut self, loaded: &Loaded, device: &Device) -> Verdict {
        let Loaded { artifact, interface, .. } = loaded;
        let is_wgsl = artifact.arch.device() == DeviceKind::Wgpu;
        let arithmetic = if is_wgsl { Arithmetic::Wgsl } else { Arithmetic::Ieee };
        let cases = shapes::cases(&self.kernel, interface, &artifact.guards, &self.pinned, self.near.as_deref());
        // The first case is tried with both kinds of data, for a kernel that makes only NaNs of negative numbers.
        let cases = cases.first().map(|dims| (dims, true)).into_iter().chain(cases.iter().map(|dims| (dims, false)));
        let mut evidence = Evidence::default();
        for (dims, tame) in cases {
            let expected = match self.expected(dims, arithmetic, tame) {
                Ok(expected) => expected,
                Err(reason) => {
                    evidence.dropped.push(reason.clone());
                    continue;
                }
            };
            let shape = &expected.case.shape;
            let outputs = loaded.run(device, &expected.case);
            match outputs.and_then(|outputs| expected.judge(&outputs, &mut evidence.tallies)) {
                Ok(()) => evidence.shapes.push(shape.clone()),
                Err(error) if is_refusal(&error) => evidence.dropped.push(format!("{error:#}")),
                Err(error) if shape.0.is_empty() => return Verdict::Failed(format!("{error:#}")),
                Err(error) => return Verdict::Failed(format!("at {shape}, {error:#}")),
            }
        }
        if evidence.tallies.iter().any(|tally| tally.compared > 0) {
            return Verdict::Passed(evidence);
        }
        Verdict::Untried(match evidence.dropped.into_iter().next() {
            _ if evidence.tallies.iter().any(|tally| tally.unbounded > 0) => "rounding decides all its outputs".into(),
            _ if !evidence.shapes.is_empty() => "it has no output to compare".into(),
            Some(reason) => reason,
            None if self.pinned.iter().any(Option::is_some) => "it does not take the given sizes".into(),
            None => "no sizes were found that it takes: give some with `--shape`".into(),
        })
    }

    /// Data that trips an assertion, or that the interpreter cannot finish, gives way to tame data.
    fn expected(&mut self, dims: &[i64], arithmetic: Arithmetic, tame: bool) -> &Result<Expected, String> {
        self.known.entry((dims.to_vec(), arithmetic, tame)).or_insert_with(|| {
            let attempt = |fill| {
                let case = Case::new(&self.kernel.interface, dims, &self.given, fill, self.seed)?;
                Expected::new(&self.kernel, case, arithmetic)
            };
            let wild = (!tame).then(|| attempt(Fill::Wild).ok()).flatten();
            wild.map_or_else(|| attempt(Fill::Tame), Ok).map_err(|error| format!("the interpreter stops: {error:#}"))
        })
    }
}

/// Whether the runtime declined a launch, which says nothing against the code.
pub fn is_refusal(error: &Error) -> bool {
    let kind = error.downcast_ref::<tilekiln::Error>().map(tilekiln::Error::kind);
    // A shader that does not compile is unsupported too, so that a program can fall back to the CPU.
    matches!(kind, Some(ErrorKind::Unsupported | ErrorKind::OutOfMemory))
        && !format!("{error:#}").contains("refused its shader")
}
