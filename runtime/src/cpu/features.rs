//! Which rungs and optional features the running processor offers.

use tilekiln_bundle::{Arch, Feature};

/// The optional features of its own rungs that this processor lacks.
pub(super) fn lacks() -> Vec<(Feature, &'static str)> {
    let features: &[(Feature, &str, bool)] = &[
        #[cfg(target_arch = "x86_64")]
        (Feature::Vnni, "avx512vnni", is_x86_feature_detected!("avx512vnni")),
        #[cfg(target_arch = "aarch64")]
        (Feature::DotProduct, "dotprod", std::arch::is_aarch64_feature_detected!("dotprod")),
    ];
    features.iter().filter(|(_, _, has)| !has).map(|&(feature, name, _)| (feature, name)).collect()
}

/// The first feature that `arch` needs and this processor lacks. The x86 lists are the psABI's levels.
pub(super) fn missing(arch: Arch) -> Option<&'static str> {
    #[cfg(target_arch = "x86_64")]
    macro_rules! first_absent {
        ($($feature:tt)*) => {
            [$(($feature, is_x86_feature_detected!($feature))),*].iter().find(|(_, has)| !has).map(|(name, _)| *name)
        };
    }
    match arch {
        #[cfg(target_arch = "x86_64")]
        Arch::X86V2 => first_absent!("sse3" "ssse3" "sse4.1" "sse4.2" "popcnt" "cmpxchg16b"),
        #[cfg(target_arch = "x86_64")]
        Arch::X86V3 => {
            missing(Arch::X86V2).or(first_absent!("avx" "avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "movbe" "xsave"))
        }
        #[cfg(target_arch = "x86_64")]
        Arch::X86V4 => missing(Arch::X86V3).or(first_absent!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")),
        #[cfg(target_arch = "aarch64")]
        Arch::Aarch64 => None,
        _ => Some("that instruction set"),
    }
}
