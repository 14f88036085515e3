//! Grouped-query attention for one token against a long context, in three forms that give one result.

pub mod kernels;

use std::fmt;

use tilekiln::{Device, Plan, Result, Tensor};

/// The query heads, which share one head of keys and values.
pub const HEADS: usize = 8;
/// The length of a query, a key or a value.
pub const DEPTH: usize = 128;
/// One over the square root of the depth.
pub const SCALE: f32 = 0.088_388_35;

/// A way to compute the attention.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// A launch for each tile of so many keys, and one to merge their parts.
    Tiles(usize),
    /// A launch each for the scores, their softmax, and the weighted sum of the values.
    Whole,
    /// One launch: an online softmax over each of so many splits of the keys, and the merge of their parts.
    Fused(usize),
}

/// One token's queries, and the context that it attends to.
pub struct Context {
    device: Device,
    pub q: Tensor<f32>,
    pub k: Tensor<f32>,
    pub v: Tensor<f32>,
}

impl Context {
    /// Seeded numbers, made on the device. The queries are long enough for some keys to matter far more than others.
    pub fn new(device: &Device, keys: usize) -> Result<Context> {
        let noise = |seed: u32, rows: usize, most: f32| {
            let mut tensor = Tensor::zeros(device, [rows, DEPTH])?;
            kernels::noise(seed, most, &mut tensor).map(|()| tensor)
        };
        let (q, k, v) = (noise(1, HEADS, 12.0)?, noise(2, keys, 1.0)?, noise(3, keys, 1.0)?);
        Ok(Context { device: device.clone(), q, k, v })
    }

    /// A plan of the form's launches, and the tensor that each run of it writes. The plan keeps what else it uses.
    pub fn record(&self, form: Form) -> Result<(Plan, Tensor<f32>)> {
        let Context { device, q, k, v } = self;
        let (keys, zeros) = (k.shape()[0], |shape: &[usize]| Tensor::<f32>::zeros(device, shape));
        let mut o = zeros(&[HEADS, DEPTH])?;
        let plan = match form {
            Form::Tiles(length) => {
                let parts = keys.div_ceil(length);
                let (mut maxes, mut sums) = (zeros(&[parts, HEADS])?, zeros(&[parts, HEADS])?);
                let mut outputs = zeros(&[parts, HEADS, DEPTH])?;
                device.record(|| {
                    for part in 0..parts {
                        let tile = part * length..keys.min(part * length + length);
                        kernels::attend_tile(
                            q,
                            &k.view().slice(0, tile.clone())?,
                            &v.view().slice(0, tile)?,
                            SCALE,
                            &mut maxes.view_mut().slice(0, part..=part)?,
                            &mut sums.view_mut().slice(0, part..=part)?,
                            &mut outputs.view_mut().slice(0, part..=part)?,
                        )?;
                    }
                    kernels::merge(&maxes, &sums, &outputs, &mut o)
                })
            }
            Form::Whole => {
                let mut weights = zeros(&[HEADS, keys])?;
                device.record(|| {
                    kernels::scores(q, k, SCALE, &mut weights)?;
                    kernels::softmax(&mut weights)?;
                    kernels::mix(&weights, v, &mut o)
                })
            }
            Form::Fused(count) => {
                let bounds = (0..count).flat_map(|split| [split, split + 1]).map(|end| (end * keys / count) as i32);
                let splits = Tensor::from_slice(device, [count, 2], &Vec::from_iter(bounds))?;
                device.record(|| kernels::attend_splits(q, k, v, &splits, SCALE, &mut o))
            }
        }?;
        Ok((plan, o))
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Form::Tiles(length) => format!("tiles of {length}"),
            Form::Whole => "two whole dots".to_owned(),
            Form::Fused(1) => "fused, 1 split".to_owned(),
            Form::Fused(count) => format!("fused, {count} splits"),
        })
    }
}

/// The greatest difference, as a share of the greatest expected magnitude. It is NaN if either holds a NaN.
pub fn error(found: &[f32], expected: &[f32]) -> f32 {
    let differences = found.iter().zip(expected).map(|(found, expected)| (found - expected).abs());
    let worst = differences.max_by(f32::total_cmp).unwrap_or(0.0);
    worst / expected.iter().fold(0.0, |most, value| value.abs().max(most))
}
