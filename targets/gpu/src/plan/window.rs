//! Which accesses the tensor memory accelerator can make, and the tensor maps for them.
//!
//! It moves a box, and knows only the map's edges: outside them a load gives zeros and a store does nothing. A span's
//! dead lanes need the same. So the map's extent is cut to the axis' range, and an axis whose spans may end anywhere
//! else rules the accelerator out.

use tilekiln_bundle::{Guard, TensorMap};
use tilekiln_ir::algebra::at_most;
use tilekiln_ir::{Access, Affine, Axis, AxisKind, Coord, Op, Range, Size, SizeOp, TensorId};
use tilekiln_passes::{Role, is_full};

use super::Plan;
use crate::atoms::Atoms;
use crate::layout::capacity;
use crate::target::VECTOR;

/// The largest extent of a map. Coordinates are clamped to this on both sides, so no sum of them overflows.
pub const FARTHEST: i64 = 1 << 30;

/// A tile of a tensor, as the accelerator moves it.
#[derive(Clone, Debug)]
pub struct Window {
    pub map: TensorMap,
    pub index: Vec<Coord>,
    /// The axis that steps through each dimension, if one with several lanes does.
    pub axes: Vec<Option<Axis>>,
    pub atoms: Atoms,
    pub guards: Vec<Guard>,
}

impl Plan<'_> {
    /// The window of an access. If it is `exact`, as a store is, it may touch no dead lane.
    pub(super) fn window(&self, tensor: TensorId, index: &[Coord], exact: bool) -> Option<Window> {
        let (kernel, data) = (self.kernel, &self.kernel.interface.tensors[tensor]);
        let run = self.run(tensor, index).filter(|run| data.dtype.bytes() << run.bits == VECTOR)?;
        let mut guards = run.guards(kernel, run.bits)?;
        guards.extend([Guard::UnitStride(tensor, index.len() as u8 - 1), Guard::Near(tensor), Guard::Mappable(tensor)]);
        let (mut axes, mut extents) = (Vec::new(), Vec::new());
        for (&coord, whole) in index.iter().zip(&data.shape) {
            let shape = kernel.index_shape(&[coord]);
            let mut long = shape.iter().copied().filter(|&axis| capacity(kernel, axis) > 1);
            let axis = long.next();
            let steps = |axis: Axis| Affine::of(kernel, coord).step(kernel, axis) == Some(1.into());
            if long.next().is_some() || axis.is_some_and(|axis| !steps(axis) || axes.contains(&Some(axis))) {
                return None;
            }
            let mut extent = whole.clone();
            for ragged in shape.into_iter().filter(|&axis| !is_full(kernel, axis)) {
                match self.ragged_end(ragged).filter(|_| coord == Coord::Axis(ragged)) {
                    Some(end) if at_most(whole, &end) => {}
                    Some(end) => {
                        guards.push(Guard::AtMost(Size::Const(1) - end.clone(), 0));
                        extent = Size::apply(SizeOp::Min, extent, end);
                    }
                    // What is read in a dead lane of another axis reaches only dead lanes.
                    None if !exact && data.access == Access::Read && self.roles.of[&ragged] != Role::Contracted => {}
                    None => return None,
                }
            }
            guards
                .extend(whole.as_const().is_none_or(|n| n > FARTHEST).then(|| Guard::AtMost(whole.clone(), FARTHEST)));
            axes.push(axis);
            extents.push(extent);
        }
        let inner_first: Vec<Axis> = axes.iter().rev().flatten().copied().collect();
        let atoms = Atoms::new(kernel, data.dtype.bytes(), &inner_first)?;
        let in_block =
            |axis: &Option<Axis>| atoms.order[..atoms.in_block].iter().filter(|bit| Some(bit.axis) == *axis).count();
        let block = axes.iter().map(|axis| 1 << in_block(axis)).collect();
        let map = TensorMap { tensor, extents, block, swizzle: atoms.width() };
        (index.len() <= TensorMap::MAX_RANK).then(|| Window { map, index: index.to_vec(), axes, atoms, guards })
    }

    /// The one position at which a span of `axis` can be cut short, if a launch knows it.
    fn ragged_end(&self, axis: Axis) -> Option<Size> {
        let kernel = self.kernel;
        let (start, end) = match &kernel.axes[axis].range {
            Range::Sizes(_, end) => return Some(end.clone()),
            Range::Values(start, end) => (*start, *end),
        };
        match kernel.values[end].op {
            Op::Size(ref end) => Some(end.clone()),
            // A range that ends with another axis' span ends with a span of its own, unless that one is the last.
            Op::End(other) if kernel.axes[other].kind == AxisKind::Span && kernel.axes[axis].kind == AxisKind::Span => {
                let Range::Sizes(Size::Const(first), end) = &kernel.axes[other].range else { return None };
                let (gap, lanes) = (i128::from(*first) - kernel.constant(start)?.to_int(), capacity(kernel, axis));
                (gap % i128::from(lanes) == 0 && capacity(kernel, other) >= lanes).then(|| end.clone())
            }
            _ => None,
        }
    }
}
