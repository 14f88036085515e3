//! Ends a grid. Grids share no values or axes, so each gets its own copy of what it uses from outside: scalars, the
//! axes of bare dimensions, and whatever else the user computed between grids.

use std::collections::{BTreeMap, BTreeSet};

use tilekiln_ir::{Axis, AxisKind, Block, Coord, Diagnostic, Grid, MAX_GRIDS, Op, Range, Stmt, Value};

use crate::recorder::{AxisFacts, OUTSIDE, Recorder, RegionKind, refuse};

impl Recorder {
    /// Opens the body of a grid.
    pub fn open_grid(&mut self) {
        if !self.regions.is_empty() {
            self.refuse(
                "grids cannot nest",
                "use `tiles` or `each` for a loop inside a grid, and call other kernels between grids",
            );
        }
        if self.kernel.grids.len() == MAX_GRIDS {
            self.refuse(format!("this kernel has more than {MAX_GRIDS} grids"), "launch it several times instead");
        }
        self.open(RegionKind::Grid(false));
    }

    /// Closes the body of a grid over `axes`, and adds the grid to the kernel.
    pub fn close_grid(&mut self, axes: Vec<Axis>) {
        let (axes, computed): (Vec<_>, Vec<_>) =
            axes.into_iter().partition(|&axis| matches!(self.kernel.axes[axis].range, Range::Sizes(..)));
        let region = self.close();
        let (scope, continued) = (region.scope, matches!(region.kind, RegionKind::Grid(true)));
        let mut body = region.into_block(Vec::new());
        let wrap = |stmt| Block { stmts: vec![stmt], ..Block::default() };
        if continued {
            // Only loops can be continued, so the body becomes that of a loop with one trip.
            let facts = AxisFacts { scope, extremes: Vec::new() };
            let axis = self.add_axis("once", AxisKind::Each, Range::upto(1.into()), facts);
            body = wrap(Stmt::For { axis, carried: Vec::new(), body });
        }
        for axis in computed.into_iter().rev() {
            self.kernel.axes[axis].parallel = true;
            body = wrap(Stmt::For { axis, carried: Vec::new(), body });
        }
        for &condition in self.guards.iter().rev() {
            body = wrap(Stmt::If { condition, arms: [body, Block::default()], results: Vec::new() });
        }
        self.localize(&mut body, scope);
        self.kernel.grids.push(Grid { axes, body, location: self.at.clone() });
    }

    /// Records an effect: where it stands, or between grids in one of its own.
    pub fn in_grid(&mut self, effect: impl FnOnce(&mut Recorder)) {
        if !self.regions.is_empty() {
            return effect(self);
        }
        self.open_grid();
        effect(self);
        self.close_grid(Vec::new());
    }

    fn localize(&mut self, body: &mut Block, scope: usize) {
        let (values, axes) = self.reachable(body);
        let outer_value = |value: &&Value| self.value_scopes[value.as_u32() as usize] == OUTSIDE;
        let outer_values: Vec<Value> = values.iter().filter(outer_value).copied().collect();
        let outer_axis = |axis: &&Axis| self.axis_facts[axis.as_u32() as usize].scope == OUTSIDE;
        let outer_axes: Vec<Axis> = axes.iter().filter(outer_axis).copied().collect();

        let mut copies = Copies::default();
        for &value in &outer_values {
            self.check_unchanged(value);
            self.value_scopes.push(scope);
            copies.values.insert(value, self.kernel.values.push(self.kernel.values[value].clone()));
        }
        for axis in outer_axes {
            self.axis_facts.push(AxisFacts { scope, extremes: Vec::new() });
            copies.axes.insert(axis, self.kernel.axes.push(self.kernel.axes[axis].clone()));
        }
        for &value in &values {
            let data = &mut self.kernel.values[copies.value(value)];
            data.op.operands_mut().into_iter().for_each(|operand| *operand = copies.value(*operand));
            data.op.map_axes(|axis| copies.axis(axis));
            data.axes = data.axes.iter().map(|&axis| copies.axis(axis)).collect();
        }
        for &axis in &axes {
            let bounds = self.kernel.axes[copies.axis(axis)].range.operands_mut();
            bounds.into_iter().for_each(|bound| *bound = copies.value(*bound));
        }
        copies.rewrite(body);
        // Operands are older than their users, so the order of creation is one in which to compute them.
        body.stmts.splice(0..0, outer_values.iter().map(|&value| Stmt::Let(copies.value(value))));
    }

    /// Every value and axis that a grid's body names, directly or not.
    fn reachable(&self, body: &Block) -> (BTreeSet<Value>, BTreeSet<Axis>) {
        let (mut next_values, mut next_axes) = (Vec::new(), Vec::new());
        for stmt in body.walk() {
            next_values.extend(stmt.operands().into_iter().chain(stmt.results()));
            next_values.extend(stmt.blocks().iter().flat_map(|block| &block.exit.values));
            match stmt {
                Stmt::For { axis, carried, .. } => {
                    next_axes.push(*axis);
                    next_values.extend(carried.iter().map(|carried| carried.current));
                }
                Stmt::Store { index, .. } => next_axes.extend(self.kernel.index_shape(index)),
                _ => {}
            }
        }
        let (mut values, mut axes) = (BTreeSet::new(), BTreeSet::new());
        loop {
            if let Some(axis) = next_axes.pop() {
                if axes.insert(axis) {
                    next_values.extend(self.kernel.axes[axis].range.operands());
                }
            } else if let Some(value) = next_values.pop() {
                if values.insert(value) {
                    next_values.extend(self.kernel.values[value].op.operands());
                    next_axes.extend(self.shape(value));
                }
            } else {
                return (values, axes);
            }
        }
    }

    /// A load that is repeated in a grid must still find what it would have found where it was written.
    fn check_unchanged(&self, value: Value) {
        let data = &self.kernel.values[value];
        if let Op::Load { tensor, .. } = data.op
            && self.last_store.get(&tensor).is_some_and(|&count| count > value.as_u32() as usize)
        {
            let name = &self.kernel.interface.tensors[tensor].name;
            let message = format!("`{name}` is loaded outside a grid, and written while that tile is still in use");
            refuse(
                Diagnostic::new(&data.location, message).with_help("copy it to a `temp` in a grid of its own first"),
            );
        }
    }
}

/// One grid's copies of outer values and axes.
#[derive(Default)]
struct Copies {
    values: BTreeMap<Value, Value>,
    axes: BTreeMap<Axis, Axis>,
}

impl Copies {
    fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    fn axis(&self, axis: Axis) -> Axis {
        self.axes.get(&axis).copied().unwrap_or(axis)
    }

    fn rewrite(&self, block: &mut Block) {
        for stmt in &mut block.stmts {
            stmt.operands_mut().into_iter().for_each(|operand| *operand = self.value(*operand));
            stmt.blocks_mut().iter_mut().for_each(|inner| self.rewrite(inner));
            if let Stmt::Store { index, .. } = stmt {
                index.iter_mut().filter_map(Coord::axis_mut).for_each(|axis| *axis = self.axis(*axis));
            }
        }
        block.exit.values.iter_mut().for_each(|value| *value = self.value(*value));
    }
}
