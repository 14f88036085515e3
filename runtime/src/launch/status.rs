//! What a kernel's status word means.

use tilekiln_bundle::Artifact;

use super::Selected;
use crate::Result;
use crate::error::error;

/// Reads the status of one launch of a plan.
#[derive(Clone)]
pub(crate) struct Reporter {
    kernel: &'static str,
    artifact: &'static Artifact,
}

impl Reporter {
    /// The error that a status other than zero stands for, with the kernel's name.
    #[inline]
    pub fn check(&self, status: u32) -> Result<()> {
        check(self.artifact, status).map_err(|error| error.in_kernel(self.kernel))
    }
}

impl Selected<'_> {
    /// The error that a status other than zero stands for.
    pub fn check_status(&self, status: u32) -> Result<()> {
        check(self.artifact, status)
    }

    pub fn reporter(&self) -> Reporter {
        Reporter { kernel: self.call.instance.kernel, artifact: self.artifact }
    }

    /// Whether some GPU grid takes a status word.
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub fn has_status(&self) -> bool {
        self.artifact.gpu_grids().iter().any(|grid| grid.words.contains(&tilekiln_bundle::Word::Status))
    }
}

#[inline]
fn check(artifact: &Artifact, status: u32) -> Result<()> {
    match status.checked_sub(1).map(|number| artifact.assertions.get(number as usize)) {
        None => Ok(()),
        Some(Some(assertion)) => Err(error!(Assertion, "{assertion}")),
        Some(None) => Err(error!(Bundle, "its code gave the status {status}, which names no assertion")),
    }
}
