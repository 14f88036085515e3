//! From a name to a device. One name gives one device for as long as anything holds it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use tilekiln_bundle::{Arch, DeviceKind};

use super::{Backend, Device, Shared};
use crate::Result;
use crate::cpu::Cpu;
use crate::error::{alternatives, error};

const VARIABLE: &str = "TILEKILN_DEVICE";

pub(super) fn best() -> Result<Device> {
    if let Some(name) = std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
        return by_name(&name.to_string_lossy()).map_err(|error| error.within(VARIABLE));
    }
    Device::cpu()
}

/// The plain CPU device. It is never closed, because launches on borrowed memory use it without holding it.
pub(super) fn cpu() -> Result<&'static Device> {
    static CPU: OnceLock<Result<Device>> = OnceLock::new();
    CPU.get_or_init(|| Ok(new("cpu".into(), Box::new(Cpu::open(None)?)))).as_ref().map_err(Clone::clone)
}

pub(super) fn by_name(name: &str) -> Result<Device> {
    let (kind, rest) = name.split_once(':').map_or((name, None), |(kind, rest)| (kind, Some(rest)));
    match (kind, rest) {
        ("cpu", None) => Device::cpu(),
        ("cpu", _) => {
            let rung = rung(DeviceKind::Cpu, rest)?;
            shared(name, || Ok(Box::new(Cpu::open(rung)?)))
        }
        ("wgpu" | "cuda" | "reference", _) => Err(error!(Unavailable, "this build has no `{kind}` device")),
        _ => Err(error!(Invalid, "`{name}` is not a device: expected cpu, wgpu, cuda or reference")),
    }
}

fn rung(kind: DeviceKind, name: Option<&str>) -> Result<Option<Arch>> {
    let Some(name) = name else { return Ok(None) };
    let rungs = || Arch::ALL.iter().copied().filter(|arch| arch.device() == kind);
    match rungs().find(|arch| arch.name() == name) {
        None => Err(error!(Invalid, "`{name}` is not a rung of {kind}: expected {}", alternatives(rungs()))),
        found => Ok(found),
    }
}

/// The open device of this name, or else a new one.
fn shared(name: &str, open: impl FnOnce() -> Result<Box<dyn Backend>>) -> Result<Device> {
    static OPEN: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());
    let mut devices = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    devices.retain(|device| device.strong_count() > 0);
    let mut alive = devices.iter().filter_map(Weak::upgrade);
    if let Some(found) = alive.find(|device| device.name == name && !device.backend.is_lost()) {
        return Ok(Device(found));
    }
    let device = new(name.into(), open()?);
    devices.push(Arc::downgrade(&device.0));
    Ok(device)
}

fn new(name: String, backend: Box<dyn Backend>) -> Device {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    Device(Arc::new(Shared { id: NEXT.fetch_add(1, Ordering::Relaxed), name, backend }))
}
