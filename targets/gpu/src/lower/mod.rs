//! Lowers one scheduled, rolled and masked grid to the SIMT IR. This file walks the statements.

mod arithmetic;
mod axes;
mod dot;
mod global;
mod math;
mod reduce;
mod shared;
mod stream;
mod tile;

use std::collections::{BTreeMap, BTreeSet};

use axes::Span;
use rustc_hash::FxHashMap;
use shared::Staged;
use tile::Tile;
use tilekiln_bundle::{Guard, Word};
use tilekiln_ir::{Axis, BinaryOp, Block, Carried, Coord, ExitKind, Grid, Kernel, Op, Size, Stmt, TensorId, Value};

use crate::layout::{Bit, Layout, bits_of};
use crate::plan::{How, Plan};
use crate::simt::{self, Builder, Inst, Program, Reg, Type, Width};

/// What the grids of one artifact add to.
#[derive(Default)]
pub struct Findings {
    pub guards: Vec<Guard>,
    pub assertions: Vec<String>,
}

/// The program of a grid, and its number of workgroups.
pub fn lower(plan: &Plan, grid: &Grid, findings: &mut Findings) -> (Program, Size) {
    let mut b = Builder::new(plan.target, 1 << plan.thread_bits);
    let stores = grid.body.walk().into_iter().filter_map(|stmt| match stmt {
        Stmt::Store { tensor, .. } => Some(*tensor),
        _ => None,
    });
    let mut lowering = Lowering {
        kernel: plan.kernel,
        plan,
        findings,
        thread: b.op(simt::Op::Thread, Type::U32, &[]),
        b,
        written: stores.collect(),
        owners: Vec::new(),
        spans: BTreeMap::new(),
        tiles: Default::default(),
        staged: Default::default(),
        depth: 0,
    };
    let groups = lowering.enter_grid(grid);
    lowering.block(&grid.body, &[], &[]);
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
    /// How deep the current block of the tile IR is nested.
    depth: usize,
}

impl Lowering<'_> {
    fn guard(&mut self, guard: Guard) {
        if !self.findings.guards.contains(&guard) {
            self.findings.guards.push(guard);
        }
    }

    /// `yields` and `carries` are the variables that take the values of the block's exit.
    fn block(&mut self, block: &Block, yields: &[Tile], carries: &[Tile]) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => {
                    // A stream has staged its value already.
                    if !self.staged.contains_key(value) {
                        self.compute(*value);
                    }
                    self.provide(*value);
                }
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

    fn repeat(&mut self, axis: Axis, carried: &[Carried], body: &Block) {
        let variables: Vec<Tile> = carried.iter().map(|carried| self.variables(carried.current)).collect();
        self.assign(&variables, &carried.iter().map(|carried| carried.init).collect::<Vec<_>>());
        let trips = self.trips(axis);
        let trips = self.b.agreed(trips);
        let pipeline = self.start_streams(axis, carried, body, trips);
        let trip = self.b.open_counted(trips);
        self.depth += 1;
        pipeline.iter().for_each(|pipeline| self.advance_streams(pipeline, trip));
        self.enter_span(axis, trip, None);
        carried.iter().zip(&variables).for_each(|(carried, variables)| self.bind(carried.current, variables));
        self.block(body, &variables, &variables);
        self.depth -= 1;
        self.b.close_loop();
        pipeline.iter().for_each(|pipeline| self.wait_for_streams(pipeline, 0));
        carried.iter().zip(&variables).for_each(|(carried, variables)| self.bind(carried.result, variables));
    }

    fn branch(&mut self, condition: Value, arms: &[Block; 2], results: &[Value], carries: &[Tile]) {
        let variables: Vec<Tile> = results.iter().map(|&result| self.variables(result)).collect();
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
        results.iter().zip(&variables).for_each(|(&result, variables)| self.bind(result, variables));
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

    fn assign(&mut self, variables: &[Tile], values: &[Value]) {
        for (variables, &value) in variables.iter().zip(values) {
            let regs = self.operand(value, &variables.layout, &variables.bits);
            variables.regs.iter().zip(regs).for_each(|(&variable, reg)| self.b.set(variable, reg));
        }
    }

    fn bind(&mut self, value: Value, variables: &Tile) {
        let regs = variables.regs.iter().map(|&variable| self.b.get(variable)).collect();
        self.tiles.insert(value, vec![Tile { regs, ..variables.clone() }]);
        self.provide(value);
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
                let regs = self.operand(*value, layout, bits);
                self.scan(Tile { dtype: data.dtype, layout: layout.clone(), bits: bits.to_vec(), regs }, *op, *axis)
            }
            Op::Dot { .. } => self.dot(value, layout, bits),
            Op::Gather { value, axis, index } => self.gather(*value, *axis, *index, layout, bits),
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
