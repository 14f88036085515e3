//! The kernels from real models.

use tilekiln::f16;

use super::truth::{self, ROWS};
use crate::Outcome;
use crate::kernels::models as kernels;
use crate::lanes::Run;
use crate::number::Number;

cases! {
    transpose = |run| [[0, 3], [1, 1], [8, 8], [67, 131], [3, 1031]].into_iter().try_for_each(|shape| transpose(run, shape)),
    transpose_views = |run| run.each_view(|run| transpose(run, [19, 35])),
    rms_norm = |run| ROWS.into_iter().try_for_each(|shape| rms_norm(run, shape)),
    rms_norm_views = |run| run.each_view(|run| rms_norm(run, [5, 67])),
    embed = |run| [1, 33, 300].into_iter().try_for_each(|width| embed(run, width)),
    embed_views = |run| run.each_view(|run| embed(run, 19)),
    rope,
    normalize_and_rotate,
    append = |run| [0, 3, 6, -2].into_iter().try_for_each(|position| append(run, position)),
    append_views = |run| run.each_view(|run| append(run, 1)),
    decode_64 = |run| decode(run, [4, 2, 5, 64], 1).and(decode(run, [3, 1, 600, 64], 530)),
    decode_128 = |run| decode(run, [2, 2, 70, 128], 67),
    decode_with_an_empty_chunk = |run| decode(run, [2, 1, 300, 64], 40),
    matvec_q4,
    conv3x3,
    histogram,
    noisy_euler_step,
}

fn transpose(run: &Run, [m, n]: [usize; 2]) -> Outcome {
    let (x, mut y) = (run.input::<f32>([m, n])?, run.output::<f32>([n, m])?);
    kernels::transpose(&x.view(), &mut y.view_mut())?;
    y.expect_exactly(|[j, i]| x.get([i, j]))
}

fn rms_norm(run: &Run, [m, n]: [usize; 2]) -> Outcome {
    let (x, weight, mut y) = (run.input::<f32>([m, n])?, run.input::<f32>([n])?, run.output::<f32>([m, n])?);
    kernels::rms_norm(&x.view(), &weight.view(), 1e-5, &mut y.view_mut())?;
    let scales: Vec<_> =
        (0..m).map(|i| (Number::dot(n, |j| (x.at([i, j]), x.at([i, j]))) / n as f64 + 1e-5).rsqrt()).collect();
    y.expect(|[i, j]| x.at([i, j]) * scales[i] * weight.at([j]))
}

fn embed(run: &Run, width: usize) -> Outcome {
    let ids = run.list(&[3u32, 0, 6, 7, 3, u32::MAX, 1 << 31, 5, 1])?;
    let (table, mut y) = (run.input::<f16>([7, width])?, run.output::<f32>([9, width])?);
    kernels::embed(&ids.view(), &table.view(), &mut y.view_mut())?;
    y.expect_exactly(|[s, d]| if ids.get([s]) < 7 { table.get([ids.get([s]) as usize, d]).to_f32() } else { 0.0 })
}

fn rope(run: &Run) -> Outcome {
    [[0, 1, 2], [1, 1, 2], [5, 3, 64], [2, 2, 134]].into_iter().try_for_each(|shape @ [_, _, width]| {
        let half = width / 2;
        let (mut x, freq) = (run.input::<f32>(shape)?, run.input_in::<f32>([half], 0.0, 1.0)?);
        kernels::rope(&mut x.view_mut(), &freq.view(), 11)?;
        x.expect(|[s, h, d]| {
            let angle = freq.at([d % half]) * (s + 11) as f64;
            let (a, b) = (x.at([s, h, d % half]), x.at([s, h, d % half + half]));
            if d < half { a * angle.cos() - b * angle.sin() } else { a * angle.sin() + b * angle.cos() }
        })
    })
}

fn normalize_and_rotate(run: &Run) -> Outcome {
    [[1, 2], [7, 64], [3, 134], [2, 5000]].into_iter().try_for_each(|shape @ [heads, width]| {
        let (x, mut y) = (run.input::<f32>(shape)?, run.output::<f32>(shape)?);
        kernels::normalize_and_rotate(&x.view(), &mut y.view_mut())?;
        let scales: Vec<_> = (0..heads).map(|h| Number::dot(width, |d| (x.at([h, d]), x.at([h, d]))).rsqrt()).collect();
        y.expect(|[h, d]| x.at([h, (d + width / 2) % width]) * scales[h])
    })
}

fn append(run: &Run, position: i32) -> Outcome {
    let (new, pos) = (run.input::<f16>([2, 3, 21])?, run.list(&[position])?);
    let mut cache = run.array([2, 7, 21], &[f16::ONE, f16::MAX, f16::NEG_ZERO, f16::MIN_POSITIVE_SUBNORMAL])?;
    kernels::append(&new.view(), &pos.view(), &mut cache.view_mut())?;
    cache.expect_exactly(|[g, l, d]| match l as i32 - position {
        s @ 0..3 => new.get([g, s as usize, d]),
        _ => cache.get([g, l, d]),
    })
}

fn decode(run: &Run, [heads, groups, room, width]: [usize; 4], length: usize) -> Outcome {
    let (q, len) = (run.input::<f16>([heads, width])?, run.list(&[length as i32])?);
    let (k, v) = (run.input::<f16>([groups, room, width])?, run.input::<f16>([groups, room, width])?);
    let mut o = run.output::<f16>([heads, width])?;
    kernels::decode(&q.view(), &k.view(), &v.view(), &len.view(), 0.4, &mut o.view_mut())?;
    let row = |h| {
        let g = h / (heads / groups);
        let scores = (0..length).map(|j| Number::dot(width, |d| (q.at([h, d]), k.at([g, j, d]))) * 0.4);
        truth::attend::<f16>(scores.collect(), width, |j, d| v.at([g, j, d]))
    };
    let rows: Vec<_> = (0..heads).map(row).collect();
    o.expect(|[h, d]| rows[h][d])
}

fn matvec_q4(run: &Run) -> Outcome {
    [[1, 1], [19, 5], [3, 70]].into_iter().try_for_each(|[n, blocks]| {
        // Each block holds 127 steps once and lies well between the rounding points, so every lane finds these codes.
        let codes: Vec<i32> =
            (0..blocks * 32).map(|at| if at % 32 == 5 { 127 } else { (run.draw() * 250.0) as i32 - 125 }).collect();
        let x = codes
            .iter()
            .enumerate()
            .map(|(at, &code)| (code as f32 + if code == 127 { 0.0 } else { 0.3 }) / (at / 32 + 64) as f32);
        let x = run.list(&x.collect::<Vec<f32>>())?;
        let block = |_| {
            f16::from_f64(run.draw() - 0.5).to_le_bytes().into_iter().chain((0..16).map(|_| (run.draw() * 256.0) as u8))
        };
        let w = run.array([n, blocks, 18], &(0..n * blocks).flat_map(block).collect::<Vec<u8>>())?;
        let mut y = run.output::<f32>([n])?;
        kernels::matvec_q4(&x.view(), &w.view(), &mut y.view_mut())?;
        y.expect(|[i]| {
            Number::sum((0..blocks).map(|b| {
                let weight = |j: usize| i32::from(w.get([i, b, 2 + j % 16]) >> (j / 16 * 4) & 15) - 8;
                let whole: i32 = (0..32).map(|j| weight(j) * codes[b * 32 + j]).sum();
                let scale = f16::from_le_bytes([w.get([i, b, 0]), w.get([i, b, 1])]);
                run.exact(whole) * scale.to_f64() * (x.at([b * 32 + 5]) / 127.0)
            }))
        })
    })
}

fn conv3x3(run: &Run) -> Outcome {
    [[1, 1, 1, 1], [5, 11, 3, 18], [2, 3, 70, 5]].into_iter().try_for_each(|[height, width, channels, outputs]| {
        let (x, filter) = (run.input::<f32>([height, width, channels])?, run.input::<f32>([3, 3, channels, outputs])?);
        let mut y = run.output::<f32>([height, width, outputs])?;
        kernels::conv3x3(&x.view(), &filter.view(), &mut y.view_mut())?;
        y.expect(|[h, w, o]| {
            Number::dot(9 * channels, |term| {
                let (r, s, c) = (term % 3, term / 3 % 3, term / 9);
                let inside = (1..=height).contains(&(h + r)) && (1..=width).contains(&(w + s));
                (if inside { x.at([h + r - 1, w + s - 1, c]) } else { 0.0.into() }, filter.at([r, s, c, o]))
            })
        })
    })
}

fn histogram(run: &Run) -> Outcome {
    [0, 1, 37, 20_011].into_iter().try_for_each(|n| {
        let (x, mut bins) = (run.input_in::<u8>([n], 0.0, 256.0)?, run.array([256], &[5u32])?);
        kernels::histogram(&x.view(), &mut bins.view_mut())?;
        let mut counts = [5; 256];
        (0..n).for_each(|at| counts[usize::from(x.get([at]))] += 1);
        bins.expect_list(&counts)
    })
}

/// The noise is normal, depends on the seed, and is added to the step.
fn noisy_euler_step(run: &Run) -> Outcome {
    const LENGTH: usize = 4099;
    let noise = |seed| -> Outcome<Vec<f32>> {
        let (mut x, still) = (run.array([LENGTH], &[0.0f32])?, run.array([LENGTH], &[0.0f32])?);
        kernels::noisy_euler_step(&mut x.view_mut(), &still.view(), 0.0, 1.0, seed)?;
        x.read()
    };
    let (first, second) = (noise(7)?, noise(7 + (1 << 32))?);
    let mean = |term: &dyn Fn(f64, f64) -> f64| {
        first.iter().zip(&second).map(|(&a, &b)| term(a.into(), b.into())).sum::<f64>() / LENGTH as f64
    };
    // Each moment, less its true value, with the variance of one term.
    let moments = [
        (mean(&|a, _| a), 1.0),
        (mean(&|a, _| a * a - 1.0), 2.0),
        (mean(&|a, _| a.powi(4) - 3.0), 96.0),
        (mean(&|a, b| a * b), 1.0),
    ];
    if !moments.iter().all(|(excess, variance)| excess.abs() < 5.0 * (variance / LENGTH as f64).sqrt()) {
        return Err(format!("the noise is five standard errors from independent and normal: {moments:?}").into());
    }
    let (mut x, velocity) = (run.input::<f32>([LENGTH])?, run.input::<f32>([LENGTH])?);
    kernels::noisy_euler_step(&mut x.view_mut(), &velocity.view(), 0.1, 0.3, 7)?;
    x.expect(|[n]| x.at([n]) + velocity.at([n]) * 0.1 + run.exact(first[n]) * 0.3)
}
