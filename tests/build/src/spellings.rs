//! Operand orders, inference, instances, calls, and the operations that capture composes from others.

use tilekiln::kernel::*;

/// A kernel with a helper beside it. Two modules hold the same text, so only their helpers differ.
pub mod double {
    use tilekiln::kernel::*;

    fn change(x: Tile<i32>) -> Tile<i32> {
        2 * x
    }

    #[kernel]
    pub fn apply(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
        for n in grid(N) {
            y.store(n, change(x.load(n)));
        }
    }
}

pub mod negate {
    use tilekiln::kernel::*;

    fn change(x: Tile<i32>) -> Tile<i32> {
        -x
    }

    #[kernel]
    pub fn apply(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
        for n in grid(N) {
            y.store(n, change(x.load(n)));
        }
    }
}

#[kernel(T = [f32, f16], U = [f32, i32], negated = [false, true], N = [_, 2])]
pub fn affine<T: Float, U: Number>(x: &Tensor<T, N>, scale: T, negated: bool, y: &mut Tensor<U, N>) {
    for n in grid(N) {
        let mut value = (0.5 * x.load(n) + x.load(n) * 0.5).maximum(-100.0) * scale + full(n, 1.0);
        if negated {
            value = 0.0 - value;
        }
        y.store(n, value.cast());
    }
}

/// Calls a kernel for a type that it does not list, with a tile and a literal as its scalars.
#[kernel]
pub fn affine_twice(x: &Tensor<f32, N>, scale: f32, y: &mut Tensor<f32, M>) {
    let mut between = temp::<bf16>(N);
    affine(x, scale + 1.0, true, &mut between);
    affine(&between, bf16::ONE, false, y);
}

fn product<T: Float>(a: &Tensor<T>, b: &Tensor<T>, m: Span, n: Span) -> Tile<f32> {
    let k = whole(a.dim(1));
    dot(b.load((k, n)), a.load((m, k)).cast(), k)
}

#[kernel]
#[expect(clippy::assign_op_pattern, reason = "the spelling is what is tested")]
pub fn three_products(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
    for (n, m) in grid((N, M)) {
        let mut acc = full((n, m), 0.0);
        for k in tiles(0..K) {
            acc = dot(b.load((k, n)), a.load((m, k)), k) + acc;
        }
        for k in each(K) {
            acc = acc + a.load((m, k)) * b.load((k, n));
        }
        c.store((m, n), acc + product(a, b, m, n));
    }
}

/// `D / 2` is one axis wherever it is written.
#[kernel]
pub fn halves(x: &Tensor<i32, D>, y: &mut Tensor<i32, { D / 2 }>) {
    for () in grid(()) {
        let high = x.load(D / 2 + (D / 2).index());
        y.store(D / 2, (x.load(D / 2) * high).cumsum(D / 2) + (2 * D).size() * (D % 3));
    }
}

#[kernel]
pub fn extremes(x: &Tensor<f32, M, N>, y: &mut Tensor<i32, M, 4>) {
    for m in grid(M) {
        let row = x.load((m, N));
        y.store((m, 0), row.argmax(N));
        y.store((m, 1), row.argmin(N));
        y.store((m, 2), (row > 5.0).any(N).cast());
        y.store((m, 3), (row > 0.0).all(N).cast());
    }
}

#[kernel]
pub fn rounded_quotients(x: &Tensor<i32, N>, divisor: i32, y: &mut Tensor<i32, 2, N>) {
    for n in grid(N) {
        y.store((0, n), x.load(n).div_ceil(divisor));
        y.store((1, n), x.load(n).div_floor(divisor));
    }
}

#[kernel]
pub fn random(seed: u64, y: &mut Tensor<f32, 2, N>) {
    for n in grid(N) {
        y.store((0, n), rand(seed, n.index()));
        y.store((1, n), randn(seed, n));
    }
}
