//! Checks WGSL with Tint, the compiler that Chrome uses. It is stricter than naga, above all about barriers.
//!
//! `tests/run` installs npm's `webgpu` package, and names its folder in `TILEKILN_TINT`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::{Command, Stdio};

use tilekiln_bundle::{Artifact, Bundle, Code};

/// How a shader spells the features that wgpu has and browsers lack.
const WGPU_ONLY: [&str; 2] = ["enable wgpu_f64;", "atomic<u64>"];

/// Distinct shaders, each with the name of a kernel that has it and its place there.
#[derive(Default)]
pub struct Shaders(BTreeMap<String, (String, String)>);

/// What Tint made of some shaders.
#[derive(Debug)]
pub struct Report {
    /// How many it accepts.
    pub accepted: usize,
    /// The kernels with a shader that it rejects because only wgpu has f64 or 64-bit atomics.
    pub wgpu_only: BTreeSet<String>,
}

impl Shaders {
    /// Adds the WGSL among a kernel's artifacts.
    pub fn add(&mut self, kernel: &str, artifacts: &[Artifact]) {
        for Artifact { arch, variant, code, .. } in artifacts {
            for grid in if let Code::Wgsl(grids) = code { &grids[..] } else { &[] } {
                self.0.insert(grid.source.to_string(), (kernel.into(), format!("{arch}/{variant} {}", grid.entry)));
            }
        }
    }

    /// Every shader that is embedded in a program.
    pub fn of_program(bytes: &[u8]) -> Shaders {
        let mut shaders = Shaders::default();
        for kernel in Bundle::find_all(bytes).into_iter().flat_map(|bundle| bundle.kernels) {
            for instance in kernel.instances {
                let choices = instance.choices.iter().map(|(name, value)| format!(" {name}={value}"));
                shaders.add(&(kernel.path.clone() + &choices.collect::<String>()), &instance.artifacts);
            }
        }
        shaders
    }

    /// Runs Tint once over them all; nothing if it is absent and may be, which is then said.
    ///
    /// # Errors
    ///
    /// If it rejects a shader that is meant for browsers, or accepts one that is not.
    pub fn check(&self) -> Result<Option<Report>, String> {
        let Some(kit) = std::env::var_os("TILEKILN_TINT") else {
            tilekiln_lanes::not_run("Tint", "it needs the tools of tests/run");
            return Ok(None);
        };
        let answers =
            self.ask(Command::new("node").current_dir(kit)).map_err(|error| format!("cannot run node: {error}"))?;
        if answers.len() != self.0.len() {
            return Err(format!("Tint answered for {} shaders of {}", answers.len(), self.0.len()));
        }
        let (mut report, mut faults) = (Report { accepted: 0, wgpu_only: BTreeSet::new() }, Vec::new());
        for ((source, (kernel, place)), answer) in self.0.iter().zip(answers) {
            match (answer.is_empty(), WGPU_ONLY.iter().any(|spelling| source.contains(spelling))) {
                (true, false) => report.accepted += 1,
                (false, true) => _ = report.wgpu_only.insert(kernel.clone()),
                (true, true) => faults.push(format!("Tint accepts {kernel}, {place}, which was meant for wgpu alone")),
                (false, false) => faults.push(format!("Tint rejects {kernel}, {place}: {answer}")),
            }
        }
        match faults.len() {
            0 => Ok(Some(report)),
            count => Err(format!("{count} shaders failed. {}", faults[..count.min(5)].join("\n"))),
        }
    }

    fn ask(&self, node: &mut Command) -> std::io::Result<Vec<String>> {
        node.args(["--input-type=module", "--eval", include_str!("check.mjs")]);
        let mut child = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // The script reads all before it writes anything, so neither pipe can block the other.
        let input: String = self.0.keys().flat_map(|source| [source, "\0"]).collect();
        let sent = child.stdin.take().expect("it is piped").write_all(input.as_bytes());
        let output = child.wait_with_output()?;
        if !output.status.success() {
            return Err(std::io::Error::other(format!("it ended with {}", output.status)));
        }
        sent.map(|()| String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(String::from).collect())
    }
}
