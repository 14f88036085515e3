//! `tilekiln bench`: the time of a launch, and how near that is to what the device can do.

use anyhow::Result;
use serde::Serialize;

use crate::cost;
use crate::execute::{Case, DeviceArgument, Fill, Loaded, Timed, VariantArgument, Workload, quietly, seconds, time};
use crate::output::{self, Format, Table, digits, duration};
use crate::probe::{Prober, Reading};
use crate::progress::Progress;
use crate::rebuild::Form;
use crate::source::SourceArguments;

/// A larger footprint fits no cache either.
const LARGEST_FOOTPRINT: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    workload: Workload,
    /// How long each shape is timed for. Its ceilings take about as long again
    #[arg(long, default_value = "1", value_parser = seconds)]
    seconds: f64,
    #[command(flatten)]
    device: DeviceArgument,
    #[command(flatten)]
    variant: VariantArgument,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    timed: Timed,
    results: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    kernel: String,
    shape: String,
    artifact: String,
    best_seconds: f64,
    median_seconds: f64,
    #[serde(flatten)]
    cost: cost::Cost,
    /// At the best time.
    gb_per_second: f64,
    gflop_per_second: f64,
    ceiling_gb_per_second: f64,
    ceiling_gflop_per_second: f64,
    /// Which of the ceilings allows less, and the share of it that was reached.
    bound: &'static str,
    share: f64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let source = arguments.source.open()?;
    let ((given, launches), device) = (arguments.workload.read(&source)?, arguments.device.open()?);
    let prober = Prober { device: &device, seconds: arguments.seconds / 4.0 };
    let (mut results, mut peak, mut progress) = (Vec::new(), None, Progress::default());
    for (number, (found, dims)) in launches.iter().enumerate() {
        let case = Case::new(&found.instance.interface, dims, &given, Fill::Typical, 0)?;
        case.assumptions(&given).filter(|_| number == 0).inspect(|assumed| output::note(assumed));
        let (shape, mut resident) = (case.shape.to_string(), case.upload(&device)?);
        drop(case);
        let args = resident.args();
        progress.clear();
        let loaded = arguments.variant.asking(*found, || Loaded::selected(*found, &device, &args))?;
        progress.bar(number, launches.len(), &shape);
        quietly(|| loaded.program.launch(&args))?;
        let times = time(&device, arguments.seconds, || loaded.program.launch(&args))?;
        drop(args);
        drop(resident);

        // The same footprint gives a cache the same chance to help.
        let cost = cost::of(&Form::of(&loaded.artifact).fused(*found)?.0, dims);
        let footprint = (cost.bytes as u64).min(LARGEST_FOOTPRINT);
        let reads = [Reading::Stream, Reading::Interleaved].map(|reading| prober.read(reading, footprint));
        let mut rates = reads.into_iter().chain([prober.copy(footprint)]);
        let bandwidth = rates.try_fold(0.0, |most: f64, rate| rate.map(|rate| most.max(rate.per_second)))?;
        let peak = *match &mut peak {
            Some(known) => known,
            None => peak.insert(prober.multiply()?.per_second),
        };
        let (moving, computing) = (cost.bytes / bandwidth, cost.flops / peak);
        results.push(Row {
            kernel: found.to_string(),
            shape,
            artifact: loaded.name,
            best_seconds: times.best,
            median_seconds: times.median,
            cost,
            gb_per_second: cost.bytes / times.best / 1e9,
            gflop_per_second: cost.flops / times.best / 1e9,
            ceiling_gb_per_second: bandwidth / 1e9,
            ceiling_gflop_per_second: peak / 1e9,
            bound: if computing > moving { "arithmetic" } else { "memory" },
            share: moving.max(computing) / times.best,
        });
    }
    progress.clear();
    let report = Report { timed: Timed::of(&device), results };
    arguments.format.print(&report, || output::text(&plain(&report)))
}

fn plain(Report { timed, results }: &Report) -> String {
    let mut table =
        Table::new(["kernel", "shape", "artifact", "best", "median", "GB/s", "GFLOP/s", "share", "of the ceiling"]);
    for row in results {
        let ceiling = match row.bound {
            "memory" => format!("{} GB/s", digits(row.ceiling_gb_per_second)),
            _ => format!("{} GFLOP/s", digits(row.ceiling_gflop_per_second)),
        };
        let (times, share) =
            ([row.best_seconds, row.median_seconds].map(duration), format!("{:.0}%", 100.0 * row.share));
        let rates = [row.gb_per_second, row.gflop_per_second].map(digits);
        table.row([
            &row.kernel,
            &row.shape,
            &row.artifact,
            &times[0],
            &times[1],
            &rates[0],
            &rates[1],
            &share,
            &ceiling,
        ]);
    }
    let mut text = format!("{}\n{table}", timed.heading());
    if results.iter().any(|row| row.cost.approximate) {
        text += "\nThe work depends on the data, so the rates and the share are estimates.\n";
    }
    if results.iter().any(|row| row.bound == "arithmetic" && row.share > 1.0) {
        text += "\nThe ceiling is that of multiply-adds on f32, which tensor cores and dots of bytes can pass.\n";
    }
    text
}
