//! The arithmetic and the memory traffic that a kernel's IR asks for, whatever the target.
//!
//! Each operation counts once for each element of its whole range, as if one tile covered that. So what a target
//! repeats for each span does not count, and neither does reading a tensor twice in one grid.

use std::collections::BTreeMap;

use serde::Serialize;
use tilekiln_ir::{
    Axes, Axis, AxisKind, BinaryOp, Block, Coord, Grid, Kernel, Op, Range, Size, Stmt, StoreKind, TensorId, Value,
};

/// How many operations deep the bound of a loop is followed.
const BOUND_DEPTH: u32 = 12;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cost {
    /// Operations on floats, and dots of any type. A multiply-add is two, and a function such as `exp` is one.
    pub flops: f64,
    /// What each grid loads and stores, with each element of a tensor at most once in each direction.
    pub bytes: f64,
    /// Whether it depends on the data, through a branch or a loop's bounds. Every arm is then counted, and such a loop
    /// as going over all of the tensor that it indexes, or else once.
    pub approximate: bool,
}

/// The cost of a launch of `fused`, at these sizes of its run-time dimensions.
pub fn of(fused: &Kernel, dims: &[i64]) -> Cost {
    fused.grids.iter().map(|grid| of_grid(fused, grid, dims)).fold(Cost::default(), |sum, one| Cost {
        flops: sum.flops + one.flops,
        bytes: sum.bytes + one.bytes,
        approximate: sum.approximate || one.approximate,
    })
}

pub fn of_grid(kernel: &Kernel, grid: &Grid, dims: &[i64]) -> Cost {
    let mut counter =
        Counter { kernel, grid, dims, loops: grid.axes.clone(), cost: Cost::default(), moved: BTreeMap::new() };
    counter.block(&grid.body);
    let bytes = counter.moved.iter().map(|(&(tensor, _), &elements)| {
        let data = &kernel.interface.tensors[tensor];
        elements.min(data.shape.iter().map(|extent| counter.size(extent)).product()) * f64::from(data.dtype.bytes())
    });
    Cost { bytes: bytes.fold(0.0, |sum, bytes| sum + bytes).round(), flops: counter.cost.flops.round(), ..counter.cost }
}

struct Counter<'a> {
    kernel: &'a Kernel,
    grid: &'a Grid,
    dims: &'a [i64],
    /// The axes of the grid and of the open loops.
    loops: Vec<Axis>,
    cost: Cost,
    /// The elements that are moved of each tensor, and whether to it.
    moved: BTreeMap<(TensorId, bool), f64>,
}

impl Counter<'_> {
    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.value(*value),
                Stmt::Store { kind, tensor, index, .. } => {
                    let axes = self.kernel.index_shape(index);
                    self.access(*tensor, true, &axes);
                    if matches!(kind, StoreKind::Atomic(_)) {
                        self.access(*tensor, false, &axes);
                    }
                }
                Stmt::For { axis, body, .. } => {
                    self.loops.push(*axis);
                    self.block(body);
                    self.loops.pop();
                }
                Stmt::If { arms, .. } => {
                    self.cost.approximate = true;
                    arms.iter().for_each(|arm| self.block(arm));
                }
                Stmt::Assert { .. } => {}
            }
        }
    }

    fn value(&mut self, value: Value) {
        let data = &self.kernel.values[value];
        let each = match &data.op {
            Op::Load { tensor, .. } => return self.access(*tensor, false, &data.axes),
            Op::Dot { .. } => 2.0,
            _ if !data.dtype.is_float() => return,
            Op::MulAdd(..) => 2.0,
            Op::Unary(..) | Op::Binary(..) | Op::Reduce { .. } | Op::Scan { .. } => 1.0,
            Op::Combine { combiner, .. } => combiner.steps.len() as f64,
            _ => return,
        };
        // A fold works on the elements of its operands.
        let axes = data.op.operands().into_iter().flat_map(|operand| &self.kernel.values[operand].axes).copied();
        self.cost.flops += each * self.elements(&axes.collect());
    }

    fn access(&mut self, tensor: TensorId, is_store: bool, axes: &Axes) {
        if !self.kernel.interface.is_log(tensor) {
            *self.moved.entry((tensor, is_store)).or_default() += self.elements(axes);
        }
    }

    /// The elements of a tile over all iterations.
    fn elements(&mut self, axes: &Axes) -> f64 {
        let singles = self.loops.iter().filter(|&&axis| self.kernel.axes[axis].kind == AxisKind::Each);
        let axes: Vec<Axis> = axes.iter().chain(singles).copied().collect();
        axes.into_iter().map(|axis| self.length(axis)).product()
    }

    /// The mean length of an axis, which is exact for bounds that are linear in the positions of outer axes.
    fn length(&mut self, axis: Axis) -> f64 {
        if let Some((start, end)) = self.bounds(axis, BOUND_DEPTH).filter(|_| !self.is_left_early(axis)) {
            return (end - start).max(0.0);
        }
        self.cost.approximate = true;
        let indexed = self.grid.body.walk().into_iter().find_map(|stmt| {
            let (tensor, index) = match stmt {
                Stmt::Store { tensor, index, .. } => (tensor, index),
                Stmt::Let(value) if let Op::Load { tensor, index, .. } = &self.kernel.values[*value].op => {
                    (tensor, index)
                }
                _ => return None,
            };
            let place = index.iter().position(|coord| *coord == Coord::Axis(axis))?;
            Some(self.size(&self.kernel.interface.tensors[*tensor].shape[place]))
        });
        indexed.unwrap_or(1.0)
    }

    /// Whether it is the axis of a `while`, which counts to the most trips that are allowed.
    fn is_left_early(&self, axis: Axis) -> bool {
        let data = &self.kernel.axes[axis];
        data.kind == AxisKind::Each && data.range.static_length().is_some_and(|length| length >= i32::MAX as u64)
    }

    fn bounds(&self, axis: Axis, depth: u32) -> Option<(f64, f64)> {
        match &self.kernel.axes[axis].range {
            Range::Sizes(start, end) => Some((start.eval(self.dims)? as f64, end.eval(self.dims)? as f64)),
            Range::Values(start, end) => Some((self.mean(*start, depth)?, self.mean(*end, depth)?)),
        }
    }

    /// A scalar's value at the middle position of each axis, unless it depends on data.
    fn mean(&self, value: Value, depth: u32) -> Option<f64> {
        let depth = depth.checked_sub(1)?;
        let middle = |axis| self.bounds(axis, depth).map(|(start, end)| (start + end - 1.0) / 2.0);
        Some(match self.kernel.values[value].op {
            Op::Const(constant) if constant.dtype.is_int() => constant.to_int() as f64,
            Op::Size(ref size) => size.eval(self.dims)? as f64,
            Op::Index(axis) | Op::Start(axis) => middle(axis)?,
            Op::End(axis) => middle(axis)? + 1.0,
            Op::Cast(inner) => self.mean(inner, depth)?,
            Op::Binary(op, a, b) => match (op, self.mean(a, depth)?, self.mean(b, depth)?) {
                (BinaryOp::Add, a, b) => a + b,
                (BinaryOp::Sub, a, b) => a - b,
                (BinaryOp::Mul, a, b) => a * b,
                (BinaryOp::Min, a, b) => a.min(b),
                (BinaryOp::Max, a, b) => a.max(b),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn size(&self, size: &Size) -> f64 {
        size.eval(self.dims).unwrap_or(0).max(0) as f64
    }
}
