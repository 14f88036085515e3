//! `tanh` and `erf`: a series near zero, and further out the gap that is left below 1.

use std::f64::consts::FRAC_2_SQRT_PI;

use tilekiln_ir::CompareOp;

use super::{alternating, factorial};
use crate::simt::{Builder, Op, Reg, Type};

/// `log2(erfc(1 + t))` for `t` from 0 to 3, by least squares weighted with `erfc`. That is then off by under 2^-27.
const ERFC: [f64; 8] = [
    -2.66841674,
    -3.80722523,
    -1.21634889,
    -0.0599514022,
    0.0144672897,
    -0.00287366589,
    0.000402881036,
    -2.84730522e-5,
];

/// `exp(x^2) erfc(x)` in `(x - 3) / (x + 3)`, through the Chebyshev nodes for `x` from 1 to 6. `erfc` is then off by
/// under 2^-53.
const SCALED_ERFC: [f64; 15] = [
    0.17900115118138996,
    -0.32623356004303716,
    0.24560380171233195,
    -0.15011593650078744,
    0.07166583719774874,
    -0.024392499318273194,
    0.004269136347508256,
    0.0007077464443901538,
    -0.0005970623517093284,
    4.525472635483354e-5,
    6.406182073530546e-5,
    -1.284889451252353e-5,
    -8.008021319412685e-6,
    2.023603179641757e-6,
    1.2801900862962662e-6,
];

/// The Taylor series of `tanh(x) / x` in `x * x`, from `tanh' = 1 - tanh^2`.
fn tanh_series(terms: usize) -> Vec<f64> {
    let mut series = vec![1.0];
    for n in 1..terms {
        let square: f64 = series.iter().zip(series.iter().rev()).map(|(a, b)| a * b).sum();
        series.push(-square / (2 * n + 1) as f64);
    }
    series
}

impl Builder {
    pub(super) fn tanh(&mut self, x: Reg) -> Reg {
        let (ty, series) = (self.type_of(x), tanh_series(self.either(x, 8, 18)));
        let (magnitude, one) = (self.abs(x, ty), self.number(x, 1.0));
        let (small, near) = (self.is(magnitude, CompareOp::Lt, 0.55), self.odd(x, &series));
        let gap = self.logistic(magnitude, 2.0);
        let far = self.add_scaled(gap, -2.0, one);
        let far = self.flip(far, x, ty);
        self.select(small, near, far)
    }

    pub(super) fn erf(&mut self, x: Reg) -> Reg {
        let (ty, (terms, end)) = (self.type_of(x), self.either(x, (11, 4.0), (18, 6.0)));
        let (magnitude, one) = (self.abs(x, ty), self.number(x, 1.0));
        let series = alternating(terms, |n| FRAC_2_SQRT_PI / factorial(n) / f64::from(2 * n + 1));
        let (small, near) = (self.is(magnitude, CompareOp::Lt, 1.0), self.odd(x, &series));
        let (saturated, gap) = (self.is(magnitude, CompareOp::Gt, end), self.erfc(magnitude));
        let far = self.of(Op::Sub, &[one, gap]);
        let far = self.unless(far, saturated, 1.0);
        let far = self.flip(far, x, ty);
        self.select(small, near, far)
    }

    /// `1 - erf(x)`, from 1 to where `erf` rounds to 1.
    fn erfc(&mut self, x: Reg) -> Reg {
        if self.type_of(x) == Type::F32 {
            let past_one = self.by(Op::Sub, x, 1.0);
            let exponent = self.polynomial(past_one, &ERFC);
            return self.exp2(exponent);
        }
        let sides = [Op::Sub, Op::Add].map(|op| self.by(op, x, 3.0));
        let (ratio, square) = (self.of(Op::Div, &sides), self.times(x, x));
        let (scaled, decay) = (self.polynomial(ratio, &SCALED_ERFC), self.exp(square, -1.0));
        self.times(scaled, decay)
    }
}
