//! Floating-point formats and correctly rounded arithmetic on their bits.
//!
//! Rounding to nearest uses the host's instructions where that is exact; everything else goes through `rustc_apfloat`.

use half::{bf16, f16};
pub use rustc_apfloat::Round;
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert};

pub const NEAREST: Round = Round::NearestTiesToEven;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    Bf16,
    F32,
    F64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    MultiplyAdd,
}

/// Runs `$body` with `$soft` naming the software type of a format.
macro_rules! with_soft_type {
    ($format:expr, $soft:ident => $body:expr) => {
        match $format {
            Format::F16 => {
                type $soft = Half;
                $body
            }
            Format::Bf16 => {
                type $soft = BFloat;
                $body
            }
            Format::F32 => {
                type $soft = Single;
                $body
            }
            Format::F64 => {
                type $soft = Double;
                $body
            }
        }
    };
}

impl Format {
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Format::F16 | Format::Bf16 => 16,
            Format::F32 => 32,
            Format::F64 => 64,
        }
    }

    #[inline]
    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The bits of positive infinity, which are also the exponent's mask.
    #[inline]
    pub fn infinity(self) -> u64 {
        match self {
            Format::F16 => 0x7c00,
            Format::Bf16 => 0x7f80,
            Format::F32 => 0x7f80_0000,
            Format::F64 => 0x7ff0 << 48,
        }
    }

    /// The NaN that instructions produce. Only f64 keeps payloads, so its value here is merely the default.
    #[inline]
    pub fn nan(self) -> u64 {
        if self == Format::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    /// Replaces a subnormal by the zero of its sign, if `enabled`.
    #[inline]
    pub fn flush(self, bits: u64, enabled: bool) -> u64 {
        if enabled && bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    /// Clamps to the range from +0 to 1, with NaN going to +0.
    pub fn saturate(self, bits: u64) -> u64 {
        let value = self.widen(bits);
        if value > 0.0 { self.round(value.min(1.0), NEAREST) } else { 0 }
    }

    /// Replaces what is negative by +0, and keeps NaN.
    pub fn rectify(self, bits: u64) -> u64 {
        if bits & self.sign() != 0 && !self.widen(bits).is_nan() { 0 } else { bits }
    }

    /// The exact value.
    #[inline]
    pub fn widen(self, bits: u64) -> f64 {
        match self {
            Format::F16 => f16::from_bits(bits as u16).to_f32_const().into(),
            Format::Bf16 => single(bits << 16).into(),
            Format::F32 => single(bits).into(),
            Format::F64 => f64::from_bits(bits),
        }
    }

    /// Rounds once to this format.
    #[inline]
    pub fn round(self, value: f64, round: Round) -> u64 {
        let narrow = value as f32;
        let exact = f64::from(narrow) == value;
        match self {
            Format::F64 => value.to_bits(),
            _ if value.is_nan() => self.nan(),
            Format::F32 if round == NEAREST || exact => narrow.to_bits().into(),
            Format::F16 if round == NEAREST && exact => f16::from_f32_const(narrow).to_bits().into(),
            Format::Bf16 if round == NEAREST && exact => bf16::from_f32(narrow).to_bits().into(),
            _ => with_soft_type!(self, Soft => round_softly::<Soft>(value, round)),
        }
    }

    /// Rounds an integer once to this format.
    #[inline]
    pub fn round_integer(self, number: i128, round: Round) -> u64 {
        if number.unsigned_abs() <= 1 << 53 {
            return self.round(number as i64 as f64, round);
        }
        with_soft_type!(self, Soft => Soft::from_i128_r(number, round).value.to_bits() as u64)
    }

    /// One operation, rounded once.
    pub fn compute(self, operation: Arithmetic, round: Round, operands: [u64; 3]) -> u64 {
        let [a, b, c] = operands.map(|bits| self.widen(bits));
        let nearest = match operation {
            Arithmetic::Add => a + b,
            Arithmetic::Subtract => a - b,
            Arithmetic::Multiply => a * b,
            Arithmetic::Divide => a / b,
            Arithmetic::MultiplyAdd => a.mul_add(b, c),
        };
        if nearest.is_nan() || round == NEAREST && self == Format::F64 {
            return self.round(nearest, round);
        }
        // A second rounding is harmless after one simple operation in a format more than twice as precise.
        if round == NEAREST && operation != Arithmetic::MultiplyAdd {
            return self.round(f64::from(nearest as f32), round);
        }
        with_soft_type!(self, Soft => {
            let [a, b, c] = operands.map(|bits| Soft::from_bits(bits.into()));
            let result = match operation {
                Arithmetic::Add => a.add_r(b, round),
                Arithmetic::Subtract => a.sub_r(b, round),
                Arithmetic::Multiply => a.mul_r(b, round),
                Arithmetic::Divide => a.div_r(b, round),
                Arithmetic::MultiplyAdd => a.mul_add_r(b, c, round),
            };
            result.value.to_bits() as u64
        })
    }

    /// The square root, rounded once.
    pub fn square_root(self, bits: u64, round: Round) -> u64 {
        let value = self.widen(bits);
        let root = value.sqrt();
        if self != Format::F64 || round == NEAREST || !root.is_normal() {
            return self.round(root, round);
        }
        // The residual's sign tells on which side the true root lies. Scaling keeps it from underflowing.
        let scale = if value < 1.0 { 2f64.powi(200) } else { 1.0 };
        let excess = (root * scale).mul_add(root * scale, -(value * scale * scale));
        match round {
            Round::TowardPositive if excess < 0.0 => root.next_up(),
            Round::TowardZero | Round::TowardNegative if excess > 0.0 => root.next_down(),
            _ => root,
        }
        .to_bits()
    }

    /// The lesser or greater operand, with -0 below +0. A NaN loses to a number unless `keep_nan`.
    #[inline]
    pub fn extreme(self, a: u64, b: u64, greater: bool, keep_nan: bool) -> u64 {
        let magnitude = self.sign() - 1;
        let rank = |bits: u64| if bits & self.sign() == 0 { bits as i64 } else { !((bits & magnitude) as i64) };
        match (a & magnitude > self.infinity(), b & magnitude > self.infinity()) {
            (false, false) if (rank(a) > rank(b)) == greater => a,
            (false, false) => b,
            (true, false) if !keep_nan => b,
            (false, true) if !keep_nan => a,
            _ => self.nan(),
        }
    }
}

/// Rounds to any of the software formats.
pub fn round_softly<To: Float>(value: f64, round: Round) -> u64
where
    Double: FloatConvert<To>,
{
    Double::from_bits(value.to_bits().into()).convert_r(round, &mut false).value.to_bits() as u64
}

/// The exact value of bits in any of the software formats.
pub fn widen_softly<From: FloatConvert<Double>>(bits: u64) -> f64 {
    f64::from_bits(From::from_bits(bits.into()).convert(&mut false).value.to_bits() as u64)
}

#[inline]
pub fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// The bits of an f32 result.
#[inline]
pub fn single_bits(value: f32) -> u64 {
    u64::from(if value.is_nan() { 0x7fff_ffff } else { value.to_bits() })
}

/// A fused multiply-add, without the library call that `mul_add` is on baseline x86-64.
#[inline]
pub fn fused(a: f32, b: f32, c: f32) -> f32 {
    let sum = f64::from(a) * f64::from(b) + f64::from(c);
    // The product is exact, so the second rounding can only err where the first landed on a tie between two f32s.
    let on_tie = sum.to_bits() & 0x1fff_ffff == 0x1000_0000;
    if on_tie || sum != 0.0 && sum.abs() < f64::from(f32::MIN_POSITIVE) { a.mul_add(b, c) } else { sum as f32 }
}

/// Rounds to a whole number.
#[inline]
pub fn whole(value: f64, round: Round) -> f64 {
    match round {
        Round::NearestTiesToEven => value.round_ties_even(),
        Round::NearestTiesToAway => value.round(),
        Round::TowardZero => value.trunc(),
        Round::TowardNegative => value.floor(),
        Round::TowardPositive => value.ceil(),
    }
}
