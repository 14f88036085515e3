//! The five kernels, in every instance.

use tilekiln::{ErrorKind, bf16, f16};

use super::truth::{self, PRODUCTS, ROWS, SOME_PRODUCTS};
use crate::Outcome;
use crate::kernels::five;
use crate::lanes::Run;
use crate::number::Number;
use crate::value::Value;

cases! {
    softmax = |run| ROWS.into_iter().try_for_each(|shape| softmax(run, shape)),
    softmax_views = |run| run.each_view(|run| softmax(run, [9, 37]).and(softmax(run, [2, 1100]))),
    matmul_f32 = |run| PRODUCTS.into_iter().try_for_each(|sizes| matmul::<f32>(run, sizes)),
    matmul_f16 = |run| SOME_PRODUCTS.into_iter().try_for_each(|sizes| matmul::<f16>(run, sizes)),
    matmul_bf16 = |run| SOME_PRODUCTS.into_iter().try_for_each(|sizes| matmul::<bf16>(run, sizes)),
    matmul_f32_views = |run| run.each_view(|run| matmul::<f32>(run, [13, 11, 35]).and(matmul::<f32>(run, [1, 9, 17]))),
    matmul_f16_views = |run| run.each_view(|run| matmul::<f16>(run, [7, 11, 19])),
    // Aligned rows, so that the fast variants run, with more tiles than the simulated card holds at once.
    matmul_f16_aligned = |run| matmul::<f16>(run, [520, 8, 16]).and(matmul::<f16>(run, [17, 328, 24])),
    matmul_f16_aligned_views = |run| run.each_view(|run| matmul::<f16>(run, [24, 16, 8])),
    bias_gelu = |run| ROWS.into_iter().try_for_each(|shape| bias_gelu(run, shape)),
    bias_gelu_views = |run| run.each_view(|run| bias_gelu(run, [19, 37])),
    linear_gelu = |run| SOME_PRODUCTS.into_iter().try_for_each(|sizes| linear_gelu(run, sizes)),
    linear_gelu_views = |run| run.each_view(|run| linear_gelu(run, [7, 11, 19])),
    attention_f32_64 = |run| attention::<f32>(run, &[[0, 3, 64], [2, 0, 64], [1, 1, 64], [3, 19, 64], [1, 135, 64]]),
    attention_f32_128 = |run| attention::<f32>(run, &[[2, 5, 128], [1, 67, 128]]),
    attention_f16_64 = |run| attention::<f16>(run, &[[2, 5, 64], [1, 67, 64]]),
    attention_f16_128 = |run| attention::<f16>(run, &[[2, 33, 128]]),
    attention_views = |run| run.each_view(|run| attention::<f32>(run, &[[2, 9, 64]])),
    bad_shapes_write_nothing,
}

fn softmax(run: &Run, shape: [usize; 2]) -> Outcome {
    // Mostly negative, so that a zero from a dead lane would be the maximum of many rows.
    let (x, mut y) = (run.input_in::<f32>(shape, -9.0, 1.0)?, run.output::<f32>(shape)?);
    five::softmax(&x.view(), &mut y.view_mut())?;
    let rows: Vec<_> = (0..shape[0]).map(|r| truth::softmax((0..shape[1]).map(|c| x.at([r, c])))).collect();
    y.expect(|[r, c]| rows[r][c])
}

fn matmul<T: Value + five::matmul::Instance>(run: &Run, [m, k, n]: [usize; 3]) -> Outcome {
    let (a, b, mut c) = (run.input::<T>([m, k])?, run.input::<T>([k, n])?, run.output::<T>([m, n])?);
    five::matmul(&a.view(), &b.view(), &mut c.view_mut())?;
    c.expect(|[i, j]| Number::dot(k, |p| (a.at([i, p]), b.at([p, j]))).cast::<T>())
}

fn bias_gelu(run: &Run, [m, n]: [usize; 2]) -> Outcome {
    let (x, bias, mut y) =
        (run.input_in::<f32>([m, n], -6.0, 6.0)?, run.input::<f32>([n])?, run.output::<f32>([m, n])?);
    five::bias_gelu(&x.view(), &bias.view(), &mut y.view_mut())?;
    y.expect(|[i, j]| truth::gelu(x.at([i, j]) + bias.at([j])))
}

fn linear_gelu(run: &Run, [m, k, n]: [usize; 3]) -> Outcome {
    let (x, w, bias) = (run.input::<f32>([m, k])?, run.input::<f32>([k, n])?, run.input::<f32>([n])?);
    let mut y = run.output::<f32>([m, n])?;
    five::linear_gelu(&x.view(), &w.view(), &bias.view(), &mut y.view_mut())?;
    let launch = run.device.last_launch().ok_or("the launch left no record")?;
    // The interpreter runs a kernel as it was written.
    if launch.arch != "interpreter" && (launch.grids, launch.temp_bytes) != (1, 0) {
        return Err(format!("the grids did not fuse: {launch}").into());
    }
    y.expect(|[i, j]| truth::gelu(Number::dot(k, |p| (x.at([i, p]), w.at([p, j]))) + bias.at([j])))
}

fn attention<T: Value + five::attention::Instance>(run: &Run, shapes: &[[usize; 3]]) -> Outcome {
    shapes.iter().try_for_each(|&shape @ [heads, length, width]| {
        let (q, k, v) = (run.input::<T>(shape)?, run.input::<T>(shape)?, run.input::<T>(shape)?);
        let mut o = run.output::<T>(shape)?;
        five::attention(&q.view(), &k.view(), &v.view(), 0.4, &mut o.view_mut())?;
        let row = |h, i| {
            let scores = (0..=i).map(|j| Number::dot(width, |d| (q.at([h, i, d]), k.at([h, j, d]))) * 0.4);
            truth::attend::<T>(scores.collect(), width, |j, d| v.at([h, j, d]))
        };
        let rows: Vec<_> = (0..heads * length).map(|number| row(number / length, number % length)).collect();
        o.expect(|[h, i, d]| rows[h * length + i][d])
    })
}

fn bad_shapes_write_nothing(run: &Run) -> Outcome {
    let (a, mut c) = (run.input::<f32>([2, 3])?, run.output::<f32>([2, 3])?);
    let (q, mut o) = (run.input::<f32>([1, 2, 32])?, run.output::<f32>([1, 2, 32])?);
    let refusals = [
        (five::matmul(&a.view(), &a.view(), &mut c.view_mut()), ["matmul", "`b`", "K"]),
        (five::attention(&q.view(), &q.view(), &q.view(), 1.0, &mut o.view_mut()), ["attention", "32", "128"]),
    ];
    for (refusal, words) in refusals {
        let error = refusal.err().ok_or("a launch with bad shapes succeeded")?;
        if error.kind() != ErrorKind::Invalid || !words.iter().all(|word| error.to_string().contains(word)) {
            return Err(format!("expected an invalid launch that names {words:?}, found: {error}").into());
        }
    }
    c.expect_list(&[f32::NAN]).and(o.expect_list(&[f32::NAN]))
}
