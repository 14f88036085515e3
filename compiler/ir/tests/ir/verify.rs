use tilekiln_ir::interpreter::{Cut, Sample};
use tilekiln_ir::{Kernel, check_rules, verify};

use crate::{EVERYTHING, FIXTURES};

#[track_caller]
fn check(body: &str, expect: &str) {
    let text =
        format!("kernel k(x: &f32[M, N], y: &mut f32[M, N]) {{ grid m = span(M) {{ %x = load x[m, N]; {body} }} }}");
    assert_eq!(verify(&Kernel::parse(&text).unwrap()).unwrap_err().message, expect);
}

#[test]
fn fixtures_are_well_formed() {
    for text in FIXTURES.into_iter().chain([EVERYTHING]) {
        assert_eq!(verify(&Kernel::parse(text).unwrap()), Ok(()));
    }
}

#[test]
fn types_and_shapes() {
    check("%a = add %x, 1", "`add` mixes f32 and i32");
    check("%a = exp 1", "`exp` does not take i32");
    check("%a: f32[m] = exp %x", "an operation gives f32[m, N], but its value claims f32[m]");
    check("%a: u8 = bitcast %x", "`bitcast` cannot turn f32 into u8");
    check("%a = reduce sub %x over N", "`sub` cannot fold");
    check("%a = dot %x, 1.0 over N", "`dot` runs over `N`, which its operand lacks");
    check("%a = mask %x over N with 0.0", "a kernel that is not masked holds a mask");
    check("%a = load x[m]", "`x` has 2 dimensions, but its index has 1");
    check("%a = load x[m, %x]", "`x` is indexed with f32");
}

#[test]
fn stores() {
    check("store x[m, N] = %x", "`x` is stored to, but it is not `&mut`");
    check("store y[m, 0] = %x", "the value stored to `y` has the axis `N`, which the index lacks");
    check("atomic xor y[m, 0] = %x", "there is no atomic `xor` on f32");
}

#[test]
fn scopes() {
    check("if true { %a = exp %x }; %b = exp %a", "a tile is used outside the block that computes it");
    let outside = "`k`, or a tile that has that axis, is used outside the loop over `k`";
    check("for k = span(N) { %a = load x[m, k] }; %b = exp %a", outside);
    check("k = span(N); %a = index k", outside);
    check(
        "if true { %e: i64 = size N; j = whole(0..%e) }; %a = index j",
        "`j` is used outside the block that computes its bounds",
    );
    check("for k = each(N) { %a = broadcast 1 over k }", "a tile has the `each` axis `k`");
}

#[test]
fn exits() {
    check("if true { break }", "only an arm of a branch inside a loop may continue or break");
    check("%r = for k = span(N) carry(%a = 0.0) { yield %x }", "a tile of f32[m, N] is passed on as one of f32[]");
    check("%r = if true { yield 1 }", "a block ends with 0 values, where 1 are needed");
    check("%c = lt %x, 0.0; if %c {}", "a condition must be one bool, not a tile of bool[m, N]");
}

/// Replaces one word of a good text with another, many times over. Whatever verifies must print, check and run.
#[test]
fn no_text_panics() {
    let (mut state, mut refused, mut accepted) = (1u64, 0, 0);
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % below
    };
    for text in [EVERYTHING, FIXTURES[0], FIXTURES[4], FIXTURES[6]] {
        let words: Vec<&str> = text.split_inclusive(|next: char| !next.is_alphanumeric()).collect();
        let inputs = |kernel: &Kernel| {
            let dims: Vec<_> = kernel.interface.dims.values().map(|name| (name.as_str(), 2)).collect();
            Sample::new(kernel, &dims, 0)
        };
        for _ in 0..5000 {
            let mut changed = words.clone();
            changed[random(words.len())] = words[random(words.len())];
            let Ok(kernel) = Kernel::parse(&changed.concat()) else { continue };
            let printed = kernel.to_string();
            if verify(&kernel).is_err() {
                refused += 1;
                continue;
            }
            accepted += 1;
            assert_eq!(Kernel::parse(&printed).unwrap().to_string(), printed);
            _ = (check_rules(&kernel), inputs(&kernel).run(&kernel, Cut::Spans(3)));
        }
    }
    assert!(refused > 50 && accepted > 50, "{refused} refused, {accepted} accepted");
}
