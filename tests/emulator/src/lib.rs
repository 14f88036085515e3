//! Runs the CPU rungs that the test machine may lack: aarch64 under qemu, and x86-64-v4 on any processor with AVX2.
//!
//! A kernel becomes a shared library. `launch.rs` does the runtime's part of a launch, and `driver.c` makes the calls
//! in a process of its own. That is C because no Rust standard library for aarch64 is at hand.

mod launch;
mod pairs;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

pub use launch::Arguments;
use tilekiln_bundle::{Arch, Artifact};
use tilekiln_cpu::Toolchain;
use tilekiln_ir::{Diagnostic, Kernel};

const QEMU: &str = "qemu-aarch64";

/// A rung, with the way to run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// The aarch64 rung's own objects, under qemu-user.
    Aarch64,
    /// The x86-64-v4 rung's own source, with each 512-bit intrinsic done as a pair of 256-bit ones.
    Pairs,
}

impl Machine {
    /// Both machines.
    pub const ALL: [Machine; 2] = [Machine::Aarch64, Machine::Pairs];

    /// The name of its lane.
    pub fn name(self) -> &'static str {
        match self {
            Machine::Aarch64 => "qemu:aarch64",
            Machine::Pairs => "pairs:x86-64-v4",
        }
    }

    /// The rung.
    pub fn arch(self) -> Arch {
        match self {
            Machine::Aarch64 => Arch::Aarch64,
            Machine::Pairs => Arch::X86V4,
        }
    }

    fn c_compiler(self) -> Command {
        Command::new(if self == Machine::Aarch64 { "aarch64-linux-gnu-gcc" } else { "cc" })
    }
}

/// A machine whose driver is built. Any number of threads may use it.
pub struct Emulator {
    machine: Machine,
    folder: PathBuf,
    /// Under qemu, the folder that holds `lib/ld-linux-aarch64.so.1`.
    root: Option<PathBuf>,
    libraries: AtomicU64,
}

/// A kernel that is ready to run.
pub struct Library {
    path: PathBuf,
    artifacts: Vec<Artifact>,
}

impl Emulator {
    /// Builds the driver in `folder`, which it makes and later removes. The error says why the lane cannot start.
    pub fn start(machine: Machine, folder: PathBuf) -> Result<Emulator, String> {
        let root = match machine {
            Machine::Aarch64 => Some(aarch64_root().map_err(|error| {
                format!("{error} (Debian: qemu-user, gcc-aarch64-linux-gnu, libc6-dev-arm64-cross)")
            })?),
            Machine::Pairs if pairs::can_run() => None,
            Machine::Pairs => return Err("this processor is not x86-64-v3".into()),
        };
        let emulator = Emulator { machine, folder, root, libraries: AtomicU64::new(0) };
        let folder = &emulator.folder;
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(folder.join("driver.c"), include_str!("driver.c")))
            .map_err(|error| format!("cannot write in {}: {error}", folder.display()))?;
        let flags = ["driver.c", "-o", "driver", "-Wall", "-Werror", "-Wl,--no-as-needed", "-lm", "-ldl"];
        output(machine.c_compiler().current_dir(folder).args(flags), &[])?;
        Ok(emulator)
    }

    /// Compiles a fused kernel.
    pub fn compile(&self, fused: &Kernel) -> Result<Library, Diagnostic> {
        let name = format!("kernel{}", self.libraries.fetch_add(1, Ordering::Relaxed));
        let toolchain =
            |triple: &str| Toolchain { rustc: "rustc".into(), triple: triple.into(), folder: self.folder.clone() };
        let compiled = match self.machine {
            Machine::Aarch64 => {
                tilekiln_cpu::compile(fused, Arch::Aarch64, &name, &toolchain("aarch64-unknown-linux-gnu"))
            }
            Machine::Pairs => tilekiln_cpu::compile_v4_for_v3(
                fused,
                &pairs::intrinsics(),
                &name,
                &toolchain("x86_64-unknown-linux-gnu"),
            ),
        }?;
        let [object, path] = ["o", "so"].map(|extension| self.folder.join(&name).with_extension(extension));
        let mut linker = self.machine.c_compiler();
        linker.args(["-shared", "-nostartfiles", "-Wl,-z,defs", "-o"]).args([&path, &object]).arg("-lm");
        let linked = fs::write(&object, &compiled.object).map_err(|error| error.to_string());
        let linked = linked.and_then(|()| output(&mut linker, &[]));
        _ = fs::remove_file(object);
        linked.map_err(|error| Diagnostic::new(&Default::default(), error))?;
        Ok(Library { path, artifacts: compiled.artifacts })
    }

    /// Launches a kernel. Gives the text of the assertion that failed, if one did.
    ///
    /// `turn` picks the spans, and in an odd turn the machine has none of the rung's optional features.
    pub fn launch(&self, library: &Library, arguments: Arguments<'_>, turn: u64) -> Result<Option<String>, String> {
        let driver = self.folder.join("driver");
        let mut command = Command::new(if self.root.is_some() { QEMU.into() } else { driver.clone() });
        if let Some(root) = &self.root {
            command.arg("-L").arg(root).args(["-U", "LD_LIBRARY_PATH"]).arg(driver);
        }
        command.arg(&library.path).current_dir(&self.folder);
        launch::launch(&library.artifacts, arguments, turn, |input| output(&mut command, input))
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.folder);
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

fn aarch64_root() -> Result<PathBuf, String> {
    output(Command::new(QEMU).arg("--version"), &[])?;
    let loader = output(Machine::Aarch64.c_compiler().arg("-print-file-name=ld-linux-aarch64.so.1"), &[])?;
    let loader = PathBuf::from(String::from_utf8_lossy(&loader).trim());
    Ok(loader.ancestors().nth(2).ok_or("the cross compiler has no dynamic loader")?.to_owned())
}

/// What a program prints, if it succeeds. It must read all of `input` before it prints much.
pub fn output(command: &mut Command, input: &[u8]) -> Result<Vec<u8>, String> {
    let name = command.get_program().display().to_string();
    let describe = |error| format!("cannot run {name}: {error}");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(describe)?;
    // If this fails then the program has ended, and its status tells how.
    _ = child.stdin.take().expect("it was piped").write_all(input);
    let output = child.wait_with_output().map_err(describe)?;
    if !output.status.success() {
        return Err(format!("{name} ended with {}: {}", output.status, String::from_utf8_lossy(&output.stderr)));
    }
    Ok(output.stdout)
}
