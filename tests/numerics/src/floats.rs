//! The exact operations on floats, against Rust's.

use tilekiln::Tensor;

use crate::accuracy::{Promise, Worst};
use crate::inputs::{Format, edges, is_ordinary, noise, spread, uniform};
use crate::kernels::floats::Instance;
use crate::lane::{Lane, first_faults};
use crate::{Outcome, kernels};

const NAMES: [&str; 15] = [
    "+",
    "-",
    "*",
    "/",
    "sqrt",
    "%",
    "a * b + c",
    "mul_add",
    "maximum",
    "minimum",
    "floor",
    "ceil",
    "trunc",
    "round",
    "round_ties_even",
];

/// The kernel's rows in the Rust type `$float`, as f64s.
macro_rules! rows {
    ($float:ty, $operands:expr) => {{
        let [a, b, c] = $operands.map(|operand| operand.widen() as $float);
        let product = T::nearest((a * b).into()).widen() as $float;
        let [greater, lesser] = if a.is_nan() || b.is_nan() { [<$float>::NAN; 2] } else { [a.max(b), a.min(b)] };
        [
            a + b,
            a - b,
            a * b,
            a / b,
            a.sqrt(),
            a % b,
            product + c,
            a.mul_add(b, c),
            greater,
            lesser,
            a.floor(),
            a.ceil(),
            a.trunc(),
            a.round(),
            a.round_ties_even(),
        ]
        .map(f64::from)
    }};
}

/// Every pair of edges, and a spread of values with partners of any size and of their own.
fn operands<T: Format>() -> Vec<[T; 3]> {
    let edges = edges::<T>();
    let pairs = edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b)));
    let partner = |(a, (bits, factor)): (T, (u64, f64))| {
        (a, if bits >> 61 == 0 { T::with_bits(bits << 3 | bits >> 58) } else { T::nearest(a.widen() * factor) })
    };
    let seeded = spread().into_iter().step_by(if T::BITS == 16 { 1 } else { 5 }).zip(noise(4).zip(uniform(5, 3.0)));
    // Taking away the rounded product leaves exactly what a fused operation keeps.
    pairs.chain(seeded.map(partner)).map(|(a, b)| [a, b, T::nearest(-a.widen() * b.widen())]).collect()
}

/// WGSL may round either way, and `%`, `sqrt` and fused operations have the errors of the steps that they stand for.
fn promise_on_wgsl<T: Format>(name: &str, [a, b, c]: [f64; 3], truth: f64) -> Option<Promise> {
    let (unit, least) =
        if T::BITS == 64 { (f64::EPSILON, f64::MIN_POSITIVE) } else { (f32::EPSILON.into(), f32::MIN_POSITIVE.into()) };
    let promise = match name {
        "+" | "-" | "*" => Promise::PlacesOrFlushed(1.0),
        "/" if b.abs() > 1.0 / least => return None,
        "/" => Promise::PlacesOrFlushed(3.0),
        "sqrt" => Promise::Places(5.0),
        "%" if !is_ordinary::<T>(a / b) => return None,
        "%" => Promise::Absolute(b.abs() + a.abs() * (4.0 * unit)),
        "a * b + c" | "mul_add" if !is_ordinary::<T>(a * b) || !is_ordinary::<T>(c) => return None,
        "a * b + c" | "mul_add" => Promise::Absolute((a * b).abs() * (2.0 * unit) + least),
        _ => Promise::Absolute(0.0),
    };
    [a, b, truth].into_iter().all(is_ordinary::<T>).then_some(promise)
}

pub fn check<T: Format + Instance>(lane: &Lane) -> Outcome {
    let (operands, wgsl) = (operands::<T>(), lane.is_wgsl());
    let rows: Vec<T> = (0..3).flat_map(|row| operands.iter().map(move |triple| triple[row])).collect();
    let x = Tensor::from_slice(&lane.device, [3, operands.len()], &rows)?;
    let results = lane.results(&[NAMES.len(), operands.len()], |y| kernels::floats(&x, y))?;
    let mut worst = NAMES.map(|_| Worst::default());
    for (column, triple) in operands.iter().enumerate() {
        let truths = if T::BITS == 64 { rows!(f64, triple) } else { rows!(f32, triple) };
        let wide = triple.map(T::widen);
        for (row, name) in NAMES.into_iter().enumerate() {
            let either_zero = wide[0] == 0.0 && wide[1] == 0.0 && name.ends_with("imum");
            let exact = if either_zero { Promise::Absolute(0.0) } else { Promise::Exact };
            if let Some(promise) = if wgsl { promise_on_wgsl::<T>(name, wide, truths[row]) } else { Some(exact) } {
                let got = results[row * operands.len() + column];
                worst[row].note(promise, got, truths[row], || format!("{name} of {triple:?}"));
            }
        }
    }
    first_faults(worst.iter().map(Worst::fault))
}
