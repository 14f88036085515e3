//! The ceilings and the times of the roofline plot, from what `probe --json` and `bench --json` print.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tilekiln::Device;

use crate::input;
use crate::probe::{Prober, Reading};

/// The most bytes of such a file.
const LARGEST: u64 = 16 << 20;

/// The footprint of a short probe, and how long it measures each figure.
const PROBE_BYTES: u64 = 256 << 20;
const PROBE_SECONDS: f64 = 0.2;

#[derive(Serialize)]
pub struct Roof {
    pub device: String,
    /// Whether the processor only plays the device's part.
    pub software: bool,
    pub gb_per_second: f64,
    pub gflop_per_second: f64,
}

/// A launch that was timed.
#[derive(Deserialize, Serialize)]
pub struct Timing {
    pub kernel: String,
    shape: String,
    flops: f64,
    bytes: f64,
    best_seconds: f64,
    #[serde(skip_serializing)]
    ceiling_gb_per_second: f64,
    #[serde(skip_serializing)]
    ceiling_gflop_per_second: f64,
}

#[derive(Deserialize)]
struct Probed {
    device: String,
    software: bool,
    ceilings: Vec<Ceiling>,
}

#[derive(Deserialize)]
struct Ceiling {
    value: Option<f64>,
    unit: String,
}

#[derive(Deserialize)]
struct Benched {
    device: String,
    software: bool,
    results: Vec<Timing>,
}

fn read<T: DeserializeOwned>(path: &Path, command: &str) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_str(&input::text(path, LARGEST)?)?);
    read().with_context(|| format!("cannot read {} as the output of `tilekiln {command} --json`", path.display()))
}

impl Roof {
    /// The highest of each kind of rate in a file.
    fn new(path: &Path, device: String, software: bool, rates: [Vec<f64>; 2]) -> Result<Roof> {
        let [gb_per_second, gflop_per_second] = rates.map(|all| all.into_iter().fold(0.0, f64::max));
        let is_sound = |rate: f64| (1e-9..1e12).contains(&rate);
        ensure!(is_sound(gb_per_second) && is_sound(gflop_per_second), "{} lacks a ceiling", path.display());
        Ok(Roof { device, software, gb_per_second, gflop_per_second })
    }

    /// A short probe, which runs only the command's own kernels.
    pub fn of_this_cpu() -> Result<Roof> {
        let device = Device::cpu()?;
        let prober = Prober { device: &device, seconds: PROBE_SECONDS };
        let rates = [prober.read(Reading::Stream, PROBE_BYTES)?, prober.copy(PROBE_BYTES)?, prober.multiply()?];
        let [read, copied, gflop_per_second] = rates.map(|rate| rate.per_second / 1e9);
        Ok(Roof { device: device.to_string(), software: false, gb_per_second: read.max(copied), gflop_per_second })
    }

    pub fn read(path: &Path) -> Result<Roof> {
        let Probed { device, software, ceilings } = read(path, "probe")?;
        let of = |unit| ceilings.iter().filter(|one| one.unit == unit).filter_map(|one| one.value).collect();
        Roof::new(path, device, software, ["GB/s", "GFLOP/s"].map(of))
    }
}

/// The times in a file, and the ceilings that were measured with them.
pub fn timings(path: &Path) -> Result<(Vec<Timing>, Roof)> {
    let Benched { device, software, results } = read(path, "bench")?;
    let rates = results.iter().map(|one| (one.ceiling_gb_per_second, one.ceiling_gflop_per_second)).unzip();
    Ok((results, Roof::new(path, device, software, <(_, _)>::into(rates))?))
}
