//! Lays out an artifact's temps for one call.

use tilekiln_bundle::{Artifact, Temp};
use tilekiln_ir::TensorId;

use super::Call;
use crate::Result;
use crate::error::error;
use crate::tensor::{Layout, MAX_RANK};

/// Where an artifact's temps lie in one workspace.
#[derive(Default)]
pub(crate) struct Temps {
    pub slots: Vec<Slot>,
    /// The distance of each region from the workspace's start, and the bytes of its largest temp.
    pub regions: Vec<(u64, u64)>,
    /// The size of the workspace.
    pub bytes: u64,
    /// The size of the smallest workspace that the device could not give to a better artifact.
    pub denied: Option<u64>,
}

pub(crate) struct Slot {
    pub id: TensorId,
    pub layout: Layout,
    /// Its place in [`Temps::regions`].
    pub region: usize,
    /// Its distance from the workspace's start.
    pub offset: u64,
    pub zeroed: bool,
}

impl Temps {
    /// What a workspace, and each temp in it, is aligned to.
    pub const ALIGNMENT: usize = Temp::ALIGNMENT as usize;

    pub(super) fn place(&mut self, call: &Call<'_>, artifact: &Artifact) -> Result<()> {
        self.slots.clear();
        self.regions.clear();
        self.bytes = 0;
        for temp in &artifact.temps {
            let mut shape = [0; MAX_RANK];
            for (extent, size) in shape.iter_mut().zip(&temp.shape) {
                *extent = usize::try_from(call.size(size)?.max(0)).unwrap_or(usize::MAX);
            }
            let Some(shape) = shape.get(..temp.shape.len()) else {
                return Err(error!(Invalid, "a temp has {} axes, over the limit of {MAX_RANK}", temp.shape.len()));
            };
            let layout = Layout::dense(temp.dtype, shape).map_err(|error| error.within("a temp"))?;
            let region = temp.region as usize;
            self.regions.resize(self.regions.len().max(region + 1), (0, 0));
            self.regions[region].1 = layout.bytes().max(self.regions[region].1);
            self.slots.push(Slot { id: temp.id, layout, region, offset: 0, zeroed: temp.zeroed });
        }
        for (offset, bytes) in &mut self.regions {
            *offset = self.bytes;
            self.bytes = offset.saturating_add(bytes.next_multiple_of(Temps::ALIGNMENT as u64));
        }
        self.slots.iter_mut().for_each(|slot| slot.offset = self.regions[slot.region].0);
        Ok(())
    }
}
