//! `tilekiln probe`: what a device can do at best.

use anyhow::Result;
use serde::Serialize;

use crate::execute::{DeviceArgument, Timed, seconds};
use crate::output::{self, Format, Table, digits};
use crate::probe::{Prober, Rate, Reading, SERIES};
use crate::progress::Progress;

/// The buffers of the wide footprint, and how many times the plain footprint they hold together.
const BUFFERS: u64 = 64;
const WIDTH: u64 = 4;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    device: DeviceArgument,
    /// The MiB that a stream reads, unless the device has less [default: 256, or 1 on a software device]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u64).range(1..=4096))]
    size: Option<u64>,
    /// How long each figure is measured for
    #[arg(long, default_value = "0.5", value_parser = seconds)]
    seconds: f64,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    timed: Timed,
    ceilings: Vec<Ceiling>,
}

#[derive(Serialize)]
struct Ceiling {
    name: &'static str,
    /// Nothing where the device has no such thing.
    value: Option<f64>,
    unit: &'static str,
    method: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let device = arguments.device.open()?;
    let (prober, timed) = (Prober { device: &device, seconds: arguments.seconds }, Timed::of(&device));
    let bytes = arguments.size.unwrap_or(if timed.software { 1 } else { 256 }) << 20;
    let (mut ceilings, mut progress) = (Vec::new(), Progress::default());
    let mut add = |name, value, unit, method| {
        ceilings.push(Ceiling { name, value, unit, method });
        progress.bar(ceilings.len(), 9, name);
    };
    let mut moved = |name, rate: Rate, method: &str| {
        let size = rate.size as f64 / f64::from(1 << 20);
        add(name, Some(rate.per_second / 1e9), "GB/s", format!("{size} MiB {method}"));
    };
    moved("stream", prober.read(Reading::Stream, bytes)?, "read in one contiguous stream");
    moved("rows", prober.read(Reading::Interleaved, bytes)?, "read as 16 interleaved rows");
    moved("registers", prober.read(Reading::Crowded, bytes)?, "read as 16 rows, with a tile of sums live for each");
    moved("buffers", prober.read_many(BUFFERS, WIDTH * bytes)?, &format!("read from {BUFFERS} buffers, in one plan"));
    moved("copy", prober.copy(bytes)?, "half read and half written");
    let [planned, launched] = prober.dispatch()?;
    add("dispatch", Some(planned * 1e6), "us", format!("each of {SERIES} in series, in one plan"));
    add("launch", Some(launched * 1e6), "us", format!("each of {SERIES} in series, launched one by one"));
    if ["cuda", "wgpu"].iter().any(|kind| device.name().starts_with(kind)) {
        add("barrier", Some(prober.barrier()? * 1e9), "ns", "each, in exchanges through shared memory".into());
    } else {
        add("barrier", None, "ns", "a task is one thread here, so a grid has none".into());
    }
    let peak = prober.multiply()?;
    add("fma", Some(peak.per_second / 1e9), "GFLOP/s", format!("multiply-adds in registers, on {} f32", peak.size));
    progress.clear();

    let report = Report { timed, ceilings };
    arguments.format.print(&report, || {
        let mut table = Table::new(["ceiling", "value", "unit", "method"]);
        for Ceiling { name, value, unit, method } in &report.ceilings {
            table.row([*name, &value.map_or("-".into(), digits), unit, method]);
        }
        output::text(&format!("{}\n{table}", report.timed.heading()))
    })
}
