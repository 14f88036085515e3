//! Streams: loads that a loop starts before the iteration that needs them in shared memory.
//!
//! With asynchronous copies, each has a ring of buffers. An iteration waits for its own buffer, and then starts the copy
//! into the one that the previous iteration read. Without them, an iteration writes what the previous one loaded into
//! registers, and loads the next. Either way, a load for an iteration past the end reads nothing.

use std::collections::BTreeSet;

use tilekiln_ir::{self as ir, Axis, Block, Stmt, Value};

use super::{Lowering, Staged, Tile};
use crate::atoms::Atoms;
use crate::layout::{Bit, bit_count, bits_of, leading};
use crate::plan::{How, Need};
use crate::simt::{Async, Inst, Op, Reg, Width};
use crate::swizzle::{Party, Swizzle};

/// The most registers that a thread gives to loads in transit. More would be spilled.
const MOST_HELD: u32 = 32;

/// The streams of one loop.
pub struct Pipeline {
    axis: Axis,
    trips: Reg,
    /// The values of the loop that the loads' coordinates need, in order.
    coordinates: Vec<Value>,
    transit: Transit,
}

/// Where the loads are until their iteration.
enum Transit {
    /// Each load with the first buffer of its ring, and variables for the buffer to read next and to fill next.
    Rings {
        stages: u32,
        rings: Vec<(Value, Staged)>,
        slots: [Reg; 2],
    },
    Registers(Vec<Held>),
}

/// A load that waits in variables, as the words that memory gave. Touching those early would wait for them.
struct Held {
    value: Value,
    /// The bits that number its elements.
    bits: Vec<Bit>,
    /// The elements of one access.
    count: u32,
    variables: Vec<Reg>,
}

impl Lowering<'_> {
    /// Starts the first loads of a loop's streams, if it has any. The loop defines the values `inside`.
    pub(super) fn start_streams(
        &mut self,
        axis: Axis,
        body: &Block,
        inside: &BTreeSet<Value>,
        trips: Reg,
    ) -> Option<Pipeline> {
        let lets: Vec<Value> =
            body.stmts.iter().filter(|stmt| matches!(stmt, Stmt::Let(_))).flat_map(Stmt::results).collect();
        let (mut streams, mut coordinates) = (Vec::new(), BTreeSet::new());
        for &value in &lets {
            let Some(vector) = self.stream_vector(value).filter(|_| self.plan.feeds.channel(value).is_none()) else {
                continue;
            };
            let Some(needed) = self.foreseeable(value, inside) else { continue };
            coordinates.extend(needed);
            streams.push((value, vector));
        }
        let stage: u32 = streams.iter().map(|(value, _)| self.bytes(*value)).sum();
        let room = self.b.target.shared.saturating_sub(self.resident(inside) + self.b.pinned_bytes());
        // Narrower copies would leave shared memory in an order that is slow to read.
        let wide = streams.iter().all(|(value, vector)| self.kernel.values[*value].dtype.bytes() << vector.len() >= 8);
        let stages = room.checked_div(stage)?.min(if wide { self.b.target.stages } else { 1 });
        let words = streams.iter().map(|(value, vector)| self.held_words(*value, vector)).sum::<u32>();
        if stages < 2 && words > MOST_HELD {
            return None;
        }
        let transit = if stages > 1 { self.rings(streams, stages) } else { self.registers(streams) };
        let coordinates = lets.into_iter().filter(|value| coordinates.contains(value)).collect();
        let pipeline = Pipeline { axis, trips, coordinates, transit };
        for early in 0..stages.max(2) - 1 {
            let (trip, slot) = (self.b.like(trips, early.into()), self.b.u32(early));
            self.issue(&pipeline, trip, slot);
        }
        Some(pipeline)
    }

    fn rings(&mut self, streams: Vec<(Value, Vec<Bit>)>, stages: u32) -> Transit {
        let rings = streams.into_iter().map(|(value, vector)| {
            let (data, layout, mut parties) =
                (&self.kernel.values[value], &self.plan.sources[&value][0], self.plan.readers(value));
            parties.insert(0, Party { layout: layout.clone(), registers: vector.clone(), matrices: false });
            let (bits, bytes) = (bits_of(self.kernel, &data.axes), data.dtype.bytes());
            let (swizzle, alignment) = match self.plan.atoms.get(&value) {
                Some(atoms) => (atoms.swizzle(), Atoms::ALIGNMENT),
                None => (Swizzle::new(&bits, bytes, &parties, Some(vector)), Swizzle::ALIGNMENT),
            };
            let (buffer, start) = (self.b.buffer(swizzle.size() * stages, alignment), self.b.u32(0));
            (value, Staged { dtype: data.dtype, swizzle, word: Vec::new(), buffer, start })
        });
        let rings = rings.collect();
        let slots = [0, stages - 1].map(|slot| {
            let slot = self.b.u32(slot);
            self.b.variable_from(slot)
        });
        Transit::Rings { stages, rings, slots }
    }

    fn registers(&mut self, streams: Vec<(Value, Vec<Bit>)>) -> Transit {
        let streams = streams.into_iter().map(|(value, vector)| {
            let bits = leading(&vector, &self.register_bits(value, &self.plan.sources[&value][0]));
            let words = self.held_words(value, &vector);
            Held {
                value,
                bits,
                count: 1 << vector.len(),
                variables: (0..words).map(|_| self.b.variable(Width::B32)).collect(),
            }
        });
        Transit::Registers(streams.collect())
    }

    /// The registers in which a thread would hold a load.
    fn held_words(&self, value: Value, vector: &[Bit]) -> u32 {
        let accesses = self.register_bits(value, &self.plan.sources[&value][0]).len() - vector.len();
        (self.kernel.values[value].dtype.bytes() << vector.len()).div_ceil(4) << accesses
    }

    /// Begins iteration `trip`: stages its loads, and starts later ones.
    pub(super) fn advance_streams(&mut self, pipeline: &Pipeline, trip: Reg) {
        let zero = self.b.u32(0);
        match &pipeline.transit {
            Transit::Rings { stages, rings, slots } => {
                self.wait(rings, stages - 2);
                if rings.iter().any(|(value, _)| self.plan.atoms.contains_key(value)) {
                    self.b.start(Async::Fence);
                }
                let [read, fill] = slots.map(|slot| self.b.get(slot));
                let ahead = self.b.with(Op::Add, trip, (stages - 1).into());
                self.issue(pipeline, ahead, fill);
                let (following, stages) = (self.b.with(Op::Add, read, 1), self.b.u32(*stages));
                let wraps = self.b.equal(following, stages);
                let following = self.b.select(wraps, zero, following);
                self.b.set(slots[0], following);
                self.b.set(slots[1], read);
                for (value, ring) in rings {
                    let staged = self.slot(ring, read);
                    self.staged.insert(*value, staged);
                }
            }
            Transit::Registers(streams) => {
                for Held { value, bits, count, variables } in streams {
                    let (dtype, layout) = (self.kernel.values[*value].dtype, self.plan.sources[value][0].clone());
                    let words: Vec<Reg> = variables.iter().map(|&variable| self.b.get(variable)).collect();
                    let accesses = words.chunks((dtype.bytes() * count).div_ceil(4) as usize);
                    let regs = accesses.flat_map(|words| self.b.unpack(words, dtype, dtype.bytes(), *count)).collect();
                    self.tiles.insert(*value, vec![Tile { dtype, layout, bits: bits.clone(), regs }]);
                    self.stage(*value);
                }
                let next = self.b.with(Op::Add, trip, 1);
                self.issue(pipeline, next, zero);
            }
        }
    }

    /// Waits for the copies past the end, which write zeros, so that their memory is free.
    pub(super) fn finish_streams(&mut self, pipeline: &Pipeline) {
        if let Transit::Rings { rings, .. } = &pipeline.transit {
            self.wait(rings, 0);
        }
    }

    fn wait(&mut self, rings: &[(Value, Staged)], pending: u32) {
        self.b.push(Inst::Wait { pending, rings: rings.iter().map(|(_, ring)| ring.buffer).collect() });
    }

    fn slot(&mut self, ring: &Staged, number: Reg) -> Staged {
        Staged { start: self.b.with(Op::Mul, number, ring.swizzle.size().into()), ..ring.clone() }
    }

    /// Starts the loads of iteration `trip`.
    fn issue(&mut self, pipeline: &Pipeline, trip: Reg, slot: Reg) {
        self.enter_span(pipeline.axis, trip, Some(pipeline.trips));
        pipeline.coordinates.iter().for_each(|&value| self.compute(value));
        match &pipeline.transit {
            Transit::Rings { rings, .. } => {
                rings.iter().for_each(|(value, ring)| self.copy(*value, ring, slot));
                self.b.push(Inst::Commit);
            }
            Transit::Registers(streams) => {
                for Held { value, variables, .. } in streams {
                    let words = self.load_words(*value, &self.plan.sources[value][0]).1;
                    variables.iter().zip(words).for_each(|(&variable, word)| self.b.set(variable, word));
                }
            }
        }
    }

    fn copy(&mut self, value: Value, ring: &Staged, slot: Reg) {
        let (data, layout) = (&self.kernel.values[value], &self.plan.sources[&value][0]);
        let ir::Op::Load { tensor, index, .. } = &data.op else { unreachable!("only a load is streamed") };
        let vectors = self.vectors(*tensor, index, &data.axes, layout, true);
        let (staged, active) = (self.slot(ring, slot), self.owns(layout));
        let places = self.shared_places(&staged, layout, &vectors.bits[vectors.covered..], (ring.start, 0));
        let bytes = data.dtype.bytes() << vectors.covered;
        for ((to, from), when) in places.into_iter().zip(vectors.places).zip(vectors.when) {
            self.b.push(Inst::CopyAsync { to, from, bytes, when, active });
        }
    }

    /// The bits in a vector of a load that is only read from shared memory.
    fn stream_vector(&self, value: Value) -> Option<Vec<Bit>> {
        let ir::Op::Load { tensor, index, fill: None } = &self.kernel.values[value].op else { return None };
        let staged_only = self.plan.needs.get(&value)?.iter().all(|need| need.how != How::Direct);
        let vector = self.plan.run(*tensor, index).map(|run| bits_of(self.kernel, [&run.axis])[..run.bits].to_vec());
        (self.b.target.warps && staged_only && !self.written.contains(tensor)).then(|| vector.unwrap_or_default())
    }

    /// The values of the loop that a load's coordinates need, if they follow from the iteration's number alone.
    fn foreseeable(&self, load: Value, inside: &BTreeSet<Value>) -> Option<BTreeSet<Value>> {
        use ir::Op::*;
        let (mut needed, mut work) = (BTreeSet::new(), vec![load]);
        while let Some(value) = work.pop() {
            let data = &self.kernel.values[value];
            let named = data.op.named_axes();
            let mut bounds = data.axes.union(&named).flat_map(|&axis| self.kernel.axes[axis].range.operands());
            let leaf = matches!(data.op, Const(_) | Scalar(_) | Size(_) | Index(_));
            let pointwise =
                matches!(data.op, Broadcast(..) | Unary(..) | Binary(..) | Compare(..) | Select(..) | Cast(_));
            let free = (leaf || pointwise || value == load) && !self.plan.homes.contains_key(&value);
            if !free || bounds.any(|bound| inside.contains(&bound)) {
                return None;
            }
            work.extend(
                data.op.operands().into_iter().filter(|operand| inside.contains(operand) && needed.insert(*operand)),
            );
        }
        Some(needed)
    }

    fn bytes(&self, value: Value) -> u32 {
        let data = &self.kernel.values[value];
        data.dtype.bytes() << bit_count(self.kernel, &data.axes)
    }

    /// The bytes of shared memory that a loop needs besides its streams: what is staged before it, or computed in it.
    fn resident(&self, inside: &BTreeSet<Value>) -> u32 {
        let staged = |value: Value| match inside.contains(&value) {
            true => self.stream_vector(value).is_none() && !self.plan.homes.contains_key(&value),
            false => self.staged.contains_key(&value) && self.tiles.get(&value).is_some_and(|tiles| tiles.len() == 1),
        };
        let needed = |value: Value, need: &Need| {
            need.depth > self.depth
                && need.how != How::Direct
                && (staged(value) || (need.how == How::Blocks && self.plan.homes.contains_key(&value)))
        };
        let others = self.plan.needs.iter().filter(|&(&value, needs)| needs.iter().any(|need| needed(value, need)));
        others.map(|(&value, _)| self.bytes(value)).sum()
    }
}
