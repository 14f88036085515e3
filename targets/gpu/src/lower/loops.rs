//! Sequential loops. They bring together [deferred folds](super::defer), [streams](super::stream),
//! [products in flight](super::groups) and [a first part without masks](super::peel).

use std::collections::BTreeSet;

use tilekiln_ir::{Axis, Block, Carried, Value};

use super::peel::Plain;
use super::stream::Pipeline;
use super::{Lowering, Tile};
use crate::plan::may_leave;
use crate::simt::Reg;

/// What the parts of one loop share.
struct Loop<'a> {
    axis: Axis,
    carried: &'a [Carried],
    body: &'a Block,
    /// The values that it defines.
    inside: BTreeSet<Value>,
    /// For each carried tile, the variables that the body reads and sets.
    yields: Vec<Option<Tile>>,
    pipeline: Option<Pipeline>,
    /// How many of its dots stay in flight, and the channel whose slots those go on reading.
    flying: usize,
    late: Option<usize>,
}

impl Lowering<'_> {
    pub(super) fn repeat(&mut self, axis: Axis, carried: &[Carried], body: &Block) {
        let (stmts, outer) = (body.walk(), self.deferred.len());
        let steady = !stmts.iter().any(|stmt| may_leave(stmt));
        let variables = self.start_carrying(carried, body, steady);
        let inside = stmts.iter().flat_map(|stmt| stmt.results()).chain(carried.iter().map(|carried| carried.current));
        let (inside, mut yields): (BTreeSet<Value>, _) = (inside.collect(), variables.clone());
        // What is in flight is added to in place, so the body neither reads nor sets its variables.
        for (own, dot) in self.lasting(carried, body, &inside) {
            let sums = carried.iter().zip(&mut yields).find_map(|(carried, tile)| tile.take_if(|_| *carried == own));
            self.flight.dots.extend(sums.map(|sums| (dot, sums)));
        }
        let flying = self.flight.dots.len();
        let late = inside.iter().find_map(|&value| self.opens(value)).filter(|_| flying > 0);
        let (full, trips) = self.trips(axis);
        let (trips, zero) = (self.b.agreed(trips), self.b.like(trips, 0));
        let yielded = body.exit.values.iter().zip(&yields).filter(|(next, _)| steady && inside.contains(next));
        self.yielded.extend(yielded.filter_map(|(&next, variables)| Some((next, variables.clone()?))));
        let pipeline = steady.then(|| self.start_streams(axis, body, &inside, trips)).flatten();
        let plain = steady.then(|| self.peel(axis, &stmts, &inside, full)).flatten();

        let whole = Loop { axis, carried, body, inside, yields, pipeline, flying, late };
        plain.iter().for_each(|plain| self.part(&whole, zero, plain.trips, Some(plain)));
        self.part(&whole, plain.map_or(zero, |plain| plain.trips), trips, None);

        if flying > 0 {
            let (buffers, ran) = (std::mem::take(&mut self.flight).buffers, self.b.below(zero, trips));
            self.drain(0, &buffers);
            late.into_iter().for_each(|channel| self.release_last(channel, ran));
        }
        whole.pipeline.iter().for_each(|pipeline| self.finish_streams(pipeline));
        for (carried, variables) in carried.iter().zip(&variables) {
            variables.iter().for_each(|variables| self.bind(carried.result, variables));
        }
        self.deferred.split_off(outer).iter().for_each(|deferred| self.finish_fold(deferred));
    }

    /// Variables for each carried tile, at its first value. A deferred fold has its own, and none here.
    fn start_carrying(&mut self, carried: &[Carried], body: &Block, steady: bool) -> Vec<Option<Tile>> {
        let deferred = if steady { self.defer(carried, body) } else { Vec::new() };
        let is_plain = |carried: &Carried| deferred.iter().all(|deferred| deferred.carried != *carried);
        let variables: Vec<_> =
            carried.iter().map(|carried| is_plain(carried).then(|| self.variables(carried.current))).collect();
        self.deferred.extend(deferred);
        self.assign(&variables, &carried.iter().map(|carried| carried.init).collect::<Vec<_>>());
        variables
    }

    /// The trips from `first` to `end`, which may be the `plain` ones.
    fn part(&mut self, whole: &Loop, first: Reg, end: Reg, plain: Option<&Plain>) {
        let Loop { axis, carried, body, ref inside, ref yields, ref pipeline, flying, late } = *whole;
        self.staged.retain(|value, _| !inside.contains(value));
        self.tiles.retain(|value, _| !inside.contains(value));
        let trip = self.b.open_counted(first, end);
        self.depth += 1;
        pipeline.iter().for_each(|pipeline| self.advance_streams(pipeline, trip));
        self.enter_span(axis, trip, None);
        self.spans.entry(axis).and_modify(|span| span.live = span.live.filter(|_| plain.is_none()));
        for (carried, variables) in carried.iter().zip(yields) {
            variables.iter().for_each(|variables| self.bind(carried.current, variables));
        }
        // The streams above load for later iterations, of which nothing is settled.
        self.settled = plain.map(|plain| plain.settled.clone()).unwrap_or_default();
        self.block(body, yields, yields);
        self.settled.clear();
        if flying > 0 {
            self.drain(flying, &[]);
            let zero = self.b.like(trip, 0);
            let later = self.b.below(zero, trip);
            late.into_iter().for_each(|channel| self.release_previous(channel, later));
        }
        self.depth -= 1;
        self.b.close_loop();
    }
}
