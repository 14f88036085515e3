//! `Device::best_async` and `Tensor::to_vec_async`.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use interop::{kernels, unblocked};
use pollster::block_on;
use tilekiln::{Device, Result, Tensor};
use tilekiln_lanes::wanted;

use crate::{BELOW_MAX, X, devices, has_environment, invalid};

struct Bell(mpsc::Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        _ = self.0.send(());
    }
}

/// The result, and how many polls gave none. It polls again only when it is woken.
fn drive<T>(future: impl Future<Output = T> + Send) -> (T, usize) {
    let ((sender, rung), mut future) = (mpsc::channel(), pin!(future));
    let (waker, mut pending) = (Waker::from(Arc::new(Bell(sender))), 0);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return (result, pending),
            Poll::Pending => pending += 1,
        }
        rung.recv().unwrap();
    }
}

#[test]
fn the_example_of_a_thread_that_does_not_wait() -> Result<()> {
    for name in ["", "cpu", "wgpu", "cuda"].into_iter().take(if wanted() { 4 } else { 2 }) {
        if has_environment("TILEKILN_DEVICE", name) {
            assert_eq!(drive(unblocked::below_max([2, 3], &X)).0?, BELOW_MAX);
            let device = block_on(Device::best_async())?;
            assert!(device == Device::best()? && device.name().starts_with(name), "{device}");
        }
    }
    Ok(())
}

#[test]
fn a_software_adapter_is_passed_over_and_a_wrong_name_refused() -> Result<()> {
    if wanted() && has_environment("TILEKILN_SIM_DEVICES", "0") {
        assert_eq!(block_on(Device::best_async())?.name(), "cpu");
    }
    if has_environment("TILEKILN_DEVICE", "wgpu:best") {
        invalid(block_on(Device::best_async()), &Device::best().unwrap_err().to_string());
    }
    Ok(())
}

#[test]
fn every_device_gives_the_elements() -> Result<()> {
    for device in devices() {
        for length in [0, 1, 3, 4, 1001] {
            let values: Vec<u8> = (0..length).map(|n| n as u8 ^ 0x55).collect();
            assert_eq!(drive(Tensor::from_slice(&device, [length], &values)?.to_vec_async()).0?, values);
        }
    }
    Ok(())
}

#[test]
fn a_read_gives_the_thread_back_while_wgpu_works() -> Result<()> {
    if !wanted() {
        return Ok(());
    }
    let device = Device::by_name("wgpu")?;
    let (x, mut y) = (Tensor::from_slice(&device, [128, 128], &[1.0; 128 * 128])?, Tensor::zeros(&device, [128, 128])?);
    // A read that blocks is never pending. One that does not may find the work done, but not time after time.
    let mut was_pending = || -> Result<bool> {
        y.write(&[0.0; 128 * 128])?;
        kernels::matmul(&x, &x, &mut y)?;
        // A read that is dropped half way leaves the device working.
        _ = pin!(y.to_vec_async()).poll(&mut Context::from_waker(Waker::noop()));
        let (values, pending) = drive(y.to_vec_async());
        assert_eq!(values?, [128.0; 128 * 128]);
        Ok(pending > 0)
    };
    assert!((0..100).any(|_| was_pending().unwrap()));
    Ok(())
}

#[test]
fn a_read_does_not_see_past_a_recording() -> Result<()> {
    for device in devices() {
        let (x, mut y) = (Tensor::from_slice(&device, [2, 3], &X)?, Tensor::zeros(&device, [2, 3])?);
        invalid(
            device.record(|| kernels::below_max(&x, &mut y).and(block_on(y.to_vec_async()).map(drop))),
            "cannot read a tensor that the plan writes while it is recorded: a plan holds only launches",
        );
    }
    Ok(())
}
