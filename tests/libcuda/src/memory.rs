//! Allocation, copies and fills. An address is valid only in the context that allocated it.

use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys::CUresult::{self, *};
use tilekiln_ptx_sim::MemoryError;

use crate::driver::{Context, Handle, driver, settings};
use crate::{Out, Status, answer, refuse};

entry_points! {
    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        let memory = settings()?.memory;
        answer(free, memory - Context::current()?.card.used_bytes.load(Relaxed))?;
        answer(total, memory)
    }

    fn cuMemAlloc_v2(address: Out<u64>, size: usize) {
        let context = Context::current()?;
        if size == 0 || address.is_none() {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        answer(address, allocate(&context, size)?)
    }

    fn cuMemAllocAsync(address: Out<u64>, size: usize, stream: Handle) {
        let context = Context::current_with(stream)?;
        if settings()?.cuda < (11, 2) {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        answer(address, if size == 0 { 0 } else { allocate(&context, size)? })
    }

    fn cuMemFree_v2(address: u64) {
        free(&*Context::current()?, address)
    }

    fn cuMemFreeAsync(address: u64, stream: Handle) {
        free(&*Context::of_stream(stream)?, address)
    }

    fn cuMemcpyHtoD_v2(to: u64, from: *const u8, size: usize) {
        // SAFETY: the caller gives `size` readable bytes.
        unsafe { upload(to, from, size, 0) }
    }

    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, size: usize, stream: Handle) {
        // SAFETY: the caller gives `size` readable bytes.
        unsafe { upload(to, from, size, stream) }
    }

    fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, size: usize) {
        // SAFETY: the caller gives `size` writable bytes.
        unsafe { download(to, from, size, 0) }
    }

    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, size: usize, stream: Handle) {
        // SAFETY: the caller gives `size` writable bytes.
        unsafe { download(to, from, size, stream) }
    }

    fn cuMemcpyDtoD_v2(to: u64, from: u64, size: usize) {
        transfer(0, size, |device| device.copy(to, from, size))
    }

    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, size: usize, stream: Handle) {
        transfer(stream, size, |device| device.copy(to, from, size))
    }

    fn cuMemcpyPeerAsync(to: u64, to_context: Handle, from: u64, from_context: Handle, size: usize, stream: Handle) {
        let (target, source) = (Context::find(to_context)?, Context::find(from_context)?);
        Context::of_stream(stream)?.check()?;
        if size == 0 {
            return Ok(());
        }
        let data = source.state()?.device.read(from, size).map_err(invalid)?.to_vec();
        target.state()?.device.write(to, &data).map_err(invalid)
    }

    fn cuMemsetD8_v2(to: u64, value: u8, count: usize) {
        fill(to, &[value], count, 0)
    }

    fn cuMemsetD8Async(to: u64, value: u8, count: usize, stream: Handle) {
        fill(to, &[value], count, stream)
    }

    fn cuMemsetD16_v2(to: u64, value: u16, count: usize) {
        fill(to, &value.to_le_bytes(), count, 0)
    }

    fn cuMemsetD16Async(to: u64, value: u16, count: usize, stream: Handle) {
        fill(to, &value.to_le_bytes(), count, stream)
    }

    fn cuMemsetD32_v2(to: u64, value: u32, count: usize) {
        fill(to, &value.to_le_bytes(), count, 0)
    }

    fn cuMemsetD32Async(to: u64, value: u32, count: usize, stream: Handle) {
        fill(to, &value.to_le_bytes(), count, stream)
    }
}

fn invalid(error: MemoryError) -> CUresult {
    refuse(CUDA_ERROR_INVALID_VALUE, error)
}

fn allocate(context: &Context, size: usize) -> Status<u64> {
    let (driver, mut state, used) = (driver()?, context.state()?, &context.card.used_bytes);
    let injected = Some(driver.allocations.fetch_add(1, Relaxed) + 1) == driver.settings.failing_allocation;
    let reserve = |used: usize| used.checked_add(size).filter(|&used| used <= driver.settings.memory);
    if injected || used.fetch_update(Relaxed, Relaxed, reserve).is_err() {
        return Err(CUDA_ERROR_OUT_OF_MEMORY);
    }
    let Ok(address) = state.device.allocate(size) else {
        used.fetch_sub(size, Relaxed);
        return Err(CUDA_ERROR_OUT_OF_MEMORY);
    };
    state.used_bytes += size;
    Ok(address)
}

fn free(context: &Context, address: u64) -> Status {
    let mut state = context.state()?;
    let size = if address == 0 { 0 } else { state.device.free(address).map_err(invalid)? };
    state.used_bytes -= size;
    context.card.used_bytes.fetch_sub(size, Relaxed);
    Ok(())
}

/// Does work of `size` bytes on a stream. No address is looked at when there are none.
fn transfer(
    stream: Handle,
    size: usize,
    work: impl FnOnce(&mut tilekiln_ptx_sim::Device) -> Result<(), MemoryError>,
) -> Status {
    let context = Context::current_with(stream)?;
    let mut state = context.state()?;
    if size == 0 { Ok(()) } else { work(&mut state.device).map_err(invalid) }
}

/// # Safety
///
/// `from` is null or leads to `size` readable bytes.
unsafe fn upload(to: u64, from: *const u8, size: usize, stream: Handle) -> Status {
    if from.is_null() && size > 0 {
        return Err(CUDA_ERROR_INVALID_VALUE);
    }
    // SAFETY: the caller vouches for the bytes, and the pointer is not null.
    transfer(stream, size, |device| device.write(to, unsafe { std::slice::from_raw_parts(from, size) }))
}

/// # Safety
///
/// `to` is null or leads to `size` writable bytes.
unsafe fn download(to: *mut u8, from: u64, size: usize, stream: Handle) -> Status {
    if to.is_null() && size > 0 {
        return Err(CUDA_ERROR_INVALID_VALUE);
    }
    // SAFETY: the caller vouches for the bytes, which cannot be the simulator's own.
    let copy = |bytes: &[u8]| unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), size) };
    transfer(stream, size, |device| device.read(from, size).map(copy))
}

pub fn fill(to: u64, element: &[u8], count: usize, stream: Handle) -> Status {
    if !to.is_multiple_of(element.len() as u64) {
        return Err(refuse(CUDA_ERROR_INVALID_VALUE, format!("a fill at {to:#x} is not aligned to its elements")));
    }
    let size = count.saturating_mul(element.len());
    transfer(stream, size, |device| {
        // The bounds are checked first, so that a wild count allocates nothing.
        device.read(to, size)?;
        device.write(to, &element.repeat(count))
    })
}
