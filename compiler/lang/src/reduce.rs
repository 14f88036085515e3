//! The operations that work along axes: reductions, scans, `dot` and gathers.

use tilekiln_ir::{Axes, Axis, AxisKind, BinaryOp, DType, Element, Op, Value};

use crate::number::{Float, Number};
use crate::recorder::{Handle, Recorder, with};
use crate::span::{AxisList, IntoSpan, Span};
use crate::tensor::Positions;
use crate::tile::{Tile, select};

/// The element types of two tiles that [`dot`] can multiply. As a pair, one type can be inferred from the other.
#[diagnostic::on_unimplemented(
    message = "`dot` cannot multiply the pair of types `{Self}`",
    note = "`cast` both tiles to one float type, or to 8-bit integers"
)]
pub trait Factors {
    type Sum: Number;
}

impl<T: Float> Factors for (T, T) {
    type Sum = f32;
}

macro_rules! factors {
    ($($pair:ty => $sum:ty),*) => { $(impl Factors for $pair { type Sum = $sum; })* };
}
factors!((f64, f64) => f64, (i8, i8) => i32, (i8, u8) => i32, (u8, i8) => i32, (u8, u8) => i32);

/// The sum of `a * b` over `axes`: f32 from a `Float`, f64 from f64, and i32 from 8-bit integers.
///
/// Other axes that the tiles share are batch axes.
///
/// ```
/// #[kernel]
/// pub fn gram(x: &Tensor<i8, M, K>, y: &mut Tensor<i32, M, M>) {
///     for (i, j) in grid((M, M)) {
///         y.store((i, j), dot(x.load((i, K)), x.load((j, K)), K));
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2, 2], &[1, 2, 3, 100])?;
/// let mut y = Tensor::zeros(&device, [2, 2])?;
/// gram(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [5, 203, 203, 10009]);
/// ```
#[track_caller]
pub fn dot<A: Element, B: Element>(a: Tile<A>, b: Tile<B>, axes: impl AxisList) -> Tile<<(A, B) as Factors>::Sum>
where
    (A, B): Factors,
{
    Tile::new(contract(<(A, B) as Factors>::Sum::DTYPE, a.handle, b.handle, &axes.spans(), false))
}

/// [`dot`], with leave to cut both operands to 10 fraction bits, as tensor cores need. A device may ignore it.
#[track_caller]
pub fn dot_tf32(a: Tile<f32>, b: Tile<f32>, axes: impl AxisList) -> Tile<f32> {
    Tile::new(contract(DType::F32, a.handle, b.handle, &axes.spans(), true))
}

#[track_caller]
fn contract(dtype: DType, a: Handle, b: Handle, spans: &[Span], tf32: bool) -> Handle {
    with(|recorder| {
        let (lhs, rhs) = (recorder.value(a), recorder.value(b));
        recorder.axes_of(lhs, spans, "dot", "its first operand");
        let axes = recorder.axes_of(rhs, spans, "dot", "its second operand");
        let value = if axes.is_empty() {
            let (lhs, rhs) = (recorder.cast(lhs, dtype), recorder.cast(rhs, dtype));
            recorder.emit(dtype, Op::Binary(BinaryOp::Mul, lhs, rhs))
        } else {
            recorder.emit(dtype, Op::Dot { lhs, rhs, axes, acc: None, tf32 })
        };
        recorder.tile(value)
    })
}

#[track_caller]
fn reduce(name: &str, op: BinaryOp, tile: Handle, spans: &[Span]) -> Handle {
    with(|recorder| {
        let value = recorder.value(tile);
        let axes = recorder.axes_of(value, spans, name, "the tile");
        if axes.is_empty() {
            return tile;
        }
        let value = recorder.emit(recorder.dtype(value), Op::Reduce { op, value, axes });
        recorder.tile(value)
    })
}

impl Recorder {
    /// The axes that `operation` names, which `value` must have.
    pub fn axes_of(&self, value: Value, spans: &[Span], operation: &str, operand: &str) -> Axes {
        let mut axes = Axes::new();
        for span in spans {
            let axis = self.axis(span.0);
            let name = &self.kernel.axes[axis].name;
            if !self.shape(value).contains(&axis) {
                let help = if self.kernel.axes[axis].kind == AxisKind::Each {
                    "`each` yields one position at a time; use `tiles` or `whole` for an axis"
                } else if self.shape(value).iter().any(|&other| self.kernel.axes[other].name == *name) {
                    "each `whole` makes a new axis; index with the same variable that you name here"
                } else {
                    "a tile has the axes that it was indexed with; name one of those"
                };
                let shape = self.spell_axes(self.shape(value));
                self.refuse(format!("`{operation}` runs over `{name}`, but {operand} has {shape}"), help);
            }
            if !axes.insert(axis) {
                self.refuse(format!("`{operation}` names `{name}` twice"), "name each axis once");
            }
        }
        axes
    }

    pub fn whole_axis_of(&self, value: Value, span: Span, operation: &str) -> Axis {
        self.axes_of(value, &[span], operation, "the tile");
        let axis = self.axis(span.0);
        if self.kernel.axes[axis].kind != AxisKind::Whole {
            self.refuse(
                format!("`{operation}` needs a whole axis, but `{}` is cut into spans", self.kernel.axes[axis].name),
                "index the tile with a dimension or a `whole(..)`",
            );
        }
        axis
    }
}

impl<T: Element> Tile<T> {
    /// The elements at `index` along a whole axis, which the index's axes replace. Out of range gives zero.
    ///
    /// ```
    /// #[kernel]
    /// pub fn largest_magnitude(x: &Tensor<i32, R, C>, y: &mut Tensor<i32, R>) {
    ///     for r in grid(R) {
    ///         let row = x.load((r, C));
    ///         y.store(r, row.at(C, row.abs().argmax(C)));
    ///     }
    /// }
    ///
    /// // On the host:
    /// let x = Tensor::from_slice(&device, [2, 2], &[1, -5, 4, 3])?;
    /// let mut y = Tensor::zeros(&device, [2])?;
    /// largest_magnitude(&x, &mut y)?;
    /// assert_eq!(y.to_vec()?, [-5, 4]);
    /// ```
    #[track_caller]
    pub fn at(self, axis: impl IntoSpan, index: impl Positions) -> Tile<T> {
        let (span, index) = (axis.into_span(), index.positions());
        Tile::record(|recorder| {
            let value = recorder.value(self.handle);
            let axis = recorder.whole_axis_of(value, span, "at");
            recorder.emit(T::DTYPE, Op::Gather { value, axis, index: recorder.value(index) })
        })
    }
}

impl<T: Number> Tile<T> {
    /// The sum over an axis or a tuple of axes, in any order.
    #[track_caller]
    pub fn sum(self, axes: impl AxisList) -> Tile<T::Sum> {
        Tile::new(reduce("sum", BinaryOp::Add, self.cast::<T::Sum>().handle, &axes.spans()))
    }

    /// The product over an axis or a tuple of axes, in any order.
    #[track_caller]
    pub fn prod(self, axes: impl AxisList) -> Tile<T::Sum> {
        Tile::new(reduce("prod", BinaryOp::Mul, self.cast::<T::Sum>().handle, &axes.spans()))
    }

    /// The greatest element along an axis or a tuple of axes, or NaN if there is one.
    #[track_caller]
    pub fn max(self, axes: impl AxisList) -> Tile<T> {
        Tile::new(reduce("max", BinaryOp::Max, self.handle, &axes.spans()))
    }

    /// The least element along an axis or a tuple of axes, or NaN if there is one.
    #[track_caller]
    pub fn min(self, axes: impl AxisList) -> Tile<T> {
        Tile::new(reduce("min", BinaryOp::Min, self.handle, &axes.spans()))
    }

    /// The position of the first NaN, else of the first greatest element; -1 if the axis is empty.
    #[track_caller]
    pub fn argmax(self, axis: impl IntoSpan) -> Tile<i32> {
        self.first_extreme("argmax", BinaryOp::Max, axis.into_span())
    }

    /// The position of the first NaN, else of the first least element; -1 if the axis is empty.
    #[track_caller]
    pub fn argmin(self, axis: impl IntoSpan) -> Tile<i32> {
        self.first_extreme("argmin", BinaryOp::Min, axis.into_span())
    }

    #[track_caller]
    fn first_extreme(self, name: &str, op: BinaryOp, span: Span) -> Tile<i32> {
        let mut found = self.eq(Tile::<T>::new(reduce(name, op, self.handle, &[span])));
        if T::DTYPE.is_float() {
            // A NaN makes the extreme NaN, which equals nothing, so only the NaNs are then found.
            found |= self.nan_lanes();
        }
        let first = select::<i32>(found, span.index(), i32::MAX).min(span);
        select(first.eq(i32::MAX), -1, first)
    }

    /// The running sum along a whole axis, which includes each position's own element.
    #[track_caller]
    pub fn cumsum(self, axis: impl IntoSpan) -> Tile<T::Sum> {
        self.cast::<T::Sum>().prefixes("cumsum", BinaryOp::Add, axis.into_span())
    }

    /// The running product along a whole axis, which includes each position's own element.
    #[track_caller]
    pub fn cumprod(self, axis: impl IntoSpan) -> Tile<T::Sum> {
        self.cast::<T::Sum>().prefixes("cumprod", BinaryOp::Mul, axis.into_span())
    }

    #[track_caller]
    fn prefixes(self, name: &str, op: BinaryOp, span: Span) -> Tile<T> {
        Tile::record(|recorder| {
            let value = recorder.value(self.handle);
            let axis = recorder.whole_axis_of(value, span, name);
            recorder.emit(T::DTYPE, Op::Scan { op, value, axis })
        })
    }
}

impl Tile<bool> {
    /// Whether some element along an axis or a tuple of axes is true.
    #[track_caller]
    pub fn any(self, axes: impl AxisList) -> Tile<bool> {
        Tile::new(reduce("any", BinaryOp::Or, self.handle, &axes.spans()))
    }

    /// Whether every element along an axis or a tuple of axes is true.
    #[track_caller]
    pub fn all(self, axes: impl AxisList) -> Tile<bool> {
        Tile::new(reduce("all", BinaryOp::And, self.handle, &axes.spans()))
    }
}
