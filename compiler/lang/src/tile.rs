//! Tiles, and the functions of their elements.

use std::marker::PhantomData;

use tilekiln_ir::{BinaryOp, CompareOp, Const, DType, Element, Op, UnaryOp, Value};

use crate::number::{Fill, Integer, Number, Operand, Real};
use crate::recorder::{Handle, Recorder, with};
use crate::span::AxisList;

/// A block of elements whose axes have names. One with no axes is a scalar.
///
/// Operands broadcast by the names of their axes, so there is nothing to reshape or transpose.
///
/// ```
/// #[kernel]
/// pub fn outer(x: &Tensor<i32, N>, y: &mut Tensor<f32, N, N>) {
///     for (i, j) in grid((N, N)) {
///         let product = x.load(i) * x.load(j); // has the axes `i` and `j`
///         y.store((i, j), product.cast::<f32>().maximum(0.0).sqrt());
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2], &[2, -3])?;
/// let mut y = Tensor::zeros(&device, [2, 2])?;
/// outer(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [2.0, 0.0, 0.0, 3.0]);
/// ```
#[derive(Clone, Copy)]
#[must_use = "an operation on tiles changes nothing"]
pub struct Tile<T> {
    pub(crate) handle: Handle,
    element: PhantomData<T>,
}

/// Zeros along `axes`: an axis, a tuple of them, or `()`.
///
/// See [`tiles`](crate::kernel::tiles) for an example.
#[track_caller]
pub fn zeros<T: Element>(axes: impl AxisList) -> Tile<T> {
    full::<T>(axes, Tile::<T>::constant(Const::zero(T::DTYPE)))
}

/// `value` repeated along `axes`: an axis, a tuple of them, or `()`.
///
/// ```
/// #[kernel]
/// pub fn powers(x: &Tensor<i32, N>, y: &mut Tensor<i32, N>) {
///     for n in grid(N) {
///         let mut power = full(n, 1);
///         for _ in each(3) {
///             power *= x.load(n);
///         }
///         y.store(n, power);
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2], &[2, 3])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// powers(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [8, 27]);
/// ```
#[track_caller]
pub fn full<T: Element>(axes: impl AxisList, value: impl Fill<T>) -> Tile<T> {
    let (spans, value) = (axes.spans(), value.into_fill().handle);
    Tile::record(|recorder| {
        let axes = recorder.lanes(&spans);
        recorder.broadcast(recorder.value(value), &axes)
    })
}

/// `yes` where `condition` holds, else `no`. Both are evaluated.
///
/// ```
/// #[kernel]
/// pub fn leaky(x: &Tensor<f32, N>, slope: f32, y: &mut Tensor<f32, N>) {
///     for n in grid(N) {
///         let value = x.load(n);
///         y.store(n, select(value > 0.0, value, value * slope));
///     }
/// }
///
/// // On the host:
/// let x = Tensor::from_slice(&device, [2], &[-4.0, 3.0])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// leaky(&x, 0.5, &mut y)?;
/// assert_eq!(y.to_vec()?, [-2.0, 3.0]);
/// ```
#[track_caller]
pub fn select<T: Element>(condition: impl Operand<bool>, yes: impl Operand<T>, no: impl Operand<T>) -> Tile<T> {
    let operands = [condition.into_tile().handle, yes.into_tile().handle, no.into_tile().handle];
    Tile::new(apply(T::DTYPE, &operands, &|values| Op::Select(values[0], values[1], values[2])))
}

/// Emits one operation. It is not generic, so that build.rs has little to compile.
#[track_caller]
fn apply(dtype: DType, operands: &[Handle], op: &dyn Fn(&[Value]) -> Op) -> Handle {
    with(|recorder| {
        let values: Vec<Value> = operands.iter().map(|&operand| recorder.value(operand)).collect();
        let op = op(&values);
        let op = fold(recorder, &op).map_or(op, Op::Const);
        let value = recorder.emit(dtype, op);
        recorder.tile(value)
    })
}

/// Decides conditions on static sizes, so that an `if` on a listed dimension captures one arm.
fn fold(recorder: &Recorder, op: &Op) -> Option<Const> {
    let integer = |value: Value| match recorder.kernel.values[value].op {
        Op::Const(constant) if !constant.dtype.is_real() => Some(constant.to_int()),
        _ => None,
    };
    let holds = match *op {
        Op::Unary(UnaryOp::Not, a) if recorder.dtype(a) == DType::Bool => integer(a)? == 0,
        Op::Compare(op, a, b) => op.holds(&integer(a)?, &integer(b)?),
        _ => return None,
    };
    Some(holds.to_const())
}

#[track_caller]
fn constant(constant: Const) -> Handle {
    apply(constant.dtype, &[], &|_| Op::Const(constant))
}

#[track_caller]
fn unary(dtype: DType, op: UnaryOp, a: Handle) -> Handle {
    apply(dtype, &[a], &|values| Op::Unary(op, values[0]))
}

#[track_caller]
fn binary(dtype: DType, op: BinaryOp, a: Handle, b: Handle) -> Handle {
    apply(dtype, &[a, b], &|values| Op::Binary(op, values[0], values[1]))
}

#[track_caller]
fn compare(op: CompareOp, a: Handle, b: Handle) -> Handle {
    apply(DType::Bool, &[a, b], &|values| Op::Compare(op, values[0], values[1]))
}

impl<T: Element> From<T> for Tile<T> {
    #[track_caller]
    fn from(value: T) -> Tile<T> {
        Tile::constant(value.to_const())
    }
}

macro_rules! comparisons {
    ($($method:ident $op:ident $sign:literal)*) => {$(
        #[doc = concat!("`self ", $sign, " other`, for code that no attribute rewrites.")]
        #[track_caller]
        pub fn $method(self, other: impl Operand<T>) -> Tile<bool> {
            self.compare(CompareOp::$op, other)
        }
    )*};
}

impl<T: Element> Tile<T> {
    pub(crate) fn new(handle: Handle) -> Tile<T> {
        Tile { handle, element: PhantomData }
    }

    #[track_caller]
    pub(crate) fn record(act: impl FnOnce(&mut Recorder) -> Value) -> Tile<T> {
        Tile::new(with(|recorder| {
            let value = act(recorder);
            recorder.tile(value)
        }))
    }

    #[track_caller]
    pub(crate) fn constant(value: Const) -> Tile<T> {
        Tile::new(constant(value))
    }

    #[track_caller]
    pub(crate) fn unary(self, op: UnaryOp) -> Tile<T> {
        Tile::new(unary(T::DTYPE, op, self.handle))
    }

    #[track_caller]
    pub(crate) fn binary(self, op: BinaryOp, other: impl Operand<T>) -> Tile<T> {
        Tile::new(binary(T::DTYPE, op, self.handle, other.into_tile().handle))
    }

    #[track_caller]
    pub(crate) fn compare(self, op: CompareOp, other: impl Operand<T>) -> Tile<bool> {
        Tile::new(compare(op, self.handle, other.into_tile().handle))
    }

    /// `is_nan`, for code that knows only at capture that `T` is a float.
    #[track_caller]
    pub(crate) fn nan_lanes(self) -> Tile<bool> {
        Tile::new(unary(DType::Bool, UnaryOp::IsNan, self.handle))
    }

    /// Converts each element as Rust's `as` would. A `bool` result is `!= 0`.
    #[track_caller]
    pub fn cast<U: Element>(self) -> Tile<U> {
        Tile::record(|recorder| recorder.cast(recorder.value(self.handle), U::DTYPE))
    }

    /// The same bits as another type of the same width. Neither is `bool`.
    #[track_caller]
    pub fn bitcast<U: Element>(self) -> Tile<U> {
        let (from, to) = (T::DTYPE, U::DTYPE);
        Tile::record(|recorder| {
            if from != to && [from, to].contains(&DType::Bool) {
                recorder
                    .refuse("a bool has no bits to `bitcast`", "`cast` turns it into 0 or 1, and a number into `!= 0`");
            } else if from.bits() != to.bits() {
                let message =
                    format!("`bitcast` keeps the width, but {from} has {} bits and {to} {}", from.bits(), to.bits());
                recorder.refuse(message, "`cast` to an integer of the right width first");
            }
            let value = recorder.value(self.handle);
            if from == to { value } else { recorder.emit(to, Op::Bitcast(value)) }
        })
    }

    comparisons!(eq Eq "==" ne Ne "!=" lt Lt "<" le Le "<=" gt Gt ">" ge Ge ">=");
}

impl<T: Number> Tile<T> {
    /// The magnitude. For integers it wraps.
    #[track_caller]
    pub fn abs(self) -> Tile<T> {
        self.unary(UnaryOp::Abs)
    }

    /// The greater of each pair of elements, or NaN if either is.
    #[track_caller]
    pub fn maximum(self, other: impl Operand<T>) -> Tile<T> {
        self.binary(BinaryOp::Max, other)
    }

    /// The lesser of each pair of elements, or NaN if either is.
    #[track_caller]
    pub fn minimum(self, other: impl Operand<T>) -> Tile<T> {
        self.binary(BinaryOp::Min, other)
    }

    /// `self.maximum(low).minimum(high)`.
    #[track_caller]
    pub fn clamp(self, low: impl Operand<T>, high: impl Operand<T>) -> Tile<T> {
        self.maximum(low).minimum(high)
    }
}

impl<T: Integer> Tile<T> {
    /// The quotient, rounded up. A divisor of zero gives zero.
    #[track_caller]
    pub fn div_ceil(self, divisor: impl Operand<T>) -> Tile<T> {
        let (divisor, zero) = (divisor.into_tile(), zeros::<T>(()));
        let rest = self % divisor;
        self / divisor + ((rest.gt(zero) & divisor.gt(zero)) | (rest.lt(zero) & divisor.lt(zero))).cast::<T>()
    }

    /// The quotient, rounded down. A divisor of zero gives zero.
    #[track_caller]
    pub fn div_floor(self, divisor: impl Operand<T>) -> Tile<T> {
        let (divisor, zero) = (divisor.into_tile(), zeros::<T>(()));
        let rest = self % divisor;
        self / divisor - ((rest.gt(zero) & divisor.lt(zero)) | (rest.lt(zero) & divisor.gt(zero))).cast::<T>()
    }
}

macro_rules! functions {
    ($($method:ident $op:ident $doc:literal)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(self) -> Tile<T> {
            self.unary(UnaryOp::$op)
        }
    )*};
}

impl<T: Real> Tile<T> {
    functions! {
        floor Floor "Rounds down."
        ceil Ceil "Rounds up."
        trunc Trunc "Rounds toward zero."
        round Round "Rounds to the nearest whole number, and ties away from zero."
        round_ties_even RoundEven "Rounds to the nearest whole number, and ties to the even one."
        sqrt Sqrt "The square root."
        rsqrt Rsqrt "One over the square root."
        exp Exp "e to this power."
        exp2 Exp2 "2 to this power."
        log Log "The natural logarithm."
        ln Log "The natural logarithm, under its name in Rust."
        log2 Log2 "The logarithm to base 2."
        sin Sin "The sine of an angle in radians."
        cos Cos "The cosine of an angle in radians."
        tanh Tanh "The hyperbolic tangent."
        erf Erf "The error function."
        sigmoid Sigmoid "`1 / (1 + exp(-x))`."
    }

    /// Whether each element is NaN.
    #[track_caller]
    pub fn is_nan(self) -> Tile<bool> {
        self.nan_lanes()
    }

    /// `self` to the power of `exponent`.
    #[track_caller]
    pub fn pow(self, exponent: impl Operand<T>) -> Tile<T> {
        self.binary(BinaryOp::Pow, exponent)
    }

    /// `self * factor + term`, rounded once.
    #[track_caller]
    pub fn mul_add(self, factor: impl Operand<T>, term: impl Operand<T>) -> Tile<T> {
        let operands = [self.handle, factor.into_tile().handle, term.into_tile().handle];
        Tile::new(apply(T::DTYPE, &operands, &|values| Op::MulAdd(values[0], values[1], values[2])))
    }
}

#[test]
fn constants_of_fp8_compare_as_floats() {
    let [quarter, half] = [0.25, 0.5].map(tilekiln_ir::f8e4m3::from_f32);
    let kernel = crate::recorder::record(|| _ = Tile::from(quarter).lt(half)).unwrap();
    let (_, result) = kernel.values.last().unwrap();
    assert_eq!(result.op.eval(DType::Bool, |value| kernel.constant(value)), Some(true.to_const()));
}
