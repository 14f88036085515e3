//! Reductions and scans by a user's function.

use tilekiln::kernel::*;

/// `h[t] = a[t] * h[t - 1] + b[t]`, along the rows and down the columns.
#[kernel]
pub fn recurrence(
    a: &Tensor<i32, R, C>,
    b: &Tensor<i32, R, C>,
    along: &mut Tensor<i32, R, C>,
    down: &mut Tensor<i32, R, C>,
) {
    for r in grid(R) {
        along.store((r, C), (a.load((r, C)), b.load((r, C))).scan(C, (1, 0), then).1);
    }
    for c in grid(C) {
        down.store((R, c), (a.load((R, c)), b.load((R, c))).scan(R, (1, 0), then).1);
    }
}

type Step = (Tile<i32>, Tile<i32>);

fn then(first: Step, second: Step) -> Step {
    (first.0 * second.0, first.1 * second.0 + second.1)
}

/// The last greatest element of each row with its position, the row's product modulo a parameter, and its least and
/// greatest element, a span at a time.
#[kernel]
pub fn summaries(x: &Tensor<f32, R, C>, modulus: u32, values: &mut Tensor<f32, 3, R>, counts: &mut Tensor<i32, 2, R>) {
    for r in grid(R) {
        let row = x.load((r, C));
        let (best, place) =
            (row, C.index()).reduce(C, (f32::MIN, -1), |a, b| if a.0 > b.0 || a.0 == b.0 && a.1 > b.1 { a } else { b });
        values.store((0, r), best);
        counts.store((0, r), place);
        counts.store((1, r), row.cast::<u32>().reduce(C, 1, |a, b| a * b % modulus).cast());

        let mut ends = [full(r, f32::MAX), full(r, f32::MIN)];
        for c in tiles(C) {
            let part = x.load((r, c));
            ends = widen(ends, [part, part].reduce(c, [f32::MAX, f32::MIN], widen));
        }
        values.store((1, r), ends[0]);
        values.store((2, r), ends[1]);
    }
}

fn widen(a: [Tile<f32>; 2], b: [Tile<f32>; 2]) -> [Tile<f32>; 2] {
    [a[0].minimum(b[0]), a[1].maximum(b[1])]
}
