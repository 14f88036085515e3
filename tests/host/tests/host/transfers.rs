//! Data on the move between devices and threads.

use std::{slice, thread};

use tilekiln::{Device, Result, Tensor, View, ViewMut};
use tilekiln_host_tests::kernels;

use crate::{check, open};

on_each_device!(many_threads);

#[test]
fn a_tensor_or_a_view_goes_from_any_device_to_any() -> Result<()> {
    let devices: Vec<_> = ["cpu", "reference", "wgpu", "cuda", "cuda:sm_75"].into_iter().filter_map(open).collect();
    for (from, to) in devices.iter().flat_map(|from| devices.iter().map(move |to| (from, to))) {
        let mut x = Tensor::from_slice(from, [2, 3], &[1u8, 2, 3, 4, 5, 6])?;
        let copies = [x.to(to)?, x.view().slice(0, 1..)?.to(to)?, x.view_mut().permute([1, 0])?.to(to)?];
        x.write(&[0; 6])?;
        let expect: [(&[usize], &[u8]); 3] =
            [(&[2, 3], &[1, 2, 3, 4, 5, 6]), (&[1, 3], &[4, 5, 6]), (&[3, 2], &[1, 4, 2, 5, 3, 6])];
        for (copy, (shape, data)) in copies.iter().zip(expect) {
            assert_eq!((copy.device(), copy.shape(), &copy.to_vec()?[..]), (to, shape, data), "{from} to {to}");
        }
        assert_eq!(x.view().slice(1, ..0)?.to(to)?.shape(), [2, 0]);
        assert_eq!(View::from_slice([1], &[true])?.broadcast([3])?.to(to)?.to_vec()?, [true; 3]);

        // The copy waits for a launch, and is a tensor like any other.
        let mut counts = Tensor::from_slice(from, [3], &[1, 2, 3])?;
        kernels::reverse(&mut counts)?;
        let mut moved = counts.to(to)?;
        kernels::count_up(&mut moved)?;
        assert_eq!(moved.to_vec()?, [4, 3, 2]);
    }
    Ok(())
}

/// Threads share an input and the device, while each launches, fails, records, copies and frees on its own.
fn many_threads(device: &Device) -> Result<()> {
    let (length, rounds) = if device.name().starts_with("cpu") { (30_000, 12) } else { (24, 3) };
    let shared = Tensor::from_slice(device, [length], &(0..length as i32).collect::<Vec<_>>())?;
    let work = |number: usize| {
        for round in 0..rounds {
            let half = length / 2 - number - round;
            let mut y = Tensor::<i32>::zeros(device, [half])?;
            let mut plan = device.record(|| kernels::evens(&shared.view().slice(0, ..2 * half)?, &mut y))?;
            plan.run()?;
            kernels::reverse(&mut y)?;
            kernels::count_up(&mut Tensor::from_slice(device, [1], &[-1])?).unwrap_err();
            kernels::count_up(&mut y)?;
            assert!(y.to(&Device::cpu()?)?.to_vec()?.into_iter().eq((0..half as i32).rev().map(|at| 2 * at + 1)));
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn one_foreign_buffer_cannot_be_both_input_and_output() -> Result<()> {
    let mut foreign = [1, 2, 3, 4, 5, 6];
    let start = foreign.as_mut_ptr();
    let launch = |offset| {
        // SAFETY: both ranges lie in the array, and a launch on ranges that meet touches neither.
        let (x, y) = unsafe { (slice::from_raw_parts(start, 4), slice::from_raw_parts_mut(start.add(offset), 2)) };
        kernels::evens(&View::from_slice([4], x)?, &mut ViewMut::from_slice([2], y)?)
    };
    for offset in [0, 3] {
        check(launch(offset), "kernel `kernels::evens`: `y` is written to, but shares memory with `x`");
    }
    launch(4)?;
    assert_eq!(foreign, [1, 2, 3, 4, 1, 3]);
    Ok(())
}
