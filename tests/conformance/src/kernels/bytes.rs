//! Dots of bytes in every mix of signs, and reads of narrow elements that do not lie side by side.

use tilekiln::kernel::*;

/// The dots of two tiles of bytes as u8 by i8, as u8 by u8, and as i8 by the upper four bits of a u8.
macro_rules! mixed_dots {
    ($a:ident, $b:ident, $axis:ident) => {
        [dot($a, $b.bitcast::<i8>(), $axis), dot($a, $b, $axis), dot($a.bitcast::<i8>(), $b >> 4, $axis)]
    };
}

#[kernel]
pub fn matmuls(a: &Tensor<u8, M, K>, b: &Tensor<u8, K, N>, c: &mut Tensor<i32, 3, M, N>) {
    for (m, n) in grid((M, N)) {
        let (a, b) = (a.load((m, K)), b.load((K, n)));
        for (mix, product) in mixed_dots!(a, b, K).into_iter().enumerate() {
            c.store((mix, m, n), product);
        }
    }
}

#[kernel]
pub fn matvecs(a: &Tensor<u8, M, K>, b: &Tensor<u8, K>, c: &mut Tensor<i32, 3, M>) {
    for m in grid(M) {
        let (a, b) = (a.load((m, K)), b.load(K));
        for (mix, product) in mixed_dots!(a, b, K).into_iter().enumerate() {
            c.store((mix, m), product);
        }
    }
}

#[kernel(T = [i8, f16])]
pub fn fields_and_lookups<T: Element>(records: &Tensor<T, N, 19>, ids: &Tensor<i32, N>, y: &mut Tensor<T, 4, N>) {
    for n in grid(N) {
        for (row, field) in [0, 2, 18].into_iter().enumerate() {
            y.store((row, n), records.load((n, field)));
        }
        y.store((3, n), records.load((ids.load(n), n.index() % 20)));
    }
}
