//! The producer: one thread, after the consumers, that walks the grid's loops and only issues loads.

use tilekiln_bundle::Word;
use tilekiln_ir::{Block, CompareOp, Coord, Grid, Range, Size, Stmt, Value};

use super::feed::Signal;
use super::{Lowering, Tile};
use crate::layout::{Bit, LANE_BITS, images, lane_column};
use crate::plan::{FARTHEST, GROUP_BITS, Window};
use crate::simt::{Async, Inst, Op, Reg, Type, Width};

/// The registers of a thread among two warpgroups of consumers and one of producers: at first, and then on each side.
/// With fewer consumers every thread can have 255, and the producer needs only a warp.
const REGISTERS: u32 = 168;
const FEW: u32 = 40;
const MANY: u32 = 232;

impl Lowering<'_> {
    /// Starts a grid that has channels. The producers go their way, and what follows is the consumers'.
    pub(super) fn split(&mut self, grid: &Grid) {
        let trades = self.plan.thread_bits > GROUP_BITS;
        self.b.add_producers(1 << if trades { GROUP_BITS } else { LANE_BITS }, trades.then_some(REGISTERS));
        self.open_rings();
        let (warp, first) = (self.b.op(Op::Warp, Type::U32, &[]), self.b.u32(1 << (self.plan.thread_bits - LANE_BITS)));
        let (produces, chosen) = (self.b.compare(CompareOp::Ge, Type::U32, warp, first), self.b.equal(warp, first));
        self.b.open();
        if trades {
            self.b.start(Async::Registers { count: FEW, more: false });
        }
        self.b.open();
        let elected = self.b.elect();
        self.b.open();
        self.start_cursors(Signal::Empty);
        self.each_tile(grid, |this| this.produce(&grid.body));
        for condition in [elected, chosen] {
            let block = self.b.close();
            self.b.only_if(condition, block);
        }
        self.b.push(Inst::Return);
        let block = self.b.close();
        self.b.only_if(produces, block);
        if trades {
            self.b.start(Async::Registers { count: MANY, more: true });
        }
        self.tiles.clear();
        self.start_cursors(Signal::Full);
    }

    fn produce(&mut self, block: &Block) {
        let feeds = &self.plan.feeds;
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) if feeds.steering.contains(value) => self.first_lane(*value),
                Stmt::Let(value) => {
                    let ends =
                        |&channel: &usize| feeds.channels[channel].loads.last().is_some_and(|load| load.0 == *value);
                    feeds.channel(*value).filter(ends).into_iter().for_each(|channel| self.fill(channel));
                }
                Stmt::For { axis, body, .. } if feeds.are_within(stmt) => {
                    let trips = self.trips(*axis).1;
                    let zero = self.b.like(trips, 0);
                    let trip = self.b.open_counted(zero, trips);
                    self.enter_span(*axis, trip, None);
                    self.produce(body);
                    self.b.close_loop();
                }
                Stmt::If { condition, arms, .. } if feeds.are_within(stmt) => {
                    let arms = arms.each_ref().map(|arm| {
                        self.b.open();
                        self.produce(arm);
                        self.b.close()
                    });
                    self.b.push(Inst::If(self.scalar(*condition), arms));
                }
                _ => {}
            }
        }
    }

    fn first_lane(&mut self, value: Value) {
        let layout = self.plan.scalar();
        let regs = self.elements(value, &layout, &[]);
        self.tiles.insert(value, vec![Tile { dtype: self.kernel.values[value].dtype, layout, bits: Vec::new(), regs }]);
    }

    /// Waits for a slot, and starts a channel's loads into it.
    fn fill(&mut self, number: usize) {
        let (channel, slot) = (&self.plan.feeds.channels[number], self.take_slot(number, Signal::Empty));
        let signal = self.signal(number, slot, Signal::Full);
        self.b.start(Async::Expect { signal, bytes: channel.bytes() });
        for ((_, window), buffer) in channel.loads.iter().zip(self.rings[number].buffers.clone()) {
            let (base, atoms) = (self.b.op(Op::Shared(buffer), Type::U32, &[]), &window.atoms);
            let (map, start) = (self.map(window), self.b.with(Op::Mul, slot, atoms.size().into()));
            let start = self.b.add(base, start);
            for (at, block) in self.corners(window, &atoms.order[atoms.in_block..]).into_iter().zip(0..) {
                let to = self.b.with(Op::Add, start, i64::from(atoms.bytes) * (block << atoms.in_block));
                self.b.start(Async::Fetch { map, at, to, signal });
            }
        }
    }

    /// The address of a window's tensor map.
    pub(super) fn map(&mut self, window: &Window) -> Reg {
        window.guards.iter().for_each(|guard| self.guard(guard.clone()));
        let number = self.b.argument(Word::TensorMap(Box::new(window.map.clone())));
        self.b.op(Op::Map(number), Type::U64, &[])
    }

    /// The corner of each block that `bits` number, innermost dimension first.
    pub(super) fn corners(&mut self, window: &Window, bits: &[Bit]) -> Vec<Vec<Reg>> {
        let mut corners = vec![Vec::new(); 1 << bits.len()];
        for (dimension, (&coord, axis)) in window.index.iter().zip(&window.axes).enumerate().rev() {
            let first = self.coordinate(coord, &self.kernel.interface.tensors[window.map.tensor].shape[dimension]);
            let distances = images(bits.iter().map(|&bit| axis.map_or(0, |axis| lane_column(axis, bit))));
            for (corner, distance) in corners.iter_mut().zip(distances) {
                corner.push(self.b.with(Op::Add, first, distance.into()));
            }
        }
        corners
    }

    /// The first lane of a coordinate, as an i32. One that is far out of range stays out of range.
    fn coordinate(&mut self, coord: Coord, extent: &Size) -> Reg {
        let position = match coord {
            Coord::Axis(axis) => {
                let start = self.span(axis).start;
                if matches!(&self.kernel.axes[axis].range, Range::Sizes(Size::Const(0..), end) if end == extent) {
                    return self.b.resize(start, true, Width::B32);
                }
                start
            }
            Coord::Value(value) if self.kernel.values[value].dtype.is_signed() => self.scalar(value),
            // What is past the largest i64 becomes negative.
            Coord::Value(value) => self.b.resize(self.scalar(value), false, Width::B64),
        };
        let (ty, [low, high]) =
            (self.b.width(position).signed(), [-FARTHEST, FARTHEST].map(|end| self.b.like(position, end)));
        let above = self.b.op(Op::Max, ty, &[position, low]);
        let within = self.b.op(Op::Min, ty, &[above, high]);
        self.b.resize(within, true, Width::B32)
    }
}
