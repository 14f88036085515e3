//! Dense arrays on the host, and the files that hold them.

pub mod npy;
pub mod safetensors;
#[cfg(test)]
mod tests;

use anyhow::{Result, anyhow};
use tilekiln_ir::{Const, DType};

/// Elements in row-major order, each little-endian. There are as many bytes as the shape asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Array {
    /// An array that repeats the first `period` results of `element`.
    pub fn repeating(
        dtype: DType,
        shape: &[usize],
        period: usize,
        mut element: impl FnMut() -> Const,
    ) -> Result<Array> {
        let width = dtype.bytes() as usize;
        let length = byte_count(dtype, shape).unwrap_or(usize::MAX);
        let mut bytes = room(length)?;
        while bytes.len() < length.min(period * width) {
            bytes.extend_from_slice(&element().bits.to_le_bytes()[..width]);
        }
        while bytes.len() < length {
            bytes.extend_from_within(..bytes.len().min(length - bytes.len()));
        }
        Ok(Array { dtype, shape: shape.to_vec(), bytes })
    }

    pub fn elements(&self) -> impl ExactSizeIterator<Item = Const> {
        self.bytes.chunks_exact(self.dtype.bytes() as usize).map(|bytes| {
            let mut bits = [0; 8];
            bits[..bytes.len()].copy_from_slice(bytes);
            let bits = u64::from_le_bytes(bits);
            Const { dtype: self.dtype, bits: if self.dtype == DType::Bool { u64::from(bits != 0) } else { bits } }
        })
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> Vec<usize> {
        let product = |extents: &[usize]| extents.iter().fold(1, |product: usize, &n| product.saturating_mul(n));
        (1..=self.shape.len()).map(|axis| product(&self.shape[axis..])).collect()
    }

    /// The coordinates of an element.
    pub fn index_of(&self, element: usize) -> Vec<usize> {
        self.strides().iter().zip(&self.shape).map(|(stride, extent)| element / stride % extent).collect()
    }
}

fn byte_count(dtype: DType, shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(dtype.bytes() as usize, |bytes, &extent| bytes.checked_mul(extent))
}

/// An empty vector with room for `count` elements, or an error where `Vec` would end the process.
pub fn room<T>(count: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    let bytes = count.saturating_mul(size_of::<T>());
    vector.try_reserve_exact(count).map_err(|_| anyhow!("there is no memory for {bytes} bytes or more"))?;
    Ok(vector)
}
