//! Encoding the tensor maps by which kernels use TMA.

use cudarc::driver::sys::CUresult::*;
use tilekiln_ptx_sim::TensorMap;

use crate::driver::{Context, settings};
use crate::{Out, answer, refuse};

/// The bytes of each `CUtensorMapDataType` of CUDA 12.0.
const ELEMENT_BYTES: [u32; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4];
/// The first of the types that round their elements on the way.
const FIRST_ROUNDING_TYPE: u32 = 10;

entry_points! {
    fn cuTensorMapEncodeTiled(
        map: Out<[u8; 128]>,
        data_type: u32,
        rank: u32,
        address: u64,
        extents: *const u64,
        strides: *const u64,
        block: *const u32,
        steps: *const u32,
        interleave: u32,
        swizzle: u32,
        promotion: u32,
        fill: u32,
    ) {
        if settings()?.cuda < (12, 0) {
            return Err(refuse(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need a driver for CUDA 12.0"));
        }
        let context = Context::current()?;
        context.check()?;
        if context.card.capability < (9, 0) {
            return Err(refuse(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need compute capability 9.0"));
        }
        let invalid = |reason: &str| refuse(CUDA_ERROR_INVALID_VALUE, reason);
        if map.as_ref().is_some_and(|map| map.as_ptr().addr() % 64 != 0) {
            return Err(invalid("a tensor map must lie at a multiple of 64 bytes"));
        }
        if !(1..=5).contains(&rank) {
            return Err(invalid(&format!("a tensor map has 1 to 5 dimensions, not {rank}")));
        }
        let rank = rank as usize;
        // SAFETY: the caller gives lists of `rank` values, and one stride fewer.
        let lists = unsafe { (list(extents, rank), list(strides, rank - 1), list(block, rank), list(steps, rank)) };
        let (Some(extents), Some(strides), Some(block), Some(steps)) = lists else {
            return Err(invalid("one of the tensor map's lists is null"));
        };
        let element_bytes = *ELEMENT_BYTES.get(data_type as usize).ok_or_else(|| invalid("unknown type of element"))?;
        if interleave > 2 || swizzle > 3 || promotion > 3 || fill > 1 {
            return Err(invalid("unknown interleaving, swizzle, L2 promotion or fill"));
        }
        if steps.iter().any(|step| !(1..=8).contains(step)) {
            return Err(invalid(&format!("the element strides {steps:?} must be from 1 to 8")));
        }
        if interleave != 0 || fill != 0 || data_type >= FIRST_ROUNDING_TYPE || steps.iter().any(|&step| step != 1) {
            let reason = "interleaving, element strides, a fill of NaN and types that round are not simulated";
            return Err(refuse(CUDA_ERROR_NOT_SUPPORTED, reason));
        }
        let swizzle = [0, 32, 64, 128][swizzle as usize];
        let encoded = TensorMap { address, element_bytes, extents, strides, block, swizzle }.encode();
        answer(map, encoded.map_err(|reason| invalid(&reason))?)
    }
}

/// # Safety
///
/// `pointer` is null or leads to `length` values.
unsafe fn list<T: Copy>(pointer: *const T, length: usize) -> Option<Vec<T>> {
    // SAFETY: the caller vouches for the values.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, length) }.to_vec())
}
