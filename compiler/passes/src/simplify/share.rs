//! Value numbering: each value is folded, computed once, and placed outside every loop that does not change it.
//!
//! Only constants leave a branch, so nothing is computed that a branch would have spared. A load is the same as an
//! earlier one only if no store to its tensor can have run between them. Broadcasts move past arithmetic, so that it
//! runs on the fewest lanes.

use std::collections::HashMap;

use tilekiln_ir::{Axis, Block, Carried, DType, ExitKind, Grid, Kernel, Op, Range, Size, Stmt, TensorId, Value};

use super::fold::{Folded, commutes, fold};
use crate::edit::Renames;
use crate::uses::{inputs, stmt_axes, stored, value_axes, within};

/// Numbers the values of one grid. Returns whether any left its block, where it may now serve one that came earlier.
pub(crate) fn share(kernel: &mut Kernel, grid: &mut Grid) -> bool {
    let mut sharer = Sharer {
        kernel,
        scopes: Vec::new(),
        renames: Renames::default(),
        value_depths: HashMap::new(),
        axis_depths: HashMap::new(),
        versions: HashMap::new(),
        stores: 0,
        hoisted: false,
    };
    sharer.block(&mut grid.body, 0);
    sharer.hoisted
}

/// A block that is being rebuilt.
struct Scope {
    stmts: Vec<Stmt>,
    /// Its values by type, operation and, for a load, the version of the tensor.
    known: HashMap<(DType, Op, usize), Value>,
    /// The depth of the innermost arm of a branch that holds it.
    floor: usize,
}

struct Sharer<'k> {
    kernel: &'k mut Kernel,
    scopes: Vec<Scope>,
    renames: Renames,
    value_depths: HashMap<Value, usize>,
    axis_depths: HashMap<Axis, usize>,
    /// For each tensor that has been stored to: its version, and the depth at which that began.
    versions: HashMap<TensorId, (usize, usize)>,
    stores: usize,
    hoisted: bool,
}

impl Sharer<'_> {
    fn block(&mut self, block: &mut Block, floor: usize) {
        self.scopes.push(Scope { stmts: Vec::new(), known: HashMap::new(), floor });
        std::mem::take(&mut block.stmts).into_iter().for_each(|stmt| self.stmt(stmt));
        self.renames.apply(&mut block.exit.values);
        block.stmts = self.scopes.pop().map(|scope| scope.stmts).unwrap_or_default();
    }

    fn stmt(&mut self, mut stmt: Stmt) {
        self.renames.apply_to(self.kernel, &mut stmt);
        stmt_axes(self.kernel, &stmt).into_iter().for_each(|axis| self.settle_range(axis));
        let depth = self.scopes.len() - 1;
        let written = stored(within(&stmt));
        match &mut stmt {
            Stmt::Let(value) => return self.value(*value),
            Stmt::Assert { condition, .. } if self.truth(*condition) == Some(true) => return,
            Stmt::Assert { .. } | Stmt::Store { .. } => {}
            Stmt::For { axis, carried, body } => {
                self.forward_unchanged(carried, body);
                self.axis_depths.insert(*axis, depth + 1);
                self.value_depths.extend(carried.iter().map(|carried| (carried.current, depth + 1)));
                written.iter().for_each(|&tensor| self.overwrite(tensor, depth + 1));
                self.block(body, self.scopes[depth].floor);
            }
            Stmt::If { condition, arms, results } => {
                let taken = self.truth(*condition).map(|truth| usize::from(!truth));
                if let Some(arm) = taken.map(|arm| &mut arms[arm]).filter(|arm| arm.exit.kind == ExitKind::Yield) {
                    std::mem::take(&mut arm.stmts).into_iter().for_each(|stmt| self.stmt(stmt));
                    for (&result, &value) in results.iter().zip(&arm.exit.values) {
                        self.renames.insert(result, self.renames.get(value));
                    }
                    return;
                }
                arms.iter_mut().for_each(|arm| self.block(arm, depth + 1));
                self.forward_agreed(arms, results);
            }
        }
        written.iter().for_each(|&tensor| self.overwrite(tensor, depth));
        self.value_depths.extend(stmt.results().into_iter().map(|result| (result, depth)));
        self.scopes[depth].stmts.push(stmt);
    }

    fn truth(&self, condition: Value) -> Option<bool> {
        self.kernel.constant(condition).map(|constant| constant.bits != 0)
    }

    fn overwrite(&mut self, tensor: TensorId, depth: usize) {
        self.stores += 1;
        self.versions.insert(tensor, (self.stores, depth));
    }

    /// Turns a computed range into sizes, if the launch knows both of its bounds.
    fn settle_range(&mut self, axis: Axis) {
        let size = |value: Value| match &self.kernel.values[value].op {
            Op::Const(constant) => Some(Size::Const(constant.to_int() as i64)),
            Op::Size(size) => Some(size.clone()),
            _ => None,
        };
        if let Range::Values(start, end) = self.kernel.axes[axis].range
            && let (Some(start), Some(end)) = (size(start), size(end))
        {
            self.kernel.axes[axis].range = Range::Sizes(start, end);
        }
    }

    /// A carried tile that every iteration hands on as it came is its initial value.
    fn forward_unchanged(&mut self, carried: &[Carried], body: &Block) {
        let mut exits = vec![&body.exit];
        let mut stmts: Vec<&Stmt> = body.stmts.iter().collect();
        while let Some(stmt) = stmts.pop() {
            if let Stmt::If { arms, .. } = stmt {
                exits.extend(arms.iter().map(|arm| &arm.exit).filter(|exit| exit.kind != ExitKind::Yield));
                stmts.extend(arms.iter().flat_map(|arm| &arm.stmts));
            }
        }
        for (place, tile) in carried.iter().enumerate() {
            if exits.iter().all(|exit| [tile.current, tile.init].contains(&self.renames.get(exit.values[place]))) {
                self.renames.insert(tile.current, tile.init);
                self.renames.insert(tile.result, tile.init);
            }
        }
    }

    /// A result that is one outer value, whichever arm yields it, is that value.
    fn forward_agreed(&mut self, arms: &[Block], results: &[Value]) {
        for (place, &result) in results.iter().enumerate() {
            let mut yields =
                arms.iter().filter(|arm| arm.exit.kind == ExitKind::Yield).map(|arm| arm.exit.values[place]);
            if let Some(first) = yields.next()
                && yields.all(|other| other == first)
                && self.value_depths[&first] < self.scopes.len()
            {
                self.renames.insert(result, first);
            }
        }
    }

    fn value(&mut self, value: Value) {
        let data = self.kernel.values[value].clone();
        let mut op = data.op;
        if op.is_arithmetic() {
            op.operands_mut().into_iter().for_each(|operand| *operand = self.unrepeated(*operand));
        }
        let core = match op {
            Op::Broadcast(inner, _) => inner,
            op => match fold(self.kernel, data.dtype, op) {
                Folded::Value(existing) => existing,
                Folded::Op(op) => self.intern(value, op),
            },
        };
        let mut result = core;
        if self.kernel.values[core].axes != data.axes {
            let core = self.unrepeated(core);
            result = self.intern(value, Op::Broadcast(core, &data.axes - &self.kernel.values[core].axes));
        }
        self.renames.insert(value, result);
    }

    fn unrepeated(&self, value: Value) -> Value {
        if let Op::Broadcast(inner, _) = self.kernel.values[value].op { inner } else { value }
    }

    /// Finds or places a value that computes `op`. It takes over the handle of `origin` if the shapes agree.
    fn intern(&mut self, origin: Value, op: Op) -> Value {
        let (version, since) = match op {
            Op::Load { tensor, .. } => self.versions.get(&tensor).copied().unwrap_or_default(),
            _ => (0, 0),
        };
        let dtype = self.kernel.values[origin].dtype;
        let key = match op {
            Op::Binary(op, a, b) if commutes(op) => (dtype, Op::Binary(op, a.min(b), a.max(b)), 0),
            _ => (dtype, op.clone(), version),
        };
        if let Some(&known) = self.scopes.iter().find_map(|scope| scope.known.get(&key)) {
            return known;
        }
        let is_constant = matches!(op, Op::Const(_) | Op::Scalar(_) | Op::Size(_));
        let value = if self.kernel.shape_of(&op) == self.kernel.values[origin].axes {
            self.kernel.values[origin].op = op;
            origin
        } else {
            self.kernel.add(dtype, op, self.kernel.values[origin].location.clone())
        };
        let innermost = self.scopes.len() - 1;
        let floor = if is_constant { 0 } else { self.scopes[innermost].floor.max(since) };
        let by_values = inputs(self.kernel, &Stmt::Let(value)).into_iter().map(|input| self.value_depths[&input]);
        let by_axes =
            value_axes(self.kernel, value).into_iter().filter_map(|axis| self.axis_depths.get(&axis).copied());
        let depth = by_values.chain(by_axes).fold(floor, usize::max).min(innermost);
        self.hoisted |= depth < innermost;
        self.value_depths.insert(value, depth);
        self.scopes[depth].known.insert(key, value);
        self.scopes[depth].stmts.push(Stmt::Let(value));
        value
    }
}
