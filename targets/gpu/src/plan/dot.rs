//! How each dot is computed, and the layouts that follow from that.

use tilekiln_ir::{Axes, DType, Kernel, Op, Value};

use super::{Groups, How, Plan};
use crate::layout::{Bit, LANE_BITS, Layout, bit_count, leading};
use crate::target::{MmaShape, VECTOR};
use tilekiln_passes::Role;

/// The operands of a dot, and their axes.
pub struct Factors {
    pub operands: [Value; 2],
    pub dtype: DType,
    pub tf32: bool,
    /// The axes that each operand has alone.
    pub sides: [Axes; 2],
    pub contracted: Axes,
}

impl Factors {
    pub fn of(kernel: &Kernel, value: Value) -> Option<Factors> {
        let Op::Dot { lhs, rhs, axes, tf32, .. } = &kernel.values[value].op else { return None };
        let (left, right) = (&kernel.values[*lhs], &kernel.values[*rhs]);
        let sides = [&left.axes - &right.axes, &right.axes - &left.axes];
        Some(Factors { operands: [*lhs, *rhs], dtype: left.dtype, tf32: *tf32, sides, contracted: axes.clone() })
    }

    /// Whether one operand is reused so little that staging it would not pay.
    pub fn is_direct(&self, kernel: &Kernel) -> bool {
        self.sides.iter().any(|side| bit_count(kernel, side) <= 1)
    }
}

/// How a dot is computed.
#[derive(Clone, Debug)]
pub enum Method {
    /// Products in this layout, then a reduction.
    Direct(Layout),
    /// Each thread accumulates a block of the result, from operands in shared memory. Where that holds only words,
    /// bytes are packed along these two contracted bits.
    Blocks(Option<[Bit; 2]>),
    /// Tensor cores, a warp at a time.
    Cores(Fragments),
    /// Tensor cores, a warpgroup at a time.
    Groups(Groups),
}

/// The layouts of a dot on tensor cores.
#[derive(Clone, Debug)]
pub struct Fragments {
    pub shape: MmaShape,
    /// Whether the left operand gives the columns.
    pub swapped: bool,
    /// The layouts of the operands with the rows and with the columns.
    pub layouts: [Layout; 2],
    /// The bits that number the elements of one instruction's operands: those two, then the accumulator.
    pub within: [Vec<Bit>; 3],
    /// The contracted bits that one instruction does not cover.
    pub steps: Vec<Bit>,
}

impl Method {
    /// How the left and the right operand are read, for a result in `layout`.
    pub(super) fn reads(&self, layout: &Layout) -> [(How, Layout); 2] {
        let (mut reads, swapped) = match self {
            Method::Direct(layout) => ([(); 2].map(|()| (How::Direct, layout.clone())), false),
            Method::Blocks(word) => ([(); 2].map(|()| (word.map_or(How::Blocks, How::Words), layout.clone())), false),
            Method::Cores(cores) => (cores.layouts.clone().map(|layout| (How::Fragments, layout)), cores.swapped),
            Method::Groups(groups) => (groups.reads(layout), groups.swapped),
        };
        reads.rotate_left(swapped.into());
        reads
    }
}

/// The bits of a dot.
pub(super) struct Bits {
    pub rows: Vec<Bit>,
    pub columns: Vec<Bit>,
    pub batch: Vec<Bit>,
    pub depth: Vec<Bit>,
}

impl Plan<'_> {
    /// Chooses a dot's method, and gives the layout of its result.
    pub(super) fn choose_method(&mut self, value: Value) -> Option<Layout> {
        let (kernel, dot) = (self.kernel, Factors::of(self.kernel, value)?);
        let result = &kernel.values[value].axes;
        if dot.is_direct(kernel) {
            let larger = dot.operands.into_iter().rev().max_by_key(|&v| bit_count(kernel, &kernel.values[v].axes))?;
            let layout = self.natural(larger);
            self.methods.insert(value, Method::Direct(layout.clone()));
            return Some(layout.project(result));
        }
        // The columns are the side that is contracted next, or else stored along.
        let role = |side: &Axes| side.iter().map(|axis| self.roles.of[axis]).max();
        let counts = dot.sides.each_ref().map(|side| bit_count(kernel, side));
        let swapped = match (counts[0], counts[1]) {
            (3, 4..) => true,
            (4.., 3) => false,
            _ => role(&dot.sides[0]) > role(&dot.sides[1]),
        };
        let (rows, columns) = (&dot.sides[usize::from(swapped)], &dot.sides[usize::from(!swapped)]);
        let mut bits = Bits {
            rows: self.ordered_bits(rows),
            columns: self.ordered_bits(columns),
            batch: self.ordered_bits(&(&(result - rows) - columns)),
            depth: self.ordered_bits(&dot.contracted),
        };
        // Any order of the contracted bits will do. With a word to an element, one order matches an earlier result.
        if let Some(home) = self.homes.get(&dot.operands[usize::from(swapped)]).filter(|_| dot.tf32) {
            let quad: Vec<Bit> = home.0[..2].iter().flatten().copied().filter(|bit| bits.depth.contains(bit)).collect();
            bits.depth = leading(&quad, &bits.depth);
        }
        let chained = role(columns) == Some(Role::Contracted);
        if let Some((groups, layout)) = self.groups(&dot, &bits, swapped, chained) {
            self.methods.insert(value, Method::Groups(groups));
            return Some(layout);
        }
        let fills = |shape: &MmaShape| {
            1 << bits.rows.len() >= shape.rows && bits.columns.len() >= 3 && 1 << bits.depth.len() >= shape.depth
        };
        let (method, layout) = match self.target.mma(dot.dtype, dot.tf32).filter(fills) {
            Some(shape) => self.fragments(&bits, shape, dot.dtype, swapped, chained),
            None => {
                let packs = !self.target.warps && self.target.packs(dot.dtype);
                (Method::Blocks(bits.depth.first_chunk().copied().filter(|_| packs)), self.blocks(&bits))
            }
        };
        self.methods.insert(value, method);
        Some(layout)
    }

    /// The fragments that the PTX manual draws for `mma`, as lists of bits.
    fn fragments(&self, bits: &Bits, shape: MmaShape, dtype: DType, swapped: bool, chained: bool) -> (Method, Layout) {
        let Bits { rows, columns, batch, depth } = bits;
        let (tall, deep, packed) =
            (shape.rows.ilog2() as usize, shape.depth.ilog2() as usize, 2 - dtype.bytes().ilog2() as usize);
        // Warps cut the result into squares. If it feeds another dot they take whole rows, which then never move.
        let (mut spare_rows, mut spare_columns) = (&rows[tall..], &columns[3..]);
        let mut warps: Vec<Bit> = batch.iter().copied().take(self.thread_bits - LANE_BITS).collect();
        while warps.len() < self.thread_bits - LANE_BITS {
            let cut_rows = !spare_rows.is_empty() && (chained || spare_rows.len() + tall > spare_columns.len() + 3);
            let side = if cut_rows || spare_columns.is_empty() { &mut spare_rows } else { &mut spare_columns };
            let Some((&highest, rest)) = side.split_last() else { break };
            warps.push(highest);
            *side = rest;
        }
        let layout = |quad: &[Bit], group: &[Bit]| Layout::new(self.thread_bits, [quad, group, &warps].concat());
        let quad = &depth[packed..packed + 2];
        let (word, second_word) = (&depth[..packed], &depth[packed + 2..deep]);
        let fragments = Fragments {
            shape,
            swapped,
            layouts: [
                layout(quad, &rows[..3]).keep(|bit| !columns.contains(&bit)),
                layout(quad, &columns[..3]).keep(|bit| !rows.contains(&bit)),
            ],
            within: [
                [word, &rows[3..tall], second_word].concat(),
                [word, second_word].concat(),
                [&columns[..1], &rows[3..tall]].concat(),
            ],
            steps: depth[deep..].to_vec(),
        };
        (Method::Cores(fragments), layout(&columns[1..3], &rows[..3]))
    }

    /// Square blocks in threads, and the lanes of a warp on few rows and columns, so that they read the same operands.
    fn blocks(&self, Bits { rows, columns, batch, .. }: &Bits) -> Layout {
        let held = (rows.len() + columns.len() + batch.len()).saturating_sub(self.thread_bits);
        let held_columns = held.div_ceil(2).max(held.saturating_sub(rows.len())).min(columns.len());
        let held_rows = (held - held_columns).min(rows.len());
        let vector = held_columns.min((VECTOR / 4).ilog2() as usize);
        let across = &columns[vector..vector + columns.len() - held_columns];
        // A row that lies within a subgroup is reduced without a barrier.
        let (near, far) = across.split_at(across.len().min(if self.target.subgroups { 4 } else { 3 }));
        Layout::new(self.thread_bits, [near, &rows[..rows.len() - held_rows], far, batch].concat())
    }
}
