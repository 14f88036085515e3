//! Our main loops beside Triton's, in instructions of SASS.

use std::error::Error;

use tilekiln_bundle::Arch;
use tilekiln_ptx_report::assemble;

use crate::Measured;

/// Triton's code for one of our workloads, with 256 threads that compute.
struct Twin {
    workload: &'static str,
    arch: Arch,
    /// The tile that ours must have too.
    tile: &'static str,
    /// How Triton's source differs from ours.
    note: &'static str,
    ptx: &'static str,
    /// The most that our loop may be, as a multiple of Triton's.
    most: f64,
}

macro_rules! twin {
    ($workload:literal, $tile:expr, $file:literal) => {
        Twin {
            workload: $workload,
            arch: Arch::Sm90a,
            tile: $tile,
            note: "",
            ptx: include_str!(concat!("../triton/", $file, ".ptx")),
            most: 1.0,
        }
    };
}

const PRODUCT: &str = "m = 128, n = 256, k = 64, stages = 4";
const ATTENTION: &str = "i = 128, D = 128, j = 128, stages = 2";

const TWINS: [Twin; 7] = [
    twin!("matmul f16", PRODUCT, "matmul_f16"),
    twin!("matmul bf16", PRODUCT, "matmul_bf16"),
    twin!("linear_gelu f16", PRODUCT, "linear_gelu_f16"),
    twin!("attention f16, D = 64", "i = 128, D = 64, j = 128, stages = 4", "attention_64"),
    twin!("attention f16, D = 128", ATTENTION, "attention_128"),
    // Its author fuses the scale into the exponent, which our semantics leave to the author too.
    Twin {
        note: ", Triton's tuned by hand",
        most: 1.15,
        ..twin!("attention f16, D = 128", ATTENTION, "attention_128_by_hand")
    },
    Twin {
        workload: "matmul f16",
        arch: Arch::Sm80,
        tile: "m = 128, n = 128, k = 64",
        note: "",
        ptx: include_str!("../../ptx-sim/corpus/matmul_f16_wide.sm_80.ptx"),
        most: 1.15,
    },
];

/// Prints the table, and adds to `misses`.
pub fn compare(rows: &[Measured], misses: &mut Vec<String>) -> Result<(), Box<dyn Error>> {
    println!("\n| Main loop | Rung | Ours | The producer's | Triton's | Ours / Triton's |\n|{}", "---|".repeat(6));
    for Twin { workload, arch, tile, note, ptx, most } in TWINS {
        let row =
            rows.iter().find(|row| (row.workload, row.arch) == (workload, arch)).ok_or("a twin has no workload")?;
        let main_loop =
            |sass: &[String]| shortest_loop(sass, "MMA").ok_or("the SASS has no loop that uses tensor cores");
        let (ours, theirs) = (main_loop(&row.sass)?, main_loop(&assemble(ptx, arch.name(), true)?.sass)?);
        let (producer, ratio) = (shortest_loop(&row.sass, "UTMALDG").unwrap_or(0), ours as f64 / theirs as f64);
        println!("| {workload}{note} | {arch} | {ours} | {producer} | {theirs} | {ratio:.2} |");
        let threads = if arch == Arch::Sm90a { 384 } else { 256 };
        if (row.tile.as_str(), row.threads) != (tile, threads) {
            misses.push(format!("{workload} on {arch}: the tile is not Triton's, {tile} with {threads} threads"));
        }
        misses.extend(
            (ratio > most).then(|| format!("{workload}{note} on {arch}: the loop is over {most} times Triton's")),
        );
    }
    Ok(())
}

/// The instructions from a label to the last branch back to it, in the shortest such loop that has `mnemonic`.
fn shortest_loop(sass: &[String], mnemonic: &str) -> Option<usize> {
    let loops = sass.iter().enumerate().filter_map(|(start, line)| {
        let target = format!("({})", line.strip_suffix(':')?);
        // ptxas puts the retry of a wait after the exit, whence it branches back into the middle of its loop.
        let body = sass[start..].split(|line| line.starts_with("EXIT")).next()?;
        let body = &body[..=body.iter().rposition(|line| line.contains(&target))?];
        body.iter().any(|line| line.contains(mnemonic)).then(|| body.iter().filter(|line| !line.ends_with(':')).count())
    });
    loops.min()
}
