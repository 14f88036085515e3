//! Gathers what the rungs made of one kernel into the instances of its bundle.

use tilekiln_bundle::{Arch, Artifact, Body, DeviceKind, Instance, Origin};
use tilekiln_ir::Diagnostic;

use crate::archive::Platform;
use crate::cache::Entry;
use crate::capture::{Captured, CapturedInstance};
use crate::failure::Failure;
use crate::forms::Form;
use crate::jobs::Outcome;
use crate::places;
use crate::tuning::{Row, Table};

/// Object files, each with a name for its place in an archive.
pub type Objects = Vec<(String, Vec<u8>)>;

pub struct Packer<'a> {
    pub kernel: &'a Captured,
    /// `None` for a browser, which has no objects and no CPU rung.
    pub platform: Option<&'a Platform>,
    pub table: &'a Table,
    /// The CPU rung that must take every kernel.
    pub base: Option<Arch>,
    pub objects: Objects,
    pub symbols: Vec<String>,
}

impl Packer<'_> {
    /// `outcomes` go form by form, and then rung by rung.
    pub fn instance(
        &mut self,
        captured: &CapturedInstance,
        forms: &[Form<'_>],
        outcomes: Vec<Outcome>,
    ) -> Result<Instance, Failure> {
        let mut instance = without_code(captured, forms);
        let (jobs, mut warnings) =
            (forms.iter().flat_map(|form| form.unit.rungs.iter().map(move |&arch| (form, arch))), Vec::new());
        for ((form, arch), outcome) in jobs.zip(outcomes) {
            let (target, places) = (arch.target(), &form.unit.places);
            // A GPU may lack what a kernel uses, but every CPU rung should take what the base rung takes.
            let is_aimed = form.body.is_some_and(|body| !instance.bodies[body].portable);
            let unexpected = matches!(outcome, Outcome::Crashed(_)) || arch.device() == DeviceKind::Cpu || is_aimed;
            if matches!(outcome, Outcome::Compiled(_)) {
                println!("compiled {} for {target}", form.title);
            }
            let refusal = match outcome {
                Outcome::Cached(entry) | Outcome::Compiled(entry) => self.add(&mut instance, form, arch, entry).err(),
                Outcome::Refused(refusal) | Outcome::Crashed(refusal) => Some(refusal),
            };
            let Some(refusal) = refusal else { continue };
            let (message, place) = (places.restore(&refusal.message), places.location(&refusal.location));
            let cause = message.lines().next().unwrap_or_default();
            if !form.tiles.is_empty() {
                let rows = form.rows.iter().filter(|row| row.text.arch == arch);
                rows.for_each(|row| self.table.ignore(row.text, &format!("with its tile sizes, {cause}")));
                continue;
            }
            if Some(arch) == self.base {
                let location = place.cloned().unwrap_or_else(|| self.kernel.location());
                let help = refusal.help.map(|help| places.restore(&help));
                let note = format!("in {}, on {target}", form.title);
                return Err(Failure::new(Diagnostic { location, message, help }, note));
            }
            let at = place.map(|_| places.restore(&format!("{}: ", refusal.location))).unwrap_or_default();
            // A browser has nothing to fall back to from its last rung.
            if unexpected || (self.platform.is_none() && arch == Arch::WgslCore) {
                warnings.push(format!("{} has no code for {target}: {at}{cause}", form.title));
            }
            let absent = form.body.map_or(&mut instance.absent, |body| &mut instance.bodies[body].absent);
            absent.push((arch, at + &message));
        }
        for form in forms.iter().filter(|form| form.tiles.is_empty()) {
            form.unit.decisions().iter().for_each(|decision| println!("fusing {}: {decision}", form.title));
            let checks = form.body.map_or(&mut instance.interface.checks, |body| &mut instance.bodies[body].checks);
            checks.extend(form.unit.added_checks());
        }
        warnings.iter().for_each(|warning| println!("cargo::warning={warning}"));
        Ok(instance)
    }

    fn add(&mut self, instance: &mut Instance, form: &Form<'_>, arch: Arch, entry: Entry) -> Result<(), Diagnostic> {
        let (artifacts, object) = entry;
        if let (DeviceKind::Cpu, Some(platform)) = (arch.device(), self.platform) {
            platform.check_imports(&object).map_err(|cause| Diagnostic::new(&Default::default(), cause))?;
        }
        let rows = form.rows.iter().filter(|row| row.text.arch == arch);
        let names =
            |row: &Row<'_>, artifact: &Artifact| row.text.variant.as_ref().is_none_or(|v| *v == artifact.variant);
        for row in rows.clone().filter(|row| !artifacts.iter().any(|artifact| names(row, artifact))) {
            let variants: Vec<_> = artifacts.iter().map(|artifact| artifact.variant.as_str()).collect();
            self.table.ignore(row.text, &format!("the variants of {arch} here are {}", variants.join(", ")));
        }
        for mut artifact in artifacts {
            let measured = rows.clone().filter(|row| names(row, &artifact)).map(|row| row.measurement.clone());
            let measured: Vec<_> = measured.collect();
            if measured.is_empty() && !form.tiles.is_empty() {
                continue;
            }
            let (body, tiles) = (form.body.map(|body| body as u32), form.tiles.clone());
            form.unit.stamp(&mut artifact, &object, Origin { revision: 0, body, tiles, measured });
            self.symbols.extend(artifact.cpu_grids().iter().map(|grid| grid.symbol.clone()));
            instance.artifacts.push(artifact);
        }
        if arch.device() == DeviceKind::Cpu {
            self.objects.push((form.unit.symbol_prefix(arch), object));
        }
        Ok(())
    }
}

/// What a bundle holds of an instance before any rung has had its say.
fn without_code(captured: &CapturedInstance, forms: &[Form<'_>]) -> Instance {
    let key = |body| forms.iter().find(|form| form.body == body).expect("each body has a form").key;
    let bodies = captured.bodies.iter().enumerate().map(|(number, body)| {
        let kernel = places::with_portable_files(body.kernel.clone());
        Body {
            functions: body.functions(),
            variant: body.variant.map(str::to_owned),
            portable: body.rungs.is_none(),
            key: key(Some(number)),
            ir: kernel.to_ordered_string(),
            checks: kernel.interface.checks,
            absent: Vec::new(),
        }
    });
    let portable = places::with_portable_files(captured.kernel.clone());
    Instance {
        choices: captured.choices.clone(),
        key: key(None),
        ir: portable.to_ordered_string(),
        interface: portable.interface,
        bodies: bodies.collect(),
        ..Instance::default()
    }
}
