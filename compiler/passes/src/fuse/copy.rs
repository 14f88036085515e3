//! Copying a consumer's body onto a producer's axes, with the stored values in place of its loads.
//!
//! The original is left as it was, since the copy may yet be refused.

use std::collections::{BTreeMap, HashMap};

use tilekiln_ir::{Axes, Axis, AxisKind, Block, Coord, Grid, Kernel, Location, Op, Range, Stmt, Value};

use super::unify::Handover;
use crate::edit::{Builder, Renames};
use crate::recompute::{guard, inside, recompute};
use crate::uses::{Tensors, grid_axes, stored, within};

/// The copy has a new axis for each that `axes` leaves out.
pub(super) fn body(
    kernel: &mut Kernel,
    body: &Block,
    axes: BTreeMap<Axis, Axis>,
    handovers: &HashMap<Value, Handover>,
) -> Block {
    Copier { handovers, axes, copies: Renames::default(), overwritten: Tensors::new() }.block(kernel, body)
}

/// A copy to stand in place of the grid, with some axes replaced.
pub(super) fn grid(kernel: &mut Kernel, grid: &Grid, replaced: &BTreeMap<Axis, Axis>) -> Grid {
    let kept = grid_axes(kernel, grid).into_iter().filter(|&axis| matches!(kernel.axes[axis].range, Range::Sizes(..)));
    let axes: BTreeMap<Axis, Axis> = kept.map(|axis| (axis, *replaced.get(&axis).unwrap_or(&axis))).collect();
    let own = grid.axes.iter().map(|axis| axes[axis]).collect();
    Grid { axes: own, body: body(kernel, &grid.body, axes, &HashMap::new()), location: grid.location.clone() }
}

struct Copier<'a> {
    handovers: &'a HashMap<Value, Handover>,
    axes: BTreeMap<Axis, Axis>,
    copies: Renames,
    /// The tensors that the consumer may have stored to by now. Their loads stay.
    overwritten: Tensors,
}

impl Copier<'_> {
    fn block(&mut self, kernel: &mut Kernel, block: &Block) -> Block {
        let mut builder = Builder::new(kernel, Location::default());
        block.stmts.iter().for_each(|stmt| self.stmt(&mut builder, stmt));
        let mut exit = block.exit.clone();
        self.copies.apply(&mut exit.values);
        Block { stmts: builder.stmts, exit }
    }

    fn stmt(&mut self, builder: &mut Builder, original: &Stmt) {
        let mut stmt = original.clone();
        self.copies.apply(stmt.operands_mut());
        match &mut stmt {
            Stmt::Let(value) => {
                let copy = self.value(builder, *value);
                return self.copies.insert(*value, copy);
            }
            Stmt::Store { tensor, index, .. } => {
                self.overwritten.insert(*tensor);
                index.iter_mut().filter_map(Coord::axis_mut).for_each(|axis| *axis = self.axis(builder.kernel, *axis));
            }
            Stmt::For { axis, carried, .. } => {
                self.overwritten.extend(stored(within(original)));
                *axis = self.axis(builder.kernel, *axis);
                let arguments = carried.iter_mut().flat_map(|tile| [&mut tile.current, &mut tile.result]);
                arguments.for_each(|value| self.argument(builder, value));
            }
            Stmt::If { results, .. } => results.iter_mut().for_each(|value| self.argument(builder, value)),
            Stmt::Assert { .. } => {}
        }
        stmt.blocks_mut().iter_mut().for_each(|inner| *inner = self.block(builder.kernel, inner));
        builder.stmts.push(stmt);
    }

    fn axis(&mut self, kernel: &mut Kernel, axis: Axis) -> Axis {
        *self.axes.entry(axis).or_insert_with(|| {
            let mut data = kernel.axes[axis].clone();
            self.copies.apply(data.range.operands_mut());
            kernel.axes.push(data)
        })
    }

    /// The copy of a shape, which loses the axes that have become single positions.
    fn shape(&mut self, kernel: &mut Kernel, shape: &Axes) -> Axes {
        let axes: Axes = shape.iter().map(|&axis| self.axis(kernel, axis)).collect();
        axes.into_iter().filter(|&axis| kernel.axes[axis].kind != AxisKind::Each).collect()
    }

    fn argument(&mut self, builder: &mut Builder, value: &mut Value) {
        let data = builder.kernel.values[*value].clone();
        let shape = self.shape(builder.kernel, &data.axes);
        builder.location = data.location;
        let copy = builder.argument(data.dtype, shape);
        self.copies.insert(std::mem::replace(value, copy), copy);
    }

    fn value(&mut self, builder: &mut Builder, value: Value) -> Value {
        let data = builder.kernel.values[value].clone();
        let mut op = data.op;
        builder.location = data.location;
        self.copies.apply(op.operands_mut());
        if let Op::Broadcast(inner, axes) = &op {
            let shape = self.shape(builder.kernel, axes);
            return builder.broadcast(*inner, &shape);
        }
        op.map_axes(|axis| self.axis(builder.kernel, axis));
        match (&op, self.handovers.get(&value)) {
            (Op::Load { tensor, index, fill }, Some(handover)) if !self.overwritten.contains(tensor) => {
                let positions = handover.rows.iter().zip(index).filter_map(|(&row, &coord)| Some((row?, coord)));
                let copies = recompute(builder, &handover.recipe, &positions.collect());
                let stored = *copies.get(&handover.tile).unwrap_or(&handover.tile);
                let extents = builder.kernel.interface.tensors[*tensor].shape.clone();
                let tests = index.iter().zip(extents).flat_map(|(&c, extent)| inside(builder, c, &Range::upto(extent)));
                let tests = tests.collect();
                let guarded = guard(builder, tests, stored, *fill);
                builder.broadcast(guarded, &builder.kernel.shape_of(&op))
            }
            _ => builder.add(data.dtype, op),
        }
    }
}
