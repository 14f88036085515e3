//! Printing, and tracing a NaN.

use tilekiln::kernel::*;

/// The root of each positive element, and the logarithm of one more than each other.
#[kernel]
pub fn root_or_log(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        let dropped = x.load(n).sqrt();
        let logarithm = (x.load(n) + 1.0).log();
        y.store(n, select(x.load(n) > 0.0, dropped, logarithm));
    }
}

/// Prints all that is not a tile, of a tensor with one element.
#[kernel]
pub fn describe(input: &Tensor<f32, N>, from: i32) {
    for piece in grid(N) {
        let last = whole(from..from + 1);
        println!("{input:?} {last:?} {last:#x} {N:03?} {}..{:?}", last.start(), last.end());
        println!("{}..{}", piece.start(), piece.end());
    }
}
