//! Dots on wgmma. Four warps, a *warpgroup*, multiply 64 rows by up to 256 columns that they read from shared memory.

use tilekiln_ir::{Axis, Op, Value};

use super::dot::{Bits, Factors};
use super::{How, Plan};
use crate::atoms::{Atoms, Descriptor};
use crate::layout::{Bit, Layout};

/// The bits of a thread's number within a warpgroup.
pub const GROUP_BITS: usize = 7;

/// The base-2 logarithms of one instruction's rows, and of its most columns.
const ROW_BITS: usize = 6;
const COLUMN_BITS: usize = 8;

/// A dot on wgmma.
#[derive(Clone, Debug)]
pub struct Groups {
    /// Whether the left operand gives the columns.
    pub swapped: bool,
    pub rows: Rows,
    pub columns: Descriptor,
    /// The bits that number one instruction's sums in a thread.
    pub within: Vec<Bit>,
    /// The contracted bits that one instruction does not cover.
    pub steps: Vec<Bit>,
}

/// Where the operand with the rows is read.
#[derive(Clone, Debug)]
pub enum Rows {
    Shared(Descriptor),
    /// In this layout, with one instruction's elements numbered by these bits.
    Registers(Layout, Vec<Bit>),
}

impl Groups {
    /// How the operands with the rows and with the columns are read, for a result in `layout`.
    pub(super) fn reads(&self, layout: &Layout) -> [(How, Layout); 2] {
        let rows = match &self.rows {
            Rows::Shared(_) => (How::Described, layout.clone()),
            Rows::Registers(layout, _) => (How::Fragments, layout.clone()),
        };
        [rows, (How::Described, layout.clone())]
    }
}

impl Plan<'_> {
    /// The method and the result's layout, if wgmma can take the dot. A `chained` result is contracted next.
    pub(super) fn groups(
        &mut self,
        dot: &Factors,
        bits: &Bits,
        swapped: bool,
        chained: bool,
    ) -> Option<(Groups, Layout)> {
        let Bits { rows, columns, batch, depth } = bits;
        let operands = [swapped, !swapped].map(|side| dot.operands[usize::from(side)]);
        let shape = self.target.mma(dot.dtype, dot.tf32).filter(|_| self.target.warpgroups)?;
        let (deep, packed) = (shape.depth.ilog2() as usize, 2 - dot.dtype.bytes().ilog2() as usize);
        // Factors of different signs would need a newer driver than the rest of the rung does.
        let alike = operands.iter().all(|&operand| self.kernel.values[operand].dtype == dot.dtype);
        if !alike || self.thread_bits < GROUP_BITS || rows.len() < ROW_BITS || columns.len() < 3 || depth.len() < deep {
            return None;
        }
        // Two warpgroups take different rows if there are enough. If rows must stay whole, they may do the same work.
        let halved = columns.last().filter(|_| columns.len() > 3 && !chained);
        let group = batch.first().or(rows.get(ROW_BITS)).or(halved).filter(|_| self.thread_bits > GROUP_BITS);
        let covered: Vec<Bit> = columns.iter().filter(|&bit| Some(bit) != group).take(COLUMN_BITS).copied().collect();
        let layout = |quad: &[Bit]| {
            let threads = [quad, &rows[..3], &rows[4..ROW_BITS]].concat();
            Layout::new(self.thread_bits, threads.into_iter().chain(group.copied()))
        };
        let (result, fragments) = (layout(&columns[1..3]), layout(&depth[packed..packed + 2]));

        let (atoms, described) = self.describe(operands[1], &covered, &depth[..deep])?;
        self.atoms.insert(operands[1], atoms);
        let homeless = !self.homes.contains_key(&operands[0]);
        let source = match self.describe(operands[0], &rows[..ROW_BITS], &depth[..deep]).filter(|_| homeless) {
            Some((atoms, described)) => {
                self.atoms.insert(operands[0], atoms);
                Rows::Shared(described)
            }
            None => Rows::Registers(
                fragments.keep(|bit| !columns.contains(&bit)),
                [&depth[..packed], &rows[3..4], &depth[packed + 2..deep]].concat(),
            ),
        };
        let within = [&covered[..1], &rows[3..4], &covered[3..]].concat();
        Some((Groups { swapped, rows: source, columns: described, within, steps: depth[deep..].to_vec() }, result))
    }

    /// An arrangement in which an instruction over these bits can read `value`, with its descriptor.
    fn describe(&self, value: Value, own: &[Bit], depth: &[Bit]) -> Option<(Atoms, Descriptor)> {
        let described = |atoms: Atoms| atoms.describe(own, depth).map(|descriptor| (atoms, descriptor));
        if let Some(atoms) = self.atoms.get(&value) {
            return described(atoms.clone());
        }
        // A load is copied as it lies. What threads compute they can also write crosswise.
        let lean = self.leans.get(&value).copied();
        let free = lean.is_none() || !matches!(self.kernel.values[value].op, Op::Load { .. });
        let inners = lean.into_iter().chain(free.then_some(depth[0].axis));
        inners.filter_map(|inner| self.arrange(value, inner)).find_map(described)
    }

    /// `value` in atoms along `inner`. The other axes of a load follow its tensor, as they do in a tensor map.
    pub(super) fn arrange(&self, value: Value, inner: Axis) -> Option<Atoms> {
        let data = &self.kernel.values[value];
        let mut axes = vec![inner];
        let rest: Vec<Axis> = match &data.op {
            Op::Load { index, .. } => index.iter().rev().flat_map(|&coord| self.kernel.index_shape(&[coord])).collect(),
            _ => Vec::new(),
        };
        for axis in rest.into_iter().chain(self.ordered_bits(&data.axes).into_iter().map(|bit| bit.axis)) {
            if !axes.contains(&axis) {
                axes.push(axis);
            }
        }
        Atoms::new(self.kernel, data.dtype.bytes(), &axes).filter(|_| data.axes.contains(&inner))
    }
}
