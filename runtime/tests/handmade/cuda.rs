//! The `cuda` device, on the simulator's driver.

use std::fs;
use std::path::Path;
use std::process::Command;

use tilekiln::__private::Arg;
use tilekiln::{Device, ErrorKind, Tensor};
use tilekiln_bundle::{Arch, Artifact, Code, Temp};
use tilekiln_ir::DType;

use crate::allocation;
use crate::fixture::{Built, artifact, fails, tensor};
use crate::gpus::{self, SUM, double, kernel};
use crate::process::with_environment;

pub const ADD: &str = "
.address_size 64
.visible .entry add(
    .param .u64 from, .param .u64 from_stride, .param .u64 to, .param .u64 to_stride, .param .u64 n, .param .u64 status
) {
    .reg .b64 %at, %from, %to, %word;
    .reg .b32 %block, %value, %sum;
    .reg .pred %negative;
    mov.u32 %block, %ctaid.x;
    mul.wide.u32 %at, %block, 4;
    ld.param.u64 %from, [from];
    ld.param.u64 %word, [from_stride];
    mad.lo.u64 %from, %at, %word, %from;
    ld.param.u64 %to, [to];
    ld.param.u64 %word, [to_stride];
    mad.lo.u64 %to, %at, %word, %to;
    ld.global.u32 %value, [%from];
    ld.global.u32 %sum, [%to];
    add.u32 %sum, %sum, %value;
    st.global.u32 [%to], %sum;
    setp.lt.s32 %negative, %value, 0;
    ld.param.u64 %word, [status];
    @%negative red.global.max.u32 [%word], 1;
    ret;
}";

pub fn ptx(arch: Arch, variant: &str, version: (u8, u8), shared: u32, body: &str) -> Artifact {
    let source = format!(".version {}.{}\n.target {arch}{body}", version.0, version.1);
    let grids = SUM.map(|(from, to)| tilekiln_bundle::GpuGrid { shared, ..gpus::add_grid(&source, from, to) });
    artifact(arch, variant, Code::Ptx { version, grids: grids.into() })
}

pub fn sum() -> Built {
    kernel(vec![ptx(Arch::Sm75, "main", (6, 3), 0, ADD)])
}

/// Runs `body` on a machine with settings such as `CAPABILITY=7.5 DRIVER=12.4`.
#[track_caller]
pub fn posing(settings: &str, body: impl FnOnce()) {
    let pairs = settings.split(' ').map(|setting| setting.split_once('=').unwrap());
    let named: Vec<_> = pairs.map(|(name, value)| (format!("TILEKILN_SIM_{name}"), value)).collect();
    if tilekiln_lanes::wanted() {
        with_environment(&named.iter().map(|(name, value)| (&**name, *value)).collect::<Vec<_>>(), body);
    }
}

fn cuda() -> Device {
    Device::by_name("cuda").unwrap()
}

/// The device must be refused with `expect`, and `best` must pass over it and the software adapter.
#[track_caller]
fn check_absent(expect: &str) {
    fails(Device::by_name("cuda"), expect);
    assert_eq!(Device::by_name("cuda").unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(Device::best().unwrap().name(), "cpu");
}

#[test]
fn launches_and_copies() {
    posing("CAPABILITY=8.6", || {
        let device = Device::best().unwrap();
        assert_eq!(device.to_string(), "cuda (Simulated sm_86, compute capability 8.6)");
        gpus::check_launches(&device, sum());
        gpus::check_copies(&device);
        let (sum, x) = (sum(), Tensor::from_slice(&device, [1], &[1]).unwrap());
        let mut y = Tensor::<i32>::zeros(&device, [1]).unwrap();
        allocation::check(|| sum.launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)]).unwrap());
        assert_eq!(y.to_vec().unwrap(), [22]);
        let mut plan = device.record(|| sum.launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)])).unwrap();
        allocation::check(|| plan.run().unwrap());
        assert_eq!(y.to_vec().unwrap(), [44]);
    });
}

#[test]
fn selection() {
    let check = |settings, name, skipped: usize, expect: &str| {
        posing(settings, || {
            let mut artifacts = vec![
                ptx(Arch::Sm75, "main", (6, 5), 49_168, ADD),
                ptx(Arch::Sm80, "new", (8, 5), 0, ADD),
                ptx(Arch::Sm80, "large", (7, 0), 128 << 10, ADD),
                ptx(Arch::Sm80, "main", (7, 0), 99 << 10, ADD),
            ];
            artifacts.truncate(4 - skipped);
            let ran = Device::by_name(name).and_then(|device| {
                assert_eq!(double(&device, kernel(artifacts), &[1, 2])?, [2, 4]);
                Ok(device.last_launch().map(|launch| format!("{}/{}", launch.arch, launch.variant)).unwrap())
            });
            assert_eq!(ran.unwrap_or_else(|error| error.to_string()), expect);
        })
    };
    check("CAPABILITY=7.5", "cuda", 0, "sm_75/main");
    check("CAPABILITY=8.0 DRIVER=12.6", "cuda", 0, "sm_80/new");
    check("CAPABILITY=8.0 DRIVER=12.4", "cuda", 0, "sm_80/large");
    check("CAPABILITY=8.9 DRIVER=12.4", "cuda", 0, "sm_80/main");
    check("CAPABILITY=12.1 DRIVER=12.4", "cuda", 1, "sm_75/main");
    check("CAPABILITY=9.0", "cuda:sm_75", 0, "sm_75/main");
    check(
        "CAPABILITY=7.5 DRIVER=12.0",
        "cuda:sm_80",
        0,
        "Simulated sm_75 has compute capability 7.5, but sm_80 needs 8.0",
    );
    let none = "kernel `k`: no artifact can run this launch";
    let old = format!("{none}: sm_75/main is PTX 6.5, but the driver reads up to 6.4");
    check("CAPABILITY=7.5 DRIVER=10.1", "cuda", 0, &old);
    let reasons = format!(
        "{none}: sm_80/new is PTX 8.5, but the driver reads up to 8.4; \
         sm_80/large needs 131072 bytes of shared memory, but the card has 101376 for a block"
    );
    check("CAPABILITY=8.6 DRIVER=12.4", "cuda:sm_80", 1, &reasons);
}

#[test]
fn several_cards() {
    posing("CAPABILITY=7.0,7.5,9.0", || {
        let [first, second] = ["cuda:1", "cuda:2:sm_75"].map(|name| Device::by_name(name).unwrap());
        assert_eq!(Device::best().unwrap(), first);
        assert_eq!(second.to_string(), "cuda:2:sm_75 (Simulated sm_90, compute capability 9.0)");
        let sum = sum();
        for device in [&first, &second, &first] {
            assert_eq!(double(device, sum, &[3]).unwrap(), [6]);
        }
        let (x, mut y) = (Tensor::<i32>::zeros(&first, [1]).unwrap(), Tensor::<i32>::zeros(&second, [1]).unwrap());
        let apart = "kernel `k`: `y` is on cuda:2:sm_75, but `x` is on cuda:1";
        fails(sum.launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)]), apart);
        fails(Device::by_name("cuda:3"), "there is no CUDA device 3: the driver finds 3");
        fails(Device::by_name("cuda:1:sm_60"), "`sm_60` is not a rung of cuda: expected sm_90a, sm_80 or sm_75");
    });
}

#[test]
fn an_unusable_driver_or_card_is_passed_over() {
    posing("DEVICES=0", || check_absent("the NVIDIA driver did not start: CUDA_ERROR_NO_DEVICE (100)"));
    posing("DRIVER=9.2", || check_absent("the NVIDIA driver is too old: it offers CUDA 9.2, and 10.0 is needed"));
    posing("CAPABILITY=7.0", || check_absent("Simulated sm_70 has compute capability 7.0, but sm_75 needs 7.5"));
}

#[test]
fn a_missing_library_or_symbol_is_passed_over() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let check = |case: &str, change: fn(&mut Vec<u8>), expect: &str| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(case);
        let searched = std::env::var("LD_LIBRARY_PATH").unwrap();
        if !searched.contains(env!("CARGO_TARGET_TMPDIR")) {
            let simulator = searched.split(':').find_map(|folder| fs::read(Path::new(folder).join("libcuda.so")).ok());
            let mut library = simulator.unwrap();
            change(&mut library);
            fs::create_dir_all(&folder).unwrap();
            ["libcuda.so", "libcuda.so.1"].iter().for_each(|name| fs::write(folder.join(name), &library).unwrap());
        }
        with_environment(&[("LD_LIBRARY_PATH", folder.to_str().unwrap())], || check_absent(expect));
    };
    check("no-driver", Vec::clear, "no NVIDIA driver was found: libcuda.so did not load");
    // The first mention of a name is the one in the table of exported symbols.
    let rename = |library: &mut Vec<u8>| {
        let at = library.windows(19).position(|name| name == b"cuFuncSetAttribute\0").unwrap();
        library[at] = b'x';
    };
    check("old-driver", rename, "the NVIDIA driver is too old: it lacks cuFuncSetAttribute");
}

#[test]
fn memory_is_reused_and_given_back_when_it_runs_out() {
    posing("FAIL_ALLOCATION=4", || {
        let (device, sum) = (cuda(), sum());
        (0..20).for_each(|_| assert_eq!(double(&device, sum, &[1, 2]).unwrap(), [2, 4]));
        // Those launches shared three blocks. With all three in use, the fourth allocation has none to give back.
        let _all = [8, 8, 260].map(|bytes| Tensor::<u8>::zeros(&device, [bytes]).unwrap());
        fails(Tensor::<u8>::zeros(&device, [1 << 20]).map(drop), "Simulated sm_90 is out of memory for 1048576 bytes");
    });
    posing("MEMORY=1000000", || {
        let device = cuda();
        drop(Tensor::<u8>::zeros(&device, [700_000]).unwrap());
        let x = Tensor::from_slice(&device, [100_000], &[1; 100_000]).unwrap();
        let mut y = Tensor::<i32>::zeros(&device, [100_000]).unwrap();
        let error = sum().launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)]).unwrap_err();
        assert_eq!(error.to_string(), "kernel `k`: Simulated sm_90 is out of memory for 400132 bytes");
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert!(y.to_vec().unwrap() == [0; 100_000]);
        assert_eq!(double(&device, sum(), &[1, 2]).unwrap(), [2, 4]);
    });
}

#[test]
fn a_workspace_that_cannot_be_had_gives_way_to_a_smaller_one() {
    posing("MEMORY=1000000 CAPABILITY=8.0", || {
        let mut large = ptx(Arch::Sm80, "large", (7, 0), 0, ADD);
        large.temps.push(Temp {
            id: tensor(4),
            dtype: DType::U8,
            shape: vec![500_000.into()],
            zeroed: false,
            region: 1,
        });
        let (device, both) = (cuda(), kernel(vec![large, ptx(Arch::Sm80, "main", (7, 0), 0, ADD)]));
        let (x, mut y) = (Tensor::from_slice(&device, [1], &[1]).unwrap(), Tensor::<i32>::zeros(&device, [1]).unwrap());
        let mut launch = || both.launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)]);
        let hog = Tensor::<u8>::zeros(&device, [700_000]).unwrap();
        let explained = tilekiln::explain(&mut launch).unwrap().remove(0);
        let reason = "needs a workspace of 500480 bytes, which the device could not give";
        assert_eq!((explained.launch.variant, &*explained.passed_over[0].1), ("main", reason));
        device.record(&mut launch).unwrap().run().unwrap();
        drop(hog);
        launch().unwrap();
        assert_eq!((device.last_launch().unwrap().variant, y.to_vec().unwrap()), ("large", vec![6]));
    });
}

#[test]
fn a_lost_device_is_an_error_and_others_go_on() {
    posing("DEVICES=2 LOSE_AT_LAUNCH=3", || {
        let device = Device::best().unwrap();
        let kept = Tensor::<i32>::zeros(&device, [1]).unwrap();
        let lost = "Simulated sm_90 is lost: cuMemcpyDtoHAsync_v2 gave CUDA_ERROR_ECC_UNCORRECTABLE (214)";
        fails(double(&device, sum(), &[1]), &format!("kernel `k`: {lost}"));
        fails(kept.to_vec(), lost);
        assert_eq!(device.sync().unwrap_err().kind(), ErrorKind::DeviceLost);
        let next = Device::best().unwrap();
        assert_eq!((next.name(), double(&next, sum(), &[1]).unwrap()), ("cuda:1", vec![2]));
    });
    posing("DEVICES=1", || {
        let wild = kernel(vec![ptx(Arch::Sm75, "main", (6, 3), 0, &ADD.replace("[%from]", "[%from+100000]"))]);
        assert_eq!(double(&cuda(), wild, &[1]).unwrap_err().kind(), ErrorKind::DeviceLost);
        assert_eq!(double(&cuda(), sum(), &[1]).unwrap(), [2]);
    });
}

#[test]
fn a_plan_of_a_lost_device_is_refused() {
    posing("DEVICES=2 LOSE_AT_LAUNCH=5", || {
        let record = |device: &Device| {
            let (x, mut y) = (Tensor::from_slice(device, [1], &[1])?, Tensor::<i32>::zeros(device, [1])?);
            device.record(|| sum().launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)])).map(|plan| (plan, y))
        };
        let device = Device::best().unwrap();
        let (mut stale, _) = record(&device).unwrap();
        stale.run().unwrap();
        let lost = "Simulated sm_90 is lost: cuMemcpyDtoHAsync_v2 gave CUDA_ERROR_ECC_UNCORRECTABLE (214)";
        fails(stale.run(), lost);
        let (mut plan, y) = record(&Device::best().unwrap()).unwrap();
        plan.run().unwrap();
        assert_eq!((y.device().name(), y.to_vec().unwrap()), ("cuda:1", vec![2]));
        assert_eq!(stale.run().unwrap_err().kind(), ErrorKind::DeviceLost);
        assert_eq!(device.record(|| Ok(())).unwrap_err().kind(), ErrorKind::DeviceLost);
    });
}

#[test]
fn code_is_loaded_when_asked_for_and_a_refusal_holds_the_log() {
    posing("DEVICES=1", || {
        let bad = ptx(Arch::Sm75, "main", (6, 3), 0, &ADD.replace("ret;", "frobnicate;"));
        let (device, both) = (cuda(), kernel(vec![bad, ptx(Arch::Sm80, "main", (7, 0), 0, ADD)]));
        assert_eq!(double(&device, both, &[1]).unwrap(), [2]);
        let old = Device::by_name("cuda:sm_75").unwrap();
        let error = old.preload(|| double(&old, both, &[1]).map(drop)).unwrap_err().to_string();
        let (start, log) = error.split_once('\n').unwrap();
        assert_eq!(start, "kernel `k`: cuModuleLoadDataEx gave CUDA_ERROR_INVALID_PTX (218); the driver's log says:");
        assert!(log.contains("frobnicate"), "{log}");
        assert_eq!(double(&old, sum(), &[1]).unwrap(), [2]);
    });
}

/// Cargo unites the features that a build's crates ask of cudarc, and many pairs of them do not compile. This builds
/// these tests again as such a crate would have them, linked to the simulator, and runs one that launches.
#[test]
fn it_runs_beside_a_crate_that_links_another_version_of_cuda() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let output = Command::new(env!("CARGO"))
        .args(["test", "--offline", "--config=profile.dev.package.tilekiln-ir.opt-level=0", "--no-default-features"])
        .args(["--features=cuda,cudarc/dynamic-linking,cudarc/cuda-11040", "--test=handmade"])
        .args(["--target-dir", concat!(env!("CARGO_TARGET_TMPDIR"), "/linked-cudarc")])
        .args(["--", "--exact", "cuda::launches_and_copies"])
        .env("LIBRARY_PATH", std::env::var("LD_LIBRARY_PATH").unwrap())
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains("1 passed"), "{out}{err}");
}
