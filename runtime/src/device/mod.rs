//! Devices: where tensors live and kernels run.

mod backend;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod foreign;
mod open;
mod posed;
mod settings;

use std::ffi::c_void;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

#[cfg(feature = "wgpu")]
pub(crate) use backend::Delivery;
pub(crate) use backend::{Backend, Replay, Storage};
pub(crate) use settings::configured;

use crate::{Launch, Plan, Result, launch};

/// A CPU, a GPU or the reference interpreter.
///
/// This is a handle: clones are one device, and so are the results of opening one name twice. Any number of threads
/// may use it at once.
///
/// # Examples
///
/// ```
/// # use tilekiln::Device;
/// let device = Device::best()?;
/// println!("running on {device}");
/// assert_eq!(Device::cpu()?, Device::by_name("cpu")?);
/// # Ok::<(), tilekiln::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    shared: Arc<Shared>,
    /// Whether this handle is a GPU that [`Device::best`] picked, and no one named.
    falls_back: bool,
}

struct Shared {
    /// Never reused, so a record of a launch can name its device without keeping it open.
    id: u64,
    name: String,
    backend: Box<dyn Backend>,
}

impl Device {
    /// The device that `TILEKILN_DEVICE` names. Without that: CUDA, else a hardware WebGPU adapter, else the CPU.
    ///
    /// If this picks a GPU by itself, a launch on its tensors that the GPU cannot run goes to the CPU, with copies.
    ///
    /// # Errors
    ///
    /// Those of [`Device::by_name`] if `TILEKILN_DEVICE` is set, and otherwise those of [`Device::cpu`]. A GPU that
    /// does not open is passed over.
    pub fn best() -> Result<Device> {
        open::best()
    }

    /// [`Device::best`], for a thread that must not wait for a WebGPU device, as a browser's must not.
    ///
    /// It works under any executor, and gives the same device. In a browser that is WebGPU, even on a software adapter.
    ///
    /// # Errors
    ///
    /// As for [`Device::best`].
    pub async fn best_async() -> Result<Device> {
        open::best_async().await
    }

    /// The CPU, with every rung that it can run.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if `TILEKILN_THREADS`, or another of tilekiln's variables, has a bad
    /// value. [`Unavailable`](crate::ErrorKind::Unavailable) if the processor has no rung.
    pub fn cpu() -> Result<Device> {
        open::cpu().cloned()
    }

    /// The device of this name, as `TILEKILN_DEVICE` spells it.
    ///
    /// The names are `cpu`, `wgpu`, `cuda` and `reference`. A rung may follow, as in `cpu:x86-64-v2` or `cuda:sm_80`,
    /// and the device then runs that rung alone. `cuda:1` and `cuda:1:sm_80` name the second GPU.
    /// `reference:1`, `reference:3` and `reference:whole` fix the interpreter's cut, which otherwise changes each launch.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if that is no device's name.
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if the machine lacks the device or the rung, or the build lacks
    /// its feature.
    ///
    /// # Examples
    ///
    /// ```
    /// # use tilekiln::{Device, ErrorKind};
    /// let device = Device::by_name("cuda").or_else(|_| Device::cpu())?;
    /// assert!(["cuda", "cpu"].contains(&device.name()));
    /// assert_eq!(Device::by_name("abacus").unwrap_err().kind(), ErrorKind::Invalid);
    /// # Ok::<(), tilekiln::Error>(())
    /// ```
    pub fn by_name(name: &str) -> Result<Device> {
        open::by_name(name)
    }

    /// The name that [`Device::by_name`] takes for this device. `Display` adds what hardware it is.
    ///
    /// A device over a caller's handles is `cuda:foreign` or `wgpu:foreign`, which `by_name` does not take.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// Waits until every launch so far has finished.
    ///
    /// # Errors
    ///
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) or [`Driver`](crate::ErrorKind::Driver) if queued work failed. A
    /// device over a caller's handles that cannot work gives the reason.
    pub fn sync(&self) -> Result<()> {
        self.backend().sync()
    }

    /// What the calling thread's latest launch ran, if that was on this device and succeeded.
    ///
    /// # Examples
    ///
    /// See [launching](mod@crate::kernel#launching).
    pub fn last_launch(&self) -> Option<Launch> {
        launch::last(self)
    }

    /// Checks the launches that `launches` makes on this device and loads their code, but runs none of them.
    ///
    /// A GPU's driver otherwise compiles each kernel at its first launch. Launches by other threads run as usual.
    ///
    /// # Errors
    ///
    /// The error that `launches` returns.
    ///
    /// # Examples
    ///
    /// See [launching](mod@crate::kernel#launching).
    pub fn preload(&self, launches: impl FnOnce() -> Result<()>) -> Result<()> {
        launch::preloading(self, launches)
    }

    /// Checks the launches that the calling thread makes in `launches`, runs none, and returns them as a [`Plan`].
    ///
    /// Shapes and scalars are frozen, so pass what changes as a small tensor. Every launch must be on this device's
    /// tensors, not on borrowed memory.
    ///
    /// # Errors
    ///
    /// The error that `launches` returns, or the device's if it cannot prepare the plan. Within `launches`, these are
    /// [`Invalid`](crate::ErrorKind::Invalid): a launch on another device or on borrowed memory, a read of what a
    /// recorded launch writes, a write to what one uses, and running a plan.
    ///
    /// # Examples
    ///
    /// See [launching](mod@crate::kernel#launching).
    pub fn record(&self, launches: impl FnOnce() -> Result<()>) -> Result<Plan> {
        Plan::record(self, launches)
    }

    /// A CUDA device's `CUstream`, on which the GPU kit records its events. This may change in any release.
    #[doc(hidden)]
    pub fn cuda_stream(&self) -> Option<*mut c_void> {
        self.backend().cuda_stream()
    }

    /// A device that selects as `machine` would, but holds no data and only preloads. This may change in any release.
    #[doc(hidden)]
    pub fn posing(machine: tilekiln_bundle::Machine) -> Device {
        open::new("posed".into(), Box::new(posed::Posed(machine)))
    }

    /// All that selection knows of the device, by which `tilekiln_bundle::Bundle::matrix` judges artifacts.
    ///
    /// It is `None` for the interpreter, and for a device over a caller's handles that cannot work.
    pub fn machine(&self) -> Option<&tilekiln_bundle::Machine> {
        self.backend().machine()
    }

    /// The number of NVIDIA GPUs, whether they open or not. This may change in any release.
    #[doc(hidden)]
    pub fn cuda_count() -> u32 {
        cfg_select! {
            all(feature = "cuda", not(target_family = "wasm")) => crate::cuda::count(),
            _ => 0,
        }
    }

    pub(crate) fn falls_back(&self) -> bool {
        self.falls_back
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.shared.backend
    }

    pub(crate) fn id(&self) -> u64 {
        self.shared.id
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} ({})", self.name(), self.backend().describe()))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
