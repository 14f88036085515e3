//! The slack of one element of a pointwise operation.

use super::Arithmetic;
use crate::{BinaryOp, CompareOp, Const, DType, Op, UnaryOp, Value};

/// An integer with more slack than this could be anything.
const WIDEST_INTEGER: f64 = (1 << 24) as f64;

/// An element with its slack.
#[derive(Clone, Copy)]
pub struct Ball {
    pub value: Const,
    pub slack: f64,
}

impl Ball {
    /// The most that its magnitude may be.
    pub fn reach(self) -> f64 {
        self.value.to_float().abs() + self.slack
    }

    /// The least or the greatest value that it may have.
    fn end(self, upper: bool) -> Const {
        let (dtype, step) = (self.value.dtype, if upper { self.slack } else { -self.slack });
        match dtype {
            _ if self.slack == 0.0 => self.value,
            DType::Bool => Const::int(dtype, upper.into()),
            _ if dtype.is_real() => Const::float(dtype, self.value.to_float() + step),
            _ => {
                let [least, most] = [Const::lowest(dtype), Const::highest(dtype)].map(Const::to_int);
                Const::int(dtype, self.value.to_int().saturating_add(step as i128).clamp(least, most))
            }
        }
    }
}

/// The largest ULP of a type relative to its value, and its least normal number.
pub fn format(dtype: DType) -> (f64, f64) {
    let (digits, least) = match dtype {
        DType::F8E5M2 => (2, -14),
        DType::F8E4M3 => (3, -6),
        DType::BF16 => (7, -126),
        DType::F16 => (10, -14),
        DType::F64 => (52, -1022),
        _ => (23, -126),
    };
    (power(-digits), power(least))
}

pub fn power(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// The distance between two elements. It is infinite if only one is NaN.
pub fn distance(a: Const, b: Const) -> f64 {
    if !a.dtype.is_real() {
        return a.to_int().abs_diff(b.to_int()) as f64;
    }
    match (a.to_float(), b.to_float()) {
        (a, b) if a == b || a.is_nan() && b.is_nan() => 0.0,
        (a, b) if a.is_nan() || b.is_nan() => f64::INFINITY,
        (a, b) => (a - b).abs(),
    }
}

/// The slack of `result`. Where operations may be `regrouped`, each may round differently even on exact operands.
pub fn slack(op: &Op, operands: &[(Value, Ball)], result: Const, arithmetic: Arithmetic, regrouped: bool) -> f64 {
    let wgsl = arithmetic == Arithmetic::Wgsl;
    let moves = matches!(op, Op::Select(..) | Op::Bitcast(_) | Op::Unary(UnaryOp::IsNan, _));
    let mut values = operands.iter().map(|(_, ball)| ball.value).chain([result]);
    if wgsl && !moves && values.any(|value| value.dtype.is_real() && value.to_float().is_nan()) {
        return f64::INFINITY;
    }
    let is_exact = operands.iter().all(|(_, ball)| ball.slack == 0.0);
    let passed = if is_exact { 0.0 } else { inherited(op, operands, result) };
    if !result.dtype.is_real() {
        return if passed > WIDEST_INTEGER { f64::INFINITY } else { passed };
    }
    // Another cut gives an inexact operand other values, as in an online softmax, and those round in their own way.
    let adds = result.to_float().is_finite() && (wgsl || regrouped || !is_exact || op.is_bounded());
    passed + if adds { own(op, operands, Ball { value: result, slack: passed }, wgsl) } else { 0.0 }
}

/// How far the result moves while the operands range over their slack.
fn inherited(op: &Op, operands: &[(Value, Ball)], result: Const) -> f64 {
    use BinaryOp::*;
    let ball = |number: usize| operands[number].1;
    let is_monotonic = match op {
        Op::Select(..) => {
            let [taken, other] = if ball(0).value.bits != 0 { [ball(1), ball(2)] } else { [ball(2), ball(1)] };
            let either = distance(taken.value, other.value) + other.slack;
            return if ball(0).slack == 0.0 { taken.slack } else { taken.slack.max(either) };
        }
        Op::Compare(CompareOp::Eq | CompareOp::Ne, ..) => {
            return f64::from(u8::from(distance(ball(0).value, ball(1).value) <= ball(0).slack + ball(1).slack));
        }
        Op::Unary(UnaryOp::Sin | UnaryOp::Cos, _) => return ball(0).slack,
        Op::Binary(Div, ..) => ball(1).slack == 0.0 || ball(1).slack < ball(1).value.to_float().abs(),
        Op::Binary(And | Or | Xor, ..) => result.dtype == DType::Bool,
        Op::Binary(Rem, ..) => false,
        _ => true,
    };
    if !is_monotonic || operands.iter().any(|(_, ball)| ball.slack == f64::INFINITY) {
        return f64::INFINITY;
    }
    let (mut ends, mut loose) = ([[result; 2]; 3], 0);
    for (number, (_, ball)) in operands.iter().enumerate() {
        ends[number] = [ball.end(false), ball.end(true)];
        loose |= usize::from(ball.slack > 0.0) << number;
    }
    let corners = (0..=loose).filter(|corner| corner & !loose == 0).filter_map(|corner| {
        let place = |wanted| operands.iter().position(|(value, _)| *value == wanted);
        op.eval(result.dtype, |wanted| place(wanted).map(|number| ends[number][corner >> number & 1]))
    });
    corners.map(|corner| distance(corner, result)).fold(0.0, f64::max)
}

/// The error that an operation with a finite real result adds.
fn own(op: &Op, operands: &[(Value, Ball)], result: Ball, wgsl: bool) -> f64 {
    use {BinaryOp::*, UnaryOp::*};
    let (dtype, reach) = (result.value.dtype, |number: usize| operands[number].1.reach());
    // Narrower types compute in f32.
    let (unit, least) = format(if dtype == DType::F64 { dtype } else { DType::F32 });
    let ulps = |ulps: f64| ulps * unit * result.reach() + least;
    let on_wgsl = |error: f64| if wgsl { error } else { 0.0 };
    // Past this argument an exponential is zero or infinite.
    let growth = |argument: f64| 2.0 * argument.min(-2.0 * least.log2());
    let error = match op {
        Op::Unary(Rsqrt, _) => ulps(3.0),
        Op::Unary(Exp2, _) => ulps(3.0 + on_wgsl(growth(reach(0)))),
        Op::Unary(Exp, _) => ulps(3.0 + growth(reach(0))),
        Op::Unary(Sigmoid, _) => ulps(6.0 + growth(reach(0))),
        Op::Unary(Log | Log2, _) => ulps(4.0) + on_wgsl(power(-21)),
        Op::Unary(Tanh, _) => ulps(8.0) + on_wgsl(1e-5),
        Op::Unary(Erf, _) => ulps(8.0),
        Op::Unary(Sin | Cos, _) if reach(0) > power(if wgsl { 13 } else { 22 }) => 2.0,
        Op::Unary(Sin | Cos, _) => 4.0 * unit + on_wgsl(power(-9)),
        Op::Binary(Pow, ..) => ulps(4.0 + 4.0 * growth((reach(1) * reach(0).log2()).abs()) + on_wgsl(4.0 * reach(1))),
        Op::Unary(Sqrt, _) => on_wgsl(ulps(4.5)),
        Op::Binary(Div, ..) => on_wgsl(ulps(2.5)),
        Op::Binary(Rem, ..) => on_wgsl(4.0 * unit * reach(0)),
        // A driver may fuse and regroup, so the error goes by the terms, and not by what is left of them.
        Op::Binary(Add | Sub, ..) => on_wgsl(unit * (reach(0) + reach(1)) + least),
        Op::MulAdd(..) => on_wgsl(unit * (reach(0) * reach(1) + reach(2)) + least),
        Op::Binary(Mul, ..) => on_wgsl(least),
        Op::Cast(_) if operands[0].1.value.dtype.bytes() >= dtype.bytes() => 0.0,
        _ => return 0.0,
    };
    let (unit, least) = format(dtype);
    error + unit * result.reach().max(least) + on_wgsl(least)
}
