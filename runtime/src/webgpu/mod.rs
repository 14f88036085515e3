//! The `wgpu` device. A launch is one compute pass in one submission.

mod buffer;
#[cfg(target_family = "wasm")]
mod deferred;
mod foreign;
mod gpu;
#[cfg(target_family = "wasm")]
mod navigator;
#[cfg(not(target_family = "wasm"))]
mod order;
mod pipeline;
mod plan;
mod probe;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use buffer::{Buffer, PADDING, WORD};
#[cfg(target_family = "wasm")]
pub(crate) use deferred::inspect_later;
use gpu::Gpu;
use pipeline::Pipeline;
use tilekiln_bundle::{Arch, Code, Feature, GpuGrid, Machine, Word};
use tilekiln_ir::TensorId;
use wgpu::BufferUsages;

use crate::device::{Backend, Replay, Storage, configured};
use crate::error::error;
use crate::launch::{Call, Selected, Temps, select_all};
use crate::{Launch, Result, browser};

/// What bindings start at a multiple of. No adapter may ask for more, and with one value for all of them an `Aligned`
/// guard on an offset in the buffer also holds of the offset in the binding.
const BINDING_ALIGNMENT: u64 = 256;

pub(crate) struct WebGpu {
    gpu: Arc<Gpu>,
    machine: Machine,
}

/// What launches reuse. The queue runs them in order, so each may overwrite what the last one used.
#[derive(Default)]
struct Cache {
    /// By the address of the grid, which is never freed.
    pipelines: HashMap<usize, Pipeline>,
    words: Option<wgpu::Buffer>,
    status: Option<wgpu::Buffer>,
    /// One for each region of the workspace, so that the limit on a buffer's size applies to each alone.
    temps: Vec<Option<wgpu::Buffer>>,
}

/// A grid that has workgroups, ready to run.
struct Dispatch {
    pipeline: Pipeline,
    groups: [u32; 3],
    /// Where its words are in the launch's uniform buffer.
    words: (u64, u64),
    storage: Vec<Binding>,
}

struct Binding {
    buffer: wgpu::Buffer,
    offset: u64,
    size: u64,
}

impl WebGpu {
    pub async fn open(chain: Vec<Arch>) -> Result<WebGpu> {
        WebGpu::new(Gpu::open().await?, chain).await
    }

    /// The device with those rungs of `chain` that the adapter has.
    async fn new(gpu: Gpu, mut chain: Vec<Arch>) -> Result<WebGpu> {
        if let Some(feature) = gpu.lack(Feature::Subgroups) {
            chain.retain(|&arch| arch != Arch::WgslSubgroups);
            if chain.is_empty() {
                return Err(error!(Unavailable, "{} lacks the feature {feature}", gpu.info.name));
            }
        }
        gpu.check_loops().await?;
        Ok(WebGpu { machine: configured(Machine::new(gpu.hardware(), &chain))?, gpu: Arc::new(gpu) })
    }

    /// A buffer for each region of a launch's workspace, which can be bound.
    fn reserve(&self, selected: &Selected<'_>, cache: &mut Cache) -> Result<Vec<wgpu::Buffer>> {
        let Temps { slots, regions, .. } = selected.temps;
        slots.iter().try_for_each(|slot| self.binding_size(selected, slot.id, slot.layout.bytes()).map(drop))?;
        cache.temps.resize(cache.temps.len().max(regions.len()), None);
        let kept = regions.iter().zip(&mut cache.temps);
        kept.map(|(&(_, bytes), kept)| self.reuse(kept, bytes, BufferUsages::STORAGE)).collect()
    }

    fn run(&self, selected: &Selected<'_>, temps: &[wgpu::Buffer], cache: &mut Cache) -> Result<()> {
        let (gpu, slots) = (&*self.gpu, &selected.temps.slots);
        let has_status = selected.has_status();
        let status = self.reuse(&mut cache.status, PADDING, BufferUsages::STORAGE)?;

        let mut words = Vec::new();
        let dispatches = self.prepare(selected, cache, temps, &status, &mut words)?;
        if selected.call.preload || dispatches.is_empty() {
            return Ok(());
        }

        let uniform = self.reuse(&mut cache.words, words.len() as u64, BufferUsages::UNIFORM)?;
        let commands = gpu.catching(|| {
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            for slot in slots.iter().filter(|slot| slot.zeroed) {
                encoder.clear_buffer(&temps[slot.region], 0, Some(slot.layout.bytes().next_multiple_of(PADDING)));
            }
            if has_status {
                encoder.clear_buffer(&status, 0, None);
            }
            self.encode(&mut encoder, &dispatches, &uniform);
            gpu.queue.write_buffer(&uniform, 0, &words);
            Ok(encoder.finish())
        })?;
        gpu.queue.submit([commands]);
        #[cfg(target_family = "wasm")]
        if has_status {
            let reporter = selected.reporter();
            return gpu.inspect(&status, move |bytes| plan::check_statuses(&[reporter], bytes));
        }
        // Waiting here gives a failed assertion to the thread whose launch it was.
        let mut word = [0; 4];
        if has_status {
            gpu.read(&status, 0, 4, |bytes| word.copy_from_slice(bytes))?;
        }
        selected.check_status(u32::from_le_bytes(word))
    }

    /// Appends a launch's words to `words`, and returns its grids that have workgroups.
    fn prepare(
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
    fn binding_size(&self, selected: &Selected<'_>, id: TensorId, bytes: u64) -> Result<u64> {
        let (needed, limit) = (bytes.max(1), self.gpu.limits.max_storage_buffer_binding_size);
        let size = needed.next_multiple_of(PADDING).min(limit / 4 * 4);
        if size < needed {
            let name = selected.name(id);
            let what = format_args!("{name} needs a binding of {needed} bytes");
            return Err(self.gpu.over_limit(what, "max_storage_buffer_binding_size", limit));
        }
        Ok(size)
    }

    fn encode(&self, encoder: &mut wgpu::CommandEncoder, dispatches: &[Dispatch], uniform: &wgpu::Buffer) {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for dispatch @ Dispatch { pipeline, groups: [x, y, z], .. } in dispatches {
            pass.set_pipeline(&pipeline.raw);
            pass.set_bind_group(0, &self.group(dispatch, uniform), &[]);
            pass.dispatch_workgroups(*x, *y, *z);
        }
    }

    fn group(&self, Dispatch { pipeline, words, storage, .. }: &Dispatch, uniform: &wgpu::Buffer) -> wgpu::BindGroup {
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

    /// The buffer in `kept`, which is first replaced if it has fewer than `bytes`.
    fn reuse(&self, kept: &mut Option<wgpu::Buffer>, bytes: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let buffer = kept.take().filter(|buffer| buffer.size() >= bytes);
        Ok(kept.insert(buffer.map_or_else(|| self.gpu.buffer(bytes, usage), Ok)?).clone())
    }
}

impl Backend for WebGpu {
    fn describe(&self) -> String {
        format!("{}, {}", self.gpu.info.name, self.gpu.info.backend)
    }

    fn is_software(&self) -> bool {
        self.gpu.info.device_type == wgpu::DeviceType::Cpu
    }

    fn is_lost(&self) -> bool {
        self.gpu.is_lost()
    }

    fn machine(&self) -> Option<&Machine> {
        Some(&self.machine)
    }

    fn allocate(&self, bytes: u64) -> Result<Box<dyn Storage>> {
        Ok(Box::new(Buffer::new(&self.gpu, bytes)?))
    }

    fn launch(&self, call: &Call<'_>, temps: &mut Temps) -> Result<Launch> {
        if self.gpu.foreign {
            foreign::check_sharing(call)?;
        }
        self.gpu.with(|cache| {
            let (selected, buffers) = call.select_with(&self.machine, temps, |one| self.reserve(one, cache))?;
            self.run(&selected, &buffers, cache)?;
            Ok(selected.record())
        })
    }

    fn plan(&self, calls: &[Call<'_>]) -> Result<Option<Box<dyn Replay>>> {
        let record = |all: &[Selected<'_>]| self.gpu.with(|cache| self.record(all, cache));
        Ok(Some(Box::new(select_all(calls, &self.machine, record)?)))
    }

    fn sync(&self) -> Result<()> {
        browser::check_waiting("`sync`", "await `to_vec_async()` of a tensor")?;
        // No callback of ours hears of the loss of a caller's device, but mapping a buffer finds it out.
        let gpu = &*self.gpu;
        gpu.with(|_| if gpu.foreign { gpu.map(&gpu.staging(WORD)?, |_| {}) } else { gpu.wait() })
    }
}
