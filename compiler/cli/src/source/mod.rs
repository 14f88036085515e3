//! Where the bundles come from, and how a kernel is found among them. Nothing in a file is executed.

mod cargo;
mod file;
mod validate;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use tilekiln_bundle::{Bundle, Instance, Kernel};

use self::file::Contents;
use crate::arguments::InstanceChoice;
use crate::parameters;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Where the kernels come from")]
pub struct SourceArguments {
    /// Reads a bundle file, an executable or a library, instead of the crate in the current folder
    #[arg(long, value_name = "PATH", conflicts_with_all = ["package", "release", "features"])]
    pub from: Option<PathBuf>,
    /// Builds this package of the workspace, or this dependency
    #[arg(long, short, value_name = "NAME")]
    pub package: Option<String>,
    /// Builds with Cargo's release profile. The kernels are the same, so use whichever is built already
    #[arg(long)]
    pub release: bool,
    /// Builds with these Cargo features
    #[arg(long, value_name = "LIST")]
    pub features: Option<String>,
}

impl SourceArguments {
    pub fn open(&self) -> Result<Source> {
        match &self.from {
            Some(path) => Source::from_file(path.clone()),
            None => cargo::build(self),
        }
    }
}

/// Bundles that have been validated. At least one has a kernel.
pub struct Source {
    pub bundles: Vec<Bundle>,
    pub origin: Origin,
    /// The size of each CPU function, where a table of symbols tells it.
    pub function_bytes: HashMap<String, u64>,
}

pub enum Origin {
    /// A package that has just been built.
    Crate {
        name: String,
        /// The folder of its Cargo.toml.
        folder: PathBuf,
    },
    File(PathBuf),
}

/// One instance, with what holds it.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub bundle: &'a Bundle,
    pub kernel: &'a Kernel,
    pub instance: &'a Instance,
}

impl Source {
    pub fn from_file(path: PathBuf) -> Result<Source> {
        let mut contents = Contents::default();
        contents.read(&path)?;
        Source::new(contents, Origin::File(path))
    }

    fn new(contents: Contents, origin: Origin) -> Result<Source> {
        let Contents { mut bundles, function_bytes } = contents;
        bundles.sort_by_cached_key(|bundle| bundle.kernels.first().map(|kernel| kernel.path.clone()));
        bundles.dedup();
        let source = Source { bundles, origin, function_bytes };
        if source.instances().next().is_none() {
            bail!("{} has no kernels", source.origin);
        }
        Ok(source)
    }

    /// Every instance of every kernel.
    pub fn instances(&self) -> impl Iterator<Item = Found<'_>> {
        let kernels = self.bundles.iter().flat_map(|bundle| bundle.kernels.iter().map(move |kernel| (bundle, kernel)));
        kernels.flat_map(|(bundle, kernel)| {
            kernel.instances.iter().map(move |instance| Found { bundle, kernel, instance })
        })
    }

    /// The instances of one kernel, or of all, that match a choice. There is at least one.
    pub fn select(&self, name: Option<&str>, choice: &InstanceChoice) -> Result<Vec<Found<'_>>> {
        let path = name.map(|name| self.path(name)).transpose()?;
        let all: Vec<_> = self.instances().filter(|found| path.is_none_or(|path| found.kernel.path == path)).collect();
        let chosen: Vec<_> = all.iter().copied().filter(|found| choice.matches(found.instance)).collect();
        if chosen.is_empty() {
            let wanted: Vec<_> = choice.values.iter().map(|(name, value)| format!("{name} = {value}")).collect();
            let known: Vec<_> = all.iter().map(Found::to_string).collect();
            bail!("no instance has {}: there are {}", wanted.join(", "), known.join(", "));
        }
        Ok(chosen)
    }

    /// The path of the one kernel that `name` means.
    fn path(&self, name: &str) -> Result<&str> {
        let mut paths: Vec<&str> = self.instances().map(|found| &*found.kernel.path).collect();
        paths.dedup();
        if let Some(exact) = paths.iter().find(|path| **path == name) {
            return Ok(exact);
        }
        let ending = format!("::{name}");
        match paths.iter().copied().filter(|path| path.ends_with(&ending)).collect::<Vec<_>>()[..] {
            [path] => Ok(path),
            [] => {
                let likeness = |path: &str| strsim::jaro(last_segment(name), last_segment(path));
                let near = paths.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
                let help = match near.filter(|path| likeness(path) > 0.8) {
                    Some(path) => format!("did you mean `{path}`?"),
                    None => format!("it has {}", paths.join(", ")),
                };
                bail!("{} has no kernel `{name}`: {help}", self.origin)
            }
            ref several => bail!("`{name}` could mean {}: give more of its path", several.join(" or ")),
        }
    }
}

/// Some instances, kernel by kernel.
pub fn by_kernel<'a, 'b>(instances: &'b [Found<'a>]) -> impl Iterator<Item = &'b [Found<'a>]> {
    instances.chunk_by(|a, b| std::ptr::eq(a.kernel, b.kernel))
}

/// A kernel's name, without its modules.
pub fn last_segment(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

impl Origin {
    /// That of the package, or of the file without its extension.
    pub fn name(&self) -> String {
        match self {
            Origin::Crate { name, .. } => name.clone(),
            Origin::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::Crate { name, .. } => write!(f, "the package `{name}`"),
            Origin::File(path) => write!(f, "{}", path.display()),
        }
    }
}

impl Found<'_> {
    /// `x: &f32[M, N], scale: f32, y: &mut f32[M, N]`.
    pub fn parameters(&self) -> String {
        parameters::spell(&self.instance.interface)
    }
}

/// `kernels::matmul<T = f32>`.
impl fmt::Display for Found<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kernel.path)?;
        if self.instance.choices.is_empty() { Ok(()) } else { write!(f, "<{}>", self.instance.label()) }
    }
}
