//! Whether a test run must use every lane, as `tests/run` asks with `TILEKILN_LANES=all`, and whether it did.

pub mod parity;

use std::io::Write;

/// Whether every lane must run.
///
/// # Panics
///
/// If the variable has another value, so that a slip of the pen skips nothing.
pub fn required() -> bool {
    let setting = std::env::var_os("TILEKILN_LANES").filter(|value| !value.is_empty());
    assert!(setting.as_ref().is_none_or(|value| value == "all"), "TILEKILN_LANES must be `all` or unset");
    setting.is_some()
}

/// Says, past the harness' capture, that something was not run.
///
/// # Panics
///
/// If every lane must run.
pub fn not_run(what: &str, reason: &str) {
    assert!(!required(), "{what} cannot start: {reason}");
    say_not_run(what, reason);
}

/// The same for what no run requires, because another lane stands in for it.
pub fn say_not_run(what: &str, reason: &str) {
    writeln!(std::io::stderr(), "NOT RUN: {what}: {reason}").expect("stderr is open");
}

/// Whether the calling test, which needs the software GPUs, should run. If not, that is said.
pub fn wanted() -> bool {
    if !required() {
        not_run(std::thread::current().name().unwrap_or("a test"), "it needs the software GPUs of tests/run");
    }
    required()
}
