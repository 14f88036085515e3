//! Compiles a case for a lane, runs it, and compares it with the interpreter.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tilekiln::{Device, ErrorKind};
use tilekiln_bundle::{Artifact, CpuEntry, DeviceKind};
use tilekiln_cpu::Toolchain;
use tilekiln_generator::Run;
use tilekiln_ir::interpreter::{Cut, Sample};
use tilekiln_ir::{Diagnostic, Kernel};

use crate::emulated::{COMPILER, Emulator};
use crate::launch::Program;
use crate::views::Placement;
use crate::{Case, Lane, Verdict};

/// Parts of the errors for the limits that `docs/semantics.md` states. Any other refusal is a failure.
const LIMITS: &[&str] =
    &["which may be too long for one tile", "bytes of shared memory", "bytes of scratch", "has no 64-bit"];

/// What a program prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<Vec<u8>, String> {
    let name = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {name}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{name} ended with {}: {}", output.status, String::from_utf8_lossy(&output.stderr)));
    }
    Ok(output.stdout)
}

/// One launch, with what the interpreter makes of it. That is nothing if an assertion fails.
struct Expectation {
    run: Run,
    placements: Vec<Placement>,
    blocks: Vec<Vec<u8>>,
    inputs: Sample,
    outputs: Option<Sample>,
}

/// A case, with the work that all lanes share.
pub struct Prepared {
    case: Case,
    fused: Kernel,
    expectations: Vec<Expectation>,
}

impl Prepared {
    pub fn new(case: Case) -> Prepared {
        let expect = |run: &Run| {
            let mut inputs = run.sample(&case.kernel);
            let tensors = case.kernel.interface.tensors.values().zip(&inputs.shapes);
            let placements: Vec<_> = tensors.map(|(data, shape)| Placement::choose(run.seed, data, shape)).collect();
            let blocks: Vec<_> = placements.iter().zip(&inputs.tensors).map(|(at, dense)| at.scatter(dense)).collect();
            // A broadcast view repeats its elements.
            inputs.tensors = placements.iter().zip(&blocks).map(|(at, block)| at.gather(block)).collect();
            let outputs = inputs.run(&case.kernel, Cut::Whole).inspect_err(|fault| {
                assert!(case.kernel.to_string().contains(&format!("\"{}\"", fault.message)), "{fault}");
            });
            Expectation { run: run.clone(), placements, blocks, inputs, outputs: outputs.ok() }
        };
        let expectations = case.runs.iter().map(expect).collect();
        let mut fused = case.kernel.clone();
        tilekiln_passes::fuse(&mut fused);
        Prepared { case, fused, expectations }
    }

    /// `launch` changes the blocks, and says whether every assertion held.
    fn compare(&self, launch: impl Fn(&Expectation, &mut [Vec<u8>]) -> Result<bool, String>) -> Result<(), Verdict> {
        self.expectations.iter().try_for_each(|expected| {
            let fail = |fault: String| {
                Verdict::Failed(format!("{fault}, in run {} {:?}", expected.run.seed, expected.run.dims))
            };
            let mut blocks = expected.blocks.clone();
            let outputs = match (launch(expected, &mut blocks).map_err(fail)?, &expected.outputs) {
                (true, Some(outputs)) => outputs,
                (false, None) => return Ok(()),
                (held, _) => {
                    return Err(fail(format!("an assertion wrongly {}", if held { "held" } else { "failed" })));
                }
            };
            let mut found = expected.inputs.clone();
            found.tensors = expected.placements.iter().zip(&blocks).map(|(at, block)| at.gather(block)).collect();
            if found.tensors != outputs.tensors {
                found
                    .difference(outputs, self.case.tolerance)
                    .map_or(Ok(()), |difference| Err(fail(format!("a wrong value: {difference}"))))?;
            }
            let mut tensors = self
                .case
                .kernel
                .interface
                .tensors
                .values()
                .zip(&expected.placements)
                .zip(found.tensors.iter().zip(&blocks));
            match tensors.find(|((_, at), (dense, block))| at.scatter(dense) != **block) {
                Some(((data, _), _)) => Err(fail(format!("a guard has changed: one of `{}`", data.name))),
                None => Ok(()),
            }
        })
    }
}

/// The devices and tools that have been started.
pub struct Checker {
    folder: PathBuf,
    devices: BTreeMap<String, Device>,
    emulator: Option<Emulator>,
    libraries: u64,
}

impl Checker {
    /// It keeps its files in `folder`.
    pub fn new(folder: PathBuf) -> Checker {
        Checker { folder, devices: BTreeMap::new(), emulator: None, libraries: 0 }
    }

    pub fn check(&mut self, lane: Lane, prepared: &Prepared) -> Result<(), Verdict> {
        if lane == Lane::Emulated {
            return self.emulate(prepared);
        }
        let (arch, interface) = (lane.arch(), &prepared.case.kernel.interface);
        let name = format!("{}:{arch}", arch.device());
        if !self.devices.contains_key(&name) {
            let device = Device::by_name(&name).map_err(|error| Verdict::Absent(error.to_string()))?;
            self.devices.insert(name.clone(), device);
        }
        let program = if arch.device() == DeviceKind::Cpu {
            let (artifacts, path) = self.link(lane, &prepared.fused, "x86_64-unknown-linux-gnu", "cc")?;
            // SAFETY: the library holds only the kernel's functions, and runs nothing as it loads.
            let library =
                unsafe { libloading::Library::new(&path) }.map_err(|error| Verdict::Failed(format!("{error:?}")))?;
            let library: &'static _ = Box::leak(Box::new(library));
            _ = fs::remove_file(path);
            Program::new(interface, artifacts, |symbol| {
                // SAFETY: each symbol of an artifact is a function of this type.
                *unsafe { library.get::<CpuEntry>(symbol) }.expect("it is defined")
            })
        } else {
            let artifacts = match lane {
                Lane::WgslAsPtx(rung) => tilekiln_gpu::compile_wgsl_as_ptx(&prepared.fused, rung),
                _ => tilekiln_gpu::compile(&prepared.fused, arch),
            };
            Program::new(interface, artifacts.map_err(refusal)?, |_| unreachable!("a GPU has no symbols"))
        };
        prepared.compare(|expected, blocks| {
            match program.launch(&self.devices[&name], &expected.placements, blocks, &expected.inputs.scalars) {
                Ok(()) => Ok(true),
                Err(error) if error.kind() == ErrorKind::Assertion => Ok(false),
                Err(error) => Err(format!("the launch failed: {error}")),
            }
        })
    }

    fn emulate(&mut self, prepared: &Prepared) -> Result<(), Verdict> {
        if self.emulator.is_none() {
            self.emulator = Some(Emulator::start(&self.folder).map_err(Verdict::Absent)?);
        }
        let (artifacts, library) = self.link(Lane::Emulated, &prepared.fused, "aarch64-unknown-linux-gnu", COMPILER)?;
        let emulator = self.emulator.as_ref().expect("it has been started");
        let verdict = prepared.compare(|expected, blocks| {
            Ok(emulator.launch(&library, &artifacts, &expected.inputs, &expected.placements, blocks)? == 0)
        });
        _ = fs::remove_file(library);
        verdict
    }

    /// Compiles for a CPU, and makes a shared library. A loader knows libraries by their paths, so each has its own.
    fn link(
        &mut self,
        lane: Lane,
        fused: &Kernel,
        triple: &str,
        linker: &str,
    ) -> Result<(Vec<Artifact>, PathBuf), Verdict> {
        let toolchain = Toolchain { rustc: "rustc".into(), triple: triple.into(), folder: self.folder.clone() };
        let compiled = tilekiln_cpu::compile(fused, lane.arch(), "case", &toolchain).map_err(refusal)?;
        self.libraries += 1;
        let (object, library) = (self.folder.join("case.o"), self.folder.join(format!("case{}.so", self.libraries)));
        fs::write(&object, &compiled.object).map_err(|error| Verdict::Absent(error.to_string()))?;
        let mut command = Command::new(linker);
        command.args(["-shared", "-nostartfiles", "-Wl,-z,defs", "-o"]).args([&library, &object]).arg("-lm");
        output(&mut command).map_err(Verdict::Failed)?;
        Ok((compiled.artifacts, library))
    }
}

fn refusal(fault: Diagnostic) -> Verdict {
    match LIMITS.iter().any(|limit| fault.message.contains(limit)) {
        true => Verdict::Refused(fault.message),
        false => Verdict::Failed(format!("it does not compile: {}", fault.message)),
    }
}
