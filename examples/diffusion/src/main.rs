//! Draws a sample by each method on the best device. The argument is the seed.

use std::error::Error;
use std::io::{Write, stdout};
use std::time::Instant;

use diffusion::{Method, Sampler, ring};
use tilekiln::Device;

const ROWS: usize = 20;
const COLUMNS: usize = 40;
const SHADES: &[u8] = b"  .:-=+*#@";

fn main() -> Result<(), Box<dyn Error>> {
    let parse = |text: String| text.parse().map_err(|_| format!("`{text}` is no seed: give a number below 2^32"));
    let seed: u32 = std::env::args().nth(1).map_or(Ok(1), parse)?;
    let (device, mean) = (Device::best()?, ring(ROWS, COLUMNS));
    writeln!(stdout(), "device: {device}")?;
    for method in [Method::Euler, Method::Stochastic { churn: 1.0 }] {
        let mut sampler = Sampler::new(&device, &mean, method)?;
        let sample = sampler.sample(seed, None)?;
        let start = Instant::now();
        sampler.plan.run()?;
        device.sync()?;
        let (microseconds, launches) = (start.elapsed().as_secs_f64() * 1e6, sampler.plan.launches());
        writeln!(stdout(), "\n{method:?}: {} steps in {microseconds:.0} us, each {}", launches.len(), launches[0])?;
        let shade = |value: &f32| SHADES[(((value + 1.0) * 5.0) as usize).min(SHADES.len() - 1)] as char;
        for row in sample.chunks(COLUMNS) {
            writeln!(stdout(), "{}", String::from_iter(row.iter().map(shade)))?;
        }
    }
    Ok(())
}
