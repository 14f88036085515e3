//! A call with an artifact: where its tensors lie, and what its words are.

use tilekiln_bundle::{Artifact, Code, Machine, Word};
use tilekiln_ir::TensorId;

use super::{Call, Temps};
use crate::error::error;
use crate::tensor::Layout;
use crate::{Error, Launch, Result};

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

    /// A tensor as an error names it.
    pub fn name(&self, id: TensorId) -> String {
        let tensors = &self.call.instance.tensors;
        tensors.get(id.as_u32() as usize).map_or("a temp".into(), |tensor| format!("`{}`", tensor.data.name))
    }
}
