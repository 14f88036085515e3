//! The measurements. `kit/peers/worker.py` times the peers in the same way.

use std::time::Instant;

use serde_json::{Value, json};
use tilekiln::Tensor;

use crate::choices::{Inputs, Timed};
use crate::driver::Stream;
use crate::truth::{Problem, Sample};
use crate::{Fallible, kernels};

const ROUNDS: usize = 7;

/// The most launches between two waits. A longer queue could fill, and make the host wait for the device.
const MOST_LAUNCHES: f64 = 200.0;

/// A problem's inputs and right answer, which all its tiles and rungs share.
pub struct Prepared {
    problem: Problem,
    inputs: Vec<Vec<f32>>,
    sample: Sample,
}

impl Prepared {
    /// Seeded inputs in -1..1, which `T` holds exactly.
    pub fn new<T: Timed>(problem: Problem) -> Prepared {
        let mut random = fastrand::Rng::with_seed(0);
        let input = |shape: &Vec<usize>| {
            (0..shape.iter().product::<usize>()).map(|_| T::nearest(random.f32() * 2.0 - 1.0).into()).collect()
        };
        let inputs: Vec<Vec<f32>> = problem.shapes().0.iter().map(input).collect();
        Prepared { problem, sample: problem.sample(&inputs), inputs }
    }
}

/// Times one tile choice, if its answer is right both before and after.
pub fn kernel<T: Timed>(stream: &Stream, name: &str, tile: &str, data: &Prepared, seconds: f64) -> Fallible<Value> {
    let choice = T::choices().into_iter().find(|choice| (choice.0, choice.1) == (name, tile));
    let (.., launch) = choice.ok_or_else(|| format!("{name} in {} has no tile `{tile}`", T::DTYPE))?;
    let (device, (shapes, output_shape)) = (&stream.device, data.problem.shapes());
    let upload = |(shape, input): (_, &Vec<f32>)| {
        Tensor::from_slice(device, shape, &input.iter().map(|&element| T::nearest(element)).collect::<Vec<_>>())
    };
    let (shape, blocks) = data.problem.blocks(&data.inputs);
    let keys = if let Problem::Decode { length, .. } = data.problem { length.try_into()? } else { 0 };
    let inputs = Inputs {
        floats: shapes.iter().zip(&data.inputs).map(upload).collect::<Result<_, _>>()?,
        length: Tensor::from_slice(device, [1], &[keys])?,
        blocks: Tensor::from_slice(device, shape, &blocks)?,
    };
    let mut host = vec![T::nearest(f32::NAN); output_shape.iter().product()];
    let mut output = Tensor::from_slice(device, &output_shape, &host)?;
    let mut check = |output: &Tensor<T>| -> Fallible<f64> {
        output.read(&mut host)?;
        Ok(data.sample.check(&host, data.problem.tolerance().unwrap_or(T::TOLERANCE))?)
    };
    launch(&inputs, &mut output)?;
    let variant = device.last_launch().ok_or("the launch left no record")?.variant;
    let first = check(&output)?;
    let mut result = on_device(stream, seconds, || Ok(launch(&inputs, &mut output)?))?;
    (result["error"], result["variant"]) = (check(&output)?.max(first).into(), variant.into());
    Ok(result)
}

/// Times the driver's own copy of random bytes.
pub fn copy(stream: &Stream, bytes: usize, seconds: f64) -> Fallible<Value> {
    let mut data = vec![0; bytes];
    fastrand::Rng::with_seed(0).fill(&mut data);
    on_device(stream, seconds, stream.copier(&data)?)
}

/// The host's seconds in a bare launch and in ours, which take turns. Ours is also timed on a thread that has no
/// current context, as in a program that uses no other CUDA library.
pub fn launch(stream: &Stream, launches: usize) -> Fallible<Value> {
    let x = Tensor::from_slice(&stream.device, [1, 4], &[3.0f32; 4])?;
    let mut y = Tensor::<f32>::zeros(&stream.device, [1, 4])?;
    let bare = stream.bare_launcher()?;
    let mut ours = || Ok(kernels::softmax(&x, &mut y)?);
    let round = |current: bool, work: &mut dyn FnMut() -> Fallible| -> Fallible<f64> {
        stream.set_current(current)?;
        stream.device.sync()?;
        let start = Instant::now();
        (0..launches).try_for_each(|_| work())?;
        Ok(start.elapsed().as_secs_f64() / launches as f64)
    };
    let mut rounds = [const { Vec::new() }; 3];
    for _ in 0..3 * ROUNDS {
        rounds[0].push(round(false, &mut ours)?);
        rounds[1].push(round(true, &mut ours)?);
        rounds[2].push(round(true, &mut &bare)?);
    }
    let answer = y.to_vec()?;
    if !answer.iter().all(|share| (share - 0.25).abs() < 1e-6) {
        return Err(format!("wrong answer: the softmax of four equal numbers is {answer:?}").into());
    }
    let [ours, in_context, bare] = rounds.map(|rounds| median(&rounds));
    Ok(json!({ "seconds": ours, "seconds_in_context": in_context, "seconds_bare": bare }))
}

/// The device's seconds for one `work`, over rounds that take about `seconds` together. With none, there is one round.
fn on_device(stream: &Stream, seconds: f64, mut work: impl FnMut() -> Fallible) -> Fallible<Value> {
    let mut round = |count: usize| -> Fallible<f64> {
        // This one keeps the device busy while the host queues the first that is timed.
        work()?;
        Ok(stream.time(|| (0..count).try_for_each(|_| work()))? / count as f64)
    };
    let mut rounds = vec![round(1)?];
    if seconds > 0.0 {
        let count = (seconds / ROUNDS as f64 / rounds[0]).clamp(1.0, MOST_LAUNCHES) as usize;
        rounds = (0..ROUNDS).map(|_| round(count)).collect::<Fallible<_>>()?;
    }
    Ok(json!({ "seconds": median(&rounds), "rounds": rounds }))
}

fn median(rounds: &[f64]) -> f64 {
    let mut sorted = rounds.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
