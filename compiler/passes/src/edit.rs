//! Making values, and replacing them throughout a grid.

use std::collections::HashMap;

use tilekiln_ir::{Axes, BinaryOp, Block, Const, DType, Grid, Kernel, Location, Op, Stmt, Value, ValueData};

use crate::uses::stmt_axes;

/// Appends new values to a list of statements.
pub(crate) struct Builder<'k> {
    pub(crate) kernel: &'k mut Kernel,
    pub(crate) stmts: Vec<Stmt>,
    /// The user's line that new values answer to.
    pub(crate) location: Location,
}

impl<'k> Builder<'k> {
    pub(crate) fn new(kernel: &'k mut Kernel, location: Location) -> Builder<'k> {
        Builder { kernel, stmts: Vec::new(), location }
    }

    pub(crate) fn add(&mut self, dtype: DType, op: Op) -> Value {
        let value = self.kernel.add(dtype, op, self.location.clone());
        self.stmts.push(Stmt::Let(value));
        value
    }

    /// A value with the type and the line of `model`.
    pub(crate) fn add_like(&mut self, model: Value, op: Op) -> Value {
        let ValueData { dtype, location, .. } = &self.kernel.values[model];
        let value = self.kernel.add(*dtype, op, location.clone());
        self.stmts.push(Stmt::Let(value));
        value
    }

    pub(crate) fn constant(&mut self, constant: Const) -> Value {
        self.add(constant.dtype, Op::Const(constant))
    }

    pub(crate) fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.add(self.dtype(a), Op::Binary(op, a, b))
    }

    pub(crate) fn dtype(&self, value: Value) -> DType {
        self.kernel.values[value].dtype
    }

    pub(crate) fn cast(&mut self, value: Value, dtype: DType) -> Value {
        if self.dtype(value) == dtype { value } else { self.add(dtype, Op::Cast(value)) }
    }

    /// `value`, repeated along those of `axes` that it lacks.
    pub(crate) fn broadcast(&mut self, value: Value, axes: &Axes) -> Value {
        let missing = axes - &self.kernel.values[value].axes;
        if missing.is_empty() { value } else { self.add(self.dtype(value), Op::Broadcast(value, missing)) }
    }

    /// A value for a loop or a branch to define.
    pub(crate) fn argument(&mut self, dtype: DType, axes: Axes) -> Value {
        self.kernel.values.push(ValueData { dtype, axes, op: Op::Argument, location: self.location.clone() })
    }
}

/// Values that have been replaced, each by one of the same type and shape that is visible wherever it was.
#[derive(Default)]
pub(crate) struct Renames(HashMap<Value, Value>);

impl Renames {
    pub(crate) fn insert(&mut self, old: Value, new: Value) {
        if old != new {
            self.0.insert(old, new);
        }
    }

    pub(crate) fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }

    pub(crate) fn apply<'a>(&self, values: impl IntoIterator<Item = &'a mut Value>) {
        values.into_iter().for_each(|value| *value = self.get(*value));
    }

    /// Renames what a statement reads, apart from what its blocks read.
    pub(crate) fn apply_to(&self, kernel: &mut Kernel, stmt: &mut Stmt) {
        if self.0.is_empty() {
            return;
        }
        match stmt {
            Stmt::Let(value) => self.apply(kernel.values[*value].op.operands_mut()),
            _ => self.apply(stmt.operands_mut()),
        }
        for axis in stmt_axes(kernel, stmt) {
            self.apply(kernel.axes[axis].range.operands_mut());
        }
    }
}

/// Shows `visit` every statement in program order, each before those inside it.
///
/// What it builds goes before the statement. If it returns a value for a `let`, that takes the `let`'s place.
pub(crate) fn rewrite(
    kernel: &mut Kernel,
    block: &mut Block,
    mut visit: impl FnMut(&mut Builder, &Stmt) -> Option<Value>,
) {
    fn descend(
        kernel: &mut Kernel,
        block: &mut Block,
        renames: &mut Renames,
        visit: &mut impl FnMut(&mut Builder, &Stmt) -> Option<Value>,
    ) {
        let mut builder = Builder::new(kernel, Location::default());
        for mut stmt in std::mem::take(&mut block.stmts) {
            renames.apply_to(builder.kernel, &mut stmt);
            if let Stmt::Let(value) = stmt {
                builder.location = builder.kernel.values[value].location.clone();
            }
            if let (Some(new), Stmt::Let(old)) = (visit(&mut builder, &stmt), &stmt) {
                renames.insert(*old, new);
                continue;
            }
            stmt.blocks_mut().iter_mut().for_each(|inner| descend(builder.kernel, inner, renames, visit));
            builder.stmts.push(stmt);
        }
        block.stmts = builder.stmts;
        renames.apply(&mut block.exit.values);
    }
    descend(kernel, block, &mut Renames::default(), &mut visit);
}

/// Runs `edit` on each grid, which is out of the kernel meanwhile so that both can change.
pub(crate) fn each_grid(kernel: &mut Kernel, mut edit: impl FnMut(&mut Kernel, &mut Grid)) {
    let mut grids = std::mem::take(&mut kernel.grids);
    grids.iter_mut().for_each(|grid| edit(kernel, grid));
    kernel.grids = grids;
}
