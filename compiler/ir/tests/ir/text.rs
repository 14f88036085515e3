use tilekiln_ir::{Const, DType, Kernel, Op};

use crate::{EVERYTHING, FIXTURES};

#[track_caller]
fn check_error(text: &str, expect: &str) {
    assert_eq!(Kernel::parse(text).unwrap_err().to_string(), expect);
}

#[test]
fn every_construct_prints_as_it_was_read() {
    assert_eq!(Kernel::parse(EVERYTHING).unwrap().to_string(), EVERYTHING);
}

#[test]
fn fixtures_round_trip() {
    for text in FIXTURES {
        let printed = Kernel::parse(text).unwrap().to_string();
        assert_eq!(Kernel::parse(&printed).unwrap().to_string(), printed);
    }
}

#[test]
fn handles_and_garbage_do_not_show() {
    let plain = "kernel k(y: &mut f32[M, N]) { grid { %a = broadcast 1.0 over M, N; store y[M, N] = %a } }";
    let mut other = Kernel::parse(&plain.replace("%a =", "j = whole(3); N = whole(N); %a =")).unwrap();
    other.add(DType::I8, Op::Const(Const::zero(DType::I8)), Default::default());
    assert_eq!(other.to_string(), Kernel::parse(plain).unwrap().to_string());
}

#[test]
fn only_assertions_keep_their_locations_in_a_hash() {
    let text = Kernel::parse(EVERYTHING).unwrap().to_string_without_locations();
    let located: Vec<_> = text.lines().filter(|line| line.contains('@')).map(str::trim).collect();
    assert_eq!(located, [r#"assert %13, "too large" @"a.rs":10:1"#]);
}

#[test]
fn constants_keep_their_bits() {
    for dtype in DType::ALL {
        let most = if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - dtype.bits()) };
        let mixed = (0..500u64).map(|seed| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) & most);
        for bits in mixed.chain([1, most, most / 2 + 1, Const::lowest(dtype).bits, Const::highest(dtype).bits]) {
            let constant = Const { dtype, bits };
            let kernel = Kernel::parse(&format!("kernel k() {{ grid {{ %c = const {constant} }} }}")).unwrap();
            assert_eq!(kernel.values.values().next().unwrap().op, Op::Const(constant));
        }
    }
}

#[test]
fn mistakes_are_located() {
    check_error("", "<ir>:1:1: expected `kernel`, found the end of the text");
    check_error("kernel k() {\n grid { %a = exp %b } }", "<ir>:2:18: expected a declared value, found `%b`");
    check_error("kernel k() { grid { %a = cast 1 } }", "<ir>:1:21: `%a` needs a type, as in `%a: f32`");
    check_error("kernel k() { grid { %a = const u8(256) } }", "<ir>:1:35: expected a constant of type u8, found `256`");
    check_error("kernel k(a: f32, a: f32) {}", "<ir>:1:18: the scalar `a` is declared twice");
    check_error(&format!("kernel k(a: &u8[{}", "(".repeat(9999)), "<ir>:1:273: this size has too many terms");
    check_error(&format!("kernel k() {{ grid {}", "{ if true ".repeat(9999)), "<ir>:1:669: blocks nest too deeply");
}
