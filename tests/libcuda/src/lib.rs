//! NVIDIA's driver API, served by the PTX simulator, so that tests run the code that ships.
//!
//! Each call does its work before it returns, but a kernel's fault surfaces only at the next call, as on a GPU.
//! Handles are numbers that are never reused, so a stale one is an error. docs/simulator.md lists the settings.

#![allow(non_snake_case)]

use std::mem::MaybeUninit;

use cudarc::driver::sys::CUresult;

/// Exports functions whose bodies give a [`Status`]. Their callers' duties are those of NVIDIA's documentation.
macro_rules! entry_points {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> cudarc::driver::sys::CUresult {
            let body = || -> $crate::Status { $body };
            body().err().unwrap_or(cudarc::driver::sys::CUresult::CUDA_SUCCESS)
        }
    )*};
}

mod contexts;
mod devices;
mod driver;
mod graphs;
mod launch;
mod memory;
mod modules;
mod settings;
mod streams;
mod tensor_maps;

type Status<T = ()> = Result<T, CUresult>;

/// A pointer to room for an answer.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

fn answer<T>(out: Out<'_, T>, value: T) -> Status {
    out.ok_or(CUresult::CUDA_ERROR_INVALID_VALUE)?.write(value);
    Ok(())
}

/// Says on stderr why a call fails, since its code says little.
fn refuse(code: CUresult, reason: impl std::fmt::Display) -> CUresult {
    use std::io::Write;
    // A closed stderr is no reason to abort the caller.
    _ = writeln!(std::io::stderr(), "simulated driver: {reason}");
    code
}

/// Writes as much of `text` as fits, and a zero. Gives the bytes written before the zero.
///
/// # Safety
///
/// `buffer` is null or leads to `capacity` writable bytes.
unsafe fn write_text(buffer: *mut u8, capacity: usize, text: &str) -> usize {
    if buffer.is_null() || capacity == 0 {
        return 0;
    }
    let length = text.len().min(capacity - 1);
    // SAFETY: the caller vouches for the buffer, and `length` is less than its capacity.
    unsafe {
        buffer.copy_from_nonoverlapping(text.as_ptr(), length);
        buffer.add(length).write(0);
    }
    length
}
