//! Matching a consumer's loads with a producer's stores, and so its axes with the producer's.
//!
//! Names and order play no part: two axes match if they stand in the same coordinate with the same step and range.

use std::collections::{BTreeMap, HashMap};

use tilekiln_ir::{Affine, Axis, AxisKind, Coord, Grid, Kernel, Op, Range, Stmt, StoreKind, TensorId, Value};

use super::quote;
use crate::overlap::disjoint;
use crate::ranges::same_size;
use crate::uses::{crossed_axes, defined, grid_axes, has, load, within};

/// How a consumer continues a producer's iteration.
#[derive(Default)]
pub(super) struct Unified {
    /// The producer's axis for each of the consumer's that has one. No two share one.
    pub(super) axes: BTreeMap<Axis, Axis>,
    /// For each load of a tensor that the producer writes, the value that the producer left there.
    pub(super) stored: HashMap<Value, Value>,
}

pub(super) fn unify(kernel: &Kernel, producer: &Grid, consumer: &Grid) -> Result<Unified, String> {
    // The last store comes first. Only one outside every loop and branch has a value to hand over.
    let mut stores: BTreeMap<TensorId, Vec<_>> = BTreeMap::new();
    for outer in producer.body.stmts.iter().rev() {
        for stmt in Vec::from_iter(within(outer)).into_iter().rev() {
            if let Stmt::Store { kind, tensor, index, value, .. } = stmt {
                let handed = (*kind == StoreKind::Plain && outer.blocks().is_empty()).then_some(*value);
                stores.entry(*tensor).or_default().push((&index[..], handed));
            }
        }
    }
    let mut unified = Unified::default();
    for value in consumer.body.walk().into_iter().filter_map(defined) {
        let Some((tensor, index)) = load(kernel, value) else { continue };
        let Some(stores) = stores.get(&tensor) else { continue };
        let name = quote(kernel, tensor);
        let matched = stores.iter().enumerate().find_map(|(place, (stored, handed))| {
            Some((extend(kernel, unified.axes.clone(), index, stored)?, place, *handed))
        });
        let (axes, place, handed) =
            matched.ok_or_else(|| format!("the second grid does not read {name} at just the spans stored"))?;
        let is_last = stores[..place].iter().all(|(later, _)| disjoint(kernel, later, stores[place].0));
        let handed = handed.filter(|_| is_last);
        let handed =
            handed.ok_or_else(|| format!("{name} is not written by one plain store outside loops and branches"))?;
        unified.axes = axes;
        unified.stored.insert(value, handed);
    }
    let name = |axis: &Axis| &kernel.axes[*axis].name;
    if let Some(axis) = consumer.axes.iter().find(|axis| !unified.axes.contains_key(axis)) {
        return Err(format!("the first grid would run again for each span of `{}`", name(axis)));
    }
    if let Some(axis) = producer.axes.iter().find(|axis| !unified.axes.values().any(|taken| taken == *axis)) {
        return Err(format!("the second grid would run again for each span of `{}`", name(axis)));
    }
    for (&own, &taken) in &unified.axes {
        if kernel.axes[own].kind != AxisKind::Whole && !consumer.axes.contains(&own) {
            return Err(format!("the second grid reads along `{}` in a loop", name(&own)));
        }
        if let Some(obstacle) = obstacle_to_recutting(kernel, consumer, own, kernel.axes[taken].kind) {
            return Err(format!("the grids cut `{}` differently, and the second {obstacle}", name(&own)));
        }
    }
    Ok(unified)
}

/// Adds to `axes` the pairs that make the two indices equal, if there are such.
fn extend(
    kernel: &Kernel,
    mut axes: BTreeMap<Axis, Axis>,
    load: &[Coord],
    store: &[Coord],
) -> Option<BTreeMap<Axis, Axis>> {
    let same_range = |a: Axis, b: Axis| match (&kernel.axes[a].range, &kernel.axes[b].range) {
        (Range::Sizes(a, b), Range::Sizes(c, d)) => same_size(kernel, a, c) && same_size(kernel, b, d),
        _ => false,
    };
    // The grids share no values, so of the terms that are not affine only parameters can be compared.
    let parameters = |affine: &Affine| -> Option<BTreeMap<_, _>> {
        let parameter = |value: Value| if let Op::Scalar(id) = kernel.values[value].op { Some(id) } else { None };
        affine.opaque.iter().map(|(&value, step)| Some((parameter(value)?, step.clone()))).collect()
    };
    for (&load, &store) in load.iter().zip(store) {
        let (load, mut store) = (Affine::of(kernel, load), Affine::of(kernel, store));
        if !same_size(kernel, &load.constant, &store.constant) || parameters(&load)? != parameters(&store)? {
            return None;
        }
        for (own, step) in load.axes {
            let free = |taken: Axis| axes.iter().all(|(&a, &b)| (a == own) == (b == taken));
            let (&taken, _) = store
                .axes
                .iter()
                .find(|&(&taken, other)| same_size(kernel, &step, other) && same_range(own, taken) && free(taken))?;
            store.axes.remove(&taken);
            axes.insert(own, taken);
        }
        if !store.axes.is_empty() {
            return None;
        }
    }
    Some(axes)
}

/// What keeps the grid from covering `axis` as `kind` says. It can if it treats each position alike and alone.
fn obstacle_to_recutting(kernel: &Kernel, grid: &Grid, axis: Axis, kind: AxisKind) -> Option<&'static str> {
    let old = kernel.axes[axis].kind;
    if old == kind {
        return None;
    }
    let was_scalar = old == AxisKind::Each;
    if was_scalar && grid_axes(kernel, grid).iter().any(|&axis| matches!(kernel.axes[axis].range, Range::Values(..))) {
        return Some("computes a range for each position");
    }
    grid.body.walk().into_iter().find_map(|stmt| match stmt {
        Stmt::Assert { .. } => Some("has an assertion"),
        Stmt::For { .. } | Stmt::If { .. } if was_scalar => Some("loops or branches for each position"),
        Stmt::For { carried, .. }
            if kind == AxisKind::Whole && carried.iter().any(|tile| has(kernel, tile.init, axis)) =>
        {
            Some("carries it round a loop")
        }
        Stmt::Store { index, .. } if !index.iter().any(|&coord| Affine::of(kernel, coord).axes.contains_key(&axis)) => {
            Some("has a store that does not run along it")
        }
        Stmt::Let(value) => match &kernel.values[*value].op {
            op if crossed_axes(op).contains(&axis) => Some("reduces, scans or gathers along it"),
            Op::Start(of) | Op::End(of) if *of == axis => Some("uses the bounds of its spans"),
            Op::Dot { .. } if was_scalar || (kind != AxisKind::Span && has(kernel, *value, axis)) => {
                Some("has a dot that needs its own cut")
            }
            _ => None,
        },
        _ => None,
    })
}
