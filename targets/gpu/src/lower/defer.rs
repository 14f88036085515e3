//! Folds that a loop only accumulates. Each thread keeps a partial result, and the threads meet once, after the loop.

use rustc_hash::FxHashMap;
use tilekiln_ir::{Axes, BinaryOp, Block, Carried, Const, Op, Stmt, Value};

use super::{Lowering, Tile};
use crate::plan::{Method, reads};

/// A carried tile whose next value is itself, combined with a fold.
#[derive(Clone)]
pub struct Deferred {
    pub carried: Carried,
    /// The reduction or the direct dot.
    pub term: Value,
    /// What the loop yields, which may be the term.
    pub next: Value,
    op: BinaryOp,
    axes: Axes,
    /// Variables, in a layout that still has bits of the folded axes.
    partial: Tile,
}

impl Lowering<'_> {
    /// Finds a loop's deferred folds, and starts each at its identity. Every iteration must reach the body's end.
    pub(super) fn defer(&mut self, carried: &[Carried], body: &Block) -> Vec<Deferred> {
        let uses = self.uses(body);
        let once = |value: &Value| uses.get(value) == Some(&1);
        let local = |value: &Value| once(value) && body.stmts.contains(&Stmt::Let(*value));
        let mut all = Vec::new();
        for (&carried, &next) in carried.iter().zip(&body.exit.values) {
            let (op, term, acc) = match self.kernel.values[next].op {
                Op::Binary(op, a, b) if a == carried.current || b == carried.current => {
                    (op, if a == carried.current { b } else { a }, None)
                }
                _ => (BinaryOp::Add, next, Some(carried.current)),
            };
            let data = &self.kernel.values[term];
            let (layout, axes) = match (&data.op, self.plan.methods.get(&term)) {
                (Op::Reduce { op: own, value, axes }, _) if *own == op && acc.is_none() => {
                    (self.plan.natural(*value), axes)
                }
                (Op::Dot { acc: own, axes, .. }, Some(Method::Direct(layout)))
                    if op == BinaryOp::Add && *own == acc =>
                {
                    (layout.clone(), axes)
                }
                _ => continue,
            };
            let alone =
                once(&carried.current) && local(&term) && local(&next) && data.axes == self.kernel.values[next].axes;
            let Some(identity) = op.identity(data.dtype).filter(|_| alone) else { continue };
            // Only a negative zero leaves every float as it is.
            let identity =
                if op == BinaryOp::Add && data.dtype.is_float() { Const::float(data.dtype, -0.0) } else { identity };
            let (bits, identity) = (self.register_bits(term, &layout), self.b.element(identity));
            let regs = (0..1 << bits.len()).map(|_| self.b.variable_from(identity)).collect();
            all.push(Deferred {
                carried,
                term,
                next,
                op,
                axes: axes.clone(),
                partial: Tile { dtype: data.dtype, layout, bits, regs },
            });
        }
        all
    }

    /// How often each value is read in a block.
    pub(super) fn uses(&self, block: &Block) -> FxHashMap<Value, u32> {
        let mut read = block.exit.values.clone();
        read.extend(block.stmts.iter().flat_map(|stmt| reads(self.kernel, stmt)));
        read.extend(self.plan.roles.of.keys().flat_map(|&axis| self.kernel.axes[axis].range.operands()));
        let mut uses = FxHashMap::default();
        read.into_iter().for_each(|value| *uses.entry(value).or_default() += 1);
        uses
    }

    /// Adds this iteration's term to each thread's partial result.
    pub(super) fn add_term(&mut self, deferred: &Deferred) {
        let Deferred { op, axes, partial, .. } = deferred;
        let mut sum = self.snapshot(partial);
        match self.kernel.values[deferred.term].op {
            Op::Dot { lhs, rhs, .. } => self.add_products(&mut sum, [lhs, rhs], axes),
            ref reduction => {
                let tile = self.fetch(reduction.operands()[0], &partial.layout);
                let folded = self.fold_registers(tile, *op, axes).arranged(&sum.bits);
                sum.regs
                    .iter_mut()
                    .zip(folded)
                    .for_each(|(reg, term)| *reg = self.b.binary(*op, sum.dtype, *reg, term));
            }
        }
        self.set_all(partial, &sum);
    }

    /// Gives the loop's result its value.
    pub(super) fn finish_fold(&mut self, Deferred { carried, op, axes, partial, .. }: &Deferred) {
        let (partial, home) = (self.snapshot(partial), &self.plan.homes[&carried.result]);
        let mut total = self.reduce(partial, *op, axes);
        if total.layout != *home {
            total = self.convert(&total, home);
        }
        let init = self.operand(carried.init, home, &total.bits);
        total.regs.iter_mut().zip(init).for_each(|(reg, init)| *reg = self.b.binary(*op, total.dtype, init, *reg));
        self.tiles.insert(carried.result, vec![total]);
        self.provide(carried.result);
    }
}
