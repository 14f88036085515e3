//! From a launch's grids to dispatches: their words, their bindings and their bind groups.

use std::collections::hash_map::Entry;

use tilekiln_bundle::{Code, GpuGrid, Word};
use tilekiln_ir::TensorId;
use wgpu::BufferUsages;

use super::{BINDING_ALIGNMENT, Buffer, Cache, PADDING, Pipeline, WORD, WebGpu};
use crate::Result;
use crate::launch::Selected;

/// A grid that has workgroups, ready to run.
pub(super) struct Dispatch {
    pub pipeline: Pipeline,
    pub groups: [u32; 3],
    /// Where its words are in the launch's uniform buffer.
    words: (u64, u64),
    pub storage: Vec<Binding>,
}

pub(super) struct Binding {
    pub buffer: wgpu::Buffer,
    pub offset: u64,
    size: u64,
}

impl WebGpu {
    /// Appends a launch's words to `words`, and returns its grids that have workgroups.
    pub(super) fn prepare(
        &self,
        selected: &Selected<'_>,
        cache: &mut Cache,
        temps: &[wgpu::Buffer],
        status: &wgpu::Buffer,
        words: &mut Vec<u8>,
    ) -> Result<Vec<Dispatch>> {
        let Code::Wgsl(grids) = &selected.artifact.code else { return Err(selected.wrong_code()) };
        let (gpu, mut dispatches) = (&*self.gpu, Vec::new());
        for grid in grids {
            // Shaders number their workgroups with a u32.
            let most = [gpu.limits.max_compute_workgroups_per_dimension; 3];
            let Some(groups) = selected.call.fold(grid, most, 32)? else { continue };
            words.resize(words.len().next_multiple_of(BINDING_ALIGNMENT as usize), 0);
            let start = words.len();
            let storage = self.arguments(selected, grid, temps, status, words)?;
            words.resize(words.len().max(start + 1).next_multiple_of(PADDING as usize), 0);
            let pipeline = match cache.pipelines.entry(std::ptr::from_ref(grid).addr()) {
                Entry::Occupied(found) => found.get().clone(),
                Entry::Vacant(place) => place.insert(gpu.pipeline(selected.call.instance, grid)?).clone(),
            };
            dispatches.push(Dispatch {
                pipeline,
                groups,
                words: (start as u64, (words.len() - start) as u64),
                storage,
            });
        }
        Ok(dispatches)
    }

    /// Appends a grid's words to `words`, and returns its storage bindings.
    fn arguments(
        &self,
        selected: &Selected<'_>,
        grid: &GpuGrid,
        temps: &[wgpu::Buffer],
        status: &wgpu::Buffer,
        words: &mut Vec<u8>,
    ) -> Result<Vec<Binding>> {
        let mut storage = Vec::new();
        for word in &grid.words {
            let value = match *word {
                Word::Address(id) => {
                    let (binding, first) = self.bind(selected, id, temps)?;
                    storage.push(binding);
                    first
                }
                Word::Status => {
                    storage.push(Binding { buffer: status.clone(), offset: 0, size: PADDING });
                    0
                }
                _ => selected.word(word, 0)?,
            };
            words.extend(value.to_le_bytes());
        }
        Ok(storage)
    }

    /// The least binding that holds a tensor, and the position of the tensor's first element in it.
    fn bind(&self, selected: &Selected<'_>, id: TensorId, temps: &[wgpu::Buffer]) -> Result<(Binding, u64)> {
        let layout = selected.locate(id, 0).0;
        let buffer = match selected.call.operand(id).and_then(|operand| operand.buffer()) {
            Some(buffer) => Buffer::of(buffer).map(|buffer| &buffer.raw),
            None => selected.temps.slots.iter().find(|slot| slot.id == id).map(|slot| &temps[slot.region]),
        };
        let mut buffer = buffer.expect("a checked call's tensors are on this device").clone();
        // A caller's buffer has no padding, so it may be too short for the one element that every binding must hold.
        if layout.count() == 0 && buffer.size() < PADDING {
            buffer = self.gpu.buffer(0, BufferUsages::STORAGE)?;
        }
        let lead = layout.offset_bytes() % BINDING_ALIGNMENT;
        let size = self.binding_size(selected, id, lead + layout.reach_bytes())?;
        let offset = layout.offset_bytes() - lead;
        let size = size.min((buffer.size() - offset) / WORD * WORD);
        Ok((Binding { buffer, offset, size }, lead / layout.element_bytes()))
    }

    /// The size of a binding that holds so many bytes of a tensor.
    pub(super) fn binding_size(&self, selected: &Selected<'_>, id: TensorId, bytes: u64) -> Result<u64> {
        let (needed, limit) = (bytes.max(1), self.gpu.limits.max_storage_buffer_binding_size);
        let size = needed.next_multiple_of(PADDING).min(limit / 4 * 4);
        if size < needed {
            let name = selected.name(id);
            let what = format_args!("{name} needs a binding of {needed} bytes");
            return Err(self.gpu.over_limit(what, "max_storage_buffer_binding_size", limit));
        }
        Ok(size)
    }

    pub(super) fn encode(&self, encoder: &mut wgpu::CommandEncoder, dispatches: &[Dispatch], uniform: &wgpu::Buffer) {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for dispatch @ Dispatch { pipeline, groups: [x, y, z], .. } in dispatches {
            pass.set_pipeline(&pipeline.raw);
            pass.set_bind_group(0, &self.group(dispatch, uniform), &[]);
            pass.dispatch_workgroups(*x, *y, *z);
        }
    }

    pub(super) fn group(
        &self,
        Dispatch { pipeline, words, storage, .. }: &Dispatch,
        uniform: &wgpu::Buffer,
    ) -> wgpu::BindGroup {
        let words = Binding { buffer: uniform.clone(), offset: words.0, size: words.1 };
        let entries: Vec<_> = (0..)
            .zip([&words].into_iter().chain(storage))
            .map(|(binding, &Binding { ref buffer, offset, size })| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer,
                    offset,
                    size: wgpu::BufferSize::new(size),
                }),
            })
            .collect();
        let group = wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        self.gpu.device.create_bind_group(&group)
    }
}
