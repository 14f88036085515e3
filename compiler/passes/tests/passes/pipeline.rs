//! All the passes in a row, on real kernels and on random ones.

use std::fmt::Write;

use tilekiln_generator::{Options, generate};
use tilekiln_ir::interpreter::{Cut, Sample};
use tilekiln_ir::{AxisKind, Const, Diagnostic, Kernel, check_rules};
use tilekiln_passes::{Outcome, Roles, fuse, mask, roll, simplify, temps};

use crate::oracle::{assert_same, expectation, expectations, scheduled, whole_axes};
use crate::{cases, parse};

/// Schedules, rolls and masks `fused`, and compares each stage with the original.
pub fn check(
    original: &Kernel,
    fused: &Kernel,
    expected: &[(Sample, Sample)],
    span: u32,
    long: u64,
) -> Result<(), Diagnostic> {
    let mut kernel = scheduled(fused, span, long);
    roll(&mut kernel)?;
    let mut axes = kernel.grids.iter().flat_map(|grid| Roles::of(&kernel, grid).of.into_keys());
    assert!(axes.all(|axis| kernel.axes[axis].kind != AxisKind::Long), "{kernel}");
    assert_same(original, &kernel, &expected[..1]);
    mask(&mut kernel);
    assert_same(original, &kernel, expected);
    Ok(())
}

fn check_every_set_of_long_axes(original: &Kernel, expected: &[(Sample, Sample)]) {
    let mut fused = original.clone();
    fuse(&mut fused);
    assert_same(original, &fused, expected);
    // Grids roll apart from each other, so the sets of each need only be tried once.
    let counts =
        fused.grids.iter().map(|grid| whole_axes(&Kernel { grids: vec![grid.clone()], ..fused.clone() }).len());
    let counts: Vec<usize> = counts.collect();
    for set in 0..1_u64 << counts.iter().max().unwrap() {
        let long = counts.iter().rev().fold(0, |long, &count| long << count | set & ((1 << count) - 1));
        for span in [3, 4] {
            check(original, &fused, expected, span, long).unwrap_or_else(|refusal| panic!("{refusal}\n{fused}"));
        }
    }
}

#[test]
fn the_showcase_rolls_for_every_set_of_long_axes() {
    for original in cases(include_str!("cases/showcase.tile")) {
        let expected = match original.name.as_str() {
            "matvec_q4" => Vec::from_iter([(96, 5), (32, 1), (0, 2)].map(|(k, n)| {
                // These bytes also make finite scales.
                let bytes = [7.0, 44.0, 201.0, 33.0, 150.0, 18.0, 99.0, 41.0, 240.0, 20.0];
                expectation(&original, Sample::new(&original, &[("K", k), ("N", n)], 1).with("w", &bytes))
            })),
            "decode" => Vec::from_iter([(19, 19.0), (19, 5.0), (8, 8.0), (0, 0.0)].map(|(keys, length)| {
                let inputs = Sample::new(&original, &[("H", 6), ("G", 2), ("L", keys), ("D", 5)], 1);
                expectation(&original, inputs.with("len", &[length]))
            })),
            _ => expectations(&original),
        };
        check_every_set_of_long_axes(&original, &expected);
    }
}

#[test]
fn the_shared_fixtures_pass_through() {
    for text in [
        include_str!("../../../ir/tests/fixtures/softmax.tile"),
        include_str!("../../../ir/tests/fixtures/matmul_f16.tile"),
        include_str!("../../../ir/tests/fixtures/linear_gelu.tile"),
        include_str!("../../../ir/tests/fixtures/attention.tile"),
    ] {
        let original = parse(text);
        check_every_set_of_long_axes(&original, &expectations(&original));
    }
    // Attention carries its one whole axis round a loop, so that axis needs a bound.
    let original = parse(&include_str!("../../../ir/tests/fixtures/attention.tile").replace("64", "E"));
    let (mut fused, expected) = (original.clone(), expectations(&original));
    fuse(&mut fused);
    assert!(check(&original, &fused, &expected, 4, 1).unwrap_err().message.contains("carried round a loop"));
}

#[test]
fn a_long_dot_rolls_into_the_loop_that_a_user_would_write() {
    let matmul = |body: &str| {
        let head = "kernel matmul(a: &f32[M, K], b: &f32[K, N], c: &mut f32[M, N])";
        let text = format!("{head} {{ grid m = span(M), n = span(N) {{ {body}\n store c[m, n] = %c }} }}");
        let mut kernel = scheduled(&parse(&text), 4, u64::MAX);
        roll(&mut kernel).unwrap();
        simplify(&mut kernel);
        kernel.to_string_without_locations()
    };
    let product = "%a = load a[m, K]; %b = load b[K, n]; %p = dot %a, %b over K";
    let by_hand = format!(
        "%zero = broadcast 0.0 over m, n
         %c = for K = span(K) carry(%acc = %zero) {{ {product}; %next = add %p, %acc; yield %next }}"
    );
    assert_eq!(matmul(&product.replace("%p", "%c")), matmul(&by_hand));
}

#[test]
fn reductions_that_nest_too_deep_are_refused() {
    let mut text =
        "kernel alternate(a: &f32[M, N], y: &mut f32[N]) { grid { %a = load a[M, N]; %v0 = broadcast 1.0 over N\n"
            .to_owned();
    for step in 0..20 {
        let next = step + 1;
        writeln!(text, "%u{step} = dot %a, %v{step} over N; %v{next} = dot %a, %u{step} over M").unwrap();
    }
    let mut kernel = scheduled(&parse(&(text + "store y[N] = %v20 } }")), 4, u64::MAX);
    let refusal = roll(&mut kernel).unwrap_err();
    assert!(refusal.message.contains("more than 32 deep") && refusal.help.is_some(), "{refusal}");
}

/// `TILEKILN_SEEDS=first..last` tries other seeds.
#[test]
fn random_kernels_keep_their_meaning() {
    let seeds = std::env::var("TILEKILN_SEEDS").unwrap_or("0..400".to_owned());
    let [first, last] = <[&str; 2]>::from(seeds.split_once("..").unwrap()).map(|seed| seed.parse::<u64>().unwrap());
    let (mut compared, mut merged, mut inlined, mut rolled, mut refused) = (0, 0, 0, 0, 0);
    for seed in first..last {
        let (mut original, runs) = generate(seed, Options { volume: 200, portable: false });
        // The test's own table chooses the sizes.
        original.axes.values_mut().for_each(|axis| axis.hint = None);
        let expected = runs.iter().map(|run| run.sample(&original)).filter_map(|inputs| {
            // A launch whose assertion fails leaves nothing to compare.
            Some((inputs.clone(), inputs.run(&original, Cut::Whole).ok()?))
        });
        let (mut fused, expected) = (original.clone(), Vec::from_iter(expected));
        if expected.is_empty() {
            continue;
        }
        compared += 1;
        let decisions = fuse(&mut fused);
        merged += u64::from(decisions.iter().any(|decision| decision.outcome <= Outcome::Siblings));
        inlined += u64::from(decisions.iter().any(|decision| decision.outcome == Outcome::Inlined));
        check_rules(&fused).unwrap_or_else(|fault| panic!("{fault}\n{original}\n{fused}"));
        assert_same(&original, &fused, &expected);
        assert_same(&original, &poisoned(&fused), &expected);
        for (span, long) in [(2, u64::MAX), (3, seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20), (4, 0)] {
            match check(&original, &fused, &expected, span, long) {
                Ok(()) => rolled += 1,
                Err(_) => refused += 1,
            }
        }
    }
    // The test would prove little if the generator or the passes mostly gave up.
    let counts = format!("{compared} compared, {merged} merged, {inlined} inlined, {rolled} rolled, {refused} refused");
    println!("{counts}");
    assert!(
        compared * 2 > last - first && merged * 10 > compared && inlined * 20 > compared && refused * 5 < rolled,
        "{counts}"
    );
}

/// The kernel with a first grid that spoils each temp that is said to need no zeros.
pub fn poisoned(kernel: &Kernel) -> Kernel {
    let mut grids = String::new();
    for temp in temps(kernel).into_iter().filter(|temp| !temp.zeroed) {
        let data = &kernel.interface.tensors[temp.id];
        let (mut axes, mut index) = (String::new(), Vec::new());
        for (number, extent) in data.shape.iter().enumerate() {
            write!(axes, "j{number} = whole({}); ", kernel.interface.spell(extent)).unwrap();
            index.push(format!("j{number}"));
        }
        let poison = Const::int(data.dtype, 12345);
        writeln!(grids, "grid {{ {axes}store {}[{}] = {poison} }}", data.name, index.join(", ")).unwrap();
    }
    Kernel::parse(&kernel.to_string().replacen("  grid", &(grids + "grid"), 1)).unwrap()
}
