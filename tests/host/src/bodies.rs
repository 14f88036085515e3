//! Kernels whose bodies each give another value, so that a result tells which ran.

use tilekiln::kernel::*;

/// Fills with 1, unless another body stands in.
#[kernel(
    tile(n = 4),
    body(fill::<2>, variant = "two"),
    body(fill::<3>, on = "wgpu"),
    body(fill::<4>, on = "cuda:sm_75"),
    body(five, variant = "two", on = "cuda"),
    body(pairs, variant = "pairs"),
)]
pub fn mark(y: &mut Tensor<i32, N>) {
    for n in grid(N) {
        y.store(n, 1);
    }
}

#[helper]
fn fill<const VALUE: i32>(y: &mut Tensor<i32>) {
    for i in grid(y.dim(0)) {
        y.store(i, VALUE);
    }
}

#[helper]
fn five(y: &mut Tensor<i32>) {
    fill::<5>(y);
}

/// Fills with 6, but only an even length.
#[kernel]
fn pairs(y: &mut Tensor<i32, L>) {
    for i in grid(L / 2) {
        for j in each(0..2) {
            y.store(i.index() * 2 + j.index(), 6);
        }
    }
}

/// `y = x + mark`, in one grid.
#[kernel(body(block_twice, variant = "twice"))]
pub fn block(x: &Tensor<i32, N>, scale: i32, y: &mut Tensor<i32, N>) {
    let mut marks = temp::<i32>(N);
    mark(&mut marks);
    for n in grid(N) {
        y.store(n, x.load(n) * scale + marks.load(n));
    }
}

/// The block's own body, twice over.
#[kernel]
fn block_twice(x: &Tensor<i32, N>, scale: i32, y: &mut Tensor<i32, N>) {
    let mut once = temp::<i32>(N);
    block(x, scale, &mut once);
    block(&once, scale, y);
}

/// Doubles in place, in either of two configurations.
#[kernel(T = [f32, f16], body(double_narrowly, variant = "narrow"))]
pub fn double<T: Float>(x: &mut Tensor<T, N>) {
    for n in grid(N) {
        x.store(n, x.load(n) * 2.0);
    }
}

#[kernel(T = [f32], tile(n = 8))]
fn double_narrowly<T: Float>(x: &mut Tensor<T, N>) {
    double(x);
}

/// Reverses in silence, unless another body stands in.
#[kernel(body(say::<1>, variant = "one"), body(say::<2>, variant = "two"))]
pub fn quiet(x: &mut Tensor<i32, N>) {
    let mut copy = temp::<i32>(N);
    for n in grid(N) {
        copy.store(n, x.load(n));
    }
    for n in grid(N) {
        x.store(n, copy.load(N.size() - 1 - n.index()));
    }
}

#[helper]
fn say<const NUMBER: u8>(x: &mut Tensor<i32>) {
    for () in grid(()) {
        println!("body {NUMBER} sees {}", x.load(0));
    }
}

/// Fills with 7, or with 8 through a temp that soon outgrows any device.
#[kernel(body(greedy_fill, variant = "greedy"))]
pub fn seven(y: &mut Tensor<i32, N>) {
    fill::<7>(y);
}

#[kernel]
fn greedy_fill(y: &mut Tensor<i32, N>) {
    let mut cube = temp::<i32>((N, N, N));
    for n in grid(N) {
        cube.atomic_add((0, 0, n), 8);
    }
    for n in grid(N) {
        y.store(n, cube.load((0, 0, n)));
    }
}
