//! Indices, stores and atomics.

use tilekiln::kernel::*;

#[kernel(T = [u8, f16, i32])]
pub fn copy<T: Element>(x: &Tensor<T, N>, y: &mut Tensor<T, N>) {
    for n in grid(N) {
        y.store(n, x.load(n));
    }
}

#[kernel]
pub fn differs_from_the_last(x: &Tensor<i32, N>, y: &mut Tensor<bool, N>) {
    for n in grid(N) {
        y.store(n, (n.index() == 0) | (x.load(n.index() - 1) != x.load(n)));
    }
}

/// Indices of each sign and of several widths, into memory and into a tile.
#[kernel]
pub fn look_up(table: &Tensor<i32, V>, ids: &Tensor<i32, N>, y: &mut Tensor<i32, 5, N>) {
    for n in grid(N) {
        let id = ids.load(n);
        y.store((0, n), table.load_or(id, -1));
        y.store((1, n), table.load(id.cast::<i8>()));
        y.store((2, n), table.load(id.cast::<u8>()));
        y.store((3, n), table.load_or(N - 1 - n.index(), id));
        y.store((4, n), (table.load(V) + 1).at(V, id));
    }
}

#[kernel]
pub fn look_up_wide(table: &Tensor<i32, V>, ids: &Tensor<i64, N>, y: &mut Tensor<i32, N>) {
    for n in grid(N) {
        y.store(n, table.load_or(ids.load(n), -1));
    }
}

#[kernel]
pub fn copy_to_odd_places(x: &mut Tensor<i32, N>) {
    for i in grid(N / 2) {
        x.store(2 * i.index() + 1, x.load(2 * i.index()));
    }
}

#[kernel]
pub fn reverse(x: &Tensor<u8, N>, y: &mut Tensor<u8, N>) {
    for n in grid(N) {
        y.store(N - 1 - n.index(), x.load(n));
    }
}

#[kernel]
pub fn flatten(x: &Tensor<i32, M, N>, flat: &mut Tensor<i32, L>) {
    for (m, n) in grid((M, N)) {
        flat.store(m.index() * N + n.index(), x.load((m, n)));
    }
}

#[kernel]
pub fn spread_unsigned(x: &Tensor<i32, N>, y: &mut Tensor<i32, L>) {
    for n in grid(N) {
        y.store(n.index().cast::<u32>() * (1 << 30), x.load(n));
    }
}

/// The last grid reads its temp in another order than it was stored in.
#[kernel]
pub fn flatten_and_flip(x: &Tensor<i32, M, N>, flat: &mut Tensor<i32, { M * N }>, flipped: &mut Tensor<i32, N, M>) {
    flatten(x, flat);
    let mut kept = temp::<i32>((M, N));
    for (m, n) in grid((M, N)) {
        kept.store((m, n), x.load((m, n)));
    }
    for (n, m) in grid((N, M)) {
        flipped.store((n, m), kept.load((M - 1 - m.index(), n)));
    }
}

#[kernel]
pub fn increment_each(x: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        x.store(n, x.load(n) + 1);
    }
}

#[kernel]
pub fn place(x: &Tensor<f16, N>, places: &Tensor<i32, N>, y: &mut Tensor<f16, L>) {
    for n in grid(N) {
        // SAFETY: any one of the values that meet at an element will do.
        unsafe { y.scatter(places.load(n), x.load(n)) };
    }
}

#[kernel]
pub fn integer_atomics(x: &Tensor<i32, N>, bins: &Tensor<i32, N>, y: &mut Tensor<i32, 6, B>) {
    for n in grid(N) {
        let (x, bin) = (x.load(n), bins.load(n));
        y.atomic_add((0, bin), x);
        y.atomic_max((1, bin), x);
        y.atomic_min((2, bin), x);
        y.atomic_and((3, bin), x | 0x7f70);
        y.atomic_or((4, bin), x & 0x0101);
        y.atomic_xor((5, bin), x);
    }
}

/// Reductions over spans of the grid, which atomics complete.
#[kernel]
pub fn float_atomics(x: &Tensor<f32, R, C>, sums: &mut Tensor<f32, C>, extremes: &mut Tensor<f32, 2>) {
    for (r, c) in grid((R, C)) {
        let x = x.load((r, c)) - 100.0;
        sums.atomic_add(c, x.sum(r));
        extremes.atomic_max(0, x.max((r, c)));
        extremes.atomic_min(1, x.min((r, c)));
    }
}

#[kernel]
pub fn add_eight(
    a: &Tensor<i32, N>,
    b: &Tensor<i32, N>,
    c: &Tensor<i32, N>,
    d: &Tensor<i32, N>,
    e: &Tensor<i32, N>,
    f: &Tensor<i32, N>,
    g: &Tensor<i32, N>,
    h: &Tensor<i32, N>,
    y: &mut Tensor<i32, N>,
) {
    for n in grid(N) {
        y.store(n, a.load(n) + b.load(n) + c.load(n) + d.load(n) + e.load(n) + f.load(n) + g.load(n) + h.load(n));
    }
}

#[kernel]
pub fn add_rank_four(x: &Tensor<f32, A, B, C, D>, row: &Tensor<f32, C>, y: &mut Tensor<f32, D, B, A, C>) {
    for (a, b, c, d) in grid((A, B, C, D)) {
        y.store((d, b, a, c), x.load((a, b, c, d)) + row.load(c));
    }
}
