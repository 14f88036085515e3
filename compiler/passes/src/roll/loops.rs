//! One loop over the spans of a long axis, for a group of sinks.

use tilekiln_ir::{
    Axes, Axis, AxisData, AxisKind, BinaryOp, Block, Carried, Combiner, Const, Coord, DType, Exit, ExitKind, Kernel,
    Op, Stmt, Value,
};

use super::order::Places;
use super::sink::streamed;
use crate::edit::{Builder, Renames};

/// The loop, after the initial values of its accumulators. Each reduction and dot becomes one of its results.
pub(super) fn build(kernel: &mut Kernel, axis: Axis, sinks: &[usize], stmts: &[Stmt], places: &Places) -> Vec<Stmt> {
    // Loads and stores keep their order. Tiles from outer blocks have no place, and so come first.
    let tiles = streamed(kernel, sinks.iter().map(|&place| &stmts[place]), axis);
    let mut work: Vec<_> = tiles.into_iter().map(|tile| (places.get(&tile).copied(), Stmt::Let(tile))).collect();
    work.extend(sinks.iter().map(|&place| (Some(place), stmts[place].clone())));
    work.sort_by_key(|(place, _)| *place);

    let span = kernel.axes.push(AxisData { kind: AxisKind::Span, ..kernel.axes[axis].clone() });
    let location = kernel.axes[axis].location.clone();
    let body = Builder::new(kernel, location);
    let mut rolled = Loop {
        axis,
        span,
        body,
        before: Vec::new(),
        carried: Vec::new(),
        next: Vec::new(),
        copies: Renames::default(),
    };
    work.into_iter().for_each(|(_, stmt)| rolled.stmt(stmt));

    let body = Block { stmts: rolled.body.stmts, exit: Exit { kind: ExitKind::Yield, values: rolled.next } };
    rolled.before.push(Stmt::For { axis: span, carried: rolled.carried, body });
    rolled.before
}

struct Loop<'k> {
    axis: Axis,
    span: Axis,
    before: Vec<Stmt>,
    body: Builder<'k>,
    carried: Vec<Carried>,
    next: Vec<Value>,
    /// The span of each long tile.
    copies: Renames,
}

impl Loop<'_> {
    fn stmt(&mut self, mut stmt: Stmt) {
        if let Stmt::Let(value) = stmt {
            return self.value(value);
        }
        self.copies.apply(stmt.operands_mut());
        if let Stmt::Store { index, .. } = &mut stmt {
            let rolled = index.iter_mut().filter_map(Coord::axis_mut).filter(|axis| **axis == self.axis);
            rolled.for_each(|axis| *axis = self.span);
        }
        self.body.stmts.push(stmt);
    }

    fn value(&mut self, value: Value) {
        let data = self.body.kernel.values[value].clone();
        let (dtype, shape, mut op) = (data.dtype, data.axes, data.op);
        self.body.location = data.location;
        self.copies.apply(op.operands_mut());
        op.map_axes(|axis| if axis == self.axis { self.span } else { axis });
        let identity = |op: BinaryOp| op.identity(dtype).expect("the verifier admits only folds with an identity");
        match op {
            Op::Reduce { op: combine, ref axes, .. } if axes.contains(&self.span) => {
                let total = self.carry(value, None, identity(combine), &shape);
                let part = self.body.add(dtype, op);
                self.next.push(self.body.add(dtype, Op::Binary(combine, total, part)));
            }
            Op::Dot { lhs, rhs, axes, acc, tf32 } if axes.contains(&self.span) => {
                let acc = Some(self.carry(value, acc, Const::zero(dtype), &shape));
                self.next.push(self.body.add(dtype, Op::Dot { lhs, rhs, axes, acc, tf32 }));
            }
            Op::Scan { op: combine, value: terms, axis } if axis == self.span => {
                let shape = &self.body.kernel.values[terms].axes - &Axes::from([axis]);
                let unused = self.body.argument(dtype, shape.clone());
                let total = self.carry(unused, None, identity(combine), &shape);
                let within = self.body.add(dtype, op);
                self.copies.insert(value, self.body.add(dtype, Op::Binary(combine, total, within)));
                let part = self.body.add(dtype, Op::Reduce { op: combine, value: terms, axes: [axis].into() });
                self.next.push(self.body.add(dtype, Op::Binary(combine, total, part)));
            }
            Op::Combine { combiner, operands, axes, scan } if axes.contains(&self.span) => {
                self.combine(value, &combiner, &operands, &axes, scan)
            }
            _ => self.copies.insert(value, self.body.add(dtype, op)),
        }
    }

    /// A user's fold carries every member. A scan's function need not commute, so its total is its last prefix.
    fn combine(&mut self, value: Value, combiner: &Combiner, operands: &[Value], axes: &Axes, scan: bool) {
        let shape = &self.body.kernel.values[operands[0]].axes - axes;
        let (mut totals, mut parts) = (Vec::new(), Vec::new());
        for (member, &identity) in combiner.identity.iter().enumerate() {
            let result = if member == 0 && !scan { value } else { self.body.argument(identity.dtype, shape.clone()) };
            totals.push(self.carry(result, None, identity, &shape));
            let (part, operands) = combiner.part(member, operands);
            let op = Op::Combine { combiner: part.into(), operands, axes: axes.clone(), scan };
            parts.push(self.body.add(identity.dtype, op));
        }
        let apply = |body: &mut Builder, later: &[Value]| {
            let results = combiner.apply([&totals, later, &operands[totals.len()..]], |op, dtype, operands| {
                let mut op = op.clone();
                op.operands_mut().into_iter().zip(operands).for_each(|(slot, operand)| *slot = operand.1);
                body.add(dtype, op)
            });
            let shape = body.kernel.values[later[0]].axes.clone();
            results.into_iter().map(|result| body.broadcast(result, &shape)).collect::<Vec<_>>()
        };
        if scan {
            self.copies.insert(value, apply(&mut self.body, &parts)[0]);
            let (end, one) =
                (self.body.add(DType::I64, Op::End(self.span)), self.body.constant(Const::int(DType::I64, 1)));
            let index = self.body.binary(BinaryOp::Sub, end, one);
            for part in &mut parts {
                *part = self.body.add_like(*part, Op::Gather { value: *part, axis: self.span, index });
            }
        }
        self.next.extend(apply(&mut self.body, &parts));
    }

    /// Adds an accumulator that starts at `init`, else at `identity`, and ends as `result`. Returns its current value.
    fn carry(&mut self, result: Value, init: Option<Value>, identity: Const, shape: &Axes) -> Value {
        let mut before = Builder::new(self.body.kernel, self.body.location.clone());
        let init = init.unwrap_or_else(|| before.constant(identity));
        let init = before.broadcast(init, shape);
        self.before.extend(before.stmts);
        let current = self.body.argument(identity.dtype, shape.clone());
        self.body.kernel.values[result].op = Op::Argument;
        self.carried.push(Carried { init, current, result });
        current
    }
}
