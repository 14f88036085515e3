//! The transcendental functions of f32, within SEMANTICS' bounds.
//!
//! The hardware's `exp2`, `rsqrt` and reciprocal are good to 2 ULP. Its logarithm and sine are not good enough, so those
//! are series on a reduced argument.

use std::f64::consts::{FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, LOG2_E};

use tilekiln_ir::{CompareOp, UnaryOp};

use crate::simt::{Builder, Op, Reg, Type};

const F32: Type = Type::F32;

/// The Taylor series of `tanh(x) / x` in `x * x`, good below 0.55.
const TANH: [f64; 8] = [
    1.0,
    -1.0 / 3.0,
    2.0 / 15.0,
    -17.0 / 315.0,
    62.0 / 2835.0,
    -1382.0 / 155925.0,
    21844.0 / 6081075.0,
    -929569.0 / 638512875.0,
];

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

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// The coefficients of an alternating series.
fn alternating(terms: i32, magnitude: impl Fn(i32) -> f64) -> Vec<f64> {
    (0..terms).map(|n| if n % 2 == 0 { magnitude(n) } else { -magnitude(n) }).collect()
}

impl Builder {
    pub fn transcendental(&mut self, op: UnaryOp, x: Reg) -> Reg {
        match op {
            UnaryOp::Rsqrt => self.op(Op::Rsqrt, F32, &[x]),
            UnaryOp::Exp2 => self.op(Op::Exp2, F32, &[x]),
            UnaryOp::Exp => self.exp(x, 1.0),
            UnaryOp::Log => self.log(x, false),
            UnaryOp::Log2 => self.log(x, true),
            UnaryOp::Sin => self.sine(x, 0),
            UnaryOp::Cos => self.sine(x, 1),
            UnaryOp::Tanh => self.tanh(x),
            UnaryOp::Erf => self.erf(x),
            UnaryOp::Sigmoid => self.logistic(x, -1.0),
            _ => unreachable!("{op:?} is exact"),
        }
    }

    fn by(&mut self, op: Op, x: Reg, constant: f64) -> Reg {
        let constant = self.float(F32, constant);
        self.op(op, F32, &[x, constant])
    }

    fn times(&mut self, a: Reg, b: Reg) -> Reg {
        self.op(Op::Mul, F32, &[a, b])
    }

    /// `x * factor + sum`.
    fn add_scaled(&mut self, x: Reg, factor: f64, sum: Reg) -> Reg {
        let factor = self.float(F32, factor);
        self.op(Op::Fma, F32, &[x, factor, sum])
    }

    /// `constant` where `condition` holds, else `x`.
    fn unless(&mut self, x: Reg, condition: Reg, constant: f64) -> Reg {
        let constant = self.float(F32, constant);
        self.select(condition, constant, x)
    }

    /// The polynomial with these coefficients, from the constant one.
    fn polynomial(&mut self, x: Reg, coefficients: &[f64]) -> Reg {
        let mut sum = self.float(F32, coefficients[coefficients.len() - 1]);
        for &coefficient in coefficients.iter().rev().skip(1) {
            let coefficient = self.float(F32, coefficient);
            sum = self.op(Op::Fma, F32, &[sum, x, coefficient]);
        }
        sum
    }

    /// `x` times a polynomial in its square.
    fn odd(&mut self, x: Reg, coefficients: &[f64]) -> Reg {
        let square = self.times(x, x);
        let even = self.polynomial(square, coefficients);
        self.times(x, even)
    }

    /// `exp(scale * x)`.
    fn exp(&mut self, x: Reg, scale: f64) -> Reg {
        let exponent = self.by(Op::Mul, x, scale * LOG2_E);
        self.op(Op::Exp2, F32, &[exponent])
    }

    /// `1 / (1 + exp(scale * x))`.
    fn logistic(&mut self, x: Reg, scale: f64) -> Reg {
        let mut power = self.exp(x, scale);
        if self.target.is_wgsl() {
            // WGSL does not say what dividing by infinity gives.
            power = self.by(Op::Min, power, f32::MAX.into());
        }
        let sum = self.by(Op::Add, power, 1.0);
        self.op(Op::Reciprocal, F32, &[sum])
    }

    fn tanh(&mut self, x: Reg) -> Reg {
        let (magnitude, one) = (self.abs(x, F32), self.float(F32, 1.0));
        let (small, near) = (self.test(CompareOp::Lt, F32, magnitude, 0.55), self.odd(x, &TANH));
        let gap = self.logistic(magnitude, 2.0);
        let far = self.add_scaled(gap, -2.0, one);
        let far = self.flip(far, x, F32);
        self.select(small, near, far)
    }

    fn erf(&mut self, x: Reg) -> Reg {
        let (magnitude, one) = (self.abs(x, F32), self.float(F32, 1.0));
        let series = alternating(11, |n| FRAC_2_SQRT_PI / factorial(n) / f64::from(2 * n + 1));
        let (small, near) = (self.test(CompareOp::Lt, F32, magnitude, 1.0), self.odd(x, &series));
        let (saturated, past_one) = (self.test(CompareOp::Gt, F32, magnitude, 4.0), self.by(Op::Sub, magnitude, 1.0));
        let exponent = self.polynomial(past_one, &ERFC);
        let gap = self.op(Op::Exp2, F32, &[exponent]);
        let far = self.op(Op::Sub, F32, &[one, gap]);
        let far = self.unless(far, saturated, 1.0);
        let far = self.flip(far, x, F32);
        self.select(small, near, far)
    }

    /// With `x = (1 + f) 2^e` and `s = f / (2 + f)`, `log(1 + f) = 2 atanh(s) = f - s (f - 2 s^2 / 3 - ...)`.
    fn log(&mut self, x: Reg, binary: bool) -> Reg {
        const SQRT_HALF: i64 = 0x3f35_04f3;
        // A subnormal is its bits times 2^-149, which needs no arithmetic on subnormals.
        let subnormal = self.with(Op::Compare(CompareOp::Lt), x, 1 << 23);
        let (scaled, [bias, none]) = (self.op(Op::Convert(F32), Type::U32, &[x]), [149, 0].map(|bias| self.u32(bias)));
        let (normal, bias) = (self.select(subnormal, scaled, x), self.select(subnormal, bias, none));
        let (shifted, places) = (self.with(Op::Sub, normal, SQRT_HALF), self.u32(23));
        let (exponent, digits) =
            (self.op(Op::Shr, Type::I32, &[shifted, places]), self.with(Op::And, shifted, 0x7f_ffff));
        let (exponent, mantissa) = (self.sub(exponent, bias), self.with(Op::Add, digits, SQRT_HALF));
        let exponent = self.op(Op::Convert(F32), Type::I32, &[exponent]);
        let (f, sum) = (self.by(Op::Sub, mantissa, 1.0), self.by(Op::Add, mantissa, 1.0));
        let inverse = self.op(Op::Reciprocal, F32, &[sum]);
        let s = self.times(f, inverse);
        let square = self.times(s, s);
        let tail = self.polynomial(square, &[0.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
        let correction = self.op(Op::Sub, F32, &[tail, f]);
        let fraction = self.op(Op::Fma, F32, &[s, correction, f]);
        let log = if binary {
            self.add_scaled(fraction, LOG2_E, exponent)
        } else {
            self.add_scaled(exponent, LN_2, fraction)
        };
        // As unsigned integers, NaNs and negative numbers all lie above infinity.
        let [invalid, infinite] = [CompareOp::Gt, CompareOp::Eq].map(|op| self.with(Op::Compare(op), x, 0x7f80_0000));
        let unsigned = self.with(Op::Shl, x, 1);
        let zero = self.equal(unsigned, none);
        let special = [(invalid, f64::NAN), (infinite, f64::INFINITY), (zero, f64::NEG_INFINITY)];
        special.into_iter().fold(log, |log, (condition, constant)| self.unless(log, condition, constant))
    }

    /// `sin(x + quarters * pi / 2)`. Near 2^22 the count of quarter turns can be off by a fraction, so the series are
    /// long enough for 1.3 rather than pi / 4.
    fn sine(&mut self, x: Reg, quarters: i64) -> Reg {
        let turns = self.by(Op::Mul, x, FRAC_2_PI);
        let turns = self.op(Op::RoundEven, F32, &[turns]);
        // The first part is short, so that its product is exact on WGSL too, where `fma` may round twice.
        let parts: &[f64] = if self.target.is_wgsl() { &[1.5703125, FRAC_PI_2] } else { &[FRAC_PI_2, FRAC_PI_2] };
        let first = f64::from(parts[0] as f32);
        let rest = self.add_scaled(turns, -first, x);
        let rest = self.add_scaled(turns, first - parts[1], rest);
        let magnitude = self.abs(rest, F32);
        let (lost, poison) = (self.test(CompareOp::Gt, F32, magnitude, 1.4), self.by(Op::Mul, x, 0.0));
        let rest = self.select(lost, poison, rest);
        let sine = self.odd(rest, &alternating(6, |n| 1.0 / factorial(2 * n + 1)));
        let square = self.times(rest, rest);
        let cosine = self.polynomial(square, &alternating(7, |n| 1.0 / factorial(2 * n)));
        let turns = self.op(Op::Convert(Type::I32), F32, &[turns]);
        let turns = self.with(Op::Add, turns, quarters);
        let (odd, half_turns) = (self.with(Op::And, turns, 1), self.with(Op::Shl, turns, 30));
        let odd = self.with(Op::Compare(CompareOp::Ne), odd, 0);
        let value = self.select(odd, cosine, sine);
        let value = self.flip(value, half_turns, F32);
        // The reduction loses the sign of a zero.
        let zero = if quarters == 0 { self.test(CompareOp::Eq, F32, x, 0.0) } else { self.bool(false) };
        self.select(zero, x, value)
    }

    pub fn pow(&mut self, x: Reg, y: Reg) -> Reg {
        let base = self.abs(x, F32);
        let log = self.log(base, true);
        let exponent = self.times(log, y);
        let (power, unit) = (self.op(Op::Exp2, F32, &[exponent]), self.test(CompareOp::Eq, F32, base, 1.0));
        let (nan, one) = (self.is_nan(y, F32), self.test(CompareOp::Eq, F32, x, 1.0));
        let power = self.unless(power, unit, 1.0);
        let half = self.by(Op::Mul, y, 0.5);
        let [whole, even] = [y, half].map(|value| {
            let truncated = self.op(Op::Trunc, F32, &[value]);
            self.compare(CompareOp::Eq, F32, truncated, value)
        });
        let (fractional, uneven) = (self.not(whole), self.not(even));
        let (odd, signed) = (self.and(whole, uneven), self.flip(power, x, F32));
        let power = self.select(odd, signed, power);
        let (negative, finite) =
            (self.test(CompareOp::Lt, F32, x, 0.0), self.test(CompareOp::Ge, F32, x, f32::MIN.into()));
        let invalid = self.combine(Op::And, fractional, &mut [negative, finite]);
        let (invalid, zeroth) = (self.or(invalid, nan), self.test(CompareOp::Eq, F32, y, 0.0));
        let (power, trivial) = (self.unless(power, invalid, f64::NAN), self.or(one, zeroth));
        self.unless(power, trivial, 1.0)
    }
}
