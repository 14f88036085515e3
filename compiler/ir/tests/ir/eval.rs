use tilekiln_ir::Kernel;

/// Evaluates the right side of a statement whose operands are constants. `expect` also gives a conversion its type.
#[track_caller]
fn check(op: &str, expect: &str) {
    let parse = |stmt: String| Kernel::parse(&format!("kernel k() {{ grid {{ {stmt} }} }}")).unwrap();
    let expect = parse(format!("%r = const {expect}"));
    let expect = expect.constant(expect.values.keys().next().unwrap()).unwrap();
    let kernel = parse(format!("%r: {} = {op}", expect.dtype));
    let found = kernel.values.last().unwrap().1.op.eval(expect.dtype, |value| kernel.constant(value)).unwrap();
    let nan = found.dtype == expect.dtype && found.to_float().is_nan() && expect.to_float().is_nan();
    assert!(found == expect || nan, "{op} gave {found}, not {expect}");
}

#[test]
fn integers_wrap_and_never_trap() {
    check("add 2147483647, 1", "-2147483648");
    check("mul u64(18446744073709551615), u64(18446744073709551615)", "u64(1)");
    check("abs i8(-128)", "i8(-128)");
    check("neg u8(1)", "u8(255)");
    check("div -7, 2", "-3");
    check("rem -7, 2", "-1");
    check("div 2, 0", "0");
    check("rem -2, 0", "-2");
    check("div -2147483648, -1", "-2147483648");
    check("rem i64(-9223372036854775808), i64(-1)", "i64(0)");
    check("shl 1, 33", "2");
    check("shl u8(1), u8(9)", "u8(2)");
    check("shr -8, -31", "-4");
    check("shr u32(4294967295), u32(31)", "u32(1)");
    check("mul_high u32(4294967295), u32(4294967295)", "u32(4294967294)");
    check("not true", "false");
    check("not i16(0)", "i16(-1)");
    check("lt u64(1), u64(18446744073709551615)", "true");
}

#[test]
fn floats_round_to_their_type() {
    check("div 4.6875, 0.9375", "5.0");
    check("add f16(2048), f16(1)", "f16(2048)");
    check("mul_add 1.000244140625, 1.000244140625, -1.00048828125", "5.9604645e-8");
    check("rem -5.5, 2.0", "-1.5");
    check("round -2.5", "-3.0");
    check("round_ties_even -0.5", "-0.0");
    check("neg 0.0", "-0.0");
    check("exp 1.0", "2.7182817");
}

#[test]
fn special_points_hold() {
    check("max 1.0, nan", "nan");
    check("min nan, 1.0", "nan");
    check("ne nan, nan", "true");
    check("ge nan, nan", "false");
    check("eq 0.0, -0.0", "true");
    check("exp -inf", "0.0");
    check("tanh -10.0", "-1.0");
    check("rsqrt -0.0", "-inf");
    check("sigmoid -inf", "0.0");
    check("pow 0.0, 0.0", "1.0");
    check("pow -8.0, 0.5", "nan");
}

#[test]
fn casts_are_rusts() {
    check("cast 1e20", "2147483647");
    check("cast nan", "0");
    check("cast -1.0", "u32(0)");
    check("cast 300", "i8(44)");
    check("cast 259", "bf16(260)");
    check("cast 65520.0", "f16(inf)");
    check("cast nan", "true");
    check("bitcast 1e-40", "u32(0x116c2)");
}
