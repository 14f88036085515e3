//! Checks that a kernel is well-formed. Every pass keeps these invariants, and every consumer may rely on them.
//!
//! - The parameters list each scalar, and each tensor that is no temp, once and in order. Temps come last. Each
//!   dimension stands alone as an extent of some parameter.
//! - A value is defined once: by a `Let`, or, if it is an [`Op::Argument`], by a loop or a branch. It is used only
//!   where it is visible, and so in one grid.
//! - A span or `each` axis has one grid or loop, and is named only inside that. A grid's ranges are sizes, and
//!   a parallel loop carries nothing.
//! - A whole axis belongs to one grid. Computed bounds are i64 scalars, visible wherever their axis is named.
//! - No shape holds an `each` axis, and no capacity is zero.
//! - A value has the type and the shape that its operation gives, and its operands have the types that the operation
//!   takes. A fold or a gather runs over axes that its operands have. Only a masked kernel holds masks.
//! - A load or a store has one integer coordinate for each dimension. Nothing stores to a `&` parameter.
//! - A condition is a bool scalar. A grid's or a loop's body yields; only an arm inside a loop continues or breaks.
//!   What an exit takes has exactly the types and shapes of what it becomes.
//!
//! What makes a well-formed kernel right for every cut is left to [`check_rules`](crate::check_rules).

mod types;

use cranelift_entity::SecondaryMap;

use crate::{
    Access, Axis, AxisKind, Block, DType, Diagnostic, Exit, ExitKind, Grid, Interface, Kernel, Location, Op, Param,
    Size, Stmt, Value,
};

/// Checks the invariants of the IR, and names the first that is broken.
pub fn verify(kernel: &Kernel) -> Result<(), Diagnostic> {
    interface(&kernel.interface).map_err(|message| Diagnostic::new(&Location::default(), message))?;
    let mut verifier = Verifier {
        kernel,
        values: SecondaryMap::new(),
        loops: SecondaryMap::new(),
        owners: SecondaryMap::new(),
        grid: 0,
    };
    kernel.grids.iter().try_for_each(|grid| verifier.grid(grid))
}

fn interface(interface: &Interface) -> Result<(), String> {
    let (mut tensors, mut scalars) = (interface.tensors.iter(), interface.scalars.keys());
    let listed = interface.params.iter().all(|param| match *param {
        Param::Tensor(id) => tensors.next().is_some_and(|(next, data)| next == id && data.access != Access::Temp),
        Param::Scalar(id) => scalars.next() == Some(id),
        Param::Flag(..) => true,
    });
    if !listed || scalars.next().is_some() || tensors.any(|(_, data)| data.access != Access::Temp) {
        return Err("the parameters do not list the tensors and the scalars in order".to_owned());
    }
    let params = interface.tensors.values().filter(|data| data.access != Access::Temp);
    match interface.dims.iter().find(|&(dim, _)| !params.clone().any(|data| data.shape.contains(&Size::Dim(dim)))) {
        Some((_, name)) => Err(format!("no parameter has `{name}` alone as an extent, so a launch cannot know it")),
        None => Ok(()),
    }
}

type Verdict = Result<(), Diagnostic>;

fn ensure(holds: bool, location: &Location, message: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Diagnostic::new(location, message())) }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Scope {
    #[default]
    Ahead,
    Open,
    Closed,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    values: SecondaryMap<Value, Scope>,
    loops: SecondaryMap<Axis, Scope>,
    /// The grid of each whole axis that has been seen, counted from 1.
    owners: SecondaryMap<Axis, usize>,
    grid: usize,
}

/// The values that a block's exit may become.
#[derive(Clone, Copy)]
struct Targets<'a> {
    yields: &'a [Value],
    /// What the innermost loop carries, if the block is an arm inside one.
    leaves: Option<&'a [Value]>,
    /// What the innermost loop carries.
    carried: Option<&'a [Value]>,
}

impl Verifier<'_> {
    fn grid(&mut self, grid: &Grid) -> Verdict {
        self.grid += 1;
        ensure(grid.axes.iter().all(|&axis| !self.kernel.axes[axis].parallel), &grid.location, || {
            "only a loop is marked as parallel".to_owned()
        })?;
        grid.axes.iter().try_for_each(|&axis| self.open(axis, &grid.location))?;
        self.block(&grid.body, Targets { yields: &[], leaves: None, carried: None }, &grid.location)?;
        grid.axes.iter().for_each(|&axis| self.loops[axis] = Scope::Closed);
        Ok(())
    }

    fn open(&mut self, axis: Axis, at: &Location) -> Verdict {
        let data = &self.kernel.axes[axis];
        ensure(matches!(data.kind, AxisKind::Span | AxisKind::Each), at, || {
            format!("a grid or a loop runs over the whole axis `{}`", data.name)
        })?;
        ensure(self.loops[axis] == Scope::Ahead, at, || format!("`{}` has two loops", data.name))?;
        self.loops[axis] = Scope::Open;
        self.range(axis, at)
    }

    fn range(&self, axis: Axis, at: &Location) -> Verdict {
        let data = &self.kernel.axes[axis];
        ensure(data.capacity != Some(0), at, || format!("`{}` has a capacity of 0", data.name))?;
        data.range.operands().into_iter().try_for_each(|bound| {
            ensure(self.values[bound] == Scope::Open, at, || {
                format!("`{}` is used outside the block that computes its bounds", data.name)
            })?;
            ensure(self.is_scalar(bound, DType::I64), at, || {
                format!("the bounds of `{}` must be i64 scalars", data.name)
            })
        })
    }

    fn is_scalar(&self, value: Value, dtype: DType) -> bool {
        self.kernel.values[value].dtype == dtype && self.kernel.values[value].axes.is_empty()
    }

    fn named(&mut self, axis: Axis, at: &Location) -> Verdict {
        let data = &self.kernel.axes[axis];
        if matches!(data.kind, AxisKind::Span | AxisKind::Each) {
            return if self.loops[axis] == Scope::Open { Ok(()) } else { Err(self.escaped(axis, at)) };
        }
        let owner = std::mem::replace(&mut self.owners[axis], self.grid);
        ensure(owner == 0 || owner == self.grid, at, || format!("two grids share the axis `{}`", data.name))?;
        self.range(axis, at)
    }

    fn escaped(&self, axis: Axis, at: &Location) -> Diagnostic {
        let name = &self.kernel.axes[axis].name;
        Diagnostic::new(at, format!("`{name}`, or a tile that has that axis, is used outside the loop over `{name}`"))
            .with_help(format!("reduce over `{name}` inside the loop, or store the tile to a `temp` there"))
    }

    fn used(&self, value: Value, at: &Location) -> Verdict {
        if self.values[value] == Scope::Open {
            return Ok(());
        }
        let mut axes = self.kernel.values.get(value).into_iter().flat_map(|data| &data.axes);
        Err(match axes.find(|&&axis| self.loops[axis] == Scope::Closed) {
            Some(&axis) => self.escaped(axis, at),
            None => Diagnostic::new(at, "a tile is used outside the block that computes it"),
        })
    }

    fn define(&mut self, value: Value, is_argument: bool) -> Verdict {
        let data = &self.kernel.values[value];
        let at = &data.location;
        ensure(self.values[value] == Scope::Ahead, at, || "a value is defined twice".to_owned())?;
        ensure((data.op == Op::Argument) == is_argument, at, || {
            "exactly the values that loops and branches define are arguments".to_owned()
        })?;
        for &axis in &data.axes {
            self.named(axis, at)?;
            let axis = &self.kernel.axes[axis];
            ensure(axis.kind != AxisKind::Each, at, || format!("a tile has the `each` axis `{}`", axis.name))?;
        }
        self.values[value] = Scope::Open;
        Ok(())
    }

    /// Checks that each of `values` can become the target in its place.
    fn flow(&self, values: &[Value], targets: &[Value], at: &Location) -> Verdict {
        ensure(values.len() == targets.len(), at, || {
            format!("a block ends with {} values, where {} are needed", values.len(), targets.len())
        })?;
        values.iter().zip(targets).try_for_each(|(&value, &target)| {
            self.used(value, at)?;
            let (from, to) = (&self.kernel.values[value], &self.kernel.values[target]);
            ensure(from.dtype == to.dtype && from.axes == to.axes, at, || {
                let [from, to] = [from, to].map(|data| types::spell(self.kernel, data.dtype, &data.axes));
                format!("a tile of {from} is passed on as one of {to}")
            })
        })
    }

    fn block(&mut self, block: &Block, targets: Targets<'_>, at: &Location) -> Verdict {
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt, targets.carried, at))?;
        let Exit { kind, values } = &block.exit;
        let target = if *kind == ExitKind::Yield { Some(targets.yields) } else { targets.leaves };
        let fault = || Diagnostic::new(at, "only an arm of a branch inside a loop may continue or break");
        self.flow(values, target.ok_or_else(fault)?, at)?;
        block.stmts.iter().flat_map(Stmt::results).for_each(|value| self.values[value] = Scope::Closed);
        Ok(())
    }

    fn condition(&self, condition: Value, at: &Location) -> Verdict {
        self.used(condition, at)?;
        let data = &self.kernel.values[condition];
        ensure(self.is_scalar(condition, DType::Bool), at, || {
            format!("a condition must be one bool, not a tile of {}", types::spell(self.kernel, data.dtype, &data.axes))
        })
    }

    fn stmt(&mut self, stmt: &Stmt, carried: Option<&[Value]>, outer: &Location) -> Verdict {
        let kernel = self.kernel;
        match stmt {
            Stmt::Let(value) => {
                let data = &kernel.values[*value];
                data.op.operands().into_iter().try_for_each(|operand| self.used(operand, &data.location))?;
                data.op.named_axes().into_iter().try_for_each(|axis| self.named(axis, &data.location))?;
                self.define(*value, false)?;
                return types::value(kernel, data).map_err(|message| Diagnostic::new(&data.location, message));
            }
            Stmt::Store { kind, tensor, index, value, location } => {
                stmt.operands().into_iter().try_for_each(|operand| self.used(operand, location))?;
                index.iter().filter_map(|coord| coord.axis()).try_for_each(|axis| self.named(axis, location))?;
                types::store(kernel, *kind, *tensor, index, *value, location)?;
            }
            Stmt::Assert { condition, location, .. } => self.condition(*condition, location)?,
            Stmt::If { condition, arms, results } => {
                let at = kernel.values.get(*condition).map_or(outer, |data| &data.location);
                self.condition(*condition, at)?;
                let targets = Targets { yields: results, leaves: carried, carried };
                arms.iter().try_for_each(|arm| self.block(arm, targets, at))?;
            }
            Stmt::For { axis, carried, body } => {
                let at = &kernel.axes[*axis].location;
                let (inits, currents): (Vec<_>, Vec<_>) = carried.iter().map(|one| (one.init, one.current)).unzip();
                ensure(carried.is_empty() || !kernel.axes[*axis].parallel, at, || {
                    "a parallel loop carries tiles".to_owned()
                })?;
                self.open(*axis, at)?;
                self.flow(&inits, &currents, at)?;
                self.flow(&inits, &stmt.results(), at)?;
                currents.iter().try_for_each(|&current| self.define(current, true))?;
                self.block(body, Targets { yields: &currents, leaves: None, carried: Some(&currents) }, at)?;
                currents.iter().for_each(|&current| self.values[current] = Scope::Closed);
                self.loops[*axis] = Scope::Closed;
            }
        }
        stmt.results().into_iter().try_for_each(|result| self.define(result, true))
    }
}
