//! Holds one result to what the manual promises of it.

use crate::inputs::{Format, power_of_two, same};

/// How near a result must be to the true value.
#[derive(Clone, Copy, Debug)]
pub enum Promise {
    /// It is the nearest value of its type, with the sign of a zero.
    Exact,
    /// It is within this many places.
    Places(f64),
    /// The same, or it is zero where a value that near is subnormal.
    PlacesOrFlushed(f64),
    Absolute(f64),
}

/// One place of a format, at a value.
fn place<T: Format>(value: f64) -> f64 {
    let exponent = (value.to_bits() >> 52 & 0x7ff) as i32 - 1023;
    power_of_two(exponent.clamp(1 - T::TOP, T::TOP) + 1 - T::DIGITS)
}

impl Promise {
    /// The error, and the most that it may be, in this promise's unit. A 16-bit type is promised the rounding of an f32
    /// that keeps the promise, so the error is what that rounding cannot explain.
    pub fn measure<T: Format>(self, got: T, truth: f64) -> (f64, f64) {
        let (got, nearest) = (got.widen(), T::nearest(truth).widen());
        let (Promise::Places(limit) | Promise::PlacesOrFlushed(limit) | Promise::Absolute(limit)) = self else {
            return (if same(got, nearest) { 0.0 } else { f64::INFINITY }, 0.0);
        };
        let beyond = power_of_two(T::TOP + 1);
        if got.is_nan() || truth.is_nan() || truth.abs() >= 2.0 * beyond {
            return Promise::Exact.measure(T::nearest(got), truth);
        }
        let (unit, least_normal) = match T::BITS {
            64 => (place::<f64>(truth), f64::MIN_POSITIVE),
            _ => (place::<f32>(truth), f32::MIN_POSITIVE.into()),
        };
        let unit = if matches!(self, Promise::Absolute(_)) { 1.0 } else { unit };
        if matches!(self, Promise::PlacesOrFlushed(_)) && got == 0.0 && truth.abs() - limit * unit < least_normal {
            return (0.0, limit);
        }
        // Infinity counts as the place after the greatest finite value, which for f64 is no f64.
        let last = if T::BITS == 64 { f64::MAX } else { beyond };
        let past_last = if got.is_infinite() && T::BITS == 64 { place::<f64>(last) } else { 0.0 };
        let distance = (got.clamp(-last, last) - truth.clamp(-last, last)).abs() + past_last;
        let rounding = if T::BITS == 16 { place::<T>(got) / 2.0 } else { 0.0 };
        ((distance - rounding).max(0.0) / unit, limit)
    }
}

/// The result that used the most of its allowance.
#[derive(Default)]
pub struct Worst {
    share: f64,
    pub report: String,
}

impl Worst {
    pub fn note<T: Format>(&mut self, promise: Promise, got: T, truth: f64, call: impl Fn() -> String) {
        let (error, limit) = promise.measure(got, truth);
        let share = if error == 0.0 { 0.0 } else { error / limit };
        if share > self.share || share.is_nan() {
            self.share = if share.is_nan() { f64::INFINITY } else { share };
            self.report = format!("{} = {got:?} for {truth:?}: off by {error:.3e}, with {promise:?}", call());
        }
    }

    pub fn fault(&self) -> Option<String> {
        (self.share > 1.0).then(|| self.report.clone())
    }
}
