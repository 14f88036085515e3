//! Each public kernel holds one mistake that only capture can find.

use std::sync::atomic::{AtomicU8, Ordering};

use tilekiln::kernel::*;

#[kernel]
fn fill_four(y: &mut Tensor<f32, 4>) {
    for n in grid(4) {
        y.store(n, 1.0);
    }
}

#[kernel]
pub fn reduces_a_missing_axis(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in grid(M) {
        y.store(m, x.load((m, 0)).sum(N));
    }
}

#[kernel]
pub fn dots_two_wholes(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for () in grid(()) {
        let (i, j) = (whole(N), whole(N));
        y.store(0, dot(x.load(i), x.load(j), i));
    }
}

#[kernel]
pub fn reduces_an_each(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(each(N)) {
        y.store(n, x.load(n).max(n));
    }
}

#[kernel]
pub fn scans_a_span(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, x.load(n).cumsum(n));
    }
}

#[kernel]
pub fn omits_a_coordinate(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in grid(M) {
        y.store(m, x.load(m));
    }
}

#[kernel]
pub fn repeats_a_dimension(x: &Tensor<f32, N, N>, y: &mut Tensor<f32, N>) {
    for () in grid(()) {
        y.store(N, x.load((N, N)));
    }
}

#[kernel]
pub fn stores_a_surplus_axis(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in grid(M) {
        y.store(m, x.load((m, N)));
    }
}

#[kernel]
pub fn races(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n.index() / 2, x.load(n));
    }
}

#[kernel]
pub fn stores_a_partial_sum(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for (m, n) in grid((M, N)) {
        y.store(m, x.load((m, n)).sum(n));
    }
}

#[kernel]
pub fn stores_outside_a_grid(y: &mut Tensor<f32, N>) {
    y.store(N, 1.0);
}

#[kernel]
pub fn loops_outside_a_grid(y: &mut Tensor<f32, N>) {
    for n in tiles(N) {
        y.store(n, 1.0);
    }
}

#[kernel]
pub fn nests_grids(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for m in grid(M) {
        for n in grid(N) {
            y.store((m, n), x.load((m, n)));
        }
    }
}

#[kernel]
pub fn races_in_a_computed_grid(x: &Tensor<i32, 1>, y: &mut Tensor<f32, N>) {
    for n in grid(0..x.load(0)) {
        y.store(n.index() / 2, 1.0);
    }
}

#[kernel]
pub fn carries_round_a_grid(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    let mut sum = zeros::<f32>(());
    for n in grid(N) {
        sum += x.load(n).sum(n);
    }
    for () in grid(()) {
        y.store(0, sum);
    }
}

#[kernel]
pub fn gains_an_axis(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in grid(M) {
        let mut sum = zeros::<f32>(());
        for n in tiles(N) {
            sum += x.load((m, n)).sum(n);
        }
        y.store(m, sum);
    }
}

#[kernel]
pub fn smuggles_a_tile(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    let kept = std::cell::Cell::new(zeros(()));
    for n in grid(N) {
        kept.set(x.load(n));
    }
    for n in grid(N) {
        y.store(n, kept.get());
    }
}

#[kernel]
pub fn branches_on_lanes(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        if x.load(n) > 0.0 {
            y.store(n, 1.0);
        }
    }
}

#[kernel]
pub fn returns_at_run_time(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(each(N)) {
        if x.load(n) > 0.0 {
            return;
        }
        y.store(n, 1.0);
    }
}

#[kernel]
pub fn breaks_a_grid(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(each(N)) {
        if x.load(n) > 0.0 {
            break;
        }
        y.store(n, 1.0);
    }
}

#[kernel]
pub fn breaks_an_outer_loop(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in grid(each(M)) {
        'rows: for _ in each(2) {
            for n in each(N) {
                if x.load((m, n)) > 0.0 {
                    break 'rows;
                }
            }
        }
        y.store(m, 1.0);
    }
}

#[kernel]
pub fn breaks_an_unrolled_loop(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in grid(each(N)) {
        for i in 0..4 {
            if x.load(i) > 0.0 {
                break;
            }
            y.store(n, 1.0);
        }
    }
}

#[kernel]
pub fn swaps_tensors_in_a_loop(y: &mut Tensor<f32, N>) {
    let (mut a, mut b) = (temp::<f32>(N), temp::<f32>(N));
    for n in grid(N) {
        for _ in each(3) {
            std::mem::swap(&mut a, &mut b);
        }
        y.store(n, a.load(n));
    }
}

#[kernel]
pub fn overwrites_an_outer_load(y: &mut Tensor<f32, N>) {
    let first = y.load(0);
    for n in grid(N) {
        y.store(n, y.load(n) / first);
    }
}

#[kernel]
pub fn makes_a_temp_in_a_grid(y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, temp::<f32>(N).load(n));
    }
}

#[kernel]
pub fn adds_narrow_atomics(y: &mut Tensor<u8, N>) {
    for n in grid(N) {
        y.atomic_add(n.index() / 2, 1);
    }
}

#[kernel]
pub fn bitcasts_across_widths(x: &Tensor<f16, N>, y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, x.load(n).bitcast());
    }
}

#[kernel(D = [64, 80])]
pub fn divides_unevenly(y: &mut Tensor<f32, D>) {
    for d in grid(D / 32) {
        y.store(d, 1.0);
    }
}

#[kernel(tile(m = 8))]
pub fn names_no_axis(y: &mut Tensor<f32, N>) {
    for n in grid(N) {
        y.store(n, 1.0);
    }
}

#[kernel]
pub fn calls_inside_a_grid(y: &mut Tensor<f32, 4>) {
    for _ in grid(2) {
        fill_four(y);
    }
}

#[kernel]
pub fn passes_another_size(y: &mut Tensor<f32, 5>) {
    fill_four(y);
}

#[kernel]
pub fn passes_another_rank(y: &mut Tensor<f32, 4, 4>) {
    fill_four(y);
}

#[kernel]
pub fn recurses(y: &mut Tensor<f32, 4>) {
    recurses(y);
}

#[kernel]
pub fn panics(y: &mut Tensor<f32, N>) {
    let weights = Vec::from([1.0]);
    for n in grid(N) {
        y.store(n, weights[1]);
    }
}

#[kernel]
pub fn changes_between_runs(y: &mut Tensor<f32, N>) {
    static RUNS: AtomicU8 = AtomicU8::new(0);
    for n in grid(N) {
        y.store(n, f32::from(RUNS.fetch_add(1, Ordering::Relaxed)));
    }
}

fn fill_without_helper(y: &mut Tensor<f32>) {
    for n in grid(y.dim(0)) {
        y.store(n, 1.0);
    }
}

#[kernel]
pub fn forgets_helper(y: &mut Tensor<f32, 4>) {
    fill_without_helper(y);
}

#[kernel]
pub fn loops_over_a_bare_range(y: &mut Tensor<f32, N>) {
    for n in 0..N {
        y.store(n, 1.0);
    }
}

fn double(tile: &mut Tile<f32>) {
    *tile *= 2.0;
}

#[kernel]
pub fn changes_a_tile_through_a_reference(y: &mut Tensor<f32, N>) {
    for _ in grid(()) {
        let power = &mut full((), 1.0);
        for n in each(N) {
            double(power);
            y.store(n, *power);
        }
    }
}

#[kernel]
pub fn combines_over_a_grid_span(x: &Tensor<i32, N>, y: &mut Tensor<i32, 1>) {
    for n in grid(N) {
        y.atomic_add(0, x.load(n).reduce(n, 0, |a, b| a + b));
    }
}

#[kernel]
pub fn loads_in_a_combiner(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
    for () in grid(()) {
        y.store(N, x.load(N).scan(N, 0, |a, b| x.load(a + b)));
    }
}

#[kernel]
pub fn uses_the_folded_axis_in_a_combiner(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for m in grid(M) {
        let decay = x.load((m, N));
        y.store((m, N), x.load((m, N)).scan(N, 0.0, |a, b| a * decay + b));
    }
}

#[kernel]
pub fn starts_a_scan_from_a_load(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for () in grid(()) {
        y.store(N, x.load(N).scan(N, x.load(0), |a, b| a + b));
    }
}

#[kernel]
pub fn bitcasts_a_bool(x: &Tensor<f32, N>, y: &mut Tensor<u8, N>) {
    for n in grid(N) {
        y.store(n, x.load(n).is_nan().bitcast());
    }
}

#[kernel]
pub fn reverses_a_loop(y: &mut Tensor<f32, N>) {
    for () in grid(()) {
        for n in each(N).rev() {
            y.store(n, y.load(n + 1));
        }
    }
}

#[kernel]
pub fn steps_over_a_range(y: &mut Tensor<f32, N>) {
    for () in grid(()) {
        for n in (0..N).step_by(2) {
            y.store(n, 1.0);
        }
    }
}
