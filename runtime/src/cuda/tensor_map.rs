//! Encoding the tensor maps of sm_90a, at launch.

use tilekiln_bundle::TensorMap;

use super::context::{Entered, call};
use super::driver;
use crate::Result;
use crate::error::error;
use crate::launch::Selected;

/// `CUtensorMap`, which cudarc lacks if another crate sets it to a CUDA before 12.0.
#[repr(C, align(64))]
pub(super) struct Encoded(pub [u64; TensorMap::BYTES / 8]);

/// `CU_TENSOR_MAP_L2_PROMOTION_L2_128B`. The other settings that are passed as 0 are no interleaving and zero fill.
const PROMOTION: u32 = 2;

impl Entered<'_> {
    /// Encodes a map of an artifact whose guards hold, with its temps in a workspace at `workspace`.
    pub fn encode(&self, map: &TensorMap, selected: &Selected<'_>, workspace: u64) -> Result<Encoded> {
        let (layout, address) = selected.locate(map.tensor, workspace);
        let (rank, bytes) = (layout.shape().len(), layout.element_bytes());
        if rank > TensorMap::MAX_RANK || map.extents.len() != rank || map.block.len() != rank {
            return Err(error!(Bundle, "its tensor map of {} has another rank", selected.name(map.tensor)));
        }
        let (mut extents, mut block, steps) = ([1; TensorMap::MAX_RANK], [1; TensorMap::MAX_RANK], [1; 5]);
        for (place, (extent, lanes)) in map.extents.iter().zip(&map.block).rev().enumerate() {
            (extents[place], block[place]) = (selected.call.size(extent)? as u64, *lanes);
        }
        let strides = TensorMap::strides(layout.shape(), |dimension| layout.strides()[dimension] * bytes);
        // A copy needs only the size of an element: these are the driver's u8, u16, u32 and u64.
        let element = [0, 1, 2, 4][bytes.ilog2() as usize];
        let swizzle = (map.swizzle / 16).checked_ilog2().unwrap_or(0);
        let (mut encoded, rank) = (Encoded([0; _]), rank as u32);
        let (extents, strides, block, steps) = (extents.as_ptr(), strides.as_ptr(), block.as_ptr(), steps.as_ptr());
        // SAFETY: the lists are as long as any rank needs, and the address is only recorded.
        unsafe {
            call!(
                self.context,
                cuTensorMapEncodeTiled(
                    &mut encoded,
                    element,
                    rank,
                    address,
                    extents,
                    strides,
                    block,
                    steps,
                    0,
                    swizzle,
                    PROMOTION,
                    0
                )
            )?;
        }
        Ok(encoded)
    }
}
