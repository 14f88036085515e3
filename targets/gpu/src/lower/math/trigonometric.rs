//! `sin` and `cos`, from the distance to the nearest quarter turn.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use tilekiln_ir::CompareOp;

use super::{alternating, factorial};
use crate::simt::{Builder, Op, Reg, Type};

/// What `FRAC_PI_2` lacks of a quarter turn.
const QUARTER_TAIL: f64 = 6.123_233_995_736_766e-17;

impl Builder {
    /// `sin(x + quarters * pi / 2)`. Near 2^22 an f32's count of quarter turns can be off by a fraction, so its series
    /// are long enough for 1.3 rather than pi / 4.
    pub(super) fn sine(&mut self, x: Reg, quarters: i64) -> Reg {
        let (ty, width, (sine_terms, cosine_terms)) = (self.type_of(x), self.width(x), self.either(x, (6, 7), (9, 9)));
        let turns = self.by(Op::Mul, x, FRAC_2_PI);
        let turns = self.of(Op::RoundEven, &[turns]);
        // On WGSL, where `fma` may round twice, the first part is so short that its product is exact anyway.
        let first = match ty {
            Type::F64 => f64::from_bits(FRAC_PI_2.to_bits() >> 23 << 23),
            _ if self.target.is_wgsl() => 1.5703125,
            _ => f64::from(FRAC_PI_2 as f32),
        };
        let rest = self.add_scaled(turns, -first, x);
        let rest = self.add_scaled(turns, first - FRAC_PI_2 - QUARTER_TAIL, rest);
        let magnitude = self.abs(rest, ty);
        let (lost, poison) = (self.is(magnitude, CompareOp::Gt, 1.4), self.by(Op::Mul, x, 0.0));
        let rest = self.select(lost, poison, rest);
        let sine = self.odd(rest, &alternating(sine_terms, |n| 1.0 / factorial(2 * n + 1)));
        let square = self.times(rest, rest);
        let cosine = self.polynomial(square, &alternating(cosine_terms, |n| 1.0 / factorial(2 * n)));
        let turns = self.of(Op::Convert(Type::I32), &[turns]);
        let turns = self.with(Op::Add, turns, quarters);
        let (odd, turns) = (self.with(Op::And, turns, 1), self.resize(turns, false, width));
        let (odd, half_turns) =
            (self.with(Op::Compare(CompareOp::Ne), odd, 0), self.with(Op::Shl, turns, self.either(x, 30, 62)));
        let value = self.select(odd, cosine, sine);
        let value = self.flip(value, half_turns, ty);
        // The reduction loses the sign of a zero.
        let zero = if quarters == 0 { self.is(x, CompareOp::Eq, 0.0) } else { self.bool(false) };
        self.select(zero, x, value)
    }
}
