//! Floating-point arithmetic. Approximate instructions give the nearest value, which is within every documented bound.

use super::{Decoded, Decoder, ROUNDINGS, compute};
use crate::numeric::{Arithmetic, Format, NEAREST, fused, single, single_bits};
use crate::program::{Op, ZERO};
use crate::types::{F32, F64, Type};

const FLOATS: &str = "f16 f16x2 bf16 bf16x2 f32 f64";

impl Decoder<'_, '_> {
    /// Takes a float type from the list, and gives the format of its elements too.
    pub(super) fn take_float(&mut self, list: &str) -> Decoded<(Type, Format)> {
        match self.take_type(list)? {
            of @ (Type::Float(format) | Type::Pair(format)) => Ok((of, format)),
            _ => Err("the type must be a float".into()),
        }
    }

    /// Takes `.ftz` for the formats that have it.
    pub(super) fn take_flush(&mut self, format: Format) -> bool {
        matches!(format, Format::F16 | Format::F32) && self.take("ftz")
    }

    pub(super) fn float_arithmetic(&mut self) -> Decoded<Op> {
        let (of, format) = self.take_float(if matches!(self.name, "div" | "mad") { "f32 f64" } else { FLOATS })?;
        let operation = match self.name {
            "add" => Arithmetic::Add,
            "sub" => Arithmetic::Subtract,
            "mul" => Arithmetic::Multiply,
            "div" => Arithmetic::Divide,
            _ => Arithmetic::MultiplyAdd,
        };
        let (divides, fuses) = (operation == Arithmetic::Divide, operation == Arithmetic::MultiplyAdd);
        let round = self.take_from(
            &ROUNDINGS[..if format.bits() == 32 || of == F64 || format == Format::Bf16 && fuses { 4 } else { 1 }],
        );
        let estimate = if divides && of == F32 && round.is_none() { self.take_any("approx full") } else { None };
        if (divides || fuses) && round.is_none() && estimate.is_none() {
            return Err("needs a rounding modifier".into());
        }
        let round = round.unwrap_or(NEAREST);
        let flush = self.take_flush(format);
        let saturate = !divides && matches!(format, Format::F16 | Format::F32) && self.take("sat");
        let rectify = fuses && format.bits() == 16 && !saturate && self.take("relu");
        if format == Format::Bf16 && !fuses {
            self.since((7, 8), 90)?;
        } else if format == Format::Bf16 || rectify {
            self.since((7, 0), 80)?;
        }

        let (output, [a, b]) = (self.output(of)?, self.inputs([of; 2])?);
        let inputs = [a, b, if fuses { self.input(of)? } else { ZERO }];
        let approximate = estimate == Some("approx");
        if of == F32 && round == NEAREST && !(flush || saturate || approximate) {
            macro_rules! native {
                ($function:expr) => {
                    compute(output, u64::MAX, inputs, |[a, b, c]| {
                        single_bits($function(single(a), single(b), single(c)))
                    })
                };
            }
            return Ok(Op::Compute(match operation {
                Arithmetic::Add => native!(|a, b, _| a + b),
                Arithmetic::Subtract => native!(|a, b, _| a - b),
                Arithmetic::Multiply => native!(|a, b, _| a * b),
                Arithmetic::Divide => native!(|a, b, _| a / b),
                Arithmetic::MultiplyAdd => native!(fused),
            }));
        }
        let element = move |operands: [u64; 3]| {
            let [a, b, c] = operands.map(|bits| format.flush(bits, flush));
            // The approximate quotient multiplies by a reciprocal, which underflows to zero for such a divisor.
            let b =
                if approximate && single(b).abs() > 2f32.powi(126) { b & format.sign() | format.infinity() } else { b };
            let result = format.flush(format.compute(operation, round, [a, b, c]), flush);
            match (saturate, rectify) {
                (true, _) => format.saturate(result),
                (_, true) => format.rectify(result),
                _ => result,
            }
        };
        Ok(Op::Compute(compute(output, of.mask(), inputs, each_element(of, element))))
    }

    pub(super) fn float_extreme(&mut self) -> Decoded<Op> {
        let (of, format) = self.take_float(FLOATS)?;
        let (greater, flush, keep_nan) = (self.name == "max", self.take_flush(format), of != F64 && self.take("NaN"));
        if keep_nan || format.bits() == 16 {
            self.since((7, 0), 80)?;
        }
        if of == F32 && !flush {
            return self.lanewise(of, [of; 2], move |[a, b]| Format::F32.extreme(a, b, greater, keep_nan));
        }
        let element =
            move |[a, b]: [u64; 2]| format.extreme(format.flush(a, flush), format.flush(b, flush), greater, keep_nan);
        self.lanewise(of, [of; 2], each_element(of, element))
    }

    pub(super) fn float_sign(&mut self) -> Decoded<Op> {
        let (of, format) = self.take_float(FLOATS)?;
        let (negate, flush) = (self.name == "neg", self.take_flush(format));
        match format {
            Format::Bf16 => self.since((7, 0), 80)?,
            Format::F16 if !negate => self.since((6, 5), 53)?,
            _ => {}
        }
        let element = move |[a]: [u64; 1]| match format.flush(a, flush) {
            // PTX promises only some NaN here, so code that needs the payload or the sign must use integer logic.
            a if format != Format::F64 && a & !format.sign() > format.infinity() => format.nan(),
            a if negate => a ^ format.sign(),
            a => a & !format.sign(),
        };
        self.lanewise(of, [of], each_element(of, element))
    }

    pub(super) fn copy_sign(&mut self) -> Decoded<Op> {
        let (of, format) = self.take_float("f32 f64")?;
        let bit = format.sign();
        self.lanewise(of, [of; 2], move |[sign, magnitude]| sign & bit | magnitude & !bit)
    }

    pub(super) fn float_function(&mut self) -> Decoded<Op> {
        let name = self.name;
        let (of, format) = self.take_float(match name {
            "rcp" | "sqrt" | "rsqrt" => "f32 f64",
            "ex2" | "tanh" => "f16 f16x2 bf16 bf16x2 f32",
            _ => "f32",
        })?;
        let round = if matches!(name, "rcp" | "sqrt") { self.take_from(&ROUNDINGS) } else { None };
        if round.is_none() {
            self.require("approx")?;
        }
        let flush = match (name, format) {
            ("sqrt", Format::F64) if round.is_none() => return Err("needs a rounding modifier".into()),
            ("rcp", Format::F64) if round.is_none() => self.require("ftz").map(|_| true)?,
            ("ex2", Format::Bf16) => self.require("ftz").map(|_| true)?,
            ("rsqrt" | "rcp", Format::F64) => self.take("ftz"),
            _ => name != "tanh" && of == F32 && self.take("ftz"),
        };
        if format == Format::Bf16 {
            self.since((7, 8), 90)?;
        } else if format == Format::F16 || name == "tanh" {
            self.since((7, 0), 75)?;
        }
        // The flushing f64 estimates see and give only the upper word.
        let kept = if of == F64 && flush && round.is_none() { u64::MAX << 32 } else { u64::MAX };
        let (round, one) = (round.unwrap_or(NEAREST), format.round(1.0, NEAREST));
        let function: fn(f64) -> f64 = match name {
            "rsqrt" => |value| 1.0 / value.sqrt(),
            "ex2" => f64::exp2,
            "lg2" => f64::log2,
            "sin" => f64::sin,
            "cos" => f64::cos,
            _ => f64::tanh,
        };
        let (reciprocal, root) = (name == "rcp", name == "sqrt");
        let element = move |[a]: [u64; 1]| {
            let a = format.flush(a, flush) & kept;
            let result = match (reciprocal, root) {
                (true, _) => format.compute(Arithmetic::Divide, round, [one, a, 0]),
                (_, true) => format.square_root(a, round),
                _ => format.round(function(format.widen(a)), NEAREST),
            };
            format.flush(result, flush) & kept
        };
        self.lanewise(of, [of], each_element(of, element))
    }
}

/// Applies `function` to a scalar, or to each half of a pair.
pub(super) fn each_element<const N: usize>(of: Type, function: impl Fn([u64; N]) -> u64) -> impl Fn([u64; N]) -> u64 {
    move |operands| match of {
        Type::Pair(_) => function(operands.map(|bits| bits & 0xffff)) | function(operands.map(|bits| bits >> 16)) << 16,
        _ => function(operands),
    }
}
