//! What a browser answers only later: whether a call was valid, and what a buffer holds.
//!
//! Each question is put at once, and a task takes the answer after those of all earlier questions. So a read ends only
//! when every launch before it has been judged, and never gives the old values of one that did not run.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_channel::oneshot;

use super::buffer::CHUNK;
use super::gpu::{one_line, verdict};
use super::{Buffer, Gpu};
use crate::error::error;
use crate::{AsView, Element, Error, Result};

/// The answers that one device awaits.
#[derive(Clone, Default)]
pub(super) struct Answers(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Closes when the latest answer has been taken.
    latest: Option<oneshot::Receiver<()>>,
    /// The number of reads that have begun.
    reads: u64,
    /// The first failure of a kernel that no read has reported.
    failure: Option<Error>,
    /// The last that one has, with the number of reads by then. Those under way report it too, as any of them may be
    /// of the kernel's output.
    reported: Option<(Error, u64)>,
}

impl Answers {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `step` once the earlier ones have ended.
    fn then(&self, step: impl Future<Output = ()> + 'static) {
        let (open, closed) = oneshot::channel();
        let earlier = self.state().latest.replace(closed);
        wasm_bindgen_futures::spawn_local(async move {
            if let Some(earlier) = earlier {
                _ = earlier.await;
            }
            step.await;
            drop(open);
        });
    }

    /// The failure that the read of this number must report.
    fn check(&self, read: u64) -> Result<()> {
        let mut state = self.state();
        if let Some(failure) = state.failure.take() {
            state.reported = Some((failure, state.reads));
        }
        state.reported.clone().filter(|&(_, reads)| read <= reads).map_or(Ok(()), |(failure, _)| Err(failure))
    }
}

impl Gpu {
    /// The result of `work`. If the browser later refuses any of it, the device is lost: an invalid buffer or pipeline
    /// may have been kept and used by then.
    pub fn on_trust<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let scopes = self.watch();
        let (result, verdict, lost) = (work(), verdict(scopes), Arc::clone(&self.lost));
        self.answers.then(async move {
            if let Some(refusal) = verdict.await {
                _ = lost.set(format!("an earlier call failed: {}", one_line(&refusal)));
            }
        });
        result
    }

    /// Queues a copy of whole words of a buffer, at once. The future gives them, or the failure of an earlier kernel.
    pub fn order(
        &self,
        from: &wgpu::Buffer,
        offset: u64,
        size: u64,
    ) -> impl Future<Output = Result<Vec<u8>>> + use<'_> {
        let (sender, answer) = oneshot::channel();
        let queued = self.with(|_| self.fetch(from, offset, size)).map(|bytes| {
            let answers = self.answers.clone();
            answers.state().reads += 1;
            let read = answers.state().reads;
            self.answers.then(async move {
                let bytes = bytes.await;
                // A read that was dropped leaves the failure to the next.
                if !sender.is_canceled() {
                    _ = sender.send(answers.check(read).and(bytes));
                }
            });
        });
        async move {
            queued?;
            let bytes = answer.await.expect("every read that is awaited is answered");
            self.check_alive().and(bytes)
        }
    }

    /// Has `inspect` look, later, at what a buffer holds after the work so far. Its error goes to the next read.
    pub fn inspect(&self, from: &wgpu::Buffer, inspect: impl FnOnce(&[u8]) -> Result<()> + 'static) -> Result<()> {
        let (bytes, answers) = (self.fetch(from, 0, from.size())?, self.answers.clone());
        self.answers.then(async move {
            if let Err(failure) = bytes.await.and_then(|bytes| inspect(&bytes)) {
                answers.state().failure.get_or_insert(failure);
            }
        });
        Ok(())
    }

    fn fetch(
        &self,
        from: &wgpu::Buffer,
        offset: u64,
        size: u64,
    ) -> Result<impl Future<Output = Result<Vec<u8>>> + use<>> {
        let (staging, (sender, answer)) = (self.staging(size)?, oneshot::channel());
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(from, offset, &staging, 0, size);
        self.queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
        let lost = Arc::clone(&self.lost);
        Ok(async move {
            let bytes = match answer.await {
                Ok(Ok(())) => contents(&staging),
                _ => Err(error!(DeviceLost, "{}", lost.get_or_init(|| "it maps no buffer".into()))),
            };
            staging.destroy();
            bytes
        })
    }
}

/// [`Gpu::inspect`] of the buffer behind a tensor on wgpu.
pub(crate) fn inspect_later<T: Element>(
    tensor: &impl AsView<T>,
    inspect: impl FnOnce(&[u8]) -> Result<()> + 'static,
) -> Result<()> {
    let Buffer { raw, gpu, .. } = tensor.operand().buffer().and_then(|own| Buffer::of(own)).expect("it is on wgpu");
    gpu.with(|_| gpu.inspect(raw, inspect))
}

/// A mapped buffer's bytes. wgpu copies each range into our memory, and aborts if that is full, so the ranges are short.
fn contents(mapped: &wgpu::Buffer) -> Result<Vec<u8>> {
    let size = mapped.size();
    let mut bytes = crate::tensor::reserve(size)?;
    for start in (0..size).step_by(CHUNK) {
        let range = mapped.get_mapped_range(start..size.min(start + CHUNK as u64));
        bytes.extend_from_slice(&range.map_err(|cause| error!(Driver, "wgpu could not map a buffer: {cause}"))?);
    }
    Ok(bytes)
}

/// The browser would free the memory only when it next collects garbage, which memory on a GPU does not hasten.
impl Drop for Buffer {
    fn drop(&mut self) {
        if self.is_own {
            self.raw.destroy();
        }
    }
}
