//! Each pointwise operation, on the values at which it tends to go wrong.

use tilekiln::{bf16, f16};

use crate::Outcome;
use crate::kernels::operations as kernels;
use crate::lanes::Run;
use crate::number::Number;
use crate::value::Value;

/// Every pair of some edge values of an integer type, against Rust's own operations.
macro_rules! integers {
    ($type:ty) => {
        |run| {
            let (least, most) = (<$type>::MIN, <$type>::MAX);
            let small = [0, 1, 2, 5, 7, 9, 31, 32, 33, 36, 65, -1, -2, -7, -35, -36].map(|value: i64| value as $type);
            let edges = [&small[..], &[least, least + 1, most, most - 1, most / 3]].concat();
            let a = run.list(&edges.iter().flat_map(|&a| vec![a; edges.len()]).collect::<Vec<_>>())?;
            let (b, mut y) = (run.array([edges.len().pow(2)], &edges)?, run.output::<$type>([18, edges.len().pow(2)])?);
            kernels::integers(&a.view(), &b.view(), &mut y.view_mut())?;
            y.expect_exactly(|[row, n]| {
                let (a, b) = (a.get([n]), b.get([n]));
                let (quotient, rest) = if b == 0 { (0, a) } else { (a.wrapping_div(b), a.wrapping_rem(b)) };
                let rounds_up = b != 0 && rest != 0 && (rest > 0) == (b > 0);
                [
                    a.wrapping_add(b),
                    a.wrapping_sub(b),
                    a.wrapping_mul(b),
                    quotient,
                    rest,
                    quotient + <$type>::from(rounds_up),
                    a.wrapping_neg(),
                    if a > 0 || least == 0 { a } else { a.wrapping_neg() },
                    a.max(b),
                    a.min(b),
                    a & b,
                    a | b,
                    a ^ b,
                    !a,
                    a.wrapping_shl(b as u32),
                    a.wrapping_shr(b as u32),
                    if a < b { a } else { !b },
                    comparisons(a, b) as $type,
                ][row]
            })
        }
    };
}

cases! {
    i8 = integers!(i8),
    u8 = integers!(u8),
    i16 = integers!(i16),
    u16 = integers!(u16),
    i32 = integers!(i32),
    u32 = integers!(u32),
    i64 = integers!(i64),
    u64 = integers!(u64),
    logic,
    f32 = floats::<f32>,
    f16 = floats::<f16>,
    bf16 = floats::<bf16>,
    f64 = doubles,
    functions,
    functions_at_special_points,
    power,
    casts,
    wide_casts,
}

fn comparisons<T: PartialOrd>(a: T, b: T) -> u8 {
    [a == b, a != b, a < b, a <= b, a > b, a >= b].into_iter().fold(0, |bits, result| bits * 2 + u8::from(result))
}

fn logic(run: &Run) -> Outcome {
    let (a, b) = (run.array([67], &[false, true])?, run.array([67], &[false, false, true, true])?);
    let mut y = run.output::<bool>([6, 67])?;
    kernels::logic(&a.view(), &b.view(), &mut y.view_mut())?;
    y.expect_exactly(|[row, n]| {
        let (a, b) = (a.get([n]), b.get([n]));
        [a & b, a | b, a ^ b, !a, a == b, a == b][row]
    })
}

/// Three rows of operands: every pair of some edge values, and then seeded ones. WGSL gets no special or subnormal one.
fn operands<T: Value>(run: &Run) -> Vec<T> {
    let plain = [1.0, -1.0, 0.5, -2.5, 3.5, 0.499_999_97, 4.6875, 0.9375, 1.000_244_140_625, -100.5];
    let special = [0.0, 1e-40, 6e-8, 65504.0, 8_388_609.0, -3e38, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let edges = [&plain[..], if run.is_wgsl() { &[] } else { &special }].concat();
    let pairs = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b, -f64::from((a * b) as f32)]));
    let triples: Vec<_> = pairs.chain((0..201).map(|_| [(); 3].map(|()| run.draw() * 16.0 - 8.0))).collect();
    (0..3).flat_map(|row| triples.iter().map(move |triple| T::from_f64(triple[row]))).collect()
}

/// The exact operations in a Rust float type. `$round` rounds an intermediate to the kernel's type.
macro_rules! exact {
    ($a:ident, $b:ident, $c:ident, $round:expr) => {
        [
            $a + $b,
            $a - $b,
            $a * $b,
            $a / $b,
            $a.abs().sqrt(),
            $round($a * $b) + $c,
            $a.mul_add($b, $c),
            $a % $b,
            -$a,
            if $a > $b || $a.is_nan() { $a } else { $b },
            if $a < $b || $a.is_nan() { $a } else { $b },
            $a.floor(),
            $a.ceil(),
            $a.trunc(),
            $a.round(),
            $a.round_ties_even(),
            u8::from($a.is_nan()).into(),
            comparisons($a, $b).into(),
        ]
    };
}

fn floats<T: Value + kernels::floats::Instance>(run: &Run) -> Outcome {
    let operands = operands::<T>(run);
    let length = operands.len() / 3;
    let (x, mut y) = (run.array([3, length], &operands)?, run.output::<T>([18, length])?);
    kernels::floats(&x.view(), &mut y.view_mut())?;
    let exact = |[row, n]: [usize; 2]| {
        let [a, b, c] = [0, 1, 2].map(|row| x.get([row, n]).to_f64() as f32);
        T::from_f64(exact!(a, b, c, |value: f32| T::from_f64(value.into()).to_f64() as f32)[row].into())
    };
    if !run.is_wgsl() {
        return y.expect_exactly(exact);
    }
    y.expect(|[row, n]| {
        let [a, b, c] = [0, 1, 2].map(|row| x.at([row, n]));
        let remainder = a - b * (a.value / b.value).trunc();
        let bounded = [
            a + b,
            a - b,
            a * b,
            a / b,
            run.exact(a.value.abs()).sqrt(),
            (a * b).cast::<T>() + c,
            a * b + c,
            remainder,
        ];
        bounded.get(row).map_or(run.exact(exact([row, n]).to_f64()), |result| result.cast::<T>())
    })
}

fn doubles(run: &Run) -> Outcome {
    let operands = operands::<f64>(run);
    let length = operands.len() / 3;
    let (x, mut y) = (run.array([3, length], &operands)?, run.output::<f64>([18, length])?);
    kernels::doubles(&x.view(), &mut y.view_mut())?;
    let exact = |[row, n]: [usize; 2]| -> f64 {
        let [a, b, c] = [0, 1, 2].map(|row| x.get([row, n]));
        exact!(a, b, c, |value: f64| value)[row]
    };
    // WGSL may drop a zero's sign, as lavapipe's `trunc` does with subgroups of 16.
    if run.is_wgsl() { y.expect(|at| run.exact(exact(at))) } else { y.expect_exactly(exact) }
}

fn functions(run: &Run) -> Outcome {
    // Magnitudes from 2^-20 to 80, and then evenly over the range in which the functions bend.
    let spread = (0..1500).map(|_| (run.draw() * 26.3 - 20.0).exp2() * if run.draw() < 0.5 { -1.0 } else { 1.0 });
    let points: Vec<f32> = spread.chain((0..1501).map(|_| run.draw() * 12.0 - 6.0)).map(|x| x as f32).collect();
    let (x, mut y) = (run.list(&points)?, run.output::<f32>([10, points.len()])?);
    kernels::functions(&x.view(), &mut y.view_mut())?;
    let positive = [Number::log, Number::log2, Number::rsqrt];
    let any = [Number::exp, Number::exp2, Number::sigmoid, Number::tanh, Number::erf, Number::sin, Number::cos];
    y.expect(|[row, n]| if row < 3 { positive[row](run.exact(points[n].abs())) } else { any[row - 3](x.at([n])) })
}

fn functions_at_special_points(run: &Run) -> Outcome {
    const INFINITY: f32 = f32::INFINITY;
    let [log, log2, rsqrt, exp, exp2, sigmoid, tanh, erf, sin, cos] = std::array::from_fn(|row| row);
    let mut points =
        vec![(tanh, 10.0, 1.0), (tanh, 45.0, 1.0), (tanh, 1000.0, 1.0), (tanh, -1000.0, -1.0), (tanh, 0.0, 0.0)];
    if !run.is_wgsl() {
        points.extend([(log, 1.0, 0.0), (log, 0.0, -INFINITY), (log, INFINITY, INFINITY), (log2, 0.0, -INFINITY)]);
        points.extend([
            (rsqrt, 0.0, INFINITY),
            (rsqrt, INFINITY, 0.0),
            (sigmoid, -INFINITY, 0.0),
            (sigmoid, INFINITY, 1.0),
        ]);
        points.extend([(exp, 0.0, 1.0), (exp, -INFINITY, 0.0), (exp, INFINITY, INFINITY), (exp, 90.0, INFINITY)]);
        points.extend([(exp2, 0.0, 1.0), (exp2, -INFINITY, 0.0), (tanh, -0.0, -0.0), (tanh, INFINITY, 1.0)]);
        points.extend([
            (erf, 10.0, 1.0),
            (erf, -INFINITY, -1.0),
            (sin, INFINITY, f32::NAN),
            (cos, -INFINITY, f32::NAN),
        ]);
        points.extend((0..10).map(|row| (row, f32::NAN, f32::NAN)));
    }
    let (x, mut y) =
        (run.list(&points.iter().map(|point| point.1).collect::<Vec<_>>())?, run.output::<f32>([10, points.len()])?);
    kernels::functions(&x.view(), &mut y.view_mut())?;
    let found = y.read()?;
    y.expect_exactly(|[row, n]| if points[n].0 == row { points[n].2 } else { found[row * points.len() + n] })
}

fn power(run: &Run) -> Outcome {
    let (base, exponent) = (run.input_in::<f32>([501], 0.01, 30.0)?, run.input_in::<f32>([501], -8.0, 8.0)?);
    let mut y = run.output::<f32>([501])?;
    kernels::power(&base.view(), &exponent.view(), &mut y.view_mut())?;
    y.expect(|[n]| base.at([n]).pow(exponent.get([n]).into()))?;
    let count = if run.is_wgsl() { 4 } else { 8 };
    let base = run.list(&[-1.0, -1.0, 0.0, 0.0, -8.0, 0.0, f32::NAN, 1.0][..count])?;
    let (exponent, mut y) =
        (run.list(&[1.0, 2.0, 0.0, 3.0, 0.5, -1.0, 0.0, f32::NAN][..count])?, run.output::<f32>([count])?);
    kernels::power(&base.view(), &exponent.view(), &mut y.view_mut())?;
    y.expect_list(&[-1.0, 1.0, 1.0, 0.0, f32::NAN, f32::INFINITY, 1.0, 1.0])
}

/// The bits of the casts of a Rust number to each type of at most 32 bits, as the kernels store them.
macro_rules! narrow_casts {
    ($x:expr) => {{
        let (x, single) = ($x, $x as f32);
        let float = |bits: u32| if single.is_nan() { 0x7777 } else { bits };
        let integers = [
            u32::from(x as f64 != 0.0),
            x as i8 as u32,
            x as u8 as u32,
            x as i16 as u32,
            x as u16 as u32,
            x as i32 as u32,
            x as u32,
        ];
        let floats =
            [f16::from_f32(single).to_bits().into(), bf16::from_f32(single).to_bits().into(), single.to_bits()];
        [&integers[..], &floats.map(float)].concat()
    }};
}

/// Bit patterns at the edges of the ranges of every type.
fn words(run: &Run) -> Vec<u32> {
    let floats = [
        0.5,
        -0.9,
        -1.0,
        127.5,
        255.9,
        256.0,
        -129.0,
        32768.0,
        65510.0,
        65520.0,
        2147483648.0,
        4294967296.0,
        1e20,
        -1e20,
    ];
    let special = [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -0.0, 6e-8, 1e-40];
    let integers = [
        0,
        127,
        128,
        255,
        257,
        259,
        2049,
        0x7c00,
        0xfc00,
        0x7e00,
        0x7f80,
        0x7fc0,
        0x8000,
        0x100_0001,
        0x7fff_ffff,
        u32::MAX,
    ];
    let seeded = (0..101).map(|_| (run.draw() * 2f64.powi(32)) as u32);
    floats.into_iter().chain(special).map(f32::to_bits).chain(integers).chain(seeded).collect()
}

fn casts(run: &Run) -> Outcome {
    let words = words(run);
    let (x, mut y) = (run.list(&words)?, run.output::<u32>([10, 10, words.len()])?);
    kernels::casts(&x.view(), &mut y.view_mut())?;
    let found = y.read()?;
    y.expect_exactly(|[source, target, n]| {
        let (word, half) = (words[n], words[n] as u16);
        let floats = [f16::from_bits(half).to_f32(), bf16::from_bits(half).to_f32(), f32::from_bits(word)];
        let exact = match source {
            0 => narrow_casts!(word & 1),
            1 => narrow_casts!(word as i8),
            2 => narrow_casts!(word as u8),
            3 => narrow_casts!(half as i16),
            4 => narrow_casts!(half),
            5 => narrow_casts!(word as i32),
            6 => narrow_casts!(word),
            _ => narrow_casts!(floats[source - 7]),
        }[target];
        // WGSL may round a 32-bit integer either way.
        let found = found[(source * 10 + target) * words.len() + n];
        let either_way = run.is_wgsl() && matches!((source, target), (5 | 6, 9)) && found.abs_diff(exact) == 1;
        if either_way { found } else { exact }
    })
}

fn wide_casts(run: &Run) -> Outcome {
    macro_rules! results {
        ($x:expr) => {{
            let (narrow, double) = (narrow_casts!($x), $x as f64);
            let double = if double.is_nan() { 0x7777 } else { double.to_bits() };
            [narrow[5].into(), narrow[6].into(), narrow[9].into(), $x as i64 as u64, $x as u64, double]
        }};
    }
    let doubles = [-0.9, 2147483647.5, 9.3e18, -9.3e18, 1.9e19, 1e300, 1e-320, 1.000_000_059_604_644_8, f64::NAN];
    let integers = [u64::MAX, 1 << 63, (1 << 53) + 1, (1 << 60) + (1 << 36) + 1];
    let mixed = words(run).into_iter().enumerate().map(|(n, word)| u64::from(word) * [1, (1 << 32) + 1][n % 2]);
    let words: Vec<u64> = doubles.map(f64::to_bits).into_iter().chain(integers).chain(mixed).collect();
    let (x, mut y) = (run.list(&words)?, run.output::<u64>([6, 6, words.len()])?);
    kernels::wide_casts(&x.view(), &mut y.view_mut())?;
    y.expect_exactly(|[source, target, n]| {
        let (word, low) = (words[n], words[n] as u32);
        let narrow = [results!(low as i32), results!(low), results!(f32::from_bits(low))];
        [narrow, [results!(word as i64), results!(word), results!(f64::from_bits(word))]].concat()[source][target]
    })
}
