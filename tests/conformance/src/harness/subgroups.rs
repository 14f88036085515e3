//! Sets the size of lavapipe's subgroups, and measures it.

use pollster::block_on;
use tilekiln::Device;
use wgpu::BufferUsages;

use crate::Outcome;

pub const SIZES: [u32; 3] = [4, 8, 16];

/// Each invocation counts the members of its subgroup.
const PROBE: &str = "
    @group(0) @binding(0) var<storage, read_write> sizes: array<u32, 128>;
    @compute @workgroup_size(128) fn main(@builtin(local_invocation_index) at: u32) { sizes[at] = subgroupAdd(1u); }";

/// What a process needs in its environment to get subgroups of this size.
pub fn environment(size: u32) -> Vec<(&'static str, String)> {
    // LLVM's optimiser takes half of a lane's time, so only one size of each rung meets it.
    let hurried = (size != 8).then(|| ("GALLIVM_PERF", "nopt".to_owned()));
    [("LP_NATIVE_VECTOR_WIDTH", (32 * size).to_string())].into_iter().chain(hurried).collect()
}

/// The device of this name, if its subgroups have this size.
pub fn open(name: &str, size: u32) -> Result<Device, String> {
    let device = Device::by_name(name).map_err(|error| error.to_string())?;
    let sizes = measure(&device).map_err(|error| format!("cannot measure the subgroups of {device}: {error}"))?;
    match sizes.into_iter().find(|&found| found != size) {
        Some(found) => Err(format!("the subgroups of {device} have {found} lanes, not {size}")),
        None => Ok(device),
    }
}

/// Runs the probe on the adapter that `device` uses.
fn measure(device: &Device) -> Outcome<Vec<u32>> {
    let flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapters = block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    let adapter = adapters.iter().find(|adapter| device.to_string().contains(&adapter.get_info().name));
    let required_features = wgpu::Features::SUBGROUP | wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
    let descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
    let (gpu, queue) = block_on(adapter.ok_or("no adapter has its name")?.request_device(&descriptor))?;
    let source = wgpu::ShaderSource::Wgsl(PROBE.into());
    let pipeline = gpu.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &gpu.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let usage = BufferUsages::STORAGE | BufferUsages::MAP_READ;
    let sizes = gpu.create_buffer(&wgpu::BufferDescriptor { label: None, size: 512, usage, mapped_at_creation: false });
    let group = gpu.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: sizes.as_entire_binding() }],
    });
    let mut encoder = gpu.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.dispatch_workgroups(1, 1, 1);
    drop(pass);
    queue.submit([encoder.finish()]);
    sizes.map_async(wgpu::MapMode::Read, .., drop);
    gpu.poll(wgpu::PollType::wait_indefinitely())?;
    Ok(sizes.get_mapped_range(..)?.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
}
