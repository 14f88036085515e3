//! Where an artifact comes from: which body of its kernel, which tile sizes, and what was measured of it.

use serde::{Deserialize, Serialize};
use tilekiln_ir::{Check, Dim};

use crate::{Arch, Artifact, Instance};

/// What build.rs knows of an artifact, beyond what its target made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// A hash of its code, its guards and its arguments.
    pub revision: u64,
    /// Its place in [`Instance::bodies`], unless it is of the kernel's own body.
    pub body: Option<u32>,
    /// The tile sizes that a tuning file gave it, as in `m=64,n=32`. With any, it runs only where it was measured.
    pub tiles: String,
    /// Its rows of the tuning file.
    pub measured: Vec<Measurement>,
}

/// An instance in which bodies of the user's stand in for those of some kernels. It has the instance's parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Body {
    /// The functions that stand in, joined by `+`.
    pub functions: String,
    /// The name by which a launch asks for it, if it must be asked for.
    pub variant: Option<String>,
    /// Whether it is for every device.
    pub portable: bool,
    /// As [`Instance::key`].
    pub key: u64,
    /// What it needs of the dimensions. Where one fails, it is passed over.
    pub checks: Vec<Check>,
    /// As [`Instance::ir`].
    pub ir: String,
    /// As [`Instance::absent`].
    pub absent: Vec<(Arch, String)>,
}

/// An artifact's latency for one class of sizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The [`size_class`] of some dimensions. The others may have any size.
    pub classes: Vec<(Dim, u8)>,
    /// The time of one launch.
    pub nanoseconds: u64,
}

/// Sizes are of one class if they round up to the same power of two.
pub fn size_class(size: u64) -> u8 {
    (u64::BITS - size.saturating_sub(1).leading_zeros()) as u8
}

impl Origin {
    /// The least latency that was measured for sizes like these.
    #[inline]
    pub fn latency(&self, dims: &[i64]) -> Option<u64> {
        let fits = |&(dim, class): &(Dim, u8)| {
            dims.get(dim.as_u32() as usize).is_some_and(|&size| size_class(size as u64) == class)
        };
        self.measured.iter().filter(|row| row.classes.iter().all(fits)).map(|row| row.nanoseconds).min()
    }
}

impl Instance {
    /// The user's body that one of its artifacts is of.
    #[inline]
    #[doc(hidden)]
    pub fn body_of(&self, artifact: &Artifact) -> Option<&Body> {
        self.bodies.get(artifact.origin.body? as usize)
    }

    /// Its listed names with their values: `T = f32, D = 64`.
    pub fn label(&self) -> String {
        self.choices.iter().map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>().join(", ")
    }

    /// The [`artifact_name`] of one of its artifacts.
    #[doc(hidden)]
    pub fn name_of(&self, artifact: &Artifact) -> String {
        let body = self.body_of(artifact).map_or("", |body| &body.functions);
        artifact_name(artifact.arch.name(), body, &artifact.variant, &artifact.origin.tiles)
    }
}

/// How messages name an artifact: `sm_80/main`, or with a user's body and tile sizes `sm_80/split/main(m=64)`.
pub fn artifact_name(arch: &str, body: &str, variant: &str, tiles: &str) -> String {
    let parts: Vec<_> = [arch, body, variant].into_iter().filter(|part| !part.is_empty()).collect();
    if tiles.is_empty() { parts.join("/") } else { format!("{}({tiles})", parts.join("/")) }
}

#[test]
fn a_class_ends_at_a_power_of_two() {
    assert_eq!([0, 1, 2, 3, 4, 5, 1024, 1025, u64::MAX].map(size_class), [0, 0, 1, 2, 2, 3, 10, 11, 64]);
}
