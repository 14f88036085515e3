//! What the user says of a kernel's arguments: files for tensors, values, and sizes.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tilekiln_ir::{Const, DType, Interface, Param, Size};

use crate::arguments::Shape;
use crate::arrays::{Array, npy, safetensors};
use crate::input;
use crate::parameters::{self, Parameter};
use crate::source::Found;

#[derive(clap::Args)]
pub struct GivenArguments {
    /// The kernel's arguments: NAME=FILE.npy, NAME=FILE.safetensors:TENSOR or NAME=NUMBER, which also fills a tensor.
    /// NAME.npy alone is that parameter, and FILE.safetensors alone gives each tensor that has a parameter's name
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<String>,
}

/// Arguments by the names of their parameters.
#[derive(Clone, Default)]
pub struct Given {
    pub arrays: BTreeMap<String, Array>,
    /// Their types depend on the instance.
    pub numbers: BTreeMap<String, String>,
    /// The files that were read.
    pub files: Vec<PathBuf>,
}

impl GivenArguments {
    /// Reads the arguments for the kernel of which `found` is an instance.
    pub fn read(&self, found: Found<'_>) -> Result<Given> {
        let names: Vec<&str> = parameters::of(&found.instance.interface).map(|one| one.name).collect();
        let (mut given, mut archives) = (Given::default(), Vec::new());
        for argument in &self.arguments {
            let (name, value) = match argument.split_once('=') {
                Some(pair) if names.contains(&pair.0) || !Path::new(argument).exists() => pair,
                _ if has_ending(argument, "safetensors") => {
                    archives.push(argument);
                    continue;
                }
                _ if has_ending(argument, "npy") => {
                    (Path::new(argument).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default(), &**argument)
                }
                _ => bail!("`{argument}` is neither NAME=VALUE nor an .npy or .safetensors file"),
            };
            if !names.contains(&name) {
                let is_size = found.instance.interface.dims.values().any(|dim| dim == name);
                ensure!(!is_size, "`{name}` is a dimension: give it as `--shape {argument}`");
                let (path, names) = (&found.kernel.path, names.join(", "));
                bail!("`{path}` has no parameter `{name}`: give NAME=VALUE or NAME=FILE, where NAME is one of {names}");
            }
            ensure!(!given.has(name), "`{name}` is given twice");
            given.add(name, value)?;
        }
        let named = given.arrays.keys().chain(given.numbers.keys()).cloned().collect::<Vec<_>>();
        for path in archives {
            let reader = open(path).with_context(|| format!("cannot read {path}"))?;
            given.files.push(path.into());
            let held: Vec<_> = reader.names().into_iter().filter(|name| names.contains(&&**name)).collect();
            let help = format!("it has {}; pick one with NAME={path}:TENSOR", reader.summary());
            ensure!(!held.is_empty(), "no tensor of {path} has the name of a parameter: {help}");
            for name in held.iter().filter(|name| !named.contains(name)) {
                ensure!(!given.has(name), "`{name}` is in two of the files");
                given.add(name, &format!("{path}:{name}"))?;
            }
        }
        Ok(given)
    }
}

pub fn has_ending(path: impl AsRef<Path>, ending: &str) -> bool {
    path.as_ref().extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

fn open(path: &str) -> Result<safetensors::Reader<File>> {
    safetensors::Reader::new(input::open(path)?)
}

impl Given {
    pub fn has(&self, name: &str) -> bool {
        self.arrays.contains_key(name) || self.numbers.contains_key(name)
    }

    fn add(&mut self, name: &str, value: &str) -> Result<()> {
        if number(value, DType::F64).is_ok() || value.parse::<bool>().is_ok() {
            self.numbers.insert(name.into(), value.into());
            return Ok(());
        }
        let split = value.match_indices(':').map(|(at, _)| at).find(|&at| has_ending(&value[..at], "safetensors"));
        let (path, tensor) = split.map_or((value, None), |at| (&value[..at], Some(&value[at + 1..])));
        let is_file = has_ending(path, "npy") || has_ending(path, "safetensors") || Path::new(path).exists();
        ensure!(is_file, "`{value}`, given for `{name}`, is neither a number nor a file");
        let read = || {
            if !has_ending(path, "safetensors") {
                return npy::read(&input::read(path, u64::MAX)?);
            }
            let mut reader = open(path)?;
            let only = <[String; 1]>::try_from(reader.names()).ok();
            reader.read(tensor.or(only.as_ref().map(|[only]| &**only)).unwrap_or(name))
        };
        self.arrays.insert(name.into(), read().with_context(|| format!("cannot read {path}"))?);
        self.files.push(path.into());
        Ok(())
    }

    /// The value that is given for a parameter, as its type.
    pub fn number(&self, name: &str, dtype: DType) -> Result<Option<Const>> {
        self.numbers
            .get(name)
            .map(|text| number(text, dtype).with_context(|| format!("cannot set `{name}`")))
            .transpose()
    }

    /// Those of a kernel's instances that take these arguments and sizes. There is at least one.
    pub fn instances<'a>(&self, all: &[Found<'a>], shape: &Shape) -> Result<Vec<Found<'a>>> {
        shape.instance(all)?;
        let (mut suited, mut reasons) = (Vec::new(), Vec::new());
        for &found in all.iter().filter(|&&found| shape.instance(&[found]).is_ok()) {
            match self.suits(&found.instance.interface) {
                Ok(()) => suited.push(found),
                Err(reason) => reasons.push(format!("`{found}`: {reason:#}")),
            }
        }
        ensure!(!suited.is_empty(), "the arguments do not suit {}", reasons.join("\n  nor "));
        Ok(suited)
    }

    fn suits(&self, interface: &Interface) -> Result<()> {
        for Parameter { name, param, .. } in parameters::of(interface) {
            match (param, self.arrays.get(name)) {
                (Param::Tensor(id), Some(Array { dtype, shape, .. })) => {
                    let data = &interface.tensors[*id];
                    let admits = |(size, &extent): (&Size, &usize)| size.as_const().is_none_or(|n| n == extent as i64);
                    let fits = data.shape.len() == shape.len() && data.shape.iter().zip(shape).all(admits);
                    let wanted = parameters::spell_type(interface, data);
                    ensure!(fits && data.dtype == *dtype, "`{name}` is {dtype}{shape:?}, but must be {wanted}");
                }
                (_, Some(_)) => bail!("`{name}` takes a value, and not a file"),
                (Param::Flag(_, fixed), None) => {
                    let given = self.number(name, DType::Bool)?;
                    ensure!(given.is_none_or(|given| (given.bits != 0) == *fixed), "`{name}` must be {fixed}");
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// `shape`, with the sizes that the arrays have for the dimensions that it leaves out.
    pub fn sizes(&self, interface: &Interface, shape: &Shape) -> Shape {
        let mut shape = shape.clone();
        for data in interface.tensors.values() {
            let extents = self.arrays.get(&data.name).into_iter().flat_map(|array| &array.shape);
            for (size, &extent) in data.shape.iter().zip(extents) {
                if let Size::Dim(dim) = size
                    && shape.get(&interface.dims[*dim]).is_none()
                {
                    shape.0.push((interface.dims[*dim].clone(), extent as i64));
                }
            }
        }
        shape
    }
}

fn number(text: &str, dtype: DType) -> Result<Const> {
    let digits = text.replace('_', "");
    let value = match dtype {
        DType::Bool => ["false", "true", "0", "1"]
            .iter()
            .position(|word| *word == text)
            .map(|at| Const::int(dtype, at as i128 % 2)),
        DType::F64 => digits.parse().ok().map(|value| Const::float(dtype, value)),
        _ if dtype.is_real() => {
            let value = digits.parse::<f32>().ok().map(|value| Const::float(dtype, value.into()));
            value
                .filter(|value| value.to_float().is_finite() || digits.parse().is_ok_and(|wide: f64| !wide.is_finite()))
        }
        _ => digits.parse().ok().and_then(|value| Some(Const::int(dtype, value)).filter(|held| held.to_int() == value)),
    };
    value.with_context(|| format!("`{text}` is not a value of {dtype}"))
}
