//! Rust's operators on tiles, with a literal or a span on either side.
//!
//! On the left there is one literal type for each element type. Inference can then tell the result's type at once,
//! which a method call on it needs.

use std::{iter, ops};

use half::{bf16, f16};
use tilekiln_ir::{BinaryOp, UnaryOp};

use crate::number::{Bits, Float, Integer, Number, Operand};
use crate::span::Span;
use crate::tile::{Tile, zeros};

macro_rules! operator {
    ($op:ident, $trait:ident $method:ident, $assign:ident $assign_method:ident, $class:ident $(, $left:ty)*) => {
        impl<T: $class, R: Operand<T>> ops::$trait<R> for Tile<T> {
            type Output = Tile<T>;
            #[track_caller]
            fn $method(self, other: R) -> Tile<T> {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<T: $class, R: Operand<T>> ops::$trait<R> for &Tile<T> {
            type Output = Tile<T>;
            #[track_caller]
            fn $method(self, other: R) -> Tile<T> {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<T: $class, R: Operand<T>> ops::$assign<R> for Tile<T> {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                *self = self.binary(BinaryOp::$op, other);
            }
        }

        impl<R: Operand<i32>> ops::$trait<R> for Span {
            type Output = Tile<i32>;
            #[track_caller]
            fn $method(self, other: R) -> Tile<i32> {
                self.index().binary(BinaryOp::$op, other)
            }
        }

        impl ops::$trait<Span> for i32 {
            type Output = Tile<i32>;
            #[track_caller]
            fn $method(self, other: Span) -> Tile<i32> {
                Tile::from(self).binary(BinaryOp::$op, other)
            }
        }

        operator!(left $op, $trait $method, i8, u8, i16, u16, i32, u32, i64, u64 $(, $left)*);
    };
    (left $op:ident, $trait:ident $method:ident $(, $left:ty)*) => {$(
        impl ops::$trait<Tile<$left>> for $left {
            type Output = Tile<$left>;
            #[track_caller]
            fn $method(self, other: Tile<$left>) -> Tile<$left> {
                Tile::from(self).binary(BinaryOp::$op, other)
            }
        }
    )*};
    (arithmetic $op:ident $method:ident, $assign:ident $assign_method:ident) => {
        operator!($op, $op $method, $assign $assign_method, Number, f16, bf16, f64);

        impl<T: Float> ops::$op<Tile<T>> for f32 {
            type Output = Tile<T>;
            #[track_caller]
            fn $method(self, other: Tile<T>) -> Tile<T> {
                Operand::<T>::into_tile(self).binary(BinaryOp::$op, other)
            }
        }
    };
}

operator!(arithmetic Add add, AddAssign add_assign);
operator!(arithmetic Sub sub, SubAssign sub_assign);
operator!(arithmetic Mul mul, MulAssign mul_assign);
operator!(arithmetic Div div, DivAssign div_assign);
operator!(arithmetic Rem rem, RemAssign rem_assign);
operator!(And, BitAnd bitand, BitAndAssign bitand_assign, Bits, bool);
operator!(Or, BitOr bitor, BitOrAssign bitor_assign, Bits, bool);
operator!(Xor, BitXor bitxor, BitXorAssign bitxor_assign, Bits, bool);
operator!(Shl, Shl shl, ShlAssign shl_assign, Integer);
operator!(Shr, Shr shr, ShrAssign shr_assign, Integer);

impl<T: Number> ops::Neg for Tile<T> {
    type Output = Tile<T>;
    #[track_caller]
    fn neg(self) -> Tile<T> {
        self.unary(UnaryOp::Neg)
    }
}

impl<T: Bits> ops::Not for Tile<T> {
    type Output = Tile<T>;
    #[track_caller]
    fn not(self) -> Tile<T> {
        self.unary(UnaryOp::Not)
    }
}

/// Adds up an unrolled sequence of tiles, from the left.
impl<T: Number> iter::Sum for Tile<T> {
    #[track_caller]
    fn sum<I: Iterator<Item = Tile<T>>>(mut terms: I) -> Tile<T> {
        let Some(mut total) = terms.next() else { return zeros(()) };
        for term in terms {
            total += term;
        }
        total
    }
}
