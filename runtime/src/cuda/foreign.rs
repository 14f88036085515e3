//! A caller's context, stream and pointers.

use std::ffi::c_void;

use tilekiln_bundle::DeviceKind;
use tilekiln_ir::{DType, Element};

use super::Cuda;
use crate::tensor::{Layout, MAX_RANK, Memory};
use crate::{Device, View, ViewMut};

impl Device {
    /// A device that works in a caller's `CUcontext`, and queues everything on its `CUstream`.
    ///
    /// The context need be neither primary nor current, and each call leaves the thread's current context as it was. A
    /// null stream is the legacy default stream. tilekiln frees what it allocates in the context, and destroys neither
    /// handle. Each call gives a new device.
    ///
    /// If the device cannot work, every use of it returns the reason, and [`Device::sync`] tells at once. That is so
    /// for a card that is too old, a null context, a stream of another context, and the per-thread default stream.
    ///
    /// # Safety
    ///
    /// - Each handle is null or the driver's, and stays alive until the device, its clones, its tensors and its plans
    ///   have all been dropped.
    /// - The stream is not being captured into a graph while any of those is used or dropped.
    pub unsafe fn from_cuda(context: *mut c_void, stream: *mut c_void) -> Device {
        // SAFETY: the caller vouches for the handles, and tensors and plans hold the device.
        Device::foreign(DeviceKind::Cuda, |rungs| unsafe { Cuda::adopt(context, stream, &rungs) })
    }
}

impl<'a, T: Element> View<'a, T> {
    /// A view of a caller's memory on a CUDA device. `ptr` is the `CUdeviceptr` of the first element, and `strides`
    /// count elements. A plan does not take such a view.
    ///
    /// If the device is of another kind, the pointer is null or misaligned, or the strides do not go with the shape,
    /// then every launch and copy with the view returns that as an error.
    ///
    /// # Safety
    ///
    /// A launch is only queued, so the view is *in use* until it and all that is made of it have been dropped, and the
    /// launches that took them have finished. Work that is queued later on the device's stream comes after that.
    ///
    /// - The *span* from the first element to the furthest lies in one allocation that the device's context can read,
    ///   and stays allocated while the view is in use.
    /// - Earlier writes to the elements have finished, or are queued on the device's stream.
    /// - While the view is in use, nothing writes to the elements except in that stream's order.
    pub unsafe fn from_cuda(
        device: &'a Device,
        ptr: u64,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> View<'a, T> {
        let (memory, layout) = place(device, T::DTYPE, ptr, shape.as_ref(), strides.as_ref());
        View::over(memory, layout)
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// [`View::from_cuda`], for writing. A launch refuses an output that overlaps itself, or whose span meets that of
    /// another argument.
    ///
    /// # Safety
    ///
    /// As for [`View::from_cuda`], and:
    ///
    /// - The context can write to the span.
    /// - Earlier reads of the elements have finished, or are queued on the device's stream. While the view is in use,
    ///   nothing reads them except in that stream's order.
    /// - During [`ViewMut::write`], nothing else writes anywhere in the span, not even through that stream. It puts
    ///   back the bytes between the elements as it found them.
    pub unsafe fn from_cuda(
        device: &'a Device,
        ptr: u64,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> ViewMut<'a, T> {
        let (memory, layout) = place(device, T::DTYPE, ptr, shape.as_ref(), strides.as_ref());
        ViewMut::over(memory, layout)
    }
}

fn place<'a>(device: &'a Device, dtype: DType, ptr: u64, shape: &[usize], strides: &[usize]) -> (Memory<'a>, Layout) {
    let why = match Layout::strided(dtype, shape, strides.iter().copied()) {
        _ if strides.len() != shape.len() => &"it does not have one stride for each axis",
        Err(_) => &"it is over the limit of 16 axes, of 2^40 for an extent, or of 2^48 bytes",
        Ok(layout) if layout.count() == 0 => return (Memory::Foreign(device), layout),
        Ok(_) if ptr == 0 => &"its pointer is null",
        Ok(_) if !ptr.is_multiple_of(dtype.bytes().into()) => &"its pointer is not a multiple of its elements' size",
        Ok(layout) if ptr.checked_add(layout.reach_bytes()).is_none() => &"it passes the last address",
        Ok(layout) => return (Memory::Foreign(device), layout.at(ptr)),
    };
    // With its shape, or at least its rank, a launch gets as far as asking for the view's memory.
    let layout =
        Layout::dense(dtype, shape).or_else(|_| Layout::dense(dtype, &[0; MAX_RANK][..shape.len().min(MAX_RANK)]));
    (Memory::Refused(why), layout.expect("an empty shape is within the limits"))
}
