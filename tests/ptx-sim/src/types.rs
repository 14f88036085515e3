//! The types that instructions and registers are declared with.

use crate::numeric::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Predicate,
    Bits(u32),
    Unsigned(u32),
    Signed(u32),
    Float(Format),
    /// Two 16-bit floats in one register.
    Pair(Format),
}

pub const B32: Type = Type::Bits(32);
pub const U32: Type = Type::Unsigned(32);
pub const S32: Type = Type::Signed(32);
pub const F32: Type = Type::Float(Format::F32);
pub const F64: Type = Type::Float(Format::F64);

impl Type {
    /// Reads a type's name, without its dot.
    pub fn named(name: &str) -> Option<Type> {
        Some(match name {
            "pred" => Type::Predicate,
            "f16" => Type::Float(Format::F16),
            "bf16" => Type::Float(Format::Bf16),
            "f32" => F32,
            "f64" => F64,
            "f16x2" => Type::Pair(Format::F16),
            "bf16x2" => Type::Pair(Format::Bf16),
            _ => match name.split_at_checked(1)? {
                ("b", bits @ ("8" | "16" | "32" | "64")) => Type::Bits(bits.parse().ok()?),
                ("u", bits @ ("8" | "16" | "32" | "64")) => Type::Unsigned(bits.parse().ok()?),
                ("s", bits @ ("8" | "16" | "32" | "64")) => Type::Signed(bits.parse().ok()?),
                _ => return None,
            },
        })
    }

    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Type::Predicate => 1,
            Type::Bits(bits) | Type::Unsigned(bits) | Type::Signed(bits) => bits,
            Type::Float(format) => format.bits(),
            Type::Pair(_) => 32,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Ones in the bits that a value of this type occupies.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Type::Signed(_))
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Type::Signed(_) | Type::Unsigned(_))
    }

    /// A function that extends a value of this type to 64 bits, by its sign if it has one. It has no branch, so loops
    /// over lanes stay vectorised.
    #[inline]
    pub fn extender(self) -> impl Fn(u64) -> u64 + Copy + Send + Sync + 'static {
        let (mask, sign) = (self.mask(), u64::from(self.is_signed()) << (self.bits() - 1));
        move |value| ((value & mask) ^ sign).wrapping_sub(sign)
    }

    /// The number that an integer of this type stands for.
    #[inline]
    pub fn number(self, value: u64) -> i128 {
        let extended = self.extender()(value);
        if self.is_signed() { i128::from(extended as i64) } else { i128::from(extended) }
    }

    /// The nearest integer of this type.
    #[inline]
    pub fn saturate(self, number: i128) -> u64 {
        let greatest = i128::from(self.mask() >> u32::from(self.is_signed()));
        let least = if self.is_signed() { -greatest - 1 } else { 0 };
        number.clamp(least, greatest) as u64 & self.mask()
    }

    /// Whether a register declared as `register` may be an operand of this type. Loads, stores and conversions also
    /// take `wider` registers.
    pub fn accepts(self, register: Type, wider: bool) -> bool {
        let untyped = |of| matches!(of, Type::Bits(_));
        let kinds =
            self == register || untyped(self) || untyped(register) || self.is_integer() && register.is_integer();
        kinds && (register.bits() == self.bits() || wider && register.bits() > self.bits())
    }
}
