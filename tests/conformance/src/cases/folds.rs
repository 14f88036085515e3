//! Reductions, scans and dots. Whole numbers keep most results exact.

use tilekiln::f16;

use super::truth::{ROWS, SOME_PRODUCTS};
use crate::Outcome;
use crate::kernels::{five, folds as kernels};
use crate::lanes::Run;
use crate::number::Number;

cases! {
    dead_lanes_reach_no_fold,
    extremes_keep_nan_and_the_first_tie,
    bytes,
    inner_axes,
    long_rows,
    long_rows_of_views = |run| run.each_view(|run| single_passes(run, [2, 8300])),
    halves_accumulate_in_f32,
    running_sums,
    byte_matmul,
    computed_factors,
    an_f32_dot_keeps_its_digits,
    a_dot_is_the_same_every_run,
    softmax_of_infinities,
}

fn float_folds(run: &Run, shape: [usize; 2], elements: &[f32]) -> Outcome {
    let [rows, columns] = shape;
    let x = run.array(shape, elements)?;
    let (mut values, mut places) = (run.output::<f32>([5, rows])?, run.output::<i32>([2, rows])?);
    kernels::float_folds(&x.view(), &mut values.view_mut(), &mut places.view_mut())?;
    // The first NaN, or else the first element that no other passes.
    let place = |r, sign: f32| {
        let passes = |c, best| {
            !x.get([r, best]).is_nan() && (x.get([r, c]).is_nan() || sign * x.get([r, c]) > sign * x.get([r, best]))
        };
        (0..columns).reduce(|best, c| if passes(c, best) { c } else { best })
    };
    let extreme = |r, sign: f32| place(r, sign).map_or(-sign * f32::INFINITY, |c| x.get([r, c]));
    values.expect(|[fold, r]| match fold {
        0 => run.exact((0..columns).map(|c| x.get([r, c])).sum::<f32>()),
        1 => run.exact((0..columns).map(|c| x.get([r, c])).product::<f32>()),
        2 => run.exact(extreme(r, 1.0)),
        3 => run.exact(extreme(r, -1.0)),
        _ => Number::sum((0..columns).map(|c| x.at([r, c]).exp())),
    })?;
    places.expect_exactly(|[side, r]| place(r, [1.0, -1.0][side]).map_or(-1, |c| c as i32))
}

fn dead_lanes_reach_no_fold(run: &Run) -> Outcome {
    // Sums of these are whole and products are powers of two, in any order.
    let mut elements = [1.0; 997];
    (elements[4], elements[700]) = (2.0, 4.0);
    ROWS.into_iter().chain([[2, 5], [1, 48], [1, 256]]).try_for_each(|shape| {
        float_folds(run, shape, &elements).and(float_folds(run, shape, &elements.map(|element| -element)))
    })?;
    float_folds(run, [1, 10], &[0.0])
}

fn extremes_keep_nan_and_the_first_tie(run: &Run) -> Outcome {
    float_folds(run, [2, 3], &[4.0, 9.0, 9.0, -0.0, 0.0, -0.0])?;
    if run.is_wgsl() {
        return Ok(());
    }
    let mut long = [1.0; 5000];
    (long[4100], long[4999]) = (f32::NAN, f32::NAN);
    float_folds(run, [1, 3], &[1.0, f32::NAN, 3.0]).and(float_folds(run, [1, 5000], &long))
}

fn bytes(run: &Run) -> Outcome {
    ROWS.into_iter().try_for_each(|shape @ [rows, columns]| {
        let (x, mut y) = (run.input_in::<i8>(shape, -128.0, 0.0)?, run.output::<i32>([7, rows])?);
        kernels::byte_folds(&x.view(), &mut y.view_mut())?;
        y.expect_exactly(|[fold, r]| {
            let mut row = (0..columns).map(|c| i32::from(x.get([r, c])));
            let max = row.clone().max().unwrap_or(-128);
            match fold {
                0 => row.sum(),
                1 => row.fold(1, |product, element| product.wrapping_mul(element | 1)),
                2 => max,
                3 => row.min().unwrap_or(127),
                4 => row.position(|element| element == max).map_or(-1, |c| c as i32),
                5 => (max > -2).into(),
                _ => 1,
            }
        })
    })
}

fn inner_axes(run: &Run) -> Outcome {
    [[2, 0, 3], [3, 5, 7], [2, 67, 35], [1, 3, 1100], [1, 1100, 3]].into_iter().try_for_each(|shape @ [a, b, c]| {
        let x = run.input_in::<i32>(shape, -50.0, 50.0)?;
        let (mut middle, mut both) = (run.output::<i32>([a, c])?, run.output::<i32>([a])?);
        kernels::inner_sums(&x.view(), &mut middle.view_mut(), &mut both.view_mut())?;
        let sum = |[i, k]: [usize; 2]| (0..b).map(|j| x.get([i, j, k]) + 1).sum::<i32>();
        middle.expect_exactly(sum).and(both.expect_exactly(|[i]| (0..c).map(|k| sum([i, k])).sum()))
    })
}

/// A CPU reads such rows in blocks of several pages. Each length ends in another of its loops.
fn long_rows(run: &Run) -> Outcome {
    [4096, 8196, 8197, 8192 + 64 + 19, 16_384, 20_011]
        .into_iter()
        .try_for_each(|length| single_passes(run, [2, length]))
}

fn single_passes(run: &Run, shape @ [rows, columns]: [usize; 2]) -> Outcome {
    let (a, b) = (run.input_in::<i32>(shape, -20.0, 20.0)?, run.input_in::<i16>(shape, -999.0, 999.0)?);
    let mut y = run.output::<i32>([4, rows])?;
    kernels::single_passes(&a.view(), &b.view(), &mut y.view_mut())?;
    y.expect_exactly(|[fold, r]| match fold {
        0 => (0..columns).map(|c| i32::from(b.get([r, c])) ^ c as i32).sum(),
        1 => (0..columns).map(|c| a.get([r, c]) * a.get([0, c])).sum(),
        2 => (0..1 << 14).map(|j| if j + 5 < columns { a.get([r, j + 5]) } else { 1 } ^ j as i32).sum(),
        _ => (0..columns).max_by_key(|&c| a.get([r, c]) + i32::from(b.get([r, c]))).map_or(-1, |c| c as i32),
    })
}

fn halves_accumulate_in_f32(run: &Run) -> Outcome {
    let (x, mut squares, mut y) =
        (run.array([512], &[f16::from_f32(100.0)])?, run.output::<f32>([1])?, run.output::<f32>([512])?);
    kernels::half_norm(&x.view(), &mut squares.view_mut(), &mut y.view_mut())?;
    squares.expect_list(&[5_120_000.0]).and(y.expect(|[n]| x.at([n]) / (run.exact(5_120_000) / 512.0).sqrt()))
}

fn running_sums(run: &Run) -> Outcome {
    [[3, 0], [1, 1], [37, 33], [2, 1031], [2, 5000], [1100, 2]].into_iter().try_for_each(|shape| {
        let x = run.input_in::<i32>(shape, -50.0, 50.0)?;
        let (mut along, mut down) = (run.output::<i32>(shape)?, run.output::<f32>(shape)?);
        kernels::running_sums(&x.view(), &mut along.view_mut(), &mut down.view_mut())?;
        let prefixes = |length, element: &dyn Fn(usize) -> i32| -> Vec<i32> {
            (0..length).scan(0, |sum, at| Some(*sum + element(at)).inspect(|&next| *sum = next)).collect()
        };
        let rows: Vec<_> = (0..shape[0]).map(|r| prefixes(shape[1], &|c| x.get([r, c]) + 1)).collect();
        let columns: Vec<_> = (0..shape[1]).map(|c| prefixes(shape[0], &|r| x.get([r, c]))).collect();
        along.expect_exactly(|[r, c]| rows[r][c]).and(down.expect(|[r, c]| run.exact(columns[c][r])))
    })
}

fn byte_matmul(run: &Run) -> Outcome {
    let product = |a: crate::array::Array<i8>, b: crate::array::Array<i8>, [m, k, n]: [usize; 3]| {
        let mut c = run.output::<i32>([m, n])?;
        kernels::byte_matmul(&a.view(), &b.view(), &mut c.view_mut())?;
        c.expect_exactly(|[i, j]| (0..k).map(|p| i32::from(a.get([i, p])) * i32::from(b.get([j, p]))).sum())
    };
    SOME_PRODUCTS.into_iter().try_for_each(|sizes @ [m, k, n]| {
        product(run.input_in([m, k], -128.0, 128.0)?, run.input_in([n, k], -128.0, 128.0)?, sizes)
    })?;
    // A sum of two such products saturates 16 bits.
    product(run.array([2, 64], &[-128])?, run.array([9, 64], &[-128])?, [2, 64, 9])
}

fn computed_factors(run: &Run) -> Outcome {
    SOME_PRODUCTS.into_iter().try_for_each(|[m, k, n]| {
        let (a, b) = (run.input_in::<i32>([m, k], -9.0, 9.0)?, run.input_in::<i32>([k, n], -9.0, 9.0)?);
        let mut c = run.output::<f32>([m, n])?;
        kernels::shifted_matmul(&a.view(), &b.view(), &mut c.view_mut())?;
        c.expect(|[i, j]| run.exact((0..k).map(|p| (a.get([i, p]) + 1) * (b.get([p, j]) - 2)).sum::<i32>()))
    })
}

fn an_f32_dot_keeps_its_digits(run: &Run) -> Outcome {
    let diagonal = |element: f32| [&[element][..], &[0.0; 16]].concat();
    let fine = diagonal(1.0 + 1.0 / 4096.0);
    let (a, b, mut c) =
        (run.array([16, 16], &fine)?, run.array([16, 16], &diagonal(1.0))?, run.output::<f32>([16, 16])?);
    five::matmul(&a.view(), &b.view(), &mut c.view_mut())?;
    c.expect_list(&fine)
}

/// A missing barrier shows in some runs only.
fn a_dot_is_the_same_every_run(run: &Run) -> Outcome {
    let steps: Vec<f32> = (0..256).map(|k| (k / 32 + 1) as f32).collect();
    let (a, b) = (run.array([8, 256], &steps)?, run.array([256, 16], &[1.0f32])?);
    (0..4).try_for_each(|_| {
        let mut c = run.output::<f32>([8, 16])?;
        five::matmul(&a.view(), &b.view(), &mut c.view_mut())?;
        c.expect_list(&[1152.0])
    })
}

/// WGSL promises nothing of a row that is all infinite, and only its own accuracy for the other.
fn softmax_of_infinities(run: &Run) -> Outcome {
    [2048, 20_000].into_iter().try_for_each(|length| {
        let row = [&vec![f32::NEG_INFINITY; length - 1][..], &[0.0]].concat();
        let (x, mut y) = (run.array([1, length], &row)?, run.output::<f32>([1, length])?);
        five::softmax(&x.view(), &mut y.view_mut())?;
        y.expect(|[_, c]| run.exact(u8::from(c == length - 1)).within(if run.is_wgsl() { 10.0 } else { 0.0 }))
    })?;
    let (x, mut y) = (run.array([1, 64], &[f32::NEG_INFINITY])?, run.array([1, 64], &[0.0f32])?);
    five::softmax(&x.view(), &mut y.view_mut())?;
    if run.is_wgsl() { y.read().map(drop) } else { y.expect_list(&[f32::NAN]) }
}
