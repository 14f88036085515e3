//! Runs NVIDIA's assembler and disassembler, where they are installed. Neither needs a GPU.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tilekiln_bundle::Arch;

const CUBIN: &str = "grid.cubin";

/// One assembled module.
pub struct Cubin {
    folder: TempDir,
    pub registers: Option<u32>,
    pub spill_bytes: Option<u32>,
}

/// A program on the path, or else in the CUDA toolkit.
fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let folders = env::split_paths(&path).chain(toolkits.map(|toolkit| toolkit.join("bin")));
    let found = folders.map(|folder| folder.join(program.to_owned() + env::consts::EXE_SUFFIX)).find(|at| at.is_file());
    std::path::absolute(found?).ok()
}

pub fn has(program: &str) -> bool {
    find(program).is_some()
}

/// What a program prints, on both streams.
fn run(program: &str, arguments: &[&str], folder: &TempDir) -> Result<String> {
    let path = find(program).with_context(|| format!("{program} is neither on the path nor under CUDA_HOME"))?;
    let output = Command::new(path).args(arguments).current_dir(folder).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{program} failed: {}", text.trim());
    Ok(text)
}

pub fn assemble(ptx: &str, arch: Arch) -> Result<Cubin> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    fs::write(folder.path().join("grid.ptx"), ptx).context("cannot write a temporary file")?;
    let report = run("ptxas", &["--verbose", "--gpu-name", arch.name(), "--output-file", CUBIN, "grid.ptx"], &folder)?;
    let count = |unit: &str| report.split_once(unit)?.0.split_whitespace().next_back()?.parse::<u32>().ok();
    let spills = count(" bytes spill stores").zip(count(" bytes spill loads"));
    Ok(Cubin { folder, registers: count(" registers"), spill_bytes: spills.map(|(stores, loads)| stores + loads) })
}

impl Cubin {
    pub fn sass(&self) -> Result<String> {
        let listing = run("nvdisasm", &["--print-code", CUBIN], &self.folder)?;
        let code = listing.lines().map(str::trim).filter(|line| line.starts_with("/*") || line.starts_with(".L"));
        let squeezed = code.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        Ok(squeezed.map(|line| if line.starts_with('.') { line + "\n" } else { format!("  {line}\n") }).collect())
    }
}
