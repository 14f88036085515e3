//! From a name to a device. One name gives one device for as long as anything holds it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use tilekiln_bundle::{Arch, DeviceKind};

use super::{Backend, Device, Shared};
use crate::Result;
use crate::browser::{self, IN_BROWSER};
use crate::cpu::Cpu;
use crate::error::{alternatives, error};

const VARIABLE: &str = "TILEKILN_DEVICE";

/// The devices that were opened by name.
static OPEN: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

pub(super) fn best() -> Result<Device> {
    match named() {
        Some(name) => by_name(&name).map_err(|error| error.within(VARIABLE)),
        None if IN_BROWSER => by_name("wgpu"),
        None => or_cpu(first_cuda().or_else(|| by_name("wgpu").ok())),
    }
}

pub(super) async fn best_async() -> Result<Device> {
    if let Some(name) = named() {
        return by_name_async(&name).await.map_err(|error| error.within(VARIABLE));
    }
    match first_cuda() {
        None if IN_BROWSER => by_name_async("wgpu").await,
        None => or_cpu(by_name_async("wgpu").await.ok()),
        cuda => or_cpu(cuda),
    }
}

fn named() -> Option<String> {
    std::env::var_os(VARIABLE).filter(|name| !name.is_empty()).map(|name| name.to_string_lossy().into_owned())
}

fn first_cuda() -> Option<Device> {
    (0..Device::cuda_count()).find_map(|ordinal| by_name(&format!("cuda:{ordinal}")).ok())
}

/// The GPU, falling back to the CPU, if there is one and it is hardware. Otherwise the CPU.
fn or_cpu(gpu: Option<Device>) -> Result<Device> {
    let gpu = gpu.filter(|gpu| !gpu.backend().is_software());
    gpu.map_or_else(Device::cpu, |gpu| Ok(Device { falls_back: true, ..gpu }))
}

/// The plain CPU device. It is never closed, because launches on borrowed memory use it without holding it.
pub(super) fn cpu() -> Result<&'static Device> {
    static CPU: OnceLock<Result<Device>> = OnceLock::new();
    CPU.get_or_init(|| Ok(new("cpu".into(), Box::new(Cpu::open(&rungs(DeviceKind::Cpu, None)?)?))))
        .as_ref()
        .map_err(Clone::clone)
}

pub(super) fn by_name(name: &str) -> Result<Device> {
    match split(name) {
        ("cpu", None) => Device::cpu(),
        ("cpu", rung) => shared(name, || Cpu::open(&rungs(DeviceKind::Cpu, rung)?)),
        #[cfg(feature = "wgpu")]
        ("wgpu", rung) => shared(name, || {
            browser::check_waiting("opening a device this way", "use `Device::best_async()`")?;
            pollster::block_on(crate::webgpu::WebGpu::open(rungs(DeviceKind::Wgpu, rung)?))
        }),
        #[cfg(all(feature = "cuda", not(target_family = "wasm")))]
        ("cuda", rest) => {
            let numbered = rest.map(split).and_then(|(ordinal, rung)| Some((ordinal.parse().ok()?, rung)));
            let (ordinal, rung) = numbered.unwrap_or((0, rest));
            let parts = [Some("cuda".into()), (ordinal > 0).then(|| format!("{ordinal}")), rung.map(str::to_owned)];
            let name = parts.into_iter().flatten().collect::<Vec<_>>().join(":");
            shared(&name, || crate::cuda::Cuda::open(ordinal, &rungs(DeviceKind::Cuda, rung)?))
        }
        #[cfg(feature = "reference")]
        ("reference", cut) => shared(name, || crate::reference::Reference::open(cut)),
        (kind, _) if IN_BROWSER && kind == "cuda" => Err(browser::no_device(kind)),
        (kind, _) if ["wgpu", "cuda", "reference"].contains(&kind) => {
            Err(error!(Unavailable, "this build has no {kind} device: turn on tilekiln's `{kind}` feature"))
        }
        _ => Err(error!(Invalid, "`{name}` is not a device: expected cpu, wgpu, cuda or reference")),
    }
}

async fn by_name_async(name: &str) -> Result<Device> {
    #[cfg(feature = "wgpu")]
    if let ("wgpu", rung) = split(name) {
        if let Some(device) = find(&OPEN.lock().unwrap_or_else(PoisonError::into_inner), name) {
            return Ok(device);
        }
        // No lock is held across the wait. So two tasks may each open the adapter, and both get the first's device.
        let opened = crate::webgpu::WebGpu::open(rungs(DeviceKind::Wgpu, rung)?).await;
        return shared(name, || opened);
    }
    by_name(name)
}

#[cfg(feature = "reference")]
impl Device {
    /// For tests: a `reference` device whose launches `executor` carries out. This may change in any release.
    #[doc(hidden)]
    pub fn with_executor(name: &str, executor: Box<crate::reference::Executor>) -> Result<Device> {
        let mut reference = crate::reference::Reference::open(None)?;
        reference.executor = Some(executor);
        Ok(new(name.into(), Box::new(reference)))
    }
}

fn split(name: &str) -> (&str, Option<&str>) {
    name.split_once(':').map_or((name, None), |(first, rest)| (first, Some(rest)))
}

/// The rung of this name alone, or without a name all that a kind of device has, best first.
pub(super) fn rungs(kind: DeviceKind, name: Option<&str>) -> Result<Vec<Arch>> {
    let all: Vec<Arch> = Arch::all_of(kind).collect();
    let Some(name) = name else { return Ok(all) };
    match all.iter().find(|arch| arch.name() == name) {
        Some(&arch) => Ok(vec![arch]),
        None => Err(error!(Invalid, "`{name}` is not a rung of {kind}: expected {}", alternatives(all))),
    }
}

/// The open device of this name, or else a new one.
fn shared<B: Backend + 'static>(name: &str, open: impl FnOnce() -> Result<B>) -> Result<Device> {
    let mut devices = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    devices.retain(|device| device.strong_count() > 0);
    if let Some(device) = find(&devices, name) {
        return Ok(device);
    }
    let device = new(name.into(), Box::new(open()?));
    devices.push(Arc::downgrade(&device.shared));
    Ok(device)
}

fn find(devices: &[Weak<Shared>], name: &str) -> Option<Device> {
    let mut alive = devices.iter().filter_map(Weak::upgrade);
    let shared = alive.find(|device| device.name == name && !device.backend.is_lost())?;
    Some(Device { shared, falls_back: false })
}

pub(super) fn new(name: String, backend: Box<dyn Backend>) -> Device {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    Device { shared: Arc::new(Shared { id: NEXT.fetch_add(1, Ordering::Relaxed), name, backend }), falls_back: false }
}
