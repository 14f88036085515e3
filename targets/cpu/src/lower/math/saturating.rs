//! `tanh` and `erf` of f32: odd functions that level off at 1, as quotients of polynomials in x^2.

use super::{clamp, polynomial};
use crate::vector::{Binary, Builder, Reg};

/// tanh(x) / x on [0, 9], within a relative 2.2e-8.
const TANH_ABOVE: [f32; 5] = [1.0, 0.133_839_74, 0.003_498_988_5, 2.066_113_5e-5, 1.341_964_4e-8];
const TANH_BELOW: [f32; 5] = [1.0, 0.467_172_95, 0.025_890_177, 0.000_329_102_56, 7.804_657e-7];
/// erf(x) / x on [0, 3.9], within a relative 5.4e-8, from fit.py.
#[expect(clippy::approx_constant, reason = "the fit puts the slope at zero one place below 2 / sqrt(pi)")]
const ERF_ABOVE: [f32; 6] = [1.128_379_1, 0.206_399_87, 0.054_616_794, 0.004_379_25, 0.000_286_178_37, 1.766_303_4e-6];
const ERF_BELOW: [f32; 6] = [1.0, 0.516_248_8, 0.120_494_04, 0.016_214_17, 0.001_287_638_3, 3.521_194_6e-5];

pub fn tanh(b: &mut Builder, x: Reg) -> Reg {
    quotient(b, x, 10.0, &TANH_ABOVE, &TANH_BELOW)
}

pub fn erf(b: &mut Builder, x: Reg) -> Reg {
    quotient(b, x, 3.85, &ERF_ABOVE, &ERF_BELOW)
}

/// At `end` the quotient has passed 1, with FMA and without, so the last clamp makes it exact from there on.
fn quotient(b: &mut Builder, x: Reg, end: f64, above: &[f32], below: &[f32]) -> Reg {
    let x = clamp(b, x, -end, end);
    let square = b.binary(Binary::Mul, x, x);
    let (above, below) = (polynomial(b, square, above), polynomial(b, square, below));
    let above = b.binary(Binary::Mul, above, x);
    let quotient = b.binary(Binary::Div, above, below);
    clamp(b, quotient, -1.0, 1.0)
}
