//! What the commands that launch kernels share: their arguments, their devices, loading code, and timing it.

mod case;
mod given;
mod load;
mod timing;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
pub use case::{Case, Fill, Resident, Value};
pub use given::{Given, GivenArguments, has_ending, parameters};
pub use load::{Loaded, Loader, select};
use serde::Serialize;
use tilekiln::Device;
pub use timing::{digits, duration, time};

use crate::source::Found;

#[derive(clap::Args)]
pub struct DeviceArgument {
    /// Runs on this device, such as cpu, cuda:1 or wgpu:core [default: TILEKILN_DEVICE, or else the best]
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
}

impl DeviceArgument {
    /// The device is always opened by name, so that a GPU's launch never falls back to the CPU unseen.
    pub fn open(&self) -> Result<Device> {
        Ok(match &self.device {
            Some(name) => Device::by_name(name)?,
            None => Device::by_name(Device::best()?.name())?,
        })
    }
}

#[derive(clap::Args)]
pub struct VariantArgument {
    /// Asks for the body that has this name, as `with_variant` does
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
}

impl VariantArgument {
    /// Makes some launches of `found` that ask for the variant.
    pub fn asking<R>(&self, found: Found<'_>, launches: impl FnOnce() -> Result<R>) -> Result<R> {
        let Some(name) = &self.variant else { return launches() };
        let known: BTreeSet<_> = found.instance.bodies.iter().filter_map(|body| body.variant.as_deref()).collect();
        let list = if known.is_empty() { "none".into() } else { Vec::from_iter(known.clone()).join(", ") };
        ensure!(known.contains(&**name), "`{found}` has no body with the variant `{name}`: it has {list}");
        tilekiln::with_variant(name, launches)
    }
}

/// A device, as the reader of a timing should know it.
#[derive(Clone, Serialize)]
pub struct Timed {
    pub device: String,
    /// Whether the processor is only playing its part.
    pub software: bool,
}

impl Timed {
    pub fn of(device: &Device) -> Timed {
        let described = device.to_string();
        // The simulated driver's only tell is its card's name.
        let is_played = described.contains("(Simulated ") || device.name().starts_with("reference");
        Timed { software: is_played || tilekiln::__private::is_software(device), device: described }
    }

    /// The first lines of a report.
    pub fn heading(&self) -> String {
        let mut heading = format!("On {}\n", self.device);
        if self.software {
            heading += "This device is software or simulated: its times say nothing of any GPU.\n";
        }
        if cfg!(debug_assertions) {
            heading += "This is a debug build of the command, which adds to the cost of each launch.\n";
        }
        heading
    }
}

/// Reads `--seconds`.
pub fn seconds(text: &str) -> Result<f64, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.ok_or_else(|| "expected a number of seconds, from 0.001 to 1000000".into())
}

/// Does `work`, and drops what kernels print in it.
pub fn quietly<R>(work: impl FnOnce() -> R) -> R {
    tilekiln::__private::printed_by(work).0
}
