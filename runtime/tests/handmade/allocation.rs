//! A launch allocates nothing once its thread has made one like it, and nor does a plan's run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tilekiln::__private::Arg;
use tilekiln::{Device, Tensor, View, ViewMut};

use crate::cpu::through_a_temp;

struct Counting;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    /// The bytes that the thread has allocated, less those that it has freed.
    pub static HELD: Cell<i64> = const { Cell::new(0) };
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HELD.set(HELD.get() + layout.size() as i64);
        // SAFETY: the contract is the caller's own.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as i64);
        // SAFETY: the contract is the caller's own.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Calls `launch` eleven times.
#[track_caller]
pub fn check(mut launch: impl FnMut()) {
    launch();
    let before = ALLOCATIONS.get();
    (0..10).for_each(|_| launch());
    assert_eq!(ALLOCATIONS.get() - before, 0);
    drop(std::hint::black_box(Box::new(0)));
    assert_eq!(ALLOCATIONS.get() - before, 1, "the counter is not counting");
}

#[test]
fn on_tensors_alone_or_on_the_pool() {
    let (device, kernel) = (Device::cpu().unwrap(), through_a_temp());
    for length in [4, 100_000] {
        let x = Tensor::from_slice(&device, [length], &vec![1; length]).unwrap();
        let mut y = Tensor::<i32>::zeros(&device, [length]).unwrap();
        check(|| {
            kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]).unwrap();
            assert_eq!(device.last_launch().unwrap().grids, 2);
        });
        assert_eq!(y.to_vec().unwrap(), vec![11; length]);

        let mut plan = device.record(|| kernel.launch(&[Arg::read(&x), Arg::write(&mut y)])).unwrap();
        check(|| {
            plan.run().unwrap();
            kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]).unwrap();
        });
        assert_eq!(y.to_vec().unwrap(), vec![33; length]);
    }
}

#[test]
fn on_views_made_for_the_launch() {
    let (kernel, mut out) = (through_a_temp(), [0; 6]);
    check(|| {
        let x = View::from_slice([1], &[2]).unwrap().broadcast([3]).unwrap();
        let mut y = ViewMut::from_slice([3, 2], &mut out).unwrap().slice(1, 1..).unwrap().flatten().unwrap();
        kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]).unwrap();
    });
    assert_eq!(out, [0, 22, 0, 22, 0, 22]);
}
