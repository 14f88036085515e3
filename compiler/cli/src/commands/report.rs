//! `tilekiln report`: one HTML page that needs nothing else.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use tilekiln_bundle::Arch;

use crate::arguments::{self, Filter, Shape};
use crate::output::{self, Format};
use crate::progress::Progress;
use crate::report::roofline::{self, Roof, Timing};
use crate::report::{self, Gatherer};
use crate::source::{Found, SourceArguments};
use crate::stages::{self, Stage};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    filter: Filter,
    /// The page to write
    #[arg(long, short, value_name = "FILE", default_value = "tilekiln-report.html", conflicts_with = "json")]
    out: PathBuf,
    /// Sizes for the costs and the choice of artifacts, as in M=1024,N=64 [default: up to 1024 each]
    #[arg(long, default_value = "", hide_default_value = true)]
    shape: Shape,
    /// Shows the code of these rungs [default: the best of each kind of device]
    #[arg(long, value_parser = arguments::arch, value_delimiter = ',')]
    arch: Vec<Arch>,
    /// Takes the roofline from what `probe --json` printed [default: a short probe of this CPU]
    #[arg(long, value_name = "FILE")]
    probe: Option<PathBuf>,
    /// Plots the times that `bench --json` printed. Repeat it for more files
    #[arg(long, value_name = "FILE")]
    bench: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let source = arguments.source.open()?;
    let all = arguments.filter.all(&source)?;
    crate::input::spare(arguments.source.from.iter().chain(&arguments.probe).chain(&arguments.bench), &arguments.out)?;
    for (name, _) in &arguments.shape.0 {
        let has = |found: &Found<'_>| found.instance.interface.dims.values().any(|dim| dim == name);
        let lists = |found: &Found<'_>| found.instance.choices.iter().any(|(listed, _)| listed == name);
        ensure!(all.iter().any(|found| has(found) || lists(found)), "no kernel here has a dimension `{name}`");
    }
    let all: Vec<_> = all.into_iter().filter(|found| arguments.shape.instance(&[*found]).is_ok()).collect();
    ensure!(!all.is_empty(), "no instance takes {}", arguments.shape);
    let is_built = |arch: Arch| all.iter().flat_map(|found| &found.instance.artifacts).any(|one| one.arch == arch);
    for &arch in &arguments.arch {
        ensure!(is_built(arch), "{} has no code for {arch}", source.origin);
    }
    let best = [Stage::Asm, Stage::Wgsl, Stage::Ptx].map(|stage| stages::best_rung(stage, is_built));
    let rungs = if arguments.arch.is_empty() { best.into_iter().flatten().collect() } else { arguments.arch.clone() };
    let (roof, timings) = measurements(arguments)?;

    let mut gatherer =
        Gatherer { source: &source, shape: &arguments.shape, rungs: &rungs, listings: Default::default() };
    let (mut instances, mut progress) = (Vec::new(), Progress::default());
    for &found in &all {
        progress.bar(instances.len(), all.len(), &found.to_string());
        instances.push(gatherer.instance(found)?);
    }
    progress.clear();
    let (title, listings) = (source.origin.name(), gatherer.finish()?);
    let data =
        json!({ "title": title, "roof": roof, "timings": timings, "instances": instances, "listings": listings });
    arguments.format.print(&data, || {
        output::write_file(&arguments.out, report::page(&data).as_bytes())?;
        output::text(&format!("{}\n", arguments.out.display()))
    })
}

/// The times must all be of the device whose roof is drawn.
fn measurements(arguments: &Arguments) -> Result<(Roof, Vec<Timing>)> {
    let (mut roof, mut timings) = (arguments.probe.as_deref().map(Roof::read).transpose()?, Vec::new());
    for path in &arguments.bench {
        let (own, measured) = roofline::timings(path)?;
        let device = measured.device.clone();
        let drawn = &roof.get_or_insert(measured).device;
        ensure!(*drawn == device, "{} was timed on {device}, but the roofline is that of {drawn}", path.display());
        timings.extend(own);
    }
    Ok((roof.map_or_else(Roof::of_this_cpu, Ok)?, timings))
}
