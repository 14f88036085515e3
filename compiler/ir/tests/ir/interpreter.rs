use tilekiln_ir::Kernel;
use tilekiln_ir::interpreter::{self, Bytes, Cut, Sample, View};

use crate::FIXTURES;

/// Runs grids over `x` and `y`, which starts as nines, under every cut.
#[track_caller]
fn check(grids: &str, x: &[f64], expect: &[f64]) {
    for cut in Cut::ALL {
        assert_eq!(format!("{:?}", run("", grids, x, expect.len(), cut).unwrap()), format!("{expect:?}"), "{cut:?}");
    }
}

fn run(stage: &str, grids: &str, x: &[f64], outputs: usize, cut: Cut) -> Result<Vec<f64>, String> {
    let kernel = Kernel::parse(&format!("kernel k(x: &f32[N], y: &mut f32[M]) {stage} {{ {grids} }}")).unwrap();
    let inputs =
        Sample::new(&kernel, &[("N", x.len() as i64), ("M", outputs as i64)], 0).with("x", x).with("y", &[9.0]);
    Ok(inputs.run(&kernel, cut).map_err(|error| error.to_string())?.get("y"))
}

#[test]
fn fixtures_agree_under_every_cut() {
    for text in FIXTURES {
        let kernel = Kernel::parse(text).unwrap();
        let inputs = Sample::new(&kernel, &[("M", 5), ("N", 7), ("K", 4), ("R", 4), ("C", 5), ("H", 2), ("S", 5)], 1);
        let expected = inputs.run(&kernel, Cut::Whole).unwrap();
        assert!(inputs.difference(&expected, 0.01).is_some());
        let tolerance = if text.contains("f16") { 2e-3 } else { 1e-6 };
        for cut in Cut::ALL {
            assert_eq!(inputs.run(&kernel, cut).unwrap().difference(&expected, tolerance), None);
        }
    }
}

#[test]
fn a_matmul_multiplies() {
    let kernel = Kernel::parse(FIXTURES[1]).unwrap();
    let inputs = Sample::new(&kernel, &[("M", 2), ("K", 2), ("N", 3)], 0);
    let inputs = inputs.with("a", &[1.0, 2.0, 3.0, 4.0]).with("b", &[1.0, 0.0, 2.0, 0.0, 1.0, 3.0]);
    assert_eq!(inputs.run(&kernel, Cut::Whole).unwrap().get("c"), [1.0, 2.0, 8.0, 3.0, 4.0, 18.0]);
    assert_eq!(
        Sample::new(&kernel, &[("M", 1), ("K", 0), ("N", 2)], 0).run(&kernel, Cut::Whole).unwrap().get("c"),
        [0.0; 2]
    );
}

#[test]
fn a_dot_keeps_its_batch_axes() {
    let grids = "grid b = span(M) { k = whole(2); %b = index b; %k = index k; %two = mul %b, 2; %at = add %two, %k
        %x = load x[%at]; %first = load x[b]; %d = dot %x, %x over k plus %first; store y[b] = %d }";
    check(grids, &[1.0, 2.0, 3.0, 4.0], &[6.0, 27.0]);
}

#[test]
fn accesses_out_of_range_do_nothing() {
    let grids =
        "grid n = span(M) { %n = index n; %i = sub %n, 1; %x = load x[%i] or 5.0; %o = mul %n, 2; store y[%o] = %x }";
    check(grids, &[1.0], &[5.0, 9.0, 1.0, 9.0, 5.0]);
}

#[test]
fn scans_and_gathers_count_from_the_start_of_their_range() {
    let grids = "grid { j = whole(1..4); %x = load x[j]; %s = scan add %x over j; %m = index M
        %g = gather %s over j at %m; store y[M] = %g }";
    check(grids, &[1.0, 2.0, 3.0, 4.0, 5.0], &[0.0, 2.0, 5.0, 9.0, 0.0]);
}

#[test]
fn an_empty_reduction_gives_its_identity() {
    check("grid { %x = load x[N]; %m = reduce max %x over N; store y[0] = %m }", &[], &[f64::NEG_INFINITY]);
}

#[test]
fn temps_start_as_zeros_and_atomics_take_every_live_lane() {
    let grids = "temp t: f32[1]; grid n = span(N) { %x = load x[n]; %e = exp %x; atomic add t[0] = %e }
        grid { %t = load t[0]; store y[0] = %t }";
    check(grids, &[0.0; 10], &[10.0]);
}

#[test]
fn loops_continue_and_break() {
    let grids = "grid { %sum = for i = each(N) carry(%s = 0.0) { %x = load x[i]
        %skip = lt %x, 0.0; if %skip { continue %s }
        %next = add %s, %x; %stop = gt %next, 5.0; if %stop { break %next }
        yield %next }; store y[0] = %sum }";
    check(grids, &[1.0, -7.0, 2.0, 4.0, 8.0], &[7.0]);
}

#[test]
fn a_missing_mask_shows() {
    let sum = |mask: &str| {
        let grids = format!(
            "grid {{ j = whole(N, capacity 4); %x = load x[j]; %e = exp %x; %m = {mask}; %s = reduce add %m over j; store y[0] = %s }}"
        );
        move |x: &[f64]| run("masked", &grids, x, 1, Cut::Whole).map(|y| y[0])
    };
    assert_eq!(sum("mask %e over j with 0.0")(&[0.0; 3]), Ok(3.0));
    assert!(sum("abs %e")(&[0.0; 3]).unwrap().is_nan());
    assert_eq!(sum("abs %e")(&[0.0; 4]), Ok(4.0));
    assert_eq!(sum("mul %x, %x")(&[2.0; 3]), Ok(12.0));
    assert_eq!(sum("abs %e")(&[0.0; 5]).unwrap_err(), "`j` has 5 positions, but a capacity of 4");
}

#[test]
fn a_failed_assertion_names_its_line() {
    let grids = r#"grid { %x = load x[0]; %ok = gt %x, 0.0; assert %ok, "x must be positive" @"k.rs":3:9 }"#;
    assert_eq!(run("", grids, &[1.0], 0, Cut::Whole), Ok(vec![]));
    assert_eq!(run("", grids, &[0.0], 0, Cut::Whole).unwrap_err(), "k.rs:3:9: x must be positive");
}

#[test]
fn views_have_offsets_and_strides() {
    let text =
        "kernel k(x: &u8[M, N], y: &mut u8[M, N]) { grid m = span(M) { %x = load x[m, N]; store y[m, N] = %x } }";
    let kernel = Kernel::parse(text).unwrap();
    let copy = |y: &mut [u8]| {
        let x = View { bytes: Bytes::Read(&[1, 2, 3]), offset: 1, strides: vec![0, 1] };
        let y = View { bytes: Bytes::Write(y), offset: 1, strides: vec![1, 3] };
        interpreter::run(&kernel, &[2, 2], vec![x, y], &[], Cut::Spans(3)).map_err(|error| error.message)
    };
    let mut y = [0; 7];
    assert_eq!((copy(&mut y), y), (Ok(()), [0, 2, 2, 0, 3, 3, 0]));
    assert_eq!(copy(&mut y[..5]).unwrap_err(), "`y` reaches element 5 of memory that holds 5");
}
