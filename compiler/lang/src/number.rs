//! The classes of element types, and the Rust values that stand for tiles.

use half::{bf16, f16};
use tilekiln_ir::{Element, f8e4m3, f8e5m2};

use crate::dim::Dim;
use crate::recorder::with;
use crate::span::Span;
use crate::tile::Tile;

/// An element type with arithmetic: any but `bool` and the 8-bit floats.
#[diagnostic::on_unimplemented(message = "tiles of `{Self}` have no arithmetic", note = "`cast` them first")]
pub trait Number: Element + Operand<Self> {
    /// The type in which its sums and products accumulate.
    type Sum: Number;
}

/// A floating-point element type: a [`Float`], or `f64`.
pub trait Real: Number {}

/// `f32`, `f16` or `bf16`. An `f32` literal is an operand for each, and each accumulates in `f32`.
pub trait Float: Real + Number<Sum = f32> {}

/// An integer element type.
pub trait Integer: Number + Bits {}

/// An element type with bitwise operations: an integer or `bool`.
#[diagnostic::on_unimplemented(message = "tiles of `{Self}` have no bitwise operations", note = "`bitcast` it first")]
pub trait Bits: Element {}

/// What can stand where a `Tile<T>` is expected: such a tile, a Rust value, or for `i32` a dimension or a span.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operand for a tile of `{T}`",
    note = "types never convert implicitly: `cast` a tile, and write a float literal with its point"
)]
pub trait Operand<T>: Copy {
    /// The tile that it stands for.
    #[track_caller]
    fn into_tile(self) -> Tile<T>;
}

impl<T: Element> Operand<T> for Tile<T> {
    fn into_tile(self) -> Tile<T> {
        self
    }
}

impl<T: Element> Operand<T> for &Tile<T> {
    fn into_tile(self) -> Tile<T> {
        *self
    }
}

impl<T: Float> Operand<T> for f32 {
    fn into_tile(self) -> Tile<T> {
        Tile::constant(self.to_const().cast(T::DTYPE))
    }
}

impl Operand<i32> for Dim {
    fn into_tile(self) -> Tile<i32> {
        self.size()
    }
}

impl Operand<i32> for Span {
    fn into_tile(self) -> Tile<i32> {
        self.index()
    }
}

/// The counters of unrolled loops are often `usize`.
impl Operand<i32> for usize {
    fn into_tile(self) -> Tile<i32> {
        match i32::try_from(self) {
            Ok(value) => Tile::from(value),
            Err(_) => with(|recorder| recorder.refuse(format!("{self} does not fit an i32"), "compute in i64")),
        }
    }
}

/// What [`full`](crate::kernel::full) repeats. Unlike an [`Operand`], an `f32` fixes the tile's type.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot fill a tile of `{T}`", note = "`cast` the filled tile")]
pub trait Fill<T> {
    #[track_caller]
    fn into_fill(self) -> Tile<T>;
}

impl<T: Element> Fill<T> for T {
    fn into_fill(self) -> Tile<T> {
        Tile::from(self)
    }
}

impl<T: Element> Fill<T> for Tile<T> {
    fn into_fill(self) -> Tile<T> {
        self
    }
}

/// A literal with no other clue is an `f64`.
impl<T: Float> Fill<T> for f64 {
    fn into_fill(self) -> Tile<T> {
        Tile::constant(self.to_const().cast(T::DTYPE))
    }
}

impl Fill<i32> for Dim {
    fn into_fill(self) -> Tile<i32> {
        self.size()
    }
}

/// A Rust integer, which serves as a dimension, a bound or an index.
pub trait Whole: Copy {
    fn widen(self) -> i128;
}

macro_rules! implement {
    ($trait:ident for $($type:ty),*) => { $(impl $trait for $type {})* };
    (sum $sum:ty: $($type:ty),*) => { $(impl Number for $type { type Sum = $sum; })* };
    (operand $($type:ty),*) => {$(
        impl Operand<$type> for $type {
            fn into_tile(self) -> Tile<$type> {
                Tile::from(self)
            }
        }
    )*};
    (whole $($type:ty),*) => {$(
        impl Whole for $type {
            fn widen(self) -> i128 {
                self as i128
            }
        }
    )*};
}

implement!(Float for f32, f16, bf16);
implement!(Real for f32, f16, bf16, f64);
implement!(Integer for i8, u8, i16, u16, i32, u32, i64, u64);
implement!(Bits for bool, i8, u8, i16, u16, i32, u32, i64, u64);
implement!(sum f32: f32, f16, bf16);
implement!(sum f64: f64);
implement!(sum i32: i8, i16, i32);
implement!(sum u32: u8, u16, u32);
implement!(sum i64: i64);
implement!(sum u64: u64);
implement!(operand bool, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f64, f8e4m3, f8e5m2);
implement!(whole i8, u8, i16, u16, i32, u32, i64, u64, isize, usize);

/// Calls a macro with the type parameters and field numbers of each tuple of 1 to 16 fields.
macro_rules! for_tuples {
    ($macro:ident) => {
        for_tuples!($macro [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15);
    };
    ($macro:ident [$($done:tt)*] $type:ident $field:tt $($rest:tt)*) => {
        $macro!($($done)* $type $field);
        for_tuples!($macro [$($done)* $type $field] $($rest)*);
    };
    ($macro:ident [$($done:tt)*]) => {};
}
pub(crate) use for_tuples;
