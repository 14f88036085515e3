//! Logic, shifts and bit fields.

use super::{Decoded, Decoder, compute};
use crate::program::Op;
use crate::types::{B32, U32};

impl Decoder<'_, '_> {
    pub(super) fn logic(&mut self) -> Decoded<Op> {
        let of = self.take_type(if self.name == "cnot" { "b16 b32 b64" } else { "pred b16 b32 b64" })?;
        match self.name {
            "and" => self.lanewise(of, [of; 2], |[a, b]| a & b),
            "or" => self.lanewise(of, [of; 2], |[a, b]| a | b),
            "xor" => self.lanewise(of, [of; 2], |[a, b]| a ^ b),
            "not" => self.lanewise(of, [of], |[a]| !a),
            _ => self.lanewise(of, [of], |[a]| (a == 0).into()),
        }
    }

    pub(super) fn lookup_logic(&mut self) -> Decoded<Op> {
        let of = self.take_type("b32")?;
        let (output, inputs, table) = (self.output(of)?, self.inputs([of; 3])?, self.constant()?);
        Ok(Op::Compute(compute(output, of.mask(), inputs, move |[a, b, c]| {
            let pick = |value: u64, wanted: u64| if wanted == 0 { !value } else { value };
            let true_rows = (0..8).filter(|row| table >> row & 1 == 1);
            true_rows.fold(0, |result, row| result | pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1))
        })))
    }

    /// An amount beyond the width shifts everything out.
    pub(super) fn shift(&mut self) -> Decoded<Op> {
        if self.name == "shl" {
            let of = self.take_type("b16 b32 b64")?;
            return self.lanewise(of, [of, U32], |[a, by]| a.unbounded_shl(by as u32));
        }
        let of = self.take_type("b16 b32 b64 u16 u32 u64 s16 s32 s64")?;
        let extend = of.extender();
        if of.is_signed() {
            self.lanewise(of, [of, U32], move |[a, by]| (extend(a) as i64 >> by.min(63)) as u64)
        } else {
            self.lanewise(of, [of, U32], |[a, by]| a.unbounded_shr(by as u32))
        }
    }

    pub(super) fn funnel_shift(&mut self) -> Decoded<Op> {
        let of = self.take_type("b32")?;
        let (left, clamp) = (self.require("l r")? == "l", self.require("clamp wrap")? == "clamp");
        self.lanewise(of, [of, of, U32], move |[low, high, by]| {
            let (both, by) = (high << 32 | low, if clamp { by.min(32) } else { by & 31 });
            if left { both << by >> 32 } else { both >> by }
        })
    }

    pub(super) fn count_bits(&mut self) -> Decoded<Op> {
        let of = self.take_type(if self.name == "bfind" { "u32 u64 s32 s64" } else { "b32 b64" })?;
        let unused = 64 - of.bits();
        match self.name {
            "popc" => self.lanewise(U32, [of], |[a]| a.count_ones().into()),
            "clz" => self.lanewise(U32, [of], move |[a]| a.leading_zeros().wrapping_sub(unused).into()),
            "brev" => self.lanewise(of, [of], move |[a]| a.reverse_bits() >> unused),
            _ => {
                let as_shift = self.take("shiftamt");
                self.lanewise(U32, [of], move |[a]| {
                    let significant = if of.number(a) < 0 { !a } else { a } & of.mask();
                    let position = significant.checked_ilog2();
                    position.map_or(u64::MAX, |top| if as_shift { of.bits() - 1 - top } else { top }.into())
                })
            }
        }
    }

    pub(super) fn bit_field(&mut self) -> Decoded<Op> {
        let ones = |count: u64| !u64::MAX.unbounded_shl(count as u32);
        if self.name == "bfi" {
            let of = self.take_type("b32 b64")?;
            return self.lanewise(of, [of, of, U32, U32], move |[field, base, start, length]| {
                let place = |value: u64| value.unbounded_shl(start as u32 & 255);
                base & !place(ones(length & 255)) | place(field & ones(length & 255))
            });
        }
        let of = self.take_type("u32 u64 s32 s64")?;
        let extend = of.extender();
        self.lanewise(of, [of, U32, U32], move |[a, start, length]| {
            let (start, length) = (start & 255, length & 255);
            if !of.is_signed() || length == 0 {
                return a.unbounded_shr(start as u32) & ones(length);
            }
            let spare = 64 - length.min(64);
            (extend(a) as i64 >> start.min(63) << spare >> spare) as u64
        })
    }

    pub(super) fn permute(&mut self) -> Decoded<Op> {
        // Each mode is four selectors of the plain form, of which the operand's low two bits pick one.
        let mode = self.take_from(&[
            ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
            ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
            ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
            ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
            ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
            ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
        ]);
        self.take_type("b32")?;
        self.lanewise(B32, [B32; 3], move |[low, high, selector]| {
            let selector = mode.map_or(selector, |selectors: [u64; 4]| selectors[selector as usize & 3]);
            (0..4).fold(0, |result, index| {
                let choice = selector >> (4 * index);
                let byte = (high << 32 | low) >> (8 * (choice & 7)) & 255;
                result | if choice & 8 == 0 { byte } else { (byte >> 7) * 255 } << (8 * index)
            })
        })
    }
}
