//! Prints what can be measured of the PTX without a GPU, and fails if a figure misses its aim.
//!
//! Run it with `tests/run with-gpus cargo run -p tilekiln-ptx-report`. Given a folder, it also writes the PTX and SASS
//! there.

mod loops;
mod workloads;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tilekiln_bundle::{Arch, Code};
use tilekiln_ir::Kernel;
use tilekiln_ir::interpreter::Sample;
use tilekiln_ptx_report::{Host, assemble, simulate};
use workloads::Workload;

const MOST_SECTORS: f64 = 1.05;

/// What the comparison with Triton needs of a workload.
struct Measured {
    workload: &'static str,
    arch: Arch,
    tile: String,
    threads: u32,
    sass: Vec<String>,
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).map(PathBuf::from);
    let (mut misses, mut rows) = (Vec::new(), Vec::new());
    println!("From ptxas and the simulator. Nothing here ran on a GPU.\n");
    println!(
        "| Kernel | Rung | Tile | Threads | Registers | Shared KB | Spills, local | MMA | 128-bit accesses \
         | Conflicts in loops, all | Sectors / least |\n|{}",
        "---|".repeat(11)
    );
    for (arch, capability) in [(Arch::Sm90a, 90), (Arch::Sm80, 80), (Arch::Sm75, 75)] {
        for workload in workloads::all() {
            rows.push(measure(&workload, arch, capability, folder.as_deref(), &mut misses)?);
        }
    }
    loops::compare(&rows, &mut misses)?;
    misses.iter().for_each(|miss| println!("MISSED: {miss}"));
    Ok(if misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints the row of the variant that a launch would pick, or of the one for larger products than can be simulated.
fn measure(
    workload: &Workload,
    arch: Arch,
    capability: u32,
    folder: Option<&Path>,
    misses: &mut Vec<String>,
) -> Result<Measured, Box<dyn Error>> {
    let mut kernel = Kernel::parse(&workload.text)?;
    let sample = &Sample::new(&kernel, workload.dims, 1);
    tilekiln_passes::fuse(&mut kernel);
    let artifacts = tilekiln_gpu::compile(&kernel, arch)?;
    let mut hosts = artifacts.iter().map(|artifact| Host { artifact, sample });
    let host = hosts.find(|host| host.artifact.variant == "wide" || host.is_admitted()).ok_or("no variant fits")?;
    let Code::Ptx { grids, .. } = &host.artifact.code else { return Err(format!("{arch} is not PTX").into()) };
    let (grid, profile) = (&grids[0], simulate(host)?.1.remove(0));
    let assembly = assemble(&grid.source, arch.name(), true)?;
    if let Some(folder) = folder {
        let name = format!("{}_{arch}", workload.name.replace(|letter: char| !letter.is_alphanumeric(), ""));
        std::fs::write(folder.join(&name).with_extension("ptx"), &*grid.source)?;
        std::fs::write(folder.join(&name).with_extension("sass"), assembly.sass.join("\n"))?;
    }

    let tile = grid.source.lines().find_map(|line| line.strip_prefix("// Tile: ")).ok_or("the PTX names no tile")?;
    let lanes =
        |axis: &str| tile.split(", ").find_map(|size| size.strip_prefix(axis)?.strip_prefix(" = ")?.parse().ok());
    let total = profile.total();
    let least = (workload.least)(&|axis| lanes(axis).unwrap_or(1)) / 32;
    let sectors = (total.global_load_sectors + total.global_store_sectors) as f64 / least as f64;
    let loops: Vec<u32> =
        (1..).zip(grid.source.lines()).filter(|(_, line)| line.contains("$loop")).map(|(at, _)| at).collect();
    let looped =
        loops.first().zip(loops.last()).map_or(0, |(&first, &last)| profile.within(first..=last).bank_conflicts);
    let count = |test: fn(&str) -> bool| assembly.sass.iter().filter(|line| test(line)).count();
    let (mma, global) = (count(is_mma), count(is_global));
    let wide = count(|line| is_global(line) && (line.contains(".128") || line.contains("UTMA")));
    println!(
        "| {} | {arch} | {tile} | {} | {} | {} | {}, {} | {mma} | {wide} of {global} | {looped}, {} | {sectors:.3} |",
        workload.name,
        grid.threads,
        assembly.registers,
        grid.shared.div_ceil(1024),
        assembly.spills,
        assembly.stack,
        total.bank_conflicts,
    );
    let has = |mnemonic: &str| assembly.sass.iter().any(|line| line.contains(mnemonic));
    let aims = [
        (capability < 90 || !workload.halves || (has("HGMMA") && has("UTMALDG")), "it lacks wgmma or TMA loads"),
        (assembly.complaints.is_empty(), "ptxas complains"),
        (assembly.spills + assembly.stack == 0, "it spills or uses local memory"),
        (mma > 0 || workload.cores.is_none_or(|lowest| capability < lowest), "it does not use tensor cores"),
        (wide > 0, "it has no 128-bit access"),
        (looped == 0, "a loop has bank conflicts"),
        (sectors <= MOST_SECTORS, "it moves too many sectors"),
    ];
    misses.extend(aims.iter().filter(|(met, _)| !met).map(|(_, miss)| format!("{} on {arch}: {miss}", workload.name)));
    Ok(Measured { workload: workload.name, arch, tile: tile.into(), threads: grid.threads, sass: assembly.sass })
}

fn is_mma(line: &str) -> bool {
    line.contains("HMMA") || line.contains("IMMA") || line.contains("GMMA")
}

fn is_global(line: &str) -> bool {
    ["LDG.", "LDGSTS", "STG."].iter().any(|mnemonic| line.contains(mnemonic))
}
