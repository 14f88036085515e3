//! Streams: loads that a loop copies to shared memory some iterations before it needs them.
//!
//! Each has a ring of buffers. An iteration waits for its own buffer, and then starts the copy into the one that the
//! previous iteration read. Copies for iterations past the end read nothing.

use std::collections::BTreeSet;

use tilekiln_ir::{self as ir, Axis, Block, Carried, ExitKind, Stmt, Value};

use super::{Lowering, Staged};
use crate::layout::{bit_count, bits_of};
use crate::plan::How;
use crate::simt::{Inst, Op, Reg};
use crate::swizzle::{Party, Swizzle};

/// The streams of one loop.
pub struct Pipeline {
    axis: Axis,
    trips: Reg,
    stages: u32,
    /// Each load, with the first buffer of its ring.
    streams: Vec<(Value, Staged)>,
    /// The values of the loop that the loads' coordinates need, in order.
    coordinates: Vec<Value>,
    /// Variables for the number of the buffer to read next, and to fill next.
    slots: [Reg; 2],
}

impl Lowering<'_> {
    /// Starts the first copies of a loop's streams, if it has any.
    pub(super) fn start_streams(
        &mut self,
        axis: Axis,
        carried: &[Carried],
        body: &Block,
        trips: Reg,
    ) -> Option<Pipeline> {
        let stmts = body.walk();
        let leaves = |stmt: &&Stmt| {
            matches!(stmt, Stmt::Assert { .. }) || stmt.blocks().iter().any(|block| block.exit.kind != ExitKind::Yield)
        };
        if self.b.target.stages < 2 || stmts.iter().any(leaves) {
            return None;
        }
        let inside = stmts.iter().flat_map(|stmt| stmt.results()).chain(carried.iter().map(|carried| carried.current));
        let inside: BTreeSet<Value> = inside.collect();
        let lets: Vec<Value> =
            body.stmts.iter().filter(|stmt| matches!(stmt, Stmt::Let(_))).flat_map(Stmt::results).collect();
        let (mut swizzles, mut coordinates) = (Vec::new(), BTreeSet::new());
        for &value in &lets {
            let Some(swizzle) = self.ring_swizzle(value) else { continue };
            let Some(needed) = self.foreseeable(value, &inside) else { continue };
            coordinates.extend(needed);
            swizzles.push((value, swizzle));
        }
        let stage: u32 = swizzles.iter().map(|(_, swizzle)| swizzle.size()).sum();
        let stages =
            self.b.target.shared.saturating_sub(self.resident(&swizzles)).checked_div(stage)?.min(self.b.target.stages);
        if stages < 2 {
            return None;
        }
        let streams = swizzles.into_iter().map(|(value, swizzle)| {
            let (buffer, start) = (self.b.buffer(swizzle.size() * stages), self.b.u32(0));
            (value, Staged { dtype: self.kernel.values[value].dtype, swizzle, buffer, start })
        });
        let streams = streams.collect();
        let slots = [0, stages - 1].map(|slot| {
            let slot = self.b.u32(slot);
            self.b.variable_from(slot)
        });
        let coordinates = lets.into_iter().filter(|value| coordinates.contains(value)).collect();
        let pipeline = Pipeline { axis, trips, stages, streams, coordinates, slots };
        for early in 0..stages - 1 {
            let (trip, slot) = (self.b.like(trips, early.into()), self.b.u32(early));
            self.copy(&pipeline, trip, slot);
        }
        Some(pipeline)
    }

    /// Begins iteration `trip`.
    pub(super) fn advance_streams(&mut self, pipeline: &Pipeline, trip: Reg) {
        self.wait_for_streams(pipeline, pipeline.stages - 2);
        let [read, fill] = pipeline.slots.map(|slot| self.b.get(slot));
        let ahead = self.b.with(Op::Add, trip, (pipeline.stages - 1).into());
        self.copy(pipeline, ahead, fill);
        let (following, stages, zero) = (self.b.with(Op::Add, read, 1), self.b.u32(pipeline.stages), self.b.u32(0));
        let wraps = self.b.equal(following, stages);
        let following = self.b.select(wraps, zero, following);
        self.b.set(pipeline.slots[0], following);
        self.b.set(pipeline.slots[1], read);
        for (value, ring) in &pipeline.streams {
            let staged = self.slot(ring, read);
            self.staged.insert(*value, staged);
        }
    }

    pub(super) fn wait_for_streams(&mut self, pipeline: &Pipeline, pending: u32) {
        self.b.push(Inst::Wait { pending, rings: pipeline.streams.iter().map(|(_, ring)| ring.buffer).collect() });
    }

    fn slot(&mut self, ring: &Staged, number: Reg) -> Staged {
        Staged { start: self.b.with(Op::Mul, number, ring.swizzle.size().into()), ..ring.clone() }
    }

    /// Starts the copies for iteration `trip`.
    fn copy(&mut self, pipeline: &Pipeline, trip: Reg, slot: Reg) {
        self.enter_span(pipeline.axis, trip, Some(pipeline.trips));
        pipeline.coordinates.iter().for_each(|&value| self.compute(value));
        for (value, ring) in &pipeline.streams {
            let (data, layout) = (&self.kernel.values[*value], &self.plan.sources[value][0]);
            let ir::Op::Load { tensor, index, .. } = &data.op else { continue };
            let vectors = self.vectors(*tensor, index, &data.axes, layout, true);
            let (staged, active) = (self.slot(ring, slot), self.owns(layout));
            let places = self.shared_places(&staged, layout, &vectors.bits[vectors.covered..], (ring.start, 0));
            let bytes = data.dtype.bytes() << vectors.covered;
            for ((to, from), when) in places.into_iter().zip(vectors.places).zip(vectors.when) {
                self.b.push(Inst::CopyAsync { to, from, bytes, when, active });
            }
        }
        self.b.push(Inst::Commit);
    }

    /// The arrangement of a load that is only read from shared memory, and that whole words can copy there.
    fn ring_swizzle(&self, value: Value) -> Option<Swizzle> {
        let data = &self.kernel.values[value];
        let ir::Op::Load { tensor, index, fill: None } = &data.op else { return None };
        let (run, layout) = (self.plan.run(*tensor, index)?, self.plan.sources.get(&value)?[0].clone());
        let staged_only = self.plan.needs[&value].iter().all(|need| need.how != How::Direct);
        if !staged_only || self.written.contains(tensor) || data.dtype.bytes() << run.bits < 4 {
            return None;
        }
        let mut parties = self.readers(value);
        parties.insert(0, Party { registers: self.register_bits(value, &layout), layout, matrices: false });
        let (bits, minor) = (bits_of(self.kernel, &data.axes), bits_of(self.kernel, [&run.axis])[..run.bits].to_vec());
        Some(Swizzle::new(&self.b.target, &bits, data.dtype.bytes(), &parties, Some(minor)))
    }

    /// The values of the loop that a load's coordinates need, if they follow from the iteration's number alone.
    fn foreseeable(&self, load: Value, inside: &BTreeSet<Value>) -> Option<BTreeSet<Value>> {
        use ir::Op::*;
        let (mut needed, mut work) = (BTreeSet::new(), vec![load]);
        while let Some(value) = work.pop() {
            let data = &self.kernel.values[value];
            let named = data.op.named_axes();
            let mut bounds = data.axes.union(&named).flat_map(|&axis| self.kernel.axes[axis].range.operands());
            let pure = matches!(
                data.op,
                Const(_)
                    | Scalar(_)
                    | Size(_)
                    | Index(_)
                    | Broadcast(..)
                    | Unary(..)
                    | Binary(..)
                    | Compare(..)
                    | Select(..)
                    | Cast(_)
            );
            if bounds.any(|bound| inside.contains(&bound))
                || self.plan.homes.contains_key(&value)
                || !(pure || value == load)
            {
                return None;
            }
            work.extend(
                data.op.operands().into_iter().filter(|operand| inside.contains(operand) && needed.insert(*operand)),
            );
        }
        Some(needed)
    }

    /// The bytes of the other operands that dots read from shared memory a block at a time.
    fn resident(&self, streams: &[(Value, Swizzle)]) -> u32 {
        let others = self.plan.needs.iter().filter(|(value, needs)| {
            needs.iter().any(|need| need.how == How::Blocks && need.depth > self.depth)
                && streams.iter().all(|(stream, _)| stream != *value)
        });
        let others = others.map(|(&value, _)| &self.kernel.values[value]);
        let streamable = |data: &&ir::ValueData| {
            matches!(data.op, ir::Op::Load { .. }) && data.axes.iter().any(|axis| self.is_unopened(*axis))
        };
        others
            .filter(|data| !streamable(data))
            .map(|data| data.dtype.bytes() << bit_count(self.kernel, &data.axes))
            .sum()
    }

    /// Whether `axis` belongs to a loop that the lowering has yet to reach.
    fn is_unopened(&self, axis: Axis) -> bool {
        self.kernel.axes[axis].kind == ir::AxisKind::Span && !self.spans.contains_key(&axis)
    }
}
