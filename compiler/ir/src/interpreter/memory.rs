//! Tensors as bytes: the caller's views, and the temps.

use cranelift_entity::PrimaryMap;

use crate::{Access, DType, Kernel, Op, Stmt, TensorData, TensorId};

/// Where the elements of a tensor parameter are. Its extents follow from the dimensions.
#[derive(Debug)]
pub struct View<'a> {
    /// Memory that holds every element, little-endian.
    pub bytes: Bytes<'a>,
    /// Where the first element is, in elements.
    pub offset: usize,
    /// The distance between neighbours along each dimension, in elements.
    pub strides: Vec<usize>,
}

/// Borrowed memory.
#[derive(Debug)]
pub enum Bytes<'a> {
    /// For a `&` parameter.
    Read(&'a [u8]),
    /// For a parameter of either kind.
    Write(&'a mut [u8]),
}

pub(super) struct Memory<'a>(pub PrimaryMap<TensorId, Tensor<'a>>);

pub(super) struct Tensor<'a> {
    dtype: DType,
    storage: Storage<'a>,
    pub offset: usize,
    pub extents: Vec<usize>,
    pub strides: Vec<usize>,
}

enum Storage<'a> {
    Borrowed(Bytes<'a>),
    Owned(Vec<u8>),
}

impl<'a> Memory<'a> {
    pub fn new(kernel: &Kernel, dims: &[i64], views: Vec<View<'a>>) -> Result<Memory<'a>, String> {
        let tensors = &kernel.interface.tensors;
        let wanted = tensors.values().filter(|data| data.access != Access::Temp).count();
        if views.len() != wanted {
            return Err(format!("`{}` takes {wanted} tensors, not {}", kernel.name, views.len()));
        }
        let stmts: Vec<&Stmt> = kernel.grids.iter().flat_map(|grid| grid.body.walk()).collect();
        let used = |id| {
            stmts.iter().any(|stmt| match **stmt {
                Stmt::Let(value) => matches!(kernel.values[value].op, Op::Load { tensor, .. } if tensor == id),
                Stmt::Store { tensor, .. } => tensor == id,
                _ => false,
            })
        };
        let mut views = views.into_iter();
        let tensors = tensors.iter().map(|(id, data)| {
            let extents = extents(kernel, data, dims)?;
            let tensor = match views.next() {
                Some(view) => Tensor::borrowed(data, extents, view),
                None => Tensor::temp(data.dtype, if used(id) { extents } else { vec![0] }),
            };
            tensor.map_err(|fault| format!("`{}` {fault}", data.name))
        });
        tensors.collect::<Result<_, _>>().map(Memory)
    }
}

pub(super) fn extents(kernel: &Kernel, data: &TensorData, dims: &[i64]) -> Result<Vec<usize>, String> {
    let extent = |size: &crate::Size| {
        let extent = size.eval(dims).and_then(|extent| usize::try_from(extent).ok());
        extent.ok_or_else(|| format!("the extent `{}` of `{}` is not a count", kernel.interface.spell(size), data.name))
    };
    data.shape.iter().map(extent).collect()
}

pub(super) fn dense_strides(extents: &[usize]) -> Vec<usize> {
    (1..=extents.len()).map(|at| product(&extents[at..])).collect()
}

pub(super) fn product(extents: &[usize]) -> usize {
    extents.iter().fold(1, |product, &extent| product.saturating_mul(extent))
}

/// `length` zeros, or why there is no room for them.
pub(super) fn zeros(length: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length).map_err(|_| format!("needs {length} bytes, which cannot be allocated"))?;
    bytes.resize(length, 0);
    Ok(bytes)
}

impl<'a> Tensor<'a> {
    fn temp(dtype: DType, extents: Vec<usize>) -> Result<Tensor<'a>, String> {
        let storage = Storage::Owned(zeros(product(&extents).saturating_mul(dtype.bytes() as usize))?);
        Ok(Tensor { dtype, storage, offset: 0, strides: dense_strides(&extents), extents })
    }

    fn borrowed(data: &TensorData, extents: Vec<usize>, view: View<'a>) -> Result<Tensor<'a>, String> {
        let View { bytes, offset, strides } = view;
        if strides.len() != extents.len() {
            return Err(format!("has {} dimensions, but its view has {} strides", extents.len(), strides.len()));
        }
        if data.access == Access::Write && matches!(bytes, Bytes::Read(_)) {
            return Err("is written to, but its view is read-only".to_owned());
        }
        let tensor = Tensor { dtype: data.dtype, storage: Storage::Borrowed(bytes), offset, extents, strides };
        let reaches =
            tensor.extents.iter().zip(&tensor.strides).map(|(n, &stride)| n.saturating_sub(1).saturating_mul(stride));
        let (last, held) = (reaches.fold(offset, usize::saturating_add), tensor.bytes().len() / tensor.width());
        if last >= held && !tensor.extents.contains(&0) {
            return Err(format!("reaches element {last} of memory that holds {held}"));
        }
        Ok(tensor)
    }

    fn width(&self) -> usize {
        self.dtype.bytes() as usize
    }

    fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Borrowed(Bytes::Read(bytes)) => bytes,
            Storage::Borrowed(Bytes::Write(bytes)) => bytes,
            Storage::Owned(bytes) => bytes,
        }
    }

    /// The coordinates of an element, in a tensor that does not overlap itself.
    pub fn index_of(&self, element: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.extents.len()).filter(|&at| self.extents[at] > 1).collect();
        order.sort_by_key(|&at| self.strides[at]);
        let (mut index, mut rest) = (vec![0; self.extents.len()], element - self.offset);
        for at in order.into_iter().rev() {
            index[at] = rest / self.strides[at].max(1);
            rest -= index[at] * self.strides[at];
        }
        index
    }

    pub fn read(&self, element: usize) -> u64 {
        decode(self.dtype, &self.bytes()[element * self.width()..][..self.width()])
    }

    pub fn write(&mut self, element: usize, bits: u64) {
        let width = self.width();
        let bytes: &mut [u8] = match &mut self.storage {
            Storage::Borrowed(Bytes::Read(_)) => unreachable!("the verifier allows no store to a `&` parameter"),
            Storage::Borrowed(Bytes::Write(bytes)) => bytes,
            Storage::Owned(bytes) => bytes,
        };
        bytes[element * width..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
    }
}

/// The bits of the element that is stored as `bytes`.
pub(super) fn decode(dtype: DType, bytes: &[u8]) -> u64 {
    let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    if dtype == DType::Bool { u64::from(bits != 0) } else { bits }
}
