//! `ndarray`'s views, on the CPU. These need tilekiln's `ndarray` feature.

use ndarray::{ArrayView2, ArrayViewMut2};
use tilekiln::{Result, View, ViewMut};

use crate::kernels;

/// `c = a b`. Each may be transposed or sliced, and the factors may be broadcast.
pub fn matmul(a: ArrayView2<'_, f32>, b: ArrayView2<'_, f32>, c: ArrayViewMut2<'_, f32>) -> Result<()> {
    kernels::matmul(&View::from_ndarray(a)?, &View::from_ndarray(b)?, &mut ViewMut::from_ndarray(c)?)
}
