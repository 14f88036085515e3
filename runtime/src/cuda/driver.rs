//! Finding the NVIDIA driver, and asking it what a GPU can run.
//!
//! cudarc panics where the library or a symbol is missing, and its own probes do not exist if another crate in the
//! build has it link the driver. So this looks for the library itself, and for every entry point that the device uses.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use libloading::Library;
use tilekiln_bundle::{Arch, Hardware, Machine, Obstacle, Version};

use super::tensor_map::Encoded;
use crate::Result;
use crate::error::error;

/// The library's names, in the order in which cudarc tries them.
const LIBRARIES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

/// Declares the only functions of cudarc that the device calls, together with the list that is looked for.
macro_rules! entry_points {
    ($($name:ident)*) => {
        pub(super) use sys::{$($name),*};
        const ENTRY_POINTS: &[&str] = &[$(stringify!($name)),*];
    };
}
entry_points! {
    cuInit cuDriverGetVersion cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetAttribute cuDeviceTotalMem_v2
    cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuCtxGetCurrent cuCtxSetCurrent
    cuCtxGetDevice cuStreamGetCtx
    cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize
    cuMemAlloc_v2 cuMemFree_v2 cuMemsetD8Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2
    cuModuleLoadDataEx cuModuleUnload cuModuleGetFunction cuFuncSetAttribute cuLaunchKernel
    cuOccupancyMaxActiveBlocksPerMultiprocessor
    cuGraphCreate cuGraphDestroy cuGraphAddMemsetNode cuGraphLaunch cuGraphExecDestroy
}

/// Declares entry points that cudarc lacks or names otherwise for some CUDA versions. Each is looked for at its first
/// call, which fails if the driver does not have it.
macro_rules! own_entry_points {
    ($(fn $name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub(super) unsafe fn $name($($parameter: $type),*) -> CUresult {
            static ENTRY: OnceLock<Option<unsafe extern "C" fn($($type),*) -> CUresult>> = OnceLock::new();
            let Some(Ok(library)) = LIBRARY.get() else { return CUresult::CUDA_ERROR_NOT_INITIALIZED };
            // SAFETY: this is the symbol's signature, the library stays loaded, and the caller keeps to its manual.
            unsafe {
                let entry = ENTRY.get_or_init(|| library.get(stringify!($name)).ok().map(|entry| *entry));
                entry.map_or(CUresult::CUDA_ERROR_NOT_FOUND, |entry| entry($($parameter),*))
            }
        }
    )*};
}

/// Those that every driver must have. They are the forms of CUDA 10.0, which later drivers keep.
const FIRST_FORMS: &[&str] = &["cuGraphAddKernelNode", "cuGraphInstantiate"];

own_entry_points! {
    fn cuTensorMapEncodeTiled(
        map: *mut Encoded,
        element: u32,
        rank: u32,
        address: u64,
        extents: *const u64,
        strides: *const u64,
        block: *const u32,
        steps: *const u32,
        interleave: u32,
        swizzle: u32,
        promotion: u32,
        fill: u32
    );
    fn cuGraphAddKernelNode(
        node: *mut sys::CUgraphNode,
        graph: sys::CUgraph,
        after: *const sys::CUgraphNode,
        count: usize,
        kernel: *const sys::CUDA_KERNEL_NODE_PARAMS_st
    );
    fn cuGraphInstantiate(
        instance: *mut sys::CUgraphExec,
        graph: sys::CUgraph,
        blamed: *mut sys::CUgraphNode,
        log: *mut c_char,
        capacity: usize
    );
}

static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();

/// One GPU, under the driver that is installed.
pub(super) struct Card {
    pub handle: sys::CUdevice,
    pub name: String,
    pub capability: Version,
    pub multiprocessors: u32,
    /// The newest PTX that the driver reads.
    ptx: Version,
    /// The most shared memory that a block can opt in to.
    shared: u32,
    memory: u64,
}

impl Card {
    pub fn find(ordinal: u32) -> Result<Card> {
        let count = start()?;
        if ordinal >= count {
            return Err(error!(Unavailable, "there is no CUDA device {ordinal}: the driver finds {count}"));
        }
        let (mut version, mut handle, mut name, mut memory) = (0, 0, [0u8; 256], 0);
        // SAFETY: the entry points are there, and each pointer leads to room for its answer.
        unsafe {
            check(cuDriverGetVersion(&mut version))?;
            check(cuDeviceGet(&mut handle, ordinal as c_int))?;
            check(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, handle))?;
            check(cuDeviceTotalMem_v2(&mut memory, handle))?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: as above.
            check(unsafe { cuDeviceGetAttribute(&mut value, attribute, handle) }).map(|()| value as u32)
        };
        let cuda = Version(version as u32 / 1000, version as u32 % 1000 / 10);
        let Some(ptx) = newest_ptx(cuda) else {
            return Err(error!(Unavailable, "the NVIDIA driver is too old: it offers CUDA {cuda}, and 10.0 is needed"));
        };
        Ok(Card {
            handle,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            capability: Version(
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            ptx,
            memory: memory as u64,
            shared: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        })
    }

    /// The card, with those of `rungs` that it runs. There is at least one.
    pub fn machine(&self, rungs: &[Arch]) -> Result<Machine> {
        let &Card { capability, ptx, shared, memory, .. } = self;
        let machine = Machine { workspace: memory, ..Machine::new(Hardware::Cuda { capability, ptx, shared }, rungs) };
        match rungs.last().map(|&oldest| (oldest, machine.lacks(oldest))) {
            Some((oldest, Some(Obstacle::Capability { needed, has }))) if machine.rungs.is_empty() => {
                Err(error!(Unavailable, "{} has compute capability {has}, but {oldest} needs {needed}", self.name))
            }
            _ => Ok(machine),
        }
    }
}

/// The number of GPUs; 0 if there is no working driver.
pub(crate) fn count() -> u32 {
    start().unwrap_or(0)
}

/// Starts the driver, and returns the number of GPUs.
fn start() -> Result<u32> {
    LIBRARY.get_or_init(load).as_ref().map_err(Clone::clone)?;
    let mut count = 0;
    // SAFETY: the entry points are there, and the pointer leads to room for the answer.
    unsafe {
        check(cuInit(0))?;
        check(cuDeviceGetCount(&mut count))?;
    }
    Ok(count as u32)
}

fn check(result: CUresult) -> Result<()> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(error!(Unavailable, "the NVIDIA driver did not start: {}", name_of(result))),
    }
}

fn load() -> Result<Library> {
    // SAFETY: loading the driver runs only its own initialisers.
    let library = LIBRARIES.iter().find_map(|name| unsafe { Library::new(*name) }.ok());
    let library =
        library.ok_or_else(|| error!(Unavailable, "no NVIDIA driver was found: {} did not load", LIBRARIES[0]))?;
    // SAFETY: the symbols are only looked for, not used.
    match ENTRY_POINTS.iter().chain(FIRST_FORMS).find(|name| unsafe { library.get::<*const ()>(**name) }.is_err()) {
        Some(name) => Err(error!(Unavailable, "the NVIDIA driver is too old: it lacks {name}")),
        None => Ok(library),
    }
}

/// The PTX version that came with a CUDA version, from CUDA 10.0, which was the first with sm_75.
fn newest_ptx(cuda: Version) -> Option<Version> {
    Some(match cuda {
        Version(..10, _) => return None,
        Version(10, minor) => Version(6, 3 + minor),
        // CUDA 12.6 brought no new PTX.
        Version(12, minor @ 6..) => Version(8, minor - 1),
        Version(major, minor) => Version(major - 4, minor),
    })
}

/// `CUDA_ERROR_OUT_OF_MEMORY (2)`.
pub(super) fn name_of(result: CUresult) -> String {
    format!("{result:?} ({})", result as u32)
}
