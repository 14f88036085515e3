//! How far a right artifact may stray from the interpreter: the bounds of docs/semantics.md, carried through a kernel.
//!
//! Each element has a *slack*, the most by which another result may differ from it. An operation passes on its
//! operands' slack and adds its own. Exact operations on exact operands have none, so their bits must agree. An
//! infinite slack means that nothing is known, as after a load at an index that has slack.

mod element;
mod folds;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use element::Ball;
pub use element::distance;
use folds::Fold;

use super::control::{Machine, Outcome};
use super::tile::{Shape, Tile, count};
use crate::{BinaryOp, Const, Coord, Diagnostic, Op, StoreKind, TensorId, Value};

/// What a statement costs beyond its elements.
const OVERHEAD: u64 = 8;

/// Whose promises hold for floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    /// Those of the CPU and CUDA.
    Ieee,
    /// WGSL's, under which no arithmetic is exact.
    Wgsl,
}

/// The slack of each element of each tensor.
#[derive(Clone, Debug, Default)]
pub struct Slack {
    /// Elements past the end of a list have none.
    elements: BTreeMap<TensorId, Vec<f64>>,
    /// The tensors that were written at unknown places.
    unknown: BTreeSet<TensorId>,
}

impl Slack {
    /// That of the element at this offset in a tensor's memory.
    pub fn of(&self, tensor: TensorId, element: usize) -> f64 {
        let known = self.elements.get(&tensor).and_then(|all| all.get(element));
        if self.unknown.contains(&tensor) { f64::INFINITY } else { known.copied().unwrap_or(0.0) }
    }

    fn set(&mut self, tensor: TensorId, element: usize, slack: f64) {
        if slack > 0.0 || self.elements.contains_key(&tensor) {
            let all = self.elements.entry(tensor).or_default();
            all.resize(all.len().max(element + 1), 0.0);
            all[element] = slack;
        }
    }
}

pub(super) struct Tracker {
    arithmetic: Arithmetic,
    /// The elements that may still be computed.
    effort: u64,
    pub stored: Slack,
    /// What the current grid's atomics and scatters have brought to each element, in an order that is not defined.
    met: HashMap<(TensorId, usize), Fold>,
}

impl Tracker {
    pub fn new(arithmetic: Arithmetic, effort: u64) -> Tracker {
        Tracker { arithmetic, effort, stored: Slack::default(), met: HashMap::new() }
    }

    pub fn start_grid(&mut self) {
        self.met.clear();
    }
}

impl Machine<'_, '_> {
    /// The bits of a scalar that steers control.
    pub(super) fn decisive(&self, value: Value) -> Outcome<u64> {
        match self.tiles[value].slack {
            None => Ok(self.tiles[value].bits[0]),
            Some(_) => Err(Diagnostic::new(&self.kernel.values[value].location, "rounding decides what runs next")),
        }
    }

    /// Takes the elements of `value` from the effort, before they are computed.
    pub(super) fn spend(&mut self, value: Value) -> Outcome<()> {
        let Some(effort) = self.tracker.as_ref().map(|tracker| tracker.effort) else { return Ok(()) };
        let data = &self.kernel.values[value];
        let elements = count(&self.shape(data.axes.iter().copied(), |span| span.lanes)?) as u64;
        let tired = || Diagnostic::new(&data.location, "the interpreter would take too long");
        let left = effort.checked_sub(elements + OVERHEAD).ok_or_else(tired)?;
        self.tracker.iter_mut().for_each(|tracker| tracker.effort = left);
        Ok(())
    }

    /// The slack of `tile`, which has just been computed for `value`, if it is tracked and there is any.
    pub(super) fn track(&self, value: Value, tile: &Tile) -> Outcome<Option<Tile>> {
        let Some(tracker) = &self.tracker else { return Ok(None) };
        let (data, shape, arithmetic) = (&self.kernel.values[value], &tile.shape, tracker.arithmetic);
        let slack: Vec<f64> = match data.op {
            Op::Load { tensor, ref index, fill } => self.load_slack(tensor, index, fill, shape)?,
            Op::Reduce { op, value, ref axes } => self.fold_slack(op, value, axes, shape, arithmetic)?,
            Op::Scan { op, value, .. } => self.scan_slack(op, value, shape, arithmetic),
            Op::Combine { ref combiner, ref operands, ref axes, .. } => {
                self.combine_slack(combiner, operands, axes, shape, arithmetic)?
            }
            Op::Dot { lhs, rhs, ref axes, acc, tf32 } => self.dot_slack([lhs, rhs], axes, acc, tf32, data.dtype)?,
            Op::Gather { value, axis, index } => {
                let source = self.tiles[value].slack.as_ref();
                let moved = source.map(|source| self.gather(source, axis, index, shape.clone())).transpose()?;
                let moved = moved.map_or_else(|| vec![0; count(shape)], |tile| tile.bits);
                self.unless_moved(moved.into_iter().map(f64::from_bits).collect(), &[Coord::Value(index)], shape)
            }
            Op::Mask { value, .. } | Op::Broadcast(value, _) => self.slacks(value, shape),
            Op::Unary(..)
            | Op::Binary(..)
            | Op::Compare(..)
            | Op::Select(..)
            | Op::MulAdd(..)
            | Op::Cast(_)
            | Op::Bitcast(_) => self.pointwise_slack(value, tile, arithmetic)?,
            Op::Const(_) | Op::Scalar(_) | Op::Size(_) | Op::Argument | Op::Index(_) | Op::Start(_) | Op::End(_) => {
                Vec::new()
            }
        };
        let bits = || slack.iter().map(|&slack| if slack.is_nan() { f64::INFINITY } else { slack }.to_bits()).collect();
        Ok(slack.iter().any(|&slack| slack != 0.0).then(|| Tile { shape: shape.clone(), bits: bits() }))
    }

    fn slacks(&self, value: Value, shape: &Shape) -> Vec<f64> {
        match &self.tiles[value].slack {
            Some(slack) => slack.spread(shape).iter().copied().map(f64::from_bits).collect(),
            None => vec![0.0; count(shape)],
        }
    }

    fn balls(&self, value: Value, shape: &Shape) -> Vec<Ball> {
        let (dtype, bits) = (self.kernel.values[value].dtype, self.tiles[value].spread(shape));
        let slacks = self.slacks(value, shape);
        bits.iter().zip(slacks).map(|(&bits, slack)| Ball { value: Const { dtype, bits }, slack }).collect()
    }

    fn pointwise_slack(&self, value: Value, tile: &Tile, arithmetic: Arithmetic) -> Outcome<Vec<f64>> {
        let (data, operands) = (&self.kernel.values[value], self.kernel.values[value].op.operands());
        let is_exact = operands.iter().all(|&operand| self.tiles[operand].slack.is_none());
        if is_exact && arithmetic == Arithmetic::Ieee && !data.op.is_bounded() {
            return Ok(Vec::new());
        }
        let balls: Vec<_> = operands.iter().map(|&operand| self.balls(operand, &tile.shape)).collect();
        // In `acc + dot(..)`, `acc` is one more term of the sum.
        let joins = match data.op {
            Op::Binary(BinaryOp::Add, a, b) if data.dtype.is_float() => [self.terms(b)?, self.terms(a)?],
            _ => [0, 0],
        };
        let mut here = Vec::new();
        let slacks = tile.bits.iter().enumerate().map(|(lane, &bits)| {
            here.clear();
            here.extend(operands.iter().zip(&balls).map(|(&operand, balls)| (operand, balls[lane])));
            let joined = joins.iter().zip(&here).filter(|(terms, _)| **terms > 0);
            let joined = joined.map(|(&terms, (_, acc))| folds::sum_error(data.dtype, terms, acc.reach()));
            let result = Const { dtype: data.dtype, bits };
            element::slack(&data.op, &here, result, arithmetic, false) + joined.sum::<f64>()
        });
        Ok(slacks.collect())
    }

    /// The number of terms, if `value` is an inexact sum or dot, and otherwise 0.
    fn terms(&self, value: Value) -> Outcome<usize> {
        match &self.kernel.values[value].op {
            Op::Dot { axes, .. } | Op::Reduce { op: BinaryOp::Add, axes, .. } if self.tiles[value].slack.is_some() => {
                Ok(count(&self.folded(axes)?))
            }
            _ => Ok(0),
        }
    }

    /// `slacks`, with nothing known of the lanes whose index has slack.
    fn unless_moved(&self, mut slacks: Vec<f64>, index: &[Coord], shape: &Shape) -> Vec<f64> {
        for coord in index.iter().filter_map(|coord| coord.value()).filter(|&coord| self.tiles[coord].slack.is_some()) {
            let moved = slacks.iter_mut().zip(self.slacks(coord, shape)).filter(|(_, own)| *own > 0.0);
            moved.for_each(|(slack, _)| *slack = f64::INFINITY);
        }
        slacks
    }

    fn load_slack(&self, tensor: TensorId, index: &[Coord], fill: Option<Value>, shape: &Shape) -> Outcome<Vec<f64>> {
        let mut slacks = fill.map_or_else(|| vec![0.0; count(shape)], |fill| self.slacks(fill, shape));
        let stored = &self.tracker.as_ref().expect("slack is tracked").stored;
        if fill.is_some() || stored.elements.contains_key(&tensor) || stored.unknown.contains(&tensor) {
            for (slack, element) in slacks.iter_mut().zip(self.elements(tensor, index, shape)?) {
                *slack = element.map_or(*slack, |element| stored.of(tensor, element));
            }
        }
        Ok(self.unless_moved(slacks, index, shape))
    }

    /// Notes a store that is about to reach `elements`, one for each lane of `shape`.
    pub(super) fn track_store(
        &mut self,
        kind: StoreKind,
        tensor: TensorId,
        index: &[Coord],
        value: Value,
        shape: &Shape,
        elements: &[Option<usize>],
    ) -> Outcome<()> {
        if self.tracker.is_none() {
            return Ok(());
        }
        let (balls, terms, memory) = (self.balls(value, shape), self.terms(value)?, &self.memory.0[tensor]);
        let is_astray = index.iter().filter_map(|coord| coord.value()).any(|coord| self.tiles[coord].slack.is_some());
        let Tracker { arithmetic, stored, met, .. } = self.tracker.as_mut().expect("slack is tracked");
        stored.unknown.extend(is_astray.then_some(tensor));
        for (element, ball) in elements.iter().zip(balls).filter_map(|(element, ball)| Some(((*element)?, ball))) {
            let slack = match kind {
                StoreKind::Plain => ball.slack,
                StoreKind::Scatter => met.entry((tensor, element)).or_default().with(ball).spread(),
                StoreKind::Atomic(op) => {
                    let fold = met.entry((tensor, element)).or_insert_with(|| {
                        let value = Const { bits: memory.read(element), ..ball.value };
                        *Fold::default().with(Ball { value, slack: stored.of(tensor, element) })
                    });
                    // Another cut hands the atomic a partial sum in as many pieces as that has terms.
                    fold.terms += terms;
                    fold.with(ball).slack(op, ball.value.dtype, *arithmetic)
                }
            };
            stored.set(tensor, element, slack);
        }
        Ok(())
    }
}
