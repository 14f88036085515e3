//! Compiles a case for a lane, runs it, and compares it with the interpreter.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use tilekiln::{Device, ErrorKind};
use tilekiln_bundle::{Arch, Artifact, DeviceKind, Instance};
use tilekiln_cpu::Toolchain;
use tilekiln_emulator::{Arguments, Emulator, Machine};
use tilekiln_generator::Run;
use tilekiln_ir::interpreter::{Bytes, Cut, Sample, View};
use tilekiln_ir::{Diagnostic, Kernel};
use tilekiln_load::{Library, Program};

use crate::launch::launch;
use crate::views::Placement;
use crate::{Case, Lane, Verdict};

/// Parts of the errors for the limits that `docs/semantics.md` states. Any other refusal is a failure.
const LIMITS: &[&str] = &["which may be too long for one tile", "bytes of shared memory", "bytes of scratch"];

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
    emulators: BTreeMap<&'static str, Emulator>,
}

impl Checker {
    /// It keeps its files in `folder`.
    pub fn new(folder: PathBuf) -> Checker {
        Checker { folder, devices: BTreeMap::new(), emulators: BTreeMap::new() }
    }

    pub fn check(&mut self, lane: Lane, prepared: &Prepared) -> Result<(), Verdict> {
        if let Lane::Emulated(machine) = lane {
            return self.emulate(machine, prepared);
        }
        let (arch, interface) = (lane.arch(), &prepared.case.kernel.interface);
        let name = format!("{}:{arch}", arch.device());
        if !self.devices.contains_key(&name) {
            let device = Device::by_name(&name).map_err(|error| Verdict::Absent(error.to_string()))?;
            self.devices.insert(name.clone(), device);
        }
        let program = |artifacts, library| {
            let instance = Instance { interface: interface.clone(), artifacts, ..Instance::default() };
            // SAFETY: the artifacts and the library come from one compilation of this kernel.
            unsafe { Program::new("case", instance, library) }.map_err(Verdict::Failed)
        };
        let programs = if arch.device() == DeviceKind::Cpu {
            let (artifacts, library) = self.link(arch, &prepared.fused)?;
            // A processor with an optional feature would never reach the artifacts for those without it.
            let plain: Vec<Artifact> =
                artifacts.iter().filter(|one| one.features().next().is_none()).cloned().collect();
            let plain = (plain.len() < artifacts.len()).then_some(plain);
            [artifacts].into_iter().chain(plain).map(|artifacts| program(artifacts, Some(library))).collect()
        } else {
            let artifacts = match lane {
                Lane::WgslAsPtx(rung) => tilekiln_gpu::compile_wgsl_as_ptx(&prepared.fused, rung),
                _ => tilekiln_gpu::compile(&prepared.fused, arch),
            };
            vec![program(artifacts.map_err(refusal)?, None)]
        };
        programs.into_iter().try_for_each(|program| {
            let (program, device) = (program?, &self.devices[&name]);
            prepared.compare(|expected, blocks| {
                match launch(&program, interface, device, &expected.placements, blocks, &expected.inputs.scalars) {
                    Ok(()) => Ok(true),
                    Err(error) if error.kind() == ErrorKind::Assertion => Ok(false),
                    Err(error) => Err(format!("the launch failed: {error}")),
                }
            })
        })
    }

    fn emulate(&mut self, machine: Machine, prepared: &Prepared) -> Result<(), Verdict> {
        if !self.emulators.contains_key(machine.name()) {
            let emulator = Emulator::start(machine, self.folder.join(machine.arch().name()));
            self.emulators.insert(machine.name(), emulator.map_err(Verdict::Absent)?);
        }
        let (emulator, interface) = (&self.emulators[machine.name()], &prepared.case.kernel.interface);
        let (library, turns) = (emulator.compile(&prepared.fused).map_err(refusal)?, Cell::new(0));
        prepared.compare(|Expectation { placements, inputs, .. }, blocks| {
            let views = placements.iter().zip(blocks);
            let views = views.map(|(at, block)| View {
                bytes: Bytes::Write(block),
                offset: at.offset(),
                strides: at.strides(),
            });
            let arguments =
                Arguments { interface, dims: &inputs.dims, views: views.collect(), scalars: &inputs.scalars };
            Ok(emulator.launch(&library, arguments, turns.replace(turns.get() + 1))?.is_none())
        })
    }

    /// Compiles for this CPU, and loads the code.
    fn link(&self, arch: Arch, fused: &Kernel) -> Result<(Vec<Artifact>, Library), Verdict> {
        let triple = "x86_64-unknown-linux-gnu".into();
        let toolchain = Toolchain { rustc: "rustc".into(), triple, folder: self.folder.clone() };
        let compiled = tilekiln_cpu::compile(fused, arch, "case", &toolchain).map_err(refusal)?;
        // SAFETY: the object has just been compiled, for this system.
        let library = unsafe { Library::link(&compiled.object) }.map_err(Verdict::Failed)?;
        Ok((compiled.artifacts, library))
    }
}

fn refusal(fault: Diagnostic) -> Verdict {
    match LIMITS.iter().any(|limit| fault.message.contains(limit)) {
        true => Verdict::Refused(fault.message),
        false => Verdict::Failed(format!("it does not compile: {}", fault.message)),
    }
}
