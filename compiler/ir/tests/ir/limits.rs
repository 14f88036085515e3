//! Each limit on a kernel admits its own figure, and names itself one step further.

use tilekiln_ir::interpreter::{self, Cut};
use tilekiln_ir::{Kernel, check_rules};

/// `make` gives the text of a kernel with so much of something.
#[track_caller]
fn check(limit: u64, make: impl Fn(u64) -> String, expect: &str) {
    let refusal = |amount| check_rules(&Kernel::parse(&make(amount)).unwrap()).err().map(|error| error.message);
    assert_eq!((refusal(limit), refusal(limit + 1).as_deref()), (None, Some(expect)));
}

fn list(count: u64, separator: &str, item: impl Fn(u64) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

#[test]
fn parameters() {
    let scalars = |count| format!("kernel k({}) {{}}", list(count, ", ", |n| format!("s{n}: f32")));
    check(128, scalars, "the number of parameters of `k` is 129, over the limit of 128");
    let tensors =
        |count| format!("kernel k({}) {{}}", list(count, ", ", |n| format!("x{n}: &u8[{}]", "1, ".repeat(15))));
    check(32, tensors, "the number of bytes in the parameters of `k` is 4224, over the limit of 4096");
}

#[test]
fn tensors() {
    let extent = "an extent of `x` is 1099511627777, over the limit of 1099511627776";
    check(1 << 40, |extent| format!("kernel k(x: &u8[{extent}]) {{}}"), extent);
    let bytes = "the number of bytes in `x` is 285873023221760, over the limit of 281474976710656";
    check(64, |rows| format!("kernel k(x: &f32[{rows}, 1099511627776]) {{}}"), bytes);
}

#[test]
fn grids() {
    let grids = |count| format!("kernel k() {{ {} }}", list(count, "\n", |_| "grid {}".into()));
    check(4096, grids, "the number of grids of `k` is 4097, over the limit of 4096");
}

#[test]
fn axes() {
    let grid = |count| format!("kernel k() {{ grid {} {{}} }}", list(count, ", ", |n| format!("a{n} = span(2)")));
    check(16, grid, "the number of this grid's axes is 17, over the limit of 16");
    let tile = |count| {
        let (axes, names) = (list(count, "; ", |n| format!("a{n} = whole(2)")), list(count, ", ", |n| format!("a{n}")));
        format!("kernel k() {{ grid {{ {axes}; %x = broadcast 0.0 over {names} }} }}")
    };
    check(16, tile, "the number of this tile's axes is 17, over the limit of 16");
}

#[test]
fn a_tile_of_the_interpreter() {
    let kernel = Kernel::parse("kernel k() { grid { j = whole(268435457); %j = index j } }").unwrap();
    let error = interpreter::run(&kernel, &[], Vec::new(), &[], Cut::Whole).unwrap_err();
    assert_eq!(error.message, "a tile of 268435457 elements is over the interpreter's limit of 2^28");
}
