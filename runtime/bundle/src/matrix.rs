//! Everything that bundles hold or lack, as one table. Listing it loads no driver and runs no code.

use std::fmt;

use crate::{Arch, Artifact, Bundle, Instance, Machine, artifact_name};

/// One artifact, or one rung that could not be built.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    /// The kernel's path.
    pub kernel: &'a str,
    /// The instance.
    pub instance: &'a Instance,
    /// The rung, which tells the kind of device too.
    pub arch: Arch,
    /// The artifact's name in messages: `sm_80/main`, or with a body and tile sizes `sm_80/split/main(m=64)`.
    pub name: String,
    /// The artifact, if it was built.
    #[doc(hidden)]
    pub artifact: Option<&'a Artifact>,
    /// Why it cannot run, whatever the arguments, or `None` if it can.
    pub unavailable: Option<String>,
}

impl Bundle {
    /// A row for each instance, rung and variant. Given the devices of a machine, it judges each artifact by those.
    pub fn matrix(&self, devices: Option<&[Machine]>) -> Vec<Row<'_>> {
        let kernels = self.kernels.iter();
        kernels.flat_map(|kernel| kernel.instances.iter().flat_map(|one| one.matrix(&kernel.path, devices))).collect()
    }
}

impl Instance {
    /// Its own rows of [`Bundle::matrix`]. `kernel` is the path of its kernel.
    #[doc(hidden)]
    pub fn matrix<'a>(&'a self, kernel: &'a str, devices: Option<&[Machine]>) -> Vec<Row<'a>> {
        let built = self.artifacts.iter().map(|artifact| Row {
            kernel,
            instance: self,
            arch: artifact.arch,
            name: self.name_of(artifact),
            artifact: Some(artifact),
            unavailable: devices.and_then(|devices| refusal(devices, artifact)),
        });
        let bodies = self.bodies.iter().map(|body| (&*body.functions, &body.absent));
        let absent = [("", &self.absent)].into_iter().chain(bodies).flat_map(|(body, absent)| {
            absent.iter().map(move |(arch, reason)| Row {
                kernel,
                instance: self,
                arch: *arch,
                name: artifact_name(arch.name(), body, "", ""),
                artifact: None,
                unavailable: Some(format!("could not be built: {reason}")),
            })
        });
        let mut rows: Vec<_> = built.chain(absent).collect();
        rows.sort_by_key(|row| Arch::ALL.iter().position(|arch| *arch == row.arch));
        rows
    }
}

/// The first device's reason, if none of the artifact's kind takes it.
fn refusal(devices: &[Machine], artifact: &Artifact) -> Option<String> {
    let kind = artifact.arch.device();
    let suited = devices.iter().filter(|machine| machine.hardware.kind() == kind);
    let obstacles: Vec<_> =
        suited.map(|machine| machine.lacks(artifact.arch).or(machine.obstacle(artifact))).collect::<Option<_>>()?;
    Some(obstacles.first().map_or_else(|| format!("needs a {kind} device"), ToString::to_string))
}

/// `kernels::matmul<T = f32> cuda:sm_80/main is available`.
impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kernel)?;
        if !self.instance.choices.is_empty() {
            write!(f, "<{}>", self.instance.label())?;
        }
        write!(f, " {}:{} {}", self.arch.device(), self.name, self.unavailable.as_deref().unwrap_or("is available"))
    }
}
