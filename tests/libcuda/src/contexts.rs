//! Making, destroying and switching contexts.

use cudarc::driver::sys::CUresult::*;

use crate::driver::{CONTEXT_STACK, Context, Handle, card, current_handle, driver, lock, new_handle};
use crate::{Out, Status, answer};

entry_points! {
    fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) {
        let card = card(device)?;
        if card.lost.get().is_some() {
            return Err(CUDA_ERROR_DEVICE_UNAVAILABLE);
        }
        answer(context, card.primary)?;
        let mut retains = lock(&card.retains);
        *retains += 1;
        if *retains == 1 { Context::create(card.primary, device) } else { Ok(()) }
    }

    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        let card = card(device)?;
        let mut retains = lock(&card.retains);
        *retains = retains.checked_sub(1).ok_or(CUDA_ERROR_INVALID_CONTEXT)?;
        if *retains == 0 { Context::destroy(card.primary) } else { Ok(()) }
    }

    fn cuCtxCreate_v2(context: Out<Handle>, _flags: u32, device: i32) {
        create(context, device)
    }

    fn cuCtxCreate_v3(context: Out<Handle>, _affinities: usize, count: i32, _flags: u32, device: i32) {
        if count == 0 { create(context, device) } else { Err(CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY) }
    }

    fn cuCtxCreate_v4(context: Out<Handle>, parameters: usize, _flags: u32, device: i32) {
        if parameters == 0 { create(context, device) } else { Err(CUDA_ERROR_NOT_SUPPORTED) }
    }

    fn cuCtxDestroy_v2(context: Handle) {
        if Context::find(context)?.card.primary == context {
            return Err(CUDA_ERROR_INVALID_CONTEXT);
        }
        Context::destroy(context)?;
        with_stack(|stack| _ = stack.pop_if(|current| *current == context))
    }

    fn cuCtxGetCurrent(context: Out<Handle>) {
        driver()?;
        answer(context, current_handle())
    }

    fn cuCtxSetCurrent(context: Handle) {
        // A released primary context keeps its handle, and can be current although nothing works in it.
        if context != 0 && driver()?.cards.iter().all(|card| card.primary != context) {
            Context::find(context)?;
        }
        with_stack(|stack| {
            stack.pop();
            stack.extend((context != 0).then_some(context));
        })
    }

    fn cuCtxPushCurrent_v2(context: Handle) {
        Context::find(context)?;
        with_stack(|stack| stack.push(context))
    }

    fn cuCtxPopCurrent_v2(context: Out<Handle>) {
        let popped = with_stack(Vec::pop)?.ok_or(CUDA_ERROR_INVALID_CONTEXT)?;
        if context.is_some() { answer(context, popped) } else { Ok(()) }
    }

    fn cuCtxGetDevice(device: Out<i32>) {
        answer(device, Context::current()?.ordinal as i32)
    }

    fn cuCtxSynchronize() {
        Context::current()?.check()
    }
}

fn create(context: Out<'_, Handle>, device: i32) -> Status {
    let handle = new_handle();
    answer(context, handle)?;
    Context::create(handle, device)?;
    with_stack(|stack| stack.push(handle))
}

fn with_stack<T>(change: impl FnOnce(&mut Vec<Handle>) -> T) -> Status<T> {
    driver()?;
    CONTEXT_STACK.try_with(|stack| change(&mut stack.borrow_mut())).map_err(|_| CUDA_ERROR_DEINITIALIZED)
}
