//! An open adapter, and the way to use it: under its lock, with every wgpu error turned into an `Err`.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pollster::block_on;
use tilekiln_bundle::Feature;
use wgpu::{ErrorFilter, ErrorScopeGuard, Features};

use super::Cache;
#[cfg(target_family = "wasm")]
use super::navigator::{adapter, usable};
use crate::browser::IN_BROWSER;
use crate::error::error;
use crate::{Error, Result};

pub(super) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub features: Features,
    pub limits: wgpu::Limits,
    pub info: wgpu::AdapterInfo,
    /// Whether it is a caller's, whose callbacks are not ours to set, and whose buffers may each hold several tensors.
    pub foreign: bool,
    cache: Mutex<Cache>,
    /// Why the device is of no more use.
    pub lost: Arc<OnceLock<String>>,
    #[cfg(target_family = "wasm")]
    pub answers: super::deferred::Answers,
}

impl Gpu {
    /// Opens the best adapter, with all that it offers.
    pub async fn open() -> Result<Gpu> {
        let adapter = adapter().await?;
        let features =
            adapter.features() & Feature::ALL.iter().copied().map(spelling).fold(Features::empty(), Features::union);
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("tilekiln"),
            required_features: features,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = (adapter.request_device(&descriptor).await)
            .map_err(|cause| error!(Unavailable, "the adapter {} did not open: {cause}", adapter.get_info().name))?;

        let gpu = Gpu::new(device, queue, false);
        let (on_loss, on_error) = (Arc::clone(&gpu.lost), Arc::clone(&gpu.lost));
        gpu.device.set_device_lost_callback(move |reason, message| {
            _ = on_loss.set(if message.is_empty() { format!("{reason:?}") } else { message });
        });
        // Every call of ours is in a scope. An error outside them belongs to no call, so no result can be trusted.
        gpu.device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(one_line(&error))));
        Ok(gpu)
    }

    pub fn new(device: wgpu::Device, queue: wgpu::Queue, foreign: bool) -> Gpu {
        let (features, limits, mut info) = (device.features(), device.limits(), device.adapter_info());
        #[cfg(target_family = "wasm")]
        let features = usable(features);
        // A browser may keep the name to itself.
        if info.name.is_empty() {
            info.name = "an unnamed adapter".into();
        }
        Gpu {
            device,
            queue,
            features,
            limits,
            info,
            foreign,
            cache: Mutex::default(),
            lost: Arc::default(),
            #[cfg(target_family = "wasm")]
            answers: Default::default(),
        }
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
        cfg_select! {
            target_family = "wasm" => self.on_trust(|| work(&mut cache)),
            _ => self.catching(|| work(&mut cache)),
        }
    }

    /// The result of `work`, unless wgpu reported an error meanwhile. Whatever is kept for later is made inside one of
    /// these, so that an invalid object is never kept. A browser gives its verdict later, on all of [`Gpu::with`].
    pub fn catching<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if IN_BROWSER { work() } else { block_on(self.caught(work)) }
    }

    /// [`Gpu::catching`], for a thread that must not wait. `work` is done at once.
    pub fn caught<T, W: FnOnce() -> Result<T>>(&self, work: W) -> impl Future<Output = Result<T>> + use<'_, T, W> {
        let scopes = self.watch();
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(self.lose(&*panic)));
        let verdict = verdict(scopes);
        async move {
            let verdict = verdict.await;
            self.check_alive()?;
            match verdict {
                None => result,
                Some(wgpu::Error::OutOfMemory { .. }) => {
                    Err(error!(OutOfMemory, "{} is out of memory", self.info.name))
                }
                Some(cause) => Err(error!(Driver, "wgpu: {}", one_line(&cause))),
            }
        }
    }

    /// Starts to watch for wgpu's errors, until [`verdict`].
    pub fn watch(&self) -> [ErrorScopeGuard; 3] {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        filters.map(|filter| self.device.push_error_scope(filter))
    }

    /// Gives the device up after a panic of wgpu's, which is how that answers a wait on a lost device.
    pub fn lose(&self, panic: &(dyn Any + Send)) -> Error {
        let message = panic.downcast_ref::<String>().map_or("wgpu panicked", String::as_str);
        self.loss(self.lost.get_or_init(|| one_line(&message)))
    }

    /// The error for a device that is lost.
    pub fn loss(&self, why: &str) -> Error {
        error!(DeviceLost, "{} is lost: {why}", self.info.name)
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

    pub fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |why| Err(self.loss(why)))
    }
}

/// Ends [`Gpu::watch`] at once. The future gives the first error.
pub(super) fn verdict([outer, middle, inner]: [ErrorScopeGuard; 3]) -> impl Future<Output = Option<wgpu::Error>> {
    // Scopes close innermost first. That puts a lack of memory before the invalid uses that follow from it.
    let (inner, middle, outer) = (inner.pop(), middle.pop(), outer.pop());
    async move { inner.await.or(middle.await).or(outer.await) }
}

/// The best adapter that runs compute shaders.
#[cfg(not(target_family = "wasm"))]
async fn adapter() -> Result<wgpu::Adapter> {
    let backends = wgpu::Instance::enabled_backend_features();
    if backends.is_empty() {
        return Err(error!(Unavailable, "wgpu has no back end for this platform"));
    }
    // The default flags would load the validation layers in a debug build, and slow its kernels.
    let flags = wgpu::InstanceFlags::empty();
    let descriptor = wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    let mut adapters = wgpu::Instance::new(descriptor.with_env()).enumerate_adapters(backends).await;
    adapters
        .retain(|adapter| adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS));
    let adapter = adapters.into_iter().min_by_key(|adapter| match adapter.get_info().device_type {
        wgpu::DeviceType::DiscreteGpu => 0,
        wgpu::DeviceType::IntegratedGpu => 1,
        wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
        wgpu::DeviceType::Cpu => 3,
    });
    adapter.ok_or_else(|| error!(Unavailable, "no WebGPU adapter was found"))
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

pub(super) fn one_line(text: &impl ToString) -> String {
    text.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_lost_device_is_an_error() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let gpu = block_on(Gpu::open()).unwrap();
    let buffer = gpu.with(|_| gpu.buffer(4, wgpu::BufferUsages::STORAGE)).unwrap();
    gpu.device.destroy();
    let expect = Err(error!(DeviceLost, "{} is lost: Destroyed", gpu.info.name));
    assert_eq!(gpu.with(|_| gpu.wait()), expect);
    assert_eq!(gpu.with(|_| gpu.read(&buffer, 0, 4, |_| {})), expect);
    assert!(gpu.is_lost());
}
