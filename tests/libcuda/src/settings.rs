//! What the driver poses as, and which failures it injects, from the environment.

use std::num::NonZeroU16;
use std::path::PathBuf;

/// Major and minor.
pub type Version = (u32, u32);

pub struct Settings {
    /// One for each device.
    pub capabilities: Vec<Version>,
    pub cuda: Version,
    /// The bytes of each device.
    pub memory: usize,
    pub multiprocessors: u32,
    /// The allocation that fails, and the launch that loses its device, counting from 1 over the process.
    pub failing_allocation: Option<u64>,
    pub losing_launch: Option<u64>,
    pub step_limit: Option<u64>,
    pub profile: Option<PathBuf>,
}

impl Settings {
    pub fn from_environment() -> Result<Settings, String> {
        let count = |name| setting(name, "a whole number", |text| text.parse::<u64>().ok());
        let versions = |text: &str| text.split(',').map(version).collect::<Option<Vec<_>>>();
        let listed = setting("CAPABILITY", "versions such as 8.0 or 7.5,9.0", versions)?.unwrap_or(vec![(9, 0)]);
        let devices = setting("DEVICES", "a number below 256", |text| text.parse::<u8>().ok())?;
        let positive = |text: &str| text.parse::<NonZeroU16>().ok();
        Ok(Settings {
            capabilities: listed.iter().copied().cycle().take(devices.map_or(listed.len(), usize::from)).collect(),
            cuda: setting("DRIVER", "a CUDA version such as 12.4", version)?.unwrap_or((13, 0)),
            memory: count("MEMORY")?.unwrap_or(4 << 30) as usize,
            multiprocessors: setting("MULTIPROCESSORS", "a number from 1 to 65535", positive)?
                .map_or(3, |count| count.get().into()),
            failing_allocation: count("FAIL_ALLOCATION")?,
            losing_launch: count("LOSE_AT_LAUNCH")?,
            step_limit: count("STEP_LIMIT")?,
            profile: std::env::var_os("TILEKILN_SIM_PROFILE").map(PathBuf::from),
        })
    }

    /// The newest PTX that this driver reads.
    pub fn newest_ptx(&self) -> Version {
        match self.cuda {
            (major @ ..10, minor) => (major.saturating_sub(3), minor),
            (10, minor) => (6, minor + 3),
            // CUDA 12.5 and 12.6 both have PTX 8.5.
            (12, minor @ 6..) => (8, minor - 1),
            (major, minor) => (major - 4, minor),
        }
    }
}

/// The shared memory that a block gets without opting in.
pub const DEFAULT_SHARED: usize = 48 << 10;
pub const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub const MOST_THREADS: [u32; 3] = [1024, 1024, 64];

/// The most shared memory that a block can opt in to.
pub fn most_shared(capability: Version) -> usize {
    match capability {
        (..7, _) => DEFAULT_SHARED,
        (7, ..5) => 96 << 10,
        (7, _) => 64 << 10,
        (8, 0 | 7) => 163 << 10,
        (9..=11, _) => 227 << 10,
        _ => 99 << 10,
    }
}

/// The blocks that one multiprocessor holds at once, if registers are no limit.
pub fn resident_blocks(capability: Version, threads: usize, shared: usize) -> usize {
    let (warps, blocks) = match capability {
        (7, 5) => (32, 16),
        (8, 6 | 7) => (48, 16),
        (8, 9) | (11.., _) => (48, 24),
        _ => (64, 32),
    };
    // From 8.0 the system takes 1 KiB of shared memory for each block.
    let (reserved, unit) = if capability >= (8, 0) { (1 << 10, 128) } else { (0, 256) };
    let by_shared = (most_shared(capability) + reserved).checked_div((shared + reserved).next_multiple_of(unit));
    by_shared.unwrap_or(blocks).min(blocks).min(warps / threads.div_ceil(32))
}

fn setting<T>(name: &str, form: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, String> {
    let name = format!("TILEKILN_SIM_{name}");
    let Some(text) = std::env::var_os(&name) else { return Ok(None) };
    text.to_str().and_then(parse).map(Some).ok_or_else(|| format!("{name} is {text:?}, but must be {form}"))
}

fn version(text: &str) -> Option<Version> {
    let (major, minor) = text.split_once('.')?;
    Some((major.parse::<u8>().ok()?.into(), minor.parse::<u8>().ok()?.into()))
}
