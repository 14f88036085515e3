//! The simulated driver as cudarc sees it. Its settings last for a process, so each test runs again in one of its own.

#![cfg(target_os = "linux")]

use std::ffi::{CStr, CString};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use cudarc::driver::sys::CUresult::{self, *};
use cudarc::driver::sys::{self, CUdevice_attribute, CUevent_flags, CUfunction_attribute, CUjit_option};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DriverError, LaunchConfig, PushKernelArg, result,
};

/// Runs `scenario` in a new process with these `NAME=value` settings, and expects `stderr` among what it prints there.
fn check(settings: &str, stderr: &str, scenario: fn()) {
    if let Ok(chosen) = std::env::var("SCENARIO") {
        return if chosen == settings {
            scenario()
        };
    }
    let (test, program) = (std::thread::current().name().unwrap().to_owned(), std::env::current_exe().unwrap());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{test}-{}", std::process::id()));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::copy(program.with_file_name("libtilekiln_libcuda.so"), folder.join("libcuda.so")).unwrap();
    let pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    let output = Command::new(program)
        .args([&test, "--exact", "--nocapture"])
        .current_dir(&folder)
        .env_clear()
        .envs([("SCENARIO", Path::new(settings)), ("LD_LIBRARY_PATH", &folder)])
        .envs(pairs.map(|(name, value)| (format!("TILEKILN_SIM_{name}"), value)))
        .output()
        .unwrap();
    std::fs::remove_dir_all(folder).unwrap();
    let (said, complained) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && said.contains("1 passed") && complained.contains(stderr), "{said}{complained}");
}

/// Doubles one word for each thread.
fn ptx(version: &str, target: &str) -> String {
    format!(
        ".version {version}\n.target {target}\n.address_size 64
        .visible .entry double(.param .u64 data) {{
        .reg .b32 %r; .reg .b64 %at;
        ld.param.u64 %at, [data]; mov.u32 %r, %tid.x; mad.wide.u32 %at, %r, 4, %at;
        ld.global.u32 %r, [%at];
        add.u32 %r, %r, %r; st.global.u32 [%at], %r;
        }}"
    )
}

struct Gpu {
    context: Arc<CudaContext>,
    stream: Arc<CudaStream>,
    double: CudaFunction,
    data: CudaSlice<u32>,
}

impl Gpu {
    fn open(ordinal: usize) -> Gpu {
        let context = CudaContext::new(ordinal).unwrap();
        let stream = context.new_stream().unwrap();
        let double = context.load_module(ptx("6.3", "sm_75").into()).unwrap().load_function("double").unwrap();
        Gpu { data: stream.clone_htod(&[1, 2, 3]).unwrap(), context, stream, double }
    }

    fn launch(&mut self, grid_dim: (u32, u32, u32), threads: u32, shared_mem_bytes: u32) -> CUresult {
        let config = LaunchConfig { grid_dim, block_dim: (threads, 1, 1), shared_mem_bytes };
        // SAFETY: the kernel takes one pointer, and the simulator checks its accesses.
        code(unsafe { self.stream.launch_builder(&self.double).arg(&mut self.data).launch(config) })
    }

    fn opt_in(&self, bytes: i32) -> CUresult {
        code(self.double.set_attribute(CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes))
    }
}

const ONE: (u32, u32, u32) = (1, 1, 1);

fn code<T>(outcome: Result<T, DriverError>) -> CUresult {
    outcome.map_or_else(|error| error.0, |_| CUDA_SUCCESS)
}

/// Loads into the current context, and gives the JIT log.
fn load(text: &str) -> (CUresult, String) {
    let (text, mut log, mut module) = (CString::new(text).unwrap(), [1u8; 200], std::ptr::null_mut());
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CUjit_option::CU_JIT_ERROR_LOG_BUFFER];
    let mut values = [std::ptr::without_provenance_mut(log.len()), log.as_mut_ptr().cast()];
    let (image, options) = (text.as_ptr().cast(), options.as_mut_ptr());
    // SAFETY: the text ends with a zero, and the log has the size that is given.
    let code = unsafe { sys::cuModuleLoadDataEx(&mut module, image, 2, options, values.as_mut_ptr()) };
    (code, CStr::from_bytes_until_nul(&log).unwrap().to_str().unwrap().into())
}

#[test]
fn copies_launches_and_times() {
    let scenario = || {
        let mut gpu = Gpu::open(0);
        assert_eq!(gpu.context.name().unwrap(), "Simulated sm_90");
        let start = gpu.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT)).unwrap();
        assert_eq!(gpu.launch(ONE, 3, 0), CUDA_SUCCESS);
        let end = gpu.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT)).unwrap();
        assert!(start.elapsed_ms(&end).is_ok());
        assert_eq!(code(start.elapsed_ms(&gpu.stream.record_event(None).unwrap())), CUDA_ERROR_INVALID_HANDLE);
        let other = gpu.stream.fork().unwrap();
        let mut longer = other.alloc_zeros::<u32>(4).unwrap();
        other.memcpy_dtod(&gpu.data, &mut longer.slice_mut(1..)).unwrap();
        assert_eq!(other.clone_dtoh(&longer).unwrap(), [0, 2, 4, 6]);
        let profile = std::fs::read_to_string("profile").unwrap();
        assert!(profile.starts_with(r#"{"kernel":"double","instructions":7,"global_load_sectors":1,"#), "{profile}");
    };
    check("PROFILE=profile", "", scenario);
    // This driver has no asynchronous allocation.
    check("PROFILE=profile DRIVER=11.0", "", scenario);
}

#[test]
fn a_finding_is_a_sticky_failure_until_the_context_ends() {
    let finding = "out-of-bounds access in `double`: read of 4 bytes at offset 12 of a global allocation of 12 bytes\n  \
                   thread [3, 0, 0] of block [0, 0, 0], at line 7";
    check("", finding, || {
        let mut gpu = Gpu::open(0);
        gpu.launch(ONE, 4, 0);
        assert_eq!(code(gpu.stream.synchronize()), CUDA_ERROR_LAUNCH_FAILED);
        assert_eq!(gpu.launch(ONE, 3, 0), CUDA_ERROR_LAUNCH_FAILED);
        assert_eq!(code(gpu.stream.alloc_zeros::<u8>(1)), CUDA_ERROR_LAUNCH_FAILED);
        drop(gpu);
        assert_eq!(Gpu::open(0).launch(ONE, 3, 0), CUDA_SUCCESS);
    });
    check("STEP_LIMIT=3", "runaway loop", || {
        let mut gpu = Gpu::open(0);
        gpu.launch(ONE, 3, 0);
        assert_eq!(code(gpu.context.synchronize()), CUDA_ERROR_LAUNCH_FAILED);
    });
}

#[test]
fn a_module_must_suit_the_driver_and_the_device() {
    check("DRIVER=11.4 CAPABILITY=8.0", "", || {
        let _context = CudaContext::new(0).unwrap();
        assert_eq!(load(&ptx("7.4", "sm_80")), (CUDA_SUCCESS, String::new()));
        let too_new = "unsupported .version 7.5; this driver reads 7.4";
        assert_eq!(load(&ptx("7.5", "sm_80")), (CUDA_ERROR_UNSUPPORTED_PTX_VERSION, too_new.into()));
        assert_eq!(load(&ptx("7.1", "sm_86")), (CUDA_ERROR_INVALID_PTX, ".target sm_86 does not run on sm_80".into()));
        let unknown = load(&ptx("7.0", "sm_80").replace("add.", "frob."));
        assert_eq!(unknown, (CUDA_ERROR_INVALID_PTX, "line 8: `frob.u32`: unknown instruction".into()));
        let greedy =
            ptx("7.0", "sm_80").replace(".reg .b32 %r;", ".reg .b32 %r; .shared .b8 all[49153]; mov.u32 %r, all;");
        assert_eq!(load(&greedy).0, CUDA_ERROR_INVALID_PTX);
    });
    check("CAPABILITY=9.0,12.0", "", || {
        for (ordinal, want) in [CUDA_SUCCESS, CUDA_ERROR_INVALID_PTX].into_iter().enumerate() {
            let _context = CudaContext::new(ordinal).unwrap();
            assert_eq!([load(&ptx("8.0", "sm_90a")).0, load(&ptx("8.0", "sm_90")).0], [want, CUDA_SUCCESS]);
        }
    });
}

#[test]
fn shared_memory_needs_an_opt_in_within_the_capabilitys_limit() {
    check("CAPABILITY=7.5,8.0,8.6,8.9,9.0,10.0,12.0", "may have 49152 bytes of dynamic shared memory", || {
        for (ordinal, most) in [64, 163, 99, 99, 227, 227, 99].map(|kibibytes| kibibytes << 10).into_iter().enumerate()
        {
            let mut gpu = Gpu::open(ordinal);
            let attribute = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
            assert_eq!(gpu.context.attribute(attribute), Ok(most));
            assert_eq!(
                [gpu.launch(ONE, 3, 49152), gpu.launch(ONE, 3, 49153)],
                [CUDA_SUCCESS, CUDA_ERROR_INVALID_VALUE]
            );
            assert_eq!([gpu.opt_in(most + 1), gpu.opt_in(most)], [CUDA_ERROR_INVALID_VALUE, CUDA_SUCCESS]);
            assert_eq!(gpu.launch(ONE, 3, most as u32), CUDA_SUCCESS);
        }
    });
}

#[test]
fn a_launch_beyond_the_limits_is_refused_and_harms_nothing() {
    check("", "the grid [1, 65536, 1] is empty or exceeds", || {
        let mut gpu = Gpu::open(0);
        for (grid, threads) in
            [((1, 65536, 1), 1), ((1, 1, 65536), 1), ((1 << 31, 1, 1), 1), ((0, 1, 1), 1), (ONE, 1025)]
        {
            assert_eq!(gpu.launch(grid, threads, 0), CUDA_ERROR_INVALID_VALUE);
        }
        assert_eq!(gpu.stream.clone_dtoh(&gpu.data).unwrap(), [1, 2, 3]);
    });
}

#[test]
fn work_needs_the_right_context() {
    check("DEVICES=2", "the function is not loaded in the current context", || {
        assert_eq!(code(result::device::get_count()), CUDA_ERROR_NOT_INITIALIZED);
        let (first, mut second) = (Gpu::open(0), Gpu::open(1));
        assert_eq!(code(CudaContext::new(2)), CUDA_ERROR_INVALID_DEVICE);
        assert_eq!(second.stream.clone_dtoh(&second.stream.clone_dtod(&first.data).unwrap()).unwrap(), [1, 2, 3]);
        second.double = first.double.clone();
        assert_eq!(second.launch(ONE, 3, 0), CUDA_ERROR_INVALID_HANDLE);
        // SAFETY: nothing is allocated, as the new thread has no context.
        let unbound = std::thread::spawn(|| code(unsafe { result::malloc_sync(4) }));
        assert_eq!(unbound.join().unwrap(), CUDA_ERROR_INVALID_CONTEXT);
        let mut own = std::ptr::null_mut();
        // SAFETY: the pointer leads to room for a handle, and the memory goes with its context.
        unsafe {
            // Which version of this call cudarc declares depends on the toolkit that its build finds.
            type Create = unsafe extern "C" fn(&mut sys::CUcontext, usize, u32, i32) -> CUresult;
            assert_eq!(sys::culib().get::<Create>(b"cuCtxCreate_v4").unwrap()(&mut own, 0, 0, 0), CUDA_SUCCESS);
            let address = result::malloc_sync(4).unwrap();
            assert_eq!(sys::cuCtxDestroy_v2(own), CUDA_SUCCESS);
            assert_eq!(code(result::memset_d8_sync(address, 0, 4)), CUDA_ERROR_INVALID_VALUE);
        }
    });
    check("DEVICES=0", "", || assert_eq!(code(CudaContext::new(0)), CUDA_ERROR_NO_DEVICE));
    let complaint = "TILEKILN_SIM_DRIVER is \"new\", but must be a CUDA version";
    check("DRIVER=new", complaint, || assert_eq!(code(CudaContext::new(0)), CUDA_ERROR_INVALID_VALUE));
}

#[test]
fn runs_out_of_memory_and_recovers() {
    check("MEMORY=1000", "", || {
        let stream = CudaContext::new(0).unwrap().default_stream();
        let most = stream.alloc_zeros::<u8>(900).unwrap();
        assert_eq!(result::mem_get_info(), Ok((100, 1000)));
        assert_eq!(code(stream.alloc_zeros::<u8>(101)), CUDA_ERROR_OUT_OF_MEMORY);
        drop(most);
        assert_eq!(code(stream.alloc_zeros::<u8>(1000)), CUDA_SUCCESS);
    });
    check("FAIL_ALLOCATION=2", "", || {
        let stream = CudaContext::new(0).unwrap().default_stream();
        let codes = [(); 3].map(|()| code(stream.alloc_zeros::<u8>(1)));
        assert_eq!(codes, [CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_SUCCESS]);
    });
}

#[test]
fn a_lost_device_stays_lost() {
    check("DEVICES=2 LOSE_AT_LAUNCH=2", "", || {
        let mut gpu = Gpu::open(0);
        gpu.launch(ONE, 3, 0);
        assert_eq!(gpu.stream.clone_dtoh(&gpu.data).unwrap(), [2, 4, 6]);
        gpu.launch(ONE, 3, 0);
        assert_eq!(code(gpu.stream.synchronize()), CUDA_ERROR_ECC_UNCORRECTABLE);
        drop(gpu);
        assert_eq!(code(CudaContext::new(0)), CUDA_ERROR_DEVICE_UNAVAILABLE);
        assert_eq!(Gpu::open(1).launch(ONE, 3, 0), CUDA_SUCCESS);
    });
}

#[test]
fn a_graph_keeps_its_own_arguments_and_only_the_order_that_it_was_given() {
    use std::ptr::null_mut;

    use cudarc::driver::DevicePtr;

    type Node = sys::CUgraphNode;
    type Kernel = sys::CUDA_KERNEL_NODE_PARAMS_st;
    type AddKernel = unsafe extern "C" fn(*mut Node, sys::CUgraph, *const Node, usize, *const Kernel) -> CUresult;
    type Instantiate = unsafe extern "C" fn(*mut sys::CUgraphExec, sys::CUgraph, usize, usize, usize) -> CUresult;

    // SAFETY: these are CUDA 10.0's signatures, each pointer is to a live local, and the simulator checks the rest.
    check("", "is not a node of this graph", || unsafe {
        let add = *sys::culib().get::<AddKernel>("cuGraphAddKernelNode").unwrap();
        let instantiate = *sys::culib().get::<Instantiate>("cuGraphInstantiate").unwrap();
        for (ordered, expect) in [(true, [2, 4, 0]), (false, [1, 2, 0])] {
            let gpu = Gpu::open(0);
            let (dst, context) = (gpu.data.device_ptr(&gpu.stream).0, gpu.context.cu_ctx());
            let module = result::module::load_data(CString::new(ptx("6.3", "sm_75")).unwrap().as_ptr().cast()).unwrap();
            let mut argument = dst;
            let mut parameters = [(&raw mut argument).cast()];
            let mut kernel = Kernel {
                func: result::module::get_function(module, c"double".into()).unwrap(),
                gridDimX: 1,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: 3,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: 64 << 10,
                kernelParams: parameters.as_mut_ptr(),
                extra: null_mut(),
            };
            let (mut graph, mut instance, mut nodes) = (null_mut(), null_mut(), [null_mut(); 3]);
            assert_eq!(sys::cuGraphCreate(&mut graph, 0), CUDA_SUCCESS);
            assert_eq!(add(&mut nodes[0], graph, null_mut(), 0, &kernel), CUDA_ERROR_INVALID_VALUE, "no opt-in");
            kernel.sharedMemBytes = 0;
            assert_eq!(add(&mut nodes[0], graph, &graph.cast(), 1, &kernel), CUDA_ERROR_INVALID_VALUE);

            // Three fills give [1, 2, 0], and the kernel doubles that if it is told to wait for them.
            let fill = |node: &mut Node, index: u64, value, width| {
                let fill = sys::CUDA_MEMSET_NODE_PARAMS {
                    dst: dst + 4 * index,
                    pitch: 0,
                    value,
                    elementSize: 4,
                    width,
                    height: 1,
                };
                sys::cuGraphAddMemsetNode(node, graph, null_mut(), 0, &fill, context)
            };
            assert_eq!([0, 4].map(|width| fill(&mut nodes[0], 0, 1, width)), [CUDA_ERROR_INVALID_VALUE; 2]);
            for (index, value) in [1, 2, 0].into_iter().enumerate() {
                assert_eq!(fill(&mut nodes[index], index as u64, value, 1), CUDA_SUCCESS);
            }
            assert_eq!(add(&mut null_mut(), graph, nodes.as_ptr(), if ordered { 3 } else { 0 }, &kernel), CUDA_SUCCESS);
            parameters[0].cast::<u64>().write(0);
            assert_eq!(instantiate(&mut instance, graph, 0, 0, 0), CUDA_SUCCESS);
            assert_eq!(sys::cuGraphDestroy(graph), CUDA_SUCCESS);
            assert_eq!(gpu.stream.clone_dtoh(&gpu.data).unwrap(), [1, 2, 3], "nothing has run yet");
            assert_eq!(sys::cuGraphLaunch(instance, gpu.stream.cu_stream()), CUDA_SUCCESS);
            assert_eq!(gpu.stream.clone_dtoh(&gpu.data).unwrap(), expect);
            assert_eq!(sys::cuGraphExecDestroy(instance), CUDA_SUCCESS);
            assert_eq!(sys::cuGraphLaunch(instance, gpu.stream.cu_stream()), CUDA_ERROR_INVALID_VALUE);
        }
    });
}

#[test]
fn occupancy_follows_threads_and_shared_memory() {
    check("CAPABILITY=9.0,7.5", "", || {
        for (ordinal, want) in [[32, 5, 4, 0], [16, 2, 1, 0]].into_iter().enumerate() {
            let gpu = Gpu::open(ordinal);
            let blocks = |(threads, shared)| {
                gpu.double.occupancy_max_active_blocks_per_multiprocessor(threads, shared, None).unwrap()
            };
            assert_eq!([(32, 0), (384, 0), (128, 48 << 10), (128, 49 << 10)].map(blocks), want);
            assert_eq!(gpu.context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), Ok(3));
        }
    });
    check("MULTIPROCESSORS=132", "", || {
        let attribute = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
        assert_eq!(Gpu::open(0).context.attribute(attribute), Ok(132));
    });
}

#[repr(C, align(64))]
struct Room([u8; 192]);

/// Encodes a map of three words, in boxes of `block`, at `offset` in `room`.
fn encode(room: &mut Room, offset: usize, address: u64, block: u32) -> CUresult {
    type Encode = unsafe extern "C" fn(*mut u8, u32, u32, u64, &u64, &u64, &u32, &u32, u32, u32, u32, u32) -> CUresult;
    // SAFETY: this is the call's signature, each list has one value, and the room has 128 bytes after the offset.
    unsafe {
        let encode = sys::culib().get::<Encode>("cuTensorMapEncodeTiled").unwrap();
        encode(room.0[offset..].as_mut_ptr(), 2, 1, address, &3, &0, &block, &1, 0, 0, 0, 0)
    }
}

#[test]
fn a_tensor_map_is_encoded_and_passed_by_value() {
    use cudarc::driver::DevicePtr;

    const STORE: &str = ".version 8.0 .target sm_90a .address_size 64
        .visible .entry store(.param .u32 value, .param .align 64 .b8 map[128]) {
        .reg .b32 %r; .reg .b64 %map; .shared .align 128 .b8 room[16];
        ld.param.u32 %r, [value]; st.shared.v4.u32 [room], {%r, 8, 9, 10}; fence.proxy.async.shared::cta;
        mov.b64 %map, map; cvta.param.u64 %map, %map;
        cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [room];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;
        }";
    check("", "the box's rows have 12 bytes", || {
        let (gpu, mut room) = (Gpu::open(0), Room([0; 192]));
        let address = gpu.data.device_ptr(&gpu.stream).0;
        assert_eq!(
            [encode(&mut room, 16, address, 4), encode(&mut room, 0, address, 3)],
            [CUDA_ERROR_INVALID_VALUE; 2]
        );
        assert_eq!(encode(&mut room, 0, address, 4), CUDA_SUCCESS);
        // SAFETY: the text ends with a zero, and each parameter's pointer leads to a value of its size.
        unsafe {
            let module = result::module::load_data(CString::new(STORE).unwrap().as_ptr().cast()).unwrap();
            let (store, mut value) = (result::module::get_function(module, c"store".into()).unwrap(), 7u32);
            let mut parameters = [(&raw mut value).cast(), (&raw mut room).cast()];
            result::launch_kernel(store, ONE, ONE, 0, gpu.stream.cu_stream(), &mut parameters).unwrap();
        }
        assert_eq!(gpu.stream.clone_dtoh(&gpu.data).unwrap(), [7, 8, 9]);
    });
    for (settings, reason) in [("DRIVER=11.8", "need a driver for CUDA 12.0"), ("CAPABILITY=8.9", "capability 9.0")] {
        check(settings, reason, || {
            let _context = CudaContext::new(0).unwrap();
            assert_eq!(encode(&mut Room([0; 192]), 0, 256, 4), CUDA_ERROR_NOT_SUPPORTED);
        });
    }
}
