//! Reductions and scans by a user's function. Integers and choices keep them exact.

use super::truth::ROWS;
use crate::Outcome;
use crate::kernels::combiners as kernels;
use crate::lanes::Run;

cases! {
    a_scan_keeps_its_order = |run| ROWS.into_iter().chain([[5000, 2]]).try_for_each(|shape| recurrence(run, shape)),
    a_scan_takes_any_view = |run| run.each_view(|run| recurrence(run, [19, 35])),
    tuples_reduce_together = |run| ROWS.into_iter().try_for_each(|shape| summaries(run, shape)),
}

fn recurrence(run: &Run, shape: [usize; 2]) -> Outcome {
    // Odd factors never wrap to zero, so the first element still shows in the last.
    let (a, b) = (run.array(shape, &[3, -1, 5, 1, 7, -9, 11])?, run.input_in::<i32>(shape, -100.0, 100.0)?);
    let (mut along, mut down) = (run.output::<i32>(shape)?, run.output::<i32>(shape)?);
    kernels::recurrence(&a.view(), &b.view(), &mut along.view_mut(), &mut down.view_mut())?;
    let states = |length: usize, at: &dyn Fn(usize) -> [usize; 2]| {
        let step = |h: &mut i32, t| {
            *h = h.wrapping_mul(a.get(at(t))).wrapping_add(b.get(at(t)));
            Some(*h)
        };
        (0..length).scan(0, step).collect::<Vec<_>>()
    };
    let rows: Vec<_> = (0..shape[0]).map(|r| states(shape[1], &|c| [r, c])).collect();
    let columns: Vec<_> = (0..shape[1]).map(|c| states(shape[0], &|r| [r, c])).collect();
    along.expect_exactly(|[r, c]| rows[r][c]).and(down.expect_exactly(|[r, c]| columns[c][r]))
}

fn summaries(run: &Run, shape: [usize; 2]) -> Outcome {
    const MODULUS: u32 = 1009;
    let elements: Vec<f32> = (0..211).map(|_| (1.0 + 40.0 * run.draw()).floor() as f32).collect();
    let x = run.array(shape, &elements)?;
    let (mut values, mut counts) = (run.output::<f32>([3, shape[0]])?, run.output::<i32>([2, shape[0]])?);
    kernels::summaries(&x.view(), MODULUS, &mut values.view_mut(), &mut counts.view_mut())?;
    let (x, columns) = (&x, shape[1]);
    let row = |r| (0..columns).map(move |c| x.get([r, c]));
    values.expect_exactly(|[which, r]| {
        if which == 1 { row(r).fold(f32::MAX, f32::min) } else { row(r).fold(f32::MIN, f32::max) }
    })?;
    counts.expect_exactly(|[which, r]| match which {
        0 => row(r).zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(-1, |best| best.1),
        _ => row(r).fold(1, |product, element| product * element as u32 % MODULUS) as i32,
    })
}
