//! A kernel with its launches, and their text.

use std::fmt;
use std::str::FromStr;

use tilekiln_generator::{Options, Random, Run, generate, generate_byte_dot, generate_products};
use tilekiln_ir::{Kernel, check_rules};

/// A kernel with its launches. Its text is the kernel's, after a line `// run SEED A=5 B=7` for each launch.
///
/// A launch's seed gives its arguments and their views. With a seed of 0, the views are dense.
#[derive(Clone, Debug)]
pub struct Case {
    /// The kernel, as a user's would be captured.
    pub kernel: Kernel,
    /// Its launches.
    pub runs: Vec<Run>,
    /// Whether its results are exact on WGSL too. The text says so with a line `// portable`.
    pub portable: bool,
    /// How far a float may be off, as `Sample::difference` counts. Generated kernels get none. The line is `// within 1e-5`.
    pub tolerance: f64,
}

impl Case {
    /// The first of the seeds whose kernels are dots of bytes.
    pub const BYTE_DOTS: u64 = 2_000_000_000;

    /// The first of the seeds whose kernels are loops of large dots.
    pub const PRODUCTS: u64 = 3_000_000_000;

    /// The random case for a seed. Below [`Case::BYTE_DOTS`], those of even seeds are portable.
    pub fn generate(seed: u64) -> Case {
        if seed >= Case::BYTE_DOTS {
            let (kernel, runs) = if seed >= Case::PRODUCTS { generate_products(seed) } else { generate_byte_dot(seed) };
            return Case { kernel, runs, portable: false, tolerance: 0.0 };
        }
        let volume = Random::named(seed, "volume").pick(&[200, 1000, 1000, 4000, 4000, 4000, 16_000, 60_000]);
        let portable = seed.is_multiple_of(2);
        let (kernel, runs) = generate(seed, Options { volume, portable });
        Case { kernel, runs, portable, tolerance: 0.0 }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.portable {
            writeln!(f, "// portable")?;
        }
        if self.tolerance > 0.0 {
            writeln!(f, "// within {:e}", self.tolerance)?;
        }
        for run in &self.runs {
            let dims: String = run.dims.iter().map(|(name, size)| format!(" {name}={size}")).collect();
            writeln!(f, "// run {}{dims}", run.seed)?;
        }
        f.write_str(&self.kernel.to_string_without_locations())
    }
}

impl FromStr for Case {
    type Err = String;

    fn from_str(text: &str) -> Result<Case, String> {
        let kernel = Kernel::parse(text).and_then(|kernel| check_rules(&kernel).map(|()| kernel));
        let kernel = kernel.map_err(|fault| fault.to_string())?;
        let lines = |start: &'static str| text.lines().filter_map(move |line| line.strip_prefix(start));
        let run = |line: &str| {
            let mut words = line.split_whitespace();
            let seed = words.next()?.parse().ok()?;
            let dims =
                words.map(|word| word.split_once('=').and_then(|(name, size)| Some((name.into(), size.parse().ok()?))));
            Some(Run { seed, dims: dims.collect::<Option<_>>()? })
        };
        let runs = lines("// run ").map(run).collect::<Option<Vec<Run>>>().filter(|runs| !runs.is_empty());
        let runs = runs.ok_or("a case needs lines such as `// run 1 M=5 N=7`")?;
        let tolerance =
            lines("// within ").next().map_or(Ok(0.0), str::parse).map_err(|_| "`within` needs a number")?;
        Ok(Case { kernel, runs, portable: lines("// portable").next().is_some(), tolerance })
    }
}
