//! Rules 2 and 3: values that depend on the cut go only where the cut cannot show.

use std::collections::BTreeMap;

use crate::{
    Axes, Axis, AxisKind, BinaryOp, Block, DType, Diagnostic, ExitKind, Grid, Kernel, Location, Op, Stmt, StoreKind,
    UnaryOp, Value, ValueData,
};

pub(super) fn check(kernel: &Kernel, grid: &Grid) -> Result<(), Diagnostic> {
    let spans =
        grid.parallel_axes(kernel).into_iter().filter(|&axis| kernel.axes[axis].kind == AxisKind::Span).collect();
    Checker { kernel, spans, marks: BTreeMap::new() }.block(&grid.body, &[])
}

/// How a value depends on the cut.
#[derive(Clone, PartialEq)]
enum Mark {
    /// It comes from an end of this span.
    Bound(Axis),
    /// It is a fold by this operation over these spans of the grid.
    Partial(BinaryOp, Axes),
}

struct Checker<'a> {
    kernel: &'a Kernel,
    spans: Axes,
    marks: BTreeMap<Value, Mark>,
}

impl Checker<'_> {
    /// `results` are those of the branch that the block is an arm of.
    fn block(&mut self, block: &Block, results: &[Value]) -> Result<(), Diagnostic> {
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt))?;
        for (number, &value) in block.exit.values.iter().enumerate() {
            match results.get(number).filter(|_| block.exit.kind == ExitKind::Yield && self.is_condition(value)) {
                // This is how `&&` and `||` reach their condition.
                Some(&result) => drop(self.marks.insert(result, self.marks[&value].clone())),
                None => self.unmarked([value], &self.kernel.values[value].location)?,
            }
        }
        Ok(())
    }

    fn is_condition(&self, value: Value) -> bool {
        self.kernel.values[value].dtype == DType::Bool && matches!(self.marks.get(&value), Some(Mark::Partial(..)))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Diagnostic> {
        let kernel = self.kernel;
        match stmt {
            Stmt::Let(value) => {
                let data = &kernel.values[*value];
                self.whole_bounds(data.op.named_axes())?;
                let mark = self.mark(data)?;
                self.marks.extend(mark.map(|mark| (*value, mark)));
                Ok(())
            }
            Stmt::Store { kind, tensor, index, value, location } => {
                self.whole_bounds(index.iter().filter_map(|coord| coord.axis()))?;
                self.unmarked(index.iter().filter_map(|coord| coord.value()), location)?;
                match (self.marks.get(value), kind) {
                    (Some(Mark::Partial(op, _)), StoreKind::Atomic(atomic)) if op == atomic => Ok(()),
                    (Some(Mark::Bound(_)), _) if kernel.interface.is_log(*tensor) => Ok(()),
                    _ => self.unmarked([*value], location),
                }
            }
            Stmt::For { axis, body, .. } => {
                let data = &kernel.axes[*axis];
                let bounds = data.range.operands().into_iter();
                self.unmarked(
                    bounds.filter(|bound| !matches!(self.marks.get(bound), Some(Mark::Bound(_)))),
                    &data.location,
                )?;
                self.unmarked(stmt.operands(), &data.location)?;
                self.block(body, &[])
            }
            Stmt::If { arms, results, .. } => arms.iter().try_for_each(|arm| self.block(arm, results)),
            Stmt::Assert { .. } => Ok(()),
        }
    }

    fn whole_bounds(&self, axes: impl IntoIterator<Item = Axis>) -> Result<(), Diagnostic> {
        let mut wholes =
            axes.into_iter().map(|axis| &self.kernel.axes[axis]).filter(|data| data.kind == AxisKind::Whole);
        wholes.try_for_each(|data| self.unmarked(data.range.operands(), &data.location))
    }

    fn mark(&self, data: &ValueData) -> Result<Option<Mark>, Diagnostic> {
        use BinaryOp::*;
        let (at, operands) = (&data.location, data.op.operands());
        let marks: Vec<&Mark> = operands.iter().filter_map(|operand| self.marks.get(operand)).collect();
        let partial = |op, axes: &Axes| {
            Some(axes & &self.spans).filter(|spans| !spans.is_empty()).map(|spans| Mark::Partial(op, spans))
        };
        let is_bound = |mark: &&Mark| matches!(mark, Mark::Bound(_));
        Ok(match (&data.op, &marks[..]) {
            (&(Op::Start(axis) | Op::End(axis)), _) if self.kernel.axes[axis].kind == AxisKind::Span => {
                Some(Mark::Bound(axis))
            }
            (op, _) if let Some(axis) = self.crossed_span(op) => {
                let what = if op.scanned().is_some() { "a scan" } else { "`at`" };
                let message =
                    format!("{what} needs a whole axis, but `{}` is cut into spans", self.kernel.axes[axis].name);
                return Err(
                    Diagnostic::new(at, message).with_help("index with the dimension itself, or with `whole(..)`")
                );
            }
            (Op::Combine { axes, .. }, _) if let Some(&axis) = axes.intersection(&self.spans).next() => {
                let name = &self.kernel.axes[axis].name;
                let message =
                    format!("this reduces over `{name}`, of which an iteration of the grid sees one span only");
                let help = format!("take `{name}` out of the grid and reduce over the whole dimension");
                return Err(Diagnostic::new(at, message).with_help(help));
            }
            (Op::Reduce { op, axes, .. }, []) => partial(*op, axes),
            (Op::Dot { axes, .. }, []) => partial(Add, axes),
            (_, []) => None,
            (
                Op::Binary(Add | Sub | Mul | Div | Min | Max | Shl | Shr, ..)
                | Op::Unary(UnaryOp::Neg, _)
                | Op::Cast(_),
                _,
            ) if marks.iter().all(is_bound) && data.axes.is_empty() && data.dtype.is_int() => Some(marks[0].clone()),
            (Op::Reduce { op, axes, .. }, [Mark::Partial(inner, spans)]) if op == inner => {
                partial(*op, &(axes | spans))
            }
            (Op::Binary(op, ..), [first @ Mark::Partial(inner, _), second]) if op == inner && first == second => {
                Some(marks[0].clone())
            }
            (Op::Dot { axes, acc: Some(acc), .. }, [_])
                if self.marks.get(acc).is_some_and(|mark| Some(mark) == partial(Add, axes).as_ref()) =>
            {
                partial(Add, axes)
            }
            (Op::Unary(UnaryOp::Not, _), [Mark::Partial(op, spans)]) if data.dtype == DType::Bool => {
                partial(if *op == Or { And } else { Or }, spans)
            }
            (Op::Binary(And | Or, ..), _) if data.dtype == DType::Bool => Some(marks[0].clone()),
            (&Op::Cast(value), _) if self.is_condition(value) && data.dtype.is_int() => Some(marks[0].clone()),
            (Op::Broadcast(_, axes), [Mark::Partial(_, spans)]) if axes.is_disjoint(spans) => Some(marks[0].clone()),
            _ => self.unmarked(operands.iter().copied(), at).map(|()| None)?,
        })
    }

    /// The span along which `op` moves lanes, unless it only reads the one that a loop over that span has reached.
    fn crossed_span(&self, op: &Op) -> Option<Axis> {
        let of = |value: Value| &self.kernel.values[value].op;
        let walks = |index, axis| {
            let Op::Index(walker) = *of(index) else { return false };
            self.kernel.axes[walker].range.operands().into_iter().map(of).eq(&[Op::Start(axis), Op::End(axis)])
        };
        let axis = match *op {
            Op::Gather { axis, index, .. } if !walks(index, axis) => axis,
            _ => op.scanned()?,
        };
        (self.kernel.axes[axis].kind == AxisKind::Span).then_some(axis)
    }

    fn unmarked(&self, values: impl IntoIterator<Item = Value>, at: &Location) -> Result<(), Diagnostic> {
        let Some(mark) = values.into_iter().find_map(|value| self.marks.get(&value)) else { return Ok(()) };
        let name = |axis: Option<&Axis>| axis.map_or("", |&axis| &self.kernel.axes[axis].name);
        Err(match mark {
            Mark::Bound(axis) => {
                let name = name(Some(axis));
                let message = format!(
                    "`{name}.start()` and `{name}.end()` depend on the cut, so they can only bound a `tiles` range"
                );
                Diagnostic::new(at, message)
                    .with_help(format!("use `{name}.index()`, or fix the block size with `each` and `whole`"))
            }
            Mark::Partial(op, spans) => {
                let name = name(spans.first());
                let atomic = if *op == BinaryOp::Mul {
                    String::new()
                } else {
                    format!(", or pass the result to `atomic_{}`", op.name())
                };
                Diagnostic::new(
                    at,
                    format!(
                        "this uses a reduction over `{name}`, of which an iteration of the grid sees one span only"
                    ),
                )
                .with_help(format!("take `{name}` out of the grid and reduce over the whole dimension{atomic}"))
            }
        })
    }
}
