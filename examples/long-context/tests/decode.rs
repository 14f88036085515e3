//! The three forms agree with each other and with plain Rust, and only the first launches more as the context grows.

use long_context::{Context, DEPTH, Form, SCALE, error};
use tilekiln::{Device, Result};

const TOLERANCE: f32 = 1e-4;

/// The output, and the number of launches.
fn decode(context: &Context, form: Form) -> Result<(Vec<f32>, usize)> {
    let (mut plan, o) = context.record(form)?;
    plan.run()?;
    Ok((o.to_vec()?, plan.launches().len()))
}

/// The attention of these queries, in f64.
fn plain(q: &[f32], k: &[f32], v: &[f32]) -> Vec<f32> {
    let head = |query: &[f32]| {
        let (mut sum, mut output) = (0.0, [0.0; DEPTH]);
        for (key, value) in k.chunks(DEPTH).zip(v.chunks(DEPTH)) {
            let score: f64 = query.iter().zip(key).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
            let weight = (score * f64::from(SCALE)).exp();
            sum += weight;
            output.iter_mut().zip(value).for_each(|(output, &value)| *output += weight * f64::from(value));
        }
        output.map(|output| (output / sum) as f32)
    };
    q.chunks(DEPTH).flat_map(head).collect()
}

/// With 64 splits, a short context leaves some of them empty.
fn check_short_contexts(name: &str, lengths: &[usize], splits: &[usize]) -> Result<()> {
    let device = Device::by_name(name)?;
    for &keys in lengths {
        let context = Context::new(&device, keys)?;
        let expected = plain(&context.q.to_vec()?, &context.k.to_vec()?, &context.v.to_vec()?);
        for form in [Form::Tiles(100), Form::Whole].into_iter().chain(splits.iter().map(|&count| Form::Fused(count))) {
            let error = error(&decode(&context, form)?.0, &expected);
            assert!(error <= TOLERANCE, "{form} is off by {error} with {keys} keys on {name}");
        }
    }
    Ok(())
}

#[test]
fn short_contexts_on_the_cpu() -> Result<()> {
    check_short_contexts("cpu", &[1, 37, 1001], &Vec::from_iter(1..=64))
}

#[test]
fn short_contexts_on_the_interpreter() -> Result<()> {
    check_short_contexts("reference:3", &[11], &[1, 3])
}

#[test]
fn short_contexts_on_the_gpus() -> Result<()> {
    let mut names = ["cuda", "wgpu"].into_iter().filter(|_| tilekiln_lanes::wanted());
    names.try_for_each(|name| check_short_contexts(name, &[37, 230], &[1, 3, 64]))
}

#[test]
fn long_contexts_on_the_cpu() -> Result<()> {
    for (keys, tiles) in [(131_072, 32), (524_288, 128)] {
        let context = Context::new(&Device::cpu()?, keys)?;
        let (expected, launches) = decode(&context, Form::Tiles(4096))?;
        assert_eq!(launches, tiles + 1);
        let fused = [1, 2, 7, 16, 64].map(|count| (Form::Fused(count), 1));
        for (form, expected_launches) in [(Form::Whole, 3)].into_iter().chain(fused) {
            let (output, launches) = decode(&context, form)?;
            let error = error(&output, &expected);
            assert!(error <= TOLERANCE, "{form} is off by {error} with {keys} keys");
            assert_eq!(launches, expected_launches, "{form}");
        }
        // Plain Rust is slow in a debug build, so it takes one head of one context.
        if tiles == 32 {
            let head = plain(&context.q.to_vec()?[..DEPTH], &context.k.to_vec()?, &context.v.to_vec()?);
            assert!(error(&expected[..DEPTH], &head) <= TOLERANCE);
        }
    }
    Ok(())
}
