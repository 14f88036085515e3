//! Rule 3, for atomics: an `add` or a `xor` that is the same in every span would count the spans.

use cranelift_entity::SecondaryMap;

use crate::{Axes, Axis, AxisKind, BinaryOp, Block, Diagnostic, Grid, Kernel, Stmt, StoreKind, Value};

pub(super) fn check(kernel: &Kernel, grid: &Grid) -> Result<(), Diagnostic> {
    if !grid.body.walk().into_iter().any(|stmt| counting_op(stmt).is_some()) {
        return Ok(());
    }
    Checker { kernel, open: grid.axes.clone(), sources: SecondaryMap::new() }.block(&grid.body).map(drop)
}

fn counting_op(stmt: &Stmt) -> Option<BinaryOp> {
    match *stmt {
        Stmt::Store { kind: StoreKind::Atomic(op @ (BinaryOp::Add | BinaryOp::Xor)), .. } => Some(op),
        _ => None,
    }
}

struct Checker<'a> {
    kernel: &'a Kernel,
    /// The axes of the grid and of the open loops.
    open: Vec<Axis>,
    /// The open axes that each value has, or was computed from.
    sources: SecondaryMap<Value, Axes>,
}

impl Checker<'_> {
    fn of(&self, values: impl IntoIterator<Item = Value>) -> Axes {
        values.into_iter().flat_map(|value| &self.sources[value]).copied().collect()
    }

    fn bounds(&self, axis: Axis) -> Axes {
        self.of(self.kernel.axes[axis].range.operands())
    }

    /// Returns the sources of all that leaves the block, or a block inside it.
    fn block(&mut self, block: &Block) -> Result<Axes, Diagnostic> {
        let mut leaving = Axes::new();
        for stmt in &block.stmts {
            let mut sources = self.of(stmt.operands());
            match stmt {
                Stmt::Let(value) => {
                    let op = &self.kernel.values[*value].op;
                    sources = self.of(op.operands());
                    sources.extend(op.named_axes().into_iter().filter(|axis| self.open.contains(axis)));
                }
                Stmt::For { axis, carried, body } => {
                    carried.iter().for_each(|one| self.sources[one.current] = self.of([one.init]));
                    self.open.push(*axis);
                    sources.extend(self.block(body)?.into_iter().chain(self.bounds(*axis)));
                    self.open.pop();
                    sources.remove(axis);
                }
                Stmt::If { arms, .. } => {
                    sources = &self.block(&arms[0])? | &self.block(&arms[1])?;
                    leaving.extend(&sources);
                }
                Stmt::Store { .. } => self.store(stmt, sources.clone())?,
                Stmt::Assert { .. } => {}
            }
            stmt.results().into_iter().for_each(|result| self.sources[result] = sources.clone());
        }
        Ok(&leaving | &self.of(block.exit.values.iter().copied()))
    }

    fn store(&self, stmt: &Stmt, mut sources: Axes) -> Result<(), Diagnostic> {
        let (Some(op), Stmt::Store { tensor, index, location, .. }) = (counting_op(stmt), stmt) else { return Ok(()) };
        sources.extend(index.iter().filter_map(|coord| coord.axis()));
        sources.extend(self.open.iter().flat_map(|&axis| self.bounds(axis)));
        let mut lacking = self.open.iter().filter(|axis| !sources.contains(axis)).map(|&axis| &self.kernel.axes[axis]);
        let counted = lacking
            .find(|data| data.kind == AxisKind::Span && data.range.static_length().is_none_or(|length| length > 1));
        let Some(axis) = counted.map(|data| &data.name) else { return Ok(()) };
        let (op, tensor) = (op.name(), &self.kernel.interface.tensors[*tensor].name);
        let message = format!(
            "this `atomic_{op}` to `{tensor}` runs once for each span of `{axis}`, so its result depends on the cut"
        );
        let help =
            format!("make the index or the value depend on `{axis}`, or move the atomic out of the loop over `{axis}`");
        Err(Diagnostic::new(location, message).with_help(help))
    }
}
