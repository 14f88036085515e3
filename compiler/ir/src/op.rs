//! The operations that compute a tile. None has an effect, and operands broadcast by the names of their axes.

use std::sync::Arc;

use crate::{Axes, Axis, Combiner, Const, DType, ScalarId, Size, TensorId, Value};

/// How a tile is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A scalar constant.
    Const(Const),
    /// A scalar parameter.
    Scalar(ScalarId),
    /// A size, as an i64 scalar, or as an i32 scalar where a launch checks that it fits.
    Size(Size),
    /// The positions along an axis, as i32. For an `each` axis that is a scalar.
    Index(Axis),
    /// The first position of the current span, as an i64 scalar. It may only lead to the bounds of a loop.
    Start(Axis),
    /// One past the last position of the current span, under the same rule.
    End(Axis),
    /// A value that a loop or a branch defines: one that is carried, or a result.
    Argument,
    /// A tile repeated along more axes.
    Broadcast(Value, Axes),
    /// A function of each element.
    Unary(UnaryOp, Value),
    /// A function of two elements of one type.
    Binary(BinaryOp, Value, Value),
    /// A comparison of two elements of one type.
    Compare(CompareOp, Value, Value),
    /// The second operand where the first is true, else the third.
    Select(Value, Value, Value),
    /// `a * b + c` on floats, rounded once.
    MulAdd(Value, Value, Value),
    /// A conversion to the result's type.
    Cast(Value),
    /// The same bits as the result's type, which has the same width. Neither is bool.
    Bitcast(Value),
    /// Elements of a tensor, as it is where the load stands. A dead lane is zero.
    Load {
        /// The tensor.
        tensor: TensorId,
        /// One coordinate for each of its dimensions.
        index: Vec<Coord>,
        /// What a live lane gets when it is out of range, instead of zero.
        fill: Option<Value>,
    },
    /// A tile with the dead lanes of one axis replaced. Only the mask pass makes these.
    Mask {
        /// The tile.
        value: Value,
        /// The axis.
        axis: Axis,
        /// What its dead lanes get.
        fill: Const,
    },
    /// A fold in any order. The result has the operand's type, so widening is an explicit cast.
    Reduce {
        /// An operation that has an [identity](BinaryOp::identity).
        op: BinaryOp,
        /// The tile.
        value: Value,
        /// The axes of the tile to fold away.
        axes: Axes,
    },
    /// An inclusive prefix fold along a whole axis, in the operand's type.
    Scan {
        /// An operation that has an [identity](BinaryOp::identity).
        op: BinaryOp,
        /// The tile.
        value: Value,
        /// A whole axis of the tile.
        axis: Axis,
    },
    /// The first member of a fold of tuples by a user's function.
    Combine {
        /// The function. For a reduction it is commutative too.
        combiner: Arc<Combiner>,
        /// A tile for each member, all of one shape, and then the function's scalars.
        operands: Vec<Value>,
        /// The axes of the tiles to fold along.
        axes: Axes,
        /// Whether this gives the inclusive prefixes along one whole axis, instead of folding the axes away.
        scan: bool,
    },
    /// A sum of products in any order: f32 from f16, bf16 or f32, f64 from f64, and i32 from 8-bit integers.
    Dot {
        /// One factor. It has the other's type, but that 8-bit integers may differ in sign.
        lhs: Value,
        /// The other factor.
        rhs: Value,
        /// The contracted axes, which both factors have. Other shared axes are batch axes.
        axes: Axes,
        /// One more term, with the result's type and no axis that the product lacks.
        acc: Option<Value>,
        /// Whether a target may cut factors of f32 to 10 fraction bits.
        tf32: bool,
    },
    /// A tile read at computed positions of a whole axis. Outside the axis' range that gives zero.
    Gather {
        /// The tile.
        value: Value,
        /// A whole axis of the tile, or a span if the positions stay within it.
        axis: Axis,
        /// Integer positions, counted as [`Op::Index`] counts them. They may run over `axis` again.
        index: Value,
    },
}

/// One coordinate of a load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coord {
    /// The positions of an axis, at their full 64 bits.
    Axis(Axis),
    /// A tile of any integer type.
    Value(Value),
}

impl Coord {
    /// The axis, if the coordinate is one.
    pub fn axis(self) -> Option<Axis> {
        match self {
            Coord::Axis(axis) => Some(axis),
            Coord::Value(_) => None,
        }
    }

    /// The same, for changing it.
    pub fn axis_mut(&mut self) -> Option<&mut Axis> {
        match self {
            Coord::Axis(axis) => Some(axis),
            Coord::Value(_) => None,
        }
    }

    /// The tile, if the coordinate is one.
    pub fn value(self) -> Option<Value> {
        match self {
            Coord::Axis(_) => None,
            Coord::Value(value) => Some(value),
        }
    }

    /// The same, for changing it.
    pub fn value_mut(&mut self) -> Option<&mut Value> {
        match self {
            Coord::Axis(_) => None,
            Coord::Value(value) => Some(value),
        }
    }
}

impl Op {
    /// The values that the operation reads.
    pub fn operands(&self) -> Vec<Value> {
        self.clone().operands_mut().into_iter().map(|value| *value).collect()
    }

    /// The same, for changing them.
    pub fn operands_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Op::Const(_) | Op::Scalar(_) | Op::Size(_) | Op::Index(_) | Op::Start(_) | Op::End(_) | Op::Argument => {
                Vec::new()
            }
            Op::Broadcast(value, _)
            | Op::Unary(_, value)
            | Op::Cast(value)
            | Op::Bitcast(value)
            | Op::Mask { value, .. }
            | Op::Reduce { value, .. }
            | Op::Scan { value, .. } => vec![value],
            Op::Binary(_, a, b) | Op::Compare(_, a, b) | Op::Gather { value: a, index: b, .. } => vec![a, b],
            Op::Select(a, b, c) | Op::MulAdd(a, b, c) => vec![a, b, c],
            Op::Load { index, fill, .. } => index.iter_mut().filter_map(Coord::value_mut).chain(fill).collect(),
            Op::Dot { lhs, rhs, acc, .. } => [lhs, rhs].into_iter().chain(acc).collect(),
            Op::Combine { operands, .. } => operands.iter_mut().collect(),
        }
    }

    /// Whether each element of the result depends only on the same element of each operand.
    pub fn is_arithmetic(&self) -> bool {
        use Op::*;
        matches!(self, Unary(..) | Binary(..) | Compare(..) | Select(..) | MulAdd(..) | Cast(_) | Bitcast(_))
    }

    /// Whether it is a function of elements for which targets promise a bound on the error, and not the bits.
    pub fn is_bounded(&self) -> bool {
        use {BinaryOp::*, UnaryOp::*};
        match self {
            Op::Unary(op, _) => match op {
                Rsqrt | Exp | Exp2 | Log | Log2 | Sin | Cos | Tanh | Erf | Sigmoid => true,
                Neg | Not | Abs | IsNan | Floor | Ceil | Trunc | Round | RoundEven | Sqrt => false,
            },
            Op::Binary(op, ..) => match op {
                Pow => true,
                Add | Sub | Mul | Div | Rem | Max | Min | And | Or | Xor | Shl | Shr | MulHigh => false,
            },
            _ => false,
        }
    }

    /// The axes that a reduction folds away, whether by a built-in operation or a user's.
    pub fn reduced(&self) -> Option<&Axes> {
        if let Op::Reduce { axes, .. } | Op::Combine { axes, scan: false, .. } = self { Some(axes) } else { None }
    }

    /// The axis that a scan runs along, whether by a built-in operation or a user's.
    pub fn scanned(&self) -> Option<Axis> {
        match self {
            Op::Scan { axis, .. } => Some(*axis),
            Op::Combine { axes, scan: true, .. } => axes.first().copied(),
            _ => None,
        }
    }

    /// The axes that the operation names itself, `each` axes among them.
    pub fn named_axes(&self) -> Axes {
        let mut named = Axes::new();
        self.clone().map_axes(|axis| {
            named.insert(axis);
            axis
        });
        named
    }

    /// Replaces each axis that the operation names.
    pub fn map_axes(&mut self, mut replace: impl FnMut(Axis) -> Axis) {
        match self {
            Op::Index(axis)
            | Op::Start(axis)
            | Op::End(axis)
            | Op::Mask { axis, .. }
            | Op::Scan { axis, .. }
            | Op::Gather { axis, .. } => *axis = replace(*axis),
            Op::Broadcast(_, axes) | Op::Reduce { axes, .. } | Op::Dot { axes, .. } | Op::Combine { axes, .. } => {
                *axes = axes.iter().copied().map(replace).collect();
            }
            Op::Load { index, .. } => {
                index.iter_mut().filter_map(Coord::axis_mut).for_each(|axis| *axis = replace(*axis))
            }
            Op::Const(_) | Op::Scalar(_) | Op::Size(_) | Op::Argument => {}
            Op::Unary(..)
            | Op::Binary(..)
            | Op::Compare(..)
            | Op::Select(..)
            | Op::MulAdd(..)
            | Op::Cast(_)
            | Op::Bitcast(_) => {}
        }
    }
}

/// Declares an enum of operations, with their names in the text form.
macro_rules! named_ops {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident $name:literal)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $enum {
            $(#[doc = concat!("`", $name, "`.")] $variant,)*
        }

        impl $enum {
            /// Every operation of this kind.
            pub const ALL: &[$enum] = &[$($enum::$variant),*];

            /// The operation that has this name in the text form.
            pub(crate) fn named(name: &str) -> Option<$enum> {
                $enum::ALL.iter().copied().find(|op| op.name() == name)
            }

            /// Its name in the text form.
            pub fn name(self) -> &'static str {
                match self {
                    $($enum::$variant => $name,)*
                }
            }
        }
    };
}

named_ops! {
    /// A function of one element. `neg` and `abs` take numbers, `not` integers and bools, and the rest floats.
    /// `is_nan` gives a bool, and the rest their operand's type.
    UnaryOp {
        Neg "neg" Not "not" Abs "abs" IsNan "is_nan"
        Floor "floor" Ceil "ceil" Trunc "trunc" Round "round" RoundEven "round_ties_even"
        Sqrt "sqrt" Rsqrt "rsqrt" Exp "exp" Exp2 "exp2" Log "log" Log2 "log2"
        Sin "sin" Cos "cos" Tanh "tanh" Erf "erf" Sigmoid "sigmoid"
    }
}

named_ops! {
    /// A function of two elements, with their type. `and`, `or` and `xor` take integers and bools, the shifts integers,
    /// `mul_high` (the upper half of the product) u32, `pow` floats, and the rest numbers.
    BinaryOp {
        Add "add" Sub "sub" Mul "mul" Div "div" Rem "rem" Max "max" Min "min" Pow "pow"
        And "and" Or "or" Xor "xor" Shl "shl" Shr "shr" MulHigh "mul_high"
    }
}

named_ops! {
    /// A comparison. Only `ne` holds for a NaN.
    CompareOp { Eq "eq" Ne "ne" Lt "lt" Le "le" Gt "gt" Ge "ge" }
}

impl BinaryOp {
    /// The result of folding no elements, for the operations that may fold.
    pub fn identity(self, dtype: DType) -> Option<Const> {
        match self {
            BinaryOp::Add | BinaryOp::Or | BinaryOp::Xor => Some(Const::zero(dtype)),
            BinaryOp::Mul => Some(Const::int(dtype, 1)),
            BinaryOp::And => Some(Const::int(dtype, -1)),
            BinaryOp::Max => Some(Const::lowest(dtype)),
            BinaryOp::Min => Some(Const::highest(dtype)),
            _ => None,
        }
    }
}
