//! Runs and assembles the GPU target's artifacts with no runtime in between, for the report and for that target's tests.

mod assemble;
mod host;
mod simulate;

pub use assemble::{Assembly, assemble};
pub use host::{Host, Outcome};
pub use simulate::simulate;
