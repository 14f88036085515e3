//! A parsed module and its kernels.

use std::sync::Arc;

use crate::ParseError;
use crate::program::{Program, Source};

/// A PTX module, decoded and ready to run.
pub struct Module {
    pub(crate) version: (u32, u32),
    pub(crate) target: Target,
    pub(crate) kernels: Vec<Kernel>,
}

/// A module's `.target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The number in the name: 80 for `sm_80`.
    pub capability: u32,
    /// Whether the name ends in `a`, so that the module runs on that capability alone.
    pub exact: bool,
}

/// One `.entry` of a module. Clones are cheap.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) program: Arc<Program>,
    pub(crate) source: Arc<Source>,
}

impl Module {
    /// Decodes every instruction of `text`, whether or not a launch would reach it.
    pub fn parse(text: &str) -> Result<Module, ParseError> {
        crate::syntax::parse(text)
    }

    /// The module's `.version`, as major and minor.
    pub fn version(&self) -> (u32, u32) {
        self.version
    }

    /// The module's `.target`.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The kernels, in the order of the text.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The kernel with this name.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name() == name)
    }
}

impl Kernel {
    /// The name after `.entry`.
    pub fn name(&self) -> &str {
        &self.program.name
    }

    /// The size in bytes of each parameter.
    pub fn parameter_sizes(&self) -> impl ExactSizeIterator<Item = usize> {
        self.program.parameters.iter().map(|range| range.len())
    }

    /// The bytes of the `.shared` variables that the kernel uses, without the dynamic ones.
    pub fn static_shared_bytes(&self) -> usize {
        self.program.shared_bytes
    }

    /// The bytes of `.local` variables in each thread.
    pub fn local_bytes(&self) -> usize {
        self.program.local_bytes
    }

    /// The most threads that a block may have, by `.maxntid` or `.reqntid`.
    pub fn max_threads(&self) -> u32 {
        self.program.max_threads
    }
}
