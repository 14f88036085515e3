//! The simulator passes our PTX because it is right: with one safeguard cut out, it reports the fault.

use tilekiln_bundle::{Arch, Code};
use tilekiln_ptx_report::{Host, simulate};
use tilekiln_ptx_sim::FaultKind;

use crate::check::{fixture, parse, sample};

/// Damages each line of the `main` variant that `cut` changes, one at a time, and gives the faults.
fn faults(name: &str, arch: Arch, size: &[i64], cut: fn(&str) -> Option<String>) -> Vec<Option<FaultKind>> {
    faults_in(&fixture(name), arch, size, cut)
}

fn faults_in(text: &str, arch: Arch, size: &[i64], cut: fn(&str) -> Option<String>) -> Vec<Option<FaultKind>> {
    let (kernel, fused) = parse(text);
    let (artifacts, sample) = (tilekiln_gpu::compile(&fused, arch).unwrap(), &sample(&kernel, size));
    let whole = artifacts.iter().find(|artifact| artifact.variant == "main").unwrap();
    assert!(simulate(Host { artifact: whole, sample }).is_ok());
    let Code::Ptx { grids, .. } = &whole.code else { panic!("{arch} is not PTX") };
    let lines: Vec<&str> = grids[0].source.lines().collect();
    let cuts = lines.iter().enumerate().filter_map(|(number, line)| Some((number, cut(line)?)));
    let fault = |(number, line): (usize, String)| {
        let mut artifact = whole.clone();
        if let Code::Ptx { grids, .. } = &mut artifact.code {
            grids[0].source = [&lines[..number], &[&line], &lines[number + 1..]].concat().join("\n").into();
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

/// The faults of the f16 matmul on sm_90a. Each workgroup has two tiles, and each tile more steps than the ring stages.
fn hopper(cut: fn(&str) -> Option<String>) -> Vec<Option<FaultKind>> {
    faults_in(&crate::hopper::wide_matmul(), Arch::Sm90a, &[392, 328, 8], cut)
}

/// `line` with `from` changed to `to`, if it has that.
fn change(line: &str, from: &str, to: &str) -> Option<String> {
    line.contains(from).then(|| line.replace(from, to))
}

#[test]
fn sums_are_not_read_before_their_wait() {
    let cut = |line: &str| line.contains("wgmma.wait_group.sync.aligned 0").then(String::new);
    assert_eq!(hopper(cut), [Some(FaultKind::UnfinishedWgmma)]);
    assert_eq!(faults("attention_f16", Arch::Sm90a, &[1, 264], cut), [Some(FaultKind::UnfinishedWgmma); 4]);
    assert_eq!(hopper(|line| line.contains("wgmma.fence").then(String::new)), [Some(FaultKind::MissingWgmmaFence)]);
}

#[test]
fn no_buffer_is_reused_too_early() {
    assert_eq!(hopper(|line| change(line, "aligned 1;", "aligned 2;")), [Some(FaultKind::EarlyReuse)]);
    let expected = [FaultKind::EarlyReuse, FaultKind::EarlyReuse, FaultKind::UnfinishedStore];
    assert_eq!(hopper(|line| line.contains("bulk.wait_group").then(String::new)), expected.map(Some));
    assert_eq!(hopper(|line| line.contains("bar.sync 1").then(String::new)).iter().flatten().count(), 4);
}

#[test]
fn both_sides_wait_for_their_signals() {
    let found = hopper(|line| line.contains("try_wait").then(|| "mov.pred %p0, 1;".into()));
    assert_eq!(found, [Some(FaultKind::EarlyReuse), Some(FaultKind::UnobservedLoad)]);
}

#[test]
fn every_proxy_fence_after_a_store_or_a_copy_is_needed() {
    let cut = |line: &str| line.contains("fence.proxy").then(String::new);
    // The first follows only `mbarrier.init`.
    assert_eq!(hopper(cut)[1..], [Some(FaultKind::MissingProxyFence); 2]);
    // The threads copy an operand whose rows are looked up, and write one that they compute.
    let text = "kernel k<M, K, N, R>(a: &f16[M, K], rows: &i32[N], b: &f16[R, K], c: &mut f32[M, N]) {
      grid m = span(M, tile 64), n = span(N, tile 32) {
        %zeros = broadcast 0.0 over m, n; %rows = load rows[n]
        %sum = for k = span(K, tile 32) carry(%acc = %zeros) {
          %b = load b[%rows, k]; %a = load a[m, k]; %next = dot %a, %b over k plus %acc
          yield %next
        }
        store c[m, n] = %sum
      }
    }";
    let computed = text
        .replace("%b = load b[%rows, k]", "%wide = load b[n, k]; %b: f16 = cast %wide")
        .replace("b: &f16", "b: &f32");
    for text in [text, &computed] {
        assert_eq!(faults_in(text, Arch::Sm90a, &[64, 96, 32, 9], cut)[1..], [Some(FaultKind::MissingProxyFence)]);
    }
}

#[test]
fn the_expected_bytes_are_exact() {
    assert_eq!(hopper(|line| change(line, "], 49152;", "], 40960;")), [Some(FaultKind::TooFewBytesExpected)]);
    assert_eq!(hopper(|line| change(line, "], 49152;", "], 49168;")), [Some(FaultKind::TooManyBytesExpected)]);
}

#[test]
fn a_lost_release_or_too_many_registers_is_a_deadlock() {
    assert_eq!(
        hopper(|line| line.contains("mbarrier.arrive.shared").then(String::new)),
        [Some(FaultKind::Deadlock); 2]
    );
    assert_eq!(
        hopper(|line| change(line, "inc.sync.aligned.u32 232", "inc.sync.aligned.u32 240")),
        [Some(FaultKind::Deadlock)]
    );
}
