//! The three measurements: a kernel's time, the cost of a launch, and peak memory.

use std::alloc::System;
use std::fs;
use std::time::{Duration, Instant};

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tilekiln::{Device, Tensor};

use crate::cases::{Case, Loaded};
use crate::{Fallible, kernels};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// The times of single runs in milliseconds, sorted. The method is that of `harness/worker.py`.
pub fn times(case: &mut Loaded, duration: Duration) -> Fallible<Vec<f64>> {
    const WARM_UPS: usize = 2;
    const LEAST_RUNS: usize = 5;
    for _ in 0..WARM_UPS {
        case.run()?;
    }
    let mut times = Vec::new();
    let began = Instant::now();
    while times.len() < LEAST_RUNS || began.elapsed() < duration {
        let start = Instant::now();
        case.run()?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    Ok(times)
}

/// The cost of launching a kernel that has next to nothing to do.
pub struct LaunchCost {
    pub best_ns: f64,
    pub median_ns: f64,
    pub launches: usize,
    /// On any thread, over all the launches.
    pub allocations: usize,
}

/// Launches a softmax of 2 by 3 elements, in batches so that the clock's own cost does not count. Gives the cost of a
/// plain launch, and that of a node of a plan in which each node has an output of its own.
pub fn launch(device: &Device, duration: Duration) -> Fallible<[LaunchCost; 2]> {
    let x = Tensor::from_slice(device, [2, 3], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    let mut y = Tensor::<f32>::zeros(device, [2, 3])?;
    let plain = batches(device, duration, || (0..BATCH).try_for_each(|_| kernels::softmax(&x, &mut y)))?;
    let node = |_| kernels::softmax(&x, &mut Tensor::<f32>::zeros(device, [2, 3])?);
    let mut plan = device.record(|| (0..BATCH).try_for_each(node))?;
    Ok([plain, batches(device, duration, || plan.run())?])
}

const BATCH: usize = 1000;

fn batches(
    device: &Device,
    duration: Duration,
    mut batch: impl FnMut() -> tilekiln::Result<()>,
) -> Fallible<LaunchCost> {
    // The first launch reads the bundle and loads the code.
    batch()?;
    device.sync()?;
    let (mut times, mut allocations) = (Vec::new(), 0);
    let began = Instant::now();
    while times.is_empty() || began.elapsed() < duration {
        let (region, start) = (Region::new(ALLOCATOR), Instant::now());
        batch()?;
        device.sync()?;
        let (elapsed, change) = (start.elapsed(), region.change());
        allocations += change.allocations + change.reallocations;
        times.push(elapsed.as_secs_f64() * 1e9 / BATCH as f64);
    }
    times.sort_by(f64::total_cmp);
    Ok(LaunchCost { best_ns: times[0], median_ns: times[times.len() / 2], launches: times.len() * BATCH, allocations })
}

/// How far the resident set grows, beyond the tensors, from before the device opens until the case has run. That
/// counts the pool's stacks, scratch, workspace, the bundle and code pages. No device may have been opened before.
pub fn memory(case: Case) -> Fallible<usize> {
    let inputs = case.workload.seeded_inputs();
    let before = status_bytes("VmRSS:")?;
    let mut loaded = case.load(&Device::best()?, &inputs)?;
    // Loading holds a second copy of a tensor for a moment, so the peak is counted afresh from here.
    fs::write("/proc/self/clear_refs", "5").map_err(|error| format!("cannot reset the peak resident set: {error}"))?;
    times(&mut loaded, Duration::ZERO)?;
    Ok(status_bytes("VmHWM:")?.saturating_sub(before + case.workload.bytes()))
}

fn status_bytes(key: &str) -> Fallible<usize> {
    let status = fs::read_to_string("/proc/self/status").map_err(|error| format!("/proc/self/status: {error}"))?;
    let field = status.lines().find_map(|line| line.strip_prefix(key)?.trim().strip_suffix(" kB")?.parse().ok());
    let kibibytes: usize = field.ok_or_else(|| format!("/proc/self/status has no {key}"))?;
    Ok(kibibytes * 1024)
}
