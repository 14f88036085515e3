//! A user's crate in a scratch folder. All share this workspace's target folder, so dependencies are built once.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::process::{self, Outcome};

/// The build.rs of the manual.
pub const BUILD: &str = include_str!("../../../examples/quickstart/build.rs");

/// This checkout.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// A package that depends on tilekiln, without the runtime's GPU devices.
pub struct Project {
    name: String,
    /// Where its manifest is.
    pub folder: PathBuf,
    /// Cargo's target folder.
    pub target: PathBuf,
}

impl Project {
    /// An empty package in `scratch/folder`, where `scratch` is a test's `CARGO_TARGET_TMPDIR`. Nothing of it is built.
    pub fn new(scratch: &str, folder: &str, name: &str, edition: &str) -> Project {
        let root = root();
        let target = Path::new(scratch).parent().unwrap().to_owned();
        let project = Project { name: name.into(), folder: Path::new(scratch).join("projects").join(folder), target };
        if project.folder.exists() {
            fs::remove_dir_all(&project.folder).unwrap();
        }
        let (runtime, build) = (root.join("runtime"), root.join("compiler/build"));
        let manifest = format!(
            "[package]\nname = {name:?}\nversion = \"0.0.0\"\nedition = {edition:?}\n\
             [dependencies]\ntilekiln = {{ path = {runtime:?}, default-features = false }}\n\
             [build-dependencies]\ntilekiln-build = {{ path = {build:?} }}\n\
             [profile.dev]\ndebug = false\n[workspace]\n"
        );
        // Cargo cleans only the kinds of target that a package has.
        project.write("Cargo.toml", &manifest).write("src/main.rs", "fn main() {}").write("build.rs", "fn main() {}");
        fs::copy(root.join("Cargo.lock"), project.folder.join("Cargo.lock")).unwrap();
        project.succeed(&["clean", "--package", name]);
        project
    }

    /// Writes a file of the package.
    pub fn write(&self, path: &str, text: &str) -> &Project {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    /// Replaces a piece of one of its files.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) -> &Project {
        let text = fs::read_to_string(self.folder.join(path)).unwrap();
        assert!(text.contains(old), "{path} lacks `{old}`");
        self.write(path, &text.replace(old, new))
    }

    /// Turns off the compiler's default features too.
    pub fn cpu_only(&self) -> &Project {
        // The command's macros turn on these features of the compiler's dependencies. With them here too, one build
        // of Cranelift serves both.
        let shared = "memchr = '2'\nsyn = { version = '3', features = ['full'] }";
        self.edit(
            "Cargo.toml",
            "tilekiln-build = { ",
            &format!("{shared}\ntilekiln-build = {{ default-features = false, "),
        );
        self.edit("Cargo.toml", "[profile.dev]", "[profile.dev]\nincremental = false")
    }

    /// Lists another package under both `[dependencies]` and `[build-dependencies]`.
    pub fn depend_on(&self, other: &Project) -> &Project {
        let line = format!("dependencies]\n{} = {{ path = {:?} }}\n", other.name, other.folder);
        self.edit("Cargo.toml", "dependencies]\n", &line)
    }

    /// What a `cargo check` that must fail says of the user's source.
    ///
    /// rustc words its own errors differently in each release, so only their first lines and places are kept.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let outcome = Outcome::of(&mut self.cargo(&["check", "--message-format=short"]));
        assert!(!outcome.success, "the build succeeded");
        let lines: Vec<&str> = match outcome.stderr.split_once("--- stderr\n") {
            Some((_, script)) => {
                script.trim_end().lines().map(|line| line.strip_prefix("  ").unwrap_or(line)).collect()
            }
            None => outcome.stderr.lines().filter(|line| !line.starts_with("error: could not compile")).collect(),
        };
        lines.join("\n") + "\n"
    }

    /// Cargo, in the package's folder.
    pub fn cargo(&self, args: &[&str]) -> Command {
        let mut command = process::cargo(&self.folder, &self.target);
        command.arg("--offline").args(args);
        command
    }

    /// Runs Cargo, which must succeed without a warning, and returns what it printed.
    #[track_caller]
    pub fn succeed(&self, args: &[&str]) -> String {
        process::succeed(&mut self.cargo(args))
    }

    /// Runs the built build.rs as `cargo build --target TRIPLE` would, which needs no standard library for the target.
    ///
    /// It compiles the base rung alone, into the package's folder `TRIPLE/tilekiln/lib`.
    pub fn run_script_for(&self, triple: &str) -> Outcome {
        let mut script = Command::new(self.build_folder("build-script-build").join("build-script-build"));
        script.current_dir(&self.folder).env("OUT_DIR", self.folder.join(triple)).env("TARGET", triple);
        script.env("CARGO_MANIFEST_DIR", &self.folder).env("CARGO_PKG_NAME", &self.name).env("RUSTC", "rustc");
        Outcome::of(script.env("CARGO_PKG_VERSION", "0.0.0").env("TILEKILN_TARGETS", "cpu:x86-64-v2"))
    }

    /// The folder that holds the build script's output and its `OUT_DIR`.
    pub fn script_folder(&self) -> PathBuf {
        self.build_folder("out")
    }

    /// The one of the package's folders in `target/debug/build` that holds `entry`.
    fn build_folder(&self, entry: &str) -> PathBuf {
        let folders = fs::read_dir(self.target.join("debug/build")).unwrap().map(|entry| entry.unwrap().path());
        let is_ours = |folder: &PathBuf| {
            let name = folder.file_name().unwrap().to_string_lossy();
            name.rsplit_once('-').is_some_and(|(name, _)| name == self.name) && folder.join(entry).exists()
        };
        let [folder] = folders.filter(is_ours).collect::<Vec<_>>().try_into().unwrap();
        folder
    }

    /// What the latest run of the build script compiled, and did not find in its cache.
    pub fn compiled(&self) -> Vec<String> {
        self.said("compiled ")
    }

    /// The rest of each line that the latest run of the build script began with `start`.
    pub fn said(&self, start: &str) -> Vec<String> {
        let output = fs::read_to_string(self.script_folder().join("output")).unwrap();
        output.lines().filter_map(|line| line.strip_prefix(start)).map(str::to_owned).collect()
    }

    /// The files in one of the compiler's folders: `lib` or `cache`.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(self.script_folder().join("out/tilekiln").join(folder)).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
    }

    /// Cuts each entry of the cache in half, as a full disk might.
    pub fn damage_cache(&self) {
        for (name, bytes) in self.files("cache") {
            fs::write(self.script_folder().join("out/tilekiln/cache").join(name), &bytes[..bytes.len() / 2]).unwrap();
        }
    }

    /// The bytes of the package's program.
    pub fn program(&self) -> Vec<u8> {
        fs::read(self.target.join("debug").join(format!("{}{}", self.name, std::env::consts::EXE_SUFFIX))).unwrap()
    }
}
