//! From a grid's WGSL to a pipeline.

use pollster::block_on;
use tilekiln_bundle::{Feature, GpuGrid, Hardware, Word};
use tilekiln_ir::Access;
use wgpu::BufferBindingType;

use super::Gpu;
use crate::browser::IN_BROWSER;
use crate::error::error;
use crate::launch::Instance;
use crate::{ErrorKind, Result};

#[derive(Clone)]
pub(super) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

impl Gpu {
    /// The features and limits that selection holds artifacts to.
    pub fn hardware(&self) -> Hardware {
        let lack = |&feature| Some((feature, self.lack(feature)?));
        Hardware::Wgpu {
            lacks: Feature::ALL.iter().filter_map(lack).collect(),
            buffers: self.limits.max_storage_buffers_per_shader_stage,
            threads: self.limits.max_compute_invocations_per_workgroup,
            width: self.limits.max_compute_workgroup_size_x,
            shared: self.limits.max_compute_workgroup_storage_size,
        }
    }

    pub fn pipeline(&self, instance: &Instance, grid: &GpuGrid) -> Result<Pipeline> {
        let storage = grid.words.iter().filter(|word| word.has_binding()).map(|word| {
            let tensor = match word {
                Word::Address(id) => instance.tensors.get(id.as_u32() as usize),
                _ => None,
            };
            BufferBindingType::Storage { read_only: tensor.is_some_and(|tensor| tensor.data.access == Access::Read) }
        });
        let entries: Vec<_> = (0..)
            .zip([BufferBindingType::Uniform].into_iter().chain(storage))
            .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
                count: None,
            })
            .collect();
        let (device, label) = (&self.device, Some(instance.kernel));
        let source = if IN_BROWSER { grid.source.clone() } else { grid.source_for_naga().into() };
        let module = self.module(label, &source)?;
        self.catching(|| {
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
            let groups =
                wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
            let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&device.create_pipeline_layout(&groups)),
                module: &module,
                entry_point: Some(&grid.entry),
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            });
            Ok(Pipeline { raw, layout })
        })
    }

    pub fn module(&self, label: Option<&str>, source: &str) -> Result<wgpu::ShaderModule> {
        let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        let mut made = None;
        let module = self.catching(|| {
            // SAFETY: every loop of a kernel ends: it is counted, or is a `while` that fails after 2^31 trips.
            Ok(made.insert(unsafe { self.device.create_shader_module_trusted(descriptor, checks) }).clone())
        });
        // wgpu's own error says only that there was one. The cause, such as a missing feature, is in the messages.
        module.map_err(|error| match made.and_then(|module| block_on(module.get_compilation_info()).messages.pop()) {
            Some(cause) if error.kind() == ErrorKind::Driver => {
                error!(Unsupported, "{} refused its shader:\n{}", self.info.name, cause.message.trim())
            }
            _ => error,
        })
    }
}
