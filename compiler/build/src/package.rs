//! The whole build, from top to bottom: capture, compile, bundle, archive, and tell Cargo.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tilekiln_bundle::{Arch, Bundle, Code, DeviceKind, Instance};
use tilekiln_ir::Diagnostic;

use crate::archive::Platform;
use crate::cache;
use crate::capture::{self, Captured, CapturedInstance};
use crate::cargo::Environment;
use crate::failure::Failure;
use crate::jobs::{self, Outcome, Unit};
use crate::places;

/// Object files, each with a name for its place in an archive.
type Objects = Vec<(String, Vec<u8>)>;

/// Compiles the kernels that build.rs includes. Each gets an archive, so that a linker takes only those in use.
pub fn compile(environment: &Environment, rungs: &[Arch]) -> Result<(), Failure> {
    // Cargo runs the script again whenever its sources change, and those are all that the kernels depend on.
    if Path::new("build.rs").is_file() {
        println!("cargo::rerun-if-changed=build.rs");
    }
    let platform = Platform::of(&environment.toolchain.triple)?;
    let kernels = distinct(capture::capture_all()?)?;
    let (libraries, work) = (environment.folder.join("lib"), &environment.toolchain.folder);
    for folder in [&libraries, work] {
        fs::create_dir_all(folder).map_err(|error| Failure::io("create", folder, &error))?;
    }

    let mut units = Vec::new();
    for kernel in &kernels {
        for instance in &kernel.instances {
            let owner = format!("{} {} {}", environment.package, kernel.definition.module, instance.title);
            units.push(Unit::new(instance.kernel.clone(), &owner));
        }
    }
    let mut outcomes = jobs::run(&units, rungs, environment)?.into_iter();
    fs::remove_dir_all(work).map_err(|error| Failure::io("remove", work, &error))?;

    let (mut units, mut archives) = (units.iter(), BTreeMap::<String, Objects>::new());
    let base = tilekiln_cpu::rungs(&environment.toolchain.triple).last().copied();
    Failure::gather(kernels.iter().map(|kernel| {
        let mut packer = Packer { kernel, platform: &platform, base, objects: Vec::new(), symbols: Vec::new() };
        let instances = kernel.instances.iter().zip(&mut units).map(|(instance, unit)| {
            packer.instance(instance, unit, rungs.iter().copied().zip(&mut outcomes).collect())
        });
        let instances = Failure::gather(instances)?;
        let kernels = vec![tilekiln_bundle::Kernel { path: kernel.path.clone(), instances }];
        let symbol = kernel.definition.symbol;
        let archive = archives.entry(platform.file_name(kernel.definition.library)).or_default();
        archive.push((symbol.to_owned(), platform.record(symbol, &Bundle { kernels, symbols: packer.symbols })));
        archive.extend(packer.objects);
        Ok(())
    }))?;

    for (name, objects) in &archives {
        cache::write(&libraries.join(name), &platform.archive(objects))?;
    }
    cache::prune(&libraries, archives.into_keys())?;
    println!("cargo::rustc-link-search=native={}", libraries.display());
    for kernel in &kernels {
        println!("cargo::rustc-env={}={}", kernel.definition.symbol, kernel.path);
    }
    Ok(())
}

/// A file that build.rs includes twice defines each symbol twice. That is harmless only if the code is the same.
fn distinct(kernels: Vec<Captured>) -> Result<Vec<Captured>, Failure> {
    let (mut distinct, mut numbers) = (Vec::<Captured>::new(), BTreeMap::new());
    for kernel in kernels {
        let number = *numbers.entry(kernel.definition.symbol).or_insert(distinct.len());
        let Some(first) = distinct.get(number) else {
            distinct.push(kernel);
            continue;
        };
        if !first.instances.iter().zip(&kernel.instances).all(|(a, b)| a.kernel == b.kernel) {
            let diagnostic = Diagnostic::new(&kernel.location(), "two different kernels come from this one definition");
            let note = format!("they are `{}` and `{}`", first.path, kernel.path);
            return Err(Failure::new(diagnostic.with_help("give each its own `#[kernel]`, and share a helper"), note));
        }
    }
    Ok(distinct)
}

/// Gathers what the rungs made of one kernel.
struct Packer<'a> {
    kernel: &'a Captured,
    platform: &'a Platform,
    /// The CPU rung that must take every kernel.
    base: Option<Arch>,
    objects: Objects,
    symbols: Vec<String>,
}

impl Packer<'_> {
    fn instance(
        &mut self,
        captured: &CapturedInstance,
        unit: &Unit,
        outcomes: Vec<(Arch, Outcome)>,
    ) -> Result<Instance, Failure> {
        let portable = places::with_portable_files(captured.kernel.clone());
        let mut instance = Instance {
            choices: captured.choices.clone(),
            ir: portable.to_string(),
            interface: portable.interface,
            artifacts: Vec::new(),
            absent: Vec::new(),
        };
        let mut warnings = Vec::new();
        for (arch, outcome) in outcomes {
            let target = format!("{}:{arch}", arch.device());
            // A GPU may lack what a kernel uses, but every CPU rung should take what the base rung takes.
            let unexpected = matches!(outcome, Outcome::Crashed(_)) || arch.device() == DeviceKind::Cpu;
            if matches!(outcome, Outcome::Compiled(_)) {
                println!("compiled {} for {target}", captured.title);
            }
            let refusal = match outcome {
                Outcome::Cached(entry) | Outcome::Compiled(entry) => self.add(&mut instance, unit, arch, entry).err(),
                Outcome::Refused(refusal) | Outcome::Crashed(refusal) => Some(refusal),
            };
            let Some(refusal) = refusal else { continue };
            let (message, place) = (unit.places.restore(&refusal.message), unit.places.location(&refusal.location));
            if Some(arch) == self.base {
                let location = place.cloned().unwrap_or_else(|| self.kernel.location());
                let help = refusal.help.map(|help| unit.places.restore(&help));
                let note = format!("in {}, on {target}", captured.title);
                return Err(Failure::new(Diagnostic { location, message, help }, note));
            }
            let at = place.map(|_| unit.places.restore(&format!("{}: ", refusal.location))).unwrap_or_default();
            if unexpected {
                let cause = message.lines().next().unwrap_or_default();
                warnings.push(format!("{} has no code for {target}: {at}{cause}", captured.title));
            }
            instance.absent.push((arch, at + &message));
        }
        warnings.iter().for_each(|warning| println!("cargo::warning={warning}"));
        Ok(instance)
    }

    fn add(&mut self, instance: &mut Instance, unit: &Unit, arch: Arch, entry: cache::Entry) -> Result<(), Diagnostic> {
        let (artifacts, object) = entry;
        if arch.device() == DeviceKind::Cpu {
            self.platform.check_imports(&object).map_err(|cause| Diagnostic::new(&Default::default(), cause))?;
            self.objects.push((unit.symbol_prefix(arch), object));
        }
        for mut artifact in artifacts {
            artifact.assertions.iter_mut().for_each(|text| *text = unit.places.restore(text));
            if let Code::Cpu(grids) = &artifact.code {
                self.symbols.extend(grids.iter().map(|grid| grid.symbol.clone()));
            }
            instance.artifacts.push(artifact);
        }
        Ok(())
    }
}
