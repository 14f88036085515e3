//! Compiles each instance for each rung, in parallel, unless the cache has it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use tilekiln_bundle::{Arch, Artifact, DeviceKind, Origin};
use tilekiln_cpu::Toolchain;
use tilekiln_ir::{Check, Diagnostic, Kernel, Location};
use tilekiln_passes::Decision;

use crate::cache::{Cache, Entry};
use crate::cargo::Environment;
use crate::failure::{self, Failure, catch};
use crate::forms::short_hash;
use crate::places::{self, Places};

/// Unoptimised passes and code generators have large frames.
const STACK_BYTES: usize = 64 << 20;

/// One form of an instance, as the targets see it.
pub struct Unit {
    /// Its IR, with placeholders for locations.
    kernel: Kernel,
    pub places: Places,
    /// The rungs to compile it for.
    pub rungs: Vec<Arch>,
    /// A hash of its IR and of whose it is.
    hash: String,
    fused: OnceLock<(Kernel, Vec<Decision>)>,
}

impl Unit {
    /// `owner` tells apart the symbols of kernels that have the same IR.
    pub fn new(mut kernel: Kernel, owner: &str, rungs: Vec<Arch>) -> Unit {
        let places = Places::extract(&mut kernel);
        let hash = format!("{:.32}", blake3::hash(format!("{owner} {kernel:?}").as_bytes()).to_hex());
        Unit { kernel, places, rungs, hash, fused: OnceLock::new() }
    }

    /// An identifier for this instance on a rung. Profilers show it, so it starts with the kernel's name.
    pub fn symbol_prefix(&self, arch: Arch) -> String {
        let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || *letter == '_';
        let name: String = self.kernel.name.chars().filter(is_plain).take(64).collect();
        format!("tilekiln_{name}_{}_{}", arch.name().replace('-', "_"), self.hash)
    }

    /// What the fuse pass does with its grids and why, in the user's lines.
    pub fn decisions(&self) -> Vec<String> {
        let decisions = if self.kernel.grids.len() > 1 { &self.fused().1[..] } else { &[] };
        decisions.iter().map(|decision| self.places.restore(&decision.to_string())).collect()
    }

    /// Completes an artifact that a target has made of it, along with `object`.
    pub fn stamp(&self, artifact: &mut Artifact, object: &[u8], origin: Origin) {
        // Moving a kernel in its file keeps its revision.
        let assertions = artifact.assertions.iter().map(|text| places::without_placeholders(text)).collect();
        let unplaced = Artifact { assertions, ..artifact.clone() };
        let encoded = postcard::to_allocvec(&unplaced).expect("artifacts are plain data");
        artifact.origin = Origin { revision: short_hash(&[&encoded, object]), ..origin };
        artifact.assertions.iter_mut().for_each(|text| *text = self.places.restore(text));
    }

    /// What the fused grids need of the dimensions, beyond what the kernel as written does.
    pub fn added_checks(&self) -> Vec<Check> {
        let written = self.kernel.interface.checks.len();
        let added = if self.kernel.grids.len() > 1 { &self.fused().0.interface.checks[written..] } else { &[] };
        added.iter().map(|check| Check { origin: self.places.restore(&check.origin), ..check.clone() }).collect()
    }

    fn fused(&self) -> &(Kernel, Vec<Decision>) {
        self.fused.get_or_init(|| {
            let mut kernel = self.kernel.clone();
            let decisions = tilekiln_passes::fuse(&mut kernel);
            (kernel, decisions)
        })
    }

    /// Its code for one rung. A panic in the compiler is a refusal too.
    pub fn compile(&self, arch: Arch, symbol_prefix: &str, toolchain: &Toolchain) -> Outcome {
        match catch(|| self.generate(arch, symbol_prefix, toolchain)) {
            Ok(Ok(entry)) => Outcome::Compiled(entry),
            Ok(Err(refusal)) => Outcome::Refused(refusal),
            Err(panic) => Outcome::Crashed(Diagnostic::new(&Location::default(), failure::bug(&panic))),
        }
    }

    fn generate(&self, arch: Arch, symbol_prefix: &str, toolchain: &Toolchain) -> Result<Entry, Diagnostic> {
        let (fused, _) = self.fused();
        match arch.device() {
            DeviceKind::Cpu => tilekiln_cpu::compile(fused, arch, symbol_prefix, toolchain)
                .map(|compiled| (compiled.artifacts, compiled.object)),
            #[cfg(any(feature = "cuda", feature = "wgpu"))]
            _ => tilekiln_gpu::compile(fused, arch).map(|artifacts| (artifacts, Vec::new())),
            #[cfg(not(any(feature = "cuda", feature = "wgpu")))]
            device => {
                Err(Diagnostic::new(&Location::default(), format!("tilekiln-build lacks its `{device}` feature")))
            }
        }
    }
}

/// What became of one instance on one rung.
pub enum Outcome {
    Cached(Entry),
    Compiled(Entry),
    /// The rung cannot run the kernel. That is not cached, because the cause may be a tool that failed once.
    Refused(Diagnostic),
    /// The compiler panicked.
    Crashed(Diagnostic),
}

/// The outcomes, unit by unit and then rung by rung.
pub fn run(units: &[&Unit], environment: &Environment) -> Result<Vec<Outcome>, Failure> {
    let cache = Cache::open(environment)?;
    let jobs: Vec<(&Unit, Arch, String)> = units
        .iter()
        .flat_map(|&unit| unit.rungs.iter().map(move |&arch| (unit, arch)))
        .map(|(unit, arch)| (unit, arch, cache.name(&unit.symbol_prefix(arch))))
        .collect();
    let finish = |(unit, arch, name): &(&Unit, Arch, String)| {
        if let Some(entry) = cache.get(name) {
            return Ok(Outcome::Cached(entry));
        }
        let outcome = unit.compile(*arch, &unit.symbol_prefix(*arch), &environment.toolchain);
        if let Outcome::Compiled(entry) = &outcome {
            cache.put(name, entry)?;
        }
        Ok(outcome)
    };

    let (next, outcomes) = (AtomicUsize::new(0), jobs.iter().map(|_| OnceLock::new()).collect::<Vec<_>>());
    let work = || {
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(number) else { return };
            outcomes[number].get_or_init(|| finish(job));
        }
    };
    thread::scope(|scope| {
        let spawn = |_: &usize| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).is_ok();
        if (0..environment.threads.min(jobs.len())).take_while(spawn).count() == 0 {
            work();
        }
    });
    let outcomes =
        Failure::gather(outcomes.into_iter().map(|outcome| outcome.into_inner().expect("each job has run")))?;
    cache.keep_only(jobs.into_iter().map(|(_, _, name)| name))?;
    Ok(outcomes)
}
