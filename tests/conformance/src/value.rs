//! What the suite needs of an element type.

use tilekiln::{Element, bf16, f8e4m3, f8e5m2, f16};

pub trait Value: Element {
    /// For a float, the bits of its significand and the exponent of its least normal value.
    const FORMAT: Option<(i32, i32)>;

    fn from_f64(value: f64) -> Self;

    fn to_f64(self) -> f64;

    fn bits(self) -> u64;

    /// What fills guards and outputs: NaN, or an unlikely integer.
    fn poison() -> Self {
        Self::from_f64(if Self::FORMAT.is_some() { f64::NAN } else { 107.0 })
    }

    /// Whether the bits are equal, apart from a NaN's sign and payload.
    fn is(self, other: Self) -> bool {
        self.bits() == other.bits() || self.to_f64().is_nan() && other.to_f64().is_nan()
    }
}

macro_rules! values {
    ($($($type:ty),*: $format:expr, $from:expr, $to:expr, $bits:expr;)*) => {$($(
        impl Value for $type {
            const FORMAT: Option<(i32, i32)> = $format;

            fn from_f64(value: f64) -> Self {
                $from(value)
            }

            fn to_f64(self) -> f64 {
                $to(self)
            }

            fn bits(self) -> u64 {
                $bits(self).into()
            }
        }
    )*)*};
}

values! {
    bool: None, |value| value > 0.0, f64::from, u64::from;
    i8, u8, i16, u16, i32, u32, i64: None, |value: f64| value.floor() as Self, |value| value as f64, |value| value as u64;
    u64: None, |value| value as Self, |value| value as f64, u64::from;
    f16: Some((11, -14)), f16::from_f64, f16::to_f64, f16::to_bits;
    bf16: Some((8, -126)), bf16::from_f64, bf16::to_f64, bf16::to_bits;
    f8e4m3: Some((4, -6)), |value| Self::from_f32(value as f32), |value: Self| value.to_f32().into(), Self::to_bits;
    f8e5m2: Some((3, -14)), |value| Self::from_f32(value as f32), |value: Self| value.to_f32().into(), Self::to_bits;
    f32: Some((24, -126)), |value| value as f32, f64::from, f32::to_bits;
    f64: Some((53, -1022)), f64::from, f64::from, f64::to_bits;
}
