//! Running part of a test in a process of its own, for what is read from the environment once.

use std::process::Command;

const CASE: &str = "TILEKILN_TEST_CASE";
const DONE: &str = "the case has run";

/// Runs `body` in a new process that has these variables set. No two calls in one test may set the same.
#[track_caller]
pub fn with_environment(variables: &[(&str, &str)], body: impl FnOnce()) {
    let case = format!("{variables:?}");
    if let Ok(wanted) = std::env::var(CASE) {
        if wanted == case {
            body();
            println!("{DONE}");
        }
        return;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    let output =
        command.env_remove("TILEKILN_DEVICE").envs(variables.iter().copied()).env(CASE, &case).output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.matches(DONE).count() == 1, "with {case}:\n{out}{err}");
}
