//! What the interpreter makes of a case, and whether some outputs agree with that.

use anyhow::{Result, anyhow, bail};
use tilekiln_ir::interpreter::{self, Arithmetic, Bytes, View};
use tilekiln_ir::{Access, Const, DType, Kernel, Log, TensorId};

use super::shapes::{EFFORT, effort};
use crate::arrays::Array;
use crate::execute::{Case, Value};

/// A case, with each output and the slack of its elements.
pub struct Expected {
    pub case: Case,
    outputs: Vec<(Array, Vec<f64>)>,
}

/// What comparisons of one output have seen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub compared: u64,
    /// The elements of which the semantics promise nothing.
    pub unbounded: u64,
    /// The largest error, as a share of its element's slack.
    pub worst: f64,
    /// The largest finite slack and magnitude.
    pub slack: f64,
    pub magnitude: f64,
}

impl Expected {
    pub fn new(kernel: &Kernel, case: Case, arithmetic: Arithmetic) -> Result<Expected> {
        let (mut tensors, mut scalars) = (Vec::new(), Vec::new());
        for (_, value) in &case.values {
            match value {
                Value::Tensor(array, access) => tensors.push((array.clone(), *access)),
                Value::Scalar(value) => scalars.push(*value),
                Value::Flag(_) => {}
            }
        }
        if kernel.interface.log.is_some() {
            tensors.push((Array::repeating(DType::U32, &Log::SHAPE, 1, || Const::zero(DType::U32))?, Access::Temp));
        }
        let views = tensors.iter_mut().map(|(array, _)| View {
            strides: array.strides(),
            offset: 0,
            bytes: Bytes::Write(&mut array.bytes),
        });
        // Only a loop whose length the data decides goes far past the estimate.
        let limit = 16.0 * effort(kernel, &case.dims).max(EFFORT);
        let slack =
            interpreter::run_with_slack(kernel, &case.dims, views.collect(), &scalars, arithmetic, limit as u64);
        let slack = slack
            .map_err(|fault| if fault.location.line == 0 { anyhow!(fault.message) } else { anyhow!("{fault}") })?;
        let written = (0..).zip(tensors).filter(|(_, (_, access))| *access == Access::Write);
        let outputs = written.map(|(number, (array, _))| {
            let slack = (0..array.elements().len()).map(|at| slack.of(TensorId::from_u32(number), at)).collect();
            (array, slack)
        });
        Ok(Expected { outputs: outputs.collect(), case })
    }

    /// Adds to each output's tally, or describes the first wrong element.
    pub fn judge(&self, found: &[(String, Array)], tallies: &mut Vec<Tally>) -> Result<()> {
        tallies.resize(self.outputs.len(), Tally::default());
        for (((name, found), (wanted, slack)), tally) in found.iter().zip(&self.outputs).zip(tallies) {
            compare(name, found, wanted, |element| slack[element], tally)?;
        }
        Ok(())
    }
}

/// Holds each element of `found` to within its slack of `wanted`. Any NaN equals any other, and so do the zeros.
pub fn compare(
    name: &str,
    found: &Array,
    wanted: &Array,
    slack: impl Fn(usize) -> f64,
    tally: &mut Tally,
) -> Result<()> {
    for (element, (got, want)) in found.elements().zip(wanted.elements()).enumerate() {
        let (slack, error) = (slack(element), if got == want { 0.0 } else { interpreter::distance(got, want) });
        if slack == f64::INFINITY {
            tally.unbounded += 1;
            continue;
        }
        if error > slack {
            let within = if slack == 0.0 { "exactly".into() } else { format!("within {slack:.1e} of") };
            bail!("{name}{:?} is {got}, but must be {within} {want}", wanted.index_of(element));
        }
        tally.compared += 1;
        tally.worst = tally.worst.max(if error == 0.0 { 0.0 } else { error / slack });
        tally.slack = tally.slack.max(slack);
        tally.magnitude = tally.magnitude.max(finite_magnitude(want));
    }
    Ok(())
}

pub fn finite_magnitude(value: Const) -> f64 {
    Some(value.to_float().abs()).filter(|magnitude| magnitude.is_finite()).unwrap_or(0.0)
}
