//! How names and constants are spelled.

use std::collections::BTreeMap;
use std::fmt;

use crate::{AxisKind, Const, DType, ExitKind};

pub(super) const AXIS_KINDS: [(AxisKind, &str); 4] =
    [(AxisKind::Span, "span"), (AxisKind::Each, "each"), (AxisKind::Whole, "whole"), (AxisKind::Long, "long")];

pub(super) const EXITS: [(ExitKind, &str); 3] =
    [(ExitKind::Yield, "yield"), (ExitKind::Continue, "continue"), (ExitKind::Break, "break")];

/// The words that are constants, so that a name needs quotes to be one of them.
pub(super) const CONSTANTS: [&str; 4] = ["true", "false", "inf", "nan"];

pub(super) fn word_for<T: PartialEq>(table: &[(T, &'static str)], item: T) -> &'static str {
    table.iter().find(|entry| entry.0 == item).map_or("", |entry| entry.1)
}

pub(super) fn is_word_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Gives each of a series of labels a spelling of its own.
#[derive(Default)]
pub(super) struct Namer<'a>(BTreeMap<&'a str, u32>);

impl<'a> Namer<'a> {
    pub(super) fn name(&mut self, label: &'a str) -> String {
        let plain = label.starts_with(|first: char| !first.is_ascii_digit())
            && label.chars().all(is_word_part)
            && !CONSTANTS.contains(&label);
        let name = if plain { label.to_owned() } else { quote(label) };
        let taken = self.0.entry(label).and_modify(|taken| *taken += 1).or_insert(0);
        if *taken == 0 { name } else { format!("{name}#{taken}") }
    }
}

pub(super) fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// The constant of type `dtype` that `text` spells.
pub(super) fn constant(dtype: DType, text: &str) -> Option<Const> {
    if let Some(digits) = text.strip_prefix("0x") {
        let bits = u64::from_str_radix(digits, 16).ok()?;
        let most = if dtype == DType::Bool { 1 } else { u64::MAX >> (64 - dtype.bits()) };
        return (bits <= most).then_some(Const { dtype, bits });
    }
    match dtype {
        DType::Bool => text.parse::<bool>().ok().map(|truth| Const::int(dtype, truth.into())),
        // Hosts differ in the NaN that a conversion gives.
        _ if dtype.is_float() && text == "nan" => Some(quiet_nan(dtype)),
        DType::F64 => text.parse().ok().map(|value| Const::float(dtype, value)),
        _ if dtype.is_real() => text.parse::<f32>().ok().map(|value| Const::float(dtype, value.into())),
        _ => text.parse().ok().and_then(|value| Some(Const::int(dtype, value)).filter(|fit| fit.to_int() == value)),
    }
}

fn quiet_nan(dtype: DType) -> Const {
    let infinity = Const::highest(dtype).bits;
    Const { dtype, bits: infinity | infinity >> 1 }
}

impl fmt::Display for Const {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = self.dtype;
        let number = match dtype {
            DType::Bool => (self.bits != 0).to_string(),
            _ if dtype.is_int() => self.to_int().to_string(),
            _ if dtype.fp8().is_some() => return write!(f, "{dtype}({:#x})", self.bits),
            _ if *self == quiet_nan(dtype) => "nan".to_owned(),
            _ if self.to_float().is_nan() => return write!(f, "{dtype}({:#x})", self.bits),
            DType::F64 => format!("{:?}", self.to_float()),
            _ => format!("{:?}", self.to_float() as f32),
        };
        match dtype {
            DType::Bool | DType::I32 | DType::F32 => f.write_str(&number),
            _ => write!(f, "{dtype}({number})"),
        }
    }
}
