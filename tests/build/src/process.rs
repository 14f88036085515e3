//! Runs Cargo and other programs.

use std::path::Path;
use std::process::Command;

/// What a program did.
pub struct Outcome {
    /// Whether its status was 0.
    pub success: bool,
    /// What it printed.
    pub stdout: String,
    /// Its complaints.
    pub stderr: String,
}

impl Outcome {
    /// Runs `command` to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { success: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

/// Runs `command`, which must succeed without a warning, and returns what it printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Outcome { success, stdout, stderr } = Outcome::of(command);
    assert!(success && stderr.is_empty(), "{command:?}:\n{stdout}{stderr}");
    stdout
}

/// A quiet Cargo in `folder`, which builds into `target`.
pub fn cargo(folder: &Path, target: &Path) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(["--quiet", "--color=never"]).current_dir(folder);
    command.env("CARGO_TARGET_DIR", target).env("RUST_BACKTRACE", "1");
    command.env_remove("TILEKILN_DEVICE").env_remove("TILEKILN_TARGETS");
    command
}
