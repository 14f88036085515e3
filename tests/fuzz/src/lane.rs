//! The lanes, and the count of what each has run.

use std::fmt;

use tilekiln_bundle::Arch;
use tilekiln_emulator::Machine;

use crate::{Case, Verdict};

/// A rung, with a way to run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Through the runtime: on this CPU, the simulator's driver, or lavapipe.
    Device(Arch),
    /// A CPU rung that this processor need not have.
    Emulated(Machine),
    /// A WGSL rung's schedule printed as PTX. The simulator sees a missing barrier, which lavapipe hides.
    WgslAsPtx(Arch),
}

impl Lane {
    /// Every lane.
    pub fn all() -> Vec<Lane> {
        let devices = Arch::ALL.iter().rev().filter(|&&arch| arch != Arch::Aarch64).map(|&arch| Lane::Device(arch));
        devices
            .chain(Machine::ALL.map(Lane::Emulated))
            .chain([Arch::WgslCore, Arch::WgslSubgroups].map(Lane::WgslAsPtx))
            .collect()
    }

    /// The lane that prints as `name`.
    pub fn named(name: &str) -> Option<Lane> {
        Lane::all().into_iter().find(|lane| lane.to_string() == name)
    }

    /// Whether the semantics make the case's results exact here.
    pub fn takes(self, case: &Case) -> bool {
        case.portable || self.arch().device() != tilekiln_bundle::DeviceKind::Wgpu
    }

    pub(crate) fn arch(self) -> Arch {
        match self {
            Lane::Device(arch) => arch,
            Lane::Emulated(machine) => machine.arch(),
            Lane::WgslAsPtx(_) => Arch::Sm75,
        }
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Lane::WgslAsPtx(Arch::WgslCore) => f.pad("wgsl-as-ptx"),
            Lane::WgslAsPtx(rung) => f.pad(&format!("{rung}-as-ptx")),
            Lane::Device(Arch::WgslCore) => f.pad("wgsl"),
            Lane::Emulated(Machine::Pairs) => f.pad("x86-64-v4-as-pairs"),
            lane => f.pad(lane.arch().name()),
        }
    }
}

/// How many programs have had each verdict on one lane.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Those that ran, and agreed with the interpreter.
    pub agreed: u64,
    /// Those that passed a documented limit.
    pub refused: u64,
    /// Those that did neither.
    pub failed: u64,
}

impl Tally {
    /// Counts one more.
    pub fn add(&mut self, verdict: &Verdict) {
        match verdict {
            Verdict::Agreed => self.agreed += 1,
            Verdict::Refused(_) => self.refused += 1,
            Verdict::Absent(_) | Verdict::Failed(_) => self.failed += 1,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} agreed, {} refused, {} failed", self.agreed, self.refused, self.failed)
    }
}
