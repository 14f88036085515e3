//! A thread that must not wait for a WebGPU device.

use tilekiln::{Device, Result, Tensor};

use crate::kernels;

/// Each row of `x` less its greatest element, on the best device.
pub async fn below_max(shape: [usize; 2], x: &[f32]) -> Result<Vec<f32>> {
    let device = Device::best_async().await?;
    let (x, mut y) = (Tensor::from_slice(&device, shape, x)?, Tensor::zeros(&device, shape)?);
    kernels::below_max(&x, &mut y)?;
    y.to_vec_async().await
}
