//! Loading PTX under the driver's rules, and the attributes of its functions.

use std::ffi::{CStr, c_char};

use cudarc::driver::sys::CUfunction_attribute::{self, *};
use cudarc::driver::sys::CUjit_option::{self, *};
use cudarc::driver::sys::CUresult::{self, *};
use tilekiln_ptx_sim::Module;

use crate::driver::{Context, Function, Handle, new_handle};
use crate::settings::{DEFAULT_SHARED, Settings, Version, most_shared, resident_blocks};
use crate::{Out, Status, answer, driver, refuse, write_text};

entry_points! {
    fn cuModuleLoadData(module: Out<Handle>, image: *const c_char) {
        // SAFETY: the caller gives text that ends with a zero.
        load(module, unsafe { text(image) }?, &mut |log| _ = refuse(CUDA_ERROR_INVALID_PTX, log))
    }

    fn cuModuleLoadDataEx(
        module: Out<Handle>,
        image: *const c_char,
        count: u32,
        options: *const CUjit_option,
        values: *mut *mut u8,
    ) {
        if count > 0 && (options.is_null() || values.is_null()) {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        let mut errors = String::new();
        // SAFETY: the caller gives text that ends with a zero.
        let status = load(module, unsafe { text(image) }?, &mut |log| errors = log);
        let logs = [
            (CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, &*errors),
            (CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, ""),
        ];
        // SAFETY: the caller gives `count` options and values, and each log has the size that is given for it.
        unsafe {
            let value = |wanted| (0..count as usize).find(|&at| *options.add(at) == wanted).map(|at| values.add(at));
            for (buffer, size, log) in logs {
                if let (Some(buffer), Some(size)) = (value(buffer), value(size)) {
                    *size = std::ptr::without_provenance_mut(write_text(*buffer, (*size).addr() as u32 as usize, log));
                }
            }
        }
        status
    }

    fn cuModuleUnload(module: Handle) {
        let context = Context::current()?;
        let mut state = context.state()?;
        state.functions.retain(|_, function| function.module != module);
        state.modules.remove(&module).map(drop).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: *const c_char) {
        // SAFETY: the caller gives text that ends with a zero.
        let (context, name) = (Context::current()?, unsafe { text(name) }?.to_string_lossy());
        let state = context.state()?;
        state.modules.get(&module).ok_or(CUDA_ERROR_INVALID_HANDLE)?;
        let found = state.functions.iter().find(|(_, found)| found.module == module && found.kernel.name() == name);
        answer(function, *found.ok_or(CUDA_ERROR_NOT_FOUND)?.0)
    }

    fn cuFuncGetAttribute(value: Out<i32>, attribute: CUfunction_attribute, function: Handle) {
        let context = Context::current()?;
        let state = context.state()?;
        let function = state.functions.get(&function).ok_or(CUDA_ERROR_INVALID_HANDLE)?;
        let known = match attribute {
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => function.kernel.max_threads() as usize,
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => function.kernel.static_shared_bytes(),
            CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => function.kernel.local_bytes(),
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.most_dynamic_shared,
            CU_FUNC_ATTRIBUTE_PTX_VERSION => state.modules[&function.module].target().capability as usize,
            CU_FUNC_ATTRIBUTE_BINARY_VERSION => number(context.card.capability) as usize,
            _ => return Err(refuse(CUDA_ERROR_NOT_SUPPORTED, format!("{attribute:?} is not simulated"))),
        };
        answer(value, known as i32)
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: Out<i32>, function: Handle, threads: i32, shared: usize) {
        answer(blocks, occupancy(function, threads, shared)?)
    }

    // The flags concern only the caching of global memory.
    fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: Out<i32>,
        function: Handle,
        threads: i32,
        shared: usize,
        flags: u32,
    ) {
        if flags > 1 { Err(CUDA_ERROR_INVALID_VALUE) } else { answer(blocks, occupancy(function, threads, shared)?) }
    }

    fn cuFuncSetAttribute(function: Handle, attribute: CUfunction_attribute, value: i32) {
        let context = Context::current()?;
        let mut state = context.state()?;
        let function = state.functions.get_mut(&function).ok_or(CUDA_ERROR_INVALID_HANDLE)?;
        let most = most_shared(context.card.capability) - function.kernel.static_shared_bytes();
        match attribute {
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES if (0..=most as i32).contains(&value) => {
                function.most_dynamic_shared = value as usize;
                Ok(())
            }
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                let reason = format!("cannot opt in to {value} bytes of shared memory: this device allows {most}");
                Err(refuse(CUDA_ERROR_INVALID_VALUE, reason))
            }
            CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT if (-1..=100).contains(&value) => Ok(()),
            _ => Err(CUDA_ERROR_INVALID_VALUE),
        }
    }
}

fn occupancy(function: Handle, threads: i32, shared: usize) -> Status<i32> {
    let context = Context::current()?;
    let state = context.state()?;
    let function = state.functions.get(&function).ok_or(CUDA_ERROR_INVALID_HANDLE)?;
    if threads <= 0 {
        return Err(refuse(CUDA_ERROR_INVALID_VALUE, format!("a block cannot have {threads} threads")));
    }
    if threads as u32 > function.kernel.max_threads() || shared > function.most_dynamic_shared {
        return Ok(0);
    }
    let shared = shared + function.kernel.static_shared_bytes();
    Ok(resident_blocks(context.card.capability, threads as usize, shared) as i32)
}

/// # Safety
///
/// `pointer` is null or leads to bytes that end with a zero.
unsafe fn text<'a>(pointer: *const c_char) -> Status<&'a CStr> {
    // SAFETY: the caller vouches for the bytes.
    if pointer.is_null() { Err(CUDA_ERROR_INVALID_VALUE) } else { Ok(unsafe { CStr::from_ptr(pointer) }) }
}

fn load(handle: Out<'_, Handle>, image: &CStr, log: &mut dyn FnMut(String)) -> Status {
    let context = Context::current()?;
    context.check()?;
    let compiled = compile(&image.to_string_lossy(), driver::settings()?, context.card.capability);
    let parsed = compiled.map_err(|(code, reason)| {
        log(reason);
        code
    })?;
    let (module, mut state) = (new_handle(), context.state()?);
    answer(handle, module)?;
    for kernel in parsed.kernels().iter().cloned() {
        let most_dynamic_shared = DEFAULT_SHARED - kernel.static_shared_bytes();
        state.functions.insert(new_handle(), Function { module, kernel, most_dynamic_shared });
    }
    state.modules.insert(module, parsed);
    Ok(())
}

/// The error has the code and the log.
fn compile(text: &str, settings: &Settings, capability: Version) -> Result<Module, (CUresult, String)> {
    let invalid = |reason| Err((CUDA_ERROR_INVALID_PTX, reason));
    let module = match Module::parse(text) {
        Ok(module) => module,
        Err(error) => return invalid(error.to_string()),
    };
    let (version, newest) = (module.version(), settings.newest_ptx());
    if version > newest {
        let reason =
            format!("unsupported .version {}.{}; this driver reads {}.{}", version.0, version.1, newest.0, newest.1);
        return Err((CUDA_ERROR_UNSUPPORTED_PTX_VERSION, reason));
    }
    let (target, device) = (module.target(), number(capability));
    if target.capability > device || target.exact && target.capability != device {
        let suffix = if target.exact { "a" } else { "" };
        return invalid(format!(".target sm_{}{suffix} does not run on sm_{device}", target.capability));
    }
    match module.kernels().iter().find(|kernel| kernel.static_shared_bytes() > DEFAULT_SHARED) {
        Some(kernel) => invalid(format!("`{}` has over {DEFAULT_SHARED} bytes of static shared memory", kernel.name())),
        None => Ok(module),
    }
}

/// 86 for capability 8.6.
fn number((major, minor): Version) -> u32 {
    10 * major + minor
}
