//! Comparisons and selection.

use super::{Decoded, Decoder, compute};
use crate::numeric::Format;
use crate::program::{Condition, Op, SINK, ZERO};
use crate::types::{F32, Type};

// A comparison is the set of outcomes for which it is true.
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

const ORDERED: [(&str, u64); 6] = [
    ("eq", EQUAL),
    ("ne", LESS | GREATER),
    ("lt", LESS),
    ("le", LESS | EQUAL),
    ("gt", GREATER),
    ("ge", GREATER | EQUAL),
];
const UNSIGNED: [(&str, u64); 4] = [("lo", LESS), ("ls", LESS | EQUAL), ("hi", GREATER), ("hs", GREATER | EQUAL)];
const FLOATING: [(&str, u64); 8] = [
    ("equ", UNORDERED | EQUAL),
    ("neu", UNORDERED | LESS | GREATER),
    ("ltu", UNORDERED | LESS),
    ("leu", UNORDERED | LESS | EQUAL),
    ("gtu", UNORDERED | GREATER),
    ("geu", UNORDERED | GREATER | EQUAL),
    ("num", LESS | EQUAL | GREATER),
    ("nan", UNORDERED),
];

impl Decoder<'_, '_> {
    pub(super) fn compare(&mut self) -> Decoded<Op> {
        let of = self.take_type("b16 b32 b64 u16 u32 u64 s16 s32 s64 f16 bf16 f32 f64")?;
        let result = if self.name == "set" { self.take_type("u32 s32 f32")? } else { Type::Predicate };
        let wanted = match of {
            Type::Bits(_) => self.take_from(&ORDERED[..2]),
            Type::Signed(_) => self.take_from(&ORDERED),
            Type::Unsigned(_) => self.take_from(&ORDERED).or_else(|| self.take_from(&UNSIGNED)),
            _ => self.take_from(&ORDERED).or_else(|| self.take_from(&FLOATING)),
        };
        let wanted = wanted.ok_or("needs a comparison that its type has")?;
        if of == Type::Float(Format::Bf16) {
            self.since((7, 8), 90)?;
        }
        let flush = matches!(of, Type::Float(format) if self.take_flush(format));
        // Bit `2 * comparison + third operand` of a table is the result.
        let table = self.take_from(&[("and", 0b1000u64), ("or", 0b1110), ("xor", 0b0110)]);
        let ((output, inverse), [a, b]) = (self.output_and_predicate(result)?, self.inputs([of; 2])?);
        let third = if table.is_some() { self.condition()? } else { Condition { slot: ZERO, negated: false } };

        let truth = if result == F32 { 1f32.to_bits().into() } else { result.mask() };
        let (table, inputs) = (table.unwrap_or(0b1100), [a, b, third.slot]);
        let combine = move |holds: bool, with: u64| {
            (table >> (2 * u64::from(holds) + ((with & 1) ^ u64::from(third.negated))) & 1).wrapping_neg()
        };
        let build = |output, wanted: u64| match of {
            Type::Float(format) => compute(output, truth, inputs, move |[a, b, with]| {
                let [a, b] = [a, b].map(|bits| format.widen(format.flush(bits, flush)));
                let outcome = a.partial_cmp(&b).map_or(UNORDERED, |order| 1 << (order as i8 + 1));
                combine(wanted & outcome != 0, with)
            }),
            _ => {
                let flip = u64::from(of.is_signed()) << (of.bits() - 1);
                compute(output, truth, inputs, move |[a, b, with]| {
                    combine(wanted >> ((a ^ flip).cmp(&(b ^ flip)) as i8 + 1) & 1 != 0, with)
                })
            }
        };
        Ok(match inverse {
            SINK => Op::Compute(build(output, wanted)),
            _ => Op::ComputeMany(vec![build(output, wanted), build(inverse, !wanted)]),
        })
    }

    pub(super) fn classify(&mut self) -> Decoded<Op> {
        let (of, format) = self.take_float("f32 f64")?;
        let class = self.require("finite infinite number notanumber normal subnormal")?;
        let infinity = format.infinity();
        let least_normal = 1 << infinity.trailing_zeros();
        let magnitudes = match class {
            "finite" => 0..infinity,
            "infinite" => infinity..infinity + 1,
            "number" => 0..infinity + 1,
            "notanumber" => infinity + 1..u64::MAX,
            "normal" => least_normal..infinity,
            _ => 1..least_normal,
        };
        // PTX counts the zeros as normal.
        let with_zero = class == "normal";
        self.lanewise(Type::Predicate, [of], move |[a]| {
            let magnitude = a & !format.sign();
            (magnitudes.contains(&magnitude) || with_zero && magnitude == 0).into()
        })
    }

    pub(super) fn select(&mut self) -> Decoded<Op> {
        let of = self.take_type("b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64")?;
        let (output, [first, second], condition) = (self.output(of)?, self.inputs([of; 2])?, self.condition()?);
        let choices = if condition.negated { [second, first] } else { [first, second] };
        Ok(Op::Select { output, condition: condition.slot, choices })
    }
}
