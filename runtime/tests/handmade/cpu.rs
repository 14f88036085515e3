//! Running grids on the CPU.

use std::thread;

use tilekiln::__private::Arg;
use tilekiln::{Device, ErrorKind, Tensor, View, ViewMut};
use tilekiln_bundle::{Code, CpuGrid, Cut, Instance, Temp, Word};
use tilekiln_ir::DType;

use crate::fixture::*;

/// `temp += x`, then `y += temp`.
pub fn through_a_temp() -> Built {
    let mut instance = vector_instance(vec![add_grid(0, 3), add_grid(3, 1)]);
    let temp = |id, shape| Temp { id: tensor(id), dtype: DType::I32, shape, zeroed: true, region: id - 2 };
    instance.artifacts[0].temps = vec![temp(2, vec![3.into()]), temp(3, vec![dim(0)])];
    instance.artifacts[0].assertions = vec!["src/k.rs:7:9: assertion failed: x >= 0".into()];
    Built::new(vec![instance], &[("add", add)])
}

/// A kernel of one tensor and one task.
fn single(dtype: DType, words: Vec<Word>, entry: tilekiln_bundle::CpuEntry) -> Built {
    let grid = CpuGrid { symbol: "f".into(), words, cuts: Vec::new(), scratch: 0, work: Vec::new() };
    let artifacts = vec![artifact(BASE, "main", Code::Cpu(vec![grid]))];
    Built::new(vec![Instance { artifacts, ..instance(dtype, &[("y", &[dim(0)])]) }], &[("f", entry)])
}

#[test]
fn many_threads_launch_at_once_and_temps_start_as_zeros() {
    let (device, kernel) = (&Device::cpu().unwrap(), through_a_temp());
    thread::scope(|scope| {
        for number in 0..4 {
            scope.spawn(move || {
                for length in [0, 1, 17, 1025, 50_001 + number, 300, 50_000] {
                    let data: Vec<i32> = (0..length as i32).collect();
                    let x = Tensor::from_slice(device, [length], &data).unwrap();
                    let mut y = Tensor::<i32>::zeros(device, [length]).unwrap();
                    (0..5).for_each(|_| kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]).unwrap());
                    assert_eq!(y.to_vec().unwrap(), data.iter().map(|x| 5 * x).collect::<Vec<_>>());
                    let expect =
                        format!("k as {BASE}/main: 2 grids, {} bytes of temps, revision {:016}", 12 + 4 * length, 0);
                    assert_eq!(device.last_launch().unwrap().to_string(), expect);
                }
            });
        }
    });
}

#[test]
fn a_failed_assertion_is_an_error_and_the_device_goes_on() {
    let (kernel, mut data, mut out) = (through_a_temp(), vec![1; 60_000], vec![0; 60_000]);
    let mut launch = |data: &[i32]| {
        let mut y = ViewMut::from_slice([data.len()], &mut out)?;
        kernel.launch(&[Arg::read(&View::from_slice([data.len()], data)?), Arg::write(&mut y)])
    };
    data[59_000] = -1;
    assert_eq!(launch(&data).unwrap_err().kind(), ErrorKind::Assertion);
    fails(launch(&data), "kernel `k`: src/k.rs:7:9: assertion failed: x >= 0");
    assert_eq!(Device::cpu().unwrap().last_launch(), None);
    data[59_000] = 1;
    launch(&data).unwrap();
    assert_eq!(out, data);
}

#[test]
fn preloading_runs_nothing() {
    let (device, kernel) = (Device::cpu().unwrap(), through_a_temp());
    let (x, mut y) = (View::from_slice([2], &[1, 2]).unwrap(), Tensor::<i32>::zeros(&device, [2]).unwrap());
    device.preload(|| kernel.launch(&[Arg::read(&x), Arg::write(&mut y)])).unwrap();
    let other = Device::by_name(if cfg!(target_arch = "x86_64") { "cpu:x86-64-v2" } else { "cpu:aarch64" }).unwrap();
    device.preload(|| other.preload(|| kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]))).unwrap();
    assert_eq!(y.to_vec().unwrap(), [0, 0]);
    kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]).unwrap();
    assert_eq!(y.to_vec().unwrap(), [1, 2]);
}

#[test]
fn a_later_grid_is_checked_before_the_first_runs() {
    let vast = Cut { length: dim(0) * (1 << 40).into(), capacity: 1, step: 1 };
    let grids = vec![add_grid(0, 1), CpuGrid { cuts: vec![vast], ..add_grid(0, 1) }];
    let (kernel, mut out) = (Built::new(vec![vector_instance(grids)], &[("add", add)]), [0; 2]);
    let (x, mut y) = (View::from_slice([2], &[1, 2]).unwrap(), ViewMut::from_slice([2], &mut out).unwrap());
    fails(
        kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]),
        "kernel `k`: grid 1 is over the limit of 2^40 iterations",
    );
    assert_eq!(out, [0, 0]);
}

#[test]
fn large_outputs_stream_and_are_aligned_for_huge_pages() {
    unsafe extern "C" fn report(words: *const u64, _: *mut u8, _: u64, _: u64) -> u32 {
        // SAFETY: the tensor has at least two elements.
        unsafe { *(*words as *mut [u64; 2]) = [*words, *words.add(1)] };
        0
    }
    let kernel = single(DType::U64, vec![Word::Address(tensor(0)), Word::Streaming(tensor(0))], report);
    for (length, alignment, streaming) in [(2, 64, 0), ((2 << 20) - 1, 2 << 20, 0), (2 << 20, 2 << 20, 1)] {
        let mut y = Tensor::<u64>::zeros(&Device::cpu().unwrap(), [length]).unwrap();
        kernel.launch(&[Arg::write(&mut y)]).unwrap();
        let words = y.view().slice(0, ..2).unwrap().to_vec().unwrap();
        assert_eq!((words[0] % alignment, words[1]), (0, streaming));
    }
}

#[test]
fn any_byte_that_a_kernel_stores_reaches_rust_as_a_valid_bool() {
    unsafe extern "C" fn store(words: *const u64, _: *mut u8, _: u64, _: u64) -> u32 {
        // SAFETY: the tensor has three elements.
        unsafe { *(*words as *mut [u8; 3]) = [255, 0, 2] };
        0
    }
    let kernel = single(DType::Bool, vec![Word::Address(tensor(0))], store);
    let mut y = Tensor::<bool>::zeros(&Device::cpu().unwrap(), [3]).unwrap();
    let (mut read, mut borrowed) = ([false; 3], [false; 3]);
    kernel.launch(&[Arg::write(&mut y)]).unwrap();
    kernel.launch(&[Arg::write(&mut ViewMut::from_slice([3], &mut borrowed).unwrap())]).unwrap();
    y.read(&mut read).unwrap();
    for bools in [&y.to_vec().unwrap()[..], &read, &borrowed] {
        // SAFETY: there are three, of one byte each.
        assert_eq!(unsafe { *bools.as_ptr().cast::<[u8; 3]>() }, [1, 0, 1]);
    }
}

#[test]
fn an_artifact_declares_each_region_as_large_as_its_largest_temp() {
    let temp = |id, dtype, shape, region| Temp { id: tensor(id), dtype, shape, zeroed: false, region };
    let mut artifact = artifact(BASE, "main", Code::Cpu(Vec::new()));
    artifact.temps = vec![
        temp(2, DType::I32, vec![dim(0)], 0),
        temp(3, DType::U8, vec![dim(0) - 2.into(), dim(1)], 0),
        temp(4, DType::F64, Vec::new(), 1),
    ];
    let bytes = [[0, 9], [100, 1], [100, 9]].map(|dims| artifact.workspace().eval(&dims));
    assert_eq!(bytes, [256, 512 + 256, 1024 + 256].map(Some));
}
