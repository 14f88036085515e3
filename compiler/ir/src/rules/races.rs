//! Rules 10 and 11: no two iterations of a grid, and no two lanes of a store, meet at an element that one writes.

use std::collections::{BTreeMap, HashSet};

use super::coordinate::{fixed_axis, never_meet};
use super::variation::Variation;
use crate::algebra::equal;
use crate::{
    Affine, Axes, Axis, AxisKind, Block, Coord, Diagnostic, Grid, Kernel, Location, Op, Size, Stmt, StoreKind,
    TensorId, Value,
};

pub(super) fn check(kernel: &Kernel, grid: &Grid) -> Result<(), Diagnostic> {
    let mut by_tensor: BTreeMap<TensorId, Vec<_>> = BTreeMap::new();
    for stmt in grid.body.walk() {
        match stmt {
            Stmt::Store { kind, tensor, index, location, .. } => {
                by_tensor.entry(*tensor).or_default().push((Some(*kind), index, location));
            }
            Stmt::Let(value) => {
                if let Op::Load { tensor, index, .. } = &kernel.values[*value].op {
                    by_tensor.entry(*tensor).or_default().push((None, index, &kernel.values[*value].location));
                }
            }
            _ => {}
        }
    }
    // Each worker gets a row of the log to itself.
    by_tensor.retain(|&id, accesses| !kernel.interface.is_log(id) && accesses.iter().any(|access| access.0.is_some()));
    let checker = Checker { kernel, parallel: grid.parallel_axes(kernel), variation: Variation::of(kernel, grid) };
    all_inside(kernel, &grid.body, checker.parallel.len() - grid.axes.len())?;
    for (tensor, mut accesses) in by_tensor {
        let mut seen = HashSet::new();
        accesses.retain(|&(store, index, _)| seen.insert((store, index)));
        let accesses: Vec<_> =
            accesses.into_iter().map(|(store, index, at)| checker.access(store, index, at)).collect();
        checker.tensor(&kernel.interface.tensors[tensor].name, &accesses)?;
    }
    Ok(())
}

/// Refuses a store that lies outside any of the parallel loops, since each worker would repeat it.
fn all_inside(kernel: &Kernel, block: &Block, loops: usize) -> Result<(), Diagnostic> {
    block.stmts.iter().filter(|_| loops > 0).try_for_each(|stmt| match stmt {
        Stmt::Store { location, .. } => {
            Err(Diagnostic::new(location, "this store lies outside its grid's computed range"))
        }
        Stmt::For { axis, body, .. } if kernel.axes[*axis].parallel => all_inside(kernel, body, loops - 1),
        _ => stmt.blocks().iter().try_for_each(|inner| all_inside(kernel, inner, loops)),
    })
}

/// A store of some kind, or else a load.
struct Access<'a> {
    store: Option<StoreKind>,
    index: &'a [Coord],
    coords: Vec<Affine>,
    location: &'a Location,
}

struct Checker<'a> {
    kernel: &'a Kernel,
    /// The grid's axes.
    parallel: Vec<Axis>,
    variation: Variation<'a>,
}

impl<'a> Checker<'a> {
    fn access(&self, store: Option<StoreKind>, index: &'a [Coord], location: &'a Location) -> Access<'a> {
        let coords = index.iter().map(|&coord| {
            let mut affine = Affine::of_low_bits(self.kernel, coord);
            for (value, factor) in std::mem::take(&mut affine.opaque) {
                let sum = affine.opaque.entry(self.variation.first(value)).or_insert(0.into());
                *sum = sum.clone() + factor;
            }
            affine
        });
        Access { store, index, coords: coords.collect(), location }
    }

    fn tensor(&self, name: &str, accesses: &[Access<'_>]) -> Result<(), Diagnostic> {
        let is_atomic = |access: &Access<'_>| matches!(access.store, Some(StoreKind::Atomic(_)));
        if accesses.iter().any(is_atomic) {
            let Some(plain) = accesses.iter().find(|access| !is_atomic(access)) else {
                return self.one_operation(name, accesses);
            };
            let message = format!("this {} `{name}` races with the atomics that update it in this grid", plain.verb());
            return Err(Diagnostic::new(plain.location, message).with_help("move it to a grid of its own"));
        }
        let mut plain = accesses.iter().filter(|access| access.store == Some(StoreKind::Plain));
        plain.try_for_each(|store| self.one_to_one(name, store))?;
        for (number, later) in accesses.iter().enumerate() {
            let Some(earlier) = accesses[..number].iter().find(|earlier| self.race(earlier, later)) else { continue };
            let place = match earlier.location.line {
                0 => String::new(),
                line => format!(" on line {line}"),
            };
            let message = format!(
                "this {} `{name}` races with the {} it{place}: another iteration or lane may reach the same element",
                later.verb(),
                earlier.verb(),
            );
            let help = "use the same index in both, or ranges that cannot overlap, or move one to a grid of its own";
            return Err(Diagnostic::new(later.location, message).with_help(help));
        }
        Ok(())
    }

    /// Atomics of one operation commute, but `add` and `max`, say, give another result in another order.
    fn one_operation(&self, name: &str, atomics: &[Access<'_>]) -> Result<(), Diagnostic> {
        let spell = |access: &Access<'_>| match access.store {
            Some(StoreKind::Atomic(op)) => format!("`atomic_{}`", op.name()),
            _ => String::new(),
        };
        for (number, later) in atomics.iter().enumerate() {
            let clashes = |earlier: &&Access<'_>| earlier.store != later.store && !self.apart(earlier, later);
            let Some(earlier) = atomics[..number].iter().find(clashes) else { continue };
            let (first, second) = (spell(earlier), spell(later));
            let message =
                format!("this {second} races with the {first} on `{name}` in this grid: their order would show");
            return Err(Diagnostic::new(later.location, message)
                .with_help("move it to a grid of its own, or to another tensor"));
        }
        Ok(())
    }

    /// Rule 10. The element must tell first the iteration of the grid, and then the lane within it.
    fn one_to_one(&self, name: &str, store: &Access<'_>) -> Result<(), Diagnostic> {
        let kernel = self.kernel;
        let needed = &kernel.index_shape(store.index) | &self.parallel.iter().copied().collect();
        let is_single = |axis: &Axis| kernel.axes[*axis].range.static_length().is_some_and(|length| length <= 1);
        let mut known: Axes = needed.iter().copied().filter(is_single).collect();
        self.deduce(
            store,
            &mut known,
            |axis| self.parallel.contains(&axis),
            |value, _| self.variation.is_uniform(value),
        );
        if self.parallel.iter().all(|axis| known.contains(axis)) {
            let named = store.coords.iter().flat_map(|affine| affine.axes.keys());
            known.extend(named.filter(|&&axis| kernel.axes[axis].kind == AxisKind::Each));
            self.deduce(store, &mut known, |_| true, |value, known| kernel.values[value].axes.is_subset(known));
        }
        let Some(&axis) = self.parallel.iter().chain(&needed).find(|axis| !known.contains(axis)) else {
            return Ok(());
        };
        let axis = &kernel.axes[axis].name;
        let message = format!("this store to `{name}` may write one element from several positions of `{axis}`");
        Err(Diagnostic::new(store.location, message).with_help(format!(
            "index with `{axis}`, or with `{axis}.index()` times a constant plus an offset that the whole grid shares; \
             otherwise use `{name}.atomic_add(..)` or its kin, or `unsafe {{ {name}.scatter(..) }}`"
        )))
    }

    /// Adds to `known` each wanted axis whose position follows from the element that a lane stores to.
    fn deduce(
        &self,
        store: &Access<'_>,
        known: &mut Axes,
        wanted: impl Fn(Axis) -> bool,
        is_fixed: impl Fn(Value, &Axes) -> bool,
    ) {
        let next = |known: &Axes| {
            store.coords.iter().filter(|affine| affine.opaque.keys().all(|&value| is_fixed(value, known))).find_map(
                |affine| {
                    // An axis that is not wanted is known to its own coordinate only, since another access may shift it.
                    let mut known = known.clone();
                    std::iter::from_fn(|| {
                        fixed_axis(self.kernel, affine, &known).inspect(|&axis| _ = known.insert(axis))
                    })
                    .find(|&axis| wanted(axis))
                },
            )
        };
        while let Some(axis) = next(known) {
            known.insert(axis);
        }
    }

    /// Rule 11.
    fn race(&self, a: &Access<'_>, b: &Access<'_>) -> bool {
        if a.store == b.store && a.store != Some(StoreKind::Plain) {
            return false;
        }
        let mut pairs = a.coords.iter().zip(&b.coords);
        let ordered = pairs.all(|(a, b)| !self.is_parallel(a) && !self.is_parallel(b) || self.match_up(a, b));
        !ordered && !self.apart(a, b)
    }

    /// Whether two accesses provably reach no element in common.
    fn apart(&self, a: &Access<'_>, b: &Access<'_>) -> bool {
        let shared =
            |a: &Affine, b: &Affine| a.opaque == b.opaque && a.opaque.keys().all(|&v| self.variation.is_uniform(v));
        a.coords.iter().zip(&b.coords).any(|(a, b)| shared(a, b) && never_meet(self.kernel, a, b))
    }

    fn is_loop(&self, axis: Axis) -> bool {
        matches!(self.kernel.axes[axis].kind, AxisKind::Span | AxisKind::Each) && !self.parallel.contains(&axis)
    }

    /// Whether the coordinate holds an axis of the grid, or a whole axis.
    fn is_parallel(&self, affine: &Affine) -> bool {
        let inside = affine.opaque.keys().flat_map(|&value| &self.kernel.values[value].axes);
        affine.axes.keys().chain(inside).any(|&axis| !self.is_loop(axis))
    }

    /// Whether two coordinates are equal, if loops over one range count as one.
    fn match_up(&self, a: &Affine, b: &Affine) -> bool {
        let difference = a.clone().plus((-1).into(), b);
        let mut left: Vec<(&Axis, &Size)> = difference.axes.iter().collect();
        while let Some((&axis, step)) = left.pop() {
            let pairs_with = |&(&other, back): &(&Axis, &Size)| {
                self.is_loop(other)
                    && self.kernel.axes[other].range == self.kernel.axes[axis].range
                    && a.axes.contains_key(&axis) != a.axes.contains_key(&other)
                    && equal(&(step.clone() + back.clone()), &0.into())
            };
            let Some(partner) = left.iter().position(pairs_with).filter(|_| self.is_loop(axis)) else { return false };
            left.remove(partner);
        }
        difference.opaque.is_empty() && equal(&a.constant, &b.constant)
    }
}

impl Access<'_> {
    fn verb(&self) -> &'static str {
        match self.store {
            None => "load from",
            Some(StoreKind::Scatter) => "scatter to",
            Some(_) => "store to",
        }
    }
}
