//! Indices, stores and atomics.

use tilekiln::{ErrorKind, f16};

use crate::Outcome;
use crate::kernels::{five, memory as kernels};
use crate::lanes::Run;
use crate::value::Value;

cases! {
    copy_u8 = copy::<u8>,
    copy_f16 = copy::<f16>,
    copy_i32 = copy::<i32>,
    a_neighbour_outside_is_not_read,
    indices_out_of_range,
    wide_indices_are_checked_at_their_width,
    disjoint_accesses_in_place,
    a_store_may_run_backwards,
    a_second_grid_reads_another_layout,
    a_folded_grid_runs_each_iteration_once,
    scatter,
    integer_atomics,
    float_atomics,
    nine_tensors,
    rank_four,
    the_stride_of_a_single_row_is_free,
    an_output_that_overlaps_itself_is_refused,
    an_index_that_overflows_is_refused,
}

/// Short and misaligned arrays share their words with the guards.
fn copy<T: Value + kernels::copy::Instance>(run: &Run) -> Outcome {
    let copy = |run: &Run| {
        [1, 3, 128, 1031].into_iter().try_for_each(|length| {
            let (x, mut y) = (run.input_in::<T>([length], 0.0, 100.0)?, run.output::<T>([length])?);
            kernels::copy(&x.view(), &mut y.view_mut())?;
            y.expect_exactly(|[n]| x.get([n]))?;
            let uploaded: Vec<T> = (0..length).map(|n| T::from_f64((n % 50) as f64)).collect();
            y.view_mut().write(&uploaded)?;
            y.expect_list(&uploaded)
        })
    };
    copy(run).and(run.each_view(copy))
}

fn a_neighbour_outside_is_not_read(run: &Run) -> Outcome {
    let (x, mut y) = (run.list(&[0, 0, 7])?, run.list(&[false, true, false])?);
    kernels::differs_from_the_last(&x.view(), &mut y.view_mut())?;
    y.expect_list(&[true, false, true])
}

fn indices_out_of_range(run: &Run) -> Outcome {
    let ids = [0, -1, 199, 200, 130, 256, 257, i32::MAX, i32::MIN, -256, 1 << 30, 5];
    let look_up = |run: &Run, size: usize| {
        let (table, ids) = (run.input_in::<i32>([size], 1.0, 1000.0)?, run.array([211], &ids)?);
        let mut y = run.output::<i32>([5, 211])?;
        kernels::look_up(&table.view(), &ids.view(), &mut y.view_mut())?;
        let entry = |id: i32| usize::try_from(id).ok().filter(|&id| id < size).map(|id| table.get([id]));
        y.expect_exactly(|[row, n]| {
            let id = ids.get([n]);
            let narrow = [entry((id as i8).into()), entry((id as u8).into())].map(Option::unwrap_or_default);
            [
                entry(id).unwrap_or(-1),
                narrow[0],
                narrow[1],
                entry(210 - n as i32).unwrap_or(id),
                entry(id).map_or(0, |entry| entry + 1),
            ][row]
        })
    };
    look_up(run, 200).and(look_up(run, 0)).and(run.each_view(|run| look_up(run, 200)))
}

fn wide_indices_are_checked_at_their_width(run: &Run) -> Outcome {
    let (table, ids) = (run.list(&[10, 11, 12])?, run.list(&[1, 1 << 32, (1 << 32) + 1, -1, i64::MIN, 2, 1 << 62])?);
    let mut y = run.output::<i32>([7])?;
    kernels::look_up_wide(&table.view(), &ids.view(), &mut y.view_mut())?;
    y.expect_list(&[11, -1, -1, -1, -1, 12, -1])
}

fn disjoint_accesses_in_place(run: &Run) -> Outcome {
    [32, 4102].into_iter().try_for_each(|length| {
        let mut x = run.list(&(0..length).collect::<Vec<i32>>())?;
        kernels::copy_to_odd_places(&mut x.view_mut())?;
        x.expect_exactly(|[n]| n as i32 & !1)
    })
}

fn a_store_may_run_backwards(run: &Run) -> Outcome {
    [1, 37, 4099].into_iter().try_for_each(|length| {
        let (x, mut y) = (run.input_in::<u8>([length], 0.0, 256.0)?, run.output::<u8>([length])?);
        kernels::reverse(&x.view(), &mut y.view_mut())?;
        y.expect_exactly(|[n]| x.get([length - 1 - n]))
    })
}

fn a_second_grid_reads_another_layout(run: &Run) -> Outcome {
    [[64, 64], [5, 131], [0, 3]].into_iter().try_for_each(|[m, n]| {
        let x = run.input_in::<i32>([m, n], -1e6, 1e6)?;
        let (mut flat, mut flipped) = (run.output::<i32>([m * n])?, run.output::<i32>([n, m])?);
        kernels::flatten_and_flip(&x.view(), &mut flat.view_mut(), &mut flipped.view_mut())?;
        flat.expect_exactly(|[at]| x.get([at / n, at % n])).and(flipped.expect_exactly(|[j, i]| x.get([m - 1 - i, j])))
    })
}

fn a_folded_grid_runs_each_iteration_once(run: &Run) -> Outcome {
    let mut x = run.array([65_537], &[0])?;
    kernels::increment_each(&mut x.view_mut())?;
    x.expect_list(&[1])
}

fn scatter(run: &Run) -> Outcome {
    let (x, places) = (run.list(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(f16::from_f32))?, run.list(&[3, -1, 0, 5, 3, 2])?);
    let mut y = run.array([5], &[f16::ZERO])?;
    kernels::place(&x.view(), &places.view(), &mut y.view_mut())?;
    let winner = if y.read()?[3] == f16::ONE { 1.0 } else { 5.0 };
    y.expect_list(&[3.0, 0.0, 6.0, winner, 0.0].map(f16::from_f32))
}

fn integer_atomics(run: &Run) -> Outcome {
    [11, 5003].into_iter().try_for_each(|length| {
        let (x, bins) = (run.input_in::<i32>([length], -2e9, 2e9)?, run.input_in::<i32>([length], -1.0, 6.0)?);
        let mut y = run.array([6, 5], &[0x1234])?;
        kernels::integer_atomics(&x.view(), &bins.view(), &mut y.view_mut())?;
        y.expect_exactly(|[row, bin]| {
            let members = (0..length).filter(|&n| bins.get([n]) == bin as i32).map(|n| x.get([n]));
            members.fold(0x1234, |y: i32, x| {
                [y.wrapping_add(x), y.max(x), y.min(x), y & (x | 0x7f70), y | x & 0x0101, y ^ x][row]
            })
        })
    })
}

fn float_atomics(run: &Run) -> Outcome {
    [[3, 5], [301, 37], [2, 4099]].into_iter().try_for_each(|[rows, columns]| {
        let whole: Vec<f32> = (0..rows * columns).map(|_| (run.draw() * -99.0).floor() as f32).collect();
        let (x, mut sums, mut extremes) =
            (run.array([rows, columns], &whole)?, run.array([columns], &[7.0f32])?, run.list(&[-1e9f32, 1e9])?);
        kernels::float_atomics(&x.view(), &mut sums.view_mut(), &mut extremes.view_mut())?;
        sums.expect_exactly(|[c]| (0..rows).fold(7.0, |sum, r| sum + x.get([r, c]) - 100.0))?;
        let shifted = whole.iter().map(|x| x - 100.0);
        extremes.expect_list(&[shifted.clone().fold(-1e9, f32::max), shifted.fold(1e9, f32::min)])
    })
}

/// A WebGPU adapter may have only eight bindings, and must then say so.
fn nine_tensors(run: &Run) -> Outcome {
    let (x, mut y) = (run.list(&[1])?, run.output::<i32>([1])?);
    let x = x.view();
    match kernels::add_eight(&x, &x, &x, &x, &x, &x, &x, &x, &mut y.view_mut()) {
        Err(error)
            if run.is_wgsl() && error.kind() == ErrorKind::Unsupported && error.to_string().contains("storage") =>
        {
            y.expect_list(&[i32::poison()])
        }
        launched => launched.map(|()| y.expect_list(&[8]))?,
    }
}

fn rank_four(run: &Run) -> Outcome {
    let add = |run: &Run, [a, b, c, d]: [usize; 4]| {
        let (x, row, mut y) =
            (run.input::<f32>([a, b, c, d])?, run.input::<f32>([c])?, run.output::<f32>([d, b, a, c])?);
        kernels::add_rank_four(&x.view(), &row.view(), &mut y.view_mut())?;
        y.expect(|[l, j, i, k]| x.at([i, j, k, l]) + row.at([k]))
    };
    add(run, [2, 1, 1, 0]).and(add(run, [3, 2, 19, 11])).and(run.each_view(|run| add(run, [2, 3, 9, 5])))
}

fn the_stride_of_a_single_row_is_free(run: &Run) -> Outcome {
    let (wide, b, mut c) =
        (run.array([2, 16384], &[1.0f32])?, run.array([2048, 32], &[1.0f32])?, run.output::<f32>([1, 32])?);
    five::matmul(&wide.view().slice(0, ..1)?.slice(1, ..2048)?, &b.view(), &mut c.view_mut())?;
    c.expect_list(&[2048.0])
}

fn refused(launched: tilekiln::Result<()>, word: &str) -> Outcome {
    match launched {
        Err(error) if error.kind() == ErrorKind::Invalid && error.to_string().contains(word) => Ok(()),
        other => Err(format!("expected an invalid launch that mentions {word}, found {other:?}").into()),
    }
}

fn an_output_that_overlaps_itself_is_refused(run: &Run) -> Outcome {
    let mut x = run.list(&[3])?;
    refused(kernels::increment_each(&mut x.view_mut().broadcast([4])?), "`x`").and(x.expect_list(&[3]))
}

fn an_index_that_overflows_is_refused(run: &Run) -> Outcome {
    // In the first shape each size fits an i32, but the position that the store computes does not.
    let (one, mut y) = (run.list(&[1])?, run.output::<i32>([4])?);
    [[1 << 16, (1 << 16) + 1], [1, (1 << 31) + 1024]]
        .into_iter()
        .try_for_each(|shape| refused(kernels::flatten(&one.view().broadcast(shape)?, &mut y.view_mut()), "i32"))?;
    // The fifth position would wrap round to the first.
    refused(kernels::spread_unsigned(&one.view().broadcast([5])?, &mut y.view_mut()), "i32")?;
    y.expect_list(&[i32::poison()])
}
