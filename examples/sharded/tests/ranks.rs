//! Several local ranks against one process.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use long_context::{DEPTH, HEADS, error};
use tempfile::NamedTempFile;

fn mpirun(ranks: usize, keys: &str, file: &Path) -> Output {
    let libraries = Command::new("mpicc").arg("--showme:libdirs").output().expect("Open MPI's mpicc is on the path");
    Command::new("mpirun")
        .args(["--allow-run-as-root", "--oversubscribe", "--timeout", "120", "-n", &ranks.to_string()])
        // The ranks talk through memory alone.
        .args(["--mca", "pml", "ob1", "--mca", "btl", "self,vader", env!("CARGO_BIN_EXE_sharded"), keys])
        .arg(file)
        .env("LD_LIBRARY_PATH", String::from_utf8_lossy(&libraries.stdout).trim().replace(' ', ":"))
        .env("TILEKILN_DEVICE", "cpu")
        .output()
        .expect("mpirun is on the path")
}

fn attention(ranks: usize, keys: &str) -> Vec<f32> {
    let file = NamedTempFile::new().unwrap();
    let done = mpirun(ranks, keys, file.path());
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    let numbers =
        Vec::from_iter(fs::read_to_string(file).unwrap().split_whitespace().map(|word| word.parse().unwrap()));
    assert_eq!(numbers.len(), HEADS * DEPTH);
    numbers
}

/// With three keys, one of four ranks has none.
#[test]
fn two_and_four_ranks_agree_with_one() {
    for keys in ["10007", "3"] {
        let alone = attention(1, keys);
        for ranks in [2, 4] {
            let error = error(&attention(ranks, keys), &alone);
            assert!(error < 1e-5, "{ranks} ranks on {keys} keys are off by {error}");
        }
    }
}

/// mpirun's own status after a timeout is another.
#[test]
fn a_wrong_argument_ends_every_rank() {
    assert_eq!(mpirun(2, "many", NamedTempFile::new().unwrap().path()).status.code(), Some(1));
}
