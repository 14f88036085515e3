//! Integer arithmetic.

use super::{Decoded, Decoder, compute};
use crate::program::{Op, ZERO};
use crate::types::{B32, S32, Type};

const INTEGERS: &str = "u16 u32 u64 s16 s32 s64";

impl Decoder<'_, '_> {
    pub(super) fn add(&mut self) -> Decoded<Op> {
        let of = self.take_type(INTEGERS)?;
        let subtract = self.name.starts_with("sub");
        let sign = if subtract { -1 } else { 1 };
        let (carry_in, carry_out) = (self.name.ends_with('c'), self.take("cc"));
        if carry_in || carry_out {
            let (output, [a, b], carry) = (self.output(of)?, self.inputs([of; 2])?, self.builder.carry());
            let inputs = [a, b, if carry_in { carry } else { ZERO }];
            let exact = move |[a, b, carry]: [u64; 3]| i128::from(a) + sign * (i128::from(b) + i128::from(carry));
            let mut results = vec![compute(output, of.mask(), inputs, move |values| exact(values) as u64)];
            if carry_out {
                results.push(compute(carry, 1, inputs, move |values| (exact(values) >> of.bits()) as u64));
            }
            Ok(Op::ComputeMany(results))
        } else if of == S32 && self.take("sat") {
            self.lanewise(of, [of; 2], move |[a, b]| of.saturate(of.number(a) + sign * of.number(b)))
        } else if subtract {
            self.lanewise(of, [of; 2], |[a, b]| a.wrapping_sub(b))
        } else {
            self.lanewise(of, [of; 2], |[a, b]| a.wrapping_add(b))
        }
    }

    pub(super) fn multiply(&mut self) -> Decoded<Op> {
        let of = self.take_type(INTEGERS)?;
        let part = self.require(if of.bits() == 64 { "lo hi" } else { "lo hi wide" })?;
        let result = match of {
            Type::Signed(bits) if part == "wide" => Type::Signed(2 * bits),
            Type::Unsigned(bits) if part == "wide" => Type::Unsigned(2 * bits),
            _ => of,
        };
        let (output, [a, b]) = (self.output(result)?, self.inputs([of; 2])?);
        let inputs = [a, b, if self.name == "mad" { self.input(result)? } else { ZERO }];
        let (extend, mask) = (of.extender(), result.mask());
        Ok(Op::Compute(match part {
            "hi" => compute(output, mask, inputs, move |[a, b, c]| {
                ((of.number(a).wrapping_mul(of.number(b)) >> of.bits()) as u64).wrapping_add(c)
            }),
            "lo" => compute(output, mask, inputs, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
            _ => compute(output, mask, inputs, move |[a, b, c]| extend(a).wrapping_mul(extend(b)).wrapping_add(c)),
        }))
    }

    pub(super) fn integer_arithmetic(&mut self) -> Decoded<Op> {
        let of = self.take_type(if matches!(self.name, "abs" | "neg") { "s16 s32 s64" } else { INTEGERS })?;
        let extend = of.extender();
        let signed = move |value| extend(value) as i64;
        // Flipping the sign bit orders signed values as unsigned ones.
        let flip = u64::from(of.is_signed()) << (of.bits() - 1);
        match self.name {
            "abs" => self.lanewise(of, [of], move |[a]| signed(a).unsigned_abs()),
            "neg" => self.lanewise(of, [of], |[a]| a.wrapping_neg()),
            "min" => self.lanewise(of, [of; 2], move |[a, b]| (a ^ flip).min(b ^ flip) ^ flip),
            "max" => self.lanewise(of, [of; 2], move |[a, b]| (a ^ flip).max(b ^ flip) ^ flip),
            name => {
                let remainder = name == "rem";
                self.lanewise(of, [of; 2], move |[a, b]| match (of.is_signed(), remainder) {
                    // PTX leaves this result open. All ones is no language's answer, so a missing guard shows.
                    _ if b == 0 => u64::MAX,
                    (true, true) => signed(a).wrapping_rem(signed(b)) as u64,
                    (true, false) => signed(a).wrapping_div(signed(b)) as u64,
                    (false, true) => a % b,
                    (false, false) => a / b,
                })
            }
        }
    }

    pub(super) fn dot_product(&mut self) -> Decoded<Op> {
        let (right, left) = (self.take_type("u32 s32")?, self.take_type("u32 s32")?);
        let count = if self.name == "dp4a" { 4 } else { 2 };
        let first = if count == 2 && self.require("lo hi")? == "hi" { 2 } else { 0 };
        let part = |of: Type, bits| if of.is_signed() { Type::Signed(bits) } else { Type::Unsigned(bits) }.extender();
        let width = 32 / count;
        let (left_part, right_part) = (part(left, width), part(right, 8));
        self.lanewise(B32, [left, right, B32], move |[a, b, c]| {
            let product = |index| left_part(a >> (width * index)).wrapping_mul(right_part(b >> (8 * (first + index))));
            (0..count).map(product).fold(c, u64::wrapping_add)
        })
    }
}
