//! Streams and events. Work is done when it is submitted, so waiting only checks handles and reports failures.

use std::time::Instant;

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
use cudarc::driver::sys::CUresult::*;

use crate::driver::{Context, Event, Handle, driver, lock, new_handle};
use crate::{Out, Status, answer};

entry_points! {
    fn cuStreamCreate(stream: Out<Handle>, _flags: u32) {
        create_stream(stream)
    }

    fn cuStreamCreateWithPriority(stream: Out<Handle>, _flags: u32, _priority: i32) {
        create_stream(stream)
    }

    fn cuStreamDestroy_v2(stream: Handle) {
        lock(&driver()?.streams).remove(&stream).map(drop).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) {
        answer(context, Context::of_stream(stream)?.handle)
    }

    fn cuStreamSynchronize(stream: Handle) {
        Context::of_stream(stream)?.check()
    }

    fn cuStreamQuery(stream: Handle) {
        Context::of_stream(stream)?.check()
    }

    fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: u32) {
        with_event(event, |_| ())?;
        Context::of_stream(stream)?.check()
    }

    fn cuEventCreate(event: Out<Handle>, flags: u32) {
        let (context, handle) = (Context::current()?, new_handle());
        context.check()?;
        answer(event, handle)?;
        let timed = flags & CU_EVENT_DISABLE_TIMING as u32 == 0;
        lock(&driver()?.events).insert(handle, Event { context: context.handle, timed, recorded: None });
        Ok(())
    }

    fn cuEventDestroy_v2(event: Handle) {
        lock(&driver()?.events).remove(&event).map(drop).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    fn cuEventRecord(event: Handle, stream: Handle) {
        let context = Context::of_stream(stream)?;
        context.check()?;
        if with_event(event, |event| event.context)? != context.handle {
            return Err(CUDA_ERROR_INVALID_HANDLE);
        }
        with_event(event, |event| event.recorded = Some(Instant::now()))
    }

    fn cuEventSynchronize(event: Handle) {
        Context::find(with_event(event, |event| event.context)?)?.check()
    }

    fn cuEventQuery(event: Handle) {
        Context::find(with_event(event, |event| event.context)?)?.check()
    }

    fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) {
        answer(milliseconds, elapsed(start, end)?)
    }

    fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) {
        answer(milliseconds, elapsed(start, end)?)
    }
}

fn create_stream(stream: Out<'_, Handle>) -> Status {
    let (context, handle) = (Context::current()?, new_handle());
    context.check()?;
    answer(stream, handle)?;
    lock(&driver()?.streams).insert(handle, context.handle);
    Ok(())
}

fn with_event<T>(event: Handle, action: impl FnOnce(&mut Event) -> T) -> Status<T> {
    lock(&driver()?.events).get_mut(&event).map(action).ok_or(CUDA_ERROR_INVALID_HANDLE)
}

/// The host's time, which says nothing of a GPU's.
fn elapsed(start: Handle, end: Handle) -> Status<f32> {
    let time =
        |event| with_event(event, |event| event.recorded.filter(|_| event.timed))?.ok_or(CUDA_ERROR_INVALID_HANDLE);
    let (start, end) = (time(start)?, time(end)?);
    Ok(1e3 * (end.saturating_duration_since(start).as_secs_f32() - start.saturating_duration_since(end).as_secs_f32()))
}
