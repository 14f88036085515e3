//! Dots, as blocks of accumulators that stay in registers.
//!
//! With the lanes on an axis of the result, a block is some rows by some vectors: one factor is read as vectors, and
//! the other is broadcast from wherever it lies. With the lanes on a contracted axis, both are read as vectors, a block
//! is some rows of each factor, and each accumulator's lanes are summed at the end.
//!
//! Dots of bytes have the same blocks, and [inner loops](super::bytes) of their own.

use tilekiln_ir::{Axes, Axis, BinaryOp, Value};

use super::bytes::Bytes;
use super::nest::{Body, Ending, Point, Sweep};
use super::{Lowering, arithmetic};
use crate::plan::{capacity, spread, thin};
use crate::vector::{Binary, Reg};

/// The rows of the blocks that take what whole blocks leave over.
const SHORT_BLOCK: u32 = 2;
/// The accumulators that keep a processor busy. A thin dot goes in two equal blocks if each has so many.
const AMPLE: u32 = 16;
/// With the lanes on a contracted axis: the vectors that a whole block's rows read in one pass round its loop.
const STEP_LOADS: u32 = 16;

struct Dot<'a> {
    result: Value,
    /// The factor that a block's rows run over, then the one that its columns do.
    factors: [Value; 2],
    contracted: &'a Axes,
    acc: Option<Value>,
    lanes: Option<Axis>,
    bytes: Option<Bytes<'a>>,
}

impl<'a> Lowering<'a> {
    pub(super) fn dot(&mut self, result: Value, mut factors: [Value; 2], contracted: &'a Axes, acc: Option<Value>) {
        let axes = |value: Value| spread(self.kernel, &self.kernel.values[value].axes);
        let lanes = self.lanes_for(result, &(&axes(result) | contracted));
        factors.sort_by_key(|&factor| lanes.is_some_and(|lanes| axes(factor).contains(&lanes)));
        let bytes = self.byte_dot(result);
        factors = bytes.map_or(factors, |(dot, _)| [dot.streamed, dot.packed]);
        let longest = |own: Value, other: Value| {
            let free = &axes(own) - &axes(other);
            free.into_iter().max_by_key(|&axis| capacity(self.kernel, axis))
        };
        let (mut rows, mut columns) = (longest(factors[0], factors[1]), longest(factors[1], factors[0]));
        let [height, width] = [rows, columns].map(|axis| axis.map(|axis| capacity(self.kernel, axis)));
        if bytes.is_none() && lanes.is_some_and(|lanes| contracted.contains(&lanes)) && height < width {
            // The larger factor takes the outer loop, and so is read once.
            factors.reverse();
            (rows, columns) = (columns, rows);
        }
        let dot = Dot { result, factors, contracted, acc, lanes, bytes };
        self.in_dot = bytes.is_none();
        if lanes.is_some_and(|lanes| !contracted.contains(&lanes)) {
            self.lanes_in_result(&dot, rows);
        } else {
            self.lanes_contracted(&dot, rows, columns);
        }
        (self.in_dot, self.rows_apart) = (false, None);
    }

    /// Visits an axis in blocks of `size` places. With no axis, visits one block of one.
    ///
    /// The last block may repeat the last place. It then computes and stores the same values twice.
    pub(super) fn blocks(&mut self, axis: Option<Axis>, size: u32, point: &Point, body: Body<'_, 'a, Vec<Point>>) {
        let Some(axis) = axis else { return body(self, vec![point.clone()]) };
        let (zero, extent) = (self.b.int(0), self.span(axis).extent);
        let size = size.min(capacity(self.kernel, axis));
        let count = self.b.with(Binary::DivUnsigned, extent, size);
        let whole = self.b.with(Binary::Mul, count, size);
        if self.rows_apart == Some(axis) {
            self.count(zero, count, 1, &mut |this, first| {
                let in_part = |part| {
                    let start = this.b.with(Binary::Mul, count, part);
                    point.at(axis, this.b.binary(Binary::Add, start, first), 0)
                };
                let rows = (0..size).map(in_part).collect();
                body(this, rows);
            });
        } else {
            self.count(zero, whole, size, &mut |this, first| {
                body(this, (0..size).map(|row| point.at(axis, first, row)).collect());
            });
        }
        let left = self.b.binary(Binary::Sub, extent, whole);
        if let Some(left) = self.b.known_int(left).filter(|&left| left > 0) {
            return body(self, (0..left as u32).map(|row| point.at(axis, whole, row)).collect());
        }
        let (last, short) = (self.b.with(Binary::Sub, extent, 1), SHORT_BLOCK.min(size - 1));
        if short > 0 {
            self.count(whole, extent, short, &mut |this, first| {
                let clamped = |row| {
                    let place = this.b.with(Binary::Add, first, row);
                    point.at(axis, this.b.binary(Binary::Min, place, last), 0)
                };
                let rows = (0..short).map(clamped).collect();
                body(this, rows);
            });
        }
    }

    /// Visits each place of the contracted axes in order, several to a pass of the innermost loop.
    fn steps(&mut self, axes: &Axes, body: Body<'_, 'a, Point>) {
        let depth = self.b.rung.depth;
        let Some(axis) = self.plan.order.top(&spread(self.kernel, axes)).filter(|_| depth > 1) else {
            return self.each(axes, &Point::default(), body);
        };
        self.each(&(axes - &Axes::from([axis])), &Point::default(), &mut |this, point| {
            let (zero, extent) = (this.b.int(0), this.span(axis).extent);
            let bulk = this.b.with(Binary::And, extent, -f64::from(depth));
            this.count(zero, bulk, depth, &mut |this, first| {
                (0..depth).for_each(|step| body(this, point.at(axis, first, step)));
            });
            this.count(bulk, extent, 1, &mut |this, place| body(this, point.at(axis, place, 0)));
        });
    }

    /// Adds the product of each row's factor and each column's, at one place of the contracted axes.
    fn multiply(&mut self, dot: &Dot, block: [&[Point]; 2], inner: &Point, sums: &[Reg]) {
        let factor = |this: &mut Self, side: usize, point: &Point| this.eval(dot.factors[side], &mut point.join(inner));
        let columns: Vec<Reg> = block[1].iter().map(|column| factor(self, 1, column)).collect();
        let shared = dot.lanes.is_some_and(|lanes| {
            !dot.contracted.contains(&lanes) && self.kernel.values[dot.factors[0]].axes.contains(&lanes)
        });
        for (row, sums) in block[0].iter().zip(sums.chunks(columns.len())) {
            let mut left = None;
            for ((column, &right), &sum) in block[1].iter().zip(&columns).zip(sums) {
                // On a batch axis, each vector of a row has a factor of its own.
                let own = if shared { None } else { left };
                let left = *left.insert(own.unwrap_or_else(|| factor(self, 0, &column.join(row))));
                let old = self.b.copy(sum);
                let mut new = self.b.multiply_add(left, right, old);
                if let Some(live) = self.live(inner) {
                    new = self.b.select(live, new, old);
                }
                self.b.assign(sum, new);
            }
        }
    }

    /// Visits the vectors of a sweep at each place of a block of another axis, all together.
    fn columns(
        &mut self,
        (beside, width): (Option<Axis>, u32),
        (lanes, sweep): (Option<Axis>, Sweep),
        point: &Point,
        body: Body<'_, 'a, Vec<Point>>,
    ) {
        self.blocks(beside, width, point, &mut |this, places| {
            this.sweep(lanes, sweep, point, &mut |this, vectors| body(this, cells(&places, &vectors)));
        });
    }

    fn lanes_in_result(&mut self, dot: &Dot<'a>, rows: Option<Axis>) {
        let data = &self.kernel.values[dot.result];
        let (mut height, vectors) = self.b.rung.block;
        if rows.is_some_and(|rows| capacity(self.kernel, rows) == thin::ROWS) && thin::ROWS / 2 * vectors >= AMPLE {
            height = height.min(thin::ROWS / 2);
        }
        let operands: Vec<Value> = dot.factors.into_iter().filter(|_| dot.bytes.is_none()).chain(dot.acc).collect();
        let bytes = dot.bytes.zip(rows);
        // With no rows, a block is as wide as there should be runs. A sweep takes at most 4 vectors, and `beside` the rest.
        let unroll = if rows.is_some() { vectors } else { self.b.rung.runs.max(4) };
        let sweep = Sweep { unroll, ..self.sweep_for(&operands, dot.lanes, false) };
        // Where the lanes' axis is too short for a block's width, another axis of the same factor makes up the rest.
        let width = dot.lanes.map_or(1, |lanes| unroll / capacity(self.kernel, lanes).div_ceil(self.b.rung.lanes));
        let own = &self.kernel.values[dot.factors[1]].axes - &self.kernel.values[dot.factors[0]].axes;
        let beside = self.plan.order.top(&spread(self.kernel, &(&own - &dot.lanes.into_iter().collect())));
        let beside = beside.filter(|_| width > 1);
        let outer = &data.axes - &rows.into_iter().chain(beside).chain(dot.lanes).collect();
        self.each(&outer, &Point::default(), &mut |this, point| {
            this.blocks(rows, height, &point, &mut |this, rows| {
                if let Some((bytes, axis)) = bytes {
                    this.pack_rows(bytes, axis, &rows);
                }
                // A narrow result would waste most of a step, which matters in the blocks that do most of the work.
                let exact = sweep.ending == Ending::Step && rows.len() as u32 == height;
                let sweep = if exact { Sweep { ending: Ending::Vectors, ..sweep } } else { sweep };
                this.columns((beside, width), (dot.lanes, sweep), &point, &mut |this, columns| {
                    let mut cells = cells(&rows, &columns);
                    let start = |cell: &mut Point| match dot.acc {
                        Some(acc) => {
                            let reg = this.eval(acc, cell);
                            let reg = this.b.splat(reg);
                            this.b.copy(reg)
                        }
                        None => this.accumulator(BinaryOp::Add, data.dtype, true),
                    };
                    let sums: Vec<Reg> = cells.iter_mut().map(start).collect();
                    match bytes {
                        Some((bytes, axis)) => this.multiply_rows(bytes, axis, &columns, &sums),
                        None => this.steps(dot.contracted, &mut |this, inner| {
                            this.multiply(dot, [&rows, &columns], &inner, &sums);
                        }),
                    }
                    for (cell, &sum) in cells.iter().zip(&sums) {
                        let total = this.b.copy(sum);
                        let total = dot.bytes.map_or(total, |bytes| this.corrected(bytes, cell, total));
                        this.write(dot.result, cell, total);
                    }
                });
            });
        });
    }

    /// Also the form for f64, which has no lanes.
    fn lanes_contracted(&mut self, dot: &Dot<'a>, rows: Option<Axis>, columns: Option<Axis>) {
        let data = &self.kernel.values[dot.result];
        let thin = columns.is_none_or(|columns| capacity(self.kernel, columns) <= thin::ROWS);
        self.rows_apart =
            rows.filter(|_| thin && dot.lanes.is_some_and(|lanes| self.reads_runs(dot.factors[0], lanes)));
        let (height, width) = match (rows, columns) {
            (Some(_), Some(_)) => (4, self.b.rung.block.1),
            _ if self.rows_apart.is_some() => (self.b.rung.runs, 1),
            _ => (4, 4),
        };
        let runs = dot.lanes.filter(|_| rows.or(columns).is_none()).and_then(|lanes| self.runs(&dot.factors, lanes));
        let unroll = if rows.or(columns).is_some() || dot.bytes.is_some() { 1 } else { 4 };
        let outer = &data.axes - &rows.into_iter().chain(columns).collect();
        let contracted = dot.contracted - &dot.lanes.into_iter().collect();
        self.each(&outer, &Point::default(), &mut |this, point| {
            this.blocks(rows, height, &point, &mut |this, rows| {
                this.blocks(columns, width, &point, &mut |this, columns| {
                    let mut cells = cells(&rows, &columns);
                    // Only the blocks that do most of the work are worth a longer loop.
                    let longer = this.b.rung.wide && 2 * cells.len() as u32 > height * width;
                    let sweep = Sweep { runs, ..Sweep::masked(if longer { STEP_LOADS / height } else { unroll }) };
                    let mut zero = || this.accumulator(BinaryOp::Add, data.dtype, dot.lanes.is_some());
                    let sums: Vec<Vec<Reg>> = (0..unroll).map(|_| cells.iter().map(|_| zero()).collect()).collect();
                    match dot.bytes {
                        Some(bytes) => this.multiply_along(bytes, [&rows, &columns], &sums[0]),
                        None => this.each(&contracted, &Point::default(), &mut |this, inner| {
                            this.sweep(dot.lanes, sweep, &inner, &mut |this, steps| {
                                for (step, sums) in steps.iter().zip(sums.iter().cycle()) {
                                    this.multiply(dot, [&rows, &columns], step, sums);
                                }
                            });
                        }),
                    }
                    let mut total = |number: usize| {
                        let parts: Vec<Reg> = sums.iter().map(|sums| sums[number]).collect();
                        this.combine(BinaryOp::Add, data.dtype, &parts)
                    };
                    let mut totals: Vec<Reg> = (0..cells.len()).map(&mut total).collect();
                    if dot.lanes.is_some() {
                        totals = this.sum_each(data.dtype, &totals);
                    }
                    let finish = |(total, cell): (Reg, &mut Point)| {
                        let total = dot.bytes.map_or(total, |bytes| this.corrected(bytes, cell, total));
                        let Some(acc) = dot.acc else { return total };
                        let acc = this.eval(acc, cell);
                        arithmetic::binary(&mut this.b, BinaryOp::Add, data.dtype, acc, total)
                    };
                    let totals: Vec<Reg> = totals.into_iter().zip(&mut cells).map(finish).collect();
                    cells.iter().zip(totals).for_each(|(cell, total)| this.write(dot.result, cell, total));
                });
            });
        });
    }
}

pub(super) fn cells(rows: &[Point], columns: &[Point]) -> Vec<Point> {
    rows.iter().flat_map(|row| columns.iter().map(|column| column.join(row))).collect()
}
