//! Element types and constants.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::Fp8;

/// The type of a tile's or a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant is the Rust type of that name")]
pub enum DType {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    BF16,
    F32,
    F64,
    F8E4M3,
    F8E5M2,
}

impl DType {
    /// The types that only loads, stores, casts, comparisons and moves take. No target sees them.
    pub const FP8: [DType; 2] = [DType::F8E4M3, DType::F8E5M2];

    /// Every other element type.
    pub const ALL: [DType; 13] = {
        use DType::*;
        [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64]
    };

    /// The name of the type in Rust and in the text form.
    pub fn name(self) -> &'static str {
        ["bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64", "f8e4m3", "f8e5m2"]
            [self as usize]
    }

    /// The size of one element in memory. A bool takes one byte.
    pub const fn bytes(self) -> u32 {
        use DType::*;
        match self {
            Bool | I8 | U8 | F8E4M3 | F8E5M2 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    /// The size of one element in bits.
    pub const fn bits(self) -> u32 {
        self.bytes() * 8
    }

    /// The layout of an 8-bit float.
    pub fn fp8(self) -> Option<Fp8> {
        match self {
            DType::F8E4M3 => Some(Fp8::E4M3),
            DType::F8E5M2 => Some(Fp8::E5M2),
            _ => None,
        }
    }

    /// Whether this is a floating-point type with arithmetic.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Whether this is an integer type. Bool is not.
    pub fn is_int(self) -> bool {
        (DType::I8..=DType::U64).contains(&self)
    }

    /// Whether this is a floating-point type of any width.
    pub fn is_real(self) -> bool {
        self >= DType::F16
    }

    /// Whether this is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, DType::I8 | DType::I16 | DType::I32 | DType::I64)
    }

    /// The type in which sums, products and dots of this type accumulate.
    pub fn accumulator(self) -> DType {
        use DType::*;
        match self {
            F16 | BF16 => F32,
            I8 | I16 => I32,
            U8 | U16 => U32,
            other => other,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Const {
    /// Its type.
    pub dtype: DType,
    /// Its bytes in memory, read as a little-endian integer and extended with zeros. A bool is 0 or 1.
    pub bits: u64,
}

impl Const {
    /// Zero, or false.
    pub fn zero(dtype: DType) -> Const {
        Const { dtype, bits: 0 }
    }

    /// `value` as `dtype`, by the rules of `cast`.
    pub fn int(dtype: DType, value: i128) -> Const {
        match dtype {
            DType::Bool => Const { dtype, bits: u64::from(value != 0) },
            DType::F64 => Const::float(dtype, value as f64),
            // Going through f64 would round twice.
            _ if dtype.is_real() => Const::float(dtype, f64::from(value as f32)),
            _ => Const { dtype, bits: value as u64 & (u64::MAX >> (64 - dtype.bits())) },
        }
    }

    /// `value` as `dtype`, by the rules of `cast`.
    pub fn float(dtype: DType, value: f64) -> Const {
        let bits = match dtype {
            DType::Bool => u64::from(value != 0.0),
            DType::F16 => f16::from_f32(value as f32).to_bits().into(),
            DType::BF16 => bf16::from_f32(value as f32).to_bits().into(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F64 => value.to_bits(),
            _ if let Some(format) = dtype.fp8() => format.encode(value as f32).into(),
            _ => {
                let (low, high) = (Const::lowest(dtype).to_int(), Const::highest(dtype).to_int());
                return Const::int(dtype, (value as i128).clamp(low, high));
            }
        };
        Const { dtype, bits }
    }

    /// The least value of `dtype`: negative infinity for a float.
    pub fn lowest(dtype: DType) -> Const {
        if dtype.is_float() {
            return Const::float(dtype, f64::NEG_INFINITY);
        }
        Const::int(dtype, if dtype.is_signed() { -1 << (dtype.bits() - 1) } else { 0 })
    }

    /// The greatest value of `dtype`: infinity for a float.
    pub fn highest(dtype: DType) -> Const {
        if dtype.is_float() {
            return Const::float(dtype, f64::INFINITY);
        }
        Const::int(dtype, (1 << (dtype.bits() - u32::from(dtype.is_signed()))) - 1)
    }

    /// The value as an integer. A float is truncated.
    pub fn to_int(self) -> i128 {
        let unused = 64 - self.dtype.bits();
        match self.dtype {
            dtype if dtype.is_real() => self.to_float() as i128,
            dtype if dtype.is_signed() => ((self.bits << unused) as i64 >> unused).into(),
            _ => self.bits.into(),
        }
    }

    /// The value as an f64, which is exact for all but 64-bit integers.
    pub fn to_float(self) -> f64 {
        match self.dtype {
            DType::F16 => f16::from_bits(self.bits as u16).to_f64(),
            DType::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            DType::F32 => f32::from_bits(self.bits as u32).into(),
            DType::F64 => f64::from_bits(self.bits),
            dtype if let Some(format) = dtype.fp8() => format.decode(self.bits as u8).into(),
            _ => self.to_int() as f64,
        }
    }

    /// The value as `dtype`, by the rules of `cast`.
    pub fn cast(self, dtype: DType) -> Const {
        if self.dtype.is_real() { Const::float(dtype, self.to_float()) } else { Const::int(dtype, self.to_int()) }
    }
}
