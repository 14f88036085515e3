//! The float formats, and the values at which operations tend to go wrong.

use tilekiln::{Element, bf16, f16};

/// A float type.
pub trait Format: Element {
    const BITS: u32;
    /// The bits of its significand.
    const DIGITS: i32;
    /// The exponent of its greatest finite value. That of its least normal value is 1 minus this.
    const TOP: i32;

    /// The value with these low bits.
    fn with_bits(bits: u64) -> Self;

    /// The nearest value. The 16-bit types round to f32 first.
    fn nearest(value: f64) -> Self;

    fn widen(self) -> f64;
}

macro_rules! formats {
    ($($type:ty: $bits:ty, $digits:literal, $top:literal, $nearest:expr;)*) => {$(
        impl Format for $type {
            const BITS: u32 = <$bits>::BITS;
            const DIGITS: i32 = $digits;
            const TOP: i32 = $top;

            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }

            fn nearest(value: f64) -> Self {
                $nearest(value)
            }

            fn widen(self) -> f64 {
                self.into()
            }
        }
    )*};
}

formats! {
    f16: u16, 11, 15, |value| f16::from_f32(value as f32);
    bf16: u16, 8, 127, |value| bf16::from_f32(value as f32);
    f32: u32, 24, 127, |value| value as f32;
    f64: u64, 53, 1023, |value| value;
}

/// 2 to the power of `exponent`, which may be subnormal or infinite.
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(if exponent < -1022 { 1 << (exponent + 1074) } else { ((exponent + 1023) as u64) << 52 })
}

/// Seeded bits, from SplitMix64.
pub fn noise(seed: u64) -> impl Iterator<Item = u64> {
    (seed << 32..).map(|count| {
        let mixed = count.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    })
}

/// Seeded numbers in `-limit..limit`.
pub fn uniform(seed: u64, limit: f64) -> impl Iterator<Item = f64> {
    noise(seed).map(move |bits| bits as i64 as f64 / 2f64.powi(63) * limit)
}

/// Each centre with both signs, and the values up to `reach` places from it. The centres 0 and infinity bring the
/// least subnormals, the greatest finite values, and signalling NaNs.
pub fn around<T: Format>(centres: impl IntoIterator<Item = f64>, reach: i64) -> Vec<T> {
    let sign = 1u64 << (T::BITS - 1);
    let near = |centre: f64| {
        // Positive floats are in the order of their bits.
        let below = |bits: u64| T::with_bits(bits).widen() <= T::nearest(centre).widen();
        let bits = (0..T::BITS - 1).rev().fold(0, |bits, place| bits | u64::from(below(bits | 1 << place)) << place);
        (-reach..=reach).map(move |step| bits.saturating_add_signed(step))
    };
    centres.into_iter().flat_map(near).flat_map(|bits| [bits, bits | sign]).map(T::with_bits).collect()
}

/// The special values, the ends of the ranges, and the values that round in each way.
pub fn edges<T: Format>() -> Vec<T> {
    let (least_normal, last_fraction) = (power_of_two(1 - T::TOP), power_of_two(T::DIGITS - 1));
    let centres = [0.0, least_normal, 0.5, 1.0, 1.5, 2.5, 3.0, last_fraction, 2.0 * last_fraction, f64::INFINITY];
    [around(centres, 1), vec![T::nearest(f64::NAN)]].concat()
}

/// All values of a 16-bit type, or as many seeded ones of a wider type.
pub fn spread<T: Format>() -> Vec<T> {
    let bits = (0..1 << 16).zip(noise(1));
    bits.map(|(high, low)| T::with_bits(high << (T::BITS - 16) | low & ((1 << (T::BITS - 16)) - 1))).collect()
}

/// Whether the bits are equal, apart from a NaN's sign and payload.
pub fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

/// Whether WGSL's arithmetic on `T` is held to anything on this value: it is zero, or normal in the type that computes.
pub fn is_ordinary<T: Format>(value: f64) -> bool {
    value == 0.0
        || if T::BITS == 64 {
            value.is_normal()
        } else {
            (f32::MIN_POSITIVE.into()..=f32::MAX.into()).contains(&value.abs())
        }
}
