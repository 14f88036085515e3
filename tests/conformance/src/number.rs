//! A true value in f64, with the most by which f32 arithmetic may have strayed from it.
//!
//! Each operation passes on its operands' errors and adds its own: the bound in `docs/semantics.md`, or on WGSL the
//! one in that language's specification. So no case picks a tolerance.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::value::Value;

#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub value: f64,
    pub error: f64,
    wgsl: bool,
}

/// The largest ULP of f32, relative to its value.
const ULP: f64 = f32::EPSILON as f64;

impl Number {
    pub fn exact(value: f64, wgsl: bool) -> Number {
        Number { value, error: 0.0, wgsl }
    }

    pub fn allows(self, found: f64) -> bool {
        let near = self.value.is_finite() && (found - self.value).abs() <= self.error;
        near || found == self.value || found.is_nan() && self.value.is_nan()
    }

    /// The most that the computed magnitude may be.
    fn reach(self) -> f64 {
        self.value.abs() + self.error
    }

    /// Adds an error of so many ULP, and that of a subnormal result flushed to zero.
    pub fn within(self, ulps: f64) -> Number {
        self.off_by(ulps * ULP * self.reach() + f64::from(f32::MIN_POSITIVE))
    }

    fn off_by(self, error: f64) -> Number {
        Number { error: self.error + error, ..self }
    }

    /// One rounding, which WGSL may do in either direction.
    fn rounded(self) -> Number {
        self.within(if self.wgsl { 1.0 } else { 0.5 })
    }

    /// A cast to a float type.
    pub fn cast<T: Value>(self) -> Number {
        let (digits, least) = T::FORMAT.expect("a float type");
        if digits >= 24 { self } else { self.off_by(self.reach().max(2f64.powi(least)) * 2f64.powi(-digits)) }
    }

    /// A function that is monotonic across the error.
    fn map(self, function: impl Fn(f64) -> f64) -> Number {
        let value = function(self.value);
        let [low, high] = [-self.error, self.error].map(|error| (function(self.value + error) - value).abs());
        Number { value, error: if value.is_finite() { low.max(high) } else { 0.0 }, ..self }
    }

    /// A sum in any order, of terms that may be unrounded products.
    pub fn sum(terms: impl IntoIterator<Item = Number>) -> Number {
        let (mut total, mut magnitudes, mut count) = (Number::exact(0.0, false), 0.0, 0.0);
        for term in terms {
            total = Number { value: total.value + term.value, error: total.error + term.error, wgsl: term.wgsl };
            (magnitudes, count) = (magnitudes + term.reach(), count + 1.0);
        }
        total.off_by((count + 2.0) * ULP * magnitudes + count * f64::from(f32::MIN_POSITIVE))
    }

    pub fn dot(length: usize, factors: impl Fn(usize) -> (Number, Number)) -> Number {
        Number::sum((0..length).map(factors).map(|(a, b)| a.times(b)))
    }

    fn times(self, other: Number) -> Number {
        let error = self.error * other.reach() + other.error * self.value.abs();
        Number { value: self.value * other.value, error, wgsl: self.wgsl || other.wgsl }
    }

    pub fn max(self, other: Number) -> Number {
        Number { value: self.value.max(other.value), error: self.error.max(other.error), ..self }
    }

    pub fn sqrt(self) -> Number {
        // WGSL's is a division by `inverseSqrt`.
        self.map(f64::sqrt).within(if self.wgsl { 4.5 } else { 0.5 })
    }

    pub fn rsqrt(self) -> Number {
        self.map(|x| 1.0 / x.sqrt()).within(3.0)
    }

    pub fn exp(self) -> Number {
        self.map(f64::exp).within(3.0 + 2.0 * self.reach().min(200.0))
    }

    pub fn exp2(self) -> Number {
        self.map(f64::exp2).within(3.0 + if self.wgsl { 2.0 * self.reach().min(200.0) } else { 0.0 })
    }

    pub fn log(self) -> Number {
        self.logarithm(f64::ln)
    }

    pub fn log2(self) -> Number {
        self.logarithm(f64::log2)
    }

    fn logarithm(self, function: fn(f64) -> f64) -> Number {
        let absolute = self.wgsl && (0.5..=2.0).contains(&self.value);
        self.map(function).within(4.0).off_by(if absolute { 2f64.powi(-21) } else { 0.0 })
    }

    pub fn sigmoid(self) -> Number {
        self.map(|x| 1.0 / (1.0 + (-x).exp())).within(6.0 + 2.0 * self.reach().min(200.0))
    }

    pub fn tanh(self) -> Number {
        self.map(f64::tanh).within(8.0).off_by(if self.wgsl { 1e-5 } else { 0.0 })
    }

    pub fn erf(self) -> Number {
        self.map(libm::erf).within(8.0)
    }

    /// A positive base to an exact power.
    pub fn pow(self, power: f64) -> Number {
        if self.wgsl {
            return (self.log2() * power).exp2();
        }
        self.map(|x| x.powf(power)).within(4.0 + 8.0 * (power * self.value.log2()).abs())
    }

    pub fn sin(self) -> Number {
        self.wave(f64::sin)
    }

    pub fn cos(self) -> Number {
        self.wave(f64::cos)
    }

    fn wave(self, function: fn(f64) -> f64) -> Number {
        Number { value: function(self.value), ..self }.off_by(2f64.powi(if self.wgsl { -9 } else { -21 }))
    }
}

/// A constant of the kernel, which is an f32 there.
impl From<f64> for Number {
    fn from(value: f64) -> Number {
        Number::exact(f64::from(value as f32), false)
    }
}

impl Neg for Number {
    type Output = Number;
    fn neg(self) -> Number {
        Number { value: -self.value, ..self }
    }
}

impl<T: Into<Number>> Add<T> for Number {
    type Output = Number;
    fn add(self, other: T) -> Number {
        let other = other.into();
        Number { value: self.value + other.value, error: self.error + other.error, wgsl: self.wgsl || other.wgsl }
            .rounded()
    }
}

impl<T: Into<Number>> Sub<T> for Number {
    type Output = Number;
    fn sub(self, other: T) -> Number {
        self.add(-other.into())
    }
}

impl<T: Into<Number>> Mul<T> for Number {
    type Output = Number;
    fn mul(self, other: T) -> Number {
        self.times(other.into()).rounded()
    }
}

impl<T: Into<Number>> Div<T> for Number {
    type Output = Number;
    fn div(self, other: T) -> Number {
        let quotient = self.times(other.into().map(f64::recip));
        quotient.within(if quotient.wgsl { 2.5 } else { 0.5 })
    }
}
