//! The cases that a lane cannot run. Each must still fail, and in just the way that is listed.

use crate::lanes;

struct Exception {
    /// The start of the lanes' names.
    lanes: &'static str,
    cases: &'static [&'static str],
    /// A part of the failure's message.
    fails_with: &'static str,
    reason: &'static str,
}

const EXCEPTIONS: &[Exception] = &[Exception {
    lanes: "wgpu",
    cases: &[
        "operations::i64",
        "operations::u64",
        "operations::f64",
        "operations::wide_casts",
        "memory::wide_indices_are_checked_at_their_width",
    ],
    fails_with: "has no 64-bit types",
    reason: "core WGSL has no 64-bit types",
}];

/// Turns a listed failure into a pass, and a listed case that passes into a failure.
pub fn judge(lane: &str, case: &str, outcome: Result<(), String>) -> Result<(), String> {
    let listed =
        EXCEPTIONS.iter().find(|exception| lane.starts_with(exception.lanes) && exception.cases.contains(&case));
    match (listed, outcome) {
        (Some(exception), Ok(())) => Err(format!("this passes, so remove its exception: {}", exception.reason)),
        (Some(exception), Err(message)) if message.contains(exception.fails_with) => {
            eprintln!("excepted: {lane}::{case}: {}", exception.reason);
            Ok(())
        }
        (_, outcome) => outcome,
    }
}

/// Fails if an exception could never apply.
pub fn check_names(cases: &[String]) -> Result<(), String> {
    for exception in EXCEPTIONS {
        if !exception.lanes.starts_with("cpu") && !lanes::PORTABLE.iter().any(|lane| lane.starts_with(exception.lanes))
        {
            return Err(format!("no lane's name starts with `{}`", exception.lanes));
        }
        if let Some(case) = exception.cases.iter().find(|&listed| !cases.iter().any(|case| case == listed)) {
            return Err(format!("no case is named `{case}`"));
        }
    }
    Ok(())
}
