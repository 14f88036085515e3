//! `tilekiln tune`: looks for faster tile sizes and variants at some shapes, and writes them to the tuning file.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail};
use serde::Serialize;
use tilekiln_bundle::size_class;

use crate::execute::{DeviceArgument, Launch, Timed, Workload, seconds};
use crate::output::{self, Format, Table, duration};
use crate::source::{Found, Origin, SourceArguments};
use crate::tune::file;
use crate::tune::search::{Lab, search};
use crate::tune::trials::Trials;

const FILE: &str = "kernels.tuning";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    workload: Workload,
    /// The time for all shapes together, once the crate is built
    #[arg(long, default_value = "60", value_parser = seconds)]
    seconds: f64,
    /// The tuning file [default: the one that build.rs names, or else kernels.tuning in the package's folder]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgument,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    timed: Timed,
    file: String,
    results: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    kernel: String,
    shape: String,
    default: String,
    default_seconds: f64,
    /// What has beaten the default.
    winner: Option<String>,
    winner_seconds: Option<f64>,
    /// The candidates that were timed, and whether no other was left.
    tried: usize,
    finished: bool,
    rejected: Vec<Rejection>,
}

#[derive(Serialize)]
struct Rejection {
    artifact: String,
    reason: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let source = arguments.source.open()?;
    let start = Instant::now();
    let folder = if let Origin::Crate { folder, .. } = &source.origin { Some(folder.as_path()) } else { None };
    let named = folder.and_then(named_by_build_script);
    let path = arguments.file.clone().or(named.clone()).unwrap_or_else(|| folder.unwrap_or(Path::new("")).join(FILE));
    file::check(&path)?;
    let ((given, launches), device) = (arguments.workload.read(&source)?, arguments.device.open()?);
    check_classes(&launches)?;

    let mut results = Vec::new();
    for (number, (found, dims)) in launches.iter().enumerate() {
        let budget = (arguments.seconds - start.elapsed().as_secs_f64()) / (launches.len() - number) as f64;
        let trials = Trials::new(*found, dims, &given, &device, &path)?;
        trials.case.assumptions(&given).filter(|_| number == 0).inspect(|assumed| output::note(assumed));
        results.push(tune(*found, trials, budget, &path)?);
    }
    let has_won = results.iter().any(|row| row.winner.is_some());
    let report = Report { timed: Timed::of(&device), file: path.display().to_string(), results };
    arguments.format.print(&report, || output::text(&plain(&report)))?;
    if has_won && folder.is_some() && named.is_none() {
        let path = folder.and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(&path);
        output::note(&format!(
            "for the build to read it, build.rs must call `tilekiln::Builder::new().tuning({path:?}).compile()`"
        ));
    }
    Ok(())
}

/// The file in a package's `.tuning("..")`, where that is spelled so plainly.
fn named_by_build_script(folder: &Path) -> Option<PathBuf> {
    let script = fs::read_to_string(folder.join("build.rs")).ok()?;
    let mut code = script.lines().filter(|line| !line.trim_start().starts_with("//"));
    code.find_map(|line| Some(folder.join(line.split_once(".tuning(\"")?.1.split_once('"')?.0)))
}

/// Two shapes of one class would share a row.
fn check_classes(launches: &[Launch<'_>]) -> Result<()> {
    let class = |(found, dims): &Launch<'_>| {
        (found.instance.key, dims.iter().map(|&size| size_class(size as u64)).collect::<Vec<_>>())
    };
    for (number, launch) in launches.iter().enumerate() {
        if let Some(other) = launches[..number].iter().position(|other| class(other) == class(launch)) {
            let (first, second) = (other + 1, number + 1);
            bail!("shapes {first} and {second} round up to the same powers of two, so one row serves both: give one");
        }
    }
    Ok(())
}

fn tune(found: Found<'_>, mut trials: Trials<'_>, budget: f64, path: &Path) -> Result<Row> {
    let (default, seeds) = (trials.default()?, trials.seeds()?);
    let outcome = search(&mut trials, &default, seeds, budget)?;
    let duel = outcome.winner.as_ref().map(|(_, duel)| *duel);
    let default_seconds = duel.map_or_else(|| trials.sample(&default.code), |duel| Ok(duel.holder))?;
    // An earlier winner loses its row only once it has had its turn.
    if duel.is_none() && outcome.seeds_done {
        trials.record(&default.choice, default_seconds)?;
    }
    let (shape, rivals, rejected) =
        (trials.case.shape.to_string(), trials.rivals()?, std::mem::take(&mut trials.rejected));
    drop(trials);
    let nanoseconds = duel.map_or(default_seconds, |duel| duel.challenger) * 1e9;
    for row in rivals.iter().filter(|row| row.nanoseconds as f64 <= nanoseconds) {
        let place = format!("{}:{}", path.display(), row.line);
        output::warn(&format!("{place} also covers {shape} and claims less time, so it decides: narrow or remove it"));
    }
    rejected.iter().for_each(|(artifact, reason)| output::warn(&format!("{artifact} was left out: it {reason}")));
    Ok(Row {
        kernel: found.to_string(),
        shape,
        default: default.code.name,
        default_seconds,
        winner: outcome.winner.map(|(winner, _)| winner.code.name),
        winner_seconds: duel.map(|duel| duel.challenger),
        tried: outcome.tried,
        finished: outcome.done,
        rejected: rejected.into_iter().map(|(artifact, reason)| Rejection { artifact, reason }).collect(),
    })
}

fn plain(Report { timed, file, results }: &Report) -> String {
    let mut table = Table::new(["kernel", "shape", "tried", "default", "time", "winner", "time", "speed"]);
    for row in results {
        let (winner, tried) = (row.winner.as_deref().unwrap_or("the default"), row.tried.to_string());
        let time = row.winner_seconds.map(duration).unwrap_or_default();
        let speed =
            row.winner_seconds.map(|seconds| format!("{:.2}x", row.default_seconds / seconds)).unwrap_or_default();
        table.row([
            &row.kernel,
            &row.shape,
            &tried,
            &row.default,
            &duration(row.default_seconds),
            winner,
            &time,
            &speed,
        ]);
    }
    let mut notes = match results.iter().any(|row| row.winner.is_some()) {
        true => format!("The winners are in {file}.\n"),
        false => "Nothing has beaten the default.\n".into(),
    };
    if results.iter().any(|row| !row.finished) {
        notes += "The time ran out. Another run goes on from the winners, and `--seconds` gives it longer.\n";
    }
    format!("{}\n{table}\n{}", timed.heading(), output::printable(&notes))
}
