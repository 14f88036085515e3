//! The lanes, and how each starts. They come from the list of rungs, so a new rung has its lanes at once.

use std::sync::Mutex;

use tilekiln::Device;
use tilekiln_bundle::{Arch, DeviceKind};
use tilekiln_emulator::Machine;

use super::worker::Worker;
use super::{emulated, run_here, subgroups};
use crate::cases::Case;

/// A rung, with a way to run it.
#[derive(Clone)]
pub struct Lane {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    /// The device with the lane's name.
    Device,
    Emulated(Machine),
    /// A WGSL device whose subgroups have this size. lavapipe fixes that once in a process, so each has its own.
    Subgroups(String, u32),
}

pub enum Started {
    Here(Device),
    Apart(Box<Mutex<Worker>>),
}

impl Lane {
    /// Every lane of any machine.
    pub fn all() -> Vec<Lane> {
        Lane::with_subgroups(&subgroups::SIZES)
    }

    /// The lanes but for the CPU rungs that this processor lacks, for which the emulated lanes stand in.
    ///
    /// With `TILEKILN_SUBGROUPS=any`, each WGSL rung has one lane, at whatever size the adapter has.
    pub fn on_this_machine() -> Vec<Lane> {
        let setting = std::env::var("TILEKILN_SUBGROUPS").unwrap_or_default();
        assert!(["", "any"].contains(&&*setting), "TILEKILN_SUBGROUPS must be `any` or unset");
        let mut lanes = if setting.is_empty() { Lane::all() } else { Lane::with_subgroups(&[]) };
        lanes.retain(|lane| lane.name.strip_prefix("cpu:").is_none_or(is_native));
        lanes
    }

    fn with_subgroups(sizes: &[u32]) -> Vec<Lane> {
        let device = |name: String| Lane { name, kind: Kind::Device };
        let mut lanes = Vec::from(["1", "3", "whole"].map(|cut| device(format!("reference:{cut}"))));
        for arch in Arch::ALL {
            let name = format!("{}:{arch}", arch.device());
            if arch.device() == DeviceKind::Wgpu && !sizes.is_empty() {
                let sized = |&size| Lane { name: format!("{name}@{size}"), kind: Kind::Subgroups(name.clone(), size) };
                lanes.extend(sizes.iter().map(sized));
            } else {
                lanes.push(device(name));
            }
        }
        lanes.extend(Machine::ALL.map(|machine| Lane { name: machine.name().into(), kind: Kind::Emulated(machine) }));
        lanes
    }

    /// The error says why it cannot start.
    pub fn start(&self) -> Result<Started, String> {
        match self.kind {
            Kind::Device => Device::by_name(&self.name).map(Started::Here).map_err(|error| error.to_string()),
            Kind::Emulated(machine) => emulated::open(machine).map(Started::Here),
            Kind::Subgroups(_, size) => {
                let worker = Worker::start(&self.name, subgroups::environment(size))?;
                Ok(Started::Apart(Box::new(Mutex::new(worker))))
            }
        }
    }
}

impl Started {
    pub fn run(&self, name: &str, case: Case) -> Result<(), String> {
        match self {
            Started::Here(device) => run_here(device, case),
            Started::Apart(worker) => worker.lock().expect("a worker does not panic").run(name),
        }
    }
}

/// Whether the processor has a rung. The runtime is not asked, so that a fault in its own test cannot drop a lane.
fn is_native(rung: &str) -> bool {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::is_x86_feature_detected as has;
            let v3 = has!("avx2") && has!("fma") && has!("f16c");
            let v4 = has!("avx512f") && has!("avx512bw") && has!("avx512cd") && has!("avx512dq") && has!("avx512vl");
            rung == "x86-64-v2" || rung == "x86-64-v3" && v3 || rung == "x86-64-v4" && v3 && v4
        }
        _ => { rung == std::env::consts::ARCH }
    }
}
