//! A device that is only a description. It selects as the real one would, but holds no data and runs nothing.

use std::mem::MaybeUninit;

use tilekiln_bundle::Machine;

use super::{Backend, Storage};
use crate::error::error;
use crate::launch::{Call, Temps};
use crate::{Launch, Result};

pub(super) struct Posed(pub Machine);

struct Nothing;

impl Backend for Posed {
    fn describe(&self) -> String {
        format!("a description of a {} device", self.0.hardware.kind())
    }

    fn machine(&self) -> Option<&Machine> {
        Some(&self.0)
    }

    fn allocate(&self, _: u64) -> Result<Box<dyn Storage>> {
        Ok(Box::new(Nothing))
    }

    fn launch(&self, call: &Call<'_>, temps: &mut Temps) -> Result<Launch> {
        if !call.preload {
            return Err(error!(Unavailable, "a posed device runs nothing: it can only preload"));
        }
        Ok(call.select(&self.0, temps)?.record())
    }
}

impl Storage for Nothing {
    fn address(&self) -> Option<u64> {
        None
    }

    unsafe fn upload(&self, _: u64, _: &[u8]) -> Result<()> {
        Err(error!(Unavailable, "a posed device holds no data"))
    }

    unsafe fn download(&self, _: u64, _: &mut [MaybeUninit<u8>]) -> Result<()> {
        Err(error!(Unavailable, "a posed device holds no data"))
    }
}
