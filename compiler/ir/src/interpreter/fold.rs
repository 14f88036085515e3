//! Reductions, scans and dots.

use super::control::{Machine, Outcome};
use super::tile::{Shape, Tile, count};
use crate::{Axes, Axis, BinaryOp, Combiner, Const, DType, Value};

/// How a dot lays out its factors and its result.
pub(super) struct Product {
    pub factors: [Shape; 2],
    pub result: Shape,
    /// The rows, the columns, and the terms of each sum.
    pub counts: [usize; 3],
}

impl Product {
    /// The factors of each term of one element of the result.
    pub fn pairs<'a, T>(&self, lane: usize, left: &'a [T], right: &'a [T]) -> impl Iterator<Item = (&'a T, &'a T)> {
        let [rows, columns, length] = self.counts;
        let (row, column) = (lane / columns, lane / (rows * columns) * columns + lane % columns);
        left[row * length..][..length].iter().zip(&right[column * length..][..length])
    }
}

impl Machine<'_, '_> {
    /// The lanes that a fold over `axes` takes.
    pub(super) fn folded(&self, axes: &Axes) -> Outcome<Shape> {
        self.shape(axes.iter().copied(), |span| if self.kernel.masked { span.lanes } else { span.live })
    }

    pub(super) fn reduce(&self, op: BinaryOp, value: Value, axes: &Axes, shape: Shape) -> Outcome<Tile> {
        let (dtype, folded) = (self.kernel.values[value].dtype, self.folded(axes)?);
        let identity = op.identity(dtype).expect("the verifier lets only operations with an identity fold");
        let (terms, length) = (self.tiles[value].spread(&[&shape[..], &folded].concat()), count(&folded));
        let bits = (0..count(&shape)).map(|lane| {
            let terms = terms[lane * length..][..length].iter().map(|&bits| Const { dtype, bits });
            if op == BinaryOp::Add && dtype.is_float() {
                Const::float(dtype, terms.fold(0.0, |sum, term| sum + term.to_float())).bits
            } else {
                terms.fold(identity, |total, term| op.eval(total, term)).bits
            }
        });
        Ok(Tile { bits: bits.collect(), shape })
    }

    pub(super) fn scan(&self, op: BinaryOp, value: Value, axis: Axis, mut shape: Shape) -> Tile {
        let dtype = self.kernel.values[value].dtype;
        shape.sort_by_key(|entry| entry.0 == axis);
        let mut bits = self.tiles[value].spread(&shape).into_owned();
        for row in bits.chunks_mut(shape.last().map_or(1, |entry| entry.1.max(1))) {
            for lane in 1..row.len() {
                row[lane] = op.eval(Const { dtype, bits: row[lane - 1] }, Const { dtype, bits: row[lane] }).bits;
            }
        }
        Tile { shape, bits }
    }

    pub(super) fn combine(&self, combiner: &Combiner, operands: &[Value], axes: &Axes, scan: bool) -> Outcome<Tile> {
        let kept = self.shape(&self.kernel.values[operands[0]].axes - axes, |span| span.lanes)?;
        let folded = if scan { self.shape(axes.iter().copied(), |span| span.lanes)? } else { self.folded(axes)? };
        let (all, length) = ([&kept[..], &folded].concat(), count(&folded));
        let (members, scalars) = operands.split_at(combiner.members());
        let members: Vec<_> = members.iter().map(|&member| self.tiles[member].spread(&all)).collect();
        let scalars: Vec<u64> = scalars.iter().map(|&scalar| self.tiles[scalar].bits[0]).collect();
        let combine = |earlier: &[u64], later: &[u64]| {
            combiner.apply([earlier, later, &scalars], |op, dtype, operands| {
                let slots = op.operands();
                let operand = |slot| slots.iter().position(|&own| own == slot).map(|place| operands[place]);
                let element = op.eval(dtype, |slot| operand(slot).map(|(dtype, bits)| Const { dtype, bits }));
                element.expect("the verifier lets a combiner hold only pointwise operations").bits
            })
        };
        // Targets combine the identity with itself, so a function that cannot should fail here too.
        let identity: Vec<u64> = combiner.identity.iter().map(|member| member.bits).collect();
        let (start, mut bits) = (combine(&identity, &identity), Vec::new());
        for row in 0..count(&kept) {
            let total = (row * length..(row + 1) * length).fold(start.clone(), |total, lane| {
                let total = combine(&total, &members.iter().map(|member| member[lane]).collect::<Vec<_>>());
                bits.extend(scan.then_some(total[0]));
                total
            });
            bits.extend((!scan).then_some(total[0]));
        }
        Ok(Tile { shape: if scan { all } else { kept }, bits })
    }

    pub(super) fn product(&self, factors: [Value; 2], axes: &Axes) -> Outcome<Product> {
        let [left, right] = factors.map(|factor| &self.kernel.values[factor].axes);
        let lanes = |axes: Axes| self.shape(axes, |span| span.lanes);
        let (batch, contracted) = (lanes(&(left & right) - axes)?, self.folded(axes)?);
        let own = [lanes(left - right)?, lanes(right - left)?];
        Ok(Product {
            factors: own.each_ref().map(|own| [&batch[..], own, &contracted].concat()),
            result: [&batch[..], &own[0], &own[1]].concat(),
            counts: [&own[0], &own[1], &contracted].map(|shape| count(shape)),
        })
    }

    pub(super) fn dot(&self, factors: [Value; 2], axes: &Axes, acc: Option<Value>, dtype: DType) -> Outcome<Tile> {
        let product = self.product(factors, axes)?;
        let [left, right] = [0, 1].map(|side| {
            let dtype = self.kernel.values[factors[side]].dtype;
            let bits = self.tiles[factors[side]].spread(&product.factors[side]);
            bits.iter().map(|&bits| Const { dtype, bits }.to_float()).collect::<Vec<f64>>()
        });
        let shape = product.result.clone();
        let acc = acc.map(|acc| self.tiles[acc].spread(&shape));
        let bits = (0..count(&shape)).map(|lane| {
            let pairs = product.pairs(lane, &left, &right);
            let first = acc.as_ref().map_or(0.0, |acc| Const { dtype, bits: acc[lane] }.to_float());
            // A sum of products of bytes is a whole number below 2^53, so f64 holds it exactly.
            let sum = pairs.fold(first, |sum, (a, b)| sum + a * b);
            if dtype.is_float() { Const::float(dtype, sum).bits } else { Const::int(dtype, sum as i128).bits }
        });
        Ok(Tile { bits: bits.collect(), shape })
    }
}
