//! The kinds of device, the rungs of each, and their optional features.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A kind of device that runs compiled code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor.
    Cpu,
    /// A WebGPU adapter.
    Wgpu,
    /// An NVIDIA GPU.
    Cuda,
}

/// A rung: what a device must offer to run an artifact. Bundles store the variant's number, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Arch {
    /// SSE4.2.
    X86V2,
    /// AVX2, FMA and F16C.
    X86V3,
    /// AVX-512 F, BW, CD, DQ and VL.
    X86V4,
    /// NEON.
    Aarch64,
    /// Core WebGPU, within its default limits.
    WgslCore,
    /// Compute capability 7.5.
    Sm75,
    /// Compute capability 8.0.
    Sm80,
    /// WebGPU with subgroups of any size.
    WgslSubgroups,
    /// Compute capability 9.0 and no other, with wgmma and the tensor memory accelerator.
    Sm90a,
}

/// What a device of some rung may lack. Bundles store the variant's number, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Feature {
    /// Subgroup operations, and the built-in values that number subgroups.
    Subgroups,
    /// The type `f16`.
    F16,
    /// The type `f64`, which wgpu has and browsers do not.
    F64,
    /// Atomics of 64 bits, which wgpu has and browsers do not.
    WideAtomics,
    /// AVX-512 VNNI, for dots of bytes.
    Vnni,
    /// The dot product instructions of aarch64, for the same.
    DotProduct,
}

impl Feature {
    /// Every feature.
    pub const ALL: &[Feature] =
        &[Feature::Subgroups, Feature::F16, Feature::F64, Feature::WideAtomics, Feature::Vnni, Feature::DotProduct];
}

impl Arch {
    /// Every rung. Those of one kind of device are in order of preference.
    pub const ALL: &[Arch] = &[
        Arch::X86V4,
        Arch::X86V3,
        Arch::X86V2,
        Arch::Aarch64,
        Arch::WgslSubgroups,
        Arch::WgslCore,
        Arch::Sm90a,
        Arch::Sm80,
        Arch::Sm75,
    ];

    /// Its name, as in `TILEKILN_DEVICE=cpu:x86-64-v2`.
    pub fn name(self) -> &'static str {
        match self {
            Arch::X86V2 => "x86-64-v2",
            Arch::X86V3 => "x86-64-v3",
            Arch::X86V4 => "x86-64-v4",
            Arch::Aarch64 => "aarch64",
            Arch::WgslCore => "core",
            Arch::WgslSubgroups => "subgroups",
            Arch::Sm75 => "sm_75",
            Arch::Sm80 => "sm_80",
            Arch::Sm90a => "sm_90a",
        }
    }

    /// Its name after its device's, as `TILEKILN_DEVICE` and a tuning file spell it: `cuda:sm_80`.
    #[doc(hidden)]
    pub fn target(self) -> String {
        format!("{}:{self}", self.device())
    }

    /// The rungs of one kind of device, best first.
    #[doc(hidden)]
    pub fn all_of(kind: DeviceKind) -> impl Iterator<Item = Arch> {
        Arch::ALL.iter().copied().filter(move |arch| arch.device() == kind)
    }

    /// The kind of device that runs it.
    pub fn device(self) -> DeviceKind {
        match self {
            Arch::X86V2 | Arch::X86V3 | Arch::X86V4 | Arch::Aarch64 => DeviceKind::Cpu,
            Arch::WgslCore | Arch::WgslSubgroups => DeviceKind::Wgpu,
            Arch::Sm75 | Arch::Sm80 | Arch::Sm90a => DeviceKind::Cuda,
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            DeviceKind::Cpu => "cpu",
            DeviceKind::Wgpu => "wgpu",
            DeviceKind::Cuda => "cuda",
        })
    }
}
