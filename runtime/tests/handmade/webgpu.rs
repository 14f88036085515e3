//! The `wgpu` device.

use tilekiln::__private::Arg;
use tilekiln::{Device, ErrorKind, Tensor};
use tilekiln_bundle::{Arch, Code, GpuGrid};

use crate::allocation::HELD;
use crate::fixture::{Built, artifact};
use crate::gpus::{self, SUM, double};

const ADD: &str = "
@group(0) @binding(0) var<uniform> words: array<vec4<u32>, 3>;
@group(0) @binding(1) var<storage, ACCESS> source: array<i32>;
@group(0) @binding(2) var<storage, read_write> sink: array<i32>;
@group(0) @binding(3) var<storage, read_write> status: atomic<u32>;
@compute @workgroup_size(1)
fn add(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    let at = id.x + groups.x * (id.y + groups.y * id.z);
    if at >= words[2].x { return; }
    let value = source[words[0].x + at * words[0].z];
    if value < 0 { atomicStore(&status, 1u); }
    sink[words[1].x + at * words[1].z] += value;
}";

fn sum(change: impl Fn(&mut GpuGrid)) -> Built {
    let access = |from| if from == 3 { "read_write" } else { "read" };
    let mut grids = SUM.map(|(from, to)| gpus::add_grid(&ADD.replace("ACCESS", access(from)), from, to));
    change(&mut grids[2]);
    gpus::kernel(vec![artifact(Arch::WgslCore, "main", Code::Wgsl(grids.into()))])
}

fn device() -> Option<Device> {
    tilekiln_lanes::wanted().then(|| Device::by_name("wgpu:core").unwrap())
}

/// The adapter's own figure ends each message about a limit.
#[track_caller]
fn check_limit<T: std::fmt::Debug>(result: tilekiln::Result<T>, expect: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.to_string().trim_end_matches(char::is_numeric), expect);
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[test]
fn launches() {
    let Some(device) = device() else { return };
    gpus::check_launches(&device, sum(|_| {}));
}

#[test]
fn a_plan_does_not_grow() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    // Another test's thread could free what this one's runs allocate inside wgpu.
    crate::process::with_environment(&[("TILEKILN_DEVICE", "wgpu")], || {
        let (device, sum) = (Device::best().unwrap(), sum(|_| {}));
        let (x, mut y) = (Tensor::from_slice(&device, [1], &[1]).unwrap(), Tensor::<i32>::zeros(&device, [1]).unwrap());
        let mut plan = device.record(|| sum.launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)])).unwrap();
        let [warm, later] = [0; 2].map(|_| {
            (0..200).for_each(|_| plan.run().unwrap());
            device.sync().unwrap();
            HELD.get()
        });
        assert!(later <= warm, "200 runs grew the heap by {} bytes", later - warm);
        assert_eq!(y.to_vec().unwrap(), [800]);
    });
}

#[test]
fn copies() {
    let Some(device) = device() else { return };
    gpus::check_copies(&device);
    // This is longer than one staging buffer, and starts and ends within a word.
    let data = (0..=250).collect::<Vec<u8>>().repeat(140_000);
    let mut long = Tensor::<u8>::zeros(&device, [data.len() + 3]).unwrap();
    long.view_mut().slice(0, 1..=data.len()).unwrap().write(&data).unwrap();
    assert!(long.view().slice(0, 1..).unwrap().to_vec().unwrap() == [&data[..], &[0, 0]].concat());
}

#[test]
fn a_folded_grid_runs_each_workgroup_once() {
    let Some(device) = device() else { return };
    assert!(double(&device, sum(|_| {}), &vec![1; 65_537]).unwrap() == vec![2; 65_537]);
}

#[test]
fn limits_are_named() {
    let Some(device) = device() else { return };
    let none = "kernel `k`: no artifact can run this launch: core/main needs";
    check_limit(
        double(&device, sum(|grid| grid.threads = 1 << 20), &[1]),
        &format!("{none} 1048576 threads, over the adapter's max_compute_invocations_per_workgroup of "),
    );
    check_limit(
        double(&device, sum(|grid| grid.shared = 1 << 20), &[1]),
        &format!("{none} 1048576 shared bytes, over the adapter's max_compute_workgroup_storage_size of "),
    );
    check_limit(
        double(&device, sum(|grid| grid.groups = (1 << 33).into()), &[1]),
        "kernel `k`: a grid of 8589934592 workgroups does not fit the device's limit of ",
    );
    check_limit(
        Tensor::<u8>::zeros(&device, [1 << 24, 1 << 24]),
        "a buffer of 281474976710656 bytes is needed, over the adapter's max_buffer_size of ",
    );
    // lavapipe binds 128 MiB, which is WebGPU's default. A slice of a longer tensor is bound alone.
    let (x, mut y) =
        (Tensor::<i32>::zeros(&device, [2, 1 << 25]).unwrap(), Tensor::<i32>::zeros(&device, [2]).unwrap());
    let far = x.view().slice(1, ..1).unwrap().flatten().unwrap();
    let near = x.view().flatten().unwrap().slice(0, (1 << 26) - 2..).unwrap();
    sum(|_| {}).launch(&[Arg::read(&near), Arg::read(&near), Arg::write(&mut y)]).unwrap();
    check_limit(
        sum(|_| {}).launch(&[Arg::read(&near), Arg::read(&far), Arg::write(&mut y)]),
        "kernel `k`: `z` needs a binding of 134217732 bytes, over the adapter's max_storage_buffer_binding_size of ",
    );
}

#[test]
fn a_refused_shader_is_an_error_with_nothing_written() {
    let Some(device) = device() else { return };
    let (x, mut y) = (Tensor::from_slice(&device, [1], &[4]).unwrap(), Tensor::from_slice(&device, [1], &[7]).unwrap());
    let bad_source = sum(|grid| grid.source += "const oops = nonsense;");
    let bad_entry = sum(|grid| grid.entry = "nonsense".into());
    let needs_feature = sum(|grid| grid.source += "fn f() { subgroupBarrier(); }");
    for (kernel, cause) in
        [(bad_source, "nonsense"), (bad_source, "nonsense"), (bad_entry, "nonsense"), (needs_feature, "SUBGROUP")]
    {
        let error = kernel.launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    sum(|_| {}).launch(&[Arg::read(&x), Arg::read(&x), Arg::write(&mut y)]).unwrap();
    assert_eq!(y.to_vec().unwrap(), [15]);
}
