//! Grids over ranges that are not plain dimensions.

use crate::Outcome;
use crate::kernels::ranges as kernels;
use crate::lanes::Run;
use crate::number::Number;

cases! {
    loaded_bounds,
    each_iteration_runs_once,
    a_range_may_stop_short_of_its_bound,
}

fn a_range_may_stop_short_of_its_bound(run: &Run) -> Outcome {
    [0, 3, 20].into_iter().try_for_each(|length| {
        let mut y = run.array([12], &[0])?;
        kernels::mark_head(&run.array([length], &[0u8])?.view(), &mut y.view_mut())?;
        y.expect_exactly(|[n]| i32::from(n < length.min(8)))
    })
}

fn loaded_bounds(run: &Run) -> Outcome {
    let (a, b) = (run.input::<f32>([150, 5])?, run.input::<f32>([5, 70])?);
    [[3, 140, 67], [-9, 200, 99], [7, 7, 70], [i32::MAX, i32::MIN, 70], [0, 150, -1]].into_iter().try_for_each(|ends| {
        let mut c = run.array([150, 70], &[-7.0f32])?;
        kernels::part_of_a_product(&a.view(), &b.view(), &run.list(&ends)?.view(), &mut c.view_mut())?;
        c.expect(|[m, n]| match (ends[0]..ends[1]).contains(&(m as i32)) && (n as i32) < ends[2] {
            true => Number::dot(5, |k| (a.at([m, k]), b.at([k, n]))),
            false => run.exact(-7.0),
        })
    })
}

fn each_iteration_runs_once(run: &Run) -> Outcome {
    // The last has more rows than there are workers, so each of those takes several spans.
    [([3, 40], 33), ([3, 40], -2), ([2, 9], 50), ([1, 9000], 8999), ([520, 9], 7)].into_iter().try_for_each(
        |(shape, length)| {
            let (mut x, mut count) = (run.array(shape, &[10])?, run.list(&[0])?);
            kernels::bump(length, &mut x.view_mut(), &mut count.view_mut())?;
            x.expect_exactly(|[r, c]| 10 + i32::from(r != 1 && (c as i32) < length))?;
            count.expect_list(&[(0..shape[0]).filter(|&r| r != 1).count() as i32 * length.max(0)])
        },
    )
}
