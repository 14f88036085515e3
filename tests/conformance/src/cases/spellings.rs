//! The five kernels' computations, spelled otherwise.

use tilekiln::{View, ViewMut};

use super::truth::{self, ROWS, SOME_PRODUCTS};
use crate::Outcome;
use crate::kernels::spellings as kernels;
use crate::lanes::Run;
use crate::number::Number;

cases! {
    softmax_by_row = |run| softmax(run, |x, mut y| kernels::softmax_by_row(&x, &mut y)),
    softmax_in_passes = |run| softmax(run, |x, mut y| kernels::softmax_in_passes(&x, &mut y)),
    softmax_by_column,
    matmul_swapped = |run| matmul(run, |a, b, mut c| kernels::matmul_swapped(&a, &b, &mut c)),
    matmul_whole = |run| matmul(run, |a, b, mut c| kernels::matmul_whole(&a, &b, &mut c)),
    matmul_as_sum = |run| matmul(run, |a, b, mut c| kernels::matmul_as_sum(&a, &b, &mut c)),
    matmul_transposed_left,
    matmul_batched,
    linear_transposed,
    matvec,
    bias_gelu_in_place,
    attention_in_one_pass,
}

fn softmax(run: &Run, launch: fn(View<f32>, ViewMut<f32>) -> tilekiln::Result<()>) -> Outcome {
    ROWS.into_iter().try_for_each(|shape| {
        let (x, mut y) = (run.input_in::<f32>(shape, -9.0, 1.0)?, run.output::<f32>(shape)?);
        launch(x.view(), y.view_mut())?;
        let rows: Vec<_> = (0..shape[0]).map(|r| truth::softmax((0..shape[1]).map(|c| x.at([r, c])))).collect();
        y.expect(|[r, c]| rows[r][c])
    })
}

fn softmax_by_column(run: &Run) -> Outcome {
    ROWS.into_iter().try_for_each(|[columns, rows]| {
        let (x, mut y) = (run.input_in::<f32>([rows, columns], -9.0, 1.0)?, run.output::<f32>([rows, columns])?);
        kernels::softmax_by_column(&x.view(), &mut y.view_mut())?;
        let columns: Vec<_> = (0..columns).map(|c| truth::softmax((0..rows).map(|r| x.at([r, c])))).collect();
        y.expect(|[r, c]| columns[c][r])
    })
}

fn matmul(run: &Run, launch: fn(View<f32>, View<f32>, ViewMut<f32>) -> tilekiln::Result<()>) -> Outcome {
    SOME_PRODUCTS.into_iter().try_for_each(|[m, k, n]| {
        let (a, b, mut c) = (run.input::<f32>([m, k])?, run.input::<f32>([k, n])?, run.output::<f32>([m, n])?);
        launch(a.view(), b.view(), c.view_mut())?;
        c.expect(|[i, j]| Number::dot(k, |p| (a.at([i, p]), b.at([p, j]))))
    })
}

fn matmul_transposed_left(run: &Run) -> Outcome {
    SOME_PRODUCTS.into_iter().try_for_each(|[m, k, n]| {
        let (a, b, mut c) = (run.input::<f32>([k, m])?, run.input::<f32>([k, n])?, run.output::<f32>([m, n])?);
        kernels::matmul_transposed_left(&a.view(), &b.view(), &mut c.view_mut())?;
        c.expect(|[i, j]| Number::dot(k, |p| (a.at([p, i]), b.at([p, j]))))
    })
}

fn matmul_batched(run: &Run) -> Outcome {
    [[0, 2, 2, 2], [3, 7, 35, 18], [37, 2, 3, 4]].into_iter().try_for_each(|[batch, m, k, n]| {
        let (a, b) = (run.input::<f32>([batch, m, k])?, run.input::<f32>([batch, k, n])?);
        let mut c = run.output::<f32>([batch, m, n])?;
        kernels::matmul_batched(&a.view(), &b.view(), &mut c.view_mut())?;
        c.expect(|[h, i, j]| Number::dot(k, |p| (a.at([h, i, p]), b.at([h, p, j]))))
    })
}

fn linear_transposed(run: &Run) -> Outcome {
    SOME_PRODUCTS.into_iter().try_for_each(|[m, k, n]| {
        let (x, w, bias) = (run.input::<f32>([m, k])?, run.input::<f32>([n, k])?, run.input::<f32>([n])?);
        let mut y = run.output::<f32>([m, n])?;
        kernels::linear_transposed(&x.view(), &w.view(), &bias.view(), &mut y.view_mut())?;
        y.expect(|[i, j]| {
            Number::dot(k + 1, |p| if p < k { (x.at([i, p]), w.at([j, p])) } else { (bias.at([j]), 1.0.into()) })
        })
    })
}

fn matvec(run: &Run) -> Outcome {
    ROWS.into_iter().try_for_each(|[n, k]| {
        let (w, x, mut y) = (run.input::<f32>([n, k])?, run.input::<f32>([k])?, run.output::<f32>([n])?);
        kernels::matvec(&w.view(), &x.view(), &mut y.view_mut())?;
        y.expect(|[i]| Number::dot(k, |p| (w.at([i, p]), x.at([p]))))
    })
}

fn bias_gelu_in_place(run: &Run) -> Outcome {
    ROWS.into_iter().try_for_each(|[m, n]| {
        let (bias, mut x) = (run.input::<f32>([n])?, run.input_in::<f32>([m, n], -6.0, 6.0)?);
        kernels::bias_gelu_in_place(&bias.view(), &mut x.view_mut())?;
        x.expect(|[i, j]| truth::gelu(x.at([i, j]) + bias.at([j])))
    })
}

fn attention_in_one_pass(run: &Run) -> Outcome {
    [[1, 1, 1], [19, 2, 24], [131, 1, 5], [5, 1, 300]].into_iter().try_for_each(|shape @ [length, heads, width]| {
        let (q, k, v) = (run.input::<f32>(shape)?, run.input::<f32>(shape)?, run.input::<f32>(shape)?);
        let mut o = run.output::<f32>(shape)?;
        kernels::attention_in_one_pass(&q.view(), &k.view(), &v.view(), 0.4, &mut o.view_mut())?;
        let row = |i, h| {
            let scores = (0..=i).map(|j| Number::dot(width, |d| (q.at([i, h, d]), k.at([j, h, d]))) * 0.4);
            // The keys that are masked out are terms of the sums too.
            let masked = (i + 1..length).map(|_| run.exact(-200.0));
            truth::attend::<f32>(scores.chain(masked).collect(), width, |j, d| v.at([j, h, d]))
        };
        let rows: Vec<_> = (0..length * heads).map(|number| row(number / heads, number % heads)).collect();
        o.expect(|[i, h, d]| rows[i * heads + h][d])
    })
}
