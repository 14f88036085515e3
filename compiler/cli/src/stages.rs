//! The code of one form of an instance at each stage of compilation, with the source lines that it comes from.
//!
//! PTX and WGSL are the bundle's own. The rest is made again from the bundle's IR.

use std::cell::OnceCell;

use anyhow::{Context, Result, bail};
use tilekiln::Device;
use tilekiln_build::tools;
use tilekiln_bundle::{Arch, Artifact, Code, DeviceKind};
use tilekiln_ir::Kernel;

use crate::lines::{self, Place};
use crate::nvidia;
use crate::rebuild::{Compiled, Form};
use crate::source::Found;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Stage {
    /// The tile IR as it was captured
    #[value(alias = "ir")]
    Captured,
    /// The same after folding, sharing and hoisting
    Simplify,
    /// After fusion
    Fuse,
    /// With fp8 turned into bytes
    Fp8,
    /// With a rung's tile sizes
    Schedule,
    /// With computed ranges shared among workers
    Deal,
    /// With long rows turned into loops
    Roll,
    /// With dead lanes masked, on a GPU
    Mask,
    /// Cranelift's IR, on the base CPU rungs
    Clif,
    /// The intrinsics that rustc compiles, on the wide CPU rungs
    Rust,
    /// A CPU's assembly
    Asm,
    /// The shaders for WebGPU
    Wgsl,
    /// The modules for CUDA
    Ptx,
    /// What ptxas makes of those
    Sass,
    /// The grids and the tensors between them, before and after fusion, as DOT
    #[value(alias = "dot")]
    Graph,
    /// The same as SVG
    Svg,
}

impl Stage {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether it comes before any rung has a say.
    pub fn is_portable(self) -> bool {
        matches!(self, Stage::Captured | Stage::Simplify | Stage::Fuse | Stage::Fp8 | Stage::Graph | Stage::Svg)
    }

    pub fn exists_on(self, arch: Arch) -> bool {
        let device = arch.device();
        match self {
            Stage::Mask => device != DeviceKind::Cpu,
            Stage::Clif => device == DeviceKind::Cpu && !tilekiln_cpu::needs_rustc(arch),
            Stage::Rust => tilekiln_cpu::needs_rustc(arch),
            Stage::Asm => device == DeviceKind::Cpu,
            Stage::Wgsl => device == DeviceKind::Wgpu,
            Stage::Ptx | Stage::Sass => device == DeviceKind::Cuda,
            _ => true,
        }
    }
}

/// Of the rungs that have a stage: one that was built before one that was not, and this machine's CPU before a better.
pub fn best_rung(stage: Stage, is_built: impl Fn(Arch) -> bool) -> Option<Arch> {
    let own = Device::cpu().ok().and_then(|cpu| Some(cpu.machine()?.rungs.clone())).unwrap_or_default();
    let suited = Arch::ALL.iter().copied().filter(|&arch| stage.exists_on(arch));
    suited.min_by_key(|arch| (!is_built(*arch), !own.contains(arch)))
}

/// Some code, and where it comes from.
pub struct Listing {
    /// "grid 1", unless it is of the whole kernel.
    pub part: Option<String>,
    pub code: String,
    /// For the tile IR, the place of each line.
    pub places: Vec<Option<Place>>,
    /// For a target's code, in which lines of the source are mingled, all of those.
    pub from: Vec<Place>,
}

impl Listing {
    fn of_ir(kernel: &Kernel) -> Listing {
        Listing {
            part: None,
            code: kernel.to_string_without_locations(),
            places: lines::of_text(kernel),
            from: Vec::new(),
        }
    }
}

pub fn portable(found: Found<'_>, form: &Form, stage: Stage) -> Result<Listing> {
    let mut kernel =
        if matches!(stage, Stage::Fuse | Stage::Fp8) { form.fused(found)?.0 } else { form.captured(found)? };
    let pass = || match stage {
        Stage::Simplify => tilekiln_passes::simplify(&mut kernel),
        Stage::Fp8 => kernel = tilekiln_passes::without_fp8(&kernel).into_owned(),
        _ => {}
    };
    tools::guarded(pass).map_err(anyhow::Error::msg)?;
    Ok(Listing::of_ir(&kernel))
}

/// One form of an instance on one rung. It is compiled at most once, and only if the bundle lacks what is asked for.
pub struct Pipeline<'a> {
    found: Found<'a>,
    form: Form,
    arch: Arch,
    fused: Kernel,
    compiled: OnceCell<Compiled>,
}

impl<'a> Pipeline<'a> {
    pub fn new(found: Found<'a>, form: Form, arch: Arch) -> Result<Pipeline<'a>> {
        Ok(Pipeline { found, fused: form.fused(found)?.0, form, arch, compiled: OnceCell::new() })
    }

    fn compiled(&self) -> Result<&Compiled> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled);
        }
        let compiled = self.form.rebuild(self.found, self.arch)?;
        Ok(self.compiled.get_or_init(|| compiled))
    }

    /// Says so, if what has been made again is not what the bundle holds.
    pub fn difference(&self) -> Option<String> {
        self.form.difference(self.found, self.arch, self.compiled.get()?)
    }

    /// The bundle's artifacts, or else those that a build for the rung would have.
    pub fn artifacts(&self) -> Result<Vec<&Artifact>> {
        let stored: Vec<_> = self.form.stored(self.found, self.arch).collect();
        Ok(if stored.is_empty() { self.compiled()?.artifacts.iter().collect() } else { stored })
    }

    /// One of [`Pipeline::artifacts`] at a stage that exists on the rung.
    pub fn listings(&self, artifact: &Artifact, stage: Stage) -> Result<Vec<Listing>> {
        let shaders = artifact.gpu_grids().iter().map(|grid| &grid.source);
        let missing = || format!("this compiler makes no {} of the variant `{}`", stage.name(), artifact.variant);
        let codes: Vec<String> = match stage {
            Stage::Wgsl | Stage::Ptx => shaders.map(ToString::to_string).collect(),
            Stage::Sass => shaders.map(|ptx| nvidia::assemble(ptx, self.arch)?.sass()).collect::<Result<_>>()?,
            Stage::Clif | Stage::Rust | Stage::Asm => {
                let compiled = self.compiled()?;
                let new = compiled.artifacts.iter().find(|new| new.variant == artifact.variant);
                let Some(Code::Cpu(grids)) = new.map(|new| &new.code) else { bail!(missing()) };
                let code = |symbol: &str| {
                    let mut all = compiled.stages.listings.iter().filter(|(language, ..)| *language == stage.name());
                    let (_, _, code) = all.find(|(_, owner, _)| owner == symbol)?;
                    Some(code.clone())
                };
                grids.iter().map(|grid| code(&grid.symbol).with_context(missing)).collect::<Result<_>>()?
            }
            _ => {
                let mut all = self.compiled()?.stages.kernels.iter();
                let last = all.rfind(|(pass, variant, _)| *pass == stage.name() && *variant == artifact.variant);
                return Ok(vec![Listing::of_ir(&last.with_context(missing)?.2)]);
            }
        };
        let listings = codes.into_iter().enumerate().map(|(number, code)| {
            let from = self.fused.grids.get(number).map(|grid| lines::of_grid(&self.fused, grid)).unwrap_or_default();
            Listing { part: Some(format!("grid {number}")), code, places: Vec::new(), from: Vec::from_iter(from) }
        });
        Ok(listings.collect())
    }
}
