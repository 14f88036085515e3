//! The Rust types of elements.

use std::fmt::Debug;

use half::{bf16, f16};

use crate::{Const, DType, f8e4m3, f8e5m2};

/// A type that tiles and tensors can hold.
///
/// Those are `bool`, `i8` to `u64`, `f16`, `bf16`, `f32`, `f64`, `f8e4m3` and `f8e5m2`. The trait is sealed.
pub trait Element: Copy + Debug + Default + PartialOrd + Send + Sync + sealed::Sealed + 'static {
    #[doc(hidden)]
    const DTYPE: DType;

    #[doc(hidden)]
    fn to_const(self) -> Const;

    /// The element with these bits, of which only the low ones count.
    #[doc(hidden)]
    fn from_raw(bits: u64) -> Self;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($type:ty, $dtype:ident, $to:expr, $from:expr;)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_const(self) -> Const {
                Const { dtype: Self::DTYPE, bits: $to(self).into() }
            }

            #[inline]
            fn from_raw(bits: u64) -> Self {
                $from(bits as _)
            }
        }
    )*};
}

elements! {
    bool, Bool, u8::from, |byte: u8| byte != 0;
    i8, I8, i8::cast_unsigned, u8::cast_signed;
    u8, U8, u8::from, |bits: u8| bits;
    i16, I16, i16::cast_unsigned, u16::cast_signed;
    u16, U16, u16::from, |bits: u16| bits;
    i32, I32, i32::cast_unsigned, u32::cast_signed;
    u32, U32, u32::from, |bits: u32| bits;
    i64, I64, i64::cast_unsigned, u64::cast_signed;
    u64, U64, u64::from, |bits: u64| bits;
    f16, F16, f16::to_bits, f16::from_bits;
    bf16, BF16, bf16::to_bits, bf16::from_bits;
    f32, F32, f32::to_bits, f32::from_bits;
    f64, F64, f64::to_bits, f64::from_bits;
    f8e4m3, F8E4M3, f8e4m3::to_bits, f8e4m3::from_bits;
    f8e5m2, F8E5M2, f8e5m2::to_bits, f8e5m2::from_bits;
}
