//! The ends of ranges, which mix literals, dimensions, scalar tiles and the ends of spans.

use std::ops;

use tilekiln_ir::{Affine, Coord, DType, Op, Range, Size, SizeOp, Value};

use crate::dim::{Dim, IntoDim, apply_to_tiles};
use crate::number::Integer;
use crate::recorder::{Recorder, with};
use crate::span::Span;
use crate::tile::Tile;

/// One end of a range, such as `span.end()`. It can be shifted, scaled and clamped, but it is not a value: where a
/// span ends depends on the tile size.
///
/// ```
/// #[kernel]
/// pub fn prefix_sums(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
///     for i in grid(N) {
///         let mut total = zeros::<i32>(i);
///         for j in tiles(0..i.end()) {
///             total += select(j.index() <= i.index(), x.load(j), 0).sum(j);
///         }
///         y.store(i, total);
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [3], &[1, 2, 3])?;
/// let mut y = Tensor::zeros(&device, [3])?;
/// prefix_sums(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [1, 3, 6]);
/// ```
#[derive(Clone, Copy)]
pub struct Bound {
    /// The bound, unless it is exactly `size`.
    pub(crate) tile: Option<Tile<i64>>,
    /// The part of it that grows with the dimensions, which decides whether positions fit an i32.
    pub(crate) size: Option<Dim>,
}

/// What can end a range.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot end a range", note = "use an integer scalar or a dimension")]
pub trait IntoBound: Copy {
    #[track_caller]
    fn into_bound(self) -> Bound;
}

impl IntoBound for Bound {
    fn into_bound(self) -> Bound {
        self
    }
}

impl<D: IntoDim> IntoBound for D {
    fn into_bound(self) -> Bound {
        Bound { tile: None, size: Some(self.into_dim()) }
    }
}

impl<T: Integer> IntoBound for Tile<T> {
    fn into_bound(self) -> Bound {
        with(|recorder| {
            let value = recorder.value(self.handle);
            if !recorder.shape(value).is_empty() {
                recorder.refuse(
                    format!(
                        "a range ends at a scalar, but this tile has {}",
                        recorder.spell_axes(recorder.shape(value))
                    ),
                    "reduce it, loop with `each` to get single positions, or use a span's `start()` or `end()`",
                );
            }
        });
        Bound { tile: Some(self.cast()), size: None }
    }
}

impl IntoBound for Span {
    fn into_bound(self) -> Bound {
        self.index().into_bound()
    }
}

impl Bound {
    #[track_caller]
    pub(crate) fn apply(op: SizeOp, a: impl IntoBound, b: impl IntoBound) -> Bound {
        a.into_bound().combine(op, b.into_bound())
    }

    #[track_caller]
    fn combine(self, op: SizeOp, other: Bound) -> Bound {
        // A bound rounds where a dimension must divide evenly.
        let size_op = if op == SizeOp::Div { SizeOp::DivFloor } else { op };
        let size = match (self.size, other.size) {
            (Some(a), Some(b)) => Some(with(|recorder| recorder.apply(size_op, a, b))),
            (a, b) => a.or(b),
        };
        let computed = self.tile.is_some() || other.tile.is_some();
        let tile = if computed { Some(apply_to_tiles(op, self.to_tile(), other.to_tile())) } else { None };
        Bound { tile, size }
    }

    #[track_caller]
    fn to_tile(self) -> Tile<i64> {
        Tile::record(|recorder| recorder.bound_value(self))
    }

    /// The lesser of the two.
    #[track_caller]
    pub fn minimum(self, other: impl IntoBound) -> Bound {
        Bound::apply(SizeOp::Min, self, other)
    }

    /// The greater of the two.
    #[track_caller]
    pub fn maximum(self, other: impl IntoBound) -> Bound {
        Bound::apply(SizeOp::Max, self, other)
    }

    /// `self.maximum(low).minimum(high)`.
    #[track_caller]
    pub fn clamp(self, low: impl IntoBound, high: impl IntoBound) -> Bound {
        self.maximum(low).minimum(high)
    }

    /// The quotient, rounded down.
    #[track_caller]
    pub fn div_floor(self, divisor: impl IntoBound) -> Bound {
        Bound::apply(SizeOp::DivFloor, self, divisor)
    }

    /// The quotient, rounded up.
    #[track_caller]
    pub fn div_ceil(self, divisor: impl IntoBound) -> Bound {
        Bound::apply(SizeOp::DivCeil, self, divisor)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<R: IntoBound> ops::$op<R> for Bound {
            type Output = Bound;
            #[track_caller]
            fn $method(self, other: R) -> Bound {
                Bound::apply(SizeOp::$op, self, other)
            }
        }
        operators!(left $op $method, i32, Tile<i32>);
    )*};
    (left $op:ident $method:ident, $($left:ty),*) => {$(
        impl ops::$op<Bound> for $left {
            type Output = Bound;
            #[track_caller]
            fn $method(self, other: Bound) -> Bound {
                Bound::apply(SizeOp::$op, self, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

/// `a..b`, where an end is not a Rust integer.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub(crate) start: Bound,
    pub(crate) end: Bound,
}

/// What `grid`, `tiles`, `each` and `whole` run over: a dimension, a count or a range.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a dimension nor a range")]
pub trait Extent {
    #[track_caller]
    fn interval(self) -> Interval;
}

impl Extent for Interval {
    fn interval(self) -> Interval {
        self
    }
}

impl<B: IntoBound> Extent for B {
    fn interval(self) -> Interval {
        Interval { start: 0.into_bound(), end: self.into_bound() }
    }
}

impl<B: IntoBound> Extent for ops::Range<B> {
    fn interval(self) -> Interval {
        Interval { start: self.start.into_bound(), end: self.end.into_bound() }
    }
}

impl<B: IntoBound> Extent for ops::RangeInclusive<B> {
    fn interval(self) -> Interval {
        Interval { start: self.start().into_bound(), end: self.end().into_bound() + 1 }
    }
}

impl Recorder {
    pub fn bound_value(&mut self, bound: Bound) -> Value {
        match (bound.tile, bound.size) {
            (Some(tile), _) => self.value(tile.handle),
            (None, size) => self.size_value(size.map_or(0.into(), |size| self.size(size)), DType::I64),
        }
    }

    /// The bound, if a launch can compute it.
    fn bound_size(&self, bound: Bound) -> Option<Size> {
        let Some(tile) = bound.tile else { return bound.size.map(|size| self.size(size)) };
        match self.kernel.values[self.value(tile.handle)].op {
            Op::Cast(value) => Affine::of(&self.kernel, Coord::Value(value)).as_size().cloned(),
            _ => None,
        }
    }

    /// The range of an axis, and the sizes that must fit an i32 for its positions to fit.
    pub fn range(&mut self, interval: Interval) -> (Range, Vec<Size>) {
        let Interval { start, end } = interval;
        match (self.bound_size(start), self.bound_size(end)) {
            (Some(start), Some(end)) => (Range::Sizes(start.clone(), end.clone()), vec![start, end]),
            _ => {
                let extremes = [start, end].iter().filter_map(|bound| Some(self.size(bound.size?))).collect();
                (Range::Values(self.bound_value(start), self.bound_value(end)), extremes)
            }
        }
    }
}
