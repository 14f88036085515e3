//! Dimensions: sizes that a launch knows, each of which is also a whole axis.
//!
//! Dimensions are interned by how they are spelled over one call's names. So `D / 2` is the same axis wherever a
//! kernel writes it, while two names for equal sizes, or one name in two calls, are different axes.

use std::ops;

use tilekiln_ir::{Axis, AxisKind, BinaryOp, CompareOp, Const, DType, Element, Op, Range, Rule, Size, SizeOp, Value};

use crate::bound::Bound;
use crate::number::{Operand, Whole};
use crate::recorder::{AxisFacts, Handle, OUTSIDE, Recorder, with};
use crate::span::{IntoSpan, Span};
use crate::tile::Tile;

const MAX_DIMENSION: i128 = 1 << 40;

/// A size that is known at launch: a name from a kernel's signature, a literal, or arithmetic on those.
///
/// As an index it is one whole axis, and as a tile's operand it is its [`size`](Dim::size).
///
/// ```
/// #[kernel]
/// pub fn evens_reversed(x: &Tensor<i32, N>, y: &mut Tensor<i32, { N / 2 }>) {
///     for i in grid(N / 2) {
///         y.store(i, x.load(N.size() - 2 - 2 * i.index()));
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [4], &[1, 2, 3, 4])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// evens_reversed(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [3, 1]);
/// ```
#[derive(Clone, Copy)]
pub struct Dim(pub(crate) Handle);

/// What the recorder keeps of a dimension.
pub struct DimData {
    pub size: Size,
    name: String,
    axis: Option<Axis>,
}

/// How an unnamed dimension is spelled.
#[derive(PartialEq, Eq, Hash)]
pub enum DimKey {
    Literal(i64),
    Apply(SizeOp, usize, usize),
}

/// A dimension or a Rust integer.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a dimension")]
pub trait IntoDim: Copy {
    #[track_caller]
    fn into_dim(self) -> Dim;
}

impl IntoDim for Dim {
    fn into_dim(self) -> Dim {
        self
    }
}

impl<N: Whole> IntoDim for N {
    fn into_dim(self) -> Dim {
        literal(self.widen())
    }
}

#[track_caller]
fn literal(value: i128) -> Dim {
    with(|recorder| {
        if value.abs() > MAX_DIMENSION {
            recorder.refuse(format!("{value} is too large for a dimension"), "a dimension is at most 2^40");
        }
        recorder.intern(DimKey::Literal(value as i64), &value.to_string(), (value as i64).into())
    })
}

impl From<usize> for Dim {
    #[track_caller]
    fn from(size: usize) -> Dim {
        size.into_dim()
    }
}

impl Recorder {
    /// A dimension that is no other's axis.
    pub fn add_dim(&mut self, name: &str, size: Size) -> Dim {
        self.dims.push(DimData { size, name: name.into(), axis: None });
        Dim(self.handle(self.dims.len() - 1))
    }

    fn intern(&mut self, key: DimKey, name: &str, size: Size) -> Dim {
        if let Some(&dim) = self.interned.get(&key) {
            return dim;
        }
        let dim = self.add_dim(name, size);
        self.interned.insert(key, dim);
        dim
    }

    pub fn size(&self, dim: Dim) -> Size {
        self.dims[self.index(dim.0)].size.clone()
    }

    pub fn dim_name(&self, dim: Dim) -> &str {
        &self.dims[self.index(dim.0)].name
    }

    /// The whole axis that a bare dimension stands for.
    pub fn dim_axis(&mut self, dim: Dim) -> Axis {
        let index = self.index(dim.0);
        if let Some(axis) = self.dims[index].axis {
            return axis;
        }
        let (name, size) = (self.dims[index].name.clone(), self.size(dim));
        let facts = AxisFacts { scope: OUTSIDE, extremes: vec![size.clone()] };
        let axis = self.add_axis(&name, AxisKind::Whole, Range::upto(size), facts);
        self.dims[index].axis = Some(axis);
        axis
    }

    /// A size as a scalar.
    pub fn size_value(&mut self, size: Size, dtype: DType) -> Value {
        match size.as_const() {
            Some(value) => self.constant(Const::int(dtype, value.into())),
            None => self.emit(dtype, Op::Size(size)),
        }
    }

    pub fn apply(&mut self, op: SizeOp, a: Dim, b: Dim) -> Dim {
        let (left, right) = (self.size(a), self.size(b));
        let operands = Size::Apply(op, Box::new([0, 1].map(|number| Size::Dim(tilekiln_ir::Dim::from_u32(number)))));
        let names = [a, b].map(|dim| match self.dim_name(dim) {
            name if name.contains(' ') => format!("({name})"),
            name => name.to_owned(),
        });
        let name = operands.spell(&|dim| &names[dim.as_u32() as usize]);
        let divides = matches!(op, SizeOp::Div | SizeOp::DivFloor | SizeOp::DivCeil);
        match (left.as_const(), right.as_const()) {
            (_, Some(divisor)) if divides && divisor <= 0 => {
                self.refuse(format!("`{name}` divides by {divisor}"), "a dimension's divisor must be positive")
            }
            (Some(left), Some(right)) if op == SizeOp::Div && left % right != 0 => self.refuse(
                format!("`{name}` is {left} / {right}, which leaves a remainder"),
                "use `div_floor` or `div_ceil` to round",
            ),
            (Some(left), Some(right))
                if op.eval(left, right).is_none_or(|size| i128::from(size).abs() > MAX_DIMENSION) =>
            {
                self.refuse(format!("`{name}` is too large for a dimension"), "a dimension is at most 2^40")
            }
            _ => {}
        }
        let size = Size::apply(op, left, right.clone());
        if op == SizeOp::Div || divides && right.as_const().is_none() {
            self.require(size.clone(), Rule::Defined, &format!("`{name}`"));
        }
        let (a, b) = (self.index(a.0), self.index(b.0));
        let commutes = matches!(op, SizeOp::Add | SizeOp::Mul | SizeOp::Min | SizeOp::Max);
        self.intern(if commutes { DimKey::Apply(op, a.min(b), a.max(b)) } else { DimKey::Apply(op, a, b) }, &name, size)
    }
}

impl Dim {
    /// The size as an i32 scalar. The launch fails if it does not fit.
    #[track_caller]
    pub fn size(self) -> Tile<i32> {
        Tile::record(|recorder| {
            let what = format!("`{}` as an i32", recorder.dim_name(self));
            recorder.require(recorder.size(self), Rule::FitsI32, &what);
            recorder.size_value(recorder.size(self), DType::I32)
        })
    }

    /// The positions along its whole axis.
    #[track_caller]
    pub fn index(self) -> Tile<i32> {
        self.into_span().index()
    }

    /// The size, if it is a literal, is listed, or is derived from those. A Rust loop can unroll over it.
    #[track_caller]
    pub fn as_static(self) -> Option<usize> {
        with(|recorder| recorder.size(self).as_const()).and_then(|size| size.try_into().ok())
    }

    /// The quotient, rounded down.
    #[track_caller]
    pub fn div_floor<R: DimOperand>(self, divisor: R) -> R::Output {
        divisor.apply(self, SizeOp::DivFloor)
    }

    /// The quotient, rounded up.
    #[track_caller]
    pub fn div_ceil<R: DimOperand>(self, divisor: R) -> R::Output {
        divisor.apply(self, SizeOp::DivCeil)
    }

    /// The lesser of the two.
    #[track_caller]
    pub fn minimum<R: DimOperand>(self, other: R) -> R::Output {
        other.apply(self, SizeOp::Min)
    }

    /// The greater of the two.
    #[track_caller]
    pub fn maximum<R: DimOperand>(self, other: R) -> R::Output {
        other.apply(self, SizeOp::Max)
    }
}

/// What can stand to the right of a dimension. The result is a dimension only if this is one too.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operand for a dimension",
    note = "`size()` gives the dimension as a `Tile<i32>`, which you can `cast`"
)]
pub trait DimOperand: Copy {
    type Output;
    #[track_caller]
    fn apply(self, left: Dim, op: SizeOp) -> Self::Output;
}

/// A [`DimOperand`] that is a value, so that it also compares and leaves remainders.
pub trait DimValue: DimOperand {
    #[track_caller]
    fn compare(self, left: Dim, op: CompareOp) -> Tile<bool>;
    #[track_caller]
    fn remainder(self, left: Dim) -> Self::Output;
}

impl<D: IntoDim> DimOperand for D {
    type Output = Dim;
    fn apply(self, left: Dim, op: SizeOp) -> Dim {
        let right = self.into_dim();
        with(|recorder| recorder.apply(op, left, right))
    }
}

impl<D: IntoDim> DimValue for D {
    fn compare(self, left: Dim, op: CompareOp) -> Tile<bool> {
        // The sign of the difference fits an i32 whatever the sizes, so no target needs 64 bits for this.
        let sign = (left - self).maximum(-1).minimum(1);
        Tile::<i32>::record(|recorder| recorder.size_value(recorder.size(sign), i32::DTYPE)).compare(op, 0)
    }

    fn remainder(self, left: Dim) -> Dim {
        left - left.div_floor(self) * self
    }
}

macro_rules! scalar_operand {
    ($($type:ty),*) => {$(
        impl DimOperand for $type {
            type Output = Tile<i32>;
            fn apply(self, left: Dim, op: SizeOp) -> Tile<i32> {
                apply_to_tiles(op, left.size(), self.into_tile())
            }
        }

        impl DimValue for $type {
            fn compare(self, left: Dim, op: CompareOp) -> Tile<bool> {
                left.size().compare(op, self)
            }

            fn remainder(self, left: Dim) -> Tile<i32> {
                left.size() % self
            }
        }
    )*};
}
scalar_operand!(Tile<i32>, Span);

impl DimOperand for Bound {
    type Output = Bound;
    fn apply(self, left: Dim, op: SizeOp) -> Bound {
        Bound::apply(op, left, self)
    }
}

/// An operation on sizes, done on integer tiles. [`SizeOp::Div`] truncates here.
#[track_caller]
pub fn apply_to_tiles<T: crate::number::Integer>(op: SizeOp, a: Tile<T>, b: Tile<T>) -> Tile<T> {
    let op = match op {
        SizeOp::Add => BinaryOp::Add,
        SizeOp::Sub => BinaryOp::Sub,
        SizeOp::Mul => BinaryOp::Mul,
        SizeOp::Div => BinaryOp::Div,
        SizeOp::Min => BinaryOp::Min,
        SizeOp::Max => BinaryOp::Max,
        SizeOp::DivFloor => return a.div_floor(b),
        SizeOp::DivCeil => return a.div_ceil(b),
    };
    a.binary(op, b)
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<R: DimOperand> ops::$op<R> for Dim {
            type Output = R::Output;
            #[track_caller]
            fn $method(self, other: R) -> R::Output {
                other.apply(self, SizeOp::$op)
            }
        }

        impl ops::$op<Dim> for i32 {
            type Output = Dim;
            #[track_caller]
            fn $method(self, other: Dim) -> Dim {
                other.apply(self.into_dim(), SizeOp::$op)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<R: DimValue> ops::Rem<R> for Dim {
    type Output = R::Output;
    #[track_caller]
    fn rem(self, other: R) -> R::Output {
        other.remainder(self)
    }
}
