//! What the fuse pass did and left, in the user's names and lines.

use std::collections::HashMap;
use std::fmt;

use tilekiln_ir::{Kernel, Location, TensorData};

/// What became of one grid, or of two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// What was done.
    pub outcome: Outcome,
    /// The grids, in the order in which they were to run.
    pub grids: Vec<Site>,
    /// Why.
    pub reason: String,
}

/// A grid as its author knows it. A kernel that is called twice has its grids at one line, but writes other tensors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// Where it was written, or where its first part was if it has been merged.
    pub location: Location,
    /// The names of the tensors that it writes.
    pub writes: Vec<String>,
}

/// What the fuse pass did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// Two pointwise grids became one.
    Chain,
    /// A grid with a dot took in one that reads its result.
    Epilogue,
    /// Any other grid took in one that reads its result.
    Rows,
    /// Two independent grids over the same ranges became one.
    Siblings,
    /// The second grid computes a temp of the first at its loads.
    Inlined,
    /// The second grid was dropped, and its readers take the same results from the first.
    Common,
    /// The grid was dropped, as nothing depends on it.
    Dead,
    /// They stay two grids.
    Kept,
}

/// Numbers the tensors that repeat a name, as temps made in a loop do: `h`, `h#1`. Returns the names as they were.
pub(super) fn tell_apart(kernel: &mut Kernel) -> Vec<String> {
    let mut counts = HashMap::<String, usize>::new();
    let rename = |data: &mut TensorData| {
        let name = data.name.clone();
        let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        if *count > 0 {
            data.name = format!("{name}#{count}");
        }
        name
    };
    kernel.interface.tensors.values_mut().map(rename).collect()
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] = [0, 1].map(|place| self.grids.get(place).map(Site::to_string).unwrap_or_default());
        match self.outcome {
            Outcome::Chain => write!(f, "chained {first} and {second}"),
            Outcome::Epilogue => write!(f, "made {second} an epilogue of {first}"),
            Outcome::Rows => write!(f, "merged {first} and {second}"),
            Outcome::Siblings => write!(f, "paired {first} and {second}"),
            Outcome::Inlined => write!(f, "inlined {first} into {second}"),
            Outcome::Common => write!(f, "reused {first} for {second}"),
            Outcome::Dead => write!(f, "dropped {first}"),
            Outcome::Kept => write!(f, "kept {first} apart from {second}"),
        }?;
        write!(f, ", because {}", self.reason)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.writes[..] {
            [] => write!(f, "a grid"),
            names => write!(f, "the grid of `{}`", names.join("`, `")),
        }?;
        if self.location.line > 0 { write!(f, " ({})", self.location) } else { Ok(()) }
    }
}
