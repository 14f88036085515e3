//! A plan on wgpu: bind groups and words that are made once, and one compute pass in one submission for each run.
//!
//! Nothing can be cleared inside a pass. So each region that starts as zeros, and each status, has memory of its own, which
//! is cleared before the pass. The other regions share their buffers from launch to launch.

use std::sync::Arc;

use wgpu::BufferUsages;

use super::{BINDING_ALIGNMENT, Cache, Gpu, WebGpu};
use crate::Result;
use crate::browser::IN_BROWSER;
use crate::device::Replay;
use crate::launch::{Reporter, Selected, Temps};

pub(super) struct WgpuPlan {
    gpu: Arc<Gpu>,
    dispatches: Vec<(wgpu::ComputePipeline, wgpu::BindGroup, [u32; 3])>,
    cleared: Vec<wgpu::Buffer>,
    /// The launches that have a status. Their words lie in `statuses`, [`BINDING_ALIGNMENT`] apart.
    reporters: Vec<Reporter>,
    statuses: wgpu::Buffer,
    /// Where a run leaves a copy of those words.
    staging: wgpu::Buffer,
}

impl WebGpu {
    pub(super) fn record(&self, selected: &[Selected<'_>], cache: &mut Cache) -> Result<WgpuPlan> {
        let gpu = &self.gpu;
        let reporters: Vec<_> = selected.iter().filter(|one| one.has_status()).map(Selected::reporter).collect();
        let statuses = gpu.buffer(reporters.len() as u64 * BINDING_ALIGNMENT, BufferUsages::STORAGE)?;
        let mut cleared = Vec::from_iter((!reporters.is_empty()).then(|| statuses.clone()));
        let (mut shared, mut words, mut prepared, mut status) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for selected in selected {
            let Temps { slots, regions, .. } = selected.temps;
            shared.resize(shared.len().max(regions.len()), None);
            let mut temps = Vec::new();
            for (region, (&(_, bytes), kept)) in regions.iter().zip(&mut shared).enumerate() {
                let zeroed = slots.iter().any(|slot| slot.region == region && slot.zeroed);
                let kept = if zeroed { &mut None } else { kept };
                let buffer = self.reuse(kept, bytes, BufferUsages::STORAGE)?;
                cleared.extend(zeroed.then(|| buffer.clone()));
                temps.push(buffer);
            }
            let mut dispatches = self.prepare(selected, cache, &temps, &statuses, &mut words)?;
            let bindings = dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.storage);
            bindings.filter(|binding| binding.buffer == statuses).for_each(|binding| binding.offset = status);
            status += BINDING_ALIGNMENT * u64::from(selected.has_status());
            prepared.extend(dispatches);
        }
        let uniform = gpu.buffer(words.len() as u64, BufferUsages::UNIFORM)?;
        gpu.queue.write_buffer(&uniform, 0, &words);
        let dispatches = prepared.iter().map(|one| (one.pipeline.raw.clone(), self.group(one, &uniform), one.groups));
        let staging = gpu.staging(statuses.size())?;
        Ok(WgpuPlan { gpu: Arc::clone(gpu), dispatches: dispatches.collect(), cleared, reporters, statuses, staging })
    }
}

impl Replay for WgpuPlan {
    unsafe fn run(&mut self) -> Result<()> {
        let gpu = &*self.gpu;
        gpu.with(|_| {
            let commands = gpu.catching(|| {
                let mut encoder = gpu.device.create_command_encoder(&Default::default());
                self.cleared.iter().for_each(|buffer| encoder.clear_buffer(buffer, 0, None));
                let mut pass = encoder.begin_compute_pass(&Default::default());
                for (pipeline, group, [x, y, z]) in &self.dispatches {
                    pass.set_pipeline(pipeline);
                    pass.set_bind_group(0, group, &[]);
                    pass.dispatch_workgroups(*x, *y, *z);
                }
                drop(pass);
                if !self.reporters.is_empty() && !IN_BROWSER {
                    encoder.copy_buffer_to_buffer(&self.statuses, 0, &self.staging, 0, self.statuses.size());
                }
                Ok(encoder.finish())
            })?;
            gpu.queue.submit([commands]);
            #[cfg(target_family = "wasm")]
            if !self.reporters.is_empty() {
                let reporters = self.reporters.clone();
                return gpu.inspect(&self.statuses, move |bytes| check_statuses(&reporters, bytes));
            }
            let mut outcome = Ok(());
            if !self.reporters.is_empty() {
                gpu.map(&self.staging, |bytes| outcome = check_statuses(&self.reporters, bytes))?;
            }
            outcome
        })
    }
}

/// The first failure among launches whose status words lie [`BINDING_ALIGNMENT`] apart.
pub(super) fn check_statuses(reporters: &[Reporter], bytes: &[u8]) -> Result<()> {
    let words = bytes.as_chunks().0.iter().step_by(BINDING_ALIGNMENT as usize / 4);
    reporters.iter().zip(words).try_for_each(|(reporter, word)| reporter.check(u32::from_le_bytes(*word)))
}
