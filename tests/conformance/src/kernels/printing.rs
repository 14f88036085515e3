//! `println!`.

use tilekiln::kernel::*;

/// Prints each element with its row's sum, while it doubles `x` through a temp.
#[kernel]
pub fn trace(x: &Tensor<i32, R, C>, y: &mut Tensor<i32, R, C>) {
    let mut twice = temp::<i32>((R, C));
    println!("{R} by {C}");
    for r in grid(R) {
        let row = x.load((r, C));
        println!("x[{r}, {}] = {row} of {}", C.index(), row.sum(C));
        twice.store((r, C), row * 2);
    }
    for (r, c) in grid((R, C)) {
        y.store((r, c), twice.load((r, c)));
    }
}

/// Prints scalars in many styles, counts down, and then asserts.
#[kernel]
pub fn styles(input: &Tensor<f32, 1>, n: i32) {
    let x = input.load(0);
    let (half, wide, name) = (x.cast::<f16>(), n.cast::<i64>() << 33, "built");
    println!("{x} {x:?} {x:+9.2}|{x:<8.1e}|{x:*^9}|{x:08.1} {half} {{{name}}} {} {:?}", n > 2, (n, 7));
    println!("{n:#06x} {n:b} {wide} {byte:>5X} {n:+}", byte = n.cast::<i8>());
    for () in grid(()) {
        for left in each(0..n) {
            if left.index() % 2 == 0 {
                println!("even {left}");
            }
        }
        assert!(n < 5, "too many");
    }
}
