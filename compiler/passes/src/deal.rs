//! The deal pass: iterations that a launch cannot hand out one by one are shared among a fixed number of workers.
//!
//! A launch cannot count the spans of a range that the kernel computes. And a grid that prints must not run more
//! iterations at once than its log has rows. Such a grid gets an axis of workers. Each worker counts the *tasks*, the
//! combinations of spans, and loops over its own run of them. Each parallel loop then has one trip, for the task's span.

use tilekiln_ir::{
    Axis, AxisData, AxisKind, BinaryOp, Block, Const, Coord, DType, Grid, Kernel, Log, Op, Range, Size, SizeOp, Stmt,
    Value,
};

use crate::edit::{Builder, each_grid};
use crate::uses::{stored, within};

/// Shares out the parallel loops of a scheduled kernel, so that each of their grids has about `workers` iterations.
/// The result no longer obeys the rules on races as they are written.
pub fn deal(kernel: &mut Kernel, workers: u32) {
    each_grid(kernel, |kernel, grid| {
        let prints = stored(grid.body.walk()).into_iter().any(|tensor| kernel.interface.is_log(tensor));
        let mut axes = grid.parallel_axes(kernel).split_off(grid.axes.len());
        if prints && !grid.axes.is_empty() {
            axes = std::mem::take(&mut grid.axes);
            axes.iter().rev().for_each(|&axis| grid.body = repeat(axis, std::mem::take(&mut grid.body)));
        }
        if axes.is_empty() {
            return;
        }
        let count = if prints { (Log::SHAPE[0] as i64).into() } else { divided(kernel, grid, workers) };
        let worker = each(kernel, "worker", Range::upto(count.clone()), axes[0]);
        grid.axes.push(worker);
        Dealer { axes, worker, count }.block(kernel, &mut grid.body);
    });
}

/// The workers for each of the iterations that the grid has already.
fn divided(kernel: &Kernel, grid: &Grid, workers: u32) -> Size {
    let spans = grid.axes.iter().filter_map(|&axis| {
        let spans = Size::apply(SizeOp::DivCeil, kernel.axes[axis].range.length()?, capacity(kernel, axis).into());
        Some(Size::apply(SizeOp::Max, spans, 1.into()))
    });
    spans.fold(i64::from(workers).into(), |left, spans| Size::apply(SizeOp::DivCeil, left, spans))
}

fn capacity(kernel: &Kernel, axis: Axis) -> i64 {
    kernel.axes[axis].capacity.unwrap_or(1).into()
}

/// A new axis of single positions, which answers to the line of `model`.
fn each(kernel: &mut Kernel, name: &str, range: Range, model: Axis) -> Axis {
    let data = AxisData::new(name, AxisKind::Each, range, kernel.axes[model].location.clone());
    kernel.axes.push(AxisData { capacity: Some(1), ..data })
}

fn repeat(axis: Axis, body: Block) -> Block {
    Block { stmts: vec![Stmt::For { axis, carried: Vec::new(), body }], ..Block::default() }
}

struct Dealer {
    /// The loops to share out.
    axes: Vec<Axis>,
    worker: Axis,
    /// The number of workers.
    count: Size,
}

impl Dealer {
    fn axis_of(&self, stmt: &Stmt) -> Option<Axis> {
        if let Stmt::For { axis, .. } = stmt { self.axes.contains(axis).then_some(*axis) } else { None }
    }

    fn block(&self, kernel: &mut Kernel, block: &mut Block) {
        for mut stmt in std::mem::take(&mut block.stmts) {
            if self.axis_of(&stmt).is_some() {
                self.take_own_row(kernel, &mut stmt);
                block.stmts.extend(self.nest(kernel, stmt));
            } else {
                stmt.blocks_mut().iter_mut().for_each(|inner| self.block(kernel, inner));
                block.stmts.push(stmt);
            }
        }
    }

    /// The loop over a worker's tasks, round the outermost parallel loop. The bounds of all are the same throughout the
    /// grid, so they are computed before it.
    fn nest(&self, kernel: &mut Kernel, outermost: Stmt) -> Vec<Stmt> {
        use BinaryOp::*;
        let axes: Vec<Axis> = within(&outermost).filter_map(|stmt| self.axis_of(stmt)).collect();
        let location = kernel.axes[axes[0]].location.clone();
        let mut b = Builder::new(kernel, location);
        let (mut tasks, mut cuts) = (number(&mut b, 1), Vec::new());
        for &axis in &axes {
            let [start, end] = match b.kernel.axes[axis].range.clone() {
                Range::Sizes(start, end) => [start, end].map(|size| b.add(DType::I64, Op::Size(size))),
                Range::Values(start, end) => [start, end],
            };
            let (end, lanes) = (b.binary(Max, start, end), capacity(b.kernel, axis));
            let (length, lanes) = (b.binary(Sub, end, start), number(&mut b, lanes));
            let spans = div_ceil(&mut b, length, lanes);
            tasks = b.binary(Mul, tasks, spans);
            cuts.push((axis, [start, end, lanes, spans]));
        }
        let (workers, worker) =
            (b.add(DType::I64, Op::Size(self.count.clone())), b.add(DType::I64, Op::Start(self.worker)));
        let share = div_ceil(&mut b, tasks, workers);
        let first = b.binary(Mul, worker, share);
        let past = b.binary(Add, first, share);
        let past = b.binary(Min, past, tasks);
        let task = each(b.kernel, "task", Range::Values(first, past), axes[0]);

        let before = std::mem::take(&mut b.stmts);
        let mut rest = b.add(DType::I64, Op::Start(task));
        for (axis, [start, end, lanes, spans]) in cuts.into_iter().rev() {
            let span = if axis == axes[0] { rest } else { b.binary(Rem, rest, spans) };
            rest = b.binary(Div, rest, spans);
            let passed = b.binary(Mul, span, lanes);
            let from = b.binary(Add, start, passed);
            let left = b.binary(Sub, end, from);
            let live = b.binary(Min, left, lanes);
            b.kernel.axes[axis].range = Range::Values(from, b.binary(Add, from, live));
            b.kernel.axes[axis].parallel = false;
        }
        b.stmts.push(outermost);
        [before, repeat(task, Block { stmts: b.stmts, ..Block::default() }).stmts].concat()
    }

    fn take_own_row(&self, kernel: &mut Kernel, stmt: &mut Stmt) {
        stmt.blocks_mut()
            .iter_mut()
            .flat_map(|block| &mut block.stmts)
            .for_each(|inner| self.take_own_row(kernel, inner));
        let (tensor, index) = match stmt {
            Stmt::Store { tensor, index, .. } => (*tensor, index),
            Stmt::Let(value) if let Op::Load { tensor, index, .. } = &mut kernel.values[*value].op => (*tensor, index),
            _ => return,
        };
        if kernel.interface.is_log(tensor) {
            index[0] = Coord::Axis(self.worker);
        }
    }
}

fn number(b: &mut Builder, value: i64) -> Value {
    b.constant(Const::int(DType::I64, value.into()))
}

fn div_ceil(b: &mut Builder, count: Value, divisor: Value) -> Value {
    let (one, padded) = (number(b, 1), b.binary(BinaryOp::Add, count, divisor));
    let padded = b.binary(BinaryOp::Sub, padded, one);
    b.binary(BinaryOp::Div, padded, divisor)
}
