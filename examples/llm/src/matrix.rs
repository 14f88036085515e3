//! A matrix of weights on a device, in any format, and the launches that use it.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use tilekiln::{Device, Tensor, View, f16};

use crate::checkpoint::{Checkpoint, Spread};
use crate::kernels::{dense, quantized};

/// The elements that are converted at once, which bounds the memory that loading needs beyond the weights.
const SLAB: usize = 1 << 18;

/// How weights are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// 16 bits a weight.
    F16,
    /// 8.5 bits a weight.
    Q8_0,
    /// 4.5 bits a weight.
    Q4_0,
}

impl Format {
    /// Every format, the most exact first.
    pub const ALL: [Format; 3] = [Format::F16, Format::Q8_0, Format::Q4_0];
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Format {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Format> {
        let named = Format::ALL.into_iter().find(|format| format.to_string().eq_ignore_ascii_case(name));
        named.map_or_else(|| bail!("the formats are f16, q8_0 and q4_0"), Ok)
    }
}

/// The kernels' modules give the layouts.
#[expect(clippy::large_enum_variant, reason = "a model has few, all of one kind")]
pub enum Matrix {
    Dense(Tensor<f16>),
    Quantized(Tensor<u8>, Tensor<f16>),
}

/// An RMS norm, as [`normalized`](crate::kernels::rows::normalized) takes it.
pub struct Norm {
    pub weight: Tensor<f32>,
    pub eps: f32,
}

impl Matrix {
    /// Stacks the named matrices, each with the spread of its rows.
    pub fn load(
        checkpoint: &Checkpoint,
        parts: &[(String, Spread)],
        columns: Spread,
        format: Format,
        device: &Device,
    ) -> Result<Matrix> {
        let find =
            |(name, rows): &(String, Spread)| Ok((checkpoint.get(name, &[rows.stored(), columns.stored()])?, *rows));
        let parts = parts.iter().map(find).collect::<Result<Vec<_>>>()?;
        let (panels, blocks) = (parts.iter().map(|part| part.1.padded() / 32).sum(), columns.padded() / 32);
        let mut matrix = match format {
            Format::F16 => Matrix::Dense(Tensor::zeros(device, [panels, blocks, 32, 32])?),
            Format::Q8_0 | Format::Q4_0 => Matrix::Quantized(
                Tensor::zeros(device, [panels, blocks, 32, if format == Format::Q4_0 { 16 } else { 32 }])?,
                Tensor::zeros(device, [panels, blocks, 32])?,
            ),
        };
        let (step, mut done) = (SLAB.div_ceil(32 * columns.padded()) * 32, 0);
        for (stored, rows) in parts {
            for first in (0..rows.padded()).step_by(step) {
                let count = step.min(rows.padded() - first) / 32;
                let slab = stored.upload(device, [rows, columns], first..first + 32 * count)?;
                let (slab, range) = (slab.view().reshape([count, 32, blocks, 32])?, done..done + count);
                match &mut matrix {
                    Matrix::Dense(w) => dense::pack(&slab, &mut w.view_mut().slice(0, range)?),
                    Matrix::Quantized(codes, scales) => quantized::pack(
                        &slab,
                        &mut codes.view_mut().slice(0, range.clone())?,
                        &mut scales.view_mut().slice(0, range)?,
                    ),
                }?;
                done += count;
            }
        }
        Ok(matrix)
    }

    /// The blocks of its output.
    pub fn panels(&self) -> usize {
        let (Matrix::Dense(halves) | Matrix::Quantized(_, halves)) = self;
        halves.shape()[0]
    }

    pub fn bytes(&self) -> usize {
        let elements = |shape: &[usize]| shape.iter().product::<usize>();
        match self {
            Matrix::Dense(w) => 2 * elements(w.shape()),
            Matrix::Quantized(codes, scales) => elements(codes.shape()) + 2 * elements(scales.shape()),
        }
    }

    pub fn embed(&self, tokens: &Tensor<u32>, y: &mut Tensor<f32>) -> tilekiln::Result<()> {
        match self {
            Matrix::Dense(w) => dense::embed(tokens, w, y),
            Matrix::Quantized(codes, scales) => quantized::embed(tokens, codes, scales, y),
        }
    }

    pub fn project(&self, x: &View<f32>, norm: &Norm, y: &mut Tensor<f32>) -> tilekiln::Result<()> {
        match self {
            Matrix::Dense(w) => dense::project(x, &norm.weight, norm.eps, w, y),
            Matrix::Quantized(codes, scales) => quantized::project(x, &norm.weight, norm.eps, codes, scales, y),
        }
    }

    pub fn accumulate(&self, x: &Tensor<f32>, y: &mut Tensor<f32>) -> tilekiln::Result<()> {
        match self {
            Matrix::Dense(w) => dense::accumulate(x, w, y),
            Matrix::Quantized(codes, scales) => quantized::accumulate(x, codes, scales, y),
        }
    }

    /// `self` is the gate.
    pub fn gated(&self, up: &Matrix, x: &Tensor<f32>, norm: &Norm, y: &mut Tensor<f32>) -> tilekiln::Result<()> {
        match (self, up) {
            (Matrix::Dense(gate), Matrix::Dense(up)) => dense::gated(x, &norm.weight, norm.eps, gate, up, y),
            (Matrix::Quantized(gate, gate_scales), Matrix::Quantized(up, up_scales)) => {
                quantized::gated(x, &norm.weight, norm.eps, gate, gate_scales, up, up_scales, y)
            }
            _ => unreachable!("a model has one format"),
        }
    }
}
