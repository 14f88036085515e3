//! The one check that every test makes.

use std::sync::LazyLock;

use tilekiln_bundle::{Arch, Artifact, Code};
use tilekiln_ir::interpreter::{Cut, Sample};
use tilekiln_ir::{Kernel, check_rules, verify};
use tilekiln_ptx_report::{Host, Outcome, assemble, simulate};

/// Whether lavapipe and ptxas are there. If not, that is said past the harness' capture.
pub static WITH_GPUS: LazyLock<bool> = LazyLock::new(tilekiln_lanes::wanted);

/// The text of one of the IR's fixtures.
pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../compiler/ir/tests/fixtures/{name}.tile", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

/// A kernel as written, and fused.
pub fn parse(text: &str) -> (Kernel, Kernel) {
    let kernel = Kernel::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    verify(&kernel).and_then(|()| check_rules(&kernel)).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let mut fused = kernel.clone();
    tilekiln_passes::fuse(&mut fused);
    (kernel, fused)
}

pub const WGSL: [Arch; 2] = [Arch::WgslCore, Arch::WgslSubgroups];

/// Those of `artifacts` whose code is not that of one of `others`, which would give the same results.
fn besides(mut artifacts: Vec<Artifact>, others: &[Artifact]) -> Vec<Artifact> {
    artifacts.retain(|artifact| others.iter().all(|other| other.code != artifact.code));
    artifacts
}

/// The shaders of one variant, side by side.
pub fn wgsl(text: &str, arch: Arch, variant: &str) -> String {
    let artifacts = tilekiln_gpu::compile(&parse(text).1, arch).unwrap();
    let artifact = artifacts.iter().find(|artifact| artifact.variant == variant).unwrap();
    let Code::Wgsl(grids) = &artifact.code else { panic!("{arch} is not WGSL") };
    grids.iter().map(|grid| &*grid.source).collect()
}

/// A kernel compiled for every rung.
pub struct Compiled {
    pub kernel: Kernel,
    /// The artifacts of each lane.
    lanes: Vec<(&'static str, Vec<Artifact>)>,
}

impl Compiled {
    pub fn new(text: &str) -> Compiled {
        let (kernel, fused) = parse(text);
        let mut lanes = vec![
            ("sm_90a", tilekiln_gpu::compile(&fused, Arch::Sm90a).unwrap()),
            ("sm_80", tilekiln_gpu::compile(&fused, Arch::Sm80).unwrap()),
            ("sm_75", tilekiln_gpu::compile(&fused, Arch::Sm75).unwrap()),
        ];
        for artifact in lanes.iter().flat_map(|(_, artifacts)| artifacts).filter(|_| *WITH_GPUS) {
            let Code::Ptx { grids, .. } = &artifact.code else { panic!("{} is not PTX", artifact.arch) };
            for grid in grids {
                assert_eq!(assemble(&grid.source, artifact.arch.name(), false).unwrap().complaints, "");
            }
        }
        let [core, upper] = WGSL.map(|arch| tilekiln_gpu::compile_wgsl_as_ptx(&fused, arch).unwrap());
        lanes.extend([("subgroups as ptx", besides(upper, &core)), ("core as ptx", core)]);
        // lavapipe is slow to compile, so each rung runs one variant there. The conformance suite runs the others.
        let [mut core, mut upper] = WGSL.map(|arch| tilekiln_gpu::compile(&fused, arch).unwrap());
        core.drain(..core.len() - 1);
        upper.truncate(1);
        lanes.extend([("wgsl", besides(upper, &core)), ("wgsl", core)].into_iter().filter(|_| *WITH_GPUS));
        Compiled { kernel, lanes }
    }

    /// Runs every artifact whose guards hold, and shows `judge` its lane's name and what it left.
    pub fn run(&self, sample: &Sample, judge: impl Fn(&str, &Artifact, Outcome) -> Option<String>) {
        for (lane, artifacts) in &self.lanes {
            for artifact in artifacts {
                let host = Host { artifact, sample };
                let name =
                    format!("{} {:?} on {lane}, {}/{}", self.kernel.name, sample.dims, artifact.arch, artifact.variant);
                assert!(host.is_admitted() || artifact.variant != "any", "{name} refuses its arguments");
                if host.is_admitted() {
                    let outcome = match artifact.code {
                        Code::Wgsl(_) => crate::lavapipe::run(host, &self.kernel.interface),
                        _ => simulate(host).unwrap_or_else(|fault| panic!("{name}: {fault}")).0,
                    };
                    assert_eq!(judge(lane, artifact, outcome), None, "{name}");
                }
            }
        }
    }

    /// Compares with the interpreter.
    pub fn check(&self, sample: &Sample, tolerance: f64) {
        let expected = sample.run(&self.kernel, Cut::Whole).unwrap();
        self.run(sample, |_, _, outcome| {
            assert_eq!(outcome.status, 0);
            outcome.sample.difference(&expected, tolerance)
        });
    }
}

/// Checks a kernel on seeded arguments of each size. A size lists the dimensions in the order in which they appear.
pub fn check(text: &str, sizes: &[&[i64]], tolerance: f64) {
    let compiled = Compiled::new(text);
    for size in sizes {
        compiled.check(&sample(&compiled.kernel, size), tolerance);
    }
}

pub fn sample(kernel: &Kernel, size: &[i64]) -> Sample {
    let dims: Vec<(&str, i64)> = kernel.interface.dims.values().map(String::as_str).zip(size.iter().copied()).collect();
    Sample::new(kernel, &dims, 7)
}
