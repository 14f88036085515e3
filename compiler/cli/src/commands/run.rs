//! `tilekiln run`: one launch, from files to files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use serde::Serialize;
use tilekiln::Device;
use tilekiln_bundle::Instance;
use tilekiln_ir::{Access, Param, TensorData};
use tilekiln_load::{Arg, Program};

use crate::arguments::{Pick, Shape};
use crate::arrays::{Array, npy, safetensors};
use crate::execute::{Case, DeviceArgument, Fill, Given, GivenArguments, Loaded, VariantArgument, has_ending};
use crate::input;
use crate::output::{self, Format, Table};
use crate::parameters::{self, Parameter};
use crate::source::{Found, SourceArguments};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    given: GivenArguments,
    /// Where the `&mut` tensors go: a .safetensors file, an .npy file if there is one, or else a folder for NAME.npy
    #[arg(long, short, value_name = "PATH")]
    output: PathBuf,
    /// The sizes that no input has, as in P=32,Q=32
    #[arg(long, value_name = "NAME=SIZE")]
    shape: Option<Shape>,
    #[command(flatten)]
    device: DeviceArgument,
    #[command(flatten)]
    variant: VariantArgument,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

#[derive(Serialize)]
struct Report {
    kernel: String,
    device: String,
    artifact: String,
    revision: String,
    /// The lines of the kernel's `println!`.
    printed: String,
    outputs: Vec<Written>,
}

#[derive(Serialize)]
struct Written {
    name: String,
    dtype: String,
    shape: Vec<usize>,
    file: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let source = arguments.source.open()?;
    let (all, shape) = (arguments.pick.all(&source)?, arguments.shape.clone().unwrap_or_default());
    let given = arguments.given.read(all[0])?;
    let found = given.instances(&all, &shape)?[0];
    check_inputs(found, &all, &given)?;
    let interface = &found.instance.interface;
    let dims = given.sizes(interface, &shape).dims(found)?;
    let written = interface.tensors.iter().filter(|(id, data)| data.access == Access::Write && !interface.is_log(*id));
    let files = files(&arguments.output, &written.map(|(_, data)| data).collect::<Vec<_>>(), &given)?;

    let device = arguments.device.open()?;
    let mut resident = Case::new(interface, &dims, &given, Fill::Zeros, 0)?.upload(&device)?;
    let (launched, printed) = tilekiln::__private::printed_by(|| {
        arguments.variant.asking(found, || launch(found, &device, &resident.args()))
    });
    if !arguments.format.json {
        output::text(&output::printable(&printed))?;
    }
    let ((artifact, revision), arrays) = (launched?, resident.outputs()?);
    write(&arguments.output, &files, &arrays)?;

    let outputs = arrays.into_iter().zip(&files).map(|((name, Array { dtype, shape, .. }), file)| Written {
        name,
        dtype: dtype.to_string(),
        shape,
        file: file.display().to_string(),
    });
    let (kernel, device, revision) = (found.to_string(), device.to_string(), format!("{revision:016x}"));
    let report = Report { kernel, device, artifact, revision, printed, outputs: outputs.collect() };
    arguments.format.print(&report, || {
        let mut table = Table::new(["output", "type", "file"]);
        report
            .outputs
            .iter()
            .for_each(|one| table.row([&one.name, &format!("{}{:?}", one.dtype, one.shape), &one.file]));
        let heading = format!("{} ran as {} on {}\n", report.kernel, report.artifact, report.device);
        output::text(&format!("{}{table}", output::printable(&heading)))
    })
}

/// Nothing that a launch reads is made up.
fn check_inputs(found: Found<'_>, all: &[Found<'_>], given: &Given) -> Result<()> {
    let interface = &found.instance.interface;
    let left_out = parameters::of(interface).filter(|one| !given.has(one.name));
    let missing = left_out.filter_map(|Parameter { name, param, .. }| match param {
        Param::Tensor(id) => (interface.tensors[*id].access == Access::Read).then(|| format!("{name}=FILE")),
        Param::Scalar(_) => Some(format!("{name}=NUMBER")),
        Param::Flag(..) => {
            let is_open = all.iter().any(|other| !other.instance.interface.params.contains(param));
            is_open.then(|| format!("{name}=true|false"))
        }
    });
    let missing = missing.collect::<Vec<_>>().join(" ");
    ensure!(missing.is_empty(), "`{}` needs more arguments: {missing}", found.kernel.path);
    Ok(())
}

/// The file of each output. All that can be refused is refused here, before the launch.
fn files(path: &Path, outputs: &[&TensorData], given: &Given) -> Result<Vec<PathBuf>> {
    let is_archive = has_ending(path, "safetensors");
    let file = |data: &&TensorData| {
        let (name, dtype) = (&data.name, data.dtype);
        ensure!(
            is_archive || npy::holds(dtype),
            "`{name}` is {dtype}, which .npy cannot hold: name a .safetensors file"
        );
        let file = match outputs.len() {
            _ if is_archive => path.to_owned(),
            1 if has_ending(path, "npy") => path.to_owned(),
            count if has_ending(path, "npy") => {
                bail!("there are {count} outputs: name a .safetensors file or a folder")
            }
            _ => {
                ensure!(!path.is_file(), "{} is neither a folder, nor ends in .npy or .safetensors", path.display());
                let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "_#".contains(letter));
                ensure!(is_plain, "`{name}` cannot be the name of a file: name a .safetensors file");
                path.join(format!("{name}.npy"))
            }
        };
        input::spare(&given.files, &file)?;
        Ok(file)
    };
    outputs.iter().map(file).collect()
}

/// The name and the revision of what ran.
fn launch(found: Found<'_>, device: &Device, args: &[Arg<'_>]) -> Result<(String, u64)> {
    if !device.name().starts_with("reference") {
        let loaded = Loaded::selected(found, device, args)?;
        loaded.program.launch(args)?;
        return Ok((loaded.name, loaded.artifact.origin.revision));
    }
    let instance = Instance { artifacts: Vec::new(), ..found.instance.clone() };
    // SAFETY: it has no CPU artifact.
    unsafe { Program::new(&found.kernel.path, instance, None) }.map_err(Error::msg)?.launch(args)?;
    let launch = device.last_launch().context("the launch left no record")?;
    Ok((launch.artifact(), launch.revision))
}

fn write(path: &Path, files: &[PathBuf], arrays: &[(String, Array)]) -> Result<()> {
    if has_ending(path, "safetensors") {
        return output::write_file(path, &safetensors::write(arrays)?);
    }
    if !has_ending(path, "npy") {
        fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))?;
    }
    files.iter().zip(arrays).try_for_each(|(file, (_, array))| output::write_file(file, &npy::write(array)?))
}
