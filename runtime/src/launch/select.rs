//! A call with an artifact: where its temps lie, what its words are, and whether its guards hold.

use tilekiln_bundle::{Artifact, Code, Guard, Machine, Temp, Word};
use tilekiln_ir::{Size, TensorId};

use super::Call;
use crate::error::error;
use crate::tensor::{Layout, MAX_RANK};
use crate::{Error, Launch, Result};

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

/// A call with the artifact that will run it.
pub(crate) struct Selected<'a> {
    pub call: &'a Call<'a>,
    pub artifact: &'static Artifact,
    /// The artifact's position in its instance.
    pub number: usize,
    pub temps: &'a Temps,
}

/// Shows `work` the artifact that each call takes on a machine.
pub(crate) fn select_all<R>(
    calls: &[Call<'_>],
    machine: &Machine,
    work: impl FnOnce(&[Selected<'_>]) -> Result<R>,
) -> Result<R> {
    let mut temps: Vec<Temps> = calls.iter().map(|_| Temps::default()).collect();
    work(&calls.iter().zip(&mut temps).map(|(call, temps)| call.select(machine, temps)).collect::<Result<Vec<_>>>()?)
}

impl Selected<'_> {
    /// A tensor's layout and the address of its first element, with the temps in a workspace at `workspace`.
    pub fn locate(&self, id: TensorId, workspace: u64) -> (&Layout, u64) {
        if let Some(operand) = self.call.operand(id) {
            return (operand.layout, operand.address());
        }
        let slot = self.temps.slots.iter().find(|slot| slot.id == id).expect("an artifact lists the temps it uses");
        (&slot.layout, workspace + slot.offset)
    }

    /// The value of a word that means the same on every device.
    pub fn word(&self, word: &Word, workspace: u64) -> Result<u64> {
        Ok(match *word {
            Word::Address(id) => self.locate(id, workspace).1,
            Word::Stride(id, axis) => self.locate(id, workspace).0.strides()[usize::from(axis)],
            Word::Size(ref size) => self.call.size(size)? as u64,
            Word::Scalar(id) => self.call.scalar(id).bits,
            _ => return Err(error!(Bundle, "{} code cannot take the argument {word:?}", self.artifact.arch)),
        })
    }

    pub fn record(&self) -> Launch {
        let (instance, artifact) = (self.call.instance, self.artifact);
        Launch {
            kernel: instance.kernel,
            instance: &instance.label,
            arch: artifact.arch.name(),
            variant: &artifact.variant,
            body: instance.data.body_of(artifact).map_or("", |body| &body.functions),
            tiles: &artifact.origin.tiles,
            revision: artifact.origin.revision,
            grids: match &artifact.code {
                Code::Cpu(grids) => grids.len(),
                Code::Wgsl(grids) | Code::Ptx { grids, .. } => grids.len(),
            },
            temp_bytes: self.temps.regions.iter().map(|(_, bytes)| bytes).sum(),
        }
    }

    /// The error for an artifact whose code is of another kind than its rung.
    pub fn wrong_code(&self) -> Error {
        error!(Bundle, "its {} artifact holds code for another kind of device", self.artifact.arch)
    }

    pub(super) fn broken_guard(&self) -> Option<&'static Guard> {
        self.artifact.guards.iter().find(|guard| !self.holds(guard))
    }

    fn holds(&self, guard: &Guard) -> bool {
        match *guard {
            Guard::AtMost(ref size, most) => size.eval(self.call.dims).is_some_and(|value| value <= most),
            Guard::MultipleOf(ref size, factor) => {
                size.eval(self.call.dims).and_then(|value| value.checked_rem(factor)) == Some(0)
            }
            Guard::UnitStride(id, axis) => {
                let layout = self.locate(id, 0).0;
                layout.strides()[usize::from(axis)] == 1 || layout.count() == 0
            }
            Guard::Aligned(id, bytes) => {
                let (layout, address) = self.locate(id, 0);
                let mut steps = layout.shape().iter().zip(layout.strides()).rev().skip(1);
                address.is_multiple_of(bytes.into())
                    && steps.all(|(&extent, stride)| {
                        extent <= 1 || (stride * layout.element_bytes()).is_multiple_of(bytes.into())
                    })
            }
            Guard::Near(id) => self.locate(id, 0).0.reach_bytes() <= 1 << 31,
            Guard::Mappable(id) => self.locate(id, 0).0.count() > 0,
            // A device names a feature that it lacks as an obstacle.
            Guard::Feature(_) => true,
        }
    }

    /// What a broken guard needs, and what it got.
    pub(super) fn explain(&self, guard: &Guard) -> String {
        let interface = &self.call.instance.data.interface;
        let value = |size: &Size| size.eval(self.call.dims).map_or("undefined".into(), |value| value.to_string());
        let layout = |id| self.locate(id, 0).0;
        match *guard {
            Guard::AtMost(ref size, most) => {
                format!("needs {} to be at most {most}, not {}", interface.spell(size), value(size))
            }
            Guard::MultipleOf(ref size, factor) => {
                format!("needs {} to be a multiple of {factor}, not {}", interface.spell(size), value(size))
            }
            Guard::UnitStride(id, axis) => {
                let stride = layout(id).strides()[usize::from(axis)];
                format!("needs axis {axis} of {} to have a stride of 1, not {stride}", self.name(id))
            }
            Guard::Aligned(id, bytes) => format!("needs the rows of {} to be aligned to {bytes} bytes", self.name(id)),
            Guard::Near(id) => {
                format!("needs {} to lie within 2^31 bytes, not {}", self.name(id), layout(id).reach_bytes())
            }
            Guard::Mappable(id) => format!("needs {} to have elements", self.name(id)),
            Guard::Feature(feature) => format!("needs the feature {feature:?}"),
        }
    }

    /// A tensor as an error names it.
    pub fn name(&self, id: TensorId) -> String {
        let tensors = &self.call.instance.tensors;
        tensors.get(id.as_u32() as usize).map_or("a temp".into(), |tensor| format!("`{}`", tensor.data.name))
    }
}
