//! Decides which tiles are stored in scratch.
//!
//! A *root* is a step that becomes a loop nest: a store, a reduction, a dot, or a stored tile. Every other tile is
//! *inline*: each root that needs it computes it in registers. A tile is stored only if it must be, or if it is costly
//! and would be computed more than once.

use std::collections::{BTreeMap, BTreeSet};

use tilekiln_ir::{Axes, Axis, Block, Coord, DType, Grid, Kernel, Op, Stmt, StoreKind, TensorId, Value};
use tilekiln_passes::Roles;

use super::cost::{cycles, domain};
use super::{ByteDot, Form, Order, capacity, in_range, spread, thin, word_operands};
use crate::rung::Rung;

/// A tile that takes this many cycles is stored rather than computed again.
const COSTLY: u32 = 5;
/// The longest chain of inline tiles, which bounds the lowering's recursion.
const LONGEST_CHAIN: u32 = 96;
/// The most loads that an inline tile is computed from, which bounds the length of a loop's code.
const MOST_LOADS: usize = 32;

/// The storage of a grid's tiles. A *position* counts statements and ends of blocks in program order.
#[derive(Default)]
pub struct Storage {
    /// The tiles that have a buffer.
    pub stored: BTreeSet<Value>,
    /// For a reduction: the stored tiles that its own loop computes, which saves them a pass.
    pub riders: BTreeMap<Value, Vec<Value>>,
    /// For a stored load: the axis along which memory is read, where that is not the axis of its lanes.
    pub transposed: BTreeMap<Value, Axis>,
    /// The dots that take four bytes to a lane.
    pub byte_dots: BTreeMap<Value, ByteDot>,
    /// For a stored tile: the position where it is computed.
    pub written: BTreeMap<Value, usize>,
    /// For each tile: the positions of the roots that read it.
    pub readers: BTreeMap<Value, BTreeSet<usize>>,
    /// The tensors that the grid loads from.
    pub loaded: BTreeSet<TensorId>,
    /// For each position: the position of the innermost loop around it.
    pub loops: Vec<Option<usize>>,
}

/// A statement, or with none the end of a block.
struct Step<'a> {
    stmt: Option<&'a Stmt>,
    block: &'a Block,
}

struct Decider<'a> {
    kernel: &'a Kernel,
    order: &'a Order,
    rung: Rung,
    steps: Vec<Step<'a>>,
    /// The tensor and the position of each store.
    stores: BTreeSet<(TensorId, usize)>,
    /// The tiles that some use needs stored.
    needed: BTreeSet<Value>,
    /// The tiles that some use reads as words, and those that some use reads an element to a lane.
    as_words: BTreeSet<Value>,
    as_elements: BTreeSet<Value>,
    /// The cycles to compute each tile from those that are always stored.
    costs: BTreeMap<Value, u32>,
    storage: Storage,
}

impl Storage {
    pub fn decide(kernel: &Kernel, grid: &Grid, order: &Order, rung: Rung) -> Storage {
        let (steps, stores, needed, as_words, as_elements, costs, storage) = Default::default();
        let mut decider = Decider { kernel, order, rung, steps, stores, needed, as_words, as_elements, costs, storage };
        decider.list(&grid.body, None);
        decider.measure();
        (0..decider.steps.len()).rev().for_each(|position| decider.visit(position));
        decider.storage
    }

    /// The number of positions in a block.
    pub fn steps(block: &Block) -> usize {
        1 + block.stmts.iter().map(|stmt| 1 + stmt.blocks().iter().map(Storage::steps).sum::<usize>()).sum::<usize>()
    }

    /// Whether a value is a dot that is computed like a pointwise tile.
    pub fn is_inline_dot(&self, value: Value) -> bool {
        self.byte_dots.get(&value).is_some_and(|dot| dot.form == Form::Inline)
    }

    /// The position of the last root that computes a tile.
    pub fn last_pass(&self, value: Value) -> Option<usize> {
        self.written.get(&value).or_else(|| self.readers.get(&value)?.last()).copied()
    }

    /// The axis along which an access steps through memory, if it pays to transpose it to the lanes on `top`.
    pub fn across(kernel: &Kernel, dtype: DType, index: &[Coord], top: Option<Axis>) -> Option<Axis> {
        let along = Roles::contiguous(kernel, index);
        let mismatched = dtype.bytes() <= 4 && top.is_some_and(|top| !along.contains(&top));
        along.into_iter().find(|&axis| mismatched && capacity(kernel, axis) >= 4)
    }
}

impl<'a> Decider<'a> {
    /// Whether a value is computed by loops of its own, or by control flow.
    fn always_stored(&self, value: Value) -> bool {
        matches!(
            self.kernel.values[value].op,
            Op::Argument | Op::Reduce { .. } | Op::Scan { .. } | Op::Combine { .. } | Op::Dot { .. }
        ) && !self.storage.is_inline_dot(value)
    }

    fn list(&mut self, block: &'a Block, within: Option<usize>) {
        for stmt in block.stmts.iter().map(Some).chain([None]) {
            let inner = if let Some(Stmt::For { .. }) = stmt { Some(self.steps.len()) } else { within };
            if let Some(Stmt::Store { tensor, .. }) = stmt {
                self.stores.insert((*tensor, self.steps.len()));
            }
            self.steps.push(Step { stmt, block });
            self.storage.loops.push(within);
            stmt.iter().flat_map(|stmt| stmt.blocks()).for_each(|block| self.list(block, inner));
        }
    }

    fn spread(&self, value: Value) -> Axes {
        spread(self.kernel, &self.kernel.values[value].axes)
    }

    fn domain(&self, position: usize) -> Axes {
        self.steps[position].stmt.map(|stmt| spread(self.kernel, &domain(self.kernel, stmt))).unwrap_or_default()
    }

    fn measure(&mut self) {
        let (mut chains, mut loads) = (BTreeMap::new(), BTreeMap::<Value, BTreeSet<Value>>::new());
        for step in &self.steps {
            let Some(&Stmt::Let(value)) = step.stmt else { continue };
            let op = &self.kernel.values[value].op;
            if let Op::Load { tensor, .. } = op {
                self.storage.loaded.insert(*tensor);
            }
            self.storage
                .byte_dots
                .extend(ByteDot::of(self.kernel, self.order, self.rung, value).map(|dot| (value, dot)));
            if self.always_stored(value) || self.spread(value).is_empty() {
                continue;
            }
            let operands: BTreeSet<Value> = op.operands().into_iter().collect();
            let chain = 1 + operands.iter().filter_map(|operand| chains.get(operand)).max().unwrap_or(&0);
            let sources = operands.iter().filter_map(|operand| loads.get(operand)).flatten().copied();
            let sources: BTreeSet<Value> = sources.chain(matches!(op, Op::Load { .. }).then_some(value)).collect();
            if chain > LONGEST_CHAIN || sources.len() > MOST_LOADS {
                self.needed.insert(value);
                continue;
            }
            let inherited = operands.iter().filter_map(|operand| self.costs.get(operand)).sum::<u32>();
            let own = if self.storage.is_inline_dot(value) { COSTLY } else { cycles(self.kernel, value) };
            self.costs.insert(value, (own + inherited).min(1 << 20));
            chains.insert(value, chain);
            loads.insert(value, sources);
        }
    }

    fn read(&mut self, values: Vec<Value>, roots: &BTreeSet<usize>) {
        self.as_elements.extend(&values);
        values.into_iter().for_each(|value| self.storage.readers.entry(value).or_default().extend(roots));
    }

    fn read_words(&mut self, values: Vec<Value>, roots: &BTreeSet<usize>) {
        self.as_words.extend(&values);
        values.into_iter().for_each(|value| self.storage.readers.entry(value).or_default().extend(roots));
    }

    /// Decides one step, after all that use it.
    fn visit(&mut self, position: usize) {
        let here = BTreeSet::from([position]);
        let Some(stmt) = self.steps[position].stmt else {
            // The values that leave a block move all at once, so none may be computed from another's destination.
            let values = self.steps[position].block.exit.values.clone();
            self.needed.extend(values.iter().filter(|&&value| self.kernel.constant(value).is_none()));
            return self.read(values, &here);
        };
        self.read(stmt.operands(), &here);
        match stmt {
            Stmt::Let(value) => self.visit_value(*value, position),
            Stmt::For { carried, .. } => self.storage.stored.extend(carried.iter().flat_map(|c| [c.current, c.result])),
            _ => self.storage.stored.extend(stmt.results()),
        }
    }

    fn visit_value(&mut self, value: Value, position: usize) {
        let op = &self.kernel.values[value].op;
        let mut roots = self.storage.readers.get(&value).cloned().unwrap_or_default();
        match op {
            Op::Dot { lhs, rhs, axes, .. } if !self.storage.byte_dots.contains_key(&value) => {
                self.pack(*lhs, *rhs, axes, position);
                self.pack(*rhs, *lhs, axes, position);
            }
            Op::Gather { value: source, .. } => self.needed.extend([*source]),
            _ => {}
        }
        if !self.always_stored(value) && self.spread(value).is_empty() {
            // A scalar is computed where it stands, into a register.
            return self.read(op.operands(), &BTreeSet::from([position]));
        }
        let top = self.order.top(&self.spread(value));
        let across = match op {
            Op::Load { index, .. } => Storage::across(self.kernel, self.kernel.values[value].dtype, index, top),
            _ => None,
        };
        let words = self.as_words.contains(&value).then(|| word_operands(self.kernel, value));
        let pays = (across.is_some() && roots.iter().any(|&root| self.order.top(&self.domain(root)) == top))
            || (self.costs.get(&value).is_some_and(|&cost| cost >= COSTLY) && self.repeated(value, position, &roots));
        let stored = self.always_stored(value)
            || self.needed.contains(&value)
            || self.overwritten(value, position, &roots)
            || words == Some(None)
            || (pays && (words.is_none() || self.as_elements.contains(&value)));
        if stored {
            self.storage.stored.insert(value);
            self.storage.transposed.extend(across.map(|axis| (value, axis)));
            let ride = roots.first().and_then(|&root| Some((root, self.carrier(value, position, root)?)));
            let written = ride.map_or(position, |(root, reduction)| {
                self.storage.riders.entry(reduction).or_default().push(value);
                root
            });
            self.storage.written.insert(value, written);
            roots = BTreeSet::from([written]);
        }
        let words = words.flatten().filter(|_| !stored).unwrap_or_default();
        match (op, self.storage.byte_dots.get(&value)) {
            (Op::Dot { acc, .. }, Some(&ByteDot { packed, streamed, .. })) => {
                self.read(acc.iter().copied().collect(), &roots);
                self.read_words(vec![packed, streamed], &roots);
                self.read_words(vec![packed], &BTreeSet::from([position]));
            }
            _ if self.as_elements.contains(&value) => self.read(op.operands(), &roots),
            _ => self.read(op.operands().into_iter().filter(|operand| !words.contains(operand)).collect(), &roots),
        }
        self.read_words(words, &roots);
    }

    fn repeated(&self, value: Value, position: usize, roots: &BTreeSet<usize>) -> bool {
        let again = |&root: &usize| {
            self.storage.loops[root] != self.storage.loops[position]
                || !self.domain(root).is_subset(&self.spread(value))
        };
        roots.len() > 1 || roots.iter().any(again)
    }

    /// Whether a load's memory may change before its last reader has it.
    fn overwritten(&self, value: Value, position: usize, roots: &BTreeSet<usize>) -> bool {
        let (Op::Load { tensor, index, .. }, Some(&last)) = (&self.kernel.values[value].op, roots.last()) else {
            return false;
        };
        let in_loop = roots.iter().any(|&root| self.storage.loops[root] != self.storage.loops[position]);
        let end = if in_loop { self.steps.len() - 1 } else { last };
        self.stores.range((*tensor, position)..=(*tensor, end)).any(|&(_, at)| match self.steps[at].stmt {
            Some(Stmt::Store { index: stored, kind, .. }) => {
                in_loop || at != last || stored != index || *kind != StoreKind::Plain
            }
            _ => false,
        })
    }

    /// The reduction at `root`, if it visits each element of a pointwise tile once and so can store it too.
    fn carrier(&self, value: Value, position: usize, root: usize) -> Option<Value> {
        let &Stmt::Let(reduction) = self.steps[root].stmt? else { return None };
        let op = &self.kernel.values[value].op;
        let gathers = |step: &Step| matches!(step.stmt, Some(&Stmt::Let(user)) if matches!(self.kernel.values[user].op, Op::Gather { .. }));
        let fits = matches!(self.kernel.values[reduction].op, Op::Reduce { .. })
            && !self.always_stored(value)
            && !matches!(op, Op::Load { .. })
            && self.costs.contains_key(&value)
            && self.kernel.values[value].dtype.bytes() <= 4
            && std::ptr::eq(self.steps[position].block, self.steps[root].block)
            && self.domain(root) == self.spread(value)
            && !self.steps[position..root].iter().any(gathers);
        fits.then_some(reduction)
    }

    /// Stores one factor of a dot, unless the dot's inner loop can read it where it is.
    fn pack(&mut self, factor: Value, other: Value, contracted: &Axes, position: usize) {
        let data = &self.kernel.values[factor];
        let plain = match &data.op {
            Op::Load { tensor, index, .. } if data.dtype.bytes() >= 4 => {
                let shape = &self.kernel.interface.tensors[*tensor].shape;
                index.iter().zip(shape).all(|(&coord, extent)| in_range(self.kernel, coord, extent))
            }
            _ => false,
        };
        let users = (&self.spread(other) - &data.axes).into_iter().map(|axis| capacity(self.kernel, axis));
        let reused = users.fold(1, u32::saturating_mul) > thin::ROWS;
        let packed = match self.order.top(&self.domain(position)).filter(|lanes| data.axes.contains(lanes)) {
            None => !plain,
            Some(lanes) if contracted.contains(&lanes) => reused && !plain,
            Some(_) => reused,
        };
        self.needed.extend(packed.then_some(factor));
    }
}
