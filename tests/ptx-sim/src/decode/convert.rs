//! `cvt`: conversions among integers, floats, packed floats and tf32.

use rustc_apfloat::ieee::{Float8E4M3FN, Float8E5M2};

use super::{Decoded, Decoder, ROUNDINGS, compute};
use crate::numeric::{Format, NEAREST, Round, round_softly, single, whole, widen_softly};
use crate::program::Op;
use crate::types::{B32, F32, Type};

const SCALARS: &str = "u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64";
const WHOLE_ROUNDINGS: [(&str, Round); 4] =
    [("rni", NEAREST), ("rzi", Round::TowardZero), ("rmi", Round::TowardNegative), ("rpi", Round::TowardPositive)];

impl Decoder<'_, '_> {
    pub(super) fn convert(&mut self) -> Decoded<Op> {
        match self.modifiers[..] {
            [.., "tf32", _] => return self.convert_to_tf32(),
            [.., "e4m3x2" | "e5m2x2", _] => return self.convert_to_bytes(),
            [.., "e4m3x2" | "e5m2x2"] => return self.convert_from_bytes(),
            [.., "f16x2" | "bf16x2", _] => return self.convert_to_pair(),
            _ => {}
        }
        let (from, to) = (self.take_type(SCALARS)?, self.take_type(SCALARS)?);
        match (to, from) {
            (Type::Float(Format::Bf16), F32) => self.since((7, 0), 80)?,
            (F32, Type::Float(Format::Bf16)) if !self.modifiers.contains(&"ftz") => self.since((7, 1), 80)?,
            (Type::Float(Format::Bf16), _) | (_, Type::Float(Format::Bf16)) => self.since((7, 8), 90)?,
            _ => {}
        }
        let flush = (from == F32 || to == F32) && self.take("ftz");
        let (flush_input, flush_result) = (flush && from == F32, flush && to == F32);
        let brain = [to, from].contains(&Type::Float(Format::Bf16));
        if brain && to.bits().min(from.bits()) == 8 {
            return Err("bf16 does not convert to or from bytes".into());
        }
        let holds_all = to == from || to.bits() > from.bits() && (to.is_signed() || !from.is_signed());
        let saturate = !(brain || to.is_integer() && from.is_integer() && holds_all) && self.take("sat");
        match (to, from) {
            (Type::Float(result), Type::Float(source)) => {
                let to_whole = if to == from { self.take_from(&WHOLE_ROUNDINGS) } else { None };
                let round = match result.bits().cmp(&source.bits()) {
                    std::cmp::Ordering::Less => self.take_rounding(&ROUNDINGS)?,
                    _ if brain && to != from => self.take_from(&ROUNDINGS).unwrap_or(NEAREST),
                    _ => NEAREST,
                };
                let limited = from == F32 && result.bits() == 16 && matches!(round, NEAREST | Round::TowardZero);
                let limits = if limited && !flush && !saturate { self.take_limits()? } else { Limits::default() };
                self.conversion(to, from, move |bits| {
                    let value = source.widen(source.flush(bits, flush_input));
                    let value = to_whole.map_or(value, |round| whole(value, round));
                    let bits = result.flush(limits.apply(result, result.round(value, round)), flush_result);
                    if saturate { result.saturate(bits) } else { bits }
                })
            }
            (Type::Float(result), _) => {
                let round = self.take_rounding(&ROUNDINGS)?;
                self.conversion(to, from, move |bits| {
                    let bits = result.round_integer(from.number(bits), round);
                    if saturate { result.saturate(bits) } else { bits }
                })
            }
            (_, Type::Float(source)) => {
                let round = self.take_rounding(&WHOLE_ROUNDINGS)?;
                let for_nan = if source == Format::F64 || to.bits() == 64 { 1 << (to.bits() - 1) } else { 0 };
                self.conversion(to, from, move |bits| {
                    let value = source.widen(source.flush(bits, flush_input));
                    if value.is_nan() { for_nan } else { to.saturate(whole(value, round) as i128) }
                })
            }
            _ if saturate => self.conversion(to, from, move |bits| to.saturate(from.number(bits))),
            _ => self.conversion(to, from, from.extender()),
        }
    }

    /// Either register may be wider than its type: the source is cut, and the result extended.
    fn conversion(
        &mut self,
        to: Type,
        from: Type,
        function: impl Fn(u64) -> u64 + Send + Sync + 'static,
    ) -> Decoded<Op> {
        let (output, input) = (self.operand()?, self.operand()?);
        let ((output, mask), input) = (self.output_of(output, to, true)?, self.input_of(input, from, true)?);
        let (extend, source_mask) = (to.extender(), from.mask());
        Ok(Op::Compute(compute(output, mask, [input], move |[bits]| extend(function(bits & source_mask)))))
    }

    fn take_rounding(&mut self, table: &[(&str, Round)]) -> Decoded<Round> {
        self.take_from(table).ok_or_else(|| format!("needs a rounding modifier such as `.{}`", table[0].0))
    }

    fn take_limits(&mut self) -> Decoded<Limits> {
        let limits = Limits { rectify: self.take("relu"), finite: self.take("satfinite") };
        if limits.rectify {
            self.since((7, 0), 80)?;
        }
        if limits.finite {
            self.since((8, 1), 80)?;
        }
        Ok(limits)
    }

    fn convert_to_pair(&mut self) -> Decoded<Op> {
        self.since((7, 0), 80)?;
        self.take_type("f32")?;
        let (to, format) = self.take_float("f16x2 bf16x2")?;
        let (round, limits) = (self.take_rounding(&ROUNDINGS[..2])?, self.take_limits()?);
        let narrow = move |bits| limits.apply(format, format.round(single(bits).into(), round));
        self.lanewise(to, [F32; 2], move |[high, low]| narrow(high) << 16 | narrow(low))
    }

    fn convert_to_tf32(&mut self) -> Decoded<Op> {
        self.take_type("f32")?;
        self.require("tf32")?;
        let round = self.require("rna rn rz")?;
        if round == "rna" {
            self.since((7, 0), 80)?
        } else {
            self.since((7, 8), 90)?
        }
        let limits = self.take_limits()?;
        if limits.finite && round != "rna" {
            self.since((8, 6), 100)?;
        }
        let (bias, to_even) = match round {
            "rna" => (0x1000, 0),
            "rn" => (0xfff, 1),
            _ => (0, 0),
        };
        self.lanewise(B32, [F32], move |[bits]| {
            let rounded = if single(bits).is_nan() { Format::F32.nan() } else { bits + bias + (bits >> 13 & to_even) };
            limits.apply(Format::F32, rounded & !0x1fff) & !0x1fff
        })
    }

    /// Takes an 8-bit format, and says whether it is e4m3.
    fn take_byte_format(&mut self) -> Decoded<bool> {
        self.since(if self.builder.header.target.capability < 90 { (8, 1) } else { (7, 8) }, 89)?;
        self.require("rn")?;
        Ok(self.require("e4m3x2 e5m2x2")? == "e4m3x2")
    }

    fn convert_to_bytes(&mut self) -> Decoded<Op> {
        let (from, format) = self.take_float("f32 f16x2")?;
        let (e4m3, rectify) = (self.take_byte_format()?, self.take("relu"));
        self.require("satfinite")?;
        let narrow = move |bits| match format.widen(if rectify { format.rectify(bits) } else { bits }) {
            value if value.is_nan() => 0x7f,
            value if e4m3 => round_softly::<Float8E4M3FN>(value.clamp(-448.0, 448.0), NEAREST),
            value => round_softly::<Float8E5M2>(value.clamp(-57344.0, 57344.0), NEAREST),
        };
        if from == F32 {
            self.lanewise(Type::Bits(16), [from; 2], move |[high, low]| narrow(high) << 8 | narrow(low))
        } else {
            self.lanewise(Type::Bits(16), [from], move |[pair]| narrow(pair >> 16) << 8 | narrow(pair & 0xffff))
        }
    }

    fn convert_from_bytes(&mut self) -> Decoded<Op> {
        let (e4m3, limits) = (self.take_byte_format()?, Limits { rectify: self.take("relu"), finite: false });
        let (to, format) = self.take_float("f16x2")?;
        let widen = move |byte| {
            let value = if e4m3 { widen_softly::<Float8E4M3FN>(byte) } else { widen_softly::<Float8E5M2>(byte) };
            limits.apply(format, format.round(value, NEAREST))
        };
        self.lanewise(to, [Type::Bits(16)], move |[pair]| widen(pair >> 8 & 255) << 16 | widen(pair & 255))
    }
}

/// `.relu` and `.satfinite`.
#[derive(Clone, Copy, Default)]
struct Limits {
    rectify: bool,
    finite: bool,
}

impl Limits {
    #[inline]
    fn apply(self, format: Format, bits: u64) -> u64 {
        let bits = if self.finite && bits & !format.sign() == format.infinity() { bits - 1 } else { bits };
        if self.rectify { format.rectify(bits) } else { bits }
    }
}
