//! This machine's devices, whether they open or not.

use tilekiln::Device;
use tilekiln_bundle::{DeviceKind, Machine};

pub struct Opened {
    /// As `TILEKILN_DEVICE` spells it.
    pub name: String,
    pub kind: DeviceKind,
    pub device: tilekiln::Result<Device>,
}

impl Opened {
    fn new(name: String, kind: DeviceKind) -> Opened {
        Opened { device: Device::by_name(&name), name, kind }
    }

    pub fn machine(&self) -> Option<Machine> {
        self.device.as_ref().ok()?.machine().cloned()
    }
}

/// Each kind of device, and each further NVIDIA GPU, in the order in which `Device::best` looks.
pub fn here() -> Vec<Opened> {
    let further = (1..Device::cuda_count()).map(|ordinal| format!("cuda:{ordinal}"));
    let cards = ["cuda".to_owned()].into_iter().chain(further).map(|name| Opened::new(name, DeviceKind::Cuda));
    cards.chain([DeviceKind::Wgpu, DeviceKind::Cpu].map(|kind| Opened::new(kind.to_string(), kind))).collect()
}
