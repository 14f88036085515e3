//! The two 8-bit float formats, which kernels store and cast but do not compute in.

use std::cmp::Ordering;
use std::fmt;

/// The layout of an 8-bit float: a sign, then an exponent, then a fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fp8 {
    /// The number of fraction bits.
    pub fraction: u32,
    /// The exponent field of 1.0.
    pub bias: u32,
    /// The bits of the largest finite value. Above them comes infinity, if there is one, and then NaN.
    pub largest: u8,
    /// Whether there is an infinity.
    pub infinite: bool,
}

impl Fp8 {
    /// The bits of the NaN that a cast gives.
    pub const NAN: u8 = 0x7f;
    pub(crate) const E4M3: Fp8 = Fp8 { fraction: 3, bias: 7, largest: 0x7e, infinite: false };
    pub(crate) const E5M2: Fp8 = Fp8 { fraction: 2, bias: 15, largest: 0x7b, infinite: true };

    /// The distance between neighbours that have this exponent field.
    pub fn spacing(self, exponent: u32) -> f32 {
        f32::from_bits((127 + exponent.max(1) - self.bias - self.fraction) << 23)
    }

    /// The value of `bits`.
    pub fn decode(self, bits: u8) -> f32 {
        let (exponent, one) = (u32::from(bits & 0x7f) >> self.fraction, 1 << self.fraction);
        let magnitude = match (bits & 0x7f).saturating_sub(self.largest) {
            0 => f32::from(bits % one + if exponent > 0 { one } else { 0 }) * self.spacing(exponent),
            1 if self.infinite => f32::INFINITY,
            _ => f32::NAN,
        };
        if bits < 0x80 { magnitude } else { -magnitude }
    }

    /// The bits of the nearest finite value, or of the even one of two. NaN stays NaN.
    pub fn encode(self, value: f32) -> u8 {
        let sign = u8::from(value.is_sign_negative()) << 7;
        if value.is_nan() {
            return sign | Fp8::NAN;
        }
        let magnitude = value.abs().min(self.decode(self.largest));
        let exponent = ((magnitude.to_bits() >> 23) + self.bias).saturating_sub(127).max(1);
        let steps = (magnitude / self.spacing(exponent)).round_ties_even() as u32;
        sign | (((exponent - 1) << self.fraction) + steps) as u8
    }
}

macro_rules! types {
    ($($name:ident $format:ident $doc:literal)*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        #[expect(non_camel_case_types, reason = "it stands beside `f16` and `f32`")]
        pub struct $name(u8);

        impl $name {
            /// The largest finite value.
            pub const MAX: $name = $name(Fp8::$format.largest);

            /// The nearest finite value, or the even one of two. NaN stays NaN.
            pub fn from_f32(value: f32) -> $name {
                $name(Fp8::$format.encode(value))
            }

            /// The same value, exactly.
            pub fn to_f32(self) -> f32 {
                Fp8::$format.decode(self.0)
            }

            /// The value that is stored as `bits`.
            pub const fn from_bits(bits: u8) -> $name {
                $name(bits)
            }

            /// How the value is stored.
            pub const fn to_bits(self) -> u8 {
                self.0
            }
        }

        impl From<$name> for f32 {
            fn from(value: $name) -> f32 {
                value.to_f32()
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &$name) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &$name) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    )*};
}

types! {
    f8e4m3 E4M3 "An 8-bit float with 4 bits of exponent and 3 of fraction. It reaches 448, and has no infinity."
    f8e5m2 E5M2 "An 8-bit float with 5 bits of exponent and 2 of fraction: the upper byte of an `f16`. It reaches 57344."
}
