//! Makes one artifact launchable. GPU code is the bundle's own text. CPU code is compiled again from the bundle's IR.

use anyhow::{Context, Error, Result};
use tilekiln::Device;
use tilekiln_bundle::{Arch, Artifact, DeviceKind, Instance, Origin};
use tilekiln_ir::Interface;
use tilekiln_load::{Arg, Library, Program};

use super::{Case, quietly};
use crate::arrays::Array;
use crate::rebuild::{Compiled, Form};
use crate::source::Found;

/// One artifact, alone in its instance, so that a launch either runs it or is refused.
pub struct Loaded {
    /// As messages name it.
    pub name: String,
    pub artifact: Artifact,
    /// With all that its body and fusion need of the dimensions.
    pub interface: Interface,
    pub program: Program,
}

/// One form of an instance on one rung, with its code in this process.
pub struct Loader<'a> {
    found: Found<'a>,
    interface: Interface,
    artifacts: Vec<Artifact>,
    library: Option<Library>,
}

impl<'a> Loader<'a> {
    /// A form that the bundle has. This warns if compiling it gives other code than the bundle's.
    pub fn stored(found: Found<'a>, form: &Form, arch: Arch) -> Result<Loader<'a>> {
        if arch.device() == DeviceKind::Cpu {
            return Loader::link(found, form, &form.rebuild(found, arch)?);
        }
        let artifacts = form.stored(found, arch).cloned().collect();
        Ok(Loader { found, interface: form.fused(found)?.0.interface, artifacts, library: None })
    }

    /// Any form, as this command compiles it.
    pub fn fresh(found: Found<'a>, form: &Form, arch: Arch) -> Result<(Loader<'a>, Compiled)> {
        let compiled = form.compile(found, arch)?;
        Ok((Loader::link(found, form, &compiled)?, compiled))
    }

    fn link(found: Found<'a>, form: &Form, compiled: &Compiled) -> Result<Loader<'a>> {
        // SAFETY: this process has just compiled the object, from IR that passed the verifier and the rules.
        let library = (!compiled.object.is_empty()).then(|| unsafe { Library::link(&compiled.object) });
        let library = library.transpose().map_err(Error::msg)?;
        Ok(Loader { found, interface: form.fused(found)?.0.interface, artifacts: compiled.artifacts.clone(), library })
    }

    pub fn variants(&self) -> impl Iterator<Item = &str> {
        self.artifacts.iter().map(|artifact| &*artifact.variant)
    }

    pub fn load(&self, variant: &str) -> Result<Loaded> {
        let artifact = self.artifacts.iter().find(|artifact| artifact.variant == variant);
        let artifact = artifact.with_context(|| format!("this version of tilekiln makes no variant `{variant}`"))?;
        let origin = Origin { revision: artifact.origin.revision, ..Origin::default() };
        let (artifacts, interface) = (vec![Artifact { origin, ..artifact.clone() }], self.interface.clone());
        let instance = Instance { interface: interface.clone(), artifacts, ..Instance::default() };
        // SAFETY: a CPU artifact was compiled with the library, and the interface comes from the same IR.
        let program = unsafe { Program::new(&self.found.kernel.path, instance, self.library) }.map_err(Error::msg)?;
        Ok(Loaded { name: self.found.instance.name_of(artifact), artifact: artifact.clone(), interface, program })
    }
}

impl Loaded {
    /// What a launch with these arguments takes from the bundle.
    pub fn selected(found: Found<'_>, device: &Device, args: &[Arg<'_>]) -> Result<Loaded> {
        let artifact = select(found, found.instance, device, args)?;
        Loader::stored(found, &Form::of(artifact), artifact.arch)?.load(&artifact.variant)
    }

    /// Launches on a copy of a case, and gives the outputs.
    pub fn run(&self, device: &Device, case: &Case) -> Result<Vec<(String, Array)>> {
        let mut resident = case.upload(device)?;
        quietly(|| self.program.launch(&resident.args()))?;
        resident.outputs()
    }
}

/// The artifact that the runtime picks from `instance`, which is that of `found` or a part of it.
pub fn select<'a>(found: Found<'_>, instance: &'a Instance, device: &Device, args: &[Arg<'_>]) -> Result<&'a Artifact> {
    let name = Program::explain(&found.kernel.path, instance, device, args)?.launch.artifact();
    let artifact = instance.artifacts.iter().find(|artifact| instance.name_of(artifact) == name);
    artifact.with_context(|| format!("the {} device runs no artifact: name cpu, wgpu or cuda", device.name()))
}
