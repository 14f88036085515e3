//! Symbolic sizes: what the host can compute from the arguments' shapes.

use std::cell::Cell;
use std::ops::{Add, Mul, Sub};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Dim;

/// An integer expression over the named dimensions.
///
/// Build one with the operators and [`Size::apply`], which fold constants and order commuting operands, so that equal
/// spellings compare equal. Unequal expressions may still have one value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Size {
    /// A dimension, known at launch.
    Dim(Dim),
    /// An operation on two sizes.
    Apply(SizeOp, #[serde(deserialize_with = "operands")] Box<[Size; 2]>),
    /// A static size.
    Const(i64),
}

/// How deep a stored size may nest, so that no file can overflow the stack.
const DEEPEST_STORED: u32 = 512;

fn operands<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<[Size; 2]>, D::Error> {
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth == DEEPEST_STORED {
        return Err(de::Error::custom("a size nests too deeply"));
    }
    DEPTH.set(depth + 1);
    let operands = Deserialize::deserialize(deserializer);
    DEPTH.set(depth);
    operands
}

/// An operation on two sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the undocumented variants are plain arithmetic")]
pub enum SizeOp {
    Add,
    Sub,
    Mul,
    /// A division that must leave no remainder.
    Div,
    DivFloor,
    DivCeil,
    Min,
    Max,
}

impl SizeOp {
    /// The result, or `None` on overflow, a divisor that is not positive, or a remainder from [`SizeOp::Div`].
    pub fn eval(self, a: i64, b: i64) -> Option<i64> {
        match self {
            SizeOp::Add => a.checked_add(b),
            SizeOp::Sub => a.checked_sub(b),
            SizeOp::Mul => a.checked_mul(b),
            SizeOp::Div => (b > 0 && a % b == 0).then(|| a / b),
            SizeOp::DivFloor => (b > 0).then(|| a.div_euclid(b)),
            SizeOp::DivCeil => (b > 0).then(|| a.div_euclid(b) + i64::from(a % b != 0)),
            SizeOp::Min => Some(a.min(b)),
            SizeOp::Max => Some(a.max(b)),
        }
    }
}

impl Size {
    /// `op` of `a` and `b`, simplified.
    pub fn apply(op: SizeOp, a: Size, b: Size) -> Size {
        use SizeOp::*;
        if let Some(folded) = a.as_const().zip(b.as_const()).and_then(|(a, b)| op.eval(a, b)) {
            return Size::Const(folded);
        }
        let (a, b) = if matches!(op, Add | Mul | Min | Max) && b < a { (b, a) } else { (a, b) };
        match (op, b.as_const()) {
            (Add | Sub, Some(0)) | (Mul | Div | DivFloor | DivCeil, Some(1)) => a,
            (Mul, Some(0)) => b,
            (Sub, _) if a == b => Size::Const(0),
            (Min | Max, _) if a == b => a,
            _ => Size::Apply(op, Box::new([a, b])),
        }
    }

    /// The value of a static size.
    pub fn as_const(&self) -> Option<i64> {
        match *self {
            Size::Const(value) => Some(value),
            _ => None,
        }
    }

    /// The value for these dimensions, which are indexed by [`Dim`]; `None` where [`SizeOp::eval`] gives none.
    pub fn eval(&self, dims: &[i64]) -> Option<i64> {
        match self {
            Size::Const(value) => Some(*value),
            Size::Dim(dim) => dims.get(dim.as_u32() as usize).copied(),
            Size::Apply(op, args) => op.eval(args[0].eval(dims)?, args[1].eval(dims)?),
        }
    }

    /// The size as a user would write it, with the dimensions' names from `name`.
    pub fn spell<'a>(&self, name: &impl Fn(Dim) -> &'a str) -> String {
        let (op, [a, b]) = match self {
            Size::Const(value) => return value.to_string(),
            Size::Dim(dim) => return name(*dim).to_owned(),
            Size::Apply(op, args) => (op, &**args),
        };
        let atom = |size: &Size| match size {
            Size::Apply(SizeOp::Add | SizeOp::Sub | SizeOp::Mul | SizeOp::Div, _) => format!("({})", size.spell(name)),
            _ => size.spell(name),
        };
        let infix = |sign| format!("{} {sign} {}", atom(a), atom(b));
        let method = |method| format!("{}.{method}({})", atom(a), b.spell(name));
        match op {
            SizeOp::Add => infix('+'),
            SizeOp::Sub => infix('-'),
            SizeOp::Mul => infix('*'),
            SizeOp::Div => infix('/'),
            SizeOp::DivFloor => method("div_floor"),
            SizeOp::DivCeil => method("div_ceil"),
            SizeOp::Min => method("minimum"),
            SizeOp::Max => method("maximum"),
        }
    }
}

impl From<i64> for Size {
    fn from(value: i64) -> Size {
        Size::Const(value)
    }
}

macro_rules! operator {
    ($op:ident, $method:ident) => {
        impl $op for Size {
            type Output = Size;
            fn $method(self, other: Size) -> Size {
                Size::apply(SizeOp::$op, self, other)
            }
        }
    };
}
operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
