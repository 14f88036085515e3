//! What each axis of a grid is used for. Roles follow the data, never the order in which a user wrote anything.

use std::collections::BTreeMap;

use tilekiln_ir::{Affine, Axes, Axis, Coord, Grid, Kernel, Op, Stmt};

/// What an axis is used for. An axis with several uses has the one that stands last here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Nothing below.
    Pointwise,
    /// A reduction, a scan or a gather runs over it.
    Reduced,
    /// One factor of a dot has it alone, and that factor is not the one that gives the columns.
    Row,
    /// One factor of a dot has it alone, and that factor has the axis along which the result is stored.
    Column,
    /// A dot runs over it.
    Contracted,
}

/// The uses of a grid's axes.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    /// The role of every axis of the grid: its own, its loops' and the whole ones.
    pub of: BTreeMap<Axis, Role>,
    /// The axes along which some load steps through the last dimension of its tensor, one element at a time.
    pub loaded_along: Axes,
    /// The same for stores.
    pub stored_along: Axes,
    /// The axes of the tiles that a loop carries. A whole one of these cannot be rolled.
    pub carried: Axes,
}

impl Roles {
    /// Analyses one grid.
    pub fn of(kernel: &Kernel, grid: &Grid) -> Roles {
        let mut roles = Roles::default();
        roles.raise(&grid.axes, Role::Pointwise);
        let stmts = grid.body.walk();
        for stmt in &stmts {
            match stmt {
                Stmt::For { axis, carried, .. } => {
                    roles.raise([axis], Role::Pointwise);
                    roles.carried.extend(carried.iter().flat_map(|carried| &kernel.values[carried.current].axes));
                }
                Stmt::Store { index, .. } => {
                    roles.raise(&kernel.index_shape(index), Role::Pointwise);
                    roles.stored_along.extend(Roles::contiguous(kernel, index));
                }
                _ => {}
            }
        }
        for value in stmts.iter().flat_map(|stmt| stmt.results()) {
            let data = &kernel.values[value];
            roles.raise(data.axes.union(&data.op.named_axes()), Role::Pointwise);
            match &data.op {
                Op::Load { index, .. } => roles.loaded_along.extend(Roles::contiguous(kernel, index)),
                Op::Reduce { axes, .. } | Op::Combine { axes, .. } => roles.raise(axes, Role::Reduced),
                Op::Scan { axis, .. } | Op::Gather { axis, .. } => roles.raise([axis], Role::Reduced),
                Op::Dot { lhs, rhs, axes, .. } => {
                    let (lhs, rhs) = (&kernel.values[*lhs].axes, &kernel.values[*rhs].axes);
                    let mut sides = [lhs - rhs, rhs - lhs];
                    sides.sort_by_key(|side| !side.is_disjoint(&roles.stored_along));
                    let stored = !sides[1].is_disjoint(&roles.stored_along);
                    roles.raise(&sides[0], Role::Row);
                    roles.raise(&sides[1], if stored { Role::Column } else { Role::Row });
                    roles.raise(axes, Role::Contracted);
                }
                _ => {}
            }
        }
        roles
    }

    /// The axes of a tile along which `index` steps through a dense tensor's memory, one element at a time.
    pub fn contiguous(kernel: &Kernel, index: &[Coord]) -> Axes {
        let Some((last, outer)) = index.split_last() else { return Axes::new() };
        let affine = Affine::of(kernel, *last);
        let alone = &kernel.index_shape(&[*last]) - &kernel.index_shape(outer);
        alone.into_iter().filter(|&axis| affine.step(kernel, axis) == Some(1.into())).collect()
    }

    fn raise<'a>(&mut self, axes: impl IntoIterator<Item = &'a Axis>, role: Role) {
        for &axis in axes {
            let known = self.of.entry(axis).or_insert(role);
            *known = role.max(*known);
        }
    }
}
