use tilekiln_ir::{Kernel, check_rules};

use crate::FIXTURES;

/// Checks a grid. `expect` is a part of the error, or empty if there must be none.
#[track_caller]
fn check(axes: &str, body: &str, expect: &str) {
    let params = "x: &f32[M, N], ids: &i32[M], y: &mut f32[M, N], z: &mut f32[M]";
    let result = check_rules(&Kernel::parse(&format!("kernel k({params}) {{ grid {axes} {{ {body} }} }}")).unwrap());
    let found = result.map_or_else(|error| error.to_string(), |()| String::new());
    assert!(found.contains(expect) && found.is_empty() == expect.is_empty(), "{found:?}");
}

const ROWS: &str = "m = span(M)";
const BOTH: &str = "m = span(M), n = span(N)";

#[test]
fn fixtures_keep_the_rules() {
    for text in FIXTURES {
        assert_eq!(check_rules(&Kernel::parse(text).unwrap()), Ok(()));
    }
}

#[test]
fn the_ends_of_a_span_only_bound_loops() {
    let fault = "`m.start()` and `m.end()` depend on the cut, so they can only bound a `tiles` range\n\
                 help: use `m.index()`, or fix the block size with `each` and `whole`";
    check(ROWS, "%e = end m; %s = sub %e, i64(8); %c = max %s, i64(0); for k = span(%c..%e) {}", "");
    check(ROWS, "%e = end m; %f: f32 = cast %e; store z[m] = %f", fault);
    check(ROWS, "%e = end m; j = whole(0..%e); %x = load x[m, j]", fault);
    check(ROWS, "%e = start m; %x = load x[%e, 0]", fault);
    check(ROWS, "%e = start m; %first = eq %e, i64(0)", fault);
}

#[test]
fn a_partial_reduction_feeds_only_its_atomic_or_a_condition() {
    let fault = "this uses a reduction over `n`, of which an iteration of the grid sees one span only\n\
                 help: take `n` out of the grid and reduce over the whole dimension, or pass the result to `atomic_add`";
    let sum = |rest: &str| format!("%x = load x[m, n]; %s = reduce add %x over n; {rest}");
    check(BOTH, &sum("atomic add z[m] = %s"), "");
    check(BOTH, &sum("%t = reduce add %s over m; atomic add z[0] = %t"), "");
    check(BOTH, &sum("atomic max z[m] = %s"), fault);
    check(BOTH, &sum("%t = add %s, 1.0; atomic add z[m] = %t"), fault);
    check(BOTH, &sum("%t = div %x, %s; store y[m, n] = %t"), fault);
    check(BOTH, "%x = load x[m, n]; %d = dot %x, %x over n; store z[m] = %d", fault);
    check(BOTH, r#"%x = load x[m, n]; %b = is_nan %x; %a = reduce or %b over m, n; %ok = not %a; assert %ok, """#, "");
    check(BOTH, "%x = load x[m, n]; %s = scan add %x over n", "a scan needs a whole axis, but `n` is cut into spans");
}

#[test]
fn an_atomic_does_not_count_spans() {
    let fault = "this `atomic_add` to `z` runs once for each span of `n`, so its result depends on the cut\n\
                 help: make the index or the value depend on `n`, or move the atomic out of the loop over `n`";
    check(BOTH, "atomic add z[m] = 1.0", fault);
    check(ROWS, "for n = span(N) { %x = load x[m, 0]; atomic add z[m] = %x }", fault);
    check(
        BOTH,
        "%x = load x[m, n]; %s = reduce add %x over n; %b = broadcast %s over n; atomic add z[m] = %b",
        "one span",
    );
    check(BOTH, "atomic max z[m] = 1.0", "");
    check(BOTH, "%one = broadcast 1.0 over n; atomic add z[m] = %one", "");
    check(ROWS, "%i = load ids[m]; atomic add z[%i] = 1.0", "");
    check("m = span(M), n = each(N), one = span(1)", "atomic add z[m] = 1.0", "");
    check(ROWS, "for n = span(N) { %x = load x[m, n]; %s = reduce add %x over n; atomic add z[m] = %s }", "");
    let own =
        "%a = start m; %b = end m; %t = for k = each(%a..%b) carry(%s = 0.0) { BODY; %n = add %s, 1.0; yield %n }";
    check(ROWS, &own.replace("BODY", "atomic add z[0] = 1.0"), "");
    check(ROWS, &format!("{}; atomic add z[0] = %t", own.replace("BODY;", "")), "");
}

#[test]
fn the_atomics_on_a_tensor_have_one_operation() {
    let fault = "this `atomic_max` races with the `atomic_add` on `z` in this grid: their order would show";
    check(ROWS, "%x = load x[m, 0]; atomic add z[0] = %x; atomic max z[0] = %x", fault);
    check(ROWS, "%x = load x[m, 0]; atomic add z[0] = %x; atomic add z[m] = %x; atomic max y[0, 0] = %x", "");
}

#[test]
fn a_plain_store_is_one_to_one() {
    let fault = "this store to `z` may write one element from several positions of `m`";
    let at = |index: &str| format!("%m = index m; {index}; store z[%i] = 1.0");
    check(ROWS, &at("%p = load ids[0]; %d = mul %m, -2; %i = add %d, %p"), "");
    check(ROWS, &at("%w: u64 = cast %m; %i = add %w, u64(7)"), "");
    check(ROWS, &at("j = whole(4); %j = index j; %d = mul %m, 4; %i = add %d, %j"), "");
    check(ROWS, &at("j = whole(5); %j = index j; %d = mul %m, 4; %i = add %d, %j"), fault);
    check(ROWS, &at("%j = index N; %n = size N; %d = mul %m, %n; %i = add %d, %j"), "");
    check(ROWS, &at("%n = size N; %i = mul %m, %n"), fault);
    check(ROWS, &at("%i = div %m, 2"), fault);
    check(ROWS, &at("%i: u8 = cast %m"), fault);
    check(ROWS, &at("%i = load ids[m]"), fault);
    check("m = each(M)", &at("%p = load ids[m]; %i = add %m, %p"), fault);
    check(BOTH, &at("%n = index n; %i = add %m, %n"), fault);
    check(BOTH, "store z[m] = 1.0", "several positions of `n`\nhelp: index with `n`, or with `n.index()` times");
    check(ROWS, "%j = index N; %i = div %j, 2; store y[m, %i] = 1.0", "several positions of `N`");
    check(ROWS, "%i = load ids[m]; store y[m, %i] = 1.0; scatter z[%i] = 1.0", "");
    let grouped = "%g = index g; %r = index r; %size = size M / N; %first = mul %g, %size; %i = add %first, %r";
    check("g = span(N), r = span(M / N)", &format!("{grouped}; store z[%i] = 1.0"), "");
}

#[test]
fn stores_may_stand_in_loops_and_branches() {
    check(ROWS, "for k = span(N) { %p = load ids[0]; %c = gt %p, 0; if %c { store y[m, k] = 1.0 } }", "");
    check(ROWS, "for t = each(N) { %t = index t; %u = sub %t, 1; %y = load y[m, %u]; store y[m, t] = %y }", "");
    check(
        ROWS,
        "for t = each(N) { %t = index t; %m = index m; %i = add %m, %t; store z[%i] = 1.0 }",
        "positions of `m`",
    );
    let total = "%sum = for t = each(M) carry(%s = 0) { %p = load ids[t]; %next = add %s, %p; STORE; yield %next }";
    let store = |offset: &str| format!("%m = index m; %i = add %m, {offset}; store z[%i] = 1.0");
    check(ROWS, &format!("{}; {}", total.replace("STORE", ""), store("%sum")), "");
    check(ROWS, &total.replace("STORE", &store("%next")), "positions of `m`");
    let pass =
        |k: &str, what: &str| format!("for {k} = span(4) {{ %{k} = index {k}; %i{k} = add %row, %{k}; {what} }}");
    let passes = format!("{}; {}", pass("a", "store z[%ia] = 1.0"), pass("b", "%z = load z[%ib]"));
    check(ROWS, &format!("%m = index m; %row = mul %m, 4; {passes}"), "");
}

#[test]
fn accesses_are_equal_or_disjoint() {
    let fault = "this store to `z` races with the load from it";
    let copy = |from: &str, to: &str| format!("%m = index m; {from}; %z = load z[%a]; {to}; store z[%b] = %z");
    check(ROWS, &copy("%p = load ids[0]; %a = add %m, %p", "%q = load ids[0]; %b = add %q, %m"), "");
    check(ROWS, &copy("%a = mul %m, 2", "%b = add %a, 1"), "");
    check(ROWS, &copy("%a = mul %m, 2", "%b = add %a, 2"), fault);
    check(ROWS, &copy("%a = add %m, 1", "%b = add %m, 0"), fault);
    check(ROWS, &copy("%a = load ids[m]", "%b = add %m, 0"), fault);
    let halves = copy("%half = size M / 2; %a = add %m, %half", "%b = add %m, 0");
    check("m = span(M / 2)", &halves, "");
    check("m = span(M / 2 + 1)", &halves, fault);
    let heads = "%n = size N; %h = mul %m, %n; %j = index j; %a = add %h, %j";
    check("m = span(M), j = span(N / 2)", &copy(heads, "%half = size N / 2; %b = add %a, %half"), "");
    check("m = span(M), j = span(N)", &copy(heads, "%half = size N / 2; %b = add %a, %half"), fault);
    check(ROWS, "%y = load y[m, N]; %s = reduce add %y over N; store y[m, 0] = %s", "this store to `y` races");
    check(
        BOTH,
        "store y[m, n] = 1.0 @\"k.rs\":3:1; %y = load y[n, m] @4:1",
        "k.rs:4:1: this load from `y` races with the store to it on line 3",
    );
    check(ROWS, "atomic add z[m] = 1.0; %z = load z[m]", "this load from `z` races with the atomics");
}

#[test]
fn a_grid_cannot_read_its_stores_in_another_layout() {
    let body = "%m = index m; %n = index n; %row = mul %m, 64; %t = add %row, %n; store t[m, n] = %t
                %y = load t[n, m]; store y[m, n] = %y";
    let text = format!(
        "kernel k(t: &mut i32[64, 64], y: &mut i32[64, 64]) {{ grid m = span(64), n = span(64) {{ {body} }} }}"
    );
    let error = check_rules(&Kernel::parse(&text).unwrap()).unwrap_err();
    assert!(error.message.starts_with("this load from `t` races with"), "{error}");
}

#[test]
fn limits_are_named() {
    check(
        "",
        &format!("{}{}", "if true { ".repeat(33), "}".repeat(33)),
        "loops and branches is 33, over the limit of 32",
    );
    check("i = each(2000000), j = each(2000000)", "", "iterations is 4000000000000, over the limit of 1099511627776");
    let error = check_rules(&Kernel::parse(&format!("kernel k(x: &u8[{}]) {{}}", "1, ".repeat(17))).unwrap());
    assert_eq!(error.unwrap_err().message, "the rank of `x` is 17, over the limit of 16");
}

/// Tries a store and a load at many affine coordinates, and counts out every pair that the rules accept.
#[test]
fn nothing_that_is_accepted_races() {
    let mut state = 1u64;
    let mut pick = |choices: &[i64]| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        choices[(state >> 33) as usize % choices.len()]
    };
    let mut accepted = 0;
    for _ in 0..4000 {
        let (start, length) = (pick(&[0, 0, 1]), pick(&[1, 2, 3]));
        let steps = [-6, -2, -1, 0, 1, 2, 3, 4, 6, 6];
        let store = [pick(&steps), pick(&steps), pick(&[0, 1, 2])];
        let load = [pick(&[store[0], store[0], 2, -6]), pick(&[store[1], store[1], 1]), pick(&[0, 1, 3, 7, -40])];
        let at = |name: &str, [a, b, c]: [i64; 3]| {
            format!(
                "%{name}1 = mul %m, {a}; %{name}2 = mul %j, {b}; %{name}3 = add %{name}1, %{name}2; %{name} = add %{name}3, {c}"
            )
        };
        let text = format!(
            "kernel k(z: &mut f32[M]) {{ grid m = span(4) {{ j = whole({start}..{start} + {length}); %m = index m; %j = index j
                {}; {}; %z = load z[%l]; store z[%s] = %z }} }}",
            at("l", load),
            at("s", store),
        );
        if check_rules(&Kernel::parse(&text).unwrap()).is_err() {
            continue;
        }
        accepted += 1;
        let lanes: Vec<_> = (0..4).flat_map(|m| (start..start + length).map(move |j| (m, j))).collect();
        let element = |[a, b, c]: [i64; 3], (m, j): (i64, i64)| a * m + b * j + c;
        for &one in &lanes {
            let meets = |other| [store, load].iter().any(|&access| element(access, other) == element(store, one));
            assert!(lanes.iter().all(|&other| other == one || !meets(other)), "{text}");
        }
    }
    assert!(accepted > 500, "{accepted} accepted");
}
