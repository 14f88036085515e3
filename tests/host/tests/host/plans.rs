//! Plans, on every device.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use tilekiln::__private::Counters;
use tilekiln::{Device, ErrorKind, Result, Tensor, View};
use tilekiln_host_tests::kernels;

use crate::check;

on_each_device!(steps workspaces assertions refusals nesting threads crossed_plans);

fn steps(device: &Device) -> Result<()> {
    let mut step = Tensor::from_slice(device, [1, 1], &[1.0f32])?;
    let mut state = Tensor::from_slice(device, [1, 3], &[1.0f32, 2.0, 3.0])?;
    let mut plan = device.record(|| {
        // These two are dropped before the plan runs.
        let (mut next, zero) = (Tensor::<f32>::zeros(device, [1, 3])?, Tensor::<f32>::zeros(device, [1, 3])?);
        kernels::add(&state, &step.view().broadcast([1, 3])?, &mut next)?;
        kernels::add(&next, &zero, &mut state)
    })?;
    assert_eq!(state.to_vec()?, [1.0, 2.0, 3.0], "recording runs nothing");
    assert_eq!(plan.launches().iter().map(|launch| launch.kernel).collect::<Vec<_>>(), ["kernels::add"; 2]);
    // A pool would hand the dropped tensors' memory to these, if the plan did not keep it.
    let others = [0; 2].map(|_| Tensor::from_slice(device, [3], &[9.0f32; 3]).unwrap());
    plan.run()?;
    step.write(&[10.0])?;
    plan.run()?;
    let mut plan = thread::spawn(move || plan.run().map(|()| plan)).join().unwrap()?;
    assert_eq!(state.to_vec()?, [22.0, 23.0, 24.0]);
    assert!(others.iter().all(|other| other.to_vec().unwrap() == [9.0; 3]));
    drop((state, step));
    plan.run()?;
    assert_eq!(device.last_launch().unwrap().kernel, "kernels::add");
    device.record(|| Ok(()))?.run()?;
    device.sync()
}

fn workspaces(device: &Device) -> Result<()> {
    let data = |length| (0..length).collect::<Vec<i32>>();
    let [mut short, mut long, mut empty] =
        [5, 300, 0].map(|n| Tensor::from_slice(device, [n], &data(n as i32)).unwrap());
    let mut totals = [0; 2].map(|_| Tensor::<i32>::zeros(device, [1]).unwrap());
    let before = Counters::read();
    let mut plan = device.record(|| {
        kernels::reverse(&mut short)?;
        kernels::total(&short, &mut totals[0])?;
        kernels::reverse(&mut empty)?;
        kernels::reverse(&mut long)?;
        kernels::total(&long, &mut totals[1])
    })?;
    let recorded = Counters::read();
    assert_eq!(recorded.checks - before.checks, 5);
    assert!(device.name() == "reference" || recorded.selections > before.selections);
    assert!(device.name() == "reference" || recorded.allocations > before.allocations);
    (0..5).try_for_each(|_| plan.run())?;
    assert_eq!(Counters::read(), recorded, "a run checks, selects and allocates nothing");
    assert_eq!(short.to_vec()?, [4, 3, 2, 1, 0]);
    assert_eq!(long.to_vec()?, (0..300).rev().collect::<Vec<_>>());
    assert_eq!([totals[0].to_vec()?, totals[1].to_vec()?], [[10], [44_850]], "a temp starts each launch as zeros");
    Ok(())
}

fn assertions(device: &Device) -> Result<()> {
    let [mut good, mut bad] = [[0, 0], [0, -5]].map(|data| Tensor::from_slice(device, [2], &data).unwrap());
    let mut plan = device.record(|| {
        kernels::count_up(&mut good)?;
        kernels::reverse(&mut bad)?;
        kernels::count_up(&mut bad)?;
        kernels::count_up(&mut good)
    })?;
    let error = plan.run().unwrap_err();
    assert_eq!(error.to_string(), "kernel `kernels::count_up`: tests/host/src/kernels.rs:54:9: a count is negative");
    assert_eq!((error.kind(), device.last_launch()), (ErrorKind::Assertion, None));
    good.write(&[0, 1])?;
    bad.write(&[5, 6])?;
    let before = Counters::read();
    plan.run()?;
    assert_eq!(Counters::read(), before);
    assert_eq!([good.to_vec()?, bad.to_vec()?], [[2, 3], [7, 6]]);
    Ok(())
}

fn refusals(device: &Device) -> Result<()> {
    let (mut x, mut y) = (Tensor::from_slice(device, [2], &[1, 2])?, Tensor::from_slice(device, [1], &[7])?);
    let refused = |launches: &mut dyn FnMut() -> Result<()>, expect| check(device.record(launches).map(drop), expect);
    refused(
        &mut || kernels::row_sums(&x, 1, &mut y),
        "kernel `kernels::row_sums`: `x` has shape [2], but must have rank 2",
    );
    let mut elsewhere = Tensor::from_slice(&Device::by_name("reference:3")?, [1], &[7])?;
    refused(
        &mut || kernels::evens(&View::from_slice([2], &[1, 2])?, &mut elsewhere),
        "kernel `kernels::evens`: `x` is a borrowed slice, which a plan cannot keep: copy it to a tensor",
    );
    let name = device.name();
    let apart =
        format!("kernel `kernels::reverse`: its tensors are on reference:3, but the plan is recorded on {name}");
    refused(&mut || kernels::reverse(&mut elsewhere), &apart);
    refused(
        &mut || kernels::evens(&x, &mut y).and_then(|()| x.to_vec()).and_then(|_| y.to_vec()).map(drop),
        "cannot read a tensor that the plan writes while it is recorded: a plan holds only launches",
    );
    refused(
        &mut || kernels::evens(&x, &mut y).and_then(|()| x.write(&[3, 4])),
        "cannot write to a tensor that the plan uses while it is recorded: a plan holds only launches",
    );
    refused(
        &mut || kernels::evens(&x, &mut y).and_then(|()| device.record(|| x.write(&[3, 4])).map(drop)),
        "cannot write to a tensor that the plan uses while it is recorded: a plan holds only launches",
    );
    let panicking = || device.record(|| kernels::reverse(&mut x).map(|()| resume_unwind(Box::new(()))));
    assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    let mut plan = device.record(|| kernels::reverse(&mut x))?;
    refused(&mut || plan.run(), "a plan cannot run while another is recorded: make its launches there instead");
    assert_eq!([x.to_vec()?, y.to_vec()?, elsewhere.to_vec()?], [vec![1, 2], vec![7], vec![7]]);
    kernels::evens(&x, &mut y)?;
    assert_eq!(y.to_vec()?, [1], "a failed recording has ended");
    Ok(())
}

fn nesting(device: &Device) -> Result<()> {
    let (mut x, mut inner, mut outer) = (Tensor::<i32>::zeros(device, [1])?, None, None);
    device.preload(|| {
        outer = Some(device.record(|| {
            kernels::count_up(&mut x)?;
            device.preload(|| kernels::count_up(&mut x))?;
            inner = Some(device.record(|| kernels::count_up(&mut x))?);
            kernels::count_up(&mut x)
        })?);
        outer.as_mut().unwrap().run()
    })?;
    assert_eq!(x.to_vec()?, [0]);
    outer.unwrap().run()?;
    assert_eq!(x.to_vec()?, [2]);
    inner.unwrap().run()?;
    assert_eq!(x.to_vec()?, [3]);
    Ok(())
}

/// One thread runs a plan that writes `x`, while this one reads and writes `x` as if it alone had it.
fn threads(device: &Device) -> Result<()> {
    let (length, rounds) = if device.name().starts_with("cpu") { (20_000, 200) } else { (8, 15) };
    let mut x = Tensor::<i32>::zeros(device, [2, length])?;
    let mut sample = Tensor::<i32>::zeros(device, [length / 2])?;
    let mut plan = device.record(|| {
        (0..2).try_for_each(|_| kernels::count_up(&mut x.view_mut().slice(0, ..1)?.flatten()?))?;
        kernels::count_up(&mut x.view_mut().slice(0, 1..)?.flatten()?)?;
        kernels::count_up(&mut x.view_mut().slice(0, 1..)?.flatten()?)
    })?;
    let is_whole = |values: &[i32]| values[0] % 2 == 0 && values.iter().all(|value| *value == values[0]);
    let own = || {
        for _ in 0..rounds {
            assert!(is_whole(&x.to_vec()?), "a read saw half a run");
            kernels::evens(&x.view().slice(0, ..1)?.flatten()?, &mut sample)?;
            assert!(is_whole(&sample.to_vec()?), "a launch saw half a run");
            x.write(&vec![100; 2 * length])?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let own = scope.spawn(own);
        while !own.is_finished() {
            plan.run().unwrap();
        }
        own.join().unwrap()
    })?;
    assert!(is_whole(&x.to_vec()?));
    Ok(())
}

/// Plans and launches that name the same tensors in opposite orders neither deadlock nor lose an update.
fn crossed_plans(device: &Device) -> Result<()> {
    let (length, rounds) = if device.name().starts_with("cpu") { (2000, 300) } else { (4, 10) };
    let [mut a, mut b] = [0; 2].map(|_| Tensor::<i32>::zeros(device, [length]).unwrap());
    let plans = [
        device.record(|| kernels::count_up(&mut a).and_then(|()| kernels::count_up(&mut b)))?,
        device.record(|| kernels::count_up(&mut b).and_then(|()| kernels::count_up(&mut a)))?,
    ];
    thread::scope(|scope| {
        for mut plan in plans {
            scope.spawn(move || (0..rounds).for_each(|_| plan.run().unwrap()));
        }
        for tensor in [&mut a, &mut b] {
            scope.spawn(move || (0..rounds).for_each(|_| kernels::count_up(tensor).unwrap()));
        }
    });
    assert!([a, b].iter().all(|tensor| tensor.to_vec().unwrap() == vec![3 * rounds; length]));
    Ok(())
}
