//! The host's side of a launch with dense arguments.

use tilekiln_bundle::{Artifact, GpuGrid, Guard, TensorMap, Word};
use tilekiln_ir::interpreter::Sample;
use tilekiln_ir::{Size, TensorId};

/// An artifact with its arguments. Its methods panic if they do not belong together.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    /// What runs.
    pub artifact: &'a Artifact,
    /// What it runs on. Each tensor starts an allocation of its own.
    pub sample: &'a Sample,
}

/// What a launch leaves.
pub struct Outcome {
    /// The arguments.
    pub sample: Sample,
    /// The status word.
    pub status: u32,
}

impl Host<'_> {
    /// The value of a size.
    pub fn size(&self, size: &Size) -> i64 {
        size.eval(&self.sample.dims).expect("the sample's dimensions suit the kernel")
    }

    /// Whether the artifact's guards hold.
    pub fn is_admitted(&self) -> bool {
        self.artifact.guards.iter().all(|guard| match guard {
            Guard::AtMost(size, most) => self.size(size) <= *most,
            Guard::MultipleOf(size, factor) => self.size(size) % factor == 0,
            Guard::UnitStride(tensor, dimension) => self.stride(*tensor, *dimension) == 1,
            Guard::Aligned(tensor, bytes) => {
                let (shape, total) = (self.shape(*tensor), self.sample.tensors[tensor.as_u32() as usize].len());
                let rows: usize = shape.iter().rev().skip(1).product();
                rows <= 1 || (total / rows).is_multiple_of(*bytes as usize)
            }
            Guard::Mappable(tensor) => !self.shape(*tensor).contains(&0),
            Guard::Near(_) | Guard::Feature(_) => true,
        })
    }

    /// Each tensor that the artifact may use, with its size in bytes and what it holds at first, if that is defined.
    pub fn memory(&self) -> Vec<(TensorId, usize, Option<Vec<u8>>)> {
        let params = (0..)
            .zip(&self.sample.tensors)
            .map(|(id, bytes)| (TensorId::from_u32(id), bytes.len(), Some(bytes.clone())));
        let temps = self.artifact.temps.iter().map(|temp| {
            let size = self.shape(temp.id).iter().product::<usize>() * temp.dtype.bytes() as usize;
            (temp.id, size, temp.zeroed.then(|| vec![0; size]))
        });
        params.chain(temps).collect()
    }

    /// The value of a word, unless it is an address.
    pub fn word(&self, word: &Word) -> Option<u64> {
        match word {
            Word::Stride(tensor, dimension) => Some(self.stride(*tensor, *dimension) as u64),
            Word::Size(size) => Some(self.size(size) as u64),
            Word::Scalar(scalar) => Some(self.sample.scalars[scalar.as_u32() as usize].bits),
            _ => None,
        }
    }

    /// A tensor map, for a tensor at `address`.
    pub fn encode(&self, map: &TensorMap, address: u64) -> [u8; TensorMap::BYTES] {
        let (shape, bytes) = (self.shape(map.tensor), self.element_bytes(map.tensor));
        let strides = TensorMap::strides(&shape, |dimension| (self.stride(map.tensor, dimension as u8) * bytes) as u64);
        let map = tilekiln_ptx_sim::TensorMap {
            address,
            element_bytes: bytes as u32,
            extents: map.extents.iter().rev().map(|extent| self.size(extent) as u64).collect(),
            strides: strides[..shape.len() - 1].to_vec(),
            block: map.block.iter().rev().copied().collect(),
            swizzle: map.swizzle,
        };
        map.encode().unwrap_or_else(|error| panic!("the guards hold, but {error}"))
    }

    /// Folds workgroups into three dimensions, with some to spare, as the runtime may. A persistent grid gets two.
    pub fn fold(&self, grid: &GpuGrid) -> Option<[u32; 3]> {
        Some(match u32::try_from(self.size(&grid.groups)).ok().filter(|&groups| groups > 0)? {
            groups if grid.words.contains(&Word::Resident) => [groups.min(2), 1, 1],
            groups @ ..5 => [groups, 1, 1],
            groups => [2, groups.div_ceil(4), 2],
        })
    }

    /// Of a tensor that has elements.
    fn element_bytes(&self, tensor: TensorId) -> usize {
        match self.artifact.temps.iter().find(|temp| temp.id == tensor) {
            Some(temp) => temp.dtype.bytes() as usize,
            None => self.sample.tensors[tensor.as_u32() as usize].len() / self.shape(tensor).iter().product::<usize>(),
        }
    }

    fn shape(&self, tensor: TensorId) -> Vec<usize> {
        match self.artifact.temps.iter().find(|temp| temp.id == tensor) {
            Some(temp) => temp.shape.iter().map(|size| self.size(size) as usize).collect(),
            None => self.sample.shapes[tensor.as_u32() as usize].clone(),
        }
    }

    fn stride(&self, tensor: TensorId, dimension: u8) -> usize {
        let shape = &self.shape(tensor)[dimension.into()..];
        if shape[0] <= 1 { 1 } else { shape[1..].iter().product() }
    }
}
