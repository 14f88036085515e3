//! The driver's events, copies and bare launches, on the stream of a tilekiln device.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{from_ref, null, null_mut};

use libloading::Library;
use tilekiln::Device;

use crate::Fallible;

type Handle = *mut c_void;
type LaunchKernel =
    unsafe extern "C" fn(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const *const u64, *const c_void) -> u32;

const EMPTY_KERNEL: &CStr = c".version 6.3\n.target sm_75\n.address_size 64\n\
    .visible .entry empty(.param .u64 a, .param .u64 b, .param .u64 c, .param .u64 d)\n{\nret;\n}\n";

/// Calls an entry point whose parameters have the given types, and turns its failure into an `Err`.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let function = $library.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name))?;
        check(stringify!($name), function($($argument),*))
    }};
}

/// A device's stream. What is made through it lasts until the process ends, which is soon.
pub struct Stream {
    pub device: Device,
    library: Library,
    raw: Handle,
    context: Handle,
    events: [Handle; 2],
}

impl Stream {
    /// Opens a CUDA device, and makes its context the thread's.
    pub fn open(name: &str) -> Fallible<Stream> {
        let device = Device::by_name(name)?;
        let raw = device.cuda_stream().ok_or_else(|| format!("{name} is not a CUDA device"))?;
        // SAFETY: the runtime has loaded this library already.
        let library = unsafe { Library::new("libcuda.so").or_else(|_| Library::new("libcuda.so.1"))? };
        let (mut context, mut events) = (null_mut(), [null_mut(); 2]);
        // SAFETY: the types are the driver's, the device keeps its stream alive, and each answer has room.
        unsafe {
            call!(library, cuStreamGetCtx(raw => Handle, &mut context => *mut Handle))?;
            call!(library, cuCtxSetCurrent(context => Handle))?;
            for event in &mut events {
                call!(library, cuEventCreate(event => *mut Handle, 0 => u32))?;
            }
        }
        Ok(Stream { device, library, raw, context, events })
    }

    /// Makes the context the thread's, or leaves the thread with none.
    pub fn set_current(&self, current: bool) -> Fallible {
        // SAFETY: the device keeps the context alive.
        unsafe { call!(self.library, cuCtxSetCurrent(if current { self.context } else { null_mut() } => Handle)) }
    }

    /// The seconds that the device spends on what `work` queues.
    pub fn time(&self, work: impl FnOnce() -> Fallible) -> Fallible<f64> {
        let ([start, end], mut milliseconds) = (self.events, 0.0);
        // SAFETY: the types are the driver's, the handles are alive, and the answer has room.
        unsafe {
            call!(self.library, cuEventRecord(start => Handle, self.raw => Handle))?;
            work()?;
            call!(self.library, cuEventRecord(end => Handle, self.raw => Handle))?;
            call!(self.library, cuEventSynchronize(end => Handle))?;
            call!(self.library, cuEventElapsedTime(&mut milliseconds => *mut f32, start => Handle, end => Handle))?;
        }
        Ok(f64::from(milliseconds) / 1e3)
    }

    /// A function that queues a copy of `data`, from one place on the device to another.
    pub fn copier(&self, data: &[u8]) -> Fallible<impl Fn() -> Fallible> {
        let (mut from, mut to, bytes) = (0, 0, data.len());
        // SAFETY: the types are the driver's, each answer has room, and the upload ends before the call returns.
        unsafe {
            call!(self.library, cuMemAlloc_v2(&mut from => *mut u64, bytes => usize))?;
            call!(self.library, cuMemAlloc_v2(&mut to => *mut u64, bytes => usize))?;
            call!(self.library, cuMemcpyHtoD_v2(from => u64, data.as_ptr() => *const u8, bytes => usize))?;
        }
        // SAFETY: both places hold that many bytes, and are never freed.
        Ok(move || unsafe {
            call!(self.library, cuMemcpyDtoDAsync_v2(to => u64, from => u64, bytes => usize, self.raw => Handle))
        })
    }

    /// A function that is one call of `cuLaunchKernel`, on an empty kernel of four parameters.
    pub fn bare_launcher(&self) -> Fallible<impl Fn() -> Fallible> {
        let (library, mut module, mut function, name) = (&self.library, null_mut(), null_mut(), c"empty".as_ptr());
        // SAFETY: the types are the driver's, the strings end with a zero, and each answer has room.
        let launch = unsafe {
            call!(library, cuModuleLoadData(&mut module => *mut Handle, EMPTY_KERNEL.as_ptr() => *const c_char))?;
            call!(library, cuModuleGetFunction(&mut function => *mut Handle, module => Handle, name => *const c_char))?;
            *library.get::<LaunchKernel>("cuLaunchKernel")?
        };
        let parameters = [from_ref::<u64>(&0); 4];
        Ok(move || {
            // SAFETY: the kernel touches no memory, and the borrow of `self` keeps the library loaded.
            let code = unsafe { launch(function, 1, 1, 1, 128, 1, 1, 0, self.raw, parameters.as_ptr(), null()) };
            check("cuLaunchKernel", code)
        })
    }
}

fn check(call: &str, code: u32) -> Fallible {
    if code == 0 { Ok(()) } else { Err(format!("{call} gave CUDA error {code}").into()) }
}
