//! What the tensor memory accelerator loads and stores in a grid.
//!
//! A stream has three steps: issue, wait and release. Here a *producer* thread takes the first, and runs ahead of the
//! others, the *consumers*, by as much as the rings allow. It walks the grid's loops and branches too, but computes only
//! the scalars that steer them and the corners of its boxes. So a load can be fed if all of those follow from positions,
//! arguments and tensors that the grid does not write.

use std::collections::BTreeSet;

use tilekiln_ir::{Axis, Block, Coord, Grid, Op, Range, Size, Stmt, StoreKind, TensorId, Value};

use super::survey::{may_leave, reads, written};
use super::{How, Plan, Window, accesses, store_shape};
use crate::swizzle::Way;

/// The most tensor maps of a grid's loads, and of its stores. With them its parameters stay within CUDA's limit.
const MOST_MAPS: usize = 8;

/// The bytes of a tile that a store sends at a time. More would take a stage from the rings.
const PIECE: u32 = 32 << 10;

/// The loads of a grid that the producer issues.
#[derive(Default)]
pub struct Feeds {
    pub channels: Vec<Channel>,
    /// The values that the producer computes, each for its first lane alone.
    pub steering: BTreeSet<Value>,
}

/// Loads that arrive together: those of one block that no loop or branch parts.
pub struct Channel {
    pub loads: Vec<(Value, Window)>,
    /// The position in their block of the last statement that reads one.
    pub last: usize,
    /// Whether the block has no other channel within it. An outer channel is used seldom, and gets one buffer.
    pub innermost: bool,
}

/// A store that goes through `stmatrix` and the accelerator.
pub struct Send {
    pub window: Window,
    /// How many of the atoms' bits lie within a piece.
    pub in_piece: usize,
}

impl Feeds {
    /// The number of the channel that brings `value`.
    pub fn channel(&self, value: Value) -> Option<usize> {
        self.channels.iter().position(|channel| channel.loads.iter().any(|(load, _)| *load == value))
    }

    /// Whether the producer has work within a statement's blocks.
    pub fn are_within(&self, stmt: &Stmt) -> bool {
        let mut inner = stmt.blocks().iter().flat_map(Block::walk);
        inner.any(|stmt| matches!(stmt, Stmt::Let(value) if self.channel(*value).is_some()))
    }
}

impl Channel {
    pub fn bytes(&self) -> u32 {
        self.loads.iter().map(|(_, window)| window.atoms.size()).sum()
    }
}

impl Send {
    pub fn piece(&self) -> u32 {
        self.window.atoms.bytes << self.in_piece
    }
}

impl Plan<'_> {
    /// Whether the accelerator may be used. A failed assertion would leave it at work for a workgroup that has ended.
    fn accelerates(&self, grid: &Grid) -> bool {
        self.target.accelerator && !grid.body.walk().iter().any(|stmt| matches!(stmt, Stmt::Assert { .. }))
    }

    /// Finds the stores of tensor-core results that would otherwise change their layout in shared memory. The
    /// accelerator's stores are not ordered, so each must be its tensor's only access, and in no loop.
    pub(super) fn find_sends(&mut self, grid: &Grid) {
        for stmt in grid.body.stmts.iter().filter(|_| self.accelerates(grid)).collect::<Vec<_>>() {
            let Stmt::Store { kind: StoreKind::Plain, tensor, index, value, .. } = stmt else { continue };
            let alone = accesses(self.kernel, grid).iter().filter(|access| access.0 == *tensor).count() == 1;
            if let Some(send) = self.send(*tensor, index, *value).filter(|_| alone && self.sends.len() < MOST_MAPS) {
                self.sends.insert(*tensor, send);
            }
        }
    }

    fn send(&self, tensor: TensorId, index: &[Coord], value: Value) -> Option<Send> {
        let (kernel, home) = (self.kernel, self.homes.get(&value).filter(|home| home.copies() == 0)?);
        // A store takes no negative coordinate.
        let counted = |coord: &Coord| {
            coord.axis().is_some_and(|axis| matches!(kernel.axes[axis].range, Range::Sizes(Size::Const(0..), _)))
        };
        let whole = kernel.values[value].axes == store_shape(kernel, index, value) && index.iter().all(counted);
        let window = self.window(tensor, index, true).filter(|window| whole && window.atoms.bytes == 2)?;
        let atoms = &window.atoms;
        let mut in_piece = atoms.order.len();
        while atoms.bytes << in_piece > PIECE
            && in_piece > atoms.in_block
            && home.position(atoms.order[in_piece - 1]).is_none()
        {
            in_piece -= 1;
        }
        (self.party(value, home).way(&atoms.swizzle().minor, 2) == Way::Matrix).then_some(Send { window, in_piece })
    }

    /// Finds the channels, and gives them as many stages as fit.
    pub(super) fn find_feeds(&mut self, grid: &Grid) {
        if !self.accelerates(grid) {
            return;
        }
        let mut search = Search { plan: self, written: written(grid), feeds: Feeds::default() };
        search.block(&grid.body, &BTreeSet::new());
        // If no loop is fed, a producer would only take registers from one that copies for itself.
        let mut loops = grid.body.walk().into_iter().filter(|stmt| matches!(stmt, Stmt::For { .. })).peekable();
        if loops.peek().is_some() && !loops.any(|stmt| search.feeds.are_within(stmt)) {
            return;
        }
        self.feeds = search.feeds;
        let bytes = |innermost: bool| {
            self.feeds.channels.iter().filter(|channel| channel.innermost == innermost).map(Channel::bytes).sum::<u32>()
        };
        let room = self.target.shared.saturating_sub(bytes(false) + self.outbox());
        self.target.stages =
            room.checked_div(bytes(true)).map_or(self.target.stages, |n| n.clamp(2, self.target.stages));
    }

    /// The bytes of the buffer that all sends share.
    pub fn outbox(&self) -> u32 {
        self.sends.values().map(Send::piece).max().unwrap_or(0)
    }
}

struct Search<'a> {
    plan: &'a Plan<'a>,
    written: BTreeSet<TensorId>,
    feeds: Feeds,
}

impl Search<'_> {
    /// `around` is what the producer needs to reach the block.
    fn block(&mut self, block: &Block, around: &BTreeSet<Value>) {
        let (mut own, mut open, before) = (Vec::new(), false, self.feeds.channels.len());
        for stmt in &block.stmts {
            let steered_by = match stmt {
                Stmt::Let(value) => {
                    let Some((window, needed)) = self.feed(*value, around) else { continue };
                    if !std::mem::replace(&mut open, true) {
                        own.push(self.feeds.channels.len());
                        self.feeds.channels.push(Channel { loads: Vec::new(), last: 0, innermost: true });
                    }
                    let last = block.stmts.iter().rposition(|stmt| reads(self.plan.kernel, stmt).contains(value));
                    let channel = &mut self.feeds.channels[own[own.len() - 1]];
                    channel.loads.push((*value, window));
                    channel.last = channel.last.max(last.unwrap_or(0));
                    self.feeds.steering.extend(needed);
                    continue;
                }
                Stmt::For { axis, .. } => self.bounds([*axis]),
                Stmt::If { condition, .. } => vec![*condition],
                Stmt::Store { .. } | Stmt::Assert { .. } => continue,
            };
            open = false;
            let steady = !may_leave(stmt) && !stmt.blocks().iter().flat_map(Block::walk).any(may_leave);
            if let Some(needed) = self.steering(steered_by, around).filter(|_| steady) {
                stmt.blocks().iter().for_each(|inner| self.block(inner, &needed));
            }
        }
        let innermost = self.feeds.channels.len() == before + own.len();
        own.into_iter().for_each(|number| self.feeds.channels[number].innermost = innermost);
    }

    /// The window of a load that is only read from shared memory, and what the producer needs to issue it.
    fn feed(&self, value: Value, around: &BTreeSet<Value>) -> Option<(Window, BTreeSet<Value>)> {
        let (plan, data) = (self.plan, &self.plan.kernel.values[value]);
        let Op::Load { tensor, index, fill: None } = &data.op else { return None };
        let staged_only = plan.needs.get(&value)?.iter().all(|need| !matches!(need.how, How::Direct | How::Lookup));
        let maps: usize = self.feeds.channels.iter().map(|channel| channel.loads.len()).sum();
        if !staged_only || self.written.contains(tensor) || maps == MOST_MAPS {
            return None;
        }
        let window = plan.window(*tensor, index, false)?;
        let agreed = plan.atoms.get(&value).is_none_or(|atoms| *atoms == window.atoms);
        let needed = self.steering([data.op.operands(), self.bounds(data.axes.iter().copied())].concat(), around)?;
        (agreed && window.atoms.swizzle().suits(&plan.readers(value))).then_some((window, needed))
    }

    fn bounds(&self, axes: impl IntoIterator<Item = Axis>) -> Vec<Value> {
        axes.into_iter().flat_map(|axis| self.plan.kernel.axes[axis].range.operands()).collect()
    }

    /// `known`, and all that it takes to compute the first lanes of `work`. Nothing if the producer cannot.
    fn steering(&self, mut work: Vec<Value>, known: &BTreeSet<Value>) -> Option<BTreeSet<Value>> {
        use Op::*;
        let mut needed = known.clone();
        while let Some(value) = work.pop() {
            let data = &self.plan.kernel.values[value];
            match &data.op {
                _ if !needed.insert(value) => continue,
                Const(_) | Scalar(_) | Size(_) | Index(_) | Start(_) | End(_) => {}
                Broadcast(..) | Unary(..) | Binary(..) | Compare(..) | Select(..) | Cast(_) => {}
                Load { tensor, .. } if data.axes.is_empty() && !self.written.contains(tensor) => {}
                _ => return None,
            }
            work.extend(data.op.operands());
            work.extend(self.bounds(data.op.named_axes()));
        }
        Some(needed)
    }
}
