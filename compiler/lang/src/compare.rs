//! Comparisons and ranges, which Rust does not let a library overload.
//!
//! The macros turn `a < b` into `(&&&Operands(&a, &b)).__stage().order(Lt)`. Method lookup peels one `&` at a time, so
//! it finds [`StagedLeft`] if `a` belongs to the language, else [`StagedRight`] if `b` does, else plain Rust.

use std::ops;

use tilekiln_ir::{CompareOp, Element};

use crate::bound::{Bound, Interval, IntoBound};
use crate::dim::{Dim, DimValue};
use crate::number::Operand;
use crate::span::Span;
use crate::tile::Tile;

/// The two sides of a comparison or a range.
pub struct Operands<'a, A: ?Sized, B: ?Sized>(pub &'a A, pub &'a B);

/// A type whose value is not known while the kernel is captured.
pub trait Staged: Copy {}
impl<T: Copy> Staged for Tile<T> {}
impl Staged for Dim {}
impl Staged for Span {}
impl Staged for Bound {}

/// A comparison that gives a tile.
#[diagnostic::on_unimplemented(
    message = "cannot compare `{Self}` with `{B}`",
    note = "`start()` and `end()` only delimit ranges; compare `index()` instead"
)]
pub trait Compare<B>: Copy {
    #[track_caller]
    fn compare_with(self, op: CompareOp, other: B) -> Tile<bool>;
}

impl<T: Element, B: Operand<T>> Compare<B> for Tile<T> {
    fn compare_with(self, op: CompareOp, other: B) -> Tile<bool> {
        self.compare(op, other)
    }
}

impl<B: Operand<i32>> Compare<B> for Span {
    fn compare_with(self, op: CompareOp, other: B) -> Tile<bool> {
        self.index().compare(op, other)
    }
}

impl<B: DimValue> Compare<B> for Dim {
    fn compare_with(self, op: CompareOp, other: B) -> Tile<bool> {
        other.compare(self, op)
    }
}

/// Operands of which the first is [`Staged`]. The flag says that the user wrote them the other way round.
pub struct Mixed<A, B>(A, B, bool);

/// Operands that are plain Rust.
pub struct Plain<'a, A: ?Sized, B: ?Sized>(&'a A, &'a B);

/// The first choice: the left operand belongs to the language.
pub trait StagedLeft<'a, A, B> {
    /// The operands, as that choice treats them.
    fn __stage(&self) -> Mixed<A, &'a B>;
}

impl<'a, A: Staged, B> StagedLeft<'a, A, B> for &&Operands<'a, A, B> {
    fn __stage(&self) -> Mixed<A, &'a B> {
        Mixed(*self.0, self.1, false)
    }
}

/// The second choice: the right operand belongs to the language.
pub trait StagedRight<'a, A, B> {
    /// The operands, as that choice treats them.
    fn __stage(&self) -> Mixed<B, &'a A>;
}

impl<'a, A, B: Staged> StagedRight<'a, A, B> for &Operands<'a, A, B> {
    fn __stage(&self) -> Mixed<B, &'a A> {
        Mixed(*self.1, self.0, true)
    }
}

/// The last choice: plain Rust.
pub trait Unstaged<'a, A: ?Sized, B: ?Sized> {
    /// The operands, as that choice treats them.
    fn __stage(&self) -> Plain<'a, A, B>;
}

impl<'a, A: ?Sized, B: ?Sized> Unstaged<'a, A, B> for Operands<'a, A, B> {
    fn __stage(&self) -> Plain<'a, A, B> {
        Plain(self.0, self.1)
    }
}

impl<A, B> Mixed<A, &B> {
    #[track_caller]
    pub fn equal(self, op: CompareOp) -> Tile<bool>
    where
        A: Compare<B>,
        B: Copy,
    {
        self.order(op)
    }

    #[track_caller]
    pub fn order(self, op: CompareOp) -> Tile<bool>
    where
        A: Compare<B>,
        B: Copy,
    {
        let op = match (op, self.2) {
            (CompareOp::Lt, true) => CompareOp::Gt,
            (CompareOp::Le, true) => CompareOp::Ge,
            (CompareOp::Gt, true) => CompareOp::Lt,
            (CompareOp::Ge, true) => CompareOp::Le,
            _ => op,
        };
        self.0.compare_with(op, *self.1)
    }

    #[track_caller]
    pub fn range(self) -> Interval
    where
        A: IntoBound,
        B: IntoBound,
    {
        let (a, b) = (self.0.into_bound(), self.1.into_bound());
        if self.2 { Interval { start: b, end: a } } else { Interval { start: a, end: b } }
    }

    #[track_caller]
    pub fn range_inclusive(self) -> Interval
    where
        A: IntoBound,
        B: IntoBound,
    {
        let Interval { start, end } = self.range();
        Interval { start, end: end + 1 }
    }
}

impl<A: ?Sized, B: ?Sized> Plain<'_, A, B> {
    pub fn equal(self, op: CompareOp) -> bool
    where
        A: PartialEq<B>,
    {
        (self.0 == self.1) == (op == CompareOp::Eq)
    }

    pub fn order(self, op: CompareOp) -> bool
    where
        A: PartialOrd<B>,
    {
        op.holds(self.0, self.1)
    }
}

impl<A: Clone> Plain<'_, A, A> {
    pub fn range(self) -> ops::Range<A> {
        self.0.clone()..self.1.clone()
    }

    pub fn range_inclusive(self) -> ops::RangeInclusive<A> {
        self.0.clone()..=self.1.clone()
    }
}
