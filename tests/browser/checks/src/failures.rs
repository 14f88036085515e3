//! Whatever natively waits either works or gives an error, and no failure goes unreported.

use std::pin::pin;
use std::task::{Context, Waker};

use tilekiln::{Device, Tensor, View, ViewMut};
use wasm_bindgen::prelude::*;

use crate::{Checked, kernels, note};

/// What a browser cannot do.
#[wasm_bindgen]
pub async fn refusals() -> Checked {
    note("best", Device::best());
    for name in ["cpu", "cpu:x86-64-v2", "cuda", "wgpu:core"] {
        note(name, Device::by_name(name));
    }
    let mut out = [0];
    note("slices", kernels::digits(&View::from_slice([1], &[1])?, &mut ViewMut::from_slice([1], &mut out)?));

    let device = Device::best_async().await?;
    note("best, once open", Device::best().map(|again| again == device));
    let mut x = Tensor::from_slice(&device, [2, 4], &[1u8, 2, 3, 4, 5, 6, 7, 8])?;
    note("sync", device.sync());
    note("to_vec", x.to_vec());
    note("read", x.read(&mut [0; 8]));
    note("to", x.to(&device));
    note("a strided write", x.view_mut().slice(1, ..1)?.write(&[9; 2]));
    note("a write from within a word", x.view_mut().flatten()?.slice(0, 1..)?.write(&[9; 7]));
    note("a write to within a word", x.view_mut().flatten()?.slice(0, ..5)?.write(&[9; 5]));
    note("nothing was written", x.to_vec_async().await);

    note("f64", kernels::square_doubles(&mut Tensor::zeros(&device, [4])?));
    note("wide atomics", kernels::total_longs(&Tensor::zeros(&device, [4])?, &mut Tensor::zeros(&device, [1])?));
    note("a terabyte", Ok(Tensor::<u8>::zeros(&device, [1 << 20, 1 << 20]).map_err(|error| error.kind())));
    Ok(())
}

/// `assert!` and `while`, launched and in a plan.
#[wasm_bindgen]
pub async fn assertions() -> Checked {
    let device = Device::best_async().await?;
    let (mut x, bad) =
        (Tensor::from_slice(&device, [3], &[0, 5, 1000])?, Tensor::from_slice(&device, [3], &[1, -1, 1])?);
    let mut y = Tensor::zeros(&device, [3])?;
    kernels::digits(&bad, &mut y)?;
    kernels::digits(&x, &mut y)?;
    note("a failure before a success", y.to_vec_async().await);
    note("the next read", y.to_vec_async().await);

    let mut context = Context::from_waker(Waker::noop());
    let mut earlier = Box::pin(x.to_vec_async());
    assert!(earlier.as_mut().poll(&mut context).is_pending());
    kernels::digits(&bad, &mut y)?;
    assert!(pin!(y.to_vec_async()).poll(&mut context).is_pending());
    let mut first = Box::pin(bad.to_vec_async());
    assert!(first.as_mut().poll(&mut context).is_pending());
    note("the later of two reads", y.to_vec_async().await);
    note("the earlier of two reads", first.await);
    note("a read from before the launch", earlier.await);

    let mut plan = device.record(|| kernels::digits(&x, &mut y).and_then(|()| kernels::digits(&x, &mut y)))?;
    for input in [[2, 3, -4], [2, 3, 4]] {
        x.write(&input)?;
        plan.run()?;
        note("a plan", y.to_vec_async().await);
    }
    Ok(())
}

/// `println!`, launched and in a plan. The lines come before a later read ends.
#[wasm_bindgen]
pub async fn printing() -> Checked {
    let device = Device::best_async().await?;
    let mut x = Tensor::from_slice(&device, [2], &[7, -8])?;
    kernels::show(&x)?;
    let mut plan = device.record(|| kernels::show(&x))?;
    for input in [[1, 2], [3, 4]] {
        x.write(&input)?;
        plan.run()?;
    }
    note("after printing", x.to_vec_async().await);
    Ok(())
}

/// A launch and a read after `meddle` is called. Then the same on the device opened again.
#[wasm_bindgen]
pub async fn disturbed(meddle: Meddler) -> Checked {
    let mut kept = Vec::new();
    for is_first in [true, false] {
        let device = Device::best_async().await?;
        let (x, mut y) = (Tensor::from_slice(&device, [1], &[9])?, Tensor::zeros(&device, [1])?);
        if is_first {
            meddle.call();
        }
        kernels::digits(&x, &mut y)?;
        note(if is_first { "disturbed" } else { "opened again" }, y.to_vec_async().await);
        kept.push(device);
    }
    Ok(())
}

#[wasm_bindgen]
extern "C" {
    /// A function of the page's.
    pub type Meddler;

    #[wasm_bindgen(method)]
    fn call(this: &Meddler);
}
