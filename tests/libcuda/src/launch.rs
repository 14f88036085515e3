//! Launching a kernel within the device's limits.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::Ordering;

use cudarc::driver::sys::CUresult::{self, *};
use tilekiln_ptx_sim::{Counters, FaultKind, Launch, Profile};

use crate::driver::{Context, Function, Handle, driver};
use crate::settings::{MOST_BLOCKS, MOST_THREADS};
use crate::{Status, refuse};

entry_points! {
    fn cuLaunchKernel(
        function: Handle,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared: u32,
        stream: Handle,
        parameters: *const *const u8,
        extra: usize,
    ) {
        let (context, sizes) = (Context::current_with(stream)?, [[grid_x, grid_y, grid_z], [block_x, block_y, block_z]]);
        // SAFETY: the caller gives a pointer to each parameter's value.
        unsafe { Prepared::new(&context, function, sizes, shared, parameters, extra) }?.run(&context)
    }
}

/// A launch within the limits, with a copy of its arguments.
pub struct Prepared {
    function: Handle,
    launch: Launch,
    arguments: Vec<Vec<u8>>,
}

impl Prepared {
    /// # Safety
    ///
    /// `parameters` is null, or leads to a pointer to the value of each of the function's parameters.
    pub unsafe fn new(
        context: &Context,
        function: Handle,
        [grid, block]: [[u32; 3]; 2],
        shared: u32,
        parameters: *const *const u8,
        extra: usize,
    ) -> Status<Prepared> {
        if extra != 0 {
            return Err(refuse(CUDA_ERROR_NOT_SUPPORTED, "parameters in `extra` are not simulated"));
        }
        let launch = Launch::new(grid, block);
        let step_limit = driver()?.settings.step_limit.unwrap_or(launch.step_limit);
        let launch = Launch { dynamic_shared_bytes: shared as usize, step_limit, ..launch };
        let state = context.state()?;
        let loaded = state.functions.get(&function).ok_or_else(foreign)?;
        check_limits(loaded, &launch).map_err(|reason| refuse(CUDA_ERROR_INVALID_VALUE, reason))?;
        let argument = |(index, size)| {
            // SAFETY: the caller vouches for the list and the values, and neither pointer is used if it is null.
            unsafe {
                let value = (!parameters.is_null()).then(|| *parameters.add(index)).filter(|value| !value.is_null());
                value.map(|value| std::slice::from_raw_parts(value, size).to_vec()).ok_or(CUDA_ERROR_INVALID_VALUE)
            }
        };
        let arguments = loaded.kernel.parameter_sizes().enumerate().map(argument).collect::<Status<_>>()?;
        Ok(Prepared { function, launch, arguments })
    }

    pub fn run(&self, context: &Context) -> Status {
        let (driver, state) = (driver()?, &mut *context.state()?);
        let function = state.functions.get(&self.function).ok_or_else(foreign)?;
        if Some(driver.launches.fetch_add(1, Ordering::Relaxed) + 1) == driver.settings.losing_launch {
            context.card.lost.get_or_init(|| ());
            return Ok(());
        }
        let arguments: Vec<&[u8]> = self.arguments.iter().map(Vec::as_slice).collect();
        match (state.device.launch(&function.kernel, &self.launch, &arguments), &driver.settings.profile) {
            (Ok(_), None) => {}
            (Ok(profile), Some(path)) => append(path, function.kernel.name(), &profile).map_err(|error| {
                refuse(CUDA_ERROR_OPERATING_SYSTEM, format!("cannot write the profile to {}: {error}", path.display()))
            })?,
            (Err(fault), _) if fault.kind == FaultKind::InvalidLaunch => {
                return Err(refuse(CUDA_ERROR_INVALID_VALUE, fault));
            }
            (Err(fault), _) => state.failure = Some(refuse(CUDA_ERROR_LAUNCH_FAILED, fault)),
        }
        Ok(())
    }
}

fn foreign() -> CUresult {
    refuse(CUDA_ERROR_INVALID_HANDLE, "the function is not loaded in the current context")
}

fn check_limits(function: &Function, launch: &Launch) -> Result<(), String> {
    let within = |sizes: [u32; 3], most: [u32; 3]| sizes.iter().zip(most).all(|(size, most)| (1..=most).contains(size));
    let (shared, allowed) = (launch.dynamic_shared_bytes, function.most_dynamic_shared);
    if !within(launch.grid, MOST_BLOCKS) {
        Err(format!("the grid {:?} is empty or exceeds {MOST_BLOCKS:?}", launch.grid))
    } else if !within(launch.block, MOST_THREADS) {
        Err(format!("the block {:?} is empty or exceeds {MOST_THREADS:?}", launch.block))
    } else if shared > allowed {
        Err(format!("`{}` may have {allowed} bytes of dynamic shared memory, not {shared}", function.kernel.name()))
    } else {
        Ok(())
    }
}

/// Adds one line of JSON, in one write so that processes can share the file. A kernel's name needs no escapes.
fn append(path: &Path, kernel: &str, profile: &Profile) -> std::io::Result<()> {
    let fields = |counters: Counters| {
        let Counters { instructions, global_load_sectors, global_store_sectors, bank_conflicts, barriers, .. } =
            counters;
        format!(
            "\"instructions\":{instructions},\"global_load_sectors\":{global_load_sectors},\
             \"global_store_sectors\":{global_store_sectors},\"bank_conflicts\":{bank_conflicts},\"barriers\":{barriers}"
        )
    };
    let lines: Vec<_> =
        profile.lines().map(|(line, counters)| format!("{{\"line\":{line},{}}}", fields(counters))).collect();
    let record = format!("{{\"kernel\":\"{kernel}\",{},\"lines\":[{}]}}\n", fields(profile.total()), lines.join(","));
    std::fs::OpenOptions::new().create(true).append(true).open(path)?.write_all(record.as_bytes())
}
