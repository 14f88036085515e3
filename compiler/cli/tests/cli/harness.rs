//! Builds the kernels of `kernels.rs` once, and runs the command on them.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tilekiln_bundle::Bundle;

/// The bundles of all but the kernels of `samples.rs`.
pub static BUNDLES: LazyLock<Vec<Bundle>> =
    LazyLock::new(|| ALL.iter().filter(|bundle| !bundle.kernels[0].path.starts_with("samples::")).cloned().collect());

/// The bundles of this process' kernels, for every rung. The compiler's cache outlives the run.
pub static ALL: LazyLock<Vec<Bundle>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cli-kernels");
    fs::create_dir_all(&folder).unwrap();
    let lock = fs::File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    tilekiln::tools::build_into(&tilekiln::Builder::new(), &folder, env!("TILEKILN_HOST")).unwrap();
    let archives = fs::read_dir(folder.join("lib")).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    let mut bundles: Vec<_> = archives.flat_map(|bytes| Bundle::find_all(&bytes)).collect();
    bundles.sort_by_key(|bundle| bundle.kernels[0].path.clone());
    bundles
});

/// Where the kernels' files lie in the workspace.
pub const SOURCES: &str = "compiler/cli/tests/cli";

/// A copy of the bundle of the kernel of this name.
pub fn bundle(name: &str) -> Bundle {
    ALL.iter().find(|bundle| bundle.kernels[0].path.ends_with(&format!("::{name}"))).unwrap().clone()
}

/// A program that `tests/run with-gpus` names in a variable. If it is absent, that is said.
pub fn tool(variable: &str) -> Option<PathBuf> {
    let path = std::env::var_os(variable).map(PathBuf::from);
    if path.is_none() {
        tilekiln_lanes::not_run(std::thread::current().name().unwrap(), &format!("{variable} is not set"));
    }
    path
}

/// A test's own folder, in which commands run. It starts with [`BUNDLES`] in the file `kernels.bundle`.
pub struct Scratch {
    pub folder: PathBuf,
}

/// What a command did.
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    /// The folder is named after the test, and stays until its next run.
    pub fn new() -> Scratch {
        let test = std::thread::current().name().unwrap().replace("::", "-");
        let scratch = Scratch { folder: Path::new(env!("CARGO_TARGET_TMPDIR")).join("cli").join(test) };
        if scratch.folder.exists() {
            fs::remove_dir_all(&scratch.folder).unwrap();
        }
        fs::create_dir_all(&scratch.folder).unwrap();
        scratch.write_bundles("kernels.bundle", &BUNDLES);
        scratch
    }

    /// A folder whose `kernels.bundle` holds these kernels, and which has their source where the bundle says.
    pub fn with(names: &[&str]) -> Scratch {
        let scratch = Scratch::new();
        scratch.write_bundles("kernels.bundle", &Vec::from_iter(names.iter().map(|name| bundle(name))));
        fs::create_dir_all(scratch.folder.join(SOURCES)).unwrap();
        scratch.write(&format!("{SOURCES}/kernels.rs"), include_str!("kernels.rs"));
        scratch.write(&format!("{SOURCES}/samples.rs"), include_str!("samples.rs"));
        scratch
    }

    pub fn write_bundles(&self, name: &str, bundles: &[Bundle]) {
        self.write(name, bundles.iter().flat_map(Bundle::to_bytes).collect::<Vec<_>>());
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.folder.join(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }

    /// Any program, to be run in this folder.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_remove("TILEKILN_DEVICE").env_remove("RUST_BACKTRACE");
        command
    }

    /// `tilekiln` with the words of `line`.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_tilekiln"));
        command.args(line.split_whitespace());
        command
    }

    /// Runs `tilekiln LINE --from kernels.bundle`.
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(self.command(line).args(["--from", "kernels.bundle"]))
    }

    /// What `tilekiln LINE --json --from kernels.bundle` prints.
    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).success()).unwrap()
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// The stdout of a command that must have succeeded with no warning.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status == Some(0) && !self.stderr.contains("warning"), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// The stderr of a command that must have refused, neither by a panic nor by a signal, and printed no result.
    #[track_caller]
    pub fn refusal(self) -> String {
        assert!(matches!(self.status, Some(1 | 2)), "status {:?}: {}{}", self.status, self.stdout, self.stderr);
        assert_eq!(self.stdout, "");
        self.stderr
    }
}
