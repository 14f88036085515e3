//! Ways in which kernel compilers are known to go wrong, each on the least input that shows it.
//!
//! The rows are numbered. `docs/testing.md` says where those are that are no launch, or that concern one device.

use std::fmt::Debug;

use tilekiln::{ErrorKind, Tensor, bf16, f16};

use crate::Outcome;
use crate::kernels::{constants, control, five, folds, memory, operations, rows as kernels};
use crate::lanes::Run;
use crate::value::Value;

cases! {
    r01_padding_enters_no_maximum = |run| same(&folds(run, [2, 5], &[-1.0])?.0[4..6], &[-1.0, -1.0]),
    r02_padding_passes_through_no_exp,
    r03_no_lane_is_lost = |run| sums(run, [1, 48], &Vec::from_iter((1..=48u8).map(f32::from)), &[1176.0]),
    r06_nan_and_ties_in_extremes,
    r07_clamp_keeps_nan,
    r09_a_tensor_over_2_gib,
    r09_rows_2_gib_apart,
    r10_division_rounds_to_zero,
    r11_rounding_up_below_zero = |run| same(&integers(run, &[-36, 36, -35], &[5])?[5], &[-7, 8, -7]),
    r12_zero_divisors_and_overflowing_quotients,
    r13_oversized_shifts,
    r14_folded_constants_wrap,
    r16_floats_saturate_to_integers,
    r18_integers_round_to_bf16,
    r19_the_top_of_f16,
    r20_and_r35_extreme_constants,
    r21_division_is_exact,
    r23_nothing_fuses_unasked,
    r25_misaligned_views,
    r27_no_tile_is_refilled_early,
    r29_a_barrier_under_a_condition,
    r30_a_store_is_read_in_another_layout,
    r31_no_subgroup_size_is_assumed = |run| sums(run, [1, 256], &[1.0], &[256.0]),
    r33_empty_grids,
    r34_empty_inputs,
    r37_a_tensor_over_128_mib,
    r38_one_tensor_in_and_out,
    r39_no_write_is_rounded_up,
    r44_vector_patterns,
}

/// The elements of row 9's tensor.
const HUGE: usize = 2_147_484_672;

fn same<T: Value + Debug>(found: &[T], expected: &[T]) -> Outcome {
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(|(&a, &b)| a.is(b));
    if agree { Ok(()) } else { Err(format!("found {found:?}, not {expected:?}").into()) }
}

fn sums(run: &Run, shape: [usize; 2], elements: &[f32], expected: &[f32]) -> Outcome {
    let (x, mut y) = (run.array(shape, elements)?, run.output::<f32>([shape[0]])?);
    kernels::row_sums(&x.view(), &mut y.view_mut())?;
    // WGSL may drop a zero's sign.
    if run.is_wgsl() { y.expect(|[r]| run.exact(expected[r])) } else { y.expect_list(expected) }
}

/// For each row: `sum`, `prod`, `max`, `min` and one more fold; then `argmax` and `argmin`.
fn folds(run: &Run, shape: [usize; 2], elements: &[f32]) -> Outcome<(Vec<f32>, Vec<i32>)> {
    let x = run.array(shape, elements)?;
    let (mut values, mut places) = (run.output::<f32>([5, shape[0]])?, run.output::<i32>([2, shape[0]])?);
    folds::float_folds(&x.view(), &mut values.view_mut(), &mut places.view_mut())?;
    Ok((values.read()?, places.read()?))
}

fn in_rows<T: Value>(elements: Vec<T>, length: usize) -> Vec<Vec<T>> {
    elements.chunks(length).map(<[T]>::to_vec).collect()
}

/// A row for each operation on loaded integers: 3 is `/`, 4 is `%`, 5 is `div_ceil` and 14 is `<<`.
fn integers<T: Value + operations::integers::Instance>(run: &Run, a: &[T], b: &[T]) -> Outcome<Vec<Vec<T>>> {
    let (length, mut y) = (a.len(), run.output::<T>([18, a.len()])?);
    operations::integers(&run.list(a)?.view(), &run.array([length], b)?.view(), &mut y.view_mut())?;
    Ok(in_rows(y.read()?, length))
}

/// A row for each operation on floats and constants: 3 and 4 round to f16, 5 clamps, and 8 divides by 0.9375.
fn floats(run: &Run, x: &[f32]) -> Outcome<Vec<Vec<f32>>> {
    let mut y = run.output::<f32>([10, x.len()])?;
    constants::floats(&run.list(x)?.view(), 0.9375, &mut y.view_mut())?;
    Ok(in_rows(y.read()?, x.len()))
}

/// The bits of loaded words after a cast. Among the types, 5 is i32 and 6 is u32, and 7 to 9 are f16, bf16 and f32.
fn casts(run: &Run, words: &[u32], from: usize, to: usize) -> Outcome<Vec<u32>> {
    let mut y = run.output::<u32>([10, 10, words.len()])?;
    operations::casts(&run.list(words)?.view(), &mut y.view_mut())?;
    Ok(in_rows(y.read()?, words.len()).swap_remove(from * 10 + to))
}

fn r02_padding_passes_through_no_exp(run: &Run) -> Outcome {
    let (x, mut y) = (run.array([10], &[0.0f32])?, run.output::<f32>([1])?);
    kernels::sum_of_exps(&x.view(), &mut y.view_mut())?;
    y.expect_list(&[10.0])
}

fn r06_nan_and_ties_in_extremes(run: &Run) -> Outcome {
    if !run.is_wgsl() {
        let (values, places) = folds(run, [1, 3], &[1.0, f32::NAN, 3.0])?;
        same(&values[2..3], &[f32::NAN]).and(same(&places, &[1, 1]))?;
    }
    same(&folds(run, [1, 3], &[4.0, 9.0, 9.0])?.1[..1], &[1])
}

fn r07_clamp_keeps_nan(run: &Run) -> Outcome {
    let first = usize::from(run.is_wgsl());
    same(&floats(run, &[f32::NAN, -1.0, 2.0])?[5][first..], &[f32::NAN, 0.0, 1.0][first..])
}

/// Passes over the refusal of a WebGPU adapter that names its limit.
fn unless_too_large(run: &Run, case: impl FnOnce() -> Outcome) -> Outcome {
    case().or_else(|error| {
        let unsupported = error.downcast_ref().map(tilekiln::Error::kind) == Some(ErrorKind::Unsupported);
        if run.is_wgsl() && unsupported && error.to_string().contains("_size of") { Ok(()) } else { Err(error) }
    })
}

fn r09_a_tensor_over_2_gib(run: &Run) -> Outcome {
    unless_too_large(run, || {
        let mut y = Tensor::<u8>::zeros(&run.device, [HUGE])?;
        kernels::fill_with_seven(&mut y.view_mut().reshape([1, HUGE])?)?;
        match kernels::fill_with_positions(&mut y) {
            Err(error) if error.kind() == ErrorKind::Invalid && error.to_string().contains("i32") => {}
            other => return Err(format!("expected a launch that refuses to overflow i32, found {other:?}").into()),
        }
        [0, 1 << 30, HUGE - 2048]
            .into_iter()
            .try_for_each(|at| same(&y.view().slice(0, at..at + 2048)?.to_vec()?, &[7; 2048]))
    })
}

/// The last row's offset needs more than 31 bits, and yet few bytes are touched.
fn r09_rows_2_gib_apart(run: &Run) -> Outcome {
    unless_too_large(run, || {
        let mut y = Tensor::<u8>::zeros(&run.device, [17, 1 << 27])?;
        kernels::fill_with_seven(&mut y.view_mut().slice(1, ..3)?)?;
        (0..17).try_for_each(|row| same(&y.view().slice(0, row..=row)?.slice(1, ..4)?.to_vec()?, &[7, 7, 7, 0]))
    })
}

fn r10_division_rounds_to_zero(run: &Run) -> Outcome {
    let results = integers(run, &[-7, 7], &[2, -2])?;
    same(&results[3], &[-3, -3]).and(same(&results[4], &[-1, 1]))
}

fn r12_zero_divisors_and_overflowing_quotients(run: &Run) -> Outcome {
    let (loaded, mut constant) = (integers(run, &[2, -2, 0], &[0])?, run.output::<i32>([12, 3])?);
    constants::integers(&run.list(&[2, -2, 0])?.view(), &mut constant.view_mut())?;
    same(&loaded[3..5].concat(), &[0, 0, 0, 2, -2, 0]).and(same(&constant.read()?[15..21], &[0, 0, 0, 2, -2, 0]))?;
    same(&integers(run, &[i32::MIN], &[-1])?[3..5].concat(), &[i32::MIN, 0])
}

fn r13_oversized_shifts(run: &Run) -> Outcome {
    same(&integers(run, &[1; 7], &[32])?[14], &[1; 7])?;
    same(&integers(run, &[1; 7], &[33])?[14], &[2; 7]).and(same(&integers(run, &[1u8], &[9])?[14], &[2]))
}

fn r14_folded_constants_wrap(run: &Run) -> Outcome {
    let (mut words, mut bytes) = (run.output::<i32>([2, 19])?, run.output::<i8>([19])?);
    kernels::wrapping_constants(&mut words.view_mut(), &mut bytes.view_mut())?;
    words.expect_list(&[i32::MIN]).and(bytes.expect_list(&[44]))
}

fn r16_floats_saturate_to_integers(run: &Run) -> Outcome {
    same(&casts(run, &[1e20, -1e20, f32::NAN].map(f32::to_bits), 9, 5)?, &[i32::MAX as u32, i32::MIN as u32, 0])?;
    same(&casts(run, &[(-1f32).to_bits()], 9, 6)?, &[0])
}

fn r18_integers_round_to_bf16(run: &Run) -> Outcome {
    same(&casts(run, &[257, 259], 5, 8)?, &[256.0, 260.0].map(|x| bf16::from_f32(x).to_bits().into()))
}

fn r19_the_top_of_f16(run: &Run) -> Outcome {
    let loaded = casts(run, &[65510.0, 65520.0].map(f32::to_bits), 9, 7)?;
    same(&loaded, &[f16::MAX, f16::INFINITY].map(|x| x.to_bits().into()))?;
    same(&floats(run, &[0.0])?[3..5].concat(), &[65504.0, f32::INFINITY])
}

fn r20_and_r35_extreme_constants(run: &Run) -> Outcome {
    let (mut tiny, mut infinite) = (run.output::<f32>([8, 16])?, run.output::<f32>([4])?);
    kernels::fill_with_extremes(&mut tiny.view_mut(), &mut infinite.view_mut())?;
    tiny.expect_list(&[f32::from_bits(0x0001_16c2)]).and(infinite.expect_list(&[f32::from_bits(0xff80_0000)]))
}

fn r21_division_is_exact(run: &Run) -> Outcome {
    let (x, mut y) = (run.array([3, 1], &[4.6875f32, 0.9375, 0.0])?, run.output::<f32>([18, 1])?);
    operations::floats(&x.view(), &mut y.view_mut())?;
    // From 4 to 8, the last place is four times the epsilon.
    let allowed = if run.is_wgsl() { 2.5 * 4.0 * f32::EPSILON } else { 0.0 };
    let found = [y.read()?[3], floats(run, &[4.6875])?[8][0]];
    same(&found.map(|quotient| if (quotient - 5.0).abs() <= allowed { 5.0 } else { quotient }), &[5.0; 2])
}

fn r23_nothing_fuses_unasked(run: &Run) -> Outcome {
    let (near_one, rest) = ([1.0 + 2f32.powi(-12)], 2f32.powi(-24));
    let (a, b, mut y) = (run.list(&near_one)?, run.list(&near_one)?, run.output::<f32>([2, 1])?);
    kernels::cancel(&a.view(), &b.view(), &mut y.view_mut())?;
    let found = y.read()?;
    let either = run.is_wgsl() && found.iter().all(|found| [0.0, rest].contains(&found.abs()));
    if either { Ok(()) } else { same(&found, &[0.0, rest]) }
}

fn r25_misaligned_views(run: &Run) -> Outcome {
    let (x, mut y) = (run.list(&Vec::from_iter(0..132))?, run.output::<i32>([128])?);
    memory::copy(&x.view().slice(0, 1..129)?, &mut y.view_mut())?;
    let mut sums = run.output::<f32>([4])?;
    kernels::row_sums(&x.view().reshape([4, 33])?.slice(1, ..32)?, &mut sums.view_mut())?;
    y.expect_exactly(|[n]| n as i32 + 1).and(sums.expect_list(&[496.0, 1552.0, 2608.0, 3664.0]))
}

fn r27_no_tile_is_refilled_early(run: &Run) -> Outcome {
    let steps: Vec<f32> = (0..256).map(|k| (k / 32 + 1) as f32).collect();
    let (a, b) = (run.array([64, 256], &steps)?, run.array([256, 64], &[1.0f32])?);
    // The interpreter has no threads to race.
    (0..if run.device.name().starts_with("reference") { 1 } else { 5 }).try_for_each(|_| {
        let mut c = run.output::<f32>([64, 64])?;
        kernels::matmul_in_short_steps(&a.view(), &b.view(), &mut c.view_mut())?;
        c.expect_list(&[1152.0])
    })
}

fn r29_a_barrier_under_a_condition(run: &Run) -> Outcome {
    let (x, flags, mut y) = (run.array([2, 256], &[1.0f32])?, run.list(&[true, false])?, run.list(&[-1.0f32; 2])?);
    control::flagged_sums(&x.view(), &flags.view(), &mut y.view_mut())?;
    y.expect_list(&[256.0, -1.0])
}

fn r30_a_store_is_read_in_another_layout(run: &Run) -> Outcome {
    let mut y = run.output::<i32>([64, 64])?;
    kernels::number_and_transpose(&mut y.view_mut())?;
    y.expect_exactly(|[m, n]| (64 * n + m) as i32)
}

fn r33_empty_grids(run: &Run) -> Outcome {
    let mut flat = run.output::<u8>([0, 0])?;
    kernels::fill_with_seven(&mut flat.view_mut())?;
    let (x, row, mut y) = (run.input::<f32>([2, 1, 1, 0])?, run.input::<f32>([1])?, run.output::<f32>([0, 1, 2, 1])?);
    memory::add_rank_four(&x.view(), &row.view(), &mut y.view_mut())?;
    same(&flat.read()?, &[]).and(same(&y.read()?, &[]))
}

fn r34_empty_inputs(run: &Run) -> Outcome {
    let (a, b, mut c) = (run.input::<f32>([2, 0])?, run.input::<f32>([0, 2])?, run.output::<f32>([2, 2])?);
    five::matmul(&a.view(), &b.view(), &mut c.view_mut())?;
    c.expect_list(&[0.0]).and(sums(run, [3, 0], &[1.0], &[0.0; 3]))
}

fn r37_a_tensor_over_128_mib(run: &Run) -> Outcome {
    const BYTES: usize = 134_217_732;
    unless_too_large(run, || {
        let mut y = Tensor::<u8>::zeros(&run.device, [1, BYTES])?;
        kernels::fill_with_seven(&mut y)?;
        [0, BYTES - 2048].into_iter().try_for_each(|at| same(&y.view().slice(1, at..at + 2048)?.to_vec()?, &[7; 2048]))
    })
}

fn r38_one_tensor_in_and_out(run: &Run) -> Outcome {
    let mut x = run.list(&[1, 2, 3])?;
    kernels::square(&mut x.view_mut())?;
    x.expect_list(&[1, 4, 9])
}

fn r39_no_write_is_rounded_up(run: &Run) -> Outcome {
    let expected = [1.0, 2.0, 3.0, 9.0].map(f16::from_f32);
    let [uploaded, stored] = [(); 2].map(|()| run.array([4], &expected[3..]));
    let (mut uploaded, mut stored) = (uploaded?, stored?);
    uploaded.view_mut().slice(0, ..3)?.write(&expected[..3])?;
    memory::copy(&run.list(&expected[..3])?.view(), &mut stored.view_mut().slice(0, ..3)?)?;
    uploaded.expect_list(&expected).and(stored.expect_list(&expected))
}

fn r44_vector_patterns(run: &Run) -> Outcome {
    let (x, z) = (run.list(&[0, 0, 5, 0])?, run.list(&[1.0f32, -2.0, 3.0, -4.0])?);
    let (mut equal, mut y) = (run.list(&[true, false, false, false])?, run.output::<f32>([4])?);
    kernels::vector_patterns(&x.view(), &z.view(), &mut equal.view_mut(), &mut y.view_mut())?;
    equal.expect_list(&[false, true, true, true]).and(y.expect_list(&[1.0, 0.0, 3.0, 0.0]))
}
