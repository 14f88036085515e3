//! Loops, branches and assertions.

use tilekiln_bundle::{Arch, Feature};

use crate::check::{Compiled, WGSL, check, parse, sample};

#[test]
fn a_branch_on_a_reduction_holds_barriers() {
    let text = "kernel branch(x: &i32[R, C], y: &mut i32[R]) {
      grid r = each(R) {
        %x = load x[r, C]; %sum = reduce add %x over C; %odd = and %sum, 1; %is_odd = eq %odd, 1
        %y = if %is_odd { %most = reduce max %x over C; yield %most } else { yield %sum }
        store y[r] = %y
      }
    }";
    check(text, &[&[6, 700]], 0.0);
}

#[test]
fn loops_break_and_continue() {
    let text = "kernel search(x: &i32[R, C], y: &mut i32[R, 40]) {
      grid r = each(R) {
        j = whole(40)
        %zeros = broadcast 0 over j
        %found = for c = each(0..2147483648) carry(%acc = %zeros) {
          %x = load x[r, c] or 9; %skip = lt %x, 1; %stop = eq %x, 9
          if %skip { continue %acc }
          %j = index j; %term = mul %j, %x; %most = reduce max %acc over j; %sum = add %term, %most
          if %stop { break %sum }
          yield %sum
        }
        store y[r, j] = %found
      }
    }";
    check(text, &[&[5, 12]], 0.0);
}

#[test]
fn bounds_are_computed_in_64_bits() {
    let text = "kernel ranges(x: &i32[N], ends: &i32[R, 2], y: &mut i32[R]) {
      grid r = each(R) {
        %a = load ends[r, 0]; %b = load ends[r, 1]; %from: i64 = cast %a; %to: i64 = cast %b
        %far = mul %to, i64(30000000000); %near = div %far, i64(-1000000000); %end = neg %near
        %sum = for n = span(%from..%end, tile 64) carry(%acc = 0) {
          %x = load x[n]; %part = reduce add %x over n; %next = add %acc, %part
          yield %next
        }
        store y[r] = %sum
      }
    }";
    check(text, &[&[200, 12]], 0.0);
}

#[test]
fn a_failed_assertion_sets_the_status() {
    let compiled = Compiled::new(
        r#"kernel guarded(x: &i32[R, C], y: &mut i32[R]) {
             grid r = each(R) {
               %x = load x[r, C]; %least = reduce min %x over C; %most = reduce max %x over C
               %low = ge %least, -2; assert %low, "too low"
               %high = lt %most, 10; assert %high, "too high"
               store y[r] = %most
             }
           }"#,
    );
    let fine = sample(&compiled.kernel, &[3, 300]);
    compiled.check(&fine, 0.0);
    compiled.run(&fine.with("x", &[1.0, 2.0, 10.0]), |_, artifact, outcome| {
        let message = artifact.assertions.get((outcome.status as usize).wrapping_sub(1));
        (!message.is_some_and(|message| message.ends_with("too high"))).then(|| format!("{message:?}"))
    });
}

#[test]
fn what_a_rung_lacks_is_named() {
    let refusal = |text: &str, arch| tilekiln_gpu::compile(&parse(text).1, arch).unwrap_err().message;
    let huge = "kernel huge(y: &mut i32[4096, 4096]) { grid {
      i = whole(4096); j = whole(4096); %ones = broadcast 1 over i, j
      %y = for step = each(3) carry(%acc = %ones) { %next = add %acc, %acc; yield %next }
      store y[i, j] = %y
    } }";
    assert_eq!(refusal(huge, Arch::Sm75), "a tile over `i`, `j` has more than the 65536 elements that a GPU can hold");
    assert_eq!(refusal(huge, Arch::X86V2), "x86-64-v2 is not a GPU");
}

#[test]
fn an_artifact_asks_for_just_the_features_that_it_uses() {
    use Feature::*;
    let check = |dtype: &str, body: &str, expect: [&[Feature]; 2]| {
        let text = format!("kernel k(x: &{dtype}[N], y: &mut {dtype}[N]) {{ grid {{ %x = load x[N]; {body} }} }}");
        for (arch, expect) in WGSL.into_iter().zip(expect) {
            for artifact in tilekiln_gpu::compile(&parse(&text).1, arch).unwrap() {
                assert_eq!(Vec::from_iter(artifact.features()), expect, "{text} on {arch}");
            }
        }
    };
    let square = "%y = mul %x, %x; store y[N] = %y";
    check("i64", square, [&[], &[]]);
    check("f16", square, [&[], &[F16]]);
    check("f64", square, [&[F64], &[F64]]);
    check("f64", "store y[N] = %x", [&[], &[]]);
    check("u64", "atomic add y[N] = %x", [&[WideAtomics], &[WideAtomics]]);
    check("f32", "%y = reduce add %x over N; store y[0] = %y", [&[], &[Subgroups]]);
}
