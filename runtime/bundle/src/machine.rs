//! A device as data: all that selection knows of it. A driver fills one in, and a test or a tool can pose one.

use std::fmt;

use crate::{Arch, Artifact, Code, DeviceKind, Feature, GpuGrid};

/// One device, under its driver, for [`Bundle::matrix`](crate::Bundle::matrix). `tilekiln::Device::machine` gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    /// What it is.
    #[doc(hidden)]
    pub hardware: Hardware,
    /// The rungs that it uses, best first.
    #[doc(hidden)]
    pub rungs: Vec<Arch>,
    /// The most bytes that one launch's temps may take.
    #[doc(hidden)]
    pub workspace: u64,
    /// Whether a tuning file's measurements count.
    #[doc(hidden)]
    pub tuned: bool,
}

/// A kind of device, with the limits that artifacts of its rungs may still pass.
#[derive(Clone, Debug, PartialEq)]
pub enum Hardware {
    /// A processor.
    Cpu {
        /// Each feature that it lacks, with Rust's name for it.
        lacks: Vec<(Feature, &'static str)>,
    },
    /// A WebGPU adapter.
    Wgpu {
        /// Each feature that it lacks, with wgpu's name for what is missing.
        lacks: Vec<(Feature, String)>,
        /// `max_storage_buffers_per_shader_stage`.
        buffers: u32,
        /// `max_compute_invocations_per_workgroup`.
        threads: u32,
        /// `max_compute_workgroup_size_x`.
        width: u32,
        /// `max_compute_workgroup_storage_size`.
        shared: u32,
    },
    /// An NVIDIA GPU.
    Cuda {
        /// Its compute capability.
        capability: Version,
        /// The newest PTX that its driver reads.
        ptx: Version,
        /// The most shared memory that a block can opt in to.
        shared: u32,
    },
}

/// A version as major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

/// A `.target` of PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PtxTarget {
    /// The capability that it is written for.
    pub capability: Version,
    /// Whether it ends in `a`. Later GPUs lack what such a target adds.
    pub exact: bool,
}

impl PtxTarget {
    /// Reads `sm_80` or `sm_90a`.
    pub fn parse(name: &str) -> Option<PtxTarget> {
        let digits = name.strip_prefix("sm_")?;
        let number: u32 = digits.strip_suffix('a').unwrap_or(digits).parse().ok()?;
        Some(PtxTarget { capability: Version(number / 10, number % 10), exact: digits.ends_with('a') })
    }

    /// Whether a GPU of this capability runs it.
    pub fn runs_on(self, capability: Version) -> bool {
        if self.exact { capability == self.capability } else { capability >= self.capability }
    }
}

/// Why a machine cannot take an artifact, whatever the arguments. It is not text, so passing over allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "`Display` words each")]
pub enum Obstacle<'a> {
    Rung,
    Feature(&'a str),
    Extension(&'a str),
    Capability { needed: PtxTarget, has: Version },
    Ptx { needed: Version, most: Version },
    Shared { needed: u32, most: u32 },
    Limit { needed: u32, unit: &'static str, name: &'static str, most: u32 },
}

#[doc(hidden)]
impl Machine {
    /// A machine that uses those of `rungs` that suit its hardware, with measurements on and no limit on temps.
    pub fn new(hardware: Hardware, rungs: &[Arch]) -> Machine {
        let suits = |arch: &Arch| arch.device() == hardware.kind() && hardware.too_old_for(*arch).is_none();
        Machine { rungs: rungs.iter().copied().filter(suits).collect(), hardware, workspace: u64::MAX, tuned: true }
    }

    /// Why it does not use a rung.
    pub fn lacks(&self, arch: Arch) -> Option<Obstacle<'static>> {
        (!self.rungs.contains(&arch)).then(|| self.hardware.too_old_for(arch).unwrap_or(Obstacle::Rung))
    }

    /// Why it cannot take an artifact of a rung that it uses.
    #[inline]
    pub fn obstacle(&self, artifact: &Artifact) -> Option<Obstacle<'_>> {
        match (&self.hardware, &artifact.code) {
            (&Hardware::Cuda { ptx, shared, .. }, Code::Ptx { version: (major, minor), grids }) => {
                let version = Version(u32::from(*major), u32::from(*minor));
                if version > ptx {
                    return Some(Obstacle::Ptx { needed: version, most: ptx });
                }
                let needed = grids.iter().map(|grid| grid.shared).max()?;
                (needed > shared).then_some(Obstacle::Shared { needed, most: shared })
            }
            (&Hardware::Wgpu { ref lacks, buffers, threads, width, shared }, Code::Wgsl(grids)) => {
                if let Some((_, name)) =
                    artifact.features().find_map(|needed| lacks.iter().find(|lack| lack.0 == needed))
                {
                    return Some(Obstacle::Feature(name));
                }
                let needs = grids.iter().flat_map(|grid| {
                    [
                        (bindings(grid), "storage buffers", "max_storage_buffers_per_shader_stage", buffers),
                        (grid.threads, "threads", "max_compute_invocations_per_workgroup", threads),
                        (grid.threads, "threads", "max_compute_workgroup_size_x", width),
                        (grid.shared, "shared bytes", "max_compute_workgroup_storage_size", shared),
                    ]
                });
                let (needed, unit, name, most) = needs.into_iter().find(|(needed, _, _, most)| needed > most)?;
                Some(Obstacle::Limit { needed, unit, name, most })
            }
            (Hardware::Cpu { lacks }, _) => {
                let lack = artifact.features().find_map(|needed| lacks.iter().find(|lack| lack.0 == needed))?;
                Some(Obstacle::Extension(lack.1))
            }
            _ => None,
        }
    }
}

fn bindings(grid: &GpuGrid) -> u32 {
    grid.words.iter().filter(|word| word.has_binding()).count() as u32
}

impl Hardware {
    /// Its kind of device.
    pub fn kind(&self) -> DeviceKind {
        match self {
            Hardware::Cpu { .. } => DeviceKind::Cpu,
            Hardware::Wgpu { .. } => DeviceKind::Wgpu,
            Hardware::Cuda { .. } => DeviceKind::Cuda,
        }
    }

    fn too_old_for(&self, arch: Arch) -> Option<Obstacle<'static>> {
        let (&Hardware::Cuda { capability: has, .. }, Some(needed)) = (self, PtxTarget::parse(arch.name())) else {
            return None;
        };
        (!needed.runs_on(has)).then_some(Obstacle::Capability { needed, has })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl fmt::Display for PtxTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.exact { "exactly " } else { "" }, self.capability)
    }
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Obstacle::Rung => f.write_str("is for a rung that the device does not use"),
            Obstacle::Feature(name) => write!(f, "needs the feature {name}, which the adapter lacks"),
            Obstacle::Extension(name) => write!(f, "needs {name}, which the CPU lacks"),
            Obstacle::Capability { needed, has } => {
                write!(f, "needs compute capability {needed}, but the card has {has}")
            }
            Obstacle::Ptx { needed, most } => write!(f, "is PTX {needed}, but the driver reads up to {most}"),
            Obstacle::Shared { needed, most } => {
                write!(f, "needs {needed} bytes of shared memory, but the card has {most} for a block")
            }
            Obstacle::Limit { needed, unit, name, most } => {
                write!(f, "needs {needed} {unit}, over the adapter's {name} of {most}")
            }
        }
    }
}

#[test]
fn an_a_target_matches_only_its_own_capability() {
    let chain = ["sm_90a", "sm_80", "sm_75"];
    let best = |card| chain.into_iter().find(|name| PtxTarget::parse(name).unwrap().runs_on(card));
    assert_eq!(best(Version(7, 0)), None);
    assert_eq!(best(Version(7, 5)), Some("sm_75"));
    assert_eq!(best(Version(9, 0)), Some("sm_90a"));
    for card in [Version(8, 0), Version(8, 9), Version(10, 0), Version(12, 1)] {
        assert_eq!(best(card), Some("sm_80"), "{card}");
    }
    assert_eq!(PtxTarget::parse("sm_120a").unwrap().to_string(), "exactly 12.0");
}
