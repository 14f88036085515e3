//! A caller's context, stream and pointers, on the simulated driver.

use std::error::Error;
use std::ptr::{null_mut, without_provenance_mut};

use cudarc::driver::{CudaContext, result, sys};
use interop::cuda::Kernels;
use interop::{accesses, kernels};
use tilekiln::{Device, ErrorKind, Tensor, View, ViewMut};
use tilekiln_lanes::wanted;

use crate::{BELOW_MAX, X, check, has_environment, invalid};

type Outcome = Result<(), Box<dyn Error>>;

/// A context that is not the primary one, with a stream. It is current on the thread that made it.
struct Caller {
    context: sys::CUcontext,
    stream: sys::CUstream,
}

impl Caller {
    fn new(ordinal: i32) -> Caller {
        result::init().unwrap();
        let (card, mut context) = (result::device::get(ordinal).unwrap(), null_mut());
        // SAFETY: this is the symbol's signature. cudarc has it under other names for each version of CUDA.
        unsafe {
            let driver = libloading::Library::new("libcuda.so").unwrap();
            let create = driver.get::<unsafe extern "C" fn(*mut sys::CUcontext, u32, i32) -> u32>("cuCtxCreate_v2");
            assert_eq!(create.unwrap()(&mut context, 0, card), 0);
        }
        Caller { context, stream: result::stream::create(result::stream::StreamKind::NonBlocking).unwrap() }
    }

    fn device(&self) -> Device {
        // SAFETY: the handles are never destroyed.
        unsafe { Device::from_cuda(self.context.cast(), self.stream.cast()) }
    }

    /// An allocation of just these values, in the current context.
    fn upload<T>(&self, values: &[T]) -> u64 {
        // SAFETY: the allocation is as long as the values.
        unsafe {
            let address = result::malloc_sync(size_of_val(values)).unwrap();
            result::memcpy_htod_sync(address, values).unwrap();
            address
        }
    }

    fn download<const N: usize>(&self, address: u64) -> [f32; N] {
        let mut values = [0.0; N];
        // SAFETY: the simulated driver refuses a range that it did not allocate.
        unsafe {
            result::stream::synchronize(self.stream).and(result::memcpy_dtoh_sync(&mut values, address)).unwrap()
        };
        values
    }
}

fn view<'a>(device: &'a Device, ptr: u64, shape: &[usize], strides: &[usize]) -> ViewMut<'a, f32> {
    // SAFETY: each test passes memory that only it uses, or else arguments that are refused.
    unsafe { ViewMut::from_cuda(device, ptr, shape, strides) }
}

#[test]
fn the_example_of_cudarc() -> Outcome {
    if !wanted() {
        return Ok(());
    }
    let context = CudaContext::new(0)?;
    for stream in [context.default_stream(), context.new_stream()?] {
        let y = Kernels::new(stream.clone())?.below_max(&stream.clone_htod(&X)?, 3)?;
        assert_eq!(stream.clone_dtoh(&y)?, BELOW_MAX);
    }
    Ok(())
}

#[test]
fn a_callers_context_is_left_as_it_was_found() -> Outcome {
    // The second card's context must bring its own capability. A process of its own keeps the free memory still.
    if !wanted() || !has_environment("TILEKILN_SIM_CAPABILITY", "7.5,8.6") {
        return Ok(());
    }
    let caller = Caller::new(1);
    let (x, y, free) = (caller.upload(&X), caller.upload(&[9.0f32; 6]), result::mem_get_info()?);
    let other = Caller::new(0);
    {
        let device = caller.device();
        assert!(device.to_string().starts_with("cuda:foreign (") && device.to_string().ends_with(" 8.6)"), "{device}");
        assert_ne!(device, caller.device());
        let (own, mut between) = (view(&device, x, &[2, 3], &[3, 1]).to(&device)?, Tensor::zeros(&device, [2, 3])?);
        let mut plan = device.record(|| kernels::below_max(&own, &mut between))?;
        std::thread::spawn(move || plan.run()).join().unwrap()?;
        accesses::copy(&between, &mut view(&device, y, &[2, 3], &[3, 1]))?;
    }
    assert_eq!(result::ctx::get_current()?, Some(other.context));
    // SAFETY: the context is never destroyed.
    unsafe { result::ctx::set_current(caller.context)? };
    assert_eq!((caller.download(y), result::mem_get_info()?), (BELOW_MAX, free));
    Ok(())
}

#[test]
fn strided_views_are_launched_on_read_and_written() -> Outcome {
    if !wanted() {
        return Ok(());
    }
    let caller = Caller::new(0);
    let (device, x, y) = (caller.device(), caller.upload(&X), caller.upload(&[9.0f32; 8]));
    // SAFETY: the span is the allocation, which nothing writes to.
    let columns = unsafe { View::<f32>::from_cuda(&device, x, [3, 2], [1, 3]) }.slice(0, 1..)?;
    assert_eq!(columns.to_vec()?, [5.0, -1.0, 2.0, -8.0]);
    assert_eq!(format!("{columns:?}"), "View<f32> of shape [2, 2] with strides [1, 3] on cuda:foreign");
    let mut odd = view(&device, y + 4, &[2, 2], &[4, 2]);
    kernels::below_max(&columns, &mut odd)?;
    assert_eq!(caller.download(y), [9.0, 0.0, 9.0, -6.0, 9.0, 0.0, 9.0, -10.0]);
    odd.write(&[1.0, 2.0, 3.0, 4.0])?;
    assert_eq!(caller.download(y), [9.0, 1.0, 9.0, 2.0, 9.0, 3.0, 9.0, 4.0]);
    assert_eq!(odd.to(&Device::cpu()?)?.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
    kernels::below_max(&view(&device, 0, &[0, 3], &[3, 1]), &mut view(&device, 0, &[0, 3], &[3, 1]))?;
    Ok(device.sync()?)
}

#[test]
fn a_launch_refuses_aliases_plans_and_other_devices() -> Outcome {
    if !wanted() {
        return Ok(());
    }
    let caller = Caller::new(0);
    let (device, again, x) = (caller.device(), caller.device(), caller.upload(&X));
    let at = |element: u64| view(&device, x + 4 * element, &[1, 3], &[3, 1]);
    let refused = |result, why: &str| invalid(result, &format!("kernel `kernels::below_max`: {why}"));
    refused(kernels::below_max(&at(0), &mut at(2)), "`y` is written to, but shares memory with `x`");
    refused(
        kernels::below_max(&at(0), &mut view(&device, x + 12, &[1, 3], &[3, 0])),
        "`y` is written to, but overlaps itself: it has shape [1, 3] and strides [1, 0]",
    );
    refused(
        device.record(|| kernels::below_max(&at(0), &mut at(3))).map(drop),
        "`x` is a view of a caller's pointer, which a plan cannot keep: copy it to a tensor",
    );
    refused(
        kernels::below_max(&at(0), &mut Tensor::zeros(&again, [1, 3])?),
        "`y` is on cuda:foreign, but `x` is on another device named cuda:foreign",
    );
    refused(
        kernels::below_max(&View::from_slice([1, 3], &X[..3])?, &mut at(0)),
        "`x` is a slice of the host's memory, but `y` is on cuda:foreign",
    );
    assert_eq!(caller.download(x), X);
    kernels::below_max(&at(0), &mut at(3))?;
    assert_eq!(caller.download(x), [1.0, 5.0, 2.0, -4.0, 0.0, -3.0]);
    Ok(())
}

#[test]
fn a_view_that_cannot_be_says_why_at_every_use() -> Outcome {
    if !wanted() {
        return Ok(());
    }
    let caller = Caller::new(0);
    let (device, cpu, x) = (caller.device(), Device::cpu()?, caller.upload(&X));
    let over = "it is over the limit of 16 axes, of 2^40 for an extent, or of 2^48 bytes";
    for (mut view, why) in [
        (view(&cpu, x, &[2, 3], &[3, 1]), "its device is not a CUDA device"),
        (view(&device, 0, &[2, 3], &[3, 1]), "its pointer is null"),
        (view(&device, x + 2, &[2, 3], &[3, 1]), "its pointer is not a multiple of its elements' size"),
        (view(&device, u64::MAX - 3, &[2, 3], &[3, 1]), "it passes the last address"),
        (view(&device, x, &[2, 3], &[1]), "it does not have one stride for each axis"),
        (view(&device, x, &[2, 3], &[3, usize::MAX]), over),
        (view(&device, x, &[2, usize::MAX], &[0, 0]), over),
    ] {
        let (why, mut y) = (format!("the view is not valid: {why}"), Tensor::zeros(&device, [2, 3])?);
        invalid(kernels::below_max(&view, &mut y), &format!("kernel `kernels::below_max`: `x`: {why}"));
        invalid(kernels::below_max(&y, &mut view), &format!("kernel `kernels::below_max`: `y`: {why}"));
        invalid(view.write(&X), &why);
        invalid(view.to_vec(), &why);
        invalid(view.read(&mut [0.0; 6]), &why);
        invalid(view.to(&cpu), &why);
        invalid(view.to(&device), &why);
    }
    Ok(())
}

#[test]
fn a_device_that_cannot_work_says_why_at_every_use() {
    if !wanted() || !has_environment("TILEKILN_SIM_CAPABILITY", "8.0,7.0") {
        return;
    }
    let (caller, other, old) = (Caller::new(0), Caller::new(0), Caller::new(1));
    for (context, stream, why) in [
        (null_mut(), null_mut(), "the context is null"),
        (caller.context, other.stream, "the stream belongs to another context"),
        (
            caller.context,
            without_provenance_mut(2),
            "the per-thread default stream cannot order the launches of all threads",
        ),
    ] {
        let (device, why) = (Caller { context, stream }.device(), format!("`Device::from_cuda`: {why}"));
        invalid(device.sync(), &why);
        invalid(Tensor::<f32>::zeros(&device, [1]), &why);
        invalid(device.record(|| Ok(())), &format!("a plan: {why}"));
        invalid(view(&device, 256, &[1], &[1]).to_vec(), &why);
    }
    let error = old.device().sync().unwrap_err();
    check(Tensor::<f32>::zeros(&old.device(), [1]), ErrorKind::Unavailable, &error.to_string());
    assert!(error.to_string().contains("has compute capability 7.0, but"), "{error}");
}
