//! The simulator passes our PTX because it is right: with one safeguard cut out, it reports the fault.

use tilekiln_bundle::{Arch, Code};
use tilekiln_ptx_report::{Host, simulate};
use tilekiln_ptx_sim::FaultKind;

use crate::check::{fixture, parse, sample};

/// Damages each line of the `main` variant that `cut` changes, one at a time, and gives the faults.
fn faults(name: &str, arch: Arch, size: &[i64], cut: fn(&str) -> Option<String>) -> Vec<Option<FaultKind>> {
    let (kernel, fused) = parse(&fixture(name));
    let (artifacts, sample) = (tilekiln_gpu::compile(&fused, arch).unwrap(), &sample(&kernel, size));
    let whole = artifacts.iter().find(|artifact| artifact.variant == "main").unwrap();
    assert!(simulate(Host { artifact: whole, sample }).is_ok());
    let Code::Ptx { grids, .. } = &whole.code else { panic!("{arch} is not PTX") };
    let lines: Vec<&str> = grids[0].source.lines().collect();
    let cuts = lines.iter().enumerate().filter_map(|(number, line)| Some((number, cut(line)?)));
    let fault = |(number, line): (usize, String)| {
        let mut artifact = whole.clone();
        if let Code::Ptx { grids, .. } = &mut artifact.code {
            grids[0].source = [&lines[..number], &[&line], &lines[number + 1..]].concat().join("\n");
        }
        simulate(Host { artifact: &artifact, sample }).err().map(|fault| fault.kind)
    };
    cuts.map(fault).collect()
}

#[test]
fn every_barrier_is_needed() {
    let cut = |line: &str| line.contains("bar.sync").then(String::new);
    for (name, arch, size) in [
        ("matmul_f16", Arch::Sm75, &[8, 72, 8][..]),
        ("matmul_f16", Arch::Sm80, &[8, 264, 8]),
        ("softmax", Arch::Sm80, &[1, 8192]),
    ] {
        let faults = faults(name, arch, size, cut);
        let caught = |fault: &Option<FaultKind>| {
            matches!(fault, Some(FaultKind::SharedRace | FaultKind::UnfinishedCopy | FaultKind::UninitializedMemory))
        };
        assert!(faults.len() >= 2 && faults.iter().all(caught), "{name} on {arch}: {faults:?}");
    }
}

#[test]
fn every_wait_is_needed() {
    let cut = |line: &str| line.contains("cp.async.wait_group").then(String::new);
    assert_eq!(faults("matmul_f16", Arch::Sm80, &[8, 264, 8], cut), [Some(FaultKind::UnfinishedCopy); 2]);
}

#[test]
fn every_mask_is_needed() {
    let cut = |line: &str| Some(line.split_once(' ')?.1.to_owned()).filter(|rest| rest.contains(".global.v4"));
    assert_eq!(faults("softmax", Arch::Sm75, &[1, 100], cut), [Some(FaultKind::OutOfBounds); 16]);
}
