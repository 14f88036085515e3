//! The quick run of the fuzzer, its fixtures, and the checks of the CPU's objects.

mod limits;
mod objects;
mod tint;

use std::fs;
use std::path::Path;

use tilekiln_bundle::Arch;
use tilekiln_fuzz::{Case, Lane, Tally, Verdict, Worker, shrink};
use tilekiln_generator::Run;
use tilekiln_ir::{Kernel, Op, Stmt};
use tilekiln_lanes::not_run;

/// The text of each `.tile` file in a folder, with its name.
fn files(folder: &str) -> Vec<(String, String)> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let read =
        |path: std::path::PathBuf| (path.file_stem().unwrap().display().to_string(), fs::read_to_string(path).unwrap());
    let mut files: Vec<_> = entries.map(|entry| read(entry.unwrap().path())).collect();
    files.sort();
    assert!(!files.is_empty(), "{folder} is empty");
    files
}

fn fixtures() -> Vec<(String, Kernel)> {
    files("../../compiler/ir/tests/fixtures")
        .into_iter()
        .map(|(name, text)| (name, Kernel::parse(&text).unwrap()))
        .collect()
}

/// Fails unless each case that the lane takes agrees or is refused. Gives the counts, unless the lane cannot start.
fn check(lane: Lane, cases: impl IntoIterator<Item = (String, Case)>) -> Option<Tally> {
    let (mut worker, mut tally) = (Worker::new(env!("CARGO_BIN_EXE_tilekiln-fuzz")), Tally::default());
    for (name, case) in cases.into_iter().filter(|(_, case)| lane.takes(case)) {
        match worker.check(lane, &case) {
            // The lane of pairs stands in for this one.
            Verdict::Absent(reason) if lane == Lane::Device(Arch::X86V4) && reason.contains("it lacks avx512") => {
                tilekiln_lanes::say_not_run(&format!("the fuzzer's {lane} lane"), &reason);
                return None;
            }
            Verdict::Absent(reason) => {
                not_run(&format!("the fuzzer's {lane} lane"), &reason);
                return None;
            }
            Verdict::Failed(fault) => {
                panic!("{name} on {lane}: {fault}\nshrink it with `tilekiln-fuzz shrink {name} {lane}`")
            }
            verdict => tally.add(&verdict),
        }
    }
    Some(tally)
}

/// Each lane takes seeds of its own, as many as it can run in some seconds.
macro_rules! lanes {
    ($($test:ident $name:literal $seeds:expr;)*) => {
        $(#[test]
        fn $test() {
            let cases = $seeds.map(|seed: u64| (seed.to_string(), Case::generate(seed)));
            if let Some(tally) = check(Lane::named($name).unwrap(), cases) {
                assert!(tally.agreed > 4 * tally.refused, "{tally}");
            }
        })*

        #[test]
        fn every_lane_has_a_test() {
            let (mut tested, mut all) = (vec![$($name),*], Vec::from_iter(Lane::all().iter().map(Lane::to_string)));
            tested.sort_unstable();
            all.sort_unstable();
            assert_eq!(tested, all);
        }
    };
}

lanes! {
    random_kernels_on_x86_64_v2 "x86-64-v2" 0..150;
    random_kernels_on_x86_64_v3 "x86-64-v3" 150..170;
    random_kernels_on_x86_64_v4 "x86-64-v4" 170..190;
    random_kernels_on_x86_64_v4_as_pairs "x86-64-v4-as-pairs" 1000..1012;
    random_kernels_on_aarch64 "aarch64" 190..230;
    random_kernels_on_sm_75 "sm_75" 230..245;
    random_kernels_on_sm_80 "sm_80" 245..260;
    random_kernels_on_sm_90a "sm_90a" 330..345;
    random_kernels_on_wgsl "wgsl" 260..290;
    random_kernels_on_wgsl_as_ptx "wgsl-as-ptx" 290..300;
    random_kernels_on_subgroups "subgroups" 300..320;
    random_kernels_on_subgroups_as_ptx "subgroups-as-ptx" 320..330;
}

#[test]
fn random_pipelines_on_every_lane() {
    for (lane, first) in Lane::all().into_iter().zip((tilekiln_generator::PIPELINES..).step_by(4)) {
        let cases = (first..first + 4).map(|seed| (seed.to_string(), Case::generate(seed)));
        check(lane, cases).inspect(|tally| assert!(tally.agreed > tally.refused, "on {lane}: {tally}"));
    }
}

#[test]
fn random_products_on_tensor_cores() {
    let mut seeds = Case::PRODUCTS..;
    for (name, count) in [("sm_90a", 24), ("sm_80", 6)] {
        let cases = seeds.by_ref().take(count).map(|seed| (seed.to_string(), Case::generate(seed)));
        check(Lane::named(name).unwrap(), cases).inspect(|tally| assert_eq!(tally.refused, 0, "on {name}"));
    }
}

#[test]
fn random_dots_of_bytes_on_each_cpu_rung() {
    let mut seeds = Case::BYTE_DOTS..;
    for (name, count) in
        [("x86-64-v2", 40), ("x86-64-v3", 8), ("x86-64-v4", 8), ("x86-64-v4-as-pairs", 4), ("aarch64", 12)]
    {
        let cases = seeds.by_ref().take(count).map(|seed| (seed.to_string(), Case::generate(seed)));
        check(Lane::named(name).unwrap(), cases).inspect(|tally| assert_eq!(tally.refused, 0, "on {name}"));
    }
}

#[test]
fn regressions_stay_fixed_on_every_lane() {
    for lane in Lane::all() {
        let cases = files("regressions").into_iter().map(|(name, text)| (name, text.parse().unwrap()));
        check(lane, cases).inspect(|tally| assert_eq!(tally.refused, 0, "on {lane}"));
    }
}

#[test]
fn the_fixtures_run_on_aarch64_at_ragged_sizes() {
    let cases = fixtures().into_iter().map(|(name, kernel)| {
        let run = |(seed, sizes): (u64, [i64; 3])| Run {
            seed,
            dims: kernel.interface.dims.values().cloned().zip(sizes).collect(),
        };
        let runs = (0..).zip([[3, 67, 35], [7, 19, 131], [1, 1, 1], [2, 0, 3]]).map(run).collect();
        // These kernels are not exact. A result in f16 may be off by its last bit.
        let tolerance = if name.ends_with("f16") { 1e-3 } else { 1e-5 };
        (name, Case { kernel, runs, portable: false, tolerance })
    });
    check(Lane::named("aarch64").unwrap(), cases).inspect(|tally| assert_eq!(tally.refused, 0));
}

#[test]
fn a_wrong_value_is_a_failure() {
    // With no tolerance, a bounded function is bound to differ from the interpreter's somewhere.
    let text = "// run 1 N=4000\nkernel k(wild: &f32[N], y: &mut f32[N]) { grid { %w = load wild[N]; %y = tanh %w; store y[N] = %y } }";
    let verdict = Worker::new(env!("CARGO_BIN_EXE_tilekiln-fuzz"))
        .check(Lane::named("x86-64-v2").unwrap(), &text.parse().unwrap());
    assert!(matches!(&verdict, Verdict::Failed(fault) if fault.starts_with("a wrong value: y[")), "{verdict:?}");
}

#[test]
fn shrinking_leaves_little_but_the_fault() {
    let stmts =
        |case: &Case| case.kernel.grids.iter().flat_map(|grid| grid.body.walk()).cloned().collect::<Vec<Stmt>>();
    let has_dot = |case: &Case| {
        stmts(case)
            .iter()
            .any(|stmt| matches!(stmt, Stmt::Let(value) if matches!(case.kernel.values[*value].op, Op::Dot { .. })))
    };
    let large = (0..).map(Case::generate).find(|case| has_dot(case) && (50..100).contains(&stmts(case).len())).unwrap();
    let small = shrink(large, has_dot);
    assert!(has_dot(&small) && stmts(&small).len() <= 16 && small.runs.len() == 1, "{small}");
}

#[test]
fn the_generator_makes_every_operation_type_and_statement() {
    let text: String = (0..1000).map(|seed| Case::generate(seed).kernel.to_string_without_locations()).collect();
    let words: std::collections::BTreeSet<&str> =
        text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    let others = "const scalar size index start end broadcast select mul_add cast bitcast load reduce scan dot plus gather \
                  store scatter atomic for carry if assert break continue span each whole tile temp reduce_with scan_with parallel";
    let missing: Vec<&str> = (tilekiln_ir::UnaryOp::ALL.iter().map(|op| op.name()))
        .chain(tilekiln_ir::BinaryOp::ALL.iter().map(|op| op.name()))
        .chain(tilekiln_ir::CompareOp::ALL.iter().map(|op| op.name()))
        .chain(tilekiln_ir::DType::ALL.map(|dtype| dtype.name()))
        .chain(others.split_whitespace())
        .filter(|word| !words.contains(word))
        .collect();
    assert_eq!(missing, [""; 0]);
}
