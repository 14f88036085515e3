//! A device and buffers that a wgpu program owns.

use tilekiln::{Device, Plan, Result, Tensor};

use crate::kernels;

/// A plan that sets `y` to each row of `x` less its greatest element.
///
/// The program fills `x` through its queue, runs the plan, and then uses `y` in its own passes. The queue orders them.
pub fn plan_below_max(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    shape: [usize; 2],
    x: &wgpu::Buffer,
    y: &wgpu::Buffer,
) -> Result<Plan> {
    let device = Device::from_wgpu(device.clone(), queue.clone());
    let x = Tensor::<f32>::from_wgpu(&device, x.clone(), 0, shape)?;
    let mut y = Tensor::<f32>::from_wgpu(&device, y.clone(), 0, shape)?;
    device.record(|| kernels::below_max(&x, &mut y))
}
