//! Kernels for the tests, one for each way of reaching memory that the examples' kernels lack.

use tilekiln::kernel::*;

/// `y = x`.
#[kernel(T = [bool, u8, f16, f32, i64])]
pub fn copy<T: Element>(x: &Tensor<T, M, N>, y: &mut Tensor<T, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), x.load((m, n)));
    }
}

/// `y` is `x` with its rows as columns.
#[kernel]
pub fn transpose(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, N, M>) {
    for (m, n) in grid((M, N)) {
        y.store((n, m), x.load((m, n)));
    }
}

/// The elements of `table` that `ids` names, or zero.
#[kernel(T = [u8, f32])]
pub fn look_up<T: Element>(table: &Tensor<T, V>, ids: &Tensor<i32, N>, y: &mut Tensor<T, N>) {
    for n in grid(N) {
        y.store(n, table.load(ids.load(n)));
    }
}

/// `y = x w^T`, in bytes.
#[kernel]
pub fn byte_dot(x: &Tensor<u8, M, K>, w: &Tensor<i8, N, K>, y: &mut Tensor<i32, M, N>) {
    for (m, n) in grid((M, N)) {
        y.store((m, n), dot(x.load((m, K)), w.load((n, K)), K));
    }
}

/// The sum of the first and the last byte of each record.
#[kernel]
pub fn ends(records: &Tensor<u8, N, 18>, y: &mut Tensor<i32, N>) {
    for n in grid(N) {
        y.store(n, records.load((n, 0)).cast::<i32>() + records.load((n, 17)).cast::<i32>());
    }
}

/// Adds the number of true flags to `count`.
#[kernel]
pub fn count_true(flags: &Tensor<bool, N>, count: &mut Tensor<i32, 1>) {
    for n in grid(N) {
        count.atomic_add(0, flags.load(n).cast::<i32>().sum(n));
    }
}
