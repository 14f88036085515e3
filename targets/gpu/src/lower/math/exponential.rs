//! `exp2`, and the functions that follow from it.

use std::f64::consts::{LN_2, LOG2_E};

use tilekiln_ir::CompareOp;

use super::factorial;
use crate::simt::{Builder, Op, Reg, Type};

impl Builder {
    pub(super) fn exp2(&mut self, x: Reg) -> Reg {
        if self.type_of(x) == Type::F32 {
            return self.of(Op::Exp2, &[x]);
        }
        // Beyond these the result is zero or infinity. A NaN passes.
        let x = [(CompareOp::Lt, -1100.0), (CompareOp::Gt, 1100.0)].into_iter().fold(x, |x, (op, end)| {
            let beyond = self.is(x, op, end);
            self.unless(x, beyond, end)
        });
        let whole = self.of(Op::RoundEven, &[x]);
        let fraction = self.of(Op::Sub, &[x, whole]);
        let series: Vec<f64> = (0..14).map(|n| (0..n).map(|_| LN_2).product::<f64>() / factorial(n)).collect();
        let mantissa = self.polynomial(fraction, &series);
        // No one float holds every power of two that is needed, but two do.
        let (exponent, [zero, one]) = (self.of(Op::Convert(Type::I32), &[whole]), [0, 1].map(|value| self.u32(value)));
        let half = self.op(Op::Shr, Type::I32, &[exponent, one]);
        [half, self.sub(exponent, half)].into_iter().fold(mantissa, |product, exponent| {
            let biased = self.with(Op::Add, exponent, 1023);
            let high = self.with(Op::Shl, biased, 20);
            let scale = self.op(Op::JoinWords, Type::U32, &[zero, high]);
            self.times(product, scale)
        })
    }

    /// `exp(scale * x)`. Rounding the product costs under 1.3 ULP for each unit of `x`, which the bound allows.
    pub(super) fn exp(&mut self, x: Reg, scale: f64) -> Reg {
        let exponent = self.by(Op::Mul, x, scale * LOG2_E);
        self.exp2(exponent)
    }

    /// `1 / (1 + exp(scale * x))`.
    pub(super) fn logistic(&mut self, x: Reg, scale: f64) -> Reg {
        let power = self.exp(x, scale);
        let sum = self.by(Op::Add, power, 1.0);
        let quotient = self.reciprocal(sum);
        if !self.target.is_wgsl() {
            return quotient;
        }
        // WGSL does not say what dividing by a number gives if the result is not normal.
        let huge = self.is(power, CompareOp::Gt, 1.0 / self.either(x, f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
        self.unless(quotient, huge, 0.0)
    }

    pub fn pow(&mut self, x: Reg, y: Reg) -> Reg {
        let ty = self.type_of(x);
        let base = self.abs(x, ty);
        let log = self.log(base, true);
        let exponent = self.times(log, y);
        let (power, unit) = (self.exp2(exponent), self.is(base, CompareOp::Eq, 1.0));
        let (nan, one) = (self.is_nan(y, ty), self.is(x, CompareOp::Eq, 1.0));
        let power = self.unless(power, unit, 1.0);
        let half = self.by(Op::Mul, y, 0.5);
        let [whole, even] = [y, half].map(|value| {
            let truncated = self.of(Op::Trunc, &[value]);
            self.compare(CompareOp::Eq, ty, truncated, value)
        });
        let (fractional, uneven) = (self.not(whole), self.not(even));
        let (odd, signed) = (self.and(whole, uneven), self.flip(power, x, ty));
        let power = self.select(odd, signed, power);
        let lowest = self.either(x, f32::MIN.into(), f64::MIN);
        let (negative, finite) = (self.is(x, CompareOp::Lt, 0.0), self.is(x, CompareOp::Ge, lowest));
        let invalid = self.combine(Op::And, fractional, &mut [negative, finite]);
        let (invalid, zeroth) = (self.or(invalid, nan), self.is(y, CompareOp::Eq, 0.0));
        let (power, trivial) = (self.unless(power, invalid, f64::NAN), self.or(one, zeroth));
        self.unless(power, trivial, 1.0)
    }
}
