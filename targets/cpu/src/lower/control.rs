//! Statements, loops and branches.

use tilekiln_ir::{self as ir, Axis, Block, Carried, Combiner, ExitKind, Op, Range, Value};

use super::nest::Point;
use super::{Lowering, Span};
use crate::plan::{Storage, capacity, may_wrap, spread};
use crate::vector::{Binary, Label, Lane, Reg, Stmt, Type};

/// Where `continue` and `break` go, and the tiles that they set.
pub struct OpenLoop {
    next: Label,
    done: Label,
    carried: Vec<Value>,
}

impl Lowering<'_> {
    /// Lowers the block at a position, whose yield sets `results`.
    pub(super) fn block(&mut self, block: &Block, mut position: usize, results: &[Value]) {
        for stmt in &block.stmts {
            let first = position + 1;
            self.position = position;
            position = first + stmt.blocks().iter().map(Storage::steps).sum::<usize>();
            self.b.freeze_memory();
            if self.in_parts && self.has_loops(stmt) {
                let part = self.apart(|this| this.statement(stmt, first));
                self.b.push(Stmt::Part(part));
            } else {
                self.statement(stmt, first);
            }
            self.adopt(&stmt.results());
        }
        match (block.exit.kind, self.loops.last()) {
            (ExitKind::Yield, _) | (_, None) => self.hand_over(&block.exit.values, results),
            (kind, Some(open)) => {
                let (label, carried) =
                    (if kind == ExitKind::Break { open.done } else { open.next }, open.carried.clone());
                self.hand_over(&block.exit.values, &carried);
                self.b.push(Stmt::Leave(label));
            }
        }
    }

    /// Whether a statement makes code, and leaves all its results in memory.
    fn has_loops(&self, stmt: &ir::Stmt) -> bool {
        match stmt {
            ir::Stmt::Let(value) => self.plan.buffers.contains_key(value),
            _ => !matches!(stmt, ir::Stmt::Assert { .. }),
        }
    }

    /// `first` is the position of its first inner statement.
    fn statement(&mut self, stmt: &ir::Stmt, first: usize) {
        match stmt {
            ir::Stmt::Let(value) => self.define(*value),
            ir::Stmt::Store { kind, tensor, index, value, .. } => self.store(*kind, *tensor, index, *value),
            ir::Stmt::For { axis, carried, body } => self.sequence(*axis, carried, body, first),
            ir::Stmt::If { condition, arms, results } => {
                let condition = self.scalar(*condition);
                self.branch(
                    condition,
                    |this| this.block(&arms[0], first, results),
                    |this| this.block(&arms[1], first + Storage::steps(&arms[0]), results),
                );
            }
            ir::Stmt::Assert { condition, message, location } => {
                self.assertions.push(format!("{location}: {message}"));
                let (condition, status) = (self.scalar(*condition), self.assertions.len() as u32);
                self.b.push(Stmt::If(condition, Vec::new(), vec![Stmt::Return(status)]));
            }
        }
    }

    /// Reads those of the stored `values` that have one element into registers, before their buffers can be reused.
    fn adopt(&mut self, values: &[Value]) {
        self.b.freeze_memory();
        for &value in values {
            if self.plan.buffers.contains_key(&value) && spread(self.kernel, &self.kernel.values[value].axes).is_empty()
            {
                let reg = self.scalar(value);
                self.scalars.insert(value, reg);
            }
        }
    }

    fn define(&mut self, value: Value) {
        let data = &self.kernel.values[value];
        if let Some(bytes) = self.byte_dot(value) {
            self.pack(bytes);
        }
        match &data.op {
            Op::Reduce { op, .. } | Op::Scan { op, .. } => self.fold(value, &Combiner::of(*op, data.dtype)),
            Op::Combine { combiner, .. } => self.fold(value, combiner),
            Op::Dot { lhs, rhs, axes, acc, .. } if !self.plan.storage.is_inline_dot(value) => {
                self.dot(value, [*lhs, *rhs], axes, *acc)
            }
            _ if spread(self.kernel, &data.axes).is_empty() => {
                let reg = self.compute(value, &mut Point::default());
                self.scalars.insert(value, reg);
            }
            _ if self.plan.storage.written.get(&value).is_some_and(|&written| written != self.position) => {}
            _ if self.plan.buffers.contains_key(&value) => self.materialise(value),
            _ => {}
        }
    }

    pub(super) fn branch(&mut self, condition: Reg, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        match self.b.known_int(condition) {
            Some(0) => otherwise(self),
            Some(_) => then(self),
            None => {
                let (then, otherwise) = (self.apart(then), self.apart(otherwise));
                self.b.push(Stmt::If(condition, then, otherwise));
            }
        }
    }

    /// The vector that `then` computes if a condition holds, and else the one that `otherwise` does.
    pub(super) fn either(
        &mut self,
        lane: Lane,
        condition: Reg,
        then: impl FnOnce(&mut Self) -> Reg,
        otherwise: impl FnOnce(&mut Self) -> Reg,
    ) -> Reg {
        let unset = self.b.constant(Type { lane, vector: true }, 0);
        let result = self.b.copy(unset);
        self.branch(
            condition,
            |this| {
                let reg = then(this);
                this.b.assign(result, reg);
            },
            |this| {
                let reg = otherwise(this);
                this.b.assign(result, reg);
            },
        );
        self.b.copy(result)
    }

    /// The statements that `body` makes, in a scope of their own.
    fn apart(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        self.b.open();
        body(self);
        self.b.close()
    }

    /// Wraps what `body` makes in a block that can be left early, if that is `needed`.
    pub(super) fn labelled(&mut self, needed: bool, label: Label, body: impl FnOnce(&mut Self)) {
        if !needed {
            return body(self);
        }
        let stmts = self.apart(body);
        self.b.push(Stmt::Block(label, stmts));
    }

    fn sequence(&mut self, axis: Axis, carried: &[Carried], body: &Block, position: usize) {
        carried.iter().for_each(|carried| self.fill(carried.current, carried.init));
        let current: Vec<Value> = carried.iter().map(|carried| carried.current).collect();
        let (next, done) = (self.b.label(), self.b.label());
        let blocks = body.walk().into_iter().flat_map(ir::Stmt::blocks).chain([body]);
        let leaves = blocks.into_iter().any(|block| block.exit.kind != ExitKind::Yield);
        let ((start, end), step) = (self.bounds(axis), capacity(self.kernel, axis));
        let even = step == 1 || self.kernel.axes[axis].range.static_length().is_some_and(|n| n % u64::from(step) == 0);
        self.loops.push(OpenLoop { next, done, carried: current.clone() });
        let wraps = step > 1 && may_wrap(self.kernel, axis);
        self.labelled(leaves || wraps, done, |this| {
            this.count(start, end, step, &mut |this, start| {
                let (full, left) = (this.b.int(step.into()), this.b.binary(Binary::Sub, end, start));
                let last = wraps.then(|| this.b.with(Binary::Below, left, step + 1));
                let extent = match last {
                    _ if even => full,
                    Some(last) => this.b.select(last, left, full),
                    None => this.b.binary(Binary::Min, full, left),
                };
                this.spans.insert(axis, Span { start, extent });
                this.adopt(&current);
                this.labelled(leaves, next, |this| this.block(body, position, &current));
                if let Some(last) = last {
                    this.branch(last, |this| this.b.push(Stmt::Leave(done)), |_| {});
                }
            });
        });
        self.loops.pop();
    }

    /// The start and the end of an axis' whole range.
    pub(super) fn bounds(&mut self, axis: Axis) -> (Reg, Reg) {
        match &self.kernel.axes[axis].range {
            Range::Sizes(start, end) => (self.size(start), self.size(end)),
            Range::Values(start, end) => (self.scalar(*start), self.scalar(*end)),
        }
    }

    pub(super) fn span(&mut self, axis: Axis) -> Span {
        if let Some(&span) = self.spans.get(&axis) {
            return span;
        }
        let (start, end) = self.bounds(axis);
        let end = self.b.binary(Binary::Max, end, start);
        Span { start, extent: self.b.binary(Binary::Sub, end, start) }
    }
}
