//! One grid as a kernel of its own, for trials whose cost must not grow with the rest of the kernel.

use std::collections::{BTreeMap, BTreeSet};

use tilekiln_ir::{Access, Axis, Block, Coord, Grid, Interface, Kernel, Op, Stmt, TensorId, Value};

use crate::uses::{Tensors, grid_axes};

/// The kernel, and the tensor that each of its own stands for. Only the `wanted` ones outlive it. It lists no parameters.
pub(super) fn extract(kernel: &Kernel, grid: &Grid, wanted: &Tensors) -> (Kernel, Vec<TensorId>) {
    let mut values = BTreeSet::new();
    for stmt in grid.body.walk() {
        values.extend(stmt.results());
        if let Stmt::For { carried, .. } = stmt {
            values.extend(carried.iter().map(|tile| tile.current));
        }
    }
    // Handles keep their order, by which the passes break ties.
    let mut names = Names {
        values: values.into_iter().zip((0..).map(Value::from_u32)).collect(),
        axes: grid_axes(kernel, grid).into_iter().zip((0..).map(Axis::from_u32)).collect(),
        tensors: Vec::new(),
    };
    let Interface { dims, scalars, checks, .. } = &kernel.interface;
    let interface =
        Interface { dims: dims.clone(), scalars: scalars.clone(), checks: checks.clone(), ..Interface::default() };
    let mut alone = Kernel { name: kernel.name.clone(), interface, ..Kernel::default() };
    for &axis in names.axes.keys() {
        let mut data = kernel.axes[axis].clone();
        names.rename(data.range.operands_mut());
        alone.axes.push(data);
    }
    for value in Vec::from_iter(names.values.keys().copied()) {
        let mut data = kernel.values[value].clone();
        data.axes = data.axes.iter().map(|axis| names.axes[axis]).collect();
        names.rename(data.op.operands_mut());
        data.op.map_axes(|axis| names.axes[&axis]);
        if let Op::Load { tensor, .. } = &mut data.op {
            names.tensor(tensor);
        }
        alone.values.push(data);
    }
    let mut grid = grid.clone();
    grid.axes.iter_mut().for_each(|axis| *axis = names.axes[axis]);
    names.block(&mut grid.body);
    alone.grids.push(grid);
    for tensor in &names.tensors {
        let mut data = kernel.interface.tensors[*tensor].clone();
        data.access = if wanted.contains(tensor) { Access::Write } else { Access::Temp };
        alone.interface.tensors.push(data);
    }
    (alone, names.tensors)
}

/// The new handle for each old one.
struct Names {
    values: BTreeMap<Value, Value>,
    axes: BTreeMap<Axis, Axis>,
    tensors: Vec<TensorId>,
}

impl Names {
    fn rename<'a>(&self, values: impl IntoIterator<Item = &'a mut Value>) {
        values.into_iter().for_each(|value| *value = self.values[value]);
    }

    fn tensor(&mut self, tensor: &mut TensorId) {
        let place = self.tensors.iter().position(|known| known == tensor).unwrap_or_else(|| {
            self.tensors.push(*tensor);
            self.tensors.len() - 1
        });
        *tensor = TensorId::from_u32(place as u32);
    }

    fn block(&mut self, block: &mut Block) {
        for stmt in &mut block.stmts {
            self.rename(stmt.operands_mut());
            match stmt {
                Stmt::Let(value) => self.rename([value]),
                Stmt::If { results, .. } => self.rename(results),
                Stmt::For { axis, carried, .. } => {
                    *axis = self.axes[axis];
                    self.rename(carried.iter_mut().flat_map(|tile| [&mut tile.current, &mut tile.result]));
                }
                Stmt::Store { tensor, index, .. } => {
                    self.tensor(tensor);
                    index.iter_mut().filter_map(Coord::axis_mut).for_each(|axis| *axis = self.axes[axis]);
                }
                Stmt::Assert { .. } => {}
            }
            stmt.blocks_mut().iter_mut().for_each(|inner| self.block(inner));
        }
        self.rename(&mut block.exit.values);
    }
}
