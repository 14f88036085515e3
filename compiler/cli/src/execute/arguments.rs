//! The flags that say what to launch, where, and for how long.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use tilekiln::Device;

use super::{Given, GivenArguments};
use crate::arguments::{Pick, Shape};
use crate::source::{Found, Source};

/// One kernel with its arguments, at some shapes.
#[derive(clap::Args)]
pub struct Workload {
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    given: GivenArguments,
    /// The sizes that no input has, as in M=1024,K=1024,N=1024. Repeat it for more shapes
    #[arg(long, value_name = "NAME=SIZE")]
    shape: Vec<Shape>,
}

/// The instance that a launch takes, and its dimensions.
pub type Launch<'a> = (Found<'a>, Vec<i64>);

impl Workload {
    /// The arguments, and a launch for each shape, or else one for the arrays' own.
    pub fn read<'a>(&self, source: &'a Source) -> Result<(Given, Vec<Launch<'a>>)> {
        let all = self.pick.all(source)?;
        let given = self.given.read(all[0])?;
        let launch = |shape: &Shape| {
            let found = given.instances(&all, shape)?[0];
            Ok((found, given.sizes(&found.instance.interface, shape).dims(found)?))
        };
        let own = self.shape.is_empty().then(Shape::default);
        let launches = self.shape.iter().chain(&own).map(launch).collect::<Result<_>>()?;
        Ok((given, launches))
    }
}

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

/// Reads `--seconds`.
pub fn seconds(text: &str) -> Result<f64, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.ok_or_else(|| "expected a number of seconds, from 0.001 to 1000000".into())
}
