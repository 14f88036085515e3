//! Assigns layouts, once.
//!
//! A forward sweep gives a *home* to each value whose layout is forced: a dot's result, what is reduced or carried, and
//! pointwise functions of those. A backward sweep then collects each value's *needs*, the layouts in which it is read.
//! A value with no home, such as an index or a load, is simply computed in each layout that needs it. Only a value that
//! is needed away from its home, or by a dot, goes through shared memory.

mod coalesce;
mod dot;
mod feeds;
mod groups;
mod survey;
mod window;

use coalesce::Coalescing;
pub use dot::{Factors, Fragments, Method};
pub use feeds::{Feeds, Send};
pub use groups::{GROUP_BITS, Groups, Rows};
use rustc_hash::FxHashMap;
pub use survey::{accesses, accumulators, may_leave, reads, shapes, store_shape, suited, values, written};
use tilekiln_ir::{Axis, AxisKind, Block, Carried, Coord, ExitKind, Grid, Kernel, Op, Stmt, TensorId, Value};
use tilekiln_passes::Roles;
pub use window::{FARTHEST, Window};

use crate::atoms::Atoms;
use crate::layout::{Bit, Layout, bit_count, bits_of};
use crate::swizzle::Party;
use crate::target::Target;
use crate::variant::{Run, Variant};

/// How a value is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    /// From registers.
    Direct,
    /// As tensor-core fragments: from registers if it is there already, else from shared memory.
    Fragments,
    /// By wgmma, from atoms in shared memory.
    Described,
    /// From shared memory, a block at a time.
    Blocks,
    /// The same, and best with the four bytes that these bits number in one word.
    Words([Bit; 2]),
    /// From shared memory, at computed positions.
    Lookup,
}

/// One way in which a value is read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub layout: Layout,
    pub how: How,
    /// How deep the reader's block is nested.
    pub depth: usize,
}

/// The layouts of one grid.
pub struct Plan<'a> {
    pub kernel: &'a Kernel,
    pub target: Target,
    pub variant: Variant,
    pub roles: Roles,
    /// The base-2 logarithm of the number of threads.
    pub thread_bits: usize,
    pub coalescing: Coalescing,
    pub homes: FxHashMap<Value, Layout>,
    pub methods: FxHashMap<Value, Method>,
    pub needs: FxHashMap<Value, Vec<Need>>,
    /// The layouts in which each value is computed. Any other is made from the first.
    pub sources: FxHashMap<Value, Vec<Layout>>,
    /// How the values that wgmma reads lie in shared memory.
    pub atoms: FxHashMap<Value, Atoms>,
    pub feeds: Feeds,
    pub sends: FxHashMap<TensorId, Send>,
    /// For a value that comes from loads, the axis along which they are contiguous.
    leans: FxHashMap<Value, Axis>,
}

impl<'a> Plan<'a> {
    pub fn new(kernel: &'a Kernel, grid: &Grid, target: Target, variant: Variant) -> Plan<'a> {
        let target = suited(target, kernel, grid);
        let largest = shapes(kernel, grid).iter().map(|shape| bit_count(kernel, shape)).max().unwrap_or(0);
        let coalescing = Coalescing::of(kernel, grid, &target, &variant);
        // A thread takes many elements of a dot's result, for reuse, but only a few of anything else.
        let (few, many, enough) = if target.warps { (coalescing.widest().max(3), 6, 7) } else { (2, 4, 6) };
        let mut thread_bits = largest.saturating_sub(few);
        if let Some(sums) = accumulators(kernel, &grid.body).checked_ilog2() {
            thread_bits = thread_bits.min(enough).max(largest.max(sums as usize).saturating_sub(many));
        } else if let Some(covered) = coalescing.fewest_vectors.filter(|_| target.warps) {
            // With more threads than a broadcast load has vectors, several warps would fetch each.
            thread_bits = thread_bits.min(covered.max(largest.saturating_sub(few + 1)).max(6));
        }
        let mut plan = Plan {
            kernel,
            target,
            variant,
            roles: Roles::of(kernel, grid),
            thread_bits: thread_bits.clamp(5, 8),
            coalescing,
            homes: Default::default(),
            methods: Default::default(),
            needs: Default::default(),
            sources: Default::default(),
            atoms: Default::default(),
            feeds: Default::default(),
            sends: Default::default(),
            leans: Default::default(),
        };
        // The first sweep learns what each loop yields, and the second makes that the home of what it carries.
        plan.forward(&grid.body, false);
        plan.atoms.clear();
        plan.forward(&grid.body, true);
        plan.find_sends(grid);
        let axes: Vec<Axis> = plan.roles.of.keys().copied().collect();
        for bound in axes.into_iter().flat_map(|axis| kernel.axes[axis].range.operands()) {
            plan.need(bound, &plan.scalar(), How::Direct, 0);
        }
        plan.backward(&grid.body, &[], &[], 0);
        plan.find_feeds(grid);
        plan
    }

    /// The sizes of the tiles, in the user's names.
    pub fn tile(&self) -> String {
        let axes = self.roles.of.keys().map(|&axis| &self.kernel.axes[axis]).filter(|data| data.kind != AxisKind::Each);
        let mut sizes: Vec<String> =
            axes.map(|data| format!("{} = {}", data.name.escape_default(), data.capacity.unwrap_or(1))).collect();
        sizes.dedup();
        sizes.extend((!self.feeds.channels.is_empty()).then(|| format!("{} = {}", Kernel::STAGES, self.target.stages)));
        sizes.join(", ")
    }

    /// The layout in which every thread has a copy.
    pub fn scalar(&self) -> Layout {
        Layout::new(self.thread_bits, [])
    }

    pub fn run(&self, tensor: TensorId, index: &[Coord]) -> Option<Run> {
        Run::of(self.kernel, &self.target, &self.variant, tensor, index)
    }

    /// The layout in which a value is best computed when no reader has a say.
    pub fn natural(&self, value: Value) -> Layout {
        let axes = &self.kernel.values[value].axes;
        self.homes.get(&value).cloned().unwrap_or_else(|| self.coalesced(axes, self.leans.get(&value).copied(), None))
    }

    /// The bits along which all who read a value from shared memory want its bytes packed; none if they do not agree.
    pub fn word(&self, value: Value) -> Vec<Bit> {
        let mut reads = self.needs[&value].iter().map(|need| need.how).filter(|&how| how != How::Direct);
        match reads.next() {
            Some(first @ How::Words(word)) if reads.all(|how| how == first) => word.into(),
            _ => Vec::new(),
        }
    }

    /// Those who read a value from shared memory with instructions of their own.
    pub fn readers(&self, value: Value) -> Vec<Party> {
        let needs =
            self.needs[&value].iter().filter(|need| !matches!(need.how, How::Direct | How::Lookup | How::Described));
        needs.map(|need| self.party(value, &need.layout)).collect()
    }

    fn party(&self, value: Value, layout: &Layout) -> Party {
        let registers = layout.registers(bits_of(self.kernel, &self.kernel.values[value].axes));
        Party { layout: layout.clone(), registers, matrices: self.target.warps }
    }

    pub fn store_layout(&self, tensor: TensorId, index: &[Coord], value: Value) -> Layout {
        let (shape, run) = (store_shape(self.kernel, index, value), self.run(tensor, index));
        let home = self.homes.get(&value).filter(|_| self.kernel.values[value].axes == shape);
        match home.filter(|home| self.sends.contains_key(&tensor) || self.fills_sectors(home, tensor, run.as_ref())) {
            Some(home) => home.clone(),
            None => self.coalesced(&shape, run.map(|run| run.axis), None),
        }
    }

    fn forward(&mut self, block: &Block, last: bool) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => self.settle(*value),
                Stmt::For { carried, body, .. } => {
                    for (carried, next) in carried.iter().zip(&body.exit.values).filter(|_| last) {
                        self.homes.insert(carried.current, self.natural(*next));
                    }
                    for carried in carried.iter().filter(|_| last) {
                        self.homes.insert(carried.current, self.natural(carried.current));
                    }
                    self.forward(body, last);
                    for (position, carried) in carried.iter().enumerate() {
                        let next = body.exit.values.get(position).filter(|_| !last).unwrap_or(&carried.current);
                        self.homes.insert(carried.result, self.natural(*next));
                    }
                }
                Stmt::If { arms, results, .. } => {
                    arms.iter().for_each(|arm| self.forward(arm, last));
                    for (position, &result) in results.iter().enumerate() {
                        let yields = arms.iter().filter(|arm| arm.exit.kind == ExitKind::Yield);
                        let best =
                            yields.map(|arm| arm.exit.values[position]).max_by_key(|v| self.homes.contains_key(v));
                        self.homes.insert(result, self.natural(best.unwrap_or(result)));
                    }
                }
                Stmt::Store { .. } | Stmt::Assert { .. } => {}
            }
        }
    }

    fn settle(&mut self, value: Value) {
        let (kernel, data) = (self.kernel, &self.kernel.values[value]);
        let home = match &data.op {
            _ if data.axes.is_empty() && !matches!(data.op, Op::Dot { .. }) => None,
            Op::Load { tensor, index, .. } => {
                self.leans.extend(self.run(*tensor, index).map(|run| (value, run.axis)));
                None
            }
            Op::Reduce { value, .. } | Op::Scan { value, .. } => Some(self.natural(*value).project(&data.axes)),
            Op::Combine { operands, .. } => Some(self.natural(operands[0]).project(&data.axes)),
            Op::Dot { .. } => self.choose_method(value),
            Op::Gather { .. } => None,
            op => {
                let operands = op.operands();
                let leaning = operands.iter().filter(|operand| self.leans.contains_key(operand));
                let largest = leaning.max_by_key(|&&operand| bit_count(kernel, &kernel.values[operand].axes));
                self.leans.extend(largest.map(|operand| (value, self.leans[operand])));
                let mut whole = operands.iter().filter(|&&operand| kernel.values[operand].axes == data.axes);
                whole.find_map(|operand| self.homes.get(operand)).cloned()
            }
        };
        match home {
            Some(home) => self.homes.insert(value, home),
            None => self.homes.remove(&value),
        };
    }

    fn need(&mut self, value: Value, layout: &Layout, how: How, depth: usize) {
        let need = Need { layout: layout.project(&self.kernel.values[value].axes), how, depth };
        let needs = self.needs.entry(value).or_default();
        if !needs.contains(&need) {
            needs.push(need);
        }
    }

    /// Asks for each of `values` in the home of the one that it becomes.
    fn pass(&mut self, values: &[Value], become_these: &[Value], depth: usize) {
        for (&value, receiver) in values.iter().zip(become_these) {
            self.need(value, &self.homes[receiver].clone(), How::Direct, depth);
        }
    }

    fn backward(&mut self, block: &Block, yields: &[Value], carries: &[Value], depth: usize) {
        self.pass(&block.exit.values, if block.exit.kind == ExitKind::Yield { yields } else { carries }, depth);
        for stmt in block.stmts.iter().rev() {
            let mut layout = self.scalar();
            match stmt {
                Stmt::Let(value) => self.supply(*value, depth),
                Stmt::Store { tensor, index, value, .. } => layout = self.store_layout(*tensor, index, *value),
                Stmt::For { carried, body, .. } => {
                    let currents: Vec<Value> = carried.iter().map(|&Carried { current, .. }| current).collect();
                    self.backward(body, &currents, &currents, depth + 1);
                    self.pass(&stmt.operands(), &currents, depth);
                    continue;
                }
                Stmt::If { arms, results, .. } => {
                    arms.iter().for_each(|arm| self.backward(arm, results, carries, depth + 1))
                }
                Stmt::Assert { .. } => {}
            }
            for operand in stmt.operands() {
                self.need(operand, &layout, How::Direct, depth);
            }
        }
    }

    /// Decides where a value is computed, now that its needs are known, and asks for its operands.
    fn supply(&mut self, value: Value, depth: usize) {
        let Some(needs) = self.needs.get(&value) else { return };
        let data = &self.kernel.values[value];
        let load = match &data.op {
            Op::Load { tensor, index, .. } => Some((*tensor, self.run(*tensor, index))),
            _ => None,
        };
        // A tile that threads hold copies of is small, and comes from the cache in any layout.
        let in_place = |need: &Need| {
            let cheap = |(tensor, run): &(_, Option<Run>)| self.fills_sectors(&need.layout, *tensor, run.as_ref());
            need.how == How::Direct && (need.layout.copies() != 0 || load.as_ref().is_none_or(cheap))
        };
        let (mut sources, word) = (Vec::new(), self.word(value));
        match (self.homes.get(&value), &load) {
            (Some(home), _) => sources.push(home.clone()),
            _ if needs.iter().all(in_place) => {}
            (_, Some((_, Some(run)))) => sources.push(self.holding(&word, &data.axes, Some(run.axis), Some(run.bits))),
            _ => sources.push(self.holding(&word, &data.axes, self.leans.get(&value).copied(), None)),
        }
        for need in needs.iter().filter(|need| !self.homes.contains_key(&value) && in_place(need)) {
            if !sources.contains(&need.layout) {
                sources.push(need.layout.clone());
            }
        }
        for layout in &sources {
            match &data.op {
                Op::Reduce { value, .. } => self.need(*value, &self.natural(*value), How::Direct, depth),
                Op::Combine { operands, .. } => {
                    let layout = self.natural(operands[0]);
                    operands.iter().for_each(|&operand| self.need(operand, &layout, How::Direct, depth));
                }
                Op::Dot { lhs, rhs, acc, .. } => {
                    for (operand, (how, layout)) in [*lhs, *rhs].into_iter().zip(self.methods[&value].reads(layout)) {
                        self.need(operand, &layout, how, depth);
                    }
                    acc.iter().for_each(|&acc| self.need(acc, layout, How::Direct, depth));
                }
                Op::Gather { value, index, .. } => {
                    self.need(*value, layout, How::Lookup, depth);
                    self.need(*index, layout, How::Direct, depth);
                }
                op => op.operands().into_iter().for_each(|operand| self.need(operand, layout, How::Direct, depth)),
            }
        }
        self.sources.insert(value, sources);
    }
}
