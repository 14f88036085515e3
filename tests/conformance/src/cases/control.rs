//! Each form of control flow. Integers keep the results exact.

use tilekiln::{ErrorKind, f16};

use crate::Outcome;
use crate::array::Array;
use crate::kernels::control as kernels;
use crate::lanes::Run;

cases! {
    branch_round_a_store,
    branches_yield_tiles,
    while_loop,
    break_and_continue,
    ranges_from_memory,
    a_loop_reads_its_own_stores,
    carried_tiles_trade_places,
    nested_loops,
    unrolled_loop_and_flag,
    a_failed_assertion_leaves_the_device_usable,
    a_temp_starts_as_zeros,
    fusion_keeps_rounding_and_edges,
}

fn integers(run: &Run, shape: impl AsRef<[usize]>) -> Outcome<Array<i32>> {
    run.input_in(shape, -50.0, 50.0)
}

fn branch_round_a_store(run: &Run) -> Outcome {
    [256, 5, 5000].into_iter().try_for_each(|columns| {
        let (x, flags) = (run.array([3, columns], &[1.0f32])?, run.list(&[true, false, true])?);
        let mut y = run.array([3], &[-1.0f32])?;
        kernels::flagged_sums(&x.view(), &flags.view(), &mut y.view_mut())?;
        y.expect_list(&[columns as f32, -1.0])
    })
}

fn branches_yield_tiles(run: &Run) -> Outcome {
    [(1, 1, 100), (5, 2, 0), (0, -1, 0), (-4, -1, 0), (-3, 1, 0)].into_iter().try_for_each(|(mode, factor, offset)| {
        let (x, mut y) = (integers(run, [37])?, run.output::<i32>([37])?);
        kernels::choose(&x.view(), mode, &mut y.view_mut())?;
        y.expect_exactly(|[n]| x.get([n]) * factor + offset)
    })
}

fn while_loop(run: &Run) -> Outcome {
    let (start, mut steps) = (run.list(&[1, 2, 6, 27, 0, 7])?, run.output::<i32>([6])?);
    kernels::collatz(&start.view(), &mut steps.view_mut())?;
    steps.expect_list(&[0, 1, 8, 111, 0, 16])
}

fn break_and_continue(run: &Run) -> Outcome {
    let plans: [([i32; 5], &[usize]); 3] =
        [([1, -1, 1, 0, 1], &[0, 2]), ([0; 5], &[]), ([-1, 1, 1, -1, 1], &[1, 2, 4])];
    plans.into_iter().try_for_each(|(marks, rows)| {
        let (x, marks, mut y) = (integers(run, [5, 67])?, run.list(&marks)?, run.output::<i32>([67])?);
        kernels::marked_rows(&x.view(), &marks.view(), &mut y.view_mut())?;
        y.expect_exactly(|[c]| rows.iter().map(|&r| x.get([r, c])).sum())
    })
}

fn ranges_from_memory(run: &Run) -> Outcome {
    let ends = [[0, 1], [3, 3], [9, 4], [5, 70], [-3, 2], [7, 4990], [4995, 5003]];
    let (x, bounds, mut y) =
        (integers(run, [5000])?, run.array([7, 2], ends.as_flattened())?, run.output::<i32>([7, 2])?);
    kernels::segment_sums(&x.view(), &bounds.view(), &mut y.view_mut())?;
    let loaded = |n: i32| if (0..5000).contains(&n) { x.get([n as usize]) } else { 0 };
    y.expect_exactly(|[s, _]| (ends[s][0]..ends[s][1]).map(|n| loaded(n) + 1).sum())
}

fn a_loop_reads_its_own_stores(run: &Run) -> Outcome {
    let (x, mut y) = (integers(run, [9, 131])?, run.output::<i32>([9, 131])?);
    kernels::recurrence(&x.view(), &mut y.view_mut())?;
    y.expect_exactly(|[t, c]| (0..=t).fold(0, |state, step| state * 3 + x.get([step, c])))
}

fn carried_tiles_trade_places(run: &Run) -> Outcome {
    [-1, 0, 1, 10].into_iter().try_for_each(|steps| {
        let (x, mut y) = (integers(run, [37])?, run.output::<i32>([37])?);
        kernels::fibonacci(&x.view(), steps, &mut y.view_mut())?;
        y.expect_exactly(|[n]| (0..steps).fold((x.get([n]), 1), |(a, b), _| (b, a + b)).0)
    })
}

fn nested_loops(run: &Run) -> Outcome {
    [[0, 3], [3, 0], [131, 67], [3, 4099]].into_iter().try_for_each(|[rows, columns]| {
        let (x, mut y) = (integers(run, [rows, columns])?, run.output::<i32>([1])?);
        kernels::nested_total(&x.view(), &mut y.view_mut())?;
        y.expect_list(&[(0..rows).map(|r| (0..columns).map(|c| x.get([r, c]) + 1).sum::<i32>().pow(2)).sum()])
    })
}

fn unrolled_loop_and_flag(run: &Run) -> Outcome {
    [(false, 1, 67), (true, -1, 67), (false, 1, 1), (false, 1, 4099)].into_iter().try_for_each(
        |(negate, sign, length)| {
            let (x, mut y) = (integers(run, [length])?, run.output::<i32>([length])?);
            kernels::unrolled_window(&x.view(), negate, &mut y.view_mut())?;
            let loaded = |n: usize| if n < length { x.get([n]) } else { 0 };
            y.expect_exactly(|[n]| sign * (2 * loaded(n.wrapping_sub(1)) + 3 * loaded(n) + 5 * loaded(n + 2)))
        },
    )
}

fn a_failed_assertion_leaves_the_device_usable(run: &Run) -> Outcome {
    let (bad, good, mut y) = (run.list(&[5, -1, 7])?, run.list(&[5, 100, 10])?, run.output::<i32>([3])?);
    let outcome = kernels::checked_halving(&bad.view(), 10, &mut y.view_mut()).and_then(|()| run.device.sync());
    let error = outcome.err().ok_or("the assertion did not fail")?;
    let line = include_str!("../kernels/control.rs").lines().take_while(|line| !line.contains("assert!")).count() + 1;
    let words = ["the input is negative", &format!("control.rs:{line}")];
    if error.kind() != ErrorKind::Assertion || !words.iter().all(|word| error.to_string().contains(word)) {
        return Err(format!("expected an assertion that says {words:?}, found: {error}").into());
    }
    kernels::checked_halving(&good.view(), 10, &mut y.view_mut())?;
    y.expect_list(&[5, 6, 5])
}

fn a_temp_starts_as_zeros(run: &Run) -> Outcome {
    // The longer launches come first, to leave something in any memory that is used again.
    [5001, 700, 333, 0].into_iter().try_for_each(|length| {
        let (x, mut y) = (integers(run, [length])?, run.output::<i32>([1])?);
        kernels::sum_in_chunks(&x.view(), &mut y.view_mut())?;
        y.expect_list(&[(0..length).map(|n| x.get([n])).sum()])
    })
}

fn fusion_keeps_rounding_and_edges(run: &Run) -> Outcome {
    let (x, mut y) = (run.array([67], &[0.25f32, 2048.5, 1e-5])?, run.output::<f32>([67])?);
    kernels::shifted_temp(&x.view(), &mut y.view_mut())?;
    y.expect_exactly(|[n]| if n < 66 { f16::from_f32(x.get([n + 1]) + 1.0).to_f32() } else { 0.0 })
}
