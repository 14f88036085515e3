//! `tilekiln check`: each artifact that runs here, against the interpreter.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Result, ensure};
use serde::Serialize;
use tilekiln::Device;
use tilekiln_bundle::Arch;

use crate::arguments::{self, Filter, Shape};
use crate::execute::{Given, GivenArguments, Loader, Timed};
use crate::output::{self, BAD, DIM, Format, Table};
use crate::progress::Progress;
use crate::rebuild::Form;
use crate::source::{Found, SourceArguments};
use crate::verify::{Examiner, Verdict};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    given: GivenArguments,
    /// Fixes some sizes, as in K=4096; the others still vary
    #[arg(long, value_name = "NAME=SIZE", requires = "kernel")]
    shape: Option<Shape>,
    /// Checks only these rungs
    #[arg(long, value_name = "RUNG", value_delimiter = ',', value_parser = arguments::arch)]
    arch: Vec<Arch>,
    /// Seeds the inputs
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Passed,
    Failed,
    /// Its rung runs here, but no case could judge it.
    Untried,
    /// Its rung does not run here.
    #[default]
    Unavailable,
}

#[derive(Default, Serialize)]
struct Row {
    kernel: String,
    artifact: String,
    /// The rung, after its kind of device.
    target: String,
    /// Whether its device is software or simulated.
    software: bool,
    /// That of the code that ran.
    revision: Option<String>,
    status: Status,
    reason: Option<String>,
    shapes: Vec<String>,
    /// Why other cases were left out.
    dropped: Vec<String>,
    compared: u64,
    unbounded: u64,
    /// The largest error as a share of its bound, unless all had to be exact.
    worst: Option<f64>,
}

struct Checker<'a> {
    arguments: &'a Arguments,
    shape: Shape,
    given: Given,
    devices: BTreeMap<Arch, tilekiln::Result<Device>>,
    progress: Progress,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let source = arguments.source.open()?;
    let (all, shape) = (arguments.filter.all(&source)?, arguments.shape.clone().unwrap_or_default());
    let given = arguments.given.read(all[0])?;
    let instances = given.instances(&all, &shape)?;
    let mut checker = Checker { arguments, shape, given, devices: BTreeMap::new(), progress: Progress::default() };
    let mut rows = Vec::new();
    for (number, &found) in instances.iter().enumerate() {
        rows.extend(checker.instance(found, (number, instances.len()))?);
    }
    checker.progress.clear();
    ensure!(!rows.is_empty(), "{} has no artifact for those rungs", source.origin);
    arguments.format.print(&rows, || output::text(&report(&rows)))?;
    let count = |status| rows.iter().filter(|row| row.status == status).count();
    ensure!(count(Status::Failed) == 0, "{} of the artifacts failed", count(Status::Failed));
    ensure!(count(Status::Passed) > 0, "no artifact could be checked");
    Ok(())
}

impl Checker<'_> {
    fn instance(&mut self, found: Found<'_>, (done, total): (usize, usize)) -> Result<Vec<Row>> {
        let (interface, asked) = (&found.instance.interface, &self.arguments.arch);
        let pinned = self.given.sizes(interface, &self.shape);
        // Only the names must be right, since any size may be left open.
        let open = interface.dims.values().filter(|name| pinned.get(name).is_none()).map(|name| (name.clone(), 1));
        Shape(pinned.0.iter().cloned().chain(open).collect()).dims(found)?;

        let (mut rows, mut examiners) = (Vec::new(), BTreeMap::new());
        let rungs = Arch::ALL.iter().copied().filter(|arch| asked.is_empty() || asked.contains(arch));
        for (arch, form) in rungs.flat_map(|arch| Form::all(found, arch).into_iter().map(move |form| (arch, form))) {
            let target = arch.target();
            self.progress.bar(done, total, &format!("{found} on {target}"));
            let device = self.devices.entry(arch).or_insert_with(|| Device::by_name(&target));
            let loader = device.as_ref().map(|device| (device, Loader::stored(found, &form, arch)));
            let examiner = match examiners.entry(form.body) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let kernel = Form { body: form.body, ..Form::default() }.captured(found)?;
                    place.insert(Examiner::new(kernel, self.given.clone(), &pinned, self.arguments.seed))
                }
            };
            for artifact in form.stored(found, arch) {
                let (kernel, name) = (found.to_string(), found.instance.name_of(artifact));
                let mut row = Row { kernel, artifact: name, target: target.clone(), ..Row::default() };
                match &loader {
                    Err(absence) => row.reason = Some(absence.to_string()),
                    Ok((device, loader)) => {
                        let describe = |error: &anyhow::Error| format!("{error:#}");
                        let load =
                            |loader: &Loader<'_>| loader.load(&artifact.variant).map_err(|error| describe(&error));
                        let loaded = loader.as_ref().map_err(describe).and_then(load);
                        row.software = Timed::of(device).software;
                        row.revision = loaded.as_ref().ok().map(|one| format!("{:016x}", one.artifact.origin.revision));
                        row.fill(loaded.map_or_else(Verdict::Failed, |loaded| examiner.examine(&loaded, device)));
                    }
                }
                rows.push(row);
            }
        }
        Ok(rows)
    }
}

impl Row {
    fn fill(&mut self, verdict: Verdict) {
        (self.status, self.reason) = match verdict {
            Verdict::Failed(fault) => (Status::Failed, Some(fault)),
            Verdict::Untried(reason) => (Status::Untried, Some(reason)),
            Verdict::Passed(evidence) => {
                let tallies = evidence.tallies.iter();
                self.compared = tallies.clone().map(|tally| tally.compared).sum();
                self.unbounded = tallies.clone().map(|tally| tally.unbounded).sum();
                self.worst = tallies.filter(|tally| tally.slack > 0.0).map(|tally| tally.worst).reduce(f64::max);
                (self.shapes, self.dropped) =
                    (evidence.shapes.iter().map(Shape::to_string).collect(), evidence.dropped);
                (Status::Passed, None)
            }
        };
    }

    fn remark(&self) -> String {
        if let Some(reason) = &self.reason {
            return reason.clone();
        }
        let error =
            self.worst.map_or("exact".into(), |worst| format!("within {:.0}% of the bound", (100.0 * worst).ceil()));
        let unbounded = (self.unbounded > 0).then(|| format!("{} more elements have no bound", self.unbounded));
        let dropped =
            self.dropped.first().map(|reason| format!("{} more cases did not run: {reason}", self.dropped.len()));
        [error].into_iter().chain(unbounded).chain(dropped).collect::<Vec<_>>().join("; ")
    }
}

fn report(rows: &[Row]) -> String {
    let mut table = Table::new(["kernel", "artifact", "result", "cases", "elements", "remark"]);
    let (mut absent, mut played) = (BTreeMap::<_, usize>::new(), Vec::new());
    for row in rows {
        let (style, result) = match row.status {
            Status::Passed => (anstyle::Style::new(), "passed"),
            Status::Failed => (BAD, "FAILED"),
            Status::Untried => (DIM, "untried"),
            Status::Unavailable => {
                *absent.entry((&row.target, row.remark())).or_default() += 1;
                continue;
            }
        };
        let counts = [row.shapes.len() as u64, row.compared]
            .map(|count| if count == 0 { "-".into() } else { count.to_string() });
        table.styled_row(style, [&row.kernel, &row.artifact, result, &counts[0], &counts[1], &row.remark()]);
        played.extend((row.software && !played.contains(&&*row.target)).then_some(&*row.target));
    }
    let mut notes: String = absent
        .iter()
        .map(|((target, reason), count)| format!("{count} for {target} cannot run here: {reason}\n"))
        .collect();
    if !played.is_empty() {
        notes += &format!("These ran in software or simulation, and not on a GPU: {}\n", played.join(", "));
    }
    let [passed, failed, untried, unavailable] = [Status::Passed, Status::Failed, Status::Untried, Status::Unavailable]
        .map(|status| rows.iter().filter(|row| row.status == status).count());
    notes += &format!("{passed} passed, {failed} failed, {untried} untried, {unavailable} cannot run here\n");
    if unavailable == rows.len() {
        output::printable(&notes)
    } else {
        format!("{table}\n{}", output::printable(&notes))
    }
}
