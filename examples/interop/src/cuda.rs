//! A context, a stream and memory that cudarc owns.

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DevicePtrMut};
use tilekiln::{Device, View, ViewMut};

use crate::kernels;

/// Kernels on one of cudarc's streams. Keep it: each device loads its kernels anew.
pub struct Kernels {
    // Fields are dropped in order, so the stream, which holds its context, outlives the device.
    device: Device,
    stream: Arc<CudaStream>,
}

impl Kernels {
    /// Fails if tilekiln cannot use the stream's GPU.
    pub fn new(stream: Arc<CudaStream>) -> tilekiln::Result<Kernels> {
        // SAFETY: the handles outlive the device, of which nothing leaves this type. No one captures the stream.
        let device = unsafe { Device::from_cuda(stream.context().cu_ctx().cast(), stream.cu_stream().cast()) };
        device.sync()?;
        Ok(Kernels { device, stream })
    }

    /// Queues a launch that gives each row of `x` less its greatest element.
    pub fn below_max(&self, x: &CudaSlice<f32>, columns: usize) -> Result<CudaSlice<f32>, Box<dyn Error>> {
        if x.context() != self.stream.context() || columns == 0 || !x.len().is_multiple_of(columns) {
            return Err(format!("`x` must hold rows of {columns} elements, in the stream's context").into());
        }
        let (shape, strides) = ([x.len() / columns, columns], [columns, 1]);
        let mut y = self.stream.alloc_zeros(x.len())?;
        {
            // cudarc makes the stream wait for earlier uses. As the guards drop, it makes later uses wait for ours.
            let ((from, _reading), (to, _writing)) = (x.device_ptr(&self.stream), y.device_ptr_mut(&self.stream));
            // SAFETY: each view spans just its slice, in this context, and the guards order all other uses.
            let (from, mut to) = unsafe {
                (
                    View::from_cuda(&self.device, from, shape, strides),
                    ViewMut::from_cuda(&self.device, to, shape, strides),
                )
            };
            kernels::below_max(&from, &mut to)?;
        }
        Ok(y)
    }
}
