//! Random kernels that obey the language's rules, with arguments for them.
//!
//! Every result is exact, so a test compares without a tolerance. Only the sign of a zero and the bits of a NaN may
//! differ. To that end a float that is summed is a small whole number, a bounded function's result is rounded coarsely,
//! and lanes that scatter to one element agree on its value.

mod bytes;
mod combiners;
mod control;
mod folds;
mod grids;
mod inputs;
mod memory;
mod pipeline;
mod pointwise;
mod products;
mod random;
mod writer;

pub use inputs::Run;
pub use random::Random;
use tilekiln_ir::{Kernel, check_rules, verify};

/// What a kernel may use.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most that the product of its dimensions may be.
    pub volume: u64,
    /// Whether it keeps to what is exact on WGSL: only floats that are small whole numbers.
    pub portable: bool,
}

/// The seeds from this one on give *pipelines*: sequences of grids such as a model's layers make, for the fuse pass.
pub const PIPELINES: u64 = 1_000_000_000;

/// A kernel for a seed that is one dot of bytes, with launches. The other kernels seldom reach the code for those.
pub fn generate_byte_dot(seed: u64) -> (Kernel, Vec<Run>) {
    parsed(bytes::kernel(seed))
}

/// The same for loops of dots that are large enough for a GPU's warpgroups, and for its tensor memory accelerator.
pub fn generate_products(seed: u64) -> (Kernel, Vec<Run>) {
    parsed(products::kernel(seed))
}

fn parsed((text, runs): (String, Vec<Run>)) -> (Kernel, Vec<Run>) {
    let kernel = Kernel::parse(&text).and_then(|kernel| check_rules(&kernel).map(|()| kernel));
    (kernel.unwrap_or_else(|fault| panic!("{fault}\n{text}")), runs)
}

/// The kernel for a seed, with launches at its largest sizes and at smaller ones. It is exact up to the largest.
pub fn generate(seed: u64, options: Options) -> (Kernel, Vec<Run>) {
    let mut seeds = Random::new(seed);
    loop {
        let (text, runs) = match seed {
            ..PIPELINES => writer::Writer::new(seeds.bits(), options).kernel(seed),
            PIPELINES.. => pipeline::Pipeline::new(seeds.bits(), options).kernel(seed),
        };
        let kernel = Kernel::parse(&text).unwrap_or_else(|fault| panic!("{fault}\n{text}"));
        verify(&kernel).unwrap_or_else(|fault| panic!("{fault}\n{text}"));
        // The writer avoids most races, and leaves the rest to the rules.
        if check_rules(&kernel).is_ok() {
            return (kernel, runs);
        }
    }
}
