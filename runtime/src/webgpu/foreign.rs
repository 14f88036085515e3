//! A caller's device, queue and buffers.
//!
//! Borrowing cannot keep two tensors over one buffer apart, and need not: the host never touches a buffer but through
//! the queue, which runs whole submissions in order. That leaves the arguments of one launch, which are checked.

use std::any::Any;
use std::sync::Arc;

use pollster::block_on;
use tilekiln_bundle::DeviceKind;
use tilekiln_ir::{Access, Element};
use wgpu::BufferUsages;

use super::{BINDING_ALIGNMENT, Buffer, Gpu, WORD, WebGpu};
use crate::error::error;
use crate::launch::Call;
use crate::tensor::{self, Layout};
use crate::{Device, ErrorKind, Result, Tensor};

impl Device {
    /// A device that works on a caller's wgpu device, within the features and limits that it was made with, and submits
    /// to its queue.
    ///
    /// Its callbacks for errors and loss stay as they are, and tilekiln never destroys it. tilekiln does poll it, so a
    /// callback of the caller's may run inside a call on this device, and must not use this device itself. Each call
    /// gives a new device.
    ///
    /// If the device cannot work, every use of it returns the reason, and [`Device::sync`] tells at once. That is so
    /// for limits that allow no compute shader, and for the queue of another device.
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue) -> Device {
        Device::foreign(DeviceKind::Wgpu, |rungs| {
            if device.queue() != queue {
                return Err(error!(Invalid, "the queue belongs to another device"));
            }
            check_limits(&device.limits())?;
            block_on(WebGpu::new(Gpu::new(device, queue, true), rungs))
        })
    }
}

impl<T: Element> Tensor<T> {
    /// A tensor of the row-major elements that start `byte_offset` into a caller's buffer. Nothing is copied.
    ///
    /// `device` comes from [`Device::from_wgpu`], with the wgpu device that made the buffer. The offset is a multiple
    /// of 4 and of the elements' size, and the buffer holds the whole of the last word. It needs the usage `STORAGE`,
    /// and `COPY_SRC` or `COPY_DST` only for the host to read or write it.
    ///
    /// The caller may keep a clone of the buffer, and make other tensors of it: the queue orders all uses. A launch
    /// that writes to it takes no other argument from it, as WebGPU cannot bind one buffer for both reading and
    /// writing.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the device, the offset or the buffer is not as described, or the
    /// elements do not lie within the buffer.
    ///
    /// # Examples
    ///
    /// See `examples/interop/src/webgpu.rs` in the repository.
    pub fn from_wgpu(
        device: &Device,
        buffer: wgpu::Buffer,
        byte_offset: u64,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<T>> {
        let layout = Layout::dense(T::DTYPE, shape.as_ref())?;
        let storage = adopt(device, buffer, byte_offset, &layout)?;
        if layout.count() == 0 {
            return Tensor::zeros(device, shape);
        }
        Ok(Tensor::over(tensor::Buffer::over(device, Box::new(storage), false), layout.at(byte_offset)))
    }
}

/// Refuses limits under which no kernel runs. Selection holds each artifact to the others.
fn check_limits(limits: &wgpu::Limits) -> Result<()> {
    macro_rules! named {
        ($($name:ident)*) => { [$((stringify!($name), u64::from(limits.$name))),*] };
    }
    let counts = named!(
        max_compute_workgroups_per_dimension max_compute_invocations_per_workgroup max_compute_workgroup_size_x
        max_compute_workgroup_size_y max_compute_workgroup_size_z max_bind_groups max_storage_buffers_per_shader_stage
        max_uniform_buffers_per_shader_stage max_storage_buffer_binding_size max_uniform_buffer_binding_size
    );
    if let Some((name, _)) = counts.iter().find(|(_, count)| *count == 0) {
        return Err(error!(Unavailable, "its {name} is 0, so it runs no kernel"));
    }
    let alignments = named!(min_storage_buffer_offset_alignment min_uniform_buffer_offset_alignment);
    match alignments.iter().find(|(_, alignment)| *alignment > BINDING_ALIGNMENT) {
        Some((name, alignment)) => {
            Err(error!(Unavailable, "its {name} is {alignment}, over WebGPU's default of {BINDING_ALIGNMENT}"))
        }
        None => Ok(()),
    }
}

/// The storage of a buffer that holds a dense layout at `offset`, and that the device can bind.
fn adopt(device: &Device, raw: wgpu::Buffer, offset: u64, layout: &Layout) -> Result<Buffer> {
    let backend = (device.backend() as &dyn Any).downcast_ref::<WebGpu>();
    let Some(WebGpu { gpu, .. }) = backend.filter(|backend| backend.gpu.foreign) else {
        // A device that `from_wgpu` refused has the better reason.
        device.backend().allocate(0)?;
        return Err(error!(Invalid, "a wgpu buffer needs a device from `Device::from_wgpu`, not {}", device.name()));
    };
    let (shape, dtype, size) = (layout.shape(), layout.dtype, raw.size());
    // With whole words to itself, a tensor's partial writes put back no neighbour's bytes.
    let (alignment, needed) = (layout.element_bytes().max(WORD), layout.bytes().next_multiple_of(WORD));
    if !offset.is_multiple_of(alignment) {
        return Err(error!(Invalid, "offset {offset} of a wgpu buffer of {dtype} is not a multiple of {alignment}"));
    }
    if offset.checked_add(needed).is_none_or(|end| end > size) {
        return Err(error!(
            Invalid,
            "shape {shape:?} of {dtype} takes {needed} bytes, in whole words, from offset {offset}, but the wgpu \
             buffer has {size}"
        ));
    }
    let buffer = Buffer { raw, bytes: size, is_own: false, gpu: Arc::clone(gpu) };
    buffer.require(BufferUsages::STORAGE, "a tensor")?;
    if needed > 0 {
        gpu.with(|_| bind_once(gpu, &buffer.raw)).map_err(|error| match error.kind() {
            ErrorKind::Driver => error!(Invalid, "the buffer is destroyed, invalid or of another device: {error}"),
            _ => error,
        })?;
    }
    Ok(buffer)
}

/// Has wgpu check what only it knows of a buffer.
fn bind_once(gpu: &Gpu, buffer: &wgpu::Buffer) -> Result<()> {
    let ty = wgpu::BufferBindingType::Storage { read_only: true };
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    let entries =
        &[wgpu::BindGroupLayoutEntry { binding: 0, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }];
    let layout = &gpu.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
    let word = wgpu::BufferBinding { buffer, offset: 0, size: wgpu::BufferSize::new(WORD) };
    let entries = &[wgpu::BindGroupEntry { binding: 0, resource: wgpu::BindingResource::Buffer(word) }];
    drop(gpu.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }));
    Ok(())
}

/// No buffer that a call writes to may hold another of its arguments.
pub(super) fn check_sharing(call: &Call<'_>) -> Result<()> {
    let tensors = call.instance.tensors.iter().filter_map(|tensor| {
        let buffer = Buffer::of(call.args[tensor.arg].operand().buffer()?)?;
        Some((tensor, &buffer.raw))
    });
    for (written, buffer) in tensors.clone().filter(|(tensor, _)| tensor.data.access == Access::Write) {
        if let Some((other, _)) = tensors.clone().find(|(other, raw)| other.arg != written.arg && *raw == buffer) {
            let (name, other) = (&written.data.name, &other.data.name);
            return Err(error!(Invalid, "`{name}` is written to, but shares a wgpu buffer with `{other}`"));
        }
    }
    Ok(())
}
