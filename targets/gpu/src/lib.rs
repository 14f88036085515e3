//! The GPU targets of tilekiln: one lowering from the tile IR to a SIMT IR, and printers for PTX and WGSL.
//!
//! For each variant of a rung: `table` sizes the tiles, the passes roll and mask, `plan` assigns the layouts of
//! `layout`, `lower` builds a `simt` program, which places its buffers and barriers, and `print` spells it.
//!
//! This crate is internal, and may change in any release. Depend on `tilekiln` and `tilekiln-build`.

mod atoms;
mod layout;
mod lower;
mod plan;
mod print;
mod simt;
mod support;
mod swizzle;
mod table;
mod target;
mod variant;

use std::collections::BTreeSet;

use lower::Findings;
use plan::Plan;
use table::Sizes;
use target::{Language, Target};
use tilekiln_bundle::{Arch, Artifact, Code, GpuGrid, Guard, Word};
use tilekiln_ir::{Diagnostic, Kernel, Location};
use variant::{Run, Variant};

/// The most words that a grid can take: CUDA passes 4,096 bytes.
const MOST_WORDS: usize = 512;

/// The words that a tensor map takes, with the most padding before it.
const MAP_WORDS: usize = 23;

/// The most stages that a user can ask for.
const MOST_STAGES: u32 = 8;

/// The workgroups of a grid whose range the kernel computes: about four for each multiprocessor of a large GPU.
const WORKERS: u32 = 512;

/// Compiles a fused kernel for one rung. The artifacts are in order of preference, and the last takes any arguments.
///
/// # Errors
///
/// If the kernel passes one of the rung's limits.
pub fn compile(fused: &Kernel, arch: Arch) -> Result<Vec<Artifact>, Diagnostic> {
    compile_for(fused, target(arch)?)
}

/// A WGSL rung's tiles, layouts and barriers, printed as sm_75 PTX. Software Vulkan drivers hide a missing barrier, so
/// tests run this on the simulator.
#[doc(hidden)]
pub fn compile_wgsl_as_ptx(fused: &Kernel, arch: Arch) -> Result<Vec<Artifact>, Diagnostic> {
    compile_for(fused, Target { arch: Arch::Sm75, language: Language::Ptx(75), ..target(arch)? })
}

fn target(arch: Arch) -> Result<Target, Diagnostic> {
    Target::of(arch).ok_or_else(|| Diagnostic::new(&Location::default(), format!("{arch} is not a GPU")))
}

fn compile_for(fused: &Kernel, mut target: Target) -> Result<Vec<Artifact>, Diagnostic> {
    if let Some(stages) = fused.stages.filter(|_| target.stages > 1) {
        target.stages = stages.clamp(2, MOST_STAGES);
    }
    let fused = &*tilekiln_passes::without_fp8(fused);
    let (mut artifacts, mut refusal) = (Vec::new(), None);
    for variant in Variant::all(&target) {
        refusal = compile_variant(fused, target, variant).map(|artifact| artifacts.extend(artifact)).err();
    }
    refusal.map_or(Ok(artifacts), Err)
}

/// One variant, unless it would be no better than the next.
fn compile_variant(fused: &Kernel, target: Target, variant: Variant) -> Result<Option<Artifact>, Diagnostic> {
    let mut squeeze = 0;
    loop {
        let (mut kernel, table) = (fused.clone(), Sizes { target, variant, squeeze, guards: Default::default() });
        let lengths = tilekiln_passes::schedule(&mut kernel, &table);
        tilekiln_passes::stages::after("schedule", variant.name, &kernel);
        let mut findings = Findings { guards: table.guards.into_inner(), assertions: Vec::new() };
        if findings.guards.is_empty() && variant.wide {
            return Ok(None);
        }
        findings.guards.extend(lengths.into_iter().map(|(length, most)| Guard::AtMost(length, most.into())));
        if findings.guards.is_empty() && variant.thin {
            return Ok(None);
        }
        tilekiln_passes::deal(&mut kernel, WORKERS);
        tilekiln_passes::stages::after("deal", variant.name, &kernel);
        tilekiln_passes::roll(&mut kernel)?;
        tilekiln_passes::stages::after("roll", variant.name, &kernel);
        if findings.guards.is_empty() && variant.dense && !target.warps && !has_vectors(&kernel, &target, &variant) {
            return Ok(None);
        }
        tilekiln_passes::mask(&mut kernel);
        tilekiln_passes::stages::after("mask", variant.name, &kernel);
        let (code, excess) = compile_grids(&kernel, target, variant, &mut findings)?;
        match excess {
            Some(_) if squeeze < 8 => squeeze += 1,
            Some(refusal) => return Err(refusal),
            None => {
                let Findings { guards, assertions } = findings;
                return Ok(Some(Artifact {
                    arch: target.arch,
                    variant: variant.name.into(),
                    guards,
                    temps: tilekiln_passes::temps(&kernel),
                    assertions,
                    code,
                    origin: Default::default(),
                }));
            }
        }
    }
}

/// The code, and a refusal if a grid needs too much shared memory.
fn compile_grids(
    kernel: &Kernel,
    target: Target,
    variant: Variant,
    findings: &mut Findings,
) -> Result<(Code, Option<Diagnostic>), Diagnostic> {
    let (mut grids, mut version, mut excess) = (Vec::new(), (6, 3), None);
    let mut features = BTreeSet::new();
    for (number, grid) in kernel.grids.iter().enumerate() {
        support::check_tiles(kernel, grid)?;
        let mut plan = Plan::new(kernel, grid, target, variant);
        let (mut program, groups) = lower::lower(&plan, grid, findings);
        // The plan sized the producer's rings before it knew what else is staged.
        while program.shared > target.shared && !plan.feeds.channels.is_empty() && plan.target.stages > 2 {
            plan.target.stages -= 1;
            program = lower::lower(&plan, grid, findings).0;
        }
        let words: usize =
            program.words.iter().map(|word| if matches!(word, Word::TensorMap(_)) { MAP_WORDS } else { 1 }).sum();
        if words > MOST_WORDS {
            let message =
                format!("this grid needs {words} addresses, sizes and strides, and the limit is {MOST_WORDS}");
            return Err(Diagnostic::new(&grid.location, message));
        }
        let name: String =
            kernel.name.chars().filter(|letter| letter.is_ascii_alphanumeric() || *letter == '_').collect();
        let entry = format!("grid{number}_{name}");
        let (source, shared) = match target.language {
            Language::Wgsl => {
                let shader = print::wgsl::print(&program, &kernel.interface, &target, &entry);
                features.extend(shader.features);
                (shader.source, shader.shared)
            }
            Language::Ptx(capability) => {
                let (source, needed) = print::ptx::print(&program, &entry, capability);
                version = version.max(needed);
                (source, program.shared)
            }
        };
        let source = format!("// Tile: {}\n{source}", plan.tile()).into();
        if shared > target.shared {
            let message =
                format!("this grid needs {shared} bytes of shared memory, and {} has {}", target.arch, target.shared);
            excess = Some(Diagnostic::new(&grid.location, message));
            break;
        }
        let threads = program.threads + program.producers;
        let code = GpuGrid { source, entry, words: program.words, groups, threads, shared };
        #[cfg(feature = "naga")]
        if target.is_wgsl() {
            let refuse = |error| Diagnostic::new(&grid.location, format!("naga refuses this grid's shader: {error}"));
            print::wgsl::validate(&code.source_for_naga(), &features).map_err(refuse)?;
        }
        grids.push(code);
    }
    findings.guards.extend(features.into_iter().map(Guard::Feature));
    Ok((if target.is_wgsl() { Code::Wgsl(grids) } else { Code::Ptx { version, grids } }, excess))
}

/// Whether any access of a scheduled kernel covers several elements.
fn has_vectors(kernel: &Kernel, target: &Target, variant: &Variant) -> bool {
    let accesses = kernel.grids.iter().flat_map(|grid| plan::accesses(kernel, grid));
    accesses.filter_map(|(tensor, index)| Run::of(kernel, target, variant, tensor, index)).any(|run| run.bits > 0)
}
