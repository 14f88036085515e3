//! Transcendental functions.
//!
//! The f32 polynomials are minimax fits of the relative error. Every rung evaluates the same ones, for scalars and for
//! vectors alike, so a result does not depend on which lane it falls in.

use std::f64::consts::LOG2_E;

use tilekiln_ir::UnaryOp;

use crate::vector::{Binary, Builder, Expr, Lane, Reg, Unary};

/// 2^x on [0, 1], within 8.3e-8.
const EXP2: [f32; 6] = [1.0, 0.693_151_3, 0.240_164_44, 0.055_799_913, 0.009_017_029, 0.001_867_130_9];
/// tanh(x) / x on [0, 9] as a quotient of polynomials in x^2, within 2.2e-8.
const TANH_ABOVE: [f32; 5] = [1.0, 0.133_839_74, 0.003_498_988_5, 2.066_113_5e-5, 1.341_964_4e-8];
const TANH_BELOW: [f32; 5] = [1.0, 0.467_172_95, 0.025_890_177, 0.000_329_102_56, 7.804_657e-7];

/// The names in C's math library, for f32 and for f64.
fn library_names(op: UnaryOp) -> Option<[&'static str; 2]> {
    Some(match op {
        UnaryOp::Exp => ["expf", "exp"],
        UnaryOp::Exp2 => ["exp2f", "exp2"],
        UnaryOp::Tanh => ["tanhf", "tanh"],
        UnaryOp::Log => ["logf", "log"],
        UnaryOp::Log2 => ["log2f", "log2"],
        UnaryOp::Sin => ["sinf", "sin"],
        UnaryOp::Cos => ["cosf", "cos"],
        UnaryOp::Erf => ["erff", "erf"],
        _ => return None,
    })
}

/// Whether an operation takes f32 vectors. The others go to the math library a lane at a time.
pub fn has_lanes(op: UnaryOp) -> bool {
    matches!(op, UnaryOp::Exp | UnaryOp::Exp2 | UnaryOp::Tanh) || library_names(op).is_none()
}

pub fn call(b: &mut Builder, names: [&'static str; 2], args: Vec<Reg>) -> Reg {
    let ty = b.ty(args[0]);
    b.pure(ty, Expr::Call(names[usize::from(ty.lane == Lane::F64)], args))
}

pub fn transcendental(b: &mut Builder, op: UnaryOp, x: Reg) -> Reg {
    let (single, one) = (b.ty(x).lane == Lane::F32, b.number(x, 1.0));
    match (op, library_names(op)) {
        (UnaryOp::Exp, _) if single => {
            // Rounding this product costs under 1.3 |x| ULP, which the stated bound allows.
            let power = b.with(Binary::Mul, x, LOG2_E);
            exp2(b, power)
        }
        (UnaryOp::Exp2, _) if single => exp2(b, x),
        (UnaryOp::Tanh, _) if single => tanh(b, x),
        (_, Some(names)) => call(b, names, vec![x]),
        (UnaryOp::Rsqrt, _) => {
            let root = b.unary(Unary::Sqrt, x);
            b.binary(Binary::Div, one, root)
        }
        _ => {
            let negated = b.with(Binary::Mul, x, -1.0);
            let power = transcendental(b, UnaryOp::Exp, negated);
            let sum = b.binary(Binary::Add, one, power);
            b.binary(Binary::Div, one, sum)
        }
    }
}

fn polynomial(b: &mut Builder, x: Reg, coefficients: &[f32]) -> Reg {
    let mut terms: Vec<Reg> = coefficients.iter().map(|&c| b.number(x, c.into())).collect();
    let highest = terms.pop().unwrap_or(x);
    terms.into_iter().rev().fold(highest, |sum, term| b.multiply_add(sum, x, term))
}

/// Clamps to a range. A NaN passes through, because it is the second operand.
fn clamp(b: &mut Builder, x: Reg, low: f64, high: f64) -> Reg {
    let (low, high) = (b.number(x, low), b.number(x, high));
    let above = b.binary(Binary::Max, low, x);
    b.binary(Binary::Min, high, above)
}

fn exp2(b: &mut Builder, x: Reg) -> Reg {
    if b.rung.scale && b.ty(x).vector {
        // An infinite `x` makes the mantissa NaN, which this instruction still scales to zero or to infinity.
        let whole = b.unary(Unary::Floor, x);
        let fraction = b.binary(Binary::Sub, x, whole);
        let mantissa = polynomial(b, fraction, &EXP2);
        return b.binary(Binary::Scale, mantissa, x);
    }
    // The exponent field is 0 at the lower end and all ones at the upper, which gives exactly zero and infinity.
    let x = clamp(b, x, -127.0, 128.0);
    let whole = b.unary(Unary::Floor, x);
    let fraction = b.binary(Binary::Sub, x, whole);
    let mantissa = polynomial(b, fraction, &EXP2);
    // At 2^23 a float's last place is 1, so the biased exponent lands in the low bits.
    let biased = b.with(Binary::Add, whole, (1 << 23) + 127);
    let biased = b.convert(Unary::Bitcast, biased, Lane::I32);
    let scale = b.with(Binary::Shl, biased, 23);
    let scale = b.convert(Unary::Bitcast, scale, Lane::F32);
    b.binary(Binary::Mul, mantissa, scale)
}

fn tanh(b: &mut Builder, x: Reg) -> Reg {
    // At 10 the quotient has passed 1, so the last clamp makes it exact.
    let x = clamp(b, x, -10.0, 10.0);
    let square = b.binary(Binary::Mul, x, x);
    let (above, below) = (polynomial(b, square, &TANH_ABOVE), polynomial(b, square, &TANH_BELOW));
    let above = b.binary(Binary::Mul, above, x);
    let quotient = b.binary(Binary::Div, above, below);
    clamp(b, quotient, -1.0, 1.0)
}
