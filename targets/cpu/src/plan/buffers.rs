//! Lays stored tiles out in a thread's scratch.
//!
//! A buffer is dense, with the lanes' axis last and padded to whole vectors. An axis that gives a dot its lanes is cut
//! into panels as wide as the dot's accumulators, so that the inner loop reads one unbroken stream.

use std::collections::{BTreeMap, BTreeSet};

use tilekiln_ir::{Axes, Axis, Grid, Kernel, Op, Stmt, Value};

use super::cost::domain;
use super::{ByteDot, Form, Order, Storage, capacity, spread};
use crate::lower::lane_of;
use crate::rung::Rung;
use crate::vector::Products;

/// Scratch starts with one vector for lanes that are computed singly. Here comes a square of vectors for transposing.
pub const STAGE: u64 = 64;

/// How many of the latest buffers a tile may take over.
const LOOK_BACK: usize = 64;

/// Where a tile lies in scratch. All figures are bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub offset: u64,
    pub bytes: u64,
    /// The step along each axis, the lanes' first.
    pub strides: Vec<(Axis, u64)>,
    /// The step from one panel of the lanes' axis to the next, if it is cut into panels.
    pub panel: Option<u64>,
}

/// Where a dot of bytes keeps its words. A factor has a buffer for each part into which the instruction splits a word.
pub struct Packing {
    /// The packed factor.
    pub words: Vec<Buffer>,
    pub correction: Buffer,
    /// For [`Form::Rows`]: one block of the streamed factor's rows.
    pub rows: Vec<Buffer>,
    /// The offset of four vectors in which words are assembled.
    pub stage: u64,
}

/// The most vectors that a loop takes at once along an axis of this many. Buffers are padded to a multiple of that.
pub fn longest_step(vectors: u32) -> u32 {
    1 << vectors.clamp(1, 4).ilog2()
}

/// A buffer for each stored tile, a packing for each dot that takes words, and the bytes of scratch in all.
pub fn place(
    kernel: &Kernel,
    grid: &Grid,
    order: &Order,
    storage: &Storage,
    rung: Rung,
) -> (BTreeMap<Value, Buffer>, BTreeMap<Value, Packing>, u64) {
    let stmts = grid.body.walk();
    let mut panelled = Axes::new();
    let mut gathered = BTreeSet::new();
    for &stmt in &stmts {
        let Stmt::Let(value) = stmt else { continue };
        match &kernel.values[*value].op {
            Op::Dot { axes, .. } if !storage.is_inline_dot(*value) => {
                panelled.extend(order.top(&spread(kernel, &domain(kernel, stmt))).filter(|top| !axes.contains(top)));
            }
            Op::Gather { value: source, .. } => gathered.extend([*source]),
            _ => {}
        }
    }
    let end = STAGE + u64::from(rung.lanes * rung.lanes * 4);
    let mut placer = Placer { kernel, order, storage, rung, panelled, spoken_for: gathered, end, buffers: [].into() };
    for stmt in stmts {
        match stmt {
            Stmt::For { carried, body, .. } => {
                for (carried, &next) in carried.iter().zip(body.exit.values.iter()) {
                    let buffer = placer.allocate(carried.current);
                    let direct = body.stmts.contains(&Stmt::Let(next)) && !placer.buffers.contains_key(&next);
                    if direct && placer.can_replace(carried.current, next) {
                        placer.buffers.insert(next, buffer.clone());
                    }
                    placer.buffers.insert(carried.result, buffer);
                }
                // A loop whose body always leaves early yields nothing.
                for carried in carried.iter().skip(body.exit.values.len()) {
                    let buffer = placer.allocate(carried.current);
                    placer.buffers.insert(carried.result, buffer);
                }
            }
            _ => stmt.results().into_iter().for_each(|value| placer.settle(value)),
        }
    }
    let packings = storage.byte_dots.iter().map(|(&value, dot)| (value, placer.packing(dot))).collect();
    (placer.buffers, packings, placer.end)
}

struct Placer<'a> {
    kernel: &'a Kernel,
    order: &'a Order,
    storage: &'a Storage,
    rung: Rung,
    panelled: Axes,
    /// Tiles whose buffers no other may take: one has, or a gather reads them out of order.
    spoken_for: BTreeSet<Value>,
    end: u64,
    buffers: BTreeMap<Value, Buffer>,
}

impl Placer<'_> {
    /// Whether `new` may be written over `old`, element by element.
    fn can_replace(&self, old: Value, new: Value) -> bool {
        let Some(&written) = self.storage.written.get(&new) else { return false };
        let last_read = self.storage.readers.get(&old).and_then(|readers| readers.last());
        let [old_data, new_data] = [old, new].map(|value| &self.kernel.values[value]);
        old_data.axes == new_data.axes
            && lane_of(old_data.dtype).bytes() == lane_of(new_data.dtype).bytes()
            && !self.spoken_for.contains(&old)
            && last_read.is_none_or(|&last| last <= written)
    }

    /// Gives a stored tile the buffer of one that is dead by then, which is still in the cache, or else a new one.
    fn settle(&mut self, value: Value) {
        if !self.storage.stored.contains(&value) || self.buffers.contains_key(&value) {
            return;
        }
        let within = |value| self.storage.written.get(&value).map(|&position| self.storage.loops[position]);
        let earlier = |old| self.storage.written.get(&old) < self.storage.written.get(&value);
        let mut placed = self.buffers.iter().rev().take(LOOK_BACK).map(|(&old, _)| old);
        match placed.find(|&old| within(old) == within(value) && earlier(old) && self.can_replace(old, value)) {
            Some(old) => {
                self.spoken_for.insert(old);
                self.buffers.insert(value, self.buffers[&old].clone());
            }
            None => drop(self.allocate(value)),
        }
    }

    fn allocate(&mut self, value: Value) -> Buffer {
        let data = &self.kernel.values[value];
        let buffer = self.lay_out(lane_of(data.dtype).bytes(), self.lengths(&data.axes));
        self.buffers.insert(value, buffer.clone());
        buffer
    }

    fn lengths(&self, axes: &Axes) -> Vec<(Axis, u32)> {
        self.order
            .sorted(&spread(self.kernel, axes))
            .into_iter()
            .map(|axis| (axis, capacity(self.kernel, axis)))
            .collect()
    }

    fn packing(&mut self, dot: &ByteDot) -> Packing {
        let words = (dot.axis, capacity(self.kernel, dot.axis).div_ceil(4).next_multiple_of(4));
        let along = [vec![words], self.lengths(&dot.others)].concat();
        let kept = self.lengths(&(&(&self.kernel.values[dot.packed].axes - &dot.others) - &[dot.axis].into()));
        let (before, after) = kept.split_at(usize::from(dot.packed_lanes != dot.axis));
        let parts = 0..1 + u8::from(dot.products == Products::Shorts);
        let words = parts.clone().map(|_| self.lay_out(4, [before, &along, after].concat())).collect();
        let rows = match dot.form {
            Form::Rows(axis) => {
                parts.map(|_| self.lay_out(4, [&along[..], &[(axis, self.rung.block.0)]].concat())).collect()
            }
            _ => Vec::new(),
        };
        let stage = self.lay_out(16 * self.rung.lanes, Vec::new()).offset;
        Packing { words, correction: self.lay_out(4, kept), rows, stage }
    }

    /// A new buffer for elements of so many bytes. The first of the axes has the lanes.
    fn lay_out(&mut self, bytes: u32, lengths: Vec<(Axis, u32)>) -> Buffer {
        let (mut bytes, mut strides, mut panels) = (u64::from(bytes), Vec::new(), 1);
        for (axis, mut length) in lengths {
            if strides.is_empty() {
                length = length.next_multiple_of(self.rung.lanes * longest_step(length.div_ceil(self.rung.lanes)));
                if self.panelled.contains(&axis) && length > self.rung.panel() {
                    (panels, length) = (length.div_ceil(self.rung.panel()), self.rung.panel());
                }
            } else if bytes.is_multiple_of(1024) {
                // Rows that lie a large power of two apart would share a few sets of the cache.
                bytes += 64;
            }
            strides.push((axis, bytes));
            bytes = bytes.saturating_mul(length.into()).min(1 << 48);
        }
        let panel = (panels > 1).then_some(bytes);
        let buffer =
            Buffer { offset: self.end, bytes: bytes.saturating_mul(panels.into()).min(1 << 48), strides, panel };
        self.end = (self.end + buffer.bytes).next_multiple_of(64).min(1 << 48);
        buffer
    }
}
