//! A context with one stream, on which all the device's work runs in order: a GPU's primary context with a stream of
//! our own, or a caller's pair.

use std::ffi::{CStr, CString, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUjit_option, CUresult};
use tilekiln_bundle::{GpuGrid, Word};

use super::driver::{self, Card};
use crate::Result;
use crate::error::error;

/// The shared memory that a kernel gets without opting in.
const DEFAULT_SHARED: u32 = 48 << 10;

/// `CU_STREAM_PER_THREAD`, which is another stream on each thread.
const PER_THREAD_STREAM: usize = 2;

pub(super) struct Context {
    pub card: Card,
    pub raw: sys::CUcontext,
    pub stream: sys::CUstream,
    /// Whether the context and the stream are a caller's, and so not ours to give up.
    foreign: bool,
    /// The error after which the context does nothing more.
    lost: OnceLock<String>,
}

// SAFETY: the driver's handles may be used from any thread, and at once.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

/// A loaded grid.
#[derive(Clone, Copy)]
pub(super) struct Function {
    module: sys::CUmodule,
    pub raw: sys::CUfunction,
    /// If the grid is persistent, how many of its blocks the card holds at once.
    pub resident: Option<u32>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Function {}

/// Proof that the context is the calling thread's. Dropping it gives the thread back the context that it had.
pub(super) struct Entered<'a> {
    pub context: &'a Context,
    before: sys::CUcontext,
}

/// Calls an entry point, and turns its failure into an `Err` that names it.
macro_rules! call {
    ($context:expr, $name:ident($($argument:expr),*)) => {
        $context.check(stringify!($name), driver::$name($($argument),*))
    };
}
pub(super) use call;

impl Context {
    pub fn open(card: Card) -> Result<Context> {
        let mut context = Context { card, raw: null_mut(), stream: null_mut(), foreign: false, lost: OnceLock::new() };
        let (mut raw, mut stream) = (null_mut(), null_mut());
        // SAFETY: a card is proof that the entry points are there, and each pointer leads to room for a handle.
        unsafe {
            call!(context, cuDevicePrimaryCtxRetain(&mut raw, context.card.handle))?;
            context.raw = raw;
            let _entered = context.enter()?;
            call!(context, cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        }
        context.stream = stream;
        Ok(context)
    }

    /// # Safety
    ///
    /// Each handle is null, or stays alive for as long as the result.
    pub unsafe fn adopt(raw: sys::CUcontext, stream: sys::CUstream) -> Result<Context> {
        if raw.is_null() {
            return Err(error!(Invalid, "the context is null"));
        }
        if stream.addr() == PER_THREAD_STREAM {
            return Err(error!(Invalid, "the per-thread default stream cannot order the launches of all threads"));
        }
        // The first card stands in until the context has named its own.
        let mut context = Context { card: Card::find(0)?, raw, stream, foreign: true, lost: OnceLock::new() };
        let (mut handle, mut owner) = (0, null_mut());
        // SAFETY: a card is proof that the entry points are there, and each pointer leads to room for a handle.
        unsafe {
            let _entered = context.enter()?;
            call!(context, cuCtxGetDevice(&mut handle))?;
            call!(context, cuStreamGetCtx(stream, &mut owner))?;
        }
        if owner != raw {
            return Err(error!(Invalid, "the stream belongs to another context"));
        }
        let card =
            (0..driver::count()).filter_map(|ordinal| Card::find(ordinal).ok()).find(|card| card.handle == handle);
        context.card = card.ok_or_else(|| error!(Unavailable, "the driver does not list the context's GPU"))?;
        Ok(context)
    }

    pub fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    pub fn enter(&self) -> Result<Entered<'_>> {
        if let Some(why) = self.lost.get() {
            return Err(error!(DeviceLost, "{} is lost: {why}", self.card.name));
        }
        let mut before = null_mut();
        // SAFETY: the context is retained, or a caller keeps it alive.
        unsafe {
            call!(self, cuCtxGetCurrent(&mut before))?;
            if before != self.raw {
                call!(self, cuCtxSetCurrent(self.raw))?;
            }
        }
        Ok(Entered { context: self, before })
    }

    pub fn check(&self, call: &str, result: CUresult) -> Result<()> {
        use CUresult::*;
        let failure = || format!("{call} gave {}", driver::name_of(result));
        match result {
            CUDA_SUCCESS => Ok(()),
            CUDA_ERROR_OUT_OF_MEMORY => Err(error!(OutOfMemory, "{} is out of memory", self.card.name)),
            CUDA_ERROR_DEINITIALIZED
            | CUDA_ERROR_ECC_UNCORRECTABLE
            | CUDA_ERROR_NVLINK_UNCORRECTABLE
            | CUDA_ERROR_ILLEGAL_ADDRESS
            | CUDA_ERROR_LAUNCH_TIMEOUT
            | CUDA_ERROR_CONTEXT_IS_DESTROYED
            | CUDA_ERROR_ASSERT
            | CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUDA_ERROR_MISALIGNED_ADDRESS
            | CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUDA_ERROR_INVALID_PC
            | CUDA_ERROR_LAUNCH_FAILED
            | CUDA_ERROR_UNKNOWN => {
                Err(error!(DeviceLost, "{} is lost: {}", self.card.name, self.lost.get_or_init(failure)))
            }
            _ => Err(error!(Driver, "{}", failure())),
        }
    }
}

impl Entered<'_> {
    pub fn sync(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call!(self.context, cuStreamSynchronize(self.context.stream)) }
    }

    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the pointer leads to room for an address.
        unsafe { call!(self.context, cuMemAlloc_v2(&mut address, usize::try_from(bytes).unwrap_or(usize::MAX)))? };
        Ok(address)
    }

    /// # Safety
    ///
    /// The address came from [`Entered::allocate`], and no work on the stream, now or later, uses it.
    pub unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the caller vouches for the address.
        unsafe { call!(self.context, cuMemFree_v2(address)) }
    }

    /// # Safety
    ///
    /// The range is the caller's to write.
    pub unsafe fn zero(&self, address: u64, bytes: u64) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for the range.
        unsafe { call!(self.context, cuMemsetD8Async(address, 0, bytes as usize, self.context.stream)) }
    }

    /// # Safety
    ///
    /// The range is the caller's to write.
    pub unsafe fn upload(&self, address: u64, data: &[u8]) -> Result<()> {
        let Entered { context, .. } = self;
        // SAFETY: the caller vouches for the range, and the wait ends the copy before the borrow of `data` ends.
        unsafe { call!(context, cuMemcpyHtoDAsync_v2(address, data.as_ptr().cast(), data.len(), context.stream))? };
        self.sync()
    }

    /// # Safety
    ///
    /// The range is the caller's to read.
    pub unsafe fn download(&self, address: u64, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        let Entered { context, .. } = self;
        // SAFETY: the caller vouches for the range, and the wait ends the copy before the borrow of `out` ends.
        unsafe { call!(context, cuMemcpyDtoHAsync_v2(out.as_mut_ptr().cast(), address, out.len(), context.stream))? };
        self.sync()
    }

    /// Has the driver compile a grid. If it refuses, the error holds its log.
    pub fn load(&self, grid: &GpuGrid) -> Result<Function> {
        let text = |text: &str| CString::new(text).map_err(|_| error!(Bundle, "its PTX holds a zero byte"));
        let (source, entry) = (text(&grid.source)?, text(&grid.entry)?);
        let mut log = vec![0u8; 16 << 10];
        let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast::<c_void>(), std::ptr::without_provenance_mut(log.len() - 1)];
        let (context, image, mut module) = (self.context, source.as_ptr().cast(), null_mut());
        // SAFETY: the strings end with a zero, and the log is longer than the driver is told.
        let loaded = unsafe {
            call!(context, cuModuleLoadDataEx(&mut module, image, 2, options.as_mut_ptr(), values.as_mut_ptr()))
        };
        loaded.map_err(|error| {
            match CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().trim() {
                "" => error,
                log => crate::Error::new(error.kind(), format!("{error}; the driver's log says:\n{log}")),
            }
        })?;
        let mut function = Function { module, raw: null_mut(), resident: None };
        // SAFETY: nothing has launched from the module.
        self.prepare(&mut function, &entry, grid).inspect_err(|_| unsafe { self.unload(&function) })?;
        Ok(function)
    }

    /// Finds a grid's function in its module, and asks for what the grid needs.
    fn prepare(&self, function: &mut Function, entry: &CStr, grid: &GpuGrid) -> Result<()> {
        let (context, mut blocks) = (self.context, 0);
        let opt_in = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the module is loaded, and each pointer leads to room for its answer.
        unsafe {
            call!(context, cuModuleGetFunction(&mut function.raw, function.module, entry.as_ptr()))?;
            if grid.shared > DEFAULT_SHARED {
                call!(context, cuFuncSetAttribute(function.raw, opt_in, grid.shared as i32))?;
            }
            if grid.words.contains(&Word::Resident) {
                let (raw, threads, shared) = (function.raw, grid.threads as i32, grid.shared as usize);
                call!(context, cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, raw, threads, shared))?;
                function.resident = Some((blocks as u32 * context.card.multiprocessors).max(1));
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// No work on the stream, now or later, uses the function.
    pub unsafe fn unload(&self, function: &Function) {
        // SAFETY: the caller vouches for the module. If this fails, the context frees it in the end.
        _ = unsafe { call!(self.context, cuModuleUnload(function.module)) };
    }

    /// # Safety
    ///
    /// The function is the grid's, and `parameters` point to words that describe memory which the grid may use.
    pub unsafe fn launch(
        &self,
        function: &Function,
        grid: &GpuGrid,
        [x, y, z]: [u32; 3],
        parameters: &mut [usize],
    ) -> Result<()> {
        let (context, parameters, GpuGrid { threads, shared, .. }) =
            (self.context, parameters.as_mut_ptr().cast(), grid);
        // SAFETY: the caller vouches for the parameters, which the driver copies before it returns.
        unsafe {
            call!(
                context,
                cuLaunchKernel(function.raw, x, y, z, *threads, 1, 1, *shared, context.stream, parameters, null_mut())
            )
        }
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        if self.before != self.context.raw {
            // SAFETY: this is what the thread had a moment ago: a context, or none.
            unsafe { driver::cuCtxSetCurrent(self.before) };
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.foreign {
            return;
        }
        // SAFETY: each handle that was made is given up once. A failure leaves nothing more to try.
        unsafe {
            if !self.stream.is_null()
                && let Ok(_entered) = self.enter()
            {
                driver::cuStreamDestroy_v2(self.stream);
            }
            if !self.raw.is_null() {
                driver::cuDevicePrimaryCtxRelease_v2(self.card.handle);
            }
        }
    }
}
