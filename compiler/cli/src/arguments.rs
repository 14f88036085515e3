//! The arguments that several commands share.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use tilekiln_bundle::{Arch, Instance};
use tilekiln_ir::Interface;

use crate::source::{Found, Source, by_kernel};

/// No tensor has a longer dimension.
const LONGEST: i64 = 1 << 40;

/// One kernel, and some or all of its instances.
#[derive(clap::Args)]
pub struct Pick {
    /// The kernel's name, or as much of its path as sets it apart
    pub kernel: String,
    #[command(flatten)]
    pub instance: InstanceChoice,
}

impl Pick {
    /// The instances that match. There is at least one.
    pub fn all<'a>(&self, source: &'a Source) -> Result<Vec<Found<'a>>> {
        let all = source.select(Some(&self.kernel), &self.instance)?;
        ensure!(
            by_kernel(&all).count() == 1,
            "{} has several kernels `{}`, from different crates: name one crate with `--package`",
            source.origin,
            all[0].kernel.path
        );
        Ok(all)
    }
}

/// Some kernels, or all.
#[derive(clap::Args)]
pub struct Filter {
    /// A kernel's name, or as much of its path as sets it apart [default: every kernel]
    pub kernel: Option<String>,
    #[command(flatten)]
    pub instance: InstanceChoice,
}

impl Filter {
    /// The instances that match. There is at least one.
    pub fn all<'a>(&self, source: &'a Source) -> Result<Vec<Found<'a>>> {
        source.select(self.kernel.as_deref(), &self.instance)
    }
}

/// Values for some of the names that a kernel lists.
#[derive(Clone, Default, clap::Args)]
pub struct InstanceChoice {
    /// Picks among a kernel's instances, as in T=f16,D=64
    #[arg(long = "instance", value_name = "NAME=VALUE", value_delimiter = ',', value_parser = pair)]
    pub values: Vec<(String, String)>,
}

impl InstanceChoice {
    pub fn matches(&self, instance: &Instance) -> bool {
        self.values.iter().all(|value| instance.choices.contains(value))
    }
}

fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => Ok((name.into(), value.into())),
        _ => Err(format!("`{text}` is not NAME=VALUE")),
    }
}

/// Sizes by the names of dimensions: `M=1024,N=64`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape(pub Vec<(String, i64)>);

impl Shape {
    /// The inverse of [`Shape::dims`].
    pub fn of(interface: &Interface, dims: &[i64]) -> Shape {
        Shape(interface.dims.values().cloned().zip(dims.iter().copied()).collect())
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        self.0.iter().find(|(known, _)| known == name).map(|&(_, size)| size)
    }

    /// The first of `instances` whose listed dimensions, such as `D = 64`, agree with these sizes.
    pub fn instance<'a>(&self, instances: &[Found<'a>]) -> Result<Found<'a>> {
        let agrees = |(name, value): &(String, String)| {
            self.get(name).is_none_or(|size| *value == "_" || *value == size.to_string())
        };
        let found = instances.iter().find(|found| found.instance.choices.iter().all(agrees));
        found.copied().ok_or_else(|| {
            let labels: Vec<_> = instances.iter().map(Found::to_string).collect();
            anyhow::anyhow!("no instance takes {self}: there are {}", labels.join(", "))
        })
    }

    /// The size of each run-time dimension of an instance, in order. Every one must be named, and nothing unknown.
    pub fn dims(&self, found: Found<'_>) -> Result<Vec<i64>> {
        let names: Vec<&str> = found.instance.interface.dims.values().map(String::as_str).collect();
        let is_listed = |name: &str| found.instance.choices.iter().any(|(listed, _)| listed == name);
        if let Some((name, _)) = self.0.iter().find(|(name, _)| !names.contains(&&**name) && !is_listed(name)) {
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            bail!("`{found}` has no dimension `{name}`: it has {known}");
        }
        let missing: Vec<_> = names.iter().filter(|name| self.get(name).is_none()).copied().collect();
        if !missing.is_empty() {
            let example = names.iter().map(|name| format!("{name}={}", self.get(name).unwrap_or(256)));
            let example = example.collect::<Vec<_>>().join(",");
            bail!("`{found}` needs a size for {}, as in `--shape {example}`", missing.join(", "));
        }
        Ok(names.iter().filter_map(|name| self.get(name)).collect())
    }
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Shape, String> {
        let mut shape = Shape::default();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let (name, value) = pair(part)?;
            let size = value.replace('_', "").parse().ok().filter(|size| (0..=LONGEST).contains(size));
            let size = size.ok_or_else(|| format!("`{name}` must be a whole number from 0 to 2^40, not `{value}`"))?;
            if shape.get(&name).is_some() {
                return Err(format!("`{name}` is given twice"));
            }
            shape.0.push((name, size));
        }
        Ok(shape)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|(name, size)| format!("{name}={size}")).collect::<Vec<_>>().join(","))
    }
}

/// Reads `--arch`: a rung, alone or after its device, as in `sm_80` or `cuda:sm_80`.
pub fn arch(text: &str) -> Result<Arch, String> {
    Arch::ALL.iter().copied().find(|&arch| text == arch.name() || text == arch.target()).ok_or_else(|| {
        let known: Vec<_> = Arch::ALL.iter().map(|arch| arch.name()).collect();
        format!("the rungs are {}", known.join(", "))
    })
}
