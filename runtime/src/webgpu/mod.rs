//! The `wgpu` device. A launch is one compute pass in one submission.

mod buffer;
#[cfg(target_family = "wasm")]
mod deferred;
mod dispatch;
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
use std::sync::Arc;

use buffer::{Buffer, PADDING, WORD};
#[cfg(target_family = "wasm")]
pub(crate) use deferred::inspect_later;
use gpu::Gpu;
use pipeline::Pipeline;
use tilekiln_bundle::{Arch, Feature, Machine};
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
