//! The slack of reductions, scans and dots, whose terms may come in any order.

use super::super::control::{Machine, Outcome};
use super::super::tile::{Shape, count};
use super::Arithmetic;
use super::element::{self, Ball, distance, format, power};
use crate::{Axes, BinaryOp, Combiner, Const, DType, Op, Value};

/// Sums of whole numbers are exact while their magnitudes add up to less than this.
const WHOLE_SUMS: f64 = (1 << 24) as f64;

/// What is known of the terms of one fold.
#[derive(Clone, Copy, Default)]
pub struct Fold {
    pub terms: usize,
    /// The sum and the greatest of their slacks.
    slack: f64,
    widest: f64,
    /// The sum of their reaches.
    magnitude: f64,
    /// The logarithms of the products of their magnitudes, of their reaches, and of the reaches over 1.
    products: [f64; 3],
    has_fraction: bool,
    /// The first, and how far any may lie from that.
    first: Option<(Const, f64)>,
}

/// What the order of a sum of floats may change.
pub fn sum_error(dtype: DType, terms: usize, magnitude: f64) -> f64 {
    let (unit, least) = format(dtype);
    (terms as f64 + 2.0) * unit * magnitude + terms as f64 * least
}

impl Fold {
    pub fn with(&mut self, term: Ball) -> &mut Fold {
        let (value, reach) = (term.value.to_float(), term.reach());
        self.terms += 1;
        (self.slack, self.widest) = (self.slack + term.slack, self.widest.max(term.slack));
        self.magnitude += reach;
        self.has_fraction |= value.fract() != 0.0;
        let factors = [value.abs(), reach, reach.max(1.0)];
        self.products.iter_mut().zip(factors).for_each(|(product, factor)| *product += factor.ln());
        let (first, farthest) = self.first.get_or_insert((term.value, 0.0));
        *farthest = farthest.max(distance(*first, term.value));
        self
    }

    /// The slack of a choice of any one term.
    pub fn spread(&self) -> f64 {
        self.first.map_or(0.0, |(_, farthest)| 2.0 * farthest) + self.widest
    }

    /// The slack of the terms' fold.
    pub fn slack(&self, op: BinaryOp, dtype: DType, arithmetic: Arithmetic) -> f64 {
        let [exact, reach, large] = self.products.map(f64::exp);
        let slack = match op {
            _ if arithmetic == Arithmetic::Wgsl && self.magnitude.is_nan() => f64::INFINITY,
            BinaryOp::Max | BinaryOp::Min => self.widest,
            BinaryOp::Add if dtype.is_int() => self.slack,
            BinaryOp::Add if self.slack == 0.0 && !self.has_fraction && self.magnitude < WHOLE_SUMS => 0.0,
            BinaryOp::Add => self.slack + sum_error(dtype, self.terms, self.magnitude),
            // In some order, the small factors underflow before the large ones come.
            BinaryOp::Mul if dtype.is_float() => {
                (reach - exact).max(0.0) + sum_error(dtype, self.terms, reach) + format(dtype).1 * large
            }
            _ if self.slack == 0.0 => 0.0,
            _ => f64::INFINITY,
        };
        if slack.is_nan() { f64::INFINITY } else { slack }
    }
}

impl Machine<'_, '_> {
    pub(super) fn fold_slack(
        &self,
        op: BinaryOp,
        value: Value,
        axes: &Axes,
        shape: &Shape,
        arithmetic: Arithmetic,
    ) -> Outcome<Vec<f64>> {
        let (dtype, folded) = (self.kernel.values[value].dtype, self.folded(axes)?);
        let (terms, length) = (self.balls(value, &[&shape[..], &folded].concat()), count(&folded));
        let slacks = (0..count(shape)).map(|lane| {
            let mut fold = Fold::default();
            terms[lane * length..][..length].iter().fold(&mut fold, |fold, &term| fold.with(term));
            fold.slack(op, dtype, arithmetic)
        });
        Ok(slacks.collect())
    }

    /// The scan runs along the last axis of `shape`.
    pub(super) fn scan_slack(&self, op: BinaryOp, value: Value, shape: &Shape, arithmetic: Arithmetic) -> Vec<f64> {
        let (dtype, terms) = (self.kernel.values[value].dtype, self.balls(value, shape));
        let rows = terms.chunks(shape.last().map_or(1, |entry| entry.1.max(1))).flat_map(|row| {
            row.iter().scan(Fold::default(), move |fold, &term| Some(fold.with(term).slack(op, dtype, arithmetic)))
        });
        rows.collect()
    }

    /// A user's function has no bound for other groupings. This takes that of the longest chain, the sequential one.
    pub(super) fn combine_slack(
        &self,
        combiner: &Combiner,
        operands: &[Value],
        axes: &Axes,
        shape: &Shape,
        arithmetic: Arithmetic,
    ) -> Outcome<Vec<f64>> {
        let kept: Shape = shape.iter().copied().filter(|entry| !axes.contains(&entry.0)).collect();
        let (is_scan, folded) = (kept.len() < shape.len(), self.folded(axes)?);
        let (all, length) = ([&kept[..], &folded].concat(), count(&folded));
        let (members, scalars) = operands.split_at(combiner.members());
        let members: Vec<_> = members.iter().map(|&member| self.balls(member, &all)).collect();
        let scalars: Vec<Ball> = scalars.iter().map(|&scalar| self.balls(scalar, &Shape::new())[0]).collect();
        let step = |op: &Op, dtype, operands: &[(DType, Ball)]| {
            let operands: Vec<_> = op.operands().into_iter().zip(operands.iter().map(|operand| operand.1)).collect();
            let value = op.eval(dtype, |slot| operands.iter().find(|own| own.0 == slot).map(|own| own.1.value));
            let value = value.expect("the verifier lets a combiner hold only pointwise operations");
            Ball { value, slack: element::slack(op, &operands, value, arithmetic, true) }
        };
        let mut slacks = Vec::new();
        for row in 0..count(&kept) {
            let mut total: Vec<Ball> = combiner.identity.iter().map(|&value| Ball { value, slack: 0.0 }).collect();
            for lane in row * length..(row + 1) * length {
                let later: Vec<Ball> = members.iter().map(|member| member[lane]).collect();
                total = combiner.apply([&total, &later, &scalars], step);
                slacks.extend(is_scan.then_some(total[0].slack));
            }
            slacks.extend((!is_scan).then_some(total[0].slack));
        }
        Ok(slacks)
    }

    pub(super) fn dot_slack(
        &self,
        factors: [Value; 2],
        axes: &Axes,
        acc: Option<Value>,
        tf32: bool,
        dtype: DType,
    ) -> Outcome<Vec<f64>> {
        let (product, mut has_fraction) = (self.product(factors, axes)?, false);
        let [left, right] = [0, 1].map(|side| {
            let balls = self.balls(factors[side], &product.factors[side]).into_iter().map(|ball| {
                let magnitude = ball.value.to_float().abs();
                has_fraction |= magnitude.fract() != 0.0;
                let flushed = if magnitude < format(ball.value.dtype).1 { magnitude } else { 0.0 };
                (magnitude, ball.slack + flushed + if tf32 { magnitude * power(-10) } else { 0.0 })
            });
            balls.collect::<Vec<_>>()
        });
        let acc = acc.map(|acc| self.balls(acc, &product.result));
        let slacks = (0..count(&product.result)).map(|lane| {
            let mut fold = Fold { terms: product.counts[2], has_fraction, ..Fold::default() };
            for ((a, a_slack), (b, b_slack)) in product.pairs(lane, &left, &right) {
                fold.slack += a_slack * (b + b_slack) + a * b_slack;
                fold.magnitude += (a + a_slack) * (b + b_slack);
            }
            acc.iter().fold(&mut fold, |fold, acc| fold.with(acc[lane]));
            fold.slack(BinaryOp::Add, dtype, Arithmetic::Ieee)
        });
        Ok(slacks.collect())
    }
}
