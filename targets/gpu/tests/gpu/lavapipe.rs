//! Runs a WGSL artifact through wgpu, within WebGPU's default limits.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use pollster::block_on;
use tilekiln_bundle::{Code, GpuGrid, Word};
use tilekiln_ir::{Access, Interface};
use tilekiln_ptx_report::{Host, Outcome};
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{BufferBindingType, BufferUsages, Features};

static GPU: LazyLock<(wgpu::Device, wgpu::Queue)> = LazyLock::new(|| {
    let adapter = block_on(wgpu::Instance::default().request_adapter(&Default::default())).unwrap();
    let required_features = Features::SUBGROUP
        | Features::SHADER_F16
        | Features::SHADER_F64
        | Features::SHADER_INT64
        | Features::SHADER_INT64_ATOMIC_ALL_OPS;
    block_on(adapter.request_device(&wgpu::DeviceDescriptor { required_features, ..Default::default() })).unwrap()
});

/// The pipeline of each shader so far. Making one takes far longer than running it.
static PIPELINES: Mutex<BTreeMap<String, wgpu::ComputePipeline>> = Mutex::new(BTreeMap::new());

/// Tensors start this many bytes into their bindings, so that address words matter.
const LEAD: usize = 16;

fn buffer(bytes: &[u8], usage: BufferUsages) -> wgpu::Buffer {
    let mut contents = bytes.to_vec();
    contents.resize(bytes.len().max(1).next_multiple_of(16), 0);
    GPU.0.create_buffer_init(&BufferInitDescriptor { label: None, contents: &contents, usage })
}

fn read(from: &wgpu::Buffer) -> Vec<u8> {
    let (device, queue) = &*GPU;
    let staging = buffer(&vec![0; from.size() as usize], BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let mut encoder = device.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(from, 0, &staging, 0, from.size());
    queue.submit([encoder.finish()]);
    let (sender, receiver) = std::sync::mpsc::channel();
    staging.map_async(wgpu::MapMode::Read, .., move |result| sender.send(result).unwrap());
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    receiver.recv().unwrap().unwrap();
    staging.get_mapped_range(..).unwrap().to_vec()
}

fn pipeline(grid: &GpuGrid, entries: &[wgpu::BindGroupLayoutEntry]) -> wgpu::ComputePipeline {
    let (device, source) = (&GPU.0, wgpu::ShaderSource::Wgsl(grid.source_for_naga().into()));
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
    let groups =
        wgpu::PipelineLayoutDescriptor { label: None, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: Some(&device.create_pipeline_layout(&groups)),
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: Some(&grid.entry),
        compilation_options: Default::default(),
        cache: None,
    });
    PIPELINES.lock().unwrap().insert(grid.source.to_string(), pipeline.clone());
    pipeline
}

pub fn run(host: Host, interface: &Interface) -> Outcome {
    let ((device, queue), storage) = (&*GPU, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let Code::Wgsl(grids) = &host.artifact.code else { panic!("wgpu runs only WGSL") };
    let tensors = host.memory().into_iter().map(|(tensor, size, bytes)| {
        (tensor, buffer(&[vec![0xcd; LEAD], bytes.unwrap_or(vec![0xcd; size])].concat(), storage))
    });
    let (tensors, status): (BTreeMap<_, _>, _) = (tensors.collect(), buffer(&[0; 4], storage));
    for grid in grids {
        let Some([x, y, z]) = host.fold(grid) else { continue };
        let value = |word: &Word| match word {
            Word::Address(tensor) => LEAD as u64 / u64::from(interface.tensors[*tensor].dtype.bytes()),
            _ => host.word(word).unwrap_or(0),
        };
        let words: Vec<u8> = grid.words.iter().flat_map(|word| value(word).to_le_bytes()).collect();
        let words = buffer(&words, BufferUsages::UNIFORM);
        let mut bindings = vec![(&words, BufferBindingType::Uniform)];
        bindings.extend(grid.words.iter().filter_map(|word| {
            let (buffer, read_only) = match word {
                Word::Address(tensor) => (&tensors[tensor], interface.tensors[*tensor].access == Access::Read),
                Word::Status => (&status, false),
                _ => return None,
            };
            Some((buffer, BufferBindingType::Storage { read_only }))
        }));
        let entries = (0..).zip(&bindings).map(|(binding, &(buffer, ty))| {
            let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
            let layout =
                wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None };
            (layout, wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
        });
        let (layouts, entries): (Vec<_>, Vec<_>) = entries.unzip();
        let known = PIPELINES.lock().unwrap().get(&*grid.source).cloned();
        let pipeline = known.unwrap_or_else(|| pipeline(grid, &layouts));
        let layout = &pipeline.get_bind_group_layout(0);
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(x, y, z);
        drop(pass);
        queue.submit([encoder.finish()]);
    }
    let mut sample = host.sample.clone();
    for (bytes, buffer) in sample.tensors.iter_mut().zip(tensors.values()) {
        *bytes = read(buffer)[LEAD..][..bytes.len()].to_vec();
    }
    Outcome { sample, status: u32::from_le_bytes(read(&status)[..4].try_into().unwrap()) }
}
