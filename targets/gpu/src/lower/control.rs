//! Blocks of statements, branches and assertions.

use tilekiln_bundle::Word;
use tilekiln_ir::{BinaryOp, Block, ExitKind, Stmt, Value};

use super::{Lowering, Tile};
use crate::simt::{Inst, Type};

impl Lowering<'_> {
    /// `yields` and `carries` are the variables that take the values of the block's exit.
    pub(super) fn block(&mut self, block: &Block, yields: &[Option<Tile>], carries: &[Option<Tile>]) {
        let mut channels = Vec::new();
        for (position, stmt) in block.stmts.iter().enumerate() {
            match stmt {
                Stmt::Let(value) => {
                    if let Some(channel) = self.opens(*value) {
                        self.acquire(channel);
                        // Products in flight still read their slot, so their loop releases it later.
                        channels.extend(self.flight.dots.is_empty().then_some(channel));
                    }
                    self.define(*value);
                }
                Stmt::Store { kind, tensor, index, value, .. } => self.store(*kind, *tensor, index, *value),
                Stmt::For { axis, carried, body } => self.repeat(*axis, carried, body),
                Stmt::If { condition, arms, results } => self.branch(*condition, arms, results, carries),
                Stmt::Assert { condition, message, location } => {
                    self.assert(*condition, format!("{location}: {message}"))
                }
            }
            let channels = channels.iter().filter(|&&channel| self.plan.feeds.channels[channel].last == position);
            channels.for_each(|&channel| self.release(channel));
        }
        self.assign(if block.exit.kind == ExitKind::Yield { yields } else { carries }, &block.exit.values);
        match block.exit.kind {
            ExitKind::Yield => {}
            ExitKind::Continue => self.b.push(Inst::Continue),
            ExitKind::Break => self.b.push(Inst::Break),
        }
    }

    fn define(&mut self, value: Value) {
        if let Some((_, sums)) = self.flight.dots.iter().find(|(dot, _)| *dot == value) {
            let buffers = self.multiply(value, &sums.clone(), true);
            return self.flight.buffers.extend(buffers);
        }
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
}
