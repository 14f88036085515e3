//! The arguments of one launch, on the host. What the user left out is seeded.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tilekiln::{Device, Element};
use tilekiln_ir::{Access, Const, DType, Interface, Param, TensorData};

use super::{Given, Held, Resident};
use crate::arguments::Shape;
use crate::arrays::Array;
use crate::parameters::{self, Parameter, spell_shape};

/// A long array repeats after this many elements. It is a prime, so no tile or row lines up with it.
const PERIOD: usize = 65_521;

/// What the tensors that the user left out hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    Zeros,
    /// Floats from -1 to 1, any bytes, and wider integers that as indices fall in range and out of it.
    Wild,
    /// Floats from 0.05 to 1, and integers that are in range as indices. Bytes are below 64, so no two make a NaN.
    Tame,
    /// The floats of `Wild` and the integers of `Tame`.
    Typical,
}

#[derive(Clone)]
pub enum Value {
    Tensor(Array, Access),
    Scalar(Const),
    Flag(bool),
}

/// Each argument, with its parameter's name.
#[derive(Clone)]
pub struct Case {
    pub dims: Vec<i64>,
    /// The same, by name.
    pub shape: Shape,
    pub values: Vec<(String, Value)>,
}

impl Case {
    pub fn new(interface: &Interface, dims: &[i64], given: &Given, fill: Fill, seed: u64) -> Result<Case> {
        let (mut random, mut values) = (Rng::with_seed(seed), Vec::new());
        let shape = Shape::of(interface, dims);
        for Parameter { name, dtype, param } in parameters::of(interface) {
            let value = match *param {
                Param::Flag(_, set) => Value::Flag(set),
                Param::Scalar(_) => {
                    let number = if dtype.is_real() { f64::from(random.u8(2..8)) / 8.0 } else { 1.0 };
                    Value::Scalar(given.number(name, dtype)?.unwrap_or(Const::float(dtype, number)))
                }
                Param::Tensor(id) => {
                    let (data, spelled) =
                        (&interface.tensors[id], spell_shape(interface, &interface.tensors[id].shape));
                    let extents = data.shape.iter().map(|size| usize::try_from(size.eval(dims)?).ok());
                    let extents: Vec<usize> = extents.collect::<Option<_>>().with_context(|| {
                        format!("`{name}` has the shape {spelled}, which {shape} does not make whole")
                    })?;
                    let array = array(data, &extents, dims, given, fill, &mut random);
                    let array = array.with_context(|| format!("cannot make `{name}`, of shape {extents:?}"))?;
                    let found = &array.shape;
                    ensure!(*found == extents, "`{name}` has shape {found:?}, but must have {spelled} = {extents:?}");
                    Value::Tensor(array, data.access)
                }
            };
            values.push((name.to_owned(), value));
        }
        Ok(Case { dims: dims.to_vec(), shape, values })
    }

    /// Says which seeded arguments could steer how much work a launch does.
    pub fn assumptions(&self, given: &Given) -> Option<String> {
        let left_out = self.values.iter().filter(|(name, _)| !given.has(name));
        let assumed = left_out.filter_map(|(name, value)| match value {
            Value::Scalar(value) if !value.dtype.is_real() => Some(format!("`{name}` is {}", value.to_int())),
            Value::Tensor(array, Access::Read) if array.dtype.is_int() && array.dtype.bytes() > 1 => {
                Some(format!("`{name}` holds small seeded integers"))
            }
            _ => None,
        });
        let assumed = assumed.collect::<Vec<_>>().join(", ");
        (!assumed.is_empty()).then(|| format!("{assumed}; if that steers the work, give NAME=VALUE or NAME=FILE"))
    }

    pub fn upload(&self, device: &Device) -> Result<Resident> {
        let held = self.values.iter().map(|(name, value)| {
            let held = match *value {
                Value::Tensor(ref array, access) => Held::copy(array, access, device)
                    .with_context(|| format!("cannot put `{name}` on {}", device.name()))?,
                Value::Scalar(value) => Held::Scalar(value),
                Value::Flag(set) => Held::Scalar(set.to_const()),
            };
            Ok((name.clone(), held))
        });
        held.collect::<Result<_>>().map(Resident)
    }
}

fn array(
    data: &TensorData,
    shape: &[usize],
    dims: &[i64],
    given: &Given,
    fill: Fill,
    random: &mut Rng,
) -> Result<Array> {
    let dtype = data.dtype;
    if let Some(array) = given.arrays.get(&data.name) {
        return Ok(array.clone());
    }
    if let Some(value) = given.number(&data.name, dtype)?.or((fill == Fill::Zeros).then_some(Const::zero(dtype))) {
        return Array::repeating(dtype, shape, 1, || value);
    }
    let [least, most] = [dims.iter().min(), dims.iter().max()].map(|size| i128::from(size.copied().unwrap_or(8)));
    // A few integers are likelier to be lengths, and many to be packed fields.
    let is_packed = shape.iter().any(|&extent| extent > 8);
    Array::repeating(dtype, shape, PERIOD, || match fill {
        Fill::Tame if dtype.is_real() => Const::float(dtype, 0.05 + 0.95 * random.f64()),
        _ if dtype.is_real() => Const::float(dtype, 2.0 * random.f64() - 1.0),
        _ if dtype == DType::Bool => random.bool().to_const(),
        Fill::Wild if dtype.bytes() == 1 || is_packed && random.u8(..4) == 0 => Const::int(dtype, random.i128(..)),
        Fill::Wild => Const::int(dtype, random.i128(if dtype.is_signed() { -2 } else { 0 }..most + 2)),
        _ if dtype.bytes() == 1 => Const::int(dtype, random.i128(0..64)),
        _ => Const::int(dtype, random.i128(1.min(least - 1).max(0)..least.max(1))),
    })
}
