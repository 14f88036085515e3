//! A kernel as a custom operation of candle's, on its CPU tensors.

use candle_core::{CpuStorage, CustomOp1, Error, Layout, Result, Shape};
use ndarray::{ArrayView, ShapeBuilder};
use tilekiln::{View, ViewMut};

use crate::kernels;

/// Each row of an f32 matrix less its greatest element: `x.apply_op1_no_bwd(&BelowMax)`.
pub struct BelowMax;

impl CustomOp1 for BelowMax {
    fn name(&self) -> &'static str {
        "below-max"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        // ndarray checks candle's strides against its storage, so a transposed or narrowed tensor needs no copy.
        let elements = storage.as_slice::<f32>()?.get(layout.start_offset()..).unwrap_or_default();
        let x = ArrayView::from_shape(layout.dims().strides(layout.stride()), elements).map_err(Error::wrap)?;
        let mut y = vec![0.0; x.len()];
        let launch = || kernels::below_max(&View::from_ndarray(x)?, &mut ViewMut::from_slice(layout.dims(), &mut y)?);
        launch().map_err(Error::wrap)?;
        Ok((CpuStorage::F32(y), layout.shape().clone()))
    }
}
