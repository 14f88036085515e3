//! `log` and `log2`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use tilekiln_ir::CompareOp;

use crate::simt::{Builder, Op, Reg, Type, Width};

impl Builder {
    /// With `x = (1 + f) 2^e` and `s = f / (2 + f)`, `log(1 + f) = 2 atanh(s) = f - s (f - 2 s^2 / 3 - ...)`.
    pub(super) fn log(&mut self, x: Reg, binary: bool) -> Reg {
        let (mantissa, exponent) = self.split(x);
        let (f, sum) = (self.by(Op::Sub, mantissa, 1.0), self.by(Op::Add, mantissa, 1.0));
        let inverse = self.reciprocal(sum);
        let s = self.times(f, inverse);
        let square = self.times(s, s);
        let terms = (1..=self.either(x, 4, 10)).map(|n| 2.0 / f64::from(2 * n + 1));
        let tail = self.polynomial(square, &Vec::from_iter([0.0].into_iter().chain(terms)));
        let correction = self.of(Op::Sub, &[tail, f]);
        let fraction = self.of(Op::Fma, &[s, correction, f]);
        let log = if binary {
            self.add_scaled(fraction, LOG2_E, exponent)
        } else {
            self.add_scaled(exponent, LN_2, fraction)
        };
        // As unsigned integers, NaNs and negative numbers all lie above infinity.
        let (infinity, unsigned) = (self.number(x, f64::INFINITY), self.with(Op::Shl, x, 1));
        let (invalid, infinite) = (self.below(infinity, x), self.equal(x, infinity));
        let zero = self.with(Op::Compare(CompareOp::Eq), unsigned, 0);
        let special = [(invalid, f64::NAN), (infinite, f64::INFINITY), (zero, f64::NEG_INFINITY)];
        special.into_iter().fold(log, |log, (condition, constant)| self.unless(log, condition, constant))
    }

    /// A positive finite `x` as a mantissa between the roots of 1/2 and 2, and an exponent of two.
    fn split(&mut self, x: Reg) -> (Reg, Reg) {
        let (ty, width, (places, least)) = (self.type_of(x), self.width(x), self.either(x, (23, 149), (52, 1074)));
        // A subnormal is its bits times 2^-least, which needs no arithmetic on subnormals.
        let subnormal = self.with(Op::Compare(CompareOp::Lt), x, 1 << places);
        let (scaled, [bias, none]) =
            (self.op(Op::Convert(ty), width.unsigned(), &[x]), [least, 0].map(|bias| self.u32(bias)));
        let (normal, bias) = (self.select(subnormal, scaled, x), self.select(subnormal, bias, none));
        let lowest = self.number(x, FRAC_1_SQRT_2);
        let (shifted, distance) = (self.sub(normal, lowest), self.u32(places));
        let exponent = self.op(Op::Shr, width.signed(), &[shifted, distance]);
        let (exponent, digits) =
            (self.resize(exponent, true, Width::B32), self.with(Op::And, shifted, (1 << places) - 1));
        let (exponent, mantissa) = (self.sub(exponent, bias), self.add(digits, lowest));
        (mantissa, self.op(Op::Convert(ty), Type::I32, &[exponent]))
    }
}
