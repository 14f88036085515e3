//! The tests that need a software GPU.

use std::io::Write;

/// Whether the calling test should run. If not, that is said past the harness' capture.
pub fn wanted() -> bool {
    let wanted = std::env::var("TILEKILN_LANES").is_ok_and(|lanes| lanes == "all");
    if !wanted {
        let test = std::thread::current();
        let notice = format!("NOT RUN: {} needs the software GPUs of tests/run\n", test.name().unwrap_or("a test"));
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    wanted
}
