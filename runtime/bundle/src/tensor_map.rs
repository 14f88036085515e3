//! What the tensor memory accelerator of sm_90a is told about a tensor.

use serde::{Deserialize, Serialize};
use tilekiln_ir::{Size, TensorId};

/// A tiled tensor map, less the address and the strides, which come from the launch. Lists are in the order of the
/// tensor's dimensions. A load gives zeros outside the extents, and a store does nothing there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorMap {
    /// The tensor.
    pub tensor: TensorId,
    /// How much of each dimension is in range, which may be less than the tensor has.
    pub extents: Vec<Size>,
    /// The elements along each dimension that one instruction moves.
    pub block: Vec<u32>,
    /// The bytes of a row in shared memory, within which its 16-byte pieces are permuted: 32, 64 or 128.
    pub swizzle: u32,
}

impl TensorMap {
    /// The most dimensions.
    pub const MAX_RANK: usize = 5;

    /// The bytes of the encoded map.
    pub const BYTES: usize = 128;

    /// The strides to encode, in bytes and from the second dimension from the last, for a tensor with this shape and
    /// these strides in bytes. A dimension of one element may have any stride, and gets one that the driver takes.
    pub fn strides(shape: &[usize], stride: impl Fn(usize) -> u64) -> [u64; TensorMap::MAX_RANK - 1] {
        let (mut strides, mut dense) = ([0; TensorMap::MAX_RANK - 1], 0);
        for (place, dimension) in (0..shape.len()).rev().enumerate().take(TensorMap::MAX_RANK) {
            let step = if shape[dimension] > 1 || place == 0 { stride(dimension) } else { dense };
            dense = (step * shape[dimension] as u64).next_multiple_of(16);
            if let Some(earlier) = place.checked_sub(1) {
                strides[earlier] = step;
            }
        }
        strides
    }
}

#[test]
fn a_dimension_of_one_element_gets_a_dense_stride() {
    assert_eq!(TensorMap::strides(&[3, 1, 24], |dimension| [64, 2, 2][dimension]), [48, 64, 0, 0]);
    assert_eq!(TensorMap::strides(&[1, 5, 8], |dimension| [2, 32, 2][dimension]), [32, 160, 0, 0]);
}
