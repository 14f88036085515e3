//! The bounded functions, against f64. Those of f64 are compared with the `libm` crate's, which are within one place.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, SQRT_2};

use crate::accuracy::{Promise, Worst};
use crate::inputs::{Format, around, edges, is_ordinary, noise, power_of_two, same, spread, uniform};
use crate::kernels::functions::Instance;
use crate::lane::{Lane, first_faults};
use crate::{Outcome, kernels};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    Exp,
    Exp2,
    Sigmoid,
    Rsqrt,
    Log,
    Log2,
    Sin,
    Cos,
    Tanh,
    Erf,
}
use Function::*;

/// In the order of the kernel's rows.
const FUNCTIONS: [Function; 10] = [Exp, Exp2, Sigmoid, Rsqrt, Log, Log2, Sin, Cos, Tanh, Erf];
/// The inputs of one launch in a long sweep.
const BATCH: usize = 1 << 16;

impl Function {
    fn truth(self, x: f64, double: bool) -> f64 {
        // Rust's own functions are quicker in a debug build, but they are what the CPU rungs call for f64.
        let either =
            |quick: fn(f64) -> f64, independent: fn(f64) -> f64| if double { independent(x) } else { quick(x) };
        match self {
            Exp => either(f64::exp, libm::exp),
            Exp2 => either(f64::exp2, libm::exp2),
            Sigmoid => 1.0 / (1.0 + Exp.truth(-x, double)),
            Rsqrt => 1.0 / x.sqrt(),
            Log => either(f64::ln, libm::log),
            Log2 => either(f64::log2, libm::log2),
            Sin => either(f64::sin, libm::sin),
            Cos => either(f64::cos, libm::cos),
            Tanh => either(f64::tanh, libm::tanh),
            Erf => libm::erf(x),
        }
    }

    /// What is promised at `x`, where that is more than a range.
    fn promise(self, x: f64, double: bool) -> Option<Promise> {
        Some(match self {
            _ if x == 0.0 || !x.is_finite() => Promise::Exact,
            Exp => Promise::PlacesOrFlushed(3.0 + 2.0 * x.abs().min(1e3)),
            Exp2 => Promise::PlacesOrFlushed(3.0),
            Sigmoid => Promise::PlacesOrFlushed(6.0 + 2.0 * x.abs().min(1e3)),
            Rsqrt => Promise::Places(3.0),
            Log | Log2 if x == 1.0 => Promise::Exact,
            Log | Log2 => Promise::Places(4.0),
            Sin | Cos if x.abs() > 4_194_304.0 => return None,
            Sin | Cos => Promise::Absolute(power_of_two(if double { -50 } else { -21 })),
            Tanh | Erf if x.abs() >= if double { 20.0 } else { 10.0 } => Promise::Exact,
            Tanh | Erf => Promise::Places(8.0),
        })
    }

    /// The same on WGSL, whose specification allows `exp2` as much as `exp`, and `tanh` an absolute error.
    fn promise_on_wgsl<T: Format>(self, x: f64, truth: f64) -> Option<Promise> {
        match self {
            _ if !is_ordinary::<T>(x) || !is_ordinary::<T>(truth) => None,
            // f64 uses none of the driver's functions.
            _ if T::BITS == 64 && x != 0.0 => self.promise(x, true),
            Sin | Cos => (x.abs() <= 8192.0).then_some(Promise::Absolute(1.0 / 512.0)),
            _ if x == 0.0 => Some(Promise::Absolute(0.0)),
            Exp2 => Exp.promise(x, false),
            Tanh | Erf if x.abs() < 10.0 => Some(Promise::Absolute(1e-5)),
            _ => self.promise(x, false),
        }
    }
}

fn evaluate<T: Format + Instance>(lane: &Lane, inputs: &[T]) -> Outcome<Vec<T>> {
    let x = lane.list(inputs)?;
    lane.results(&[FUNCTIONS.len(), inputs.len()], |y| kernels::functions(&x, y))
}

fn sweep<T: Format + Instance>(lane: &Lane, batches: impl IntoIterator<Item = Vec<T>>) -> Outcome {
    let (mut worst, wgsl) = (FUNCTIONS.map(|_| Worst::default()), lane.is_wgsl());
    for inputs in batches {
        let results = evaluate(lane, &inputs)?;
        for ((function, row), worst) in FUNCTIONS.into_iter().zip(results.chunks(inputs.len())).zip(&mut worst) {
            for (input, &got) in inputs.iter().zip(row) {
                let (x, call) = (input.widen(), || format!("{function:?}({input:?})"));
                let truth = function.truth(x, T::BITS == 64);
                let promise =
                    if wgsl { function.promise_on_wgsl::<T>(x, truth) } else { function.promise(x, T::BITS == 64) };
                promise.into_iter().for_each(|promise| worst.note(promise, got, truth, call));
                let limited =
                    matches!(function, Sin | Cos | Tanh | Erf) && x.is_finite() && (!wgsl || promise.is_some());
                if limited && !(-1.0..=1.0).contains(&got.widen()) {
                    return Err(format!("{} = {got:?}, which is outside [-1, 1]", call()).into());
                }
            }
        }
    }
    conclude(lane, T::BITS >= 32, &worst)
}

fn conclude(lane: &Lane, shown: bool, worst: &[Worst]) -> Outcome {
    if shown && lane.step.is_some() {
        worst.iter().for_each(|worst| eprintln!("worst on {}: {}", lane.device.name(), worst.report));
    }
    first_faults(worst.iter().map(Worst::fault))
}

/// The edges, the places where a result overflows, underflows, levels off or rounds badly, and a spread of the rest.
fn inputs<T: Format>() -> Vec<T> {
    let powers = [T::TOP + 1, T::TOP, T::TOP - 1, T::TOP + T::DIGITS - 2, T::TOP + T::DIGITS - 1].map(f64::from);
    let turns = [1.0, 2.0, 3.0, 4.0, 1001.0, 2_670_175.0].map(|count| count * FRAC_PI_2);
    let others = [0.000_184_367_4, 0.000_265_990_94, 1.0, FRAC_1_SQRT_2, SQRT_2, 4.0, 9.0, 10.0, 20.0, 4_194_304.0];
    let centres = powers.into_iter().chain(powers.map(|power| power * LN_2)).chain(turns).chain(others);
    let usual =
        [0.001, 2.0, 11.0, 160.0, 8192.0, 4_194_304.0].into_iter().flat_map(|limit| uniform(2, limit).take(5000));
    [edges(), around(centres, 20), spread().into_iter().step_by(3).collect(), usual.map(T::nearest).collect()].concat()
}

pub fn singles(lane: &Lane) -> Outcome {
    let mut all = lane.step.filter(|_| lane.is_cpu()).into_iter().flat_map(|step| (0..=u32::MAX).step_by(step.get()));
    let batches = std::iter::from_fn(|| Some(all.by_ref().take(BATCH).map(f32::from_bits).collect::<Vec<_>>()));
    sweep(lane, [inputs()].into_iter().chain(batches.take_while(|batch| !batch.is_empty())))
}

pub fn halves<T: Format + Instance>(lane: &Lane) -> Outcome {
    sweep(lane, [spread::<T>()])
}

pub fn doubles(lane: &Lane) -> Outcome {
    sweep(lane, [inputs::<f64>()])
}

/// Every pair of edges, and `count` bases with exponents that spread the results over the whole range and past it.
fn power_inputs(seed: u64, count: usize) -> (Vec<f32>, Vec<f32>) {
    let edges = [edges::<f32>(), vec![2.0, -2.0, 127.0, 128.0, -126.0, -149.0]].concat();
    let pairs = edges.iter().flat_map(|&x| edges.iter().map(move |&y| (x, y)));
    let seeded = noise(seed).zip(uniform(seed + 1, 1.0)).take(count).map(|(bits, unit)| {
        let any = f32::from_bits(bits as u32);
        let near_one = f32::from_bits(0x3f00_0000 + (bits as u32 >> 8));
        let x = if bits >> 32 & 1 == 0 { any } else { near_one.copysign(any) };
        let y = (unit * [1.0, 8.0, 160.0][(bits >> 33) as usize % 3] / f64::from(x.abs()).log2()) as f32;
        (x, if x < 0.0 { y.round() } else { y })
    });
    pairs.chain(seeded).unzip()
}

fn power_promise<T: Format>(x: f64, y: f64, truth: f64, wgsl: bool) -> Option<Promise> {
    let special = [x, y].iter().any(|value| *value == 0.0 || !value.is_finite()) || x == 1.0 || x == -1.0;
    match (special, wgsl) {
        (_, true) if ![x, y, truth].into_iter().all(is_ordinary::<T>) => None,
        (true, true) => Some(Promise::Absolute(0.0)),
        (true, false) => Some(Promise::Exact),
        _ => Some(Promise::PlacesOrFlushed(4.0 + 8.0 * (y * x.abs().log2()).abs().min(1e3))),
    }
}

pub fn powers(lane: &Lane) -> Outcome {
    let (mut worst, wgsl) = (<[Worst; 5]>::default(), lane.is_wgsl());
    let long = lane.step.filter(|_| lane.is_cpu()).map_or(0, |step| (1 << 28) / BATCH / step.get());
    for batch in 0..=long {
        let (bases, exponents) = power_inputs(2 * batch as u64, if batch == 0 { 20_000 } else { BATCH });
        let (x, exponent) = (lane.list(&bases)?, lane.list(&exponents)?);
        let results = lane.results(&[worst.len(), bases.len()], |y| kernels::powers(&x, &exponent, y))?;
        for (at, &got) in results.iter().enumerate() {
            let (row, column) = (at / bases.len(), at % bases.len());
            let (x, y) = (bases[column], if row == 0 { exponents[column] } else { kernels::EXPONENTS[row - 1] });
            let truth = f64::from(x).powf(y.into());
            if let Some(promise) = power_promise::<f32>(x.into(), y.into(), truth, wgsl) {
                worst[row].note(promise, got, truth, || format!("Pow({x:?}, {y:?})"));
            }
        }
    }
    conclude(lane, true, &worst)
}

/// Every pair of edges, and seeded bases with exponents that spread the results over the whole range and past it.
pub fn double_powers(lane: &Lane) -> Outcome {
    let edges = [edges::<f64>(), vec![2.0, -2.0, 1023.0, 1024.0, -1022.0, -1074.0]].concat();
    let pairs = edges.iter().flat_map(|&x| edges.iter().map(move |&y| (x, y)));
    let seeded = noise(0).zip(uniform(1, 1.0)).take(20_000).map(|(bits, unit)| {
        let (any, near_one) =
            (f64::from_bits(bits), f64::from_bits(0x3fe0 << 48 | bits >> 12) * f64::from(1 + (bits as u8 >> 7)));
        let x = if bits & 1 == 0 { any } else { near_one.copysign(any) };
        let y = unit * [1.0, 8.0, 1100.0][(bits >> 1) as usize % 3] / x.abs().log2();
        (x, if x < 0.0 { y.round() } else { y })
    });
    let (bases, exponents): (Vec<f64>, Vec<f64>) = pairs.chain(seeded).unzip();
    let (x, exponent, mut worst) = (lane.list(&bases)?, lane.list(&exponents)?, Worst::default());
    let results = lane.results(&[bases.len()], |y| kernels::double_powers(&x, &exponent, y))?;
    for ((x, y), got) in bases.into_iter().zip(exponents).zip(results) {
        let truth = libm::pow(x, y);
        if let Some(promise) = power_promise::<f64>(x, y, truth, lane.is_wgsl()) {
            worst.note(promise, got, truth, || format!("Pow({x:?}, {y:?})"));
        }
    }
    conclude(lane, true, &[worst])
}

pub fn scalars_match_vectors(lane: &Lane) -> Outcome {
    // A GPU spends a whole workgroup on a scalar.
    let step = if lane.is_cpu() { 1 } else { 211 };
    let inputs: Vec<f32> = inputs().into_iter().step_by(step).collect();
    let exponents: Vec<f32> = uniform(3, 4.0).take(inputs.len()).map(|value| value as f32).collect();
    let (x, exponent) = (lane.list(&inputs)?, lane.list(&exponents)?);
    let scalars = lane.results(&[11, inputs.len()], |y| kernels::one_at_a_time(&x, &exponent, y))?;
    let powers = lane.results(&[5, inputs.len()], |y| kernels::powers(&x, &exponent, y))?;
    let vectors = [evaluate(lane, &inputs)?, powers].concat();
    first_faults(scalars.chunks(inputs.len()).zip(vectors.chunks(inputs.len())).enumerate().map(|(row, (a, b))| {
        let at = (0..inputs.len()).find(|&at| !same(a[at].into(), b[at].into()))?;
        Some(format!("row {row} at {:?} is {:?} as a scalar and {:?} in a vector", inputs[at], a[at], b[at]))
    }))
}
