//! Plain slices, on the CPU.

use tilekiln::{Result, View, ViewMut};

use crate::kernels;

/// `c = a b`, for row-major matrices of `m` by `k` and `k` by `n`. It has finished when this returns.
pub fn matmul([m, k, n]: [usize; 3], a: &[f32], b: &[f32], c: &mut [f32]) -> Result<()> {
    kernels::matmul(&View::from_slice([m, k], a)?, &View::from_slice([k, n], b)?, &mut ViewMut::from_slice([m, n], c)?)
}
