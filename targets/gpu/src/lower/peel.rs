//! Splitting a tensor-core loop in two, so that most of its spans need no masks. Masks would keep the cores waiting.
//!
//! The first part takes the spans that are full, and that lie wholly before each bound which their positions are compared
//! with, such as the diagonal of causal attention. Those comparisons are then constants.

use std::collections::BTreeSet;

use tilekiln_ir::{self as ir, Affine, Axis, CompareOp, Coord, Stmt, Value};

use super::Lowering;
use crate::layout::capacity;
use crate::plan::Method;
use crate::simt::{Op, Reg, Type, Width};

/// The first part of a loop.
pub struct Plain {
    pub trips: Reg,
    /// The comparisons that have one answer there.
    pub settled: Vec<(Value, bool)>,
}

impl Lowering<'_> {
    /// The first part of a loop with `full` full spans, if it is worth having. The loop defines the values `inside`.
    pub(super) fn peel(&mut self, axis: Axis, stmts: &[&Stmt], inside: &BTreeSet<Value>, full: Reg) -> Option<Plain> {
        let on_cores =
            |value: &Value| matches!(self.plan.methods.get(value), Some(Method::Cores(_) | Method::Groups(_)));
        let flat = !stmts.iter().any(|stmt| matches!(stmt, Stmt::For { .. }));
        if !(self.plan.variant.dense && flat && inside.iter().any(on_cores)) {
            return None;
        }
        let (mut plain, mut masked) = (Plain { trips: full, settled: Vec::new() }, false);
        for &value in inside.iter().filter(|value| self.plan.needs.contains_key(value)) {
            let (bound, answer) = match self.kernel.values[value].op {
                ir::Op::Mask { axis: own, .. } => {
                    masked |= own == axis;
                    continue;
                }
                ir::Op::Compare(op, a, b) if self.counted_axis(a) == Some(axis) => (b, op.holds(&0, &1)),
                ir::Op::Compare(op, a, b) if self.counted_axis(b) == Some(axis) => (a, op.holds(&1, &0)),
                _ => continue,
            };
            let Some(lowest) = self.lowest(bound, axis, inside) else { continue };
            let first = self.extent(axis).0;
            let (lowest, signed) = (self.b.resize(lowest, true, self.b.width(first)), self.b.width(first).signed());
            let end = self.b.op(Op::Max, signed, &[lowest, first]);
            let before = self.b.sub(end, first);
            let spans = self.b.with(Op::Shr, before, capacity(self.kernel, axis).ilog2().into());
            plain.trips = self.b.op(Op::Min, self.b.width(spans).unsigned(), &[plain.trips, spans]);
            plain.settled.push((value, answer));
        }
        (masked || !plain.settled.is_empty()).then_some(plain)
    }

    /// A number that no lane of an i32 tile is below, if the tile only counts up and is the same throughout the loop.
    fn lowest(&mut self, tile: Value, looped: Axis, inside: &BTreeSet<Value>) -> Option<Reg> {
        let Affine { constant, axes, opaque } = Affine::of(self.kernel, Coord::Value(tile));
        let is_outer_scalar = |value: &Value| self.kernel.values[*value].axes.is_empty() && !inside.contains(value);
        let is_outer =
            |axis: &Axis| *axis != looped && self.kernel.axes[*axis].range.operands().iter().all(is_outer_scalar);
        if !opaque.keys().all(is_outer_scalar) || !axes.iter().all(|(axis, step)| is_outer(axis) && *step == 1.into()) {
            return None;
        }
        let (mut first, mut spread) = (self.size(&constant, Width::B32), 0);
        for axis in axes.into_keys() {
            let start = self.span(axis).start;
            let start = self.b.resize(start, true, Width::B32);
            (first, spread) = (self.b.add(first, start), spread + i64::from(capacity(self.kernel, axis)));
        }
        for (value, factor) in opaque {
            let factor = self.size(&factor, Width::B32);
            let term = self.b.mul(self.scalar(value), factor);
            first = self.b.add(first, term);
        }
        // Later lanes could wrap round.
        let (most, zero) = (self.b.like(first, i64::from(i32::MAX) - spread), self.b.u32(0));
        let safe = self.b.compare(CompareOp::Le, Type::I32, first, most);
        Some(self.b.select(safe, first, zero))
    }
}
