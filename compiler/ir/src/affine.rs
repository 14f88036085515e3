//! Coordinates as affine functions of the axes.

use std::collections::BTreeMap;

use crate::{Axis, BinaryOp, Coord, DType, Kernel, Op, Size, UnaryOp, Value};

/// A coordinate, as `constant + Σ coefficient * position + Σ coefficient * tile`.
///
/// For a [`Coord::Value`] the sum holds modulo 2^32, because i32 arithmetic wraps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Affine {
    /// The part that is known at launch.
    pub constant: Size,
    /// The coefficient of each axis' position, `each` axes among them. None is the constant zero.
    pub axes: BTreeMap<Axis, Size>,
    /// The coefficients of the tiles that are not affine, such as scalar parameters and loads.
    pub opaque: BTreeMap<Value, Size>,
}

/// How far the analysis follows operands. Shared operands would otherwise make it exponential.
const DEPTH: u32 = 12;

impl Affine {
    /// Analyses one coordinate. What is not affine ends up in [`Affine::opaque`].
    pub fn of(kernel: &Kernel, coord: Coord) -> Affine {
        match coord {
            Coord::Axis(axis) => Affine { axes: [(axis, 1.into())].into(), ..Affine::fixed(0.into()) },
            Coord::Value(value) => Affine::of_value(kernel, value, DEPTH, |dtype| dtype == DType::I32),
        }
    }

    /// The same for the low 32 bits of a coordinate, which may then have any integer type of that width or more.
    pub fn of_low_bits(kernel: &Kernel, coord: Coord) -> Affine {
        match coord {
            Coord::Axis(_) => Affine::of(kernel, coord),
            Coord::Value(value) => Affine::of_value(kernel, value, DEPTH, |dtype| dtype.is_int() && dtype.bits() >= 32),
        }
    }

    /// How much the coordinate grows with each step along `axis`, if that is the same for every step.
    pub fn step(&self, kernel: &Kernel, axis: Axis) -> Option<Size> {
        let even = self.opaque.keys().all(|&value| !kernel.values[value].axes.contains(&axis));
        even.then(|| self.axes.get(&axis).cloned().unwrap_or(0.into()))
    }

    /// The coordinate, if it is known at launch.
    pub fn as_size(&self) -> Option<&Size> {
        (self.axes.is_empty() && self.opaque.is_empty()).then_some(&self.constant)
    }

    /// `self + factor * other`.
    pub fn plus(mut self, factor: Size, other: &Affine) -> Affine {
        fn merge<K: Ord + Copy>(into: &mut BTreeMap<K, Size>, factor: &Size, from: &BTreeMap<K, Size>) {
            for (key, size) in from {
                let sum = add_scaled(into.remove(key).unwrap_or(0.into()), factor, size);
                into.extend((sum != 0.into()).then_some((*key, sum)));
            }
        }
        fn add_scaled(sum: Size, factor: &Size, term: &Size) -> Size {
            if *factor == (-1).into() { sum - term.clone() } else { sum + factor.clone() * term.clone() }
        }
        merge(&mut self.axes, &factor, &other.axes);
        merge(&mut self.opaque, &factor, &other.opaque);
        Affine { constant: add_scaled(self.constant, &factor, &other.constant), ..self }
    }

    fn fixed(constant: Size) -> Affine {
        Affine { constant, axes: BTreeMap::new(), opaque: BTreeMap::new() }
    }

    fn of_value(kernel: &Kernel, value: Value, depth: u32, follows: fn(DType) -> bool) -> Affine {
        let data = &kernel.values[value];
        let opaque = || Affine { opaque: [(value, 1.into())].into(), ..Affine::fixed(0.into()) };
        let operand = |value| Affine::of_value(kernel, value, depth - 1, follows);
        let scaled = |factor: Size, affine: &Affine| Affine::fixed(0.into()).plus(factor, affine);
        match data.op {
            _ if depth == 0 || !follows(data.dtype) => opaque(),
            Op::Const(constant) => Affine::fixed(i64::from(constant.to_int() as i32).into()),
            Op::Size(ref size) => Affine::fixed(size.clone()),
            Op::Index(axis) => Affine::of(kernel, Coord::Axis(axis)),
            Op::Broadcast(inner, _) => operand(inner),
            Op::Cast(inner) if follows(kernel.values[inner].dtype) => operand(inner),
            Op::Unary(UnaryOp::Neg, inner) => scaled((-1).into(), &operand(inner)),
            Op::Binary(BinaryOp::Add, a, b) => operand(a).plus(1.into(), &operand(b)),
            Op::Binary(BinaryOp::Sub, a, b) => operand(a).plus((-1).into(), &operand(b)),
            Op::Binary(BinaryOp::Mul, a, b) => {
                let (a, b) = (operand(a), operand(b));
                match (a.as_size(), b.as_size()) {
                    (Some(factor), _) => scaled(factor.clone(), &b),
                    (_, Some(factor)) => scaled(factor.clone(), &a),
                    _ => opaque(),
                }
            }
            Op::Binary(BinaryOp::Shl, a, b) => match kernel.constant(b).map(|amount| amount.to_int()) {
                Some(amount @ 0..31) => scaled((1 << amount).into(), &operand(a)),
                _ => opaque(),
            },
            _ => opaque(),
        }
    }
}
