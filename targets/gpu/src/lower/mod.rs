//! Lowers one scheduled, rolled and masked grid to the SIMT IR. This file keeps track of where each value is.

mod arithmetic;
mod axes;
mod control;
mod defer;
mod dot;
mod feed;
mod global;
mod groups;
mod loops;
mod math;
mod order;
mod peel;
mod producer;
mod reduce;
mod scan;
mod send;
mod shared;
mod stream;
mod subgroup;
mod tile;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use axes::Span;
use defer::Deferred;
use feed::Ring;
use groups::Flight;
use rustc_hash::FxHashMap;
use send::Outbox;
use shared::Staged;
use tile::Tile;
use tilekiln_bundle::{Guard, Word};
use tilekiln_ir::{Axis, Combiner, Coord, Grid, Kernel, Op, Size, TensorId, Value};

use crate::layout::{Bit, Layout, bits_of};
use crate::plan::{How, Plan, written};
use crate::simt::{self, Builder, Program, Reg, Type, Width};

/// What the grids of one artifact add to.
#[derive(Default)]
pub struct Findings {
    pub guards: Vec<Guard>,
    pub assertions: Vec<String>,
}

/// The program of a grid, and its number of workgroups.
pub fn lower(plan: &Plan, grid: &Grid, findings: &mut Findings) -> (Program, Size) {
    let mut b = Builder::new(plan.target, 1 << plan.thread_bits);
    let mut lowering = Lowering {
        kernel: plan.kernel,
        plan,
        findings,
        thread: b.op(simt::Op::Thread, Type::U32, &[]),
        b,
        written: written(grid),
        owners: Vec::new(),
        spans: BTreeMap::new(),
        tiles: Default::default(),
        staged: Default::default(),
        deferred: Vec::new(),
        rings: Vec::new(),
        flight: Flight::default(),
        yielded: Default::default(),
        outbox: None,
        settled: Vec::new(),
        depth: 0,
    };
    if !plan.feeds.channels.is_empty() {
        lowering.split(grid);
    }
    lowering.outbox = lowering.open_outbox();
    lowering.each_tile(grid, |this| this.block(&grid.body, &[], &[]));
    lowering.outbox.into_iter().for_each(|outbox| lowering.empty_outbox(outbox));
    let groups = lowering.tile_count(grid);
    (lowering.b.finish(), groups)
}

struct Lowering<'a> {
    kernel: &'a Kernel,
    plan: &'a Plan<'a>,
    findings: &'a mut Findings,
    b: Builder,
    thread: Reg,
    /// The tensors that the grid stores to.
    written: BTreeSet<TensorId>,
    /// The ways in which accesses have dealt elements to threads.
    owners: Vec<(Vec<Coord>, Layout)>,
    /// The current span of each open loop and grid axis.
    spans: BTreeMap<Axis, Span>,
    /// Each value in registers, in the layouts that it has so far.
    tiles: FxHashMap<Value, Vec<Tile>>,
    staged: FxHashMap<Value, Staged>,
    /// The deferred folds of the open loops.
    deferred: Vec<Deferred>,
    /// The ring of each of the plan's channels.
    rings: Vec<Ring>,
    /// What the innermost loop leaves in flight.
    flight: Flight,
    /// For a value that a loop computes and yields, the variables that carry it.
    yielded: FxHashMap<Value, Tile>,
    outbox: Option<Outbox>,
    /// The comparisons that have one answer in this part of the innermost loop.
    settled: Vec<(Value, bool)>,
    /// How deep the current block of the tile IR is nested.
    depth: usize,
}

impl Lowering<'_> {
    fn guard(&mut self, guard: Guard) {
        if !self.findings.guards.contains(&guard) {
            self.findings.guards.push(guard);
        }
    }

    /// Prepares a value for its readers in inner blocks, so that no loop repeats the work.
    fn provide(&mut self, value: Value) {
        let (plan, depth) = (self.plan, self.depth);
        for need in plan.needs.get(&value).into_iter().flatten().filter(|need| need.depth > depth) {
            let bytes = self.kernel.values[value].dtype.bytes() << self.register_bits(value, &need.layout).len();
            match need.how {
                How::Direct => drop(self.fetch(value, &need.layout)),
                How::Fragments if self.held(value, &need.layout).is_some() => {}
                // Fragments of more than 32 registers are better read again and again.
                How::Fragments if bytes <= 128 => {
                    let (staged, zero) = (self.stage(value), self.b.u32(0));
                    let tile = self.read(&staged, &need.layout, self.register_bits(value, &need.layout), (zero, 0));
                    self.tiles.entry(value).or_default().push(tile);
                }
                _ => drop(self.stage(value)),
            }
        }
    }

    fn register_bits(&self, value: Value, layout: &Layout) -> Vec<Bit> {
        layout.registers(bits_of(self.kernel, &self.kernel.values[value].axes))
    }

    fn held(&self, value: Value, layout: &Layout) -> Option<&Tile> {
        self.tiles.get(&value)?.iter().find(|tile| tile.layout == *layout)
    }

    /// A value in `layout`, which has only the value's axes.
    fn fetch(&mut self, value: Value, layout: &Layout) -> Tile {
        if let Some(tile) = self.held(value, layout) {
            return tile.clone();
        }
        let tile = self.convert(&self.tiles[&value][0].clone(), layout);
        self.tiles.entry(value).or_default().push(tile.clone());
        tile
    }

    /// A value broadcast to a tile in `layout` whose registers are numbered by `bits`.
    fn operand(&mut self, value: Value, layout: &Layout, bits: &[Bit]) -> Vec<Reg> {
        self.fetch(value, &layout.project(&self.kernel.values[value].axes)).arranged(bits)
    }

    fn scalar(&self, value: Value) -> Reg {
        self.tiles[&value][0].regs[0]
    }

    /// Computes a value in each layout that the plan gives it.
    fn compute(&mut self, value: Value) {
        let Some(sources) = self.plan.sources.get(&value) else { return };
        let tiles = sources.iter().map(|layout| {
            let bits = self.register_bits(value, layout);
            let regs = self.elements(value, layout, &bits);
            Tile { dtype: self.kernel.values[value].dtype, layout: layout.clone(), bits, regs }
        });
        let tiles = tiles.collect();
        self.tiles.insert(value, tiles);
    }

    /// The registers of a value, numbered by `bits`.
    fn elements(&mut self, value: Value, layout: &Layout, bits: &[Bit]) -> Vec<Reg> {
        let data = &self.kernel.values[value];
        let width = Type::of(data.dtype).width();
        match &data.op {
            Op::Const(constant) => vec![self.b.element(*constant)],
            Op::Scalar(scalar) => {
                let word = self.b.word(Word::Scalar(*scalar), if width == Width::B64 { width } else { Width::B32 });
                vec![self.b.normalize(word, data.dtype)]
            }
            Op::Size(size) => vec![self.size(size, width)],
            Op::Index(axis) => self.indices(*axis, layout, bits),
            Op::Start(axis) => vec![self.span_bound(*axis, false)],
            Op::End(axis) => vec![self.span_bound(*axis, true)],
            Op::Load { .. } => self.load(value, layout, bits),
            Op::Mask { value, axis, fill } => {
                let (regs, fill) = (self.operand(*value, layout, bits), self.b.element(*fill));
                let live = self.live(*axis, layout, bits);
                regs.into_iter().zip(live).map(|(reg, live)| self.b.select(live, reg, fill)).collect()
            }
            Op::Reduce { op, value, axes } => {
                let tile = self.fetch(*value, &self.plan.natural(*value));
                self.reduce(tile, *op, axes).arranged(bits)
            }
            Op::Scan { op, value, axis } => {
                self.combine(&Combiner::of(*op, data.dtype), &[*value], &[*axis].into(), true, layout).arranged(bits)
            }
            Op::Combine { combiner, operands, axes, scan } => {
                self.combine(combiner, operands, axes, *scan, &self.plan.natural(operands[0])).arranged(bits)
            }
            Op::Dot { .. } => self.dot(value, layout, bits),
            Op::Gather { value, axis, index } => self.gather(*value, *axis, *index, layout, bits),
            Op::Compare(..) if let Some(&(_, answer)) = self.settled.iter().find(|(own, _)| *own == value) => {
                vec![self.b.bool(answer); 1 << bits.len()]
            }
            Op::Compare(op, a, b) if let (Some(a), Some(b)) = (self.counted_axis(*a), self.counted_axis(*b)) => {
                self.compare_indices(*op, [a, b], layout, bits)
            }
            op => {
                let operands = op.operands();
                let from = self.kernel.values[operands[0]].dtype;
                let regs: Vec<Vec<Reg>> = operands.iter().map(|&operand| self.operand(operand, layout, bits)).collect();
                let element = |at: usize| {
                    let [a, b, c] = [0, 1, 2].map(|position: usize| regs[position.min(regs.len() - 1)][at]);
                    self.b.pointwise(op, from, data.dtype, [a, b, c])
                };
                (0..1 << bits.len()).map(element).collect()
            }
        }
    }
}
