//! Transcendental functions, within the bounds of docs/semantics.md.
//!
//! An f32 function is straight-line code round a minimax fit. Scalars and vectors run the same operations, so a result
//! does not depend on which lane it falls in. The f64 functions are those of C's math library.

mod exponential;
mod logarithm;
mod saturating;
mod trigonometric;

use tilekiln_ir::{CompareOp, UnaryOp};

use crate::vector::{Binary, Builder, Expr, Lane, Reg, Unary};

pub fn transcendental(b: &mut Builder, op: UnaryOp, x: Reg) -> Reg {
    let one = b.number(x, 1.0);
    let single: fn(&mut Builder, Reg) -> Reg = match op {
        UnaryOp::Exp => exponential::exp,
        UnaryOp::Exp2 => exponential::exp2,
        UnaryOp::Log => logarithm::log,
        UnaryOp::Log2 => logarithm::log2,
        UnaryOp::Sin => trigonometric::sin,
        UnaryOp::Cos => trigonometric::cos,
        UnaryOp::Tanh => saturating::tanh,
        UnaryOp::Erf => saturating::erf,
        UnaryOp::Rsqrt => {
            let root = b.unary(Unary::Sqrt, x);
            return b.binary(Binary::Div, one, root);
        }
        UnaryOp::Sigmoid => {
            let negated = b.with(Binary::Mul, x, -1.0);
            let power = transcendental(b, UnaryOp::Exp, negated);
            let sum = b.binary(Binary::Add, one, power);
            return b.binary(Binary::Div, one, sum);
        }
        _ => unreachable!("{op:?} is not transcendental"),
    };
    // C has the same names.
    if b.ty(x).lane == Lane::F32 { single(b, x) } else { call(b, op.name(), vec![x]) }
}

pub fn pow(b: &mut Builder, x: Reg, y: Reg) -> Reg {
    if b.ty(x).lane == Lane::F32 {
        return exponential::pow(b, x, y);
    }
    // Some C libraries let a signalling NaN win over a base of 1 or an exponent of 0.
    let (power, unit, zeroth) = (call(b, "pow", vec![x, y]), b.is(x, CompareOp::Eq, 1), b.is(y, CompareOp::Eq, 0));
    let trivial = b.binary(Binary::Or, unit, zeroth);
    unless(b, power, trivial, 1.0)
}

/// The remainder of two scalars.
pub fn remainder(b: &mut Builder, x: Reg, y: Reg) -> Reg {
    call(b, if b.ty(x).lane == Lane::F32 { "fmodf" } else { "fmod" }, vec![x, y])
}

fn call(b: &mut Builder, name: &'static str, args: Vec<Reg>) -> Reg {
    b.pure(b.ty(args[0]), Expr::Call(name, args))
}

/// The polynomial with these coefficients, the constant one first.
fn polynomial(b: &mut Builder, x: Reg, coefficients: &[f32]) -> Reg {
    let mut terms: Vec<Reg> = coefficients.iter().map(|&c| b.number(x, c.into())).collect();
    let highest = terms.pop().unwrap_or(x);
    terms.into_iter().rev().fold(highest, |sum, term| b.multiply_add(sum, x, term))
}

/// `x * factor + sum`, rounded once or twice.
fn add_scaled(b: &mut Builder, x: Reg, factor: f64, sum: Reg) -> Reg {
    let factor = b.number(x, factor);
    b.multiply_add(x, factor, sum)
}

/// Clamps to a range. A NaN passes through, because it is the second operand.
fn clamp(b: &mut Builder, x: Reg, low: f64, high: f64) -> Reg {
    let (low, high) = (b.number(x, low), b.number(x, high));
    let above = b.binary(Binary::Max, low, x);
    b.binary(Binary::Min, high, above)
}

/// `x`, but `number` where `condition` holds.
fn unless(b: &mut Builder, x: Reg, condition: Reg, number: f64) -> Reg {
    let number = b.number(x, number);
    b.select(condition, number, x)
}

fn bits_of(b: &mut Builder, x: Reg) -> Reg {
    b.convert(Unary::Bitcast, x, Lane::I32)
}

fn float_of(b: &mut Builder, bits: Reg) -> Reg {
    b.convert(Unary::Bitcast, bits, Lane::F32)
}
