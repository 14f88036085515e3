use tilekiln_ir::interpreter::{self, Arithmetic, Bytes, View};
use tilekiln_ir::{Kernel, TensorId};

const ULP: f64 = f32::EPSILON as f64;

/// The slack of the two elements of `y`, in ULP of 1, after some grids over `x`.
fn slack(arithmetic: Arithmetic, grids: &str, x: &[f32]) -> Result<[f64; 2], String> {
    let kernel =
        Kernel::parse(&format!("kernel k(x: &f32[N], y: &mut f32[2]) {{ temp t: f32[N]\n {grids} }}")).unwrap();
    let (bytes, mut y): (Vec<u8>, _) = (x.iter().flat_map(|x| x.to_le_bytes()).collect(), [0; 8]);
    let views = [Bytes::Read(&bytes), Bytes::Write(&mut y)].map(|bytes| View { bytes, offset: 0, strides: vec![1] });
    let slack = interpreter::run_with_slack(&kernel, &[x.len() as i64], views.into(), &[], arithmetic, 10_000);
    let slack = slack.map_err(|fault| fault.message)?;
    Ok([0, 1].map(|element| (slack.of(TensorId::from_u32(1), element) / ULP * 100.0).round() / 100.0))
}

#[track_caller]
fn check(body: &str, x: &[f32], expect: [f64; 2]) {
    assert_eq!(slack(Arithmetic::Ieee, &format!("grid {{ %x = load x[N]; {body} }}"), x), Ok(expect));
}

#[test]
fn exact_operations_have_none_except_on_wgsl() {
    let grid = "grid n = span(N) { %x = load x[n]; %y = div %x, 4.0; store y[n] = %y }";
    assert_eq!(slack(Arithmetic::Ieee, grid, &[4.0, 8.0]), Ok([0.0, 0.0]));
    assert_eq!(slack(Arithmetic::Wgsl, grid, &[4.0, f32::NAN]), Ok([3.5, f64::INFINITY]));
}

#[test]
fn sums_go_by_their_terms_and_magnitudes() {
    let sums = "%s = reduce add %x over N; store y[0] = %s; %d = dot %x, %x over N; store y[1] = %d";
    check(sums, &[0.5, -0.5, 1.0], [5.0 * 2.0, 5.0 * 1.5]);
    check(sums, &[3.0, -5.0], [0.0, 0.0]);
    check("%s = scan add %x over N; store y[N] = %s", &[0.5, 0.5], [1.5, 4.0]);
    check("%d = dot_tf32 %x, %x over N; store y[0] = %d", &[1.0], [16395.01, 0.0]);
    // The addend is one more term of the sum, and the last ULP is this addition's own.
    check("%s = reduce add %x over N; %t = add %s, 3.0; store y[0] = %t", &[0.5, 0.5], [4.0 + 12.0 + 4.0, 0.0]);
    check("atomic add y[0] = %x; %m = reduce max %x over N; store y[1] = %m", &[0.5, 0.5], [5.0, 0.0]);
}

#[test]
fn slack_passes_through_operations_and_memory() {
    let grids = "grid { %x = load x[N]; %e = exp %x; store t[N] = %e }
        grid { %t = load t[0]; %big = mul %t, 8.0; store y[0] = %big; %floor = add %t, 0.5; %f = floor %floor; store y[1] = %f }";
    assert_eq!(slack(Arithmetic::Ieee, grids, &[0.0]), Ok([8.0 * 4.0 + 8.0, 0.0]));
}

#[test]
fn what_rounding_decides_is_unknown() {
    let one = "%e = exp %x; %one = reduce max %e over N; %i: i32 = cast %one";
    let far = (1.0 / ULP, f64::INFINITY);
    check(
        &format!("{one}; %f: f32 = cast %i; %g = floor %one; store y[0] = %g; %at = load x[%i]; store y[1] = %at"),
        &[0.0],
        far.into(),
    );
    check("scatter y[0] = 1.0; scatter y[0] = 1.0; scatter y[1] = 1.0; scatter y[1] = 2.0", &[0.0], [0.0, 2.0 / ULP]);
    let branch = format!("grid {{ %x = load x[N]; {one}; %c = lt %one, 1.0; assert %c, \"small\" }}");
    assert_eq!(slack(Arithmetic::Ieee, &branch, &[0.0]), Err("rounding decides what runs next".into()));
    assert_eq!(slack(Arithmetic::Ieee, &branch, &[-1.0]), Ok([0.0, 0.0]));
}

#[test]
fn a_long_loop_ends_with_the_effort() {
    let endless = "grid { for i = each(0..2000000000) { %x = load x[0] } }";
    assert_eq!(slack(Arithmetic::Ieee, endless, &[0.0]), Err("the interpreter would take too long".into()));
}
