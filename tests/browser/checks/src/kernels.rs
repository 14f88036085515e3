//! Kernels that natively make a launch wait, or that use what browsers may lack.

use tilekiln::kernel::*;

/// The number of binary digits of each value.
#[kernel]
pub fn digits(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        let (mut rest, mut count) = (x.load(n), zeros::<i32>(()));
        assert!(rest >= 0, "a negative value");
        while rest > 0 {
            rest >>= 1;
            count += 1;
        }
        y.store(n, count);
    }
}

#[kernel]
pub fn show(x: &Tensor<i32, N>) {
    for () in grid(()) {
        println!("x[{}] = {}", N.index(), x.load(N));
    }
}

#[kernel]
pub fn byte_products(a: &Tensor<i8, M, K>, b: &Tensor<i8, N, K>, c: &mut Tensor<i32, M, N>) {
    for (m, n) in grid((M, N)) {
        let mut sums = zeros::<i32>((m, n));
        for k in tiles(K) {
            sums += dot(a.load((m, k)), b.load((n, k)), k);
        }
        c.store((m, n), sums);
    }
}

#[kernel]
pub fn square_doubles(x: &mut Tensor<f64, N>) {
    for n in grid(N) {
        x.store(n, x.load(n) * x.load(n));
    }
}

#[kernel]
pub fn total_longs(x: &Tensor<i64, N>, total: &mut Tensor<i64, 1>) {
    for n in grid(N) {
        total.atomic_add(0, x.load(n).sum(n));
    }
}
