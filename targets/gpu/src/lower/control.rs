//! Statements: loops, branches and assertions, and the variables that carry tiles through them.

use std::collections::BTreeSet;

use tilekiln_bundle::Word;
use tilekiln_ir::{Axis, BinaryOp, Block, Carried, ExitKind, Stmt, Value};

use super::{Lowering, Tile};
use crate::plan::may_leave;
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
        let inside = stmts.iter().flat_map(|stmt| stmt.results()).chain(carried.iter().map(|carried| carried.current));
        let inside: BTreeSet<Value> = inside.collect();
        // What is in flight is added to in place, so the body neither reads nor sets its variables.
        let (lasting, mut yields) = (self.lasting(carried, body, &inside), variables.clone());
        for (own, dot) in lasting {
            let sums = carried.iter().zip(&mut yields).find_map(|(carried, tile)| tile.take_if(|_| *carried == own));
            self.flight.dots.extend(sums.map(|sums| (dot, sums)));
        }
        let late = inside.iter().find_map(|&value| self.opens(value));
        let (flying, late) = (self.flight.dots.len(), late.filter(|_| !self.flight.dots.is_empty()));
        let (full, trips) = self.trips(axis);
        let (trips, zero) = (self.b.agreed(trips), self.b.like(trips, 0));
        let yielded = body.exit.values.iter().zip(&yields).filter(|(next, _)| steady && inside.contains(next));
        self.yielded.extend(yielded.filter_map(|(&next, variables)| Some((next, variables.clone()?))));
        let pipeline = steady.then(|| self.start_streams(axis, body, &inside, trips)).flatten();
        // Each part is a loop: its first trip, the trip that it stops before, and what is settled if it is the plain one.
        let parts = match steady.then(|| self.peel(axis, &stmts, &inside, full)).flatten() {
            Some(plain) => vec![(zero, plain.trips, Some(plain.settled)), (plain.trips, trips, None)],
            None => vec![(zero, trips, None)],
        };
        for (first, end, settled) in parts {
            let full = settled.is_some();
            self.staged.retain(|value, _| !inside.contains(value));
            self.tiles.retain(|value, _| !inside.contains(value));
            let trip = self.b.open_counted(first, end);
            self.depth += 1;
            pipeline.iter().for_each(|pipeline| self.advance_streams(pipeline, trip));
            self.enter_span(axis, trip, None);
            self.spans.entry(axis).and_modify(|span| span.live = span.live.filter(|_| !full));
            for (carried, variables) in carried.iter().zip(&yields) {
                variables.iter().for_each(|variables| self.bind(carried.current, variables));
            }
            // The streams above load for later iterations, of which nothing is settled.
            self.settled = settled.unwrap_or_default();
            self.block(body, &yields, &yields);
            self.settled.clear();
            if flying > 0 {
                self.drain(flying, &[]);
                let later = self.b.below(zero, trip);
                late.into_iter().for_each(|channel| self.release_previous(channel, later));
            }
            self.depth -= 1;
            self.b.close_loop();
        }
        if flying > 0 {
            let (buffers, ran) = (std::mem::take(&mut self.flight).buffers, self.b.below(zero, trips));
            self.drain(0, &buffers);
            late.into_iter().for_each(|channel| self.release_last(channel, ran));
        }
        pipeline.iter().for_each(|pipeline| self.finish_streams(pipeline));
        plain().for_each(|(carried, variables)| self.bind(carried.result, variables));
        self.deferred.split_off(outer).iter().for_each(|deferred| self.finish_fold(deferred));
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
