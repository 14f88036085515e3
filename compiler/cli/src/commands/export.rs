//! `tilekiln export`: kernels as files for other languages, or as a bundle file.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tilekiln_bundle::{Arch, Bundle, DeviceKind, Kernel};

use crate::arguments::{self, Filter};
use crate::export::{self, identifier};
use crate::input;
use crate::output::{self, Format};
use crate::source::{self, Found, SourceArguments};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A header and a static library, which picks among the CPU's rungs as it runs
    C,
    /// Shaders, a description in JSON of how to launch them, and a launcher in JavaScript
    Wgsl,
    /// Modules, and a description in JSON of how to launch them
    Ptx,
    /// One file that `--from` and `diff` read
    Bundle,
}

#[derive(clap::Args)]
pub struct Arguments {
    kind: Kind,
    #[command(flatten)]
    filter: Filter,
    /// The folder to write to. Files of the same names in it are replaced
    #[arg(long, short, value_name = "FOLDER", default_value = "export")]
    out: PathBuf,
    /// What the files and the C functions are named after [default: the package or the file]
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// Exports only these rungs. A C library always has the base rung too, and is for their processor
    #[arg(long, value_parser = arguments::arch, value_delimiter = ',')]
    arch: Vec<Arch>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

fn name(text: &str) -> Result<String, String> {
    let plain = identifier(text);
    if plain == text { Ok(plain) } else { Err(format!("it must be an identifier of C, such as `{plain}`")) }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let source = arguments.source.open()?;
    let (instances, rungs) = (arguments.filter.all(&source)?, &arguments.arch);
    let name = arguments.name.clone().unwrap_or_else(|| identifier(&source.origin.name()));
    let files = match arguments.kind {
        Kind::C => export::c::export(&name, &instances, rungs)?,
        Kind::Wgsl => export::shaders::export(&name, &instances, DeviceKind::Wgpu, rungs)?,
        Kind::Ptx => export::shaders::export(&name, &instances, DeviceKind::Cuda, rungs)?,
        Kind::Bundle => {
            ensure!(rungs.is_empty(), "a bundle keeps every rung that was built, so it takes no `--arch`");
            vec![(format!("{name}.bundle"), bundles(&instances))]
        }
    };
    files.iter().try_for_each(|(name, _)| input::spare(&arguments.source.from, &arguments.out.join(name)))?;
    fs::create_dir_all(&arguments.out).with_context(|| format!("cannot create {}", arguments.out.display()))?;
    let mut written = Vec::new();
    for (name, bytes) in &files {
        output::write_file(&arguments.out.join(name), bytes)?;
        written.push(arguments.out.join(name).display().to_string());
    }
    arguments.format.print(&written, || {
        let (shaders, others): (Vec<_>, Vec<_>) =
            written.iter().partition(|path| path.ends_with(".wgsl") || path.ends_with(".ptx"));
        let more = if shaders.is_empty() { String::new() } else { format!("and {} files of code\n", shaders.len()) };
        output::text(&(others.into_iter().flat_map(|path| [path, "\n"]).collect::<String>() + &more))
    })
}

/// A bundle for each kernel, one after another.
fn bundles(instances: &[Found<'_>]) -> Vec<u8> {
    let bundles = source::by_kernel(instances).map(|own| {
        let instances = own.iter().map(|found| found.instance.clone()).collect();
        let kernel = Kernel { path: own[0].kernel.path.clone(), instances };
        Bundle { kernels: vec![kernel], symbols: own[0].bundle.symbols.clone() }
    });
    bundles.flat_map(|bundle| bundle.to_bytes()).collect()
}
