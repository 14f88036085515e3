//! Strided and sliding loads, with rows that end before, at and after the last element that a vector passes over.

use crate::Outcome;
use crate::kernels::windows as kernels;
use crate::lanes::Run;

cases! {
    strided = |run| STRIDED.into_iter().try_for_each(|sizes| strided(run, sizes)),
    strided_views = |run| run.each_view(|run| strided(run, [256, 70])),
    sliding = |run| SLIDING.into_iter().try_for_each(|sizes| sliding(run, sizes)),
    sliding_views = |run| run.each_view(|run| sliding(run, [141, 5, 140])),
    blurred,
    distances,
}

const STRIDED: [[usize; 2]; 8] = [[0, 3], [63, 32], [64, 32], [127, 64], [128, 64], [255, 64], [256, 64], [257, 131]];
const SLIDING: [[usize; 3]; 6] =
    [[9, 0, 70], [3, 5, 70], [140, 5, 128], [141, 5, 128], [700, 131, 400], [1200, 3, 1100]];

fn strided(run: &Run, [columns, outputs]: [usize; 2]) -> Outcome {
    let (a, b) = (run.input::<f32>([2, columns])?, run.input_in::<i8>([2, columns], -128.0, 128.0)?);
    let mut y = run.output::<f32>([3, 2, outputs])?;
    kernels::every_other(&a.view(), &b.view(), &mut y.view_mut())?;
    let inside = |c: usize| Some(c).filter(|&c| c < columns);
    y.expect_exactly(|[load, r, q]| match load {
        0 => (2 * q).checked_sub(1).and_then(inside).map_or(77.0, |c| a.get([r, c])),
        1 => inside(4 * q + 3).map_or(0.0, |c| a.get([r, c])),
        _ => inside(2 * q).map_or(0.0, |c| b.get([r, c]).into()),
    })
}

fn sliding(run: &Run, [length, count, outputs]: [usize; 3]) -> Outcome {
    let (x, taps) = (run.input_in::<i32>([length], -99.0, 99.0)?, run.input_in::<i32>([count], -99.0, 99.0)?);
    let mut y = run.output::<i32>([outputs])?;
    kernels::dilated(&x.view(), &taps.view(), &mut y.view_mut())?;
    let signal = |at: usize| if at < length { x.get([at]) } else { 5 };
    y.expect_exactly(|[n]| (0..count).map(|t| signal(n + 3 * t + 1) * taps.get([t])).sum())
}

fn blurred(run: &Run) -> Outcome {
    [[4, 131], [3, 130], [4, 129], [2, 70]].into_iter().try_for_each(|shape @ [rows, columns]| {
        let (x, mut y) = (run.input_in::<i16>(shape, -999.0, 999.0)?, run.output::<i32>([2, 2, 128])?);
        kernels::blurred(&x.view(), &mut y.view_mut())?;
        let at = |r: usize, c: usize| if r < rows && c < columns { i32::from(x.get([r, c])) } else { 0 };
        y.expect_exactly(|[step, r, c]| (0..9).map(|tap| at(r + tap / 3, (step + 1) * c + tap % 3)).sum())
    })
}

fn distances(run: &Run) -> Outcome {
    [[2, 0, 3], [3, 2, 0], [67, 3, 70], [5, 131, 18]].into_iter().try_for_each(|[m, k, n]| {
        let (a, b) = (run.input_in::<i32>([m, k], -99.0, 99.0)?, run.input_in::<i32>([n, k], -99.0, 99.0)?);
        let (mut all, mut near) = (run.output::<i32>([m, n])?, run.output::<i32>([m])?);
        kernels::distances(&a.view(), &b.view(), &mut all.view_mut(), &mut near.view_mut())?;
        let distance = |[i, j]: [usize; 2]| (0..k).map(|p| (a.get([i, p]) - b.get([j, p])).abs()).sum::<i32>();
        all.expect_exactly(distance)?;
        near.expect_exactly(|[i]| (0..n).min_by_key(|&j| distance([i, j])).map_or(-1, |j| j as i32))
    })
}
