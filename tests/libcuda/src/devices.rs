//! Starting the driver, asking about devices, and naming errors.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::sync::Mutex;

use cudarc::driver::sys::CUdevice_attribute::{self, *};
use cudarc::driver::sys::CUresult::{self, *};

use crate::driver::{card, driver, initialize, lock, settings};
use crate::settings::{DEFAULT_SHARED, MOST_BLOCKS, MOST_THREADS, most_shared};
use crate::{Out, answer, refuse, write_text};

entry_points! {
    fn cuInit(flags: u32) {
        if flags == 0 { initialize() } else { Err(CUDA_ERROR_INVALID_VALUE) }
    }

    fn cuDriverGetVersion(version: Out<u32>) {
        let (major, minor) = settings()?.cuda;
        answer(version, 1000 * major + 10 * minor)
    }

    fn cuDeviceGetCount(count: Out<i32>) {
        answer(count, driver()?.cards.len() as i32)
    }

    fn cuDeviceGet(device: Out<i32>, ordinal: i32) {
        card(ordinal)?;
        answer(device, ordinal)
    }

    fn cuDeviceGetName(name: *mut u8, capacity: i32, device: i32) {
        let (major, minor) = card(device)?.capability;
        // SAFETY: the caller gives the buffer's capacity.
        let written = unsafe { write_text(name, capacity.max(0) as usize, &format!("Simulated sm_{major}{minor}")) };
        if written == 0 { Err(CUDA_ERROR_INVALID_VALUE) } else { Ok(()) }
    }

    fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) {
        card(device)?;
        answer(bytes, settings()?.memory)
    }

    fn cuDeviceGetAttribute(value: Out<u32>, attribute: CUdevice_attribute, device: i32) {
        let capability = card(device)?.capability;
        let known = match attribute {
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => capability.0,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => capability.1,
            CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK | CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X => MOST_THREADS[0],
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y => MOST_THREADS[1],
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => MOST_THREADS[2],
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X => MOST_BLOCKS[0],
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y => MOST_BLOCKS[1],
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => MOST_BLOCKS[2],
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK => DEFAULT_SHARED as u32,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => most_shared(capability) as u32,
            CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK => 1 << 16,
            CU_DEVICE_ATTRIBUTE_WARP_SIZE => 32,
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => settings()?.multiprocessors,
 CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING => 1,
            CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => (settings()?.cuda >= (11, 2)).into(),
            CU_DEVICE_ATTRIBUTE_INTEGRATED
            | CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT
            | CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY
            | CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH => 0,
            _ => return Err(refuse(CUDA_ERROR_NOT_SUPPORTED, format!("{attribute:?} is not simulated"))),
        };
        answer(value, known)
    }

    fn cuGetErrorName(code: CUresult, name: Out<*const c_char>) {
        answer(name, name_of(code))
    }

    fn cuGetErrorString(code: CUresult, text: Out<*const c_char>) {
        answer(text, name_of(code))
    }
}

/// A string that lives as long as the process.
fn name_of(code: CUresult) -> *const c_char {
    static NAMES: Mutex<BTreeMap<u32, CString>> = Mutex::new(BTreeMap::new());
    lock(&NAMES).entry(code as u32).or_insert_with(|| CString::new(format!("{code:?}")).unwrap_or_default()).as_ptr()
}
