//! Each module of tests runs on one device.

use std::fs;

use tilekiln::{Device, ErrorKind, Result, Tensor, View, ViewMut, f16};
use tilekiln_bundle::Bundle;
use tilekiln_host_tests::kernels;

macro_rules! on_each_device {
    ($($test:ident)*) => {
        on_each_device!(cpu "cpu" $($test)*);
        #[cfg(target_arch = "x86_64")]
        on_each_device!(x86_64_v2 "cpu:x86-64-v2" $($test)*);
        on_each_device!(reference "reference" $($test)*);
        on_each_device!(wgpu "wgpu" $($test)*);
        on_each_device!(cuda "cuda" $($test)*);
    };
    ($module:ident $name:literal $($test:ident)*) => {
        mod $module {$(
            #[test]
            fn $test() -> tilekiln::Result<()> {
                crate::open($name).map_or(Ok(()), |device| super::$test(&device))
            }
        )*}
    };
}

mod debugging;
mod loops;
mod plans;
mod transfers;
mod variants;

on_each_device!(views odd_bytes empty_tensors temps shared_temps assertions wrong_shapes wrong_memory);

/// The device, unless it is a GPU and the software GPUs were not asked for. That is said past the harness' capture.
fn open(name: &str) -> Option<Device> {
    if ["wgpu", "cuda"].iter().any(|gpu| name.starts_with(gpu)) && !tilekiln_lanes::wanted() {
        return None;
    }
    Some(Device::by_name(name).unwrap())
}

/// What build.rs made of a kernel.
fn bundle_of(kernel: &str) -> Bundle {
    let archives = fs::read_dir(concat!(env!("OUT_DIR"), "/tilekiln/lib")).unwrap().map(|entry| entry.unwrap().path());
    let part = format!("tilekiln_{kernel}_");
    let ours = archives.filter(|path| path.file_name().unwrap().to_string_lossy().contains(&part));
    let mut bundles: Vec<_> = ours.flat_map(|path| Bundle::find_all(&fs::read(path).unwrap())).collect();
    assert_eq!(bundles.len(), 1, "the bundles of `{kernel}`");
    bundles.remove(0)
}

#[track_caller]
fn check(result: Result<()>, expect: &str) {
    let error = result.unwrap_err();
    assert_eq!((error.to_string().as_str(), error.kind()), (expect, ErrorKind::Invalid));
}

fn views(device: &Device) -> Result<()> {
    let x = Tensor::from_slice(device, [3, 3], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0])?;
    let mut y = Tensor::from_slice(device, [3, 3], &[-1.0f32; 9])?;
    let corner = x.view().slice(0, 1..)?.slice(1, 1..)?;
    let column = x.view().slice(0, ..2)?.slice(1, 1..2)?.broadcast([2, 2])?;
    kernels::add(&corner, &column, &mut y.view_mut().slice(0, ..2)?.slice(1, 1..)?.permute([1, 0])?)?;
    assert_eq!(y.to_vec()?, [-1.0, 7.0, 13.0, -1.0, 8.0, 14.0, -1.0, -1.0, -1.0]);

    let numbers = Tensor::from_slice(device, [15], &(0..15).collect::<Vec<i32>>())?;
    let mut sums = Tensor::<i32>::zeros(device, [3])?;
    kernels::row_sums(&numbers.view().reshape([3, 5])?.slice(1, 1..)?, -1, &mut sums)?;
    assert_eq!(sums.to_vec()?, [-10, -30, -50]);
    let launch = device.last_launch().unwrap();
    assert_eq!((launch.kernel, launch.instance), ("kernels::row_sums", "D = 4"));
    Ok(())
}

fn odd_bytes(device: &Device) -> Result<()> {
    let x = Tensor::from_slice(device, [1, 3], &[0.5, 1.0, 1.5].map(f16::from_f32))?;
    let mut y = Tensor::from_slice(device, [1, 5], &[f16::from_f32(9.0); 5])?;
    kernels::add(&x, &x, &mut y.view_mut().slice(1, ..3)?)?;
    assert_eq!(y.to_vec()?, [1.0, 2.0, 3.0, 9.0, 9.0].map(f16::from_f32));

    let mut flags = Tensor::from_slice(device, [5], &[true; 5])?;
    kernels::positive(&Tensor::from_slice(device, [3], &[0, 256, -1])?, &mut flags.view_mut().slice(0, 1..4)?)?;
    assert_eq!(flags.to_vec()?, [true, false, true, false, true]);
    Ok(())
}

fn empty_tensors(device: &Device) -> Result<()> {
    for shape in [[0, 0], [2, 0], [0, 3]] {
        let (x, mut y) = (Tensor::<f32>::zeros(device, shape)?, Tensor::<f32>::zeros(device, shape)?);
        kernels::add(&x, &x, &mut y)?;
        assert_eq!(y.to_vec()?, []);
    }
    Ok(())
}

fn temps(device: &Device) -> Result<()> {
    for length in [5, 1000, 3] {
        let mut x = Tensor::from_slice(device, [length as usize], &(0..length).collect::<Vec<i32>>())?;
        device.preload(|| kernels::reverse(&mut x))?;
        kernels::reverse(&mut x)?;
        assert_eq!(x.to_vec()?, (0..length).rev().collect::<Vec<_>>());
        assert_eq!(device.last_launch().map(|launch| (launch.grids, launch.temp_bytes)), Some((2, 4 * length as u64)));
    }
    Ok(())
}

fn shared_temps(device: &Device) -> Result<()> {
    let x = Tensor::from_slice(device, [3, 2], &[1, 2, 3, 4, 5, 6])?;
    for _ in 0..2 {
        let mut y = Tensor::<i32>::zeros(device, [3])?;
        kernels::sum_thrice(&x, &mut y)?;
        assert_eq!(y.to_vec()?, [61, 49, 37]);
    }
    // Fused, each round reads the sums of the one before, so two temps live at once. The interpreter fuses nothing.
    let expected = if device.name() == "reference" { 3 * 12 } else { 2 * 12 };
    assert_eq!(device.last_launch().map(|launch| launch.temp_bytes), Some(expected));
    Ok(())
}

#[test]
fn a_launch_checks_the_sizes_that_fusion_relies_on() -> Result<()> {
    let (one, mut y) = (View::from_slice([1], &[7])?, Tensor::<i32>::zeros(&Device::cpu()?, [6])?);
    kernels::first_four(&one.clone().broadcast([6])?, &mut y)?;
    assert_eq!(y.to_vec()?, [7, 7, 7, 7, 0, 0]);
    let error = kernels::first_four(&one.broadcast([1 << 32])?, &mut y).unwrap_err().to_string();
    assert!(error.contains("i32") && error.contains("the load at tests/host/src/kernels.rs:"), "{error}");
    Ok(())
}

fn assertions(device: &Device) -> Result<()> {
    let mut x = Tensor::from_slice(device, [3], &[1, -1, 1])?;
    let error = kernels::count_up(&mut x).unwrap_err();
    assert_eq!(error.to_string(), "kernel `kernels::count_up`: tests/host/src/kernels.rs:54:9: a count is negative");
    assert_eq!(error.kind(), ErrorKind::Assertion);
    x.write(&[0, 1, 2])?;
    kernels::count_up(&mut x)?;
    assert_eq!(x.to_vec()?, [1, 2, 3]);
    Ok(())
}

fn wrong_shapes(device: &Device) -> Result<()> {
    let (x, mut y) = (Tensor::from_slice(device, [12], &[1; 12])?, Tensor::from_slice(device, [2], &[7, 7])?);
    check(
        kernels::row_sums(&x.view().reshape([3, 4])?, 1, &mut y),
        "kernel `kernels::row_sums`: `y` has shape [2], but axis 0 must be R = 3 (R is axis 0 of `x`, of shape [3, 4])",
    );
    check(kernels::row_sums(&x, 1, &mut y), "kernel `kernels::row_sums`: `x` has shape [12], but must have rank 2");
    check(
        kernels::row_sums(&x.view().reshape([2, 6])?, 1, &mut y),
        "kernel `kernels::row_sums`: `x` has shape [2, 6], so D = 6, but the kernel is built for D = 4 or 8",
    );
    check(
        kernels::evens(&x.view().slice(0, ..5)?, &mut y),
        "kernel `kernels::evens`: `y` has shape [2], but axis 0 must be N / 2, and N / 2 does not divide evenly (5 / 2) \
         for N = 5",
    );
    assert_eq!(y.to_vec()?, [7, 7]);
    Ok(())
}

fn wrong_memory(device: &Device) -> Result<()> {
    let other = Device::by_name("reference:3")?;
    let (x, mut y) = (Tensor::from_slice(&other, [2], &[1, 2])?, Tensor::from_slice(device, [1], &[7])?);
    let apart = format!("kernel `kernels::evens`: `y` is on {}, but `x` is on reference:3", device.name());
    check(kernels::evens(&x, &mut y), &apart);
    check(
        kernels::reverse(&mut y.view_mut().broadcast([4])?),
        "kernel `kernels::reverse`: `x` is written to, but overlaps itself: it has shape [4] and strides [0]",
    );
    assert_eq!(y.to_vec()?, [7]);
    Ok(())
}

#[test]
fn slices_run_on_the_cpu_in_place() -> Result<()> {
    let mut out = [0; 2];
    kernels::evens(&View::from_slice([4], &[1, 2, 3, 4])?, &mut ViewMut::from_slice([2], &mut out)?)?;
    assert_eq!(out, [1, 3]);
    assert_eq!(Device::cpu()?.last_launch().unwrap().kernel, "kernels::evens");
    Ok(())
}

#[test]
fn a_position_that_would_overflow_is_refused() -> Result<()> {
    let (x, mut out) = (View::from_slice([1], &[1])?.broadcast([1 << 32])?, [0]);
    check(
        kernels::evens(&x, &mut ViewMut::from_slice([1], &mut out)?.broadcast([1 << 31])?),
        "kernel `kernels::evens`: `n.index()` in `evens`: N / 2 = 2147483648 does not fit an i32",
    );
    Ok(())
}

#[test]
fn the_reference_device_takes_each_cut_in_turn_unless_one_is_named() -> Result<()> {
    // No other test launches this instance.
    for (name, expect) in [("reference", ["cut-3", "cut-1", "cut-whole", "cut-3"]), ("reference:1", ["cut-1"; 4])] {
        let device = Device::by_name(name)?;
        let (x, mut y) = (Tensor::from_slice(&device, [4, 8], &[1; 32])?, Tensor::<i32>::zeros(&device, [4])?);
        for (scale, variant) in (1..).zip(expect) {
            kernels::row_sums(&x, scale, &mut y)?;
            assert_eq!((y.to_vec()?, device.last_launch().unwrap().variant), (vec![8 * scale; 4], variant));
        }
    }
    let expect = "`2` is not an option of reference: expected `nan`, `collisions`, or one cut of 3, 1 or whole";
    check(Device::by_name("reference:2").map(drop), expect);
    Ok(())
}
