//! Tensors over an owner's bytes, on every device.

use std::io::Write;
use std::sync::Arc;

use interop::mapped::Layers;
use interop::{accesses, kernels};
use memmap2::Mmap;
use tilekiln::{Device, Result, Tensor, ViewMut};

use crate::{BELOW_MAX, X, bytes, devices, invalid};

/// The mapping is read-only, so a write to it would end the process.
fn map(contents: &[u8]) -> Mmap {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(contents).unwrap();
    // SAFETY: the file has no name, so no one else can change it.
    unsafe { Mmap::map(&file) }.unwrap()
}

#[test]
fn the_example_of_a_mapped_file() -> Result<()> {
    let contents = [b"header of 12".to_vec(), bytes(&[1.0, 2.0, 3.0, 4.0, 0.0, 10.0, 1.0, 0.0])].concat();
    for device in devices() {
        let layers = Layers::new(&device, map(&contents), 12, 2)?;
        assert_eq!(layers.apply(&Tensor::from_slice(&device, [1, 2], &[1.0, 10.0])?)?.to_vec()?, [42.0, 310.0]);
    }
    Ok(())
}

#[test]
fn nothing_writes_to_an_owner() -> Result<()> {
    let why = "a tensor from `from_owner` is read-only: write to a copy, which `to` makes";
    let launch = format!("kernel `kernels::below_max`: `y` is written to: {why}");
    for device in devices() {
        let x = Tensor::from_slice(&device, [2, 3], &X)?;
        let mut y = Tensor::<f32>::from_owner(&device, [2, 3], map(&bytes(&X)), 0)?;
        invalid(y.write(&[0.0; 6]), why);
        invalid(y.view_mut().slice(1, 1..2)?.write(&[0.0; 2]), why);
        invalid(kernels::below_max(&x, &mut y), &launch);
        invalid(kernels::below_max(&x, &mut y.view_mut().flatten()?.reshape([2, 3])?), &launch);
        invalid(device.record(|| kernels::below_max(&x, &mut y)), &launch);
        invalid(device.preload(|| kernels::below_max(&x, &mut y)), &launch);
        assert_eq!(y.to_vec()?, X);

        let mut copy = y.to(&device)?;
        kernels::below_max(&y, &mut copy)?;
        assert_eq!(copy.to_vec()?, BELOW_MAX);
    }
    Ok(())
}

#[test]
fn an_owner_lives_as_long_as_the_cpu_needs_it() -> Result<()> {
    for device in devices() {
        let (owner, mut y) = (Arc::new(bytes(&X)), Tensor::zeros(&device, [2, 3])?);
        let x = Tensor::<f32>::from_owner(&device, [2, 3], Arc::clone(&owner), 0)?;
        let mut plan = device.record(|| kernels::below_max(&x, &mut y))?;
        drop(x);
        let in_place = ["cpu", "reference"].contains(&device.name());
        assert_eq!(Arc::strong_count(&owner), 1 + usize::from(in_place));
        std::thread::spawn(move || plan.run()).join().unwrap()?;
        assert_eq!((y.to_vec()?, Arc::strong_count(&owner)), (BELOW_MAX.to_vec(), 1));
    }
    Ok(())
}

#[test]
fn the_cpu_uses_the_bytes_where_they_lie() -> Result<()> {
    let mut file = tempfile::tempfile().unwrap();
    file.set_len(4 << 20).unwrap();
    // SAFETY: the file has no name, and is written only while nothing reads the mapping.
    let x = Tensor::<u8>::from_owner(&Device::cpu()?, [4 << 20], unsafe { Mmap::map(&file) }.unwrap(), 0)?;
    file.write_all(&[7]).unwrap();
    assert_eq!(x.view().slice(0, ..2)?.to_vec()?, [7, 0]);
    Ok(())
}

#[test]
fn the_elements_must_lie_aligned_within_the_owner() -> Result<()> {
    for device in devices() {
        let at = |count, offset| Tensor::<f32>::from_owner(&device, [count], map(&bytes(&X)), offset);
        assert_eq!((at(1, 20)?.to_vec()?, at(0, 23)?.to_vec()?), (vec![-8.0], vec![]));
        invalid(at(2, 20), "shape [2] of f32 takes 8 bytes from offset 20, but the owner has 24");
        invalid(at(0, 25), "shape [0] of f32 takes 0 bytes from offset 25, but the owner has 24");
        let last = usize::MAX;
        invalid(at(1, last), &format!("shape [1] of f32 takes 4 bytes from offset {last}, but the owner has 24"));
        invalid(at(1, 6), "offset 6 of the owner is not aligned for f32: its address is 2 past a multiple of 4");
    }
    Ok(())
}

#[test]
fn any_byte_but_zero_is_true() -> Result<()> {
    let raw = [0, 1, 2, 128, 255].repeat(20);
    let expect = [0, 1, 1, 1, 1].repeat(20);
    // SAFETY: a bool is one byte. Looking at that shows an invalid one, which a comparison of bools might not.
    let seen =
        |flags: &[bool]| unsafe { std::slice::from_raw_parts(flags.as_ptr().cast::<u8>(), flags.len()) }.to_vec();
    for device in devices() {
        let flags = Tensor::<bool>::from_owner(&device, [1, 100], map(&raw), 0)?;
        let (mut copy, mut count) = (Tensor::zeros(&device, [1, 100])?, Tensor::zeros(&device, [1])?);
        accesses::copy(&flags, &mut copy)?;
        accesses::count_true(&flags.view().flatten()?, &mut count)?;
        assert_eq!(count.to_vec()?, [80]);
        let mut read = vec![false; 100];
        flags.read(&mut read)?;
        for flags in [read, flags.to_vec()?, pollster::block_on(flags.to_vec_async())?, copy.to_vec()?] {
            assert_eq!(seen(&flags), expect);
        }
        if ["cpu", "reference"].contains(&device.name()) {
            let mut out = vec![false; 100];
            accesses::copy(&flags, &mut ViewMut::from_slice([1, 100], &mut out)?)?;
            assert_eq!(seen(&out), expect);
        }
    }
    Ok(())
}
