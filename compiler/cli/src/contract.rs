//! How to launch an artifact, with names where the bundle has numbers. `export` writes this as JSON.
//!
//! Making one checks every number in it, so this is also most of a bundle's validation. No other file of the command
//! needs to know each kind of word and guard.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use tilekiln_bundle::{Artifact, Code, DeviceKind, GpuGrid, Guard, Instance, Temp, Word};
use tilekiln_ir::{Access, Check, Dim, Interface, Param, Rule, Size, SizeOp, TensorId};

use crate::parameters::{self, Parameter};

/// The most axes that a tensor has.
pub const MOST_AXES: usize = 16;

/// How many kinds of guard are searched for one to gather with, which keeps the time linear.
const MOST_GATHERED: usize = 32;

/// An artifact's contract. A size is a number, a dimension's name, or `[OPERATION, SIZE, SIZE]`.
#[derive(Serialize)]
pub struct Contract {
    pub name: String,
    target: String,
    revision: String,
    /// The name by which a launch must ask for it, unless it has been measured.
    named_variant: Option<String>,
    /// Whether it has a tuning file's tile sizes, and so runs only where it has been measured.
    tuned: bool,
    measured: Vec<Value>,
    checks: Vec<Value>,
    guards: Vec<Condition>,
    temps: Vec<Value>,
    assertions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ptx_version: Option<(u8, u8)>,
    pub grids: Vec<Value>,
}

/// A guard, in words and as data.
#[derive(Serialize)]
struct Condition {
    text: String,
    #[serde(flatten)]
    data: Value,
}

impl Contract {
    /// Its guards in brief. Those of one kind on several tensors are gathered: `aligned16(a, b)`.
    pub fn guard_texts(&self) -> Vec<String> {
        let mut kinds = Vec::<(&str, Vec<&str>)>::new();
        for Condition { text, .. } in &self.guards {
            let call = text.strip_suffix(')').and_then(|call| call.split_once('('));
            let (kind, subject) = call.map_or((&**text, None), |(kind, subject)| (kind, Some(subject)));
            match kinds.iter_mut().rev().take(MOST_GATHERED).find(|(known, _)| *known == kind) {
                Some((_, subjects)) => subjects.extend(subject),
                None => kinds.push((kind, Vec::from_iter(subject))),
            }
        }
        let spell = |(kind, all): (&str, Vec<_>)| {
            if all.is_empty() { kind.into() } else { format!("{kind}({})", all.join(", ")) }
        };
        kinds.into_iter().map(spell).collect()
    }
}

/// The names of an instance's dimensions and tensors, each of which is unique.
pub struct Names<'a> {
    instance: &'a Instance,
    interface: &'a Interface,
    dims: Vec<String>,
    /// The name and the rank of each tensor that may be mentioned.
    tensors: BTreeMap<TensorId, (String, usize)>,
}

impl<'a> Names<'a> {
    pub fn of(instance: &'a Instance) -> Names<'a> {
        let interface = &instance.interface;
        let params = || interface.tensors.iter().filter(|(_, data)| data.access != Access::Temp);
        let names = unique(params().map(|(_, data)| &*data.name), '#');
        let tensors = params().zip(names).map(|((id, data), name)| (id, (name, data.shape.len()))).collect();
        Names { instance, interface, dims: unique(interface.dims.values().map(String::as_str), '#'), tensors }
    }

    /// The instance's parameters, and what a launch must check of them.
    pub fn signature(&self) -> Result<Value> {
        let param = |Parameter { name, dtype, param }| -> Result<Value> {
            let dtype = dtype.name();
            Ok(match *param {
                Param::Tensor(id) => {
                    let (name, shape) = (self.tensor(id)?, self.sizes(&self.interface.tensors[id].shape)?);
                    json!({ "kind": "tensor", "name": name, "dtype": dtype, "shape": shape, "access": self.access(id) })
                }
                Param::Scalar(_) => json!({ "kind": "scalar", "name": name, "dtype": dtype }),
                Param::Flag(_, value) => json!({ "kind": "flag", "name": name, "value": value }),
            })
        };
        Ok(json!({
            "choices": self.instance.choices.iter().cloned().collect::<BTreeMap<_, _>>(),
            "dims": self.dims,
            "params": parameters::of(self.interface).map(param).collect::<Result<Vec<_>>>()?,
            "checks": self.checks(&self.interface.checks)?,
        }))
    }

    pub fn contract(&self, artifact: &Artifact) -> Result<Contract> {
        let mut names = Names { dims: self.dims.clone(), tensors: self.tensors.clone(), ..*self };
        for temp in &artifact.temps {
            ensure!(temp.shape.len() <= MOST_AXES, "a temp has {} axes", temp.shape.len());
            ensure!((temp.region as usize) < artifact.temps.len(), "a temp lies in the region {}", temp.region);
            let named = (format!("temp {}", temp.id.as_u32()), temp.shape.len());
            ensure!(names.tensors.insert(temp.id, named).is_none(), "two tensors have the number {}", temp.id.as_u32());
        }
        names.within(artifact)
    }

    fn within(&self, artifact: &Artifact) -> Result<Contract> {
        let (origin, body) = (&artifact.origin, self.instance.body_of(artifact));
        ensure!(body.is_some() == origin.body.is_some(), "it is of a body that the instance lacks");
        let measured = origin.measured.iter().map(|row| {
            let classes = row.classes.iter().map(|&(dim, class)| Ok((self.dim(dim)?, class)));
            Ok(json!({ "classes": classes.collect::<Result<BTreeMap<_, _>>>()?, "nanoseconds": row.nanoseconds }))
        });
        let temps = temps(self.interface, artifact).into_iter().map(|Temp { id, dtype, shape, zeroed, region }| {
            let (name, dtype, shape) = (self.tensor(id)?, dtype.name(), self.sizes(&shape)?);
            Ok(json!({ "name": name, "dtype": dtype, "shape": shape, "zeroed": zeroed, "region": region }))
        });
        let gpu = |grids: &[GpuGrid]| grids.iter().map(|grid| self.gpu_grid(grid, artifact)).collect::<Result<_>>();
        let (grids, ptx_version) = match (&artifact.code, artifact.arch.device()) {
            (Code::Wgsl(grids), DeviceKind::Wgpu) => (gpu(grids)?, None),
            (Code::Ptx { version, grids }, DeviceKind::Cuda) => (gpu(grids)?, Some(*version)),
            (Code::Cpu(grids), DeviceKind::Cpu) => {
                let grids = grids.iter().map(|grid| {
                    grid.work.iter().try_for_each(|(_, sizes)| self.sizes(sizes).map(drop))?;
                    let lengths = grid.cuts.iter().map(|cut| self.size(&cut.length)).collect::<Result<Vec<_>>>()?;
                    let words = grid.words.iter().map(|word| self.word(word, Some(lengths.len())));
                    Ok(json!({ "words": words.collect::<Result<Vec<_>>>()?, "lengths": lengths }))
                });
                (grids.collect::<Result<_>>()?, None)
            }
            _ => bail!("its code is for another kind of device"),
        };
        Ok(Contract {
            name: self.instance.name_of(artifact),
            target: artifact.arch.target(),
            revision: format!("{:016x}", origin.revision),
            named_variant: body.and_then(|body| body.variant.clone()),
            tuned: !origin.tiles.is_empty(),
            measured: measured.collect::<Result<_>>()?,
            checks: self.checks(body.map_or(&[], |body| &body.checks))?,
            guards: artifact.guards.iter().map(|guard| self.guard(guard)).collect::<Result<_>>()?,
            temps: temps.collect::<Result<_>>()?,
            assertions: artifact.assertions.clone(),
            ptx_version,
            grids,
        })
    }

    fn gpu_grid(&self, grid: &GpuGrid, artifact: &Artifact) -> Result<Value> {
        let (mut words, mut binding) = (Vec::new(), 0);
        for word in &grid.words {
            let mut value = self.word(word, None)?;
            if artifact.arch.device() == DeviceKind::Wgpu && word.has_binding() {
                binding += 1;
                value["binding"] = binding.into();
            }
            words.push(value);
        }
        let (groups, GpuGrid { entry, threads, shared, .. }) = (self.size(&grid.groups)?, grid);
        Ok(json!({ "entry": entry, "workgroups": groups, "threads": threads, "shared_bytes": shared, "words": words }))
    }

    /// `cuts` is the number of a CPU grid's axes.
    fn word(&self, word: &Word, cuts: Option<usize>) -> Result<Value> {
        Ok(match *word {
            Word::Address(id) => json!({ "kind": "address", "tensor": self.tensor(id)?, "access": self.access(id) }),
            Word::Stride(id, axis) => json!({ "kind": "stride", "tensor": self.with_axis(id, axis)?, "axis": axis }),
            Word::Size(ref size) => json!({ "kind": "size", "size": self.size(size)? }),
            Word::Scalar(id) => {
                let data = self.interface.scalars.get(id).ok_or_else(|| unknown("scalar", id.as_u32()))?;
                json!({ "kind": "scalar", "name": data.name, "dtype": data.dtype.name() })
            }
            Word::Span(cut) => {
                ensure!(usize::from(cut) < cuts.unwrap_or(0), unknown("cut", cut.into()));
                json!({ "kind": "span", "cut": cut })
            }
            Word::Streaming(id) => json!({ "kind": "streaming", "tensor": self.tensor(id)? }),
            Word::Status => json!({ "kind": "status" }),
            Word::Resident => json!({ "kind": "resident" }),
            Word::TensorMap(ref map) => {
                let tensor = self.tensor(map.tensor)?;
                let rank = self.tensors[&map.tensor].1;
                ensure!(
                    [map.extents.len(), map.block.len()] == [rank; 2],
                    "a tensor map of `{tensor}` has another rank"
                );
                json!({
                    "kind": "tensor_map",
                    "tensor": tensor,
                    "extents": self.sizes(&map.extents)?,
                    "box": map.block,
                    "swizzle_bytes": map.swizzle,
                })
            }
        })
    }

    fn guard(&self, guard: &Guard) -> Result<Condition> {
        let (data, text) = match *guard {
            Guard::AtMost(ref size, most) => {
                let data = json!({ "kind": "at_most", "size": self.size(size)?, "value": most });
                let size = self.interface.spell(size);
                (data, if most == i64::from(i32::MAX) { format!("i32({size})") } else { format!("{size} <= {most}") })
            }
            Guard::MultipleOf(ref size, factor) => (
                json!({ "kind": "multiple_of", "size": self.size(size)?, "value": factor }),
                format!("{} % {factor} == 0", self.interface.spell(size)),
            ),
            Guard::UnitStride(id, axis) => (
                json!({ "kind": "unit_stride", "tensor": self.with_axis(id, axis)?, "axis": axis }),
                format!("unit_stride({}.{axis})", self.tensor(id)?),
            ),
            Guard::Aligned(id, bytes) => (
                json!({ "kind": "aligned", "tensor": self.tensor(id)?, "bytes": bytes }),
                format!("aligned{bytes}({})", self.tensor(id)?),
            ),
            Guard::Near(id) => {
                (json!({ "kind": "near", "tensor": self.tensor(id)? }), format!("near({})", self.tensor(id)?))
            }
            Guard::Mappable(id) => {
                (json!({ "kind": "mappable", "tensor": self.tensor(id)? }), format!("mappable({})", self.tensor(id)?))
            }
            Guard::Feature(feature) => {
                let name = format!("{feature:?}").to_lowercase();
                (json!({ "kind": "feature", "name": name }), format!("feature({name})"))
            }
        };
        Ok(Condition { text, data })
    }

    pub fn checks(&self, checks: &[Check]) -> Result<Vec<Value>> {
        let check = |Check { size, rule, origin }: &Check| {
            let size = self.size(size)?;
            Ok(match rule {
                Rule::Defined => json!({ "kind": "defined", "size": size, "origin": origin }),
                Rule::FitsI32 => json!({ "kind": "fits_i32", "size": size, "origin": origin }),
                Rule::Equals(other) => {
                    json!({ "kind": "equals", "size": size, "other": self.size(other)?, "origin": origin })
                }
            })
        };
        checks.iter().map(check).collect()
    }

    fn sizes(&self, sizes: &[Size]) -> Result<Vec<Value>> {
        sizes.iter().map(|size| self.size(size)).collect()
    }

    fn size(&self, size: &Size) -> Result<Value> {
        Ok(match size {
            Size::Const(value) => (*value).into(),
            Size::Dim(dim) => self.dim(*dim)?.into(),
            Size::Apply(op, pair) => vec![operation(*op).into(), self.size(&pair[0])?, self.size(&pair[1])?].into(),
        })
    }

    fn dim(&self, dim: Dim) -> Result<&str> {
        Ok(self.dims.get(dim.as_u32() as usize).ok_or_else(|| unknown("dimension", dim.as_u32()))?)
    }

    fn tensor(&self, id: TensorId) -> Result<&str> {
        Ok(&self.tensors.get(&id).ok_or_else(|| unknown("tensor", id.as_u32()))?.0)
    }

    fn with_axis(&self, id: TensorId, axis: u8) -> Result<&str> {
        let name = self.tensor(id)?;
        ensure!(usize::from(axis) < self.tensors[&id].1, "it names axis {axis} of `{name}`, which has no such axis");
        Ok(name)
    }

    fn access(&self, id: TensorId) -> &'static str {
        let is_read = self.interface.tensors.get(id).is_some_and(|data| data.access == Access::Read);
        if is_read { "read" } else { "read_write" }
    }
}

fn unknown(what: &str, number: u32) -> anyhow::Error {
    anyhow!("it names the {what} number {number}, which does not exist")
}

pub fn operation(op: SizeOp) -> &'static str {
    match op {
        SizeOp::Add => "add",
        SizeOp::Sub => "sub",
        SizeOp::Mul => "mul",
        SizeOp::Div => "div",
        SizeOp::DivFloor => "div_floor",
        SizeOp::DivCeil => "div_ceil",
        SizeOp::Min => "min",
        SizeOp::Max => "max",
    }
}

/// An artifact's temps. Outside Rust nothing reads the log of a kernel that prints, so that is one more.
pub fn temps(interface: &Interface, artifact: &Artifact) -> Vec<Temp> {
    let region = artifact.temps.iter().map(|temp| temp.region + 1).max().unwrap_or(0);
    let log = interface.log.iter().map(|log| {
        let data = &interface.tensors[log.tensor];
        Temp { id: log.tensor, dtype: data.dtype, shape: data.shape.clone(), zeroed: true, region }
    });
    artifact.temps.iter().cloned().chain(log).collect()
}

/// The names, with a separator and a number after each that is taken.
pub fn unique<'a>(names: impl IntoIterator<Item = &'a str>, separator: char) -> Vec<String> {
    let mut counts = HashMap::<String, usize>::new();
    let rename = |name: &str| {
        let mut own = name.to_owned();
        while counts.contains_key(&own) {
            let count = counts.entry(name.to_owned()).or_default();
            *count += 1;
            own = format!("{name}{separator}{count}");
        }
        counts.insert(own.clone(), 0);
        own
    };
    names.into_iter().map(rename).collect()
}
