//! Buffers, and copies of any bytes to and from them, although WebGPU copies only whole words.

use std::any::Any;
use std::mem::MaybeUninit;
use std::sync::{Arc, mpsc};

use wgpu::{BufferAsyncError, BufferUsages, BufferView};

use super::Gpu;
use crate::browser::{self, IN_BROWSER};
use crate::counters::Event;
use crate::device::{Delivery, Storage};
use crate::error::error;
use crate::{Result, tensor};

pub(super) const WORD: u64 = wgpu::COPY_BUFFER_ALIGNMENT;

/// Buffers and bindings are padded to the widest element that a shader may declare, a `vec4<u32>`.
pub(super) const PADDING: u64 = 16;

/// The most that one staging buffer holds.
pub(super) const CHUNK: usize = 32 << 20;

pub(super) struct Buffer {
    pub raw: wgpu::Buffer,
    /// Its size without the padding, which a caller's buffer does not have.
    pub bytes: u64,
    /// Whether we made it, and not a caller.
    #[cfg_attr(not(target_family = "wasm"), expect(dead_code, reason = "native wgpu frees a buffer by itself"))]
    pub is_own: bool,
    pub gpu: Arc<Gpu>,
}

impl Buffer {
    pub fn new(gpu: &Arc<Gpu>, bytes: u64) -> Result<Buffer> {
        let raw = gpu.with(|_| gpu.buffer(bytes, BufferUsages::STORAGE))?;
        Ok(Buffer { raw, bytes, is_own: true, gpu: Arc::clone(gpu) })
    }

    /// What lies behind a tensor, if that is on wgpu.
    pub fn of(buffer: &tensor::Buffer) -> Option<&Buffer> {
        (&*buffer.storage as &dyn Any).downcast_ref()
    }

    /// Fails unless the buffer, which may be a caller's, was made for this.
    pub fn require(&self, usage: BufferUsages, purpose: &str) -> Result<()> {
        match usage.difference(self.raw.usage()).iter_names().next() {
            None => Ok(()),
            Some((name, _)) => Err(error!(Invalid, "the wgpu buffer lacks the usage {name}, which {purpose} needs")),
        }
    }

    /// Writes `part`, which lies within one word.
    fn patch(&self, offset: u64, part: &[u8]) -> Result<()> {
        if part.is_empty() {
            return Ok(());
        }
        let (start, within) = (offset / WORD * WORD, (offset % WORD) as usize);
        let mut word = [0; WORD as usize];
        if within > 0 || offset + (part.len() as u64) < self.bytes {
            self.gpu.read(&self.raw, start, WORD, |old| word.copy_from_slice(old))?;
        }
        word[within..][..part.len()].copy_from_slice(part);
        self.gpu.queue.write_buffer(&self.raw, start, &word);
        Ok(())
    }
}

impl Storage for Buffer {
    fn address(&self) -> Option<u64> {
        None
    }

    unsafe fn upload(&self, offset: u64, data: &[u8]) -> Result<()> {
        let (head, rest) = data.split_at(data.len().min((offset.next_multiple_of(WORD) - offset) as usize));
        let (body, tail) = rest.split_at(rest.len() - rest.len() % WORD as usize);
        self.require(BufferUsages::COPY_DST, "a write")?;
        if body.len() < data.len() {
            self.require(BufferUsages::COPY_SRC, "a write to part of a word")?;
        }
        if !head.is_empty() || (!tail.is_empty() && offset + (data.len() as u64) < self.bytes) {
            browser::check_waiting("a write to part of a word", "start and end it at multiples of 4 bytes")?;
        }
        self.gpu.with(|_| {
            self.patch(offset, head)?;
            let mut at = offset + head.len() as u64;
            for chunk in body.chunks(CHUNK) {
                self.gpu.queue.write_buffer(&self.raw, at, chunk);
                at += chunk.len() as u64;
                if chunk.len() == CHUNK && !IN_BROWSER {
                    self.gpu.queue.submit([]);
                    self.gpu.wait()?;
                }
            }
            self.patch(at, tail)?;
            self.gpu.queue.submit([]);
            Ok(())
        })
    }

    unsafe fn download(&self, offset: u64, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        browser::check_waiting("a read or a strided write", "use `to_vec_async()`, or write adjacent elements")?;
        self.require(BufferUsages::COPY_SRC, "a read or a strided write")?;
        self.gpu.with(|_| {
            (offset..).step_by(CHUNK).zip(out.chunks_mut(CHUNK)).try_for_each(|(at, chunk)| {
                self.gpu.read(&self.raw, at, chunk.len() as u64, |bytes| _ = chunk.write_copy_of_slice(bytes))
            })
        })
    }

    fn order(&self, offset: u64, bytes: u64) -> Option<Delivery<'_>> {
        let allowed = self.require(BufferUsages::COPY_SRC, "a read");
        let ordered = allowed.map(|()| self.gpu.order(&self.raw, offset, bytes.max(1).next_multiple_of(WORD)));
        Some(Box::pin(async { Ok(Box::new(ordered?.await?) as _) }))
    }
}

impl Gpu {
    /// A padded buffer of zeros, which can be copied to and from.
    pub fn buffer(&self, bytes: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        Event::Allocation.count();
        let size = bytes.max(1).next_multiple_of(PADDING);
        if size > self.limits.max_buffer_size {
            let what = format_args!("a buffer of {bytes} bytes is needed");
            return Err(self.over_limit(what, "max_buffer_size", self.limits.max_buffer_size));
        }
        self.create(size, usage | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    /// Waits for earlier work, and shows some of a buffer's bytes to `visit`.
    pub fn read(&self, from: &wgpu::Buffer, offset: u64, bytes: u64, visit: impl FnOnce(&[u8])) -> Result<()> {
        let start = offset / WORD * WORD;
        let size = (offset + bytes).next_multiple_of(WORD) - start;
        let staging = self.staging(size)?;
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(from, start, &staging, 0, size);
        self.queue.submit([encoder.finish()]);
        self.map(&staging, |mapped| visit(&mapped[(offset - start) as usize..][..bytes as usize]))
    }

    /// A buffer that the host can read, once something has been copied to it.
    pub fn staging(&self, size: u64) -> Result<wgpu::Buffer> {
        Event::Allocation.count();
        self.create(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    /// Waits for earlier work, and shows a staging buffer's bytes to `visit`.
    pub fn map(&self, staging: &wgpu::Buffer, visit: impl FnOnce(&[u8])) -> Result<()> {
        let (sender, receiver) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
        self.wait()?;
        // Another thread that polls the device may have taken the callback, and not yet have called it.
        visit(&self.mapped(staging, receiver.recv().ok())?);
        staging.unmap();
        Ok(())
    }

    /// A staging buffer's bytes, given the answer to the request to map it.
    pub fn mapped(&self, staging: &wgpu::Buffer, answer: Option<Result<(), BufferAsyncError>>) -> Result<BufferView> {
        // Any other cause reaches an error scope, whose error goes first. On a caller's device this is the one sign.
        answer.and_then(Result::ok).ok_or_else(|| self.loss("it maps no buffer"))?;
        staging.get_mapped_range(..).map_err(|cause| error!(Driver, "wgpu could not map a buffer: {cause}"))
    }

    fn create(&self, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.catching(|| Ok(self.device.create_buffer(&descriptor)))
    }
}
