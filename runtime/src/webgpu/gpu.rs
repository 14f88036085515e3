//! An open adapter, and the one way to use it: under its lock, with every wgpu error turned into an `Err`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pollster::block_on;
use tilekiln_bundle::Feature;
use wgpu::{DeviceType, ErrorFilter, Features};

use super::Cache;
use crate::error::error;
use crate::{Error, Result};

pub(super) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub features: Features,
    pub limits: wgpu::Limits,
    pub info: wgpu::AdapterInfo,
    cache: Mutex<Cache>,
    /// Why the device is of no more use.
    lost: Arc<OnceLock<String>>,
}

impl Gpu {
    /// Opens the best adapter that runs compute shaders, with all that it offers.
    pub fn open() -> Result<Gpu> {
        let backends = wgpu::Instance::enabled_backend_features();
        if backends.is_empty() {
            return Err(error!(Unavailable, "wgpu has no back end for this platform"));
        }
        // The default flags would load the validation layers in a debug build, and slow its kernels.
        let flags = wgpu::InstanceFlags::empty();
        let descriptor = wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
        let mut adapters = block_on(wgpu::Instance::new(descriptor.with_env()).enumerate_adapters(backends));
        adapters.retain(|adapter| {
            adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
        });
        let adapter = adapters.iter().min_by_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        });
        let adapter = adapter.ok_or_else(|| error!(Unavailable, "no WebGPU adapter was found"))?;
        let features =
            adapter.features() & Feature::ALL.iter().copied().map(spelling).fold(Features::empty(), Features::union);
        let (info, limits) = (adapter.get_info(), adapter.limits());
        let (device, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            label: Some("tilekiln"),
            required_features: features,
            required_limits: limits.clone(),
            ..Default::default()
        }))
        .map_err(|cause| error!(Unavailable, "the adapter {} did not open: {cause}", info.name))?;

        let lost = Arc::new(OnceLock::new());
        let (on_loss, on_error) = (Arc::clone(&lost), Arc::clone(&lost));
        device.set_device_lost_callback(move |reason, message| {
            _ = on_loss.set(if message.is_empty() { format!("{reason:?}") } else { message });
        });
        // Every call of ours is in a scope. An error outside them belongs to no call, so no result can be trusted.
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(one_line(&error))));
        Ok(Gpu { device, queue, features, limits, info, cache: Mutex::default(), lost })
    }

    /// wgpu's names for what the device lacks of a feature, if it lacks anything.
    pub fn lack(&self, feature: Feature) -> Option<String> {
        let names: Vec<&str> = spelling(feature).difference(self.features).iter_names().map(|(name, _)| name).collect();
        (!names.is_empty()).then(|| names.join(" with "))
    }

    pub fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// Does `work` while no other thread uses the device.
    pub fn with<T>(&self, work: impl FnOnce(&mut Cache) -> Result<T>) -> Result<T> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        self.check_alive()?;
        self.catching(|| work(&mut cache))
    }

    /// The result of `work`, unless wgpu reported an error meanwhile. Whatever is kept for later is made inside one of
    /// these, so that an invalid object is never kept.
    pub fn catching<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        // wgpu panics when it waits on a lost device.
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map_or("wgpu panicked", String::as_str);
            _ = self.lost.set(one_line(&message));
            self.check_alive().and(Err(error!(Driver, "{message}")))
        });
        // Scopes close innermost first. That puts a lack of memory before the invalid uses that follow from it.
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| block_on(scope.pop())).collect();
        self.check_alive()?;
        match errors.first() {
            None => result,
            Some(wgpu::Error::OutOfMemory { .. }) => Err(error!(OutOfMemory, "{} is out of memory", self.info.name)),
            Some(cause) => Err(error!(Driver, "wgpu: {}", one_line(cause))),
        }
    }

    /// Waits for all that was submitted.
    pub fn wait(&self) -> Result<()> {
        self.check_alive()?;
        self.device.poll(wgpu::PollType::wait_indefinitely()).map(drop).map_err(|cause| error!(Driver, "wgpu: {cause}"))
    }

    /// The error for something that passes one of the adapter's limits.
    pub fn over_limit(&self, what: std::fmt::Arguments<'_>, name: &str, limit: u64) -> Error {
        error!(Unsupported, "{what}, over the adapter's {name} of {limit}")
    }

    fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |why| Err(error!(DeviceLost, "{} is lost: {why}", self.info.name)))
    }
}

fn spelling(feature: Feature) -> Features {
    match feature {
        Feature::Subgroups => Features::SUBGROUP,
        Feature::F16 => Features::SHADER_F16,
        // naga reaches an f64's bits only through a u64.
        Feature::F64 => Features::SHADER_F64 | Features::SHADER_INT64,
        Feature::WideAtomics => Features::SHADER_INT64 | Features::SHADER_INT64_ATOMIC_ALL_OPS,
        Feature::Vnni | Feature::DotProduct => Features::empty(),
    }
}

fn one_line(text: &impl ToString) -> String {
    text.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_lost_device_is_an_error() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let gpu = Gpu::open().unwrap();
    let buffer = gpu.with(|_| gpu.buffer(4, wgpu::BufferUsages::STORAGE)).unwrap();
    gpu.device.destroy();
    let expect = Err(error!(DeviceLost, "{} is lost: Destroyed", gpu.info.name));
    assert_eq!(gpu.with(|_| gpu.wait()), expect);
    assert_eq!(gpu.with(|_| gpu.read(&buffer, 0, 4, |_| {})), expect);
    assert!(gpu.is_lost());
}
