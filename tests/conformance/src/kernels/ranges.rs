//! Grids over ranges that are not plain dimensions.

use tilekiln::kernel::*;

/// The product of the rows and columns that `ends` names. The rest of `c` keeps its values.
#[kernel]
pub fn part_of_a_product(
    a: &Tensor<f32, M, K>,
    b: &Tensor<f32, K, N>,
    ends: &Tensor<i32, 3>,
    c: &mut Tensor<f32, M, N>,
) {
    for (m, n) in grid((ends.load(0)..ends.load(1), 0..ends.load(2))) {
        c.store((m, n), dot(a.load((m, K)), b.load((K, n)), K));
    }
}

/// Adds 1 to the first `length` elements of each row but the second, and counts those elements.
#[kernel]
pub fn bump(length: i32, x: &mut Tensor<i32, R, C>, count: &mut Tensor<i32, 1>) {
    for (r, c) in grid((each(R), 0..length)) {
        if r.index() == 1 {
            continue;
        }
        x.store((r, c), x.load((r, c)) + 1);
        count.atomic_add(0, full(c, 1).sum(c));
    }
}

/// Marks the first elements, up to 8. The range's bound is static, but its length is not.
#[kernel]
pub fn mark_head(_sized: &Tensor<u8, N>, y: &mut Tensor<i32, 12>) {
    for n in grid(N.minimum(8)) {
        y.store(n, 1);
    }
}
