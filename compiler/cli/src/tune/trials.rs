//! The real [`Lab`]: one instance at one shape on one device, and its rows of the tuning file.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use tilekiln::Device;
use tilekiln_bundle::{Arch, DeviceKind, Instance, TuningRow, size_class};
use tilekiln_ir::{AxisKind, Kernel};

use super::file;
use super::search::{Candidate, Choice, Duel, Knob, Lab};
use crate::arguments::Shape;
use crate::arrays::Array;
use crate::execute::{Case, Fill, Given, Loaded, Loader, Resident, select, time};
use crate::output::{self, duration};
use crate::progress::Progress;
use crate::rebuild::Form;
use crate::source::Found;
use crate::verify::{Evidence, Examiner, Tally, Verdict, compare, finite_magnitude, is_refusal};

/// The seconds for which one side of a round is timed.
const SAMPLE: f64 = 0.015;

pub struct Trials<'a> {
    found: Found<'a>,
    device: &'a Device,
    path: &'a Path,
    given: &'a Given,
    pub arch: Arch,
    pub case: Case,
    /// The copy of the case that is timed.
    resident: Resident,
    examiners: BTreeMap<Option<u32>, Examiner>,
    /// What a launch takes if there is no tuning file.
    default: Choice,
    /// The default's outputs at the full shape, each with how far it may be off as a share of its largest element.
    baseline: Option<Vec<(Array, f64)>>,
    /// The candidates that were left out for a fault, with the reason.
    pub rejected: Vec<(String, String)>,
    start: Instant,
    progress: Progress,
}

impl<'a> Trials<'a> {
    pub fn new(found: Found<'a>, dims: &[i64], given: &'a Given, device: &'a Device, path: &'a Path) -> Result<Self> {
        let (start, case) = (Instant::now(), Case::new(&found.instance.interface, dims, given, Fill::Typical, 0)?);
        let (mut resident, mut untuned) = (case.upload(device)?, Instance::clone(found.instance));
        untuned.artifacts.retain(|artifact| artifact.origin.tiles.is_empty());
        untuned.artifacts.iter_mut().for_each(|artifact| artifact.origin.measured.clear());
        let artifact = select(found, &untuned, device, &resident.args())?;
        let default =
            Choice { body: artifact.origin.body, variant: Some(artifact.variant.clone()), ..Choice::default() };
        let (arch, (examiners, baseline, rejected, progress)) = (artifact.arch, Default::default());
        Ok(Trials {
            found,
            device,
            path,
            given,
            arch,
            case,
            resident,
            examiners,
            default,
            baseline,
            rejected,
            start,
            progress,
        })
    }

    /// The code that a launch takes if there is no tuning file. This comes before any other build.
    pub fn default(&mut self) -> Result<Candidate<Loaded>> {
        let candidate = self.build(&self.default.clone())?.pop();
        candidate.with_context(|| match self.rejected.pop() {
            Some((name, reason)) => format!("cannot tune `{}`, because {name} {reason}", self.found),
            None => format!("this version of tilekiln does not make the default code of `{}`", self.found),
        })
    }

    /// What the file says has won before, then each variant of each body that the rung has.
    pub fn seeds(&self) -> Result<Vec<Choice>> {
        let earlier = file::rows(self.path)?.into_iter().filter(|row| self.covers(row)).filter_map(|row| {
            Some(Choice { body: self.body_of(row.key)?, tiles: row.tiles.into_iter().collect(), variant: row.variant })
        });
        let forms = Form::all(self.found, self.arch).into_iter().filter(|form| form.tiles.is_empty());
        let others =
            forms.filter(|form| form.body != self.default.body || form.stored(self.found, self.arch).count() > 1);
        Ok(earlier.chain(others.map(|form| Choice { body: form.body, ..Choice::default() })).collect())
    }

    fn bodies(&self) -> impl Iterator<Item = (Option<u32>, u64)> {
        let others = (0..).zip(&self.found.instance.bodies).map(|(number, body)| (Some(number), body.key));
        [(None, self.found.instance.key)].into_iter().chain(others)
    }

    fn body_of(&self, key: u64) -> Option<Option<u32>> {
        self.bodies().find(|body| body.1 == key).map(|body| body.0)
    }

    /// Whether a row has a say in this launch.
    fn covers(&self, row: &TuningRow) -> bool {
        let is_alike = |(name, size): &(String, u64)| {
            self.case.shape.get(name).is_some_and(|own| size_class(own as u64) == size_class(*size))
        };
        row.kernel == self.found.kernel.path
            && row.arch == self.arch
            && self.body_of(row.key).is_some()
            && row.sizes.iter().all(is_alike)
    }

    /// Whether it is for this class of sizes and no other.
    fn owns(&self, row: &TuningRow) -> bool {
        self.covers(row) && row.sizes.len() == self.case.dims.len()
    }

    /// Makes the file choose this code. The default needs a row only to outbid a wider row.
    pub fn record(&self, choice: &Choice, seconds: f64) -> Result<()> {
        let row = TuningRow {
            line: 0,
            kernel: self.found.kernel.path.clone(),
            key: self.bodies().find(|body| body.0 == choice.body).context("the bundle lacks a body")?.1,
            arch: self.arch,
            sizes: self.case.shape.0.iter().map(|(name, size)| (name.clone(), *size as u64)).collect(),
            variant: choice.variant.clone(),
            tiles: choice.tiles.clone().into_iter().collect(),
            nanoseconds: (seconds * 1e9).round() as u64,
        };
        let is_needed = *choice != self.default || !self.rivals()?.is_empty();
        if is_needed || file::rows(self.path)?.iter().any(|row| self.owns(row)) {
            file::replace(self.path, |row| self.owns(row), &Vec::from_iter(is_needed.then_some(row)))?;
        }
        Ok(())
    }

    /// The rows that cover this launch among others, which tuning leaves alone.
    pub fn rivals(&self) -> Result<Vec<TuningRow>> {
        Ok(file::rows(self.path)?.into_iter().filter(|row| self.covers(row) && !self.owns(row)).collect())
    }

    /// Holds code to the interpreter at sizes that it can afford, and to the default at the full ones.
    fn verify(&mut self, loaded: &Loaded, outputs: Vec<(String, Array)>) -> Result<()> {
        let examiner = match self.examiners.entry(loaded.artifact.origin.body) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let kernel = Form { body: *place.key(), ..Form::default() }.captured(self.found)?;
                let numbers = Given { numbers: self.given.numbers.clone(), ..Given::default() };
                let examiner = place.insert(Examiner::new(kernel, numbers, &Shape::default(), 0));
                examiner.near = Some(self.case.dims.clone());
                examiner
            }
        };
        let shares = match examiner.examine(loaded, self.device) {
            Verdict::Passed(evidence) => shares(&evidence, &self.case.shape),
            Verdict::Failed(fault) => bail!("is wrong: {fault}"),
            Verdict::Untried(reason) => bail!("cannot be verified: {reason}"),
        };
        let Some(baseline) = &self.baseline else {
            self.baseline = Some(outputs.into_iter().map(|output| output.1).zip(shares).collect());
            return Ok(());
        };
        let pairs = outputs.iter().zip(shares).zip(baseline);
        for (((name, found), own), (wanted, share)) in pairs.filter(|((output, _), base)| output.1 != base.0) {
            let slack = (own + share) * wanted.elements().map(finite_magnitude).fold(0.0, f64::max);
            compare(name, found, wanted, |_| slack, &mut Tally::default()).context("differs from the default")?;
        }
        Ok(())
    }

    /// The sizes of a scheduled kernel that a tuning file can name.
    fn knobs(&self, scheduled: &Kernel, captured: &Kernel) -> Vec<Knob> {
        let mut knobs = BTreeMap::<&str, Knob>::new();
        for axis in scheduled.axes.values().filter(|axis| matches!(axis.kind, AxisKind::Span | AxisKind::Long)) {
            let is_word =
                !axis.name.is_empty() && axis.name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
            let is_own = captured.axes.values().any(|own| own.name == axis.name && own.kind != AxisKind::Each);
            let Some(size) = axis.capacity.filter(|_| is_word && is_own) else { continue };
            let length = axis.range.length().and_then(|length| length.eval(&self.case.dims));
            let length =
                length.or(self.case.dims.iter().copied().max()).unwrap_or(size.into()).clamp(1, 1 << 20) as u32;
            let padded = self.arch.device() != DeviceKind::Cpu;
            let knob = knobs.entry(&axis.name).or_insert(Knob { name: axis.name.clone(), size, length, padded });
            (knob.size, knob.length) = (knob.size.max(size), knob.length.max(length));
        }
        let has_dot = scheduled.values.values().any(|value| matches!(value.op, tilekiln_ir::Op::Dot { .. }));
        if has_dot && matches!(self.arch, Arch::Sm80 | Arch::Sm90a) {
            let (name, size) = (Kernel::STAGES, captured.stages.unwrap_or(4));
            knobs.insert(name, Knob { name: name.into(), size, length: 8, padded: false });
        }
        knobs.into_values().collect()
    }
}

/// How far each output may be off at the `full` shape, as a share of its largest element. A sum's bound grows with its
/// length, so this is what the cases showed, times how much longer a dimension is than in any of them.
fn shares(evidence: &Evidence, full: &Shape) -> Vec<f64> {
    let longest = |name: &str| evidence.shapes.iter().filter_map(|shape| shape.get(name)).fold(1, i64::max);
    let growth = full.0.iter().map(|(name, size)| *size as f64 / longest(name) as f64).fold(1.0, f64::max);
    let share = |tally: &Tally| if tally.slack == 0.0 { 0.0 } else { growth * tally.slack / tally.magnitude };
    evidence.tallies.iter().map(share).collect()
}

impl Lab for Trials<'_> {
    type Code = Loaded;

    fn now(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    fn build(&mut self, choice: &Choice) -> Result<Vec<Candidate<Loaded>>> {
        let tiles: Vec<_> = choice.tiles.iter().map(|(name, size)| format!("{name}={size}")).collect();
        let form = Form { body: choice.body, tiles: tiles.join(",") };
        self.progress.show(&format!(
            "{:.0} s: trying {}",
            self.now(),
            if tiles.is_empty() { "a body" } else { &form.tiles }
        ));
        let (loader, compiled) = match Loader::fresh(self.found, &form, self.arch) {
            Ok(built) => built,
            Err(error) if !tiles.is_empty() => {
                self.rejected.push((form.tiles, format!("does not build: {error:#}")));
                return Ok(Vec::new());
            }
            Err(error) => return Err(error),
        };
        if self.baseline.is_none() {
            self.progress.clear();
            form.difference(self.found, self.arch, &compiled).inspect(|difference| output::warn(difference));
        }
        let (captured, mut candidates) = (form.captured(self.found)?, Vec::new());
        for variant in loader.variants().filter(|variant| choice.variant.as_ref().is_none_or(|own| own == variant)) {
            let loaded = loader.load(variant)?;
            let outputs = match loaded.run(self.device, &self.case) {
                Err(error) if self.baseline.is_none() => return Err(error),
                // Its guards or its body's checks do not hold at this shape.
                Err(error) if is_refusal(&error) || is_invalid(&error) => continue,
                outputs => outputs.context("fails"),
            };
            if let Err(fault) = outputs.and_then(|outputs| self.verify(&loaded, outputs)) {
                self.rejected.push((loaded.name, format!("{fault:#}")));
                continue;
            }
            let scheduled =
                compiled.stages.kernels.iter().rfind(|(pass, own, _)| *pass == "schedule" && own == variant);
            let knobs = scheduled.map(|(_, _, scheduled)| self.knobs(scheduled, &captured)).unwrap_or_default();
            candidates.push(Candidate {
                choice: Choice { variant: Some(variant.into()), ..choice.clone() },
                knobs,
                code: loaded,
            });
        }
        Ok(candidates)
    }

    fn sample(&mut self, code: &Loaded) -> Result<f64> {
        let args = self.resident.args();
        Ok(time(self.device, SAMPLE, || code.program.launch(&args))?.best)
    }

    fn keep(&mut self, winner: &Candidate<Loaded>, Duel { challenger, holder }: Duel) -> Result<()> {
        self.record(&winner.choice, challenger)?;
        self.progress.clear();
        let (name, times) = (&winner.code.name, [challenger, holder].map(duration));
        output::note(&format!("at {}, kept {name}: {}, against the default's {}", self.case.shape, times[0], times[1]));
        Ok(())
    }
}

fn is_invalid(error: &anyhow::Error) -> bool {
    error.downcast_ref::<tilekiln::Error>().is_some_and(|error| error.kind() == tilekiln::ErrorKind::Invalid)
}
