//! Compiles an instance again from the IR in its bundle, for what a bundle does not hold: stages and CPU objects.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use tilekiln_build::tools;
pub use tilekiln_build::tools::Compiled;
use tilekiln_bundle::{Arch, Artifact, DeviceKind, Origin, TuningRow};
use tilekiln_cpu::Toolchain;
use tilekiln_ir::Kernel;
use tilekiln_passes::Decision;

use crate::output;
use crate::source::Found;

/// The target that this command was built for.
pub const HOST: &str = env!("TILEKILN_HOST");

/// `$RUSTC`, or the compiler that rustup picks in the current folder. It is run in another, where a project's
/// `rust-toolchain.toml` would not count.
static RUSTC: LazyLock<PathBuf> = LazyLock::new(|| {
    let here = || {
        let sysroot =
            String::from_utf8(Command::new("rustc").args(["--print", "sysroot"]).output().ok()?.stdout).ok()?;
        let program = PathBuf::from(sysroot.trim_end()).join("bin/rustc").with_extension(env::consts::EXE_EXTENSION);
        Some(program).filter(|program| program.is_absolute() && program.is_file())
    };
    env::var_os("RUSTC").map(PathBuf::from).or_else(here).unwrap_or_else(|| "rustc".into())
});

/// What is compiled as one: a body of an instance, with some tile sizes. Each rung makes its variants of that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Form {
    /// Its place among the instance's bodies, unless it is the kernel's own.
    pub body: Option<u32>,
    /// Sizes by loop variable, as in `m=64,n=32`, or nothing.
    pub tiles: String,
}

impl Form {
    pub fn of(artifact: &Artifact) -> Form {
        Form { body: artifact.origin.body, tiles: artifact.origin.tiles.clone() }
    }

    /// Each form of which the bundle has an artifact for a rung.
    pub fn all(found: Found<'_>, arch: Arch) -> Vec<Form> {
        let mut forms = Vec::new();
        for form in found.instance.artifacts.iter().filter(|artifact| artifact.arch == arch).map(Form::of) {
            if !forms.contains(&form) {
                forms.push(form);
            }
        }
        forms
    }

    /// Its artifacts for a rung, as the bundle has them.
    pub fn stored<'a>(&self, found: Found<'a>, arch: Arch) -> impl Iterator<Item = &'a Artifact> {
        found.instance.artifacts.iter().filter(move |artifact| artifact.arch == arch && Form::of(artifact) == *self)
    }

    /// Its IR as it was captured, which obeys the language's rules.
    pub fn captured(&self, found: Found<'_>) -> Result<Kernel> {
        let instance = found.instance;
        let text = self.body.map_or(&instance.ir, |body| &instance.bodies[body as usize].ir);
        let mut kernel = Kernel::parse_ordered(text)?;
        kernel.interface.log.clone_from(&instance.interface.log);
        let checked = tools::guarded(|| tilekiln_ir::check_rules(&kernel)).map_err(anyhow::Error::msg)?;
        checked.with_context(|| format!("the IR of `{found}` breaks the language's rules"))?;
        let column = if self.tiles.is_empty() { "-" } else { &self.tiles };
        let tiles = TuningRow::parse_tiles(column).map_err(anyhow::Error::msg)?;
        for (name, _) in &tiles {
            let [one, two] = [1, 2].map(|size| tools::with_tiles(kernel.clone(), &[(name.clone(), size)]));
            ensure!(one != two, "`{name}` is not a `grid` or `tiles` axis of `{found}`");
        }
        Ok(tools::with_tiles(kernel, &tiles))
    }

    /// Its IR after the fuse pass, with what that decided.
    pub fn fused(&self, found: Found<'_>) -> Result<(Kernel, Vec<Decision>)> {
        let mut kernel = self.captured(found)?;
        let decisions = tools::guarded(|| tilekiln_passes::fuse(&mut kernel)).map_err(anyhow::Error::msg)?;
        Ok((kernel, decisions))
    }

    /// Compiles it for a rung, under the symbols that the bundle has for it, if any. This needs a large stack.
    pub fn compile(&self, found: Found<'_>, arch: Arch) -> Result<Compiled> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let toolchain = Toolchain { rustc: RUSTC.clone(), triple: triple(arch), folder: folder.path().into() };
        let origin = Origin { body: self.body, tiles: self.tiles.clone(), ..Origin::default() };
        let prefix = self.stored(found, arch).find_map(symbol_prefix);
        tools::compile(self.captured(found)?, arch, &origin, prefix, &toolchain)
            .map_err(|cause| anyhow!("cannot compile `{found}` for {arch}: {cause}"))
    }

    /// [`Form::compile`], with a warning if the result is not what the bundle holds.
    pub fn rebuild(&self, found: Found<'_>, arch: Arch) -> Result<Compiled> {
        let compiled = self.compile(found, arch)?;
        self.difference(found, arch, &compiled).inspect(|difference| output::warn(difference));
        Ok(compiled)
    }

    /// Says so, if the bundle has an artifact of this form that `compiled` lacks.
    pub fn difference(&self, found: Found<'_>, arch: Arch, compiled: &Compiled) -> Option<String> {
        let is_made =
            |stored: &Artifact| compiled.artifacts.iter().any(|new| new.origin.revision == stored.origin.revision);
        let stored = self.stored(found, arch).find(|stored| !is_made(stored))?;
        let new = compiled.artifacts.iter().find(|new| new.variant == stored.variant);
        let made = new.map_or("no such variant".into(), |new| format!("{:016x}", new.origin.revision));
        Some(format!(
            "this is not the bundle's code: `{found}` has the revision {:016x} for {}, but compiling its IR here gives \
             {made}. It was built by another version of tilekiln or of rustc, or for another system",
            stored.origin.revision,
            found.instance.name_of(stored),
        ))
    }
}

/// This system's target, with the processor that a rung needs.
pub fn triple(arch: Arch) -> String {
    let system = HOST.split_once('-').map_or("", |(_, system)| system);
    let triples = ["x86_64", "aarch64"].map(|processor| format!("{processor}-{system}"));
    let suited = triples.into_iter().find(|triple| tilekiln_cpu::rungs(triple).contains(&arch));
    suited.filter(|_| arch.device() == DeviceKind::Cpu).unwrap_or_else(|| HOST.into())
}

/// A grid's symbol is `PREFIX_VARIANT_NUMBER`. The prefix goes into Rust source and a path, so it must be plain.
fn symbol_prefix(artifact: &Artifact) -> Option<&str> {
    let prefix = artifact.cpu_grids().first()?.symbol.strip_suffix(&format!("_{}_0", artifact.variant))?;
    let is_plain = prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_plain && prefix.starts_with("tilekiln_")).then_some(prefix)
}
