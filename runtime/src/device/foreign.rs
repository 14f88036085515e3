//! Devices over a caller's handles. Making one cannot fail: one that is of no use says why whenever it is used.

use tilekiln_bundle::{Arch, DeviceKind};

use super::{Backend, Device, Replay, Storage, open};
use crate::launch::{Call, Temps};
use crate::{Error, Launch, Result};

struct Refused(Error);

impl Device {
    /// A new device, which `adopt` makes from the rungs of its kind.
    pub(crate) fn foreign<B: Backend>(kind: DeviceKind, adopt: impl FnOnce(Vec<Arch>) -> Result<B>) -> Device {
        let name = format!("{kind}:foreign");
        let backend: Box<dyn Backend> = match open::rungs(kind, None).and_then(adopt) {
            Ok(backend) => Box::new(backend),
            Err(error) => Box::new(Refused(error.within(format_args!("`Device::from_{kind}`")))),
        };
        open::new(name, backend)
    }
}

impl Backend for Refused {
    fn describe(&self) -> String {
        self.0.to_string()
    }

    fn address_space(&self) -> Result<&dyn Storage> {
        Err(self.0.clone())
    }

    fn allocate(&self, _: u64) -> Result<Box<dyn Storage>> {
        Err(self.0.clone())
    }

    fn launch(&self, _: &Call<'_>, _: &mut Temps) -> Result<Launch> {
        Err(self.0.clone())
    }

    fn plan(&self, _: &[Call<'_>]) -> Result<Option<Box<dyn Replay>>> {
        Err(self.0.clone())
    }

    fn sync(&self) -> Result<()> {
        Err(self.0.clone())
    }
}
