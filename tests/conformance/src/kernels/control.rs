//! Each form of control flow.

use tilekiln::kernel::*;

/// A branch round a store, on a condition from memory.
#[kernel]
pub fn flagged_sums(x: &Tensor<f32, R, C>, flags: &Tensor<bool, R>, y: &mut Tensor<f32, R>) {
    for r in grid(each(R)) {
        if flags.load(r) {
            y.store(r, x.load((r, C)).sum(C));
        }
    }
}

/// A chain of branches that yields tiles.
#[kernel]
pub fn choose(x: &Tensor<i32, N>, mode: i32, y: &mut Tensor<i32, N>) {
    for n in grid(N) {
        let mut value = x.load(n);
        if mode > 0 && mode != 5 {
            value += 100;
        } else if mode < -3 || mode == 0 {
            value = -value;
        }
        y.store(n, if mode == 5 { value * 2 } else { value });
    }
}

/// The number of steps in which each start reaches 1.
#[kernel]
pub fn collatz(start: &Tensor<i32, N>, steps: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        let (mut value, mut count) = (start.load(n), zeros::<i32>(()));
        while value > 1 {
            value = if value % 2 == 0 { value / 2 } else { 3 * value + 1 };
            count += 1;
        }
        steps.store(n, count);
    }
}

/// Adds the rows that have a positive mark, up to the first mark of zero.
#[kernel]
pub fn marked_rows(x: &Tensor<i32, R, C>, marks: &Tensor<i32, R>, y: &mut Tensor<i32, C>) {
    for c in grid(C) {
        let mut total = zeros::<i32>(c);
        for r in each(R) {
            let mark = marks.load(r);
            if mark == 0 {
                break;
            }
            if mark < 0 {
                continue;
            }
            total += x.load((r, c));
        }
        y.store(c, total);
    }
}

/// Sums between offsets that are read from memory, once in spans and once whole.
#[kernel]
pub fn segment_sums(x: &Tensor<i32, N>, ends: &Tensor<i32, S, 2>, y: &mut Tensor<i32, S, 2>) {
    for s in grid(each(S)) {
        let (start, end) = (ends.load((s, 0)), ends.load((s, 1)));
        let mut total = zeros::<i32>(());
        for n in tiles(start..end) {
            total += (x.load(n) + 1).sum(n);
        }
        y.store((s, 0), total);
        let all = whole(start..end);
        y.store((s, 1), (x.load(all) + 1).sum(all));
    }
}

/// Each step reads what the one before has stored.
#[kernel]
pub fn recurrence(x: &Tensor<i32, T, C>, y: &mut Tensor<i32, T, C>) {
    for c in grid(C) {
        for t in each(T) {
            y.store((t, c), y.load((t.index() - 1, c)) * 3 + x.load((t, c)));
        }
    }
}

/// Two carried tiles that trade places, so each must be read before either is written.
#[kernel]
pub fn fibonacci(x: &Tensor<i32, N>, steps: i32, y: &mut Tensor<i32, N>) {
    for n in grid(N) {
        let (mut a, mut b) = (x.load(n), full(n, 1));
        for _ in each(0..steps) {
            (a, b) = (b, a + b);
        }
        y.store(n, a);
    }
}

#[kernel]
pub fn nested_total(x: &Tensor<i32, R, C>, y: &mut Tensor<i32, 1>) {
    for _ in grid(()) {
        let mut total = zeros::<i32>(());
        for r in tiles(R) {
            let mut rows = zeros::<i32>(r);
            for c in tiles(C) {
                rows += (x.load((r, c)) + 1).sum(c);
            }
            total += (rows * rows).sum(r);
        }
        y.store(0, total);
    }
}

/// A loop of Rust's own, and a listed flag.
#[kernel(negate = [false, true])]
pub fn unrolled_window(x: &Tensor<i32, N>, negate: bool, y: &mut Tensor<i32, N>) {
    for n in grid(N) {
        let mut total = zeros::<i32>(n);
        for (shift, weight) in [(-1, 2), (0, 3), (2, 5)] {
            total += x.load(n.index() + shift) * weight;
        }
        y.store(n, if negate { -total } else { total });
    }
}

#[helper]
fn halved_below(mut value: Tile<i32>, limit: Tile<i32>) -> Tile<i32> {
    while value >= limit {
        value /= 2;
    }
    value
}

#[kernel]
pub fn checked_halving(x: &Tensor<i32, N>, limit: i32, y: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        assert!(x.load(n) >= 0, "the input is negative");
        y.store(n, halved_below(x.load(n), limit));
    }
}

/// A reduction that is split over two grids, through a temp that the first fills in part.
#[kernel]
pub fn sum_in_chunks(x: &Tensor<i32, N>, y: &mut Tensor<i32, 1>) {
    let chunks = N.div_ceil(100);
    let mut parts = temp::<i32>(chunks + 3);
    for c in grid(chunks) {
        let j = whole(100);
        parts.store(c, x.load(c.index() * 100 + j.index()).sum(j));
    }
    for _ in grid(()) {
        let all = whole(chunks + 3);
        y.store(0, parts.load(all).sum(all));
    }
}

/// The second grid reads its neighbours in the temp, which are zero outside it whether or not the grids fuse.
#[kernel]
pub fn shifted_temp(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    let mut rounded = temp::<f16>(N);
    for n in grid(N) {
        rounded.store(n, (x.load(n) + 1.0).cast());
    }
    for n in grid(N) {
        y.store(n, rounded.load(n.index() + 1).cast());
    }
}
