//! Reading a buffer without making the thread wait, outside a browser.
//!
//! Native wgpu maps a buffer only while someone polls the device, so each read has a thread that waits for it. Nothing
//! here takes the device's lock, which another thread may hold through a long wait.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_channel::oneshot;
use wgpu::{BufferUsages, BufferView, SubmissionIndex};

use super::Gpu;
use crate::Result;
use crate::counters::Event;
use crate::error::error;

impl Gpu {
    /// Queues a copy of whole words of a buffer, at once. The future gives them.
    pub fn order(
        &self,
        from: &wgpu::Buffer,
        offset: u64,
        size: u64,
    ) -> impl Future<Output = Result<BufferView>> + use<'_> {
        let (from, (sender, answer)) = (from.clone(), oneshot::channel());
        let queued = self.caught(move || {
            self.check_alive()?;
            Event::Allocation.count();
            let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
            let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
            let staging = self.device.create_buffer(&descriptor);
            let mut encoder = self.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(&from, offset, &staging, 0, size);
            let submission = self.queue.submit([encoder.finish()]);
            staging.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
            Ok((staging, submission))
        });
        async move {
            let (staging, submission) = queued.await?;
            self.poll_elsewhere(submission).await?;
            let answer = answer.await.ok();
            self.check_alive()?;
            self.mapped(&staging, answer)
        }
    }

    async fn poll_elsewhere(&self, submission: Option<SubmissionIndex>) -> Result<()> {
        let (device, (sender, outcome)) = (self.device.clone(), oneshot::channel());
        let wait = wgpu::PollType::Wait { submission_index: submission, timeout: None };
        // The thread lets go of the device before it answers, so that it is never closing that as the process ends.
        let poll = move || _ = sender.send(catch_unwind(AssertUnwindSafe(move || device.poll(wait))));
        let started = std::thread::Builder::new().name("tilekiln-wgpu".into()).spawn(poll);
        started.map_err(|cause| error!(OutOfMemory, "no thread could be started to wait for wgpu: {cause}"))?;
        match outcome.await.expect("the thread answers even after a panic") {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(cause)) => Err(error!(Driver, "wgpu: {cause}")),
            Err(panic) => Err(self.lose(&*panic)),
        }
    }
}
