//! Browsers accept every shader of the suite's kernels, on each rung and in each variant.

use libtest_mimic::{Completion, Failed};
use tilekiln_tint::Shaders;

/// The kernels that need f64 or 64-bit atomics, which only wgpu has.
const WGPU_ONLY: &[&str] = &["kernels::operations::doubles", "kernels::operations::wide_casts"];

pub fn check() -> Result<Completion, Failed> {
    let program = std::fs::read(std::env::current_exe()?)?;
    let Some(report) = Shaders::of_program(&program).check()? else {
        return Ok(Completion::ignored_with("Tint is not installed"));
    };
    eprintln!("Tint accepts {} shaders", report.accepted);
    // There are more shaders than cases, unless the search of the program has missed bundles.
    if report.accepted < crate::cases::all().len() || !report.wgpu_only.iter().eq(WGPU_ONLY) {
        return Err(format!("expected that only {WGPU_ONLY:?} need wgpu, but found {report:?}").into());
    }
    Ok(Completion::Completed)
}
