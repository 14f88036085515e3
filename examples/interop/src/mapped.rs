//! Weights in a mapped file. The CPU reads them where they lie, and a GPU gets a copy.

use std::sync::Arc;

use memmap2::Mmap;
use tilekiln::{Device, Result, Tensor};

use crate::kernels;

/// Two square matrices, which share one mapping and keep it open.
pub struct Layers([Tensor<f32>; 2]);

impl Layers {
    /// The matrices of `width` by `width` that follow a header of so many bytes.
    pub fn new(device: &Device, file: Mmap, header: usize, width: usize) -> Result<Layers> {
        let file = Arc::new(file);
        let first = Tensor::from_owner(device, [width, width], Arc::clone(&file), header)?;
        let second = Tensor::from_owner(device, [width, width], file, header + width * width * size_of::<f32>())?;
        Ok(Layers([first, second]))
    }

    /// `x` times each matrix in turn.
    pub fn apply(&self, x: &Tensor<f32>) -> Result<Tensor<f32>> {
        let (mut hidden, mut y) = (Tensor::zeros(x.device(), x.shape())?, Tensor::zeros(x.device(), x.shape())?);
        kernels::matmul(x, &self.0[0], &mut hidden)?;
        kernels::matmul(&hidden, &self.0[1], &mut y)?;
        Ok(y)
    }
}
