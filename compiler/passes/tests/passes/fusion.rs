//! The fuse pass and the plan of the workspace, on random pipelines and on long chains.

use std::collections::BTreeMap;
use std::fmt::Write;

use tilekiln_generator::{Options, PIPELINES, generate};
use tilekiln_ir::interpreter::Cut;
use tilekiln_ir::{Grid, Kernel, Op, Stmt, TensorId, check_rules};
use tilekiln_passes::{Outcome, fuse, temps};

use crate::oracle::{assert_same, expectation, expectations};
use crate::parse;
use crate::pipeline::{check, poisoned};

/// `TILEKILN_SEEDS=first..last` tries other seeds.
#[test]
fn pipelines_keep_their_meaning_through_every_kind_of_fusion() {
    let seeds = std::env::var("TILEKILN_SEEDS").unwrap_or("0..150".to_owned());
    let [first, last] = <[&str; 2]>::from(seeds.split_once("..").unwrap()).map(|seed| seed.parse::<u64>().unwrap());
    let (mut outcomes, mut sharing) = (BTreeMap::<Outcome, u64>::new(), 0);
    for seed in first..last {
        let (original, runs) = generate(PIPELINES + seed, Options { volume: 50, portable: false });
        let expected: Vec<_> = runs.iter().map(|run| expectation(&original, run.sample(&original))).collect();
        let mut fused = original.clone();
        let decisions = fuse(&mut fused);
        decisions.iter().for_each(|decision| *outcomes.entry(decision.outcome).or_default() += 1);
        check_rules(&fused).unwrap_or_else(|fault| panic!("{fault}\n{original}\n{fused}"));
        for (inputs, outputs) in &expected {
            let found = inputs.run(&poisoned(&fused), Cut::Spans(3)).unwrap();
            assert_eq!(found.difference(outputs, 0.0), None, "{original}\nbecame\n{fused}");
        }
        // What could be streamed before still can.
        if let Err(refusal) = check(&original, &fused, &expected[..1], 4, u64::MAX) {
            assert!(
                check(&original, &original, &expected[..1], 4, u64::MAX).is_err(),
                "{refusal}\n{original}\n{fused}"
            );
        }
        let kept = decisions.iter().filter(|decision| decision.outcome == Outcome::Kept).count();
        let is_fill = |grid: &&Grid| grid.body.stmts.len() == 2;
        assert!(kept + 1 + fused.grids.iter().filter(is_fill).count() >= fused.grids.len(), "{decisions:#?}\n{fused}");
        sharing += u64::from(check_regions(&fused));
    }
    println!("{outcomes:?}, {sharing} sharing memory");
    use Outcome::*;
    for outcome in [Chain, Epilogue, Rows, Siblings, Inlined, Common, Dead, Kept] {
        assert!(outcomes.get(&outcome).is_some_and(|count| count * 50 > last - first), "few {outcome:?}: {outcomes:?}");
    }
    assert!(sharing * 100 > last - first, "only {sharing} kernels share memory");
}

/// Checks that temps of one region take turns, and that only the first is zeroed. Returns whether any share one.
fn check_regions(kernel: &Kernel) -> bool {
    let life = |id: TensorId| {
        let touches = |stmt: &&Stmt| match stmt {
            Stmt::Let(value) => matches!(kernel.values[*value].op, Op::Load { tensor, .. } if tensor == id),
            stmt => matches!(stmt, Stmt::Store { tensor, .. } if *tensor == id),
        };
        let uses = |grid: &Grid| grid.body.walk().iter().any(touches);
        (kernel.grids.iter().position(uses).unwrap(), kernel.grids.iter().rposition(uses).unwrap())
    };
    let mut tenants = Vec::from_iter(temps(kernel).iter().map(|temp| (temp.region, life(temp.id), temp.zeroed)));
    tenants.sort();
    let successions: Vec<_> = tenants.windows(2).filter(|pair| pair[0].0 == pair[1].0).collect();
    for pair in &successions {
        let [(_, (_, ended), _), (_, (began, _), zeroed)] = [pair[0], pair[1]];
        assert!(ended < began && !zeroed, "{tenants:?}\n{kernel}");
    }
    !successions.is_empty()
}

/// Links that each make `%b` of `%a`, which is a row of `FROM`.
const POINTWISE: &str = "%b = mul %a, 3";
const ROW_WISE: &str = "%m = reduce max %a over C; %q = div %m, %a; %b = sub %a, %q";
const STENCIL: &str = "%r = index r; %up = sub %r, 1; %c = load FROM[%up, C]; %b = xor %a, %c";
const APART: &str = "%all = load FROM[R, C]; %m = reduce max %all over R; %b = sub %a, %m";

fn chain(link: &str, links: usize) -> Kernel {
    let mut text = "kernel chain(t0: &i32[R, C], y: &mut i32[R, C]) {\n".to_owned();
    (1..links).for_each(|link| writeln!(text, "temp t{link}: i32[R, C]").unwrap());
    text += "check R fits_i32 \"index\"\n";
    for from in 0..links {
        let to = if from + 1 == links { "y".to_owned() } else { format!("t{}", from + 1) };
        let link = link.replace("FROM", &format!("t{from}"));
        writeln!(text, "grid r = span(R) {{ %a = load t{from}[r, C]; {link}; store {to}[r, C] = %b }}").unwrap();
    }
    parse(&(text + "}"))
}

#[test]
fn long_chains_fuse_as_far_as_pays_and_take_turns_in_two_regions() {
    // Each fold along a long row makes one more pass over all that precedes it, and each stencil doubles the loads.
    for (link, most_grids) in [(POINTWISE, 1), (ROW_WISE, 25), (STENCIL, 50), (APART, 100)] {
        let original = chain(link, 100);
        let mut fused = original.clone();
        fuse(&mut fused);
        let regions = temps(&fused).iter().map(|temp| temp.region + 1).max().unwrap_or(0);
        assert!((most_grids / 2..=most_grids).contains(&fused.grids.len()), "{} grids of {link}", fused.grids.len());
        assert_eq!(regions, if most_grids == 1 { 0 } else { 2 });
        assert_same(&original, &fused, &expectations(&original)[..1]);
    }
}

/// Every trial copies values into the arena, so its growth counts the pass's work without a clock.
#[test]
fn ten_times_the_grids_take_about_ten_times_the_copies() {
    for link in [POINTWISE, ROW_WISE, STENCIL] {
        let [few, many] = [32, 320].map(|links| {
            let mut kernel = chain(link, links);
            fuse(&mut kernel);
            kernel.values.len()
        });
        assert!(many < 14 * few, "{few} values, then {many}, for {link}");
    }
}

#[test]
fn a_temp_in_used_memory_is_zeroed_by_a_grid() {
    let original = parse(
        "kernel counts(x: &i32[N], y: &mut i32[N]) {
           temp first: i32[N]
           temp second: i32[N]
           temp third: i32[N + 70]
           grid n = span(N) { %x = load x[n]; atomic add first[%x] = 1 }
           grid n = span(N) { %x = load first[n]; atomic add second[%x] = 1 }
           grid n = span(N) { %x = load second[n]; atomic add third[%x] = 1 }
           grid n = span(N) { %x = load third[n]; store y[n] = %x }
         }",
    );
    let mut fused = original.clone();
    fuse(&mut fused);
    let temps = temps(&fused);
    assert_eq!(Vec::from_iter(temps.iter().map(|temp| (temp.region, temp.zeroed))), [(0, true), (1, true), (0, false)]);
    assert_eq!(fused.grids.len(), 5);
    assert_same(&original, &poisoned(&fused), &expectations(&original));
}
