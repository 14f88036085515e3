//! Statements: loops, branches and assertions, and the variables that carry tiles through them.

use std::collections::BTreeSet;

use tilekiln_bundle::Word;
use tilekiln_ir::{self as ir, Axis, BinaryOp, Block, Carried, ExitKind, Stmt, Value};

use super::{Lowering, Tile};
use crate::plan::Method;
use crate::simt::{Inst, Type};

/// Whether control may go anywhere but to the next statement.
fn may_leave(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Assert { .. }) || stmt.blocks().iter().any(|block| block.exit.kind != ExitKind::Yield)
}

impl Lowering<'_> {
    /// `yields` and `carries` are the variables that take the values of the block's exit.
    pub(super) fn block(&mut self, block: &Block, yields: &[Option<Tile>], carries: &[Option<Tile>]) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.define(*value),
                Stmt::Store { kind, tensor, index, value, .. } => self.store(*kind, *tensor, index, *value),
                Stmt::For { axis, carried, body } => self.repeat(*axis, carried, body),
                Stmt::If { condition, arms, results } => self.branch(*condition, arms, results, carries),
                Stmt::Assert { condition, message, location } => {
                    self.assert(*condition, format!("{location}: {message}"))
                }
            }
        }
        self.assign(if block.exit.kind == ExitKind::Yield { yields } else { carries }, &block.exit.values);
        match block.exit.kind {
            ExitKind::Yield => {}
            ExitKind::Continue => self.b.push(Inst::Continue),
            ExitKind::Break => self.b.push(Inst::Break),
        }
    }

    fn define(&mut self, value: Value) {
        match self.deferred.iter().find(|deferred| deferred.term == value || deferred.next == value) {
            Some(deferred) if deferred.term == value => self.add_term(&deferred.clone()),
            Some(_) => {}
            None => {
                // A stream has staged its value already.
                if !self.staged.contains_key(&value) {
                    self.compute(value);
                }
                self.provide(value);
            }
        }
    }

    fn repeat(&mut self, axis: Axis, carried: &[Carried], body: &Block) {
        let (stmts, outer) = (body.walk(), self.deferred.len());
        let steady = !stmts.iter().any(|stmt| may_leave(stmt));
        let deferred = if steady { self.defer(carried, body) } else { Vec::new() };
        // A deferred fold has variables of its own, and none here.
        let variables = carried.iter().map(|carried| {
            let plain = deferred.iter().all(|deferred| deferred.carried != *carried);
            plain.then(|| self.variables(carried.current))
        });
        let variables: Vec<Option<Tile>> = variables.collect();
        let plain =
            || carried.iter().zip(&variables).filter_map(|(carried, variables)| Some((carried, variables.as_ref()?)));
        self.deferred.extend(deferred);
        self.assign(&variables, &carried.iter().map(|carried| carried.init).collect::<Vec<_>>());
        let (full, trips) = self.trips(axis);
        let (trips, zero) = (self.b.agreed(trips), self.b.like(trips, 0));
        let inside = stmts.iter().flat_map(|stmt| stmt.results()).chain(carried.iter().map(|carried| carried.current));
        let inside: BTreeSet<Value> = inside.collect();
        let pipeline = steady.then(|| self.start_streams(axis, body, &inside, trips)).flatten();
        // Each part is a loop: its first trip, the trip that it stops before, and whether all of its spans are full.
        let parts = if steady && self.is_worth_peeling(axis, &stmts) {
            vec![(zero, full, true), (full, trips, false)]
        } else {
            vec![(zero, trips, false)]
        };
        for (first, end, full) in parts {
            self.staged.retain(|value, _| !inside.contains(value));
            let trip = self.b.open_counted(first, end);
            self.depth += 1;
            pipeline.iter().for_each(|pipeline| self.advance_streams(pipeline, trip));
            self.enter_span(axis, trip, None);
            self.spans.entry(axis).and_modify(|span| span.live = span.live.filter(|_| !full));
            plain().for_each(|(carried, variables)| self.bind(carried.current, variables));
            self.block(body, &variables, &variables);
            self.depth -= 1;
            self.b.close_loop();
        }
        pipeline.iter().for_each(|pipeline| self.finish_streams(pipeline));
        plain().for_each(|(carried, variables)| self.bind(carried.result, variables));
        self.deferred.split_off(outer).iter().for_each(|deferred| self.finish_fold(deferred));
    }

    /// Whether a ragged last span gets code of its own, so that the others need no masks. That pays where masks would
    /// keep tensor cores waiting.
    fn is_worth_peeling(&self, axis: Axis, stmts: &[&Stmt]) -> bool {
        let values: Vec<Value> = stmts.iter().flat_map(|stmt| stmt.results()).collect();
        let masks =
            |value: &Value| matches!(self.kernel.values[*value].op, ir::Op::Mask { axis: own, .. } if own == axis);
        self.plan.variant.dense
            && !stmts.iter().any(|stmt| matches!(stmt, Stmt::For { .. }))
            && values.iter().any(masks)
            && values.iter().any(|value| matches!(self.plan.methods.get(value), Some(Method::Cores(_))))
    }

    fn branch(&mut self, condition: Value, arms: &[Block; 2], results: &[Value], carries: &[Option<Tile>]) {
        let variables: Vec<Option<Tile>> = results.iter().map(|&result| Some(self.variables(result))).collect();
        let condition = self.scalar(condition);
        let condition = self.b.agreed(condition);
        self.depth += 1;
        let arms = arms.each_ref().map(|arm| {
            self.b.open();
            self.block(arm, &variables, carries);
            self.b.close()
        });
        self.depth -= 1;
        self.b.push(Inst::If(condition, arms));
        results.iter().zip(variables.iter().flatten()).for_each(|(&result, variables)| self.bind(result, variables));
    }

    fn assert(&mut self, condition: Value, message: String) {
        self.findings.assertions.push(message);
        let holds = self.scalar(condition);
        let holds = self.b.agreed(holds);
        let (failed, value) = (self.b.not(holds), self.b.u32(self.findings.assertions.len() as u32));
        let zero = self.b.u32(0);
        let place = self.place(Word::Status, zero, 4);
        let when = self.b.equal(self.thread, zero);
        self.b
            .only_if(failed, vec![Inst::Atomic { op: BinaryOp::Max, ty: Type::U32, place, value, when }, Inst::Return]);
    }

    /// Variables that can hold `value` in its home.
    fn variables(&mut self, value: Value) -> Tile {
        let (layout, dtype) = (self.plan.homes[&value].clone(), self.kernel.values[value].dtype);
        let bits = self.register_bits(value, &layout);
        let regs = (0..1 << bits.len()).map(|_| self.b.variable(Type::of(dtype).width())).collect();
        Tile { dtype, layout, bits, regs }
    }

    fn assign(&mut self, variables: &[Option<Tile>], values: &[Value]) {
        for (variables, &value) in variables.iter().zip(values) {
            let Some(variables) = variables else { continue };
            let regs = self.operand(value, &variables.layout, &variables.bits);
            variables.regs.iter().zip(regs).for_each(|(&variable, reg)| self.b.set(variable, reg));
        }
    }

    /// What variables hold now.
    pub(super) fn snapshot(&mut self, variables: &Tile) -> Tile {
        Tile { regs: variables.regs.iter().map(|&variable| self.b.get(variable)).collect(), ..variables.clone() }
    }

    fn bind(&mut self, value: Value, variables: &Tile) {
        let tile = self.snapshot(variables);
        self.tiles.insert(value, vec![tile]);
        self.provide(value);
    }
}
