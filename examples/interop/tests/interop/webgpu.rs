//! A caller's wgpu device and buffers, on lavapipe.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use interop::webgpu::plan_below_max;
use interop::{accesses, kernels};
use pollster::block_on;
use tilekiln::{Device, ErrorKind, Result, Tensor, f16};
use tilekiln_lanes::wanted;
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{BufferUsages as Usage, Limits};

use crate::{BELOW_MAX, X, bytes, check, invalid};

const ALL: Usage = Usage::STORAGE.union(Usage::COPY_SRC).union(Usage::COPY_DST);

/// A program's device, with no optional feature. An error that tilekiln lets escape panics, as is wgpu's default.
struct Caller {
    device: wgpu::Device,
    queue: wgpu::Queue,
}

impl Caller {
    fn new(required_limits: Limits) -> Caller {
        let flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
        let adapter = block_on(wgpu::Instance::new(instance).request_adapter(&Default::default())).unwrap();
        let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).unwrap();
        Caller { device, queue }
    }

    /// With the default limits, if the software GPUs were asked for.
    fn plain() -> Option<(Caller, Device)> {
        let caller = wanted().then(|| Caller::new(Limits::default()))?;
        let device = caller.lend();
        Some((caller, device))
    }

    fn lend(&self) -> Device {
        Device::from_wgpu(self.device.clone(), self.queue.clone())
    }

    fn buffer(&self, contents: &[u8], usage: Usage) -> wgpu::Buffer {
        self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    }

    fn read(&self, buffer: &wgpu::Buffer) -> Vec<u8> {
        let (sender, receiver) = mpsc::channel();
        wgpu::util::DownloadBuffer::read_buffer(&self.device, &self.queue, &buffer.slice(..), move |read| {
            sender.send(read.unwrap().to_vec()).unwrap();
        });
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        receiver.recv().unwrap()
    }
}

#[test]
fn the_example_of_a_wgpu_program() -> Result<()> {
    let Some((caller, _)) = Caller::plain() else { return Ok(()) };
    let x = caller.buffer(&[0; 24], Usage::STORAGE | Usage::COPY_DST);
    let y = caller.buffer(&[0; 24], Usage::STORAGE | Usage::COPY_SRC);
    let mut plan = plan_below_max(&caller.device, &caller.queue, [2, 3], &x, &y)?;
    for scale in [1.0, 2.0] {
        caller.queue.write_buffer(&x, 0, &bytes(&X.map(|value| value * scale)));
        plan.run()?;
        assert_eq!(caller.read(&y), bytes(&BELOW_MAX.map(|value| value * scale)));
    }
    drop(plan);
    assert_eq!(caller.read(&y), bytes(&BELOW_MAX.map(|value| value * 2.0)));
    Ok(())
}

#[test]
fn a_tensor_changes_no_byte_around_it() -> Result<()> {
    let Some((caller, device)) = Caller::plain() else { return Ok(()) };
    for (offset, length, after) in [(0, 1, 3), (4, 3, 1), (260, 7, 9), (256, 16, 0), (12, 18, 2), (496, 64, 4)] {
        let around = |inside: &[u8]| [&vec![0xee; offset][..], inside, &vec![0xee; after]].concat();
        let (up, down): (Vec<u8>, Vec<u8>) = ((1..=length).collect(), (1..=length).rev().collect());
        let (source, target) = (caller.buffer(&around(&up), ALL), caller.buffer(&around(&vec![0; up.len()]), ALL));
        let x = Tensor::<u8>::from_wgpu(&device, source, offset as u64, [1, up.len()])?;
        let mut y = Tensor::<u8>::from_wgpu(&device, target.clone(), offset as u64, [1, up.len()])?;
        accesses::copy(&x, &mut y)?;
        assert_eq!(caller.read(&target), around(&up));
        y.write(&down)?;
        assert_eq!(
            (caller.read(&target), y.to_vec()?, block_on(y.to_vec_async())?),
            (around(&down), down.clone(), down)
        );
    }
    Ok(())
}

#[test]
fn empty_tensors_and_views_need_no_room() -> Result<()> {
    let Some((caller, device)) = Caller::plain() else { return Ok(()) };
    let tensor = |size, shape| Tensor::<f32>::from_wgpu(&device, caller.buffer(&vec![0; size], ALL), 0, shape);
    let mut y = Tensor::from_slice(&device, [4, 4], &[9.0; 16])?;
    let word = tensor(4, [1, 1])?;
    kernels::matmul(&tensor(0, [4, 0])?, &word.view().slice(0, ..0)?.broadcast([0, 4])?, &mut y)?;
    assert_eq!((y.to_vec()?, block_on(tensor(0, [4, 0])?.to_vec_async())?), (vec![0.0; 16], vec![]));
    Ok(())
}

#[test]
fn a_buffer_that_does_not_suit_is_refused() -> Result<()> {
    let Some((caller, device)) = Caller::plain() else { return Ok(()) };
    let buffer = caller.buffer(&[0; 24], ALL);
    let floats = |device, offset, count| Tensor::<f32>::from_wgpu(device, buffer.clone(), offset, [count]);
    let short = |offset| {
        format!("shape [2] of f32 takes 8 bytes, in whole words, from offset {offset}, but the wgpu buffer has 24")
    };
    invalid(floats(&device, 20, 2), &short(20));
    invalid(floats(&device, u64::MAX - 3, 2), &short(u64::MAX - 3));
    invalid(
        Tensor::<f16>::from_wgpu(&device, buffer.clone(), 2, [1]),
        "offset 2 of a wgpu buffer of f16 is not a multiple of 4",
    );
    invalid(
        Tensor::<i64>::from_wgpu(&device, buffer.clone(), 4, [1]),
        "offset 4 of a wgpu buffer of i64 is not a multiple of 8",
    );
    let ragged = wgpu::BufferDescriptor { label: None, size: 6, usage: ALL, mapped_at_creation: false };
    invalid(
        Tensor::<u8>::from_wgpu(&device, caller.device.create_buffer(&ragged), 0, [6]),
        "shape [6] of u8 takes 8 bytes, in whole words, from offset 0, but the wgpu buffer has 6",
    );
    let [cpu, named] = [Device::cpu()?, Device::by_name("wgpu")?];
    invalid(floats(&cpu, 0, 1), "a wgpu buffer needs a device from `Device::from_wgpu`, not cpu");
    invalid(floats(&named, 0, 1), "a wgpu buffer needs a device from `Device::from_wgpu`, not wgpu");

    let (other, mut held) = (Caller::new(Limits::default()).lend(), floats(&device, 0, 6)?);
    let strange = floats(&other, 0, 1).unwrap_err();
    buffer.destroy();
    for error in [strange, floats(&device, 0, 1).unwrap_err()] {
        assert!(error.to_string().starts_with("the buffer is destroyed, invalid or of another device: "), "{error}");
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
    let mut y = Tensor::zeros(&device, [2, 3])?;
    let launched = kernels::below_max(&held.view().reshape([2, 3])?, &mut y);
    for result in [launched, held.to_vec().map(drop), block_on(held.to_vec_async()).map(drop), held.write(&X)] {
        let error = result.unwrap_err();
        assert!(error.kind() == ErrorKind::Driver && error.to_string().contains("destroyed"), "{error}");
    }
    assert_eq!(y.to_vec()?, [0.0; 6]);
    Ok(())
}

#[test]
fn a_buffer_is_not_used_while_the_caller_has_it_mapped() -> Result<()> {
    let Some((caller, device)) = Caller::plain() else { return Ok(()) };
    let mapped = wgpu::BufferDescriptor { label: None, size: 24, usage: ALL, mapped_at_creation: true };
    let buffer = caller.device.create_buffer(&mapped);
    let (x, mut y) = (Tensor::from_slice(&device, [2, 3], &X)?, Tensor::from_wgpu(&device, buffer.clone(), 0, [2, 3])?);
    for result in
        [kernels::below_max(&x, &mut y), y.write(&X), y.to_vec().map(drop), block_on(y.to_vec_async()).map(drop)]
    {
        let error = result.unwrap_err();
        assert!(error.kind() == ErrorKind::Driver && error.to_string().contains("mapped"), "{error}");
    }
    buffer.unmap();
    assert_eq!(y.to_vec()?, [0.0; 6]);
    kernels::below_max(&x, &mut y)?;
    assert_eq!(y.to_vec()?, BELOW_MAX);
    Ok(())
}

#[test]
fn a_missing_usage_is_named_when_it_is_needed() -> Result<()> {
    let Some((caller, device)) = Caller::plain() else { return Ok(()) };
    let tensor = |usage| Tensor::<u8>::from_wgpu(&device, caller.buffer(&[1; 8], usage), 0, [1, 8]);
    let lacks = |usage, purpose| format!("the wgpu buffer lacks the usage {usage}, which {purpose} needs");
    invalid(tensor(Usage::VERTEX), &lacks("STORAGE", "a tensor"));
    let (mut bare, mut writable) = (tensor(Usage::STORAGE)?, tensor(Usage::STORAGE | Usage::COPY_DST)?);
    invalid(bare.write(&[2; 8]), &lacks("COPY_DST", "a write"));
    invalid(bare.to_vec(), &lacks("COPY_SRC", "a read or a strided write"));
    invalid(block_on(bare.to_vec_async()), &lacks("COPY_SRC", "a read"));
    writable.write(&[3; 8])?;
    invalid(writable.view_mut().slice(1, ..5)?.write(&[4; 5]), &lacks("COPY_SRC", "a write to part of a word"));
    let mut y = Tensor::zeros(&device, [1, 8])?;
    accesses::copy(&writable, &mut bare)?;
    accesses::copy(&bare, &mut y)?;
    assert_eq!(y.to_vec()?, [3; 8]);
    Ok(())
}

#[test]
fn tensors_share_a_buffer_unless_a_launch_writes_to_it() -> Result<()> {
    let Some((caller, device)) = Caller::plain() else { return Ok(()) };
    let buffer = caller.buffer(&bytes(&[1.0, 2.0, 3.0, 4.0].repeat(32)), ALL);
    let at = |offset| Tensor::<f32>::from_wgpu(&device, buffer.clone(), offset, [2, 2]);
    let mut c = Tensor::zeros(&device, [2, 2])?;
    kernels::matmul(&at(0)?, &at(4)?, &mut c)?;
    assert_eq!(c.to_vec()?, [10.0, 5.0, 22.0, 13.0]);
    let why = "kernel `kernels::below_max`: `y` is written to, but shares a wgpu buffer with `x`";
    for offset in [0, 8, 256] {
        invalid(kernels::below_max(&at(0)?, &mut at(offset)?), why);
        invalid(device.record(|| kernels::below_max(&at(0)?, &mut at(offset)?)), why);
    }
    // In a plan, one launch may read what another wrote through an alias.
    let mut y = Tensor::zeros(&device, [2, 2])?;
    device.record(|| kernels::below_max(&c, &mut at(16)?).and(accesses::copy(&at(16)?, &mut y)))?.run()?;
    assert_eq!(y.to_vec()?, [0.0, -5.0, 0.0, -9.0]);
    Ok(())
}

#[test]
fn threads_and_the_caller_see_whole_launches() -> Result<()> {
    let Some((caller, device)) = Caller::plain() else { return Ok(()) };
    let (buffer, done) = (caller.buffer(&[0; 4096], ALL), AtomicBool::new(false));
    let work = |device: Device, value: u8| -> Result<()> {
        let x = Tensor::from_slice(&device, [1, 4096], &[value; 4096])?;
        let mut y = Tensor::<u8>::from_wgpu(&device, buffer.clone(), 0, [1, 4096])?;
        let mut plan = device.record(|| accesses::copy(&x, &mut y))?;
        (0..20).try_for_each(|round| {
            plan.run()?;
            let seen = if round % 2 == 0 { y.to_vec()? } else { block_on(y.to_vec_async())? };
            assert!(seen == [1; 4096] || seen == [2; 4096]);
            Ok(())
        })
    };
    std::thread::scope(|scope| {
        // The caller's polls take some of tilekiln's callbacks.
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                caller.device.poll(wgpu::PollType::Poll).unwrap();
                std::thread::yield_now();
            }
        });
        let workers = [scope.spawn(|| work(device, 1)), scope.spawn(|| work(caller.lend(), 2))].map(|one| one.join());
        done.store(true, Ordering::Relaxed);
        workers.into_iter().try_for_each(|worker| worker.unwrap())
    })
}

#[test]
fn the_callers_limits_and_features_hold() -> Result<()> {
    let Some((caller, device)) = Caller::plain() else { return Ok(()) };
    let launch = |device: &Device| {
        let mut y = Tensor::zeros(device, [2, 3])?;
        kernels::below_max(&Tensor::from_slice(device, [2, 3], &X)?, &mut y)?;
        y.to_vec()
    };
    assert_eq!((launch(&device)?, device.last_launch().unwrap().arch), (BELOW_MAX.to_vec(), "core"));

    let plain = Limits::default;
    // wgpu takes the greatest of these three.
    let one_buffer = Limits {
        max_storage_buffers_per_shader_stage: 1,
        max_storage_buffers_in_vertex_stage: 1,
        max_storage_buffers_in_fragment_stage: 1,
        ..plain()
    };
    for (limits, kind, name) in [
        (one_buffer, ErrorKind::Unsupported, "_shader_stage of 1"),
        (Limits { max_compute_invocations_per_workgroup: 2, ..plain() }, ErrorKind::Unsupported, "_workgroup of 2"),
        (Limits { max_storage_buffer_binding_size: 16, ..plain() }, ErrorKind::Unsupported, "_binding_size of 16"),
        (Limits { max_buffer_size: 16, ..plain() }, ErrorKind::Unsupported, "max_buffer_size of 16"),
        (Limits::downlevel_webgl2_defaults(), ErrorKind::Unavailable, "_per_dimension is 0, so it runs no kernel"),
        (Limits { min_storage_buffer_offset_alignment: 512, ..plain() }, ErrorKind::Unavailable, "_alignment is 512"),
    ] {
        let error = launch(&Caller::new(limits).lend()).expect_err(name);
        assert!(error.kind() == kind && error.to_string().contains(name), "{name}: {error}");
    }

    let mixed = Device::from_wgpu(caller.device.clone(), Caller::new(plain()).queue);
    let why = "`Device::from_wgpu`: the queue belongs to another device";
    invalid(mixed.sync(), why);
    invalid(Tensor::<u8>::from_wgpu(&mixed, caller.buffer(&[0; 4], ALL), 0, [4]), why);
    Ok(())
}

#[test]
fn the_caller_keeps_its_callbacks_and_may_destroy_its_device() -> Result<()> {
    let Some((caller, _)) = Caller::plain() else { return Ok(()) };
    let (errors, losses) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (on_error, on_loss) = (Arc::clone(&errors), Arc::clone(&losses));
    caller.device.on_uncaptured_error(Arc::new(move |_| _ = on_error.fetch_add(1, Ordering::Relaxed)));
    caller.device.set_device_lost_callback(move |_, _| _ = on_loss.fetch_add(1, Ordering::Relaxed));
    let device = caller.lend();
    let x = Tensor::from_slice(&device, [6], &X)?;
    caller.queue.write_buffer(&caller.buffer(&[0; 4], ALL), 4, &[0; 4]);
    assert_eq!((x.to_vec()?, errors.load(Ordering::Relaxed)), (X.to_vec(), 1));

    caller.device.destroy();
    let lost = format!("{} is lost: it maps no buffer", caller.device.adapter_info().name);
    check(block_on(x.to_vec_async()), ErrorKind::DeviceLost, &lost);
    check(device.sync(), ErrorKind::DeviceLost, &lost);
    check(x.to_vec(), ErrorKind::DeviceLost, &lost);
    assert_eq!((errors.load(Ordering::Relaxed), losses.load(Ordering::Relaxed)), (1, 1));
    Ok(())
}
