//! Inserts barriers, from a hazard analysis.
//!
//! The analysis carries forward the accesses that no barrier has yet ordered, and puts a barrier just before the first
//! access that conflicts with one of them. What reaches the end of a loop also reaches its start, so the program is
//! swept until nothing changes. An asynchronous copy must not overtake earlier accesses, but counts as a write only
//! from its wait: one barrier an iteration then both publishes a ring's next buffer and frees its last.

use std::collections::BTreeSet;

use cranelift_entity::PrimaryMap;

use super::{Buffer, Extent, Inst, Place, Program, Space, Touch, walk};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Read(Buffer),
    Write(Buffer),
    Copy(Buffer),
    Tensor(Touch),
}

type Pending = BTreeSet<Access>;

/// `orders_all` says whether every barrier orders tensors too.
pub fn insert(program: &mut Program, orders_all: bool) {
    let mut sweep =
        Sweep { buffers: &program.buffers, orders_all, repeats: Vec::new(), loops: Vec::new(), seen: 0, changed: true };
    while std::mem::take(&mut sweep.changed) {
        sweep.seen = 0;
        sweep.block(&mut program.body, &mut Pending::new());
    }
}

fn access(inst: &Inst) -> Option<Access> {
    match *inst {
        Inst::Load { place: Place { space: Space::Shared(buffer), .. }, .. }
        | Inst::LoadMatrix { place: Place { space: Space::Shared(buffer), .. }, .. }
        | Inst::Use(buffer) => Some(Access::Read(buffer)),
        Inst::Store { place: Place { space: Space::Shared(buffer), .. }, .. }
        | Inst::StoreMatrix { place: Place { space: Space::Shared(buffer), .. }, .. } => Some(Access::Write(buffer)),
        Inst::CopyAsync { to: Place { space: Space::Shared(buffer), .. }, .. } => Some(Access::Copy(buffer)),
        Inst::Touch(touch) => Some(Access::Tensor(touch)),
        _ => None,
    }
}

struct Sweep<'a> {
    buffers: &'a PrimaryMap<Buffer, Extent>,
    orders_all: bool,
    /// For each loop in program order, what is pending when it repeats.
    repeats: Vec<Pending>,
    /// For each enclosing loop, its number and what is pending when it is left.
    loops: Vec<(usize, Pending)>,
    seen: usize,
    changed: bool,
}

impl Sweep<'_> {
    fn block(&mut self, block: &mut Vec<Inst>, pending: &mut Pending) {
        let mut barriers = Vec::new();
        let mut previous = None;
        for (position, inst) in block.iter_mut().enumerate() {
            let access = match access(inst) {
                Some(access) => access,
                None if matches!(inst, Inst::Let(_) | Inst::Copy { .. } | Inst::Mma { .. }) => continue,
                None => {
                    if let Some(global) = self.barrier_before(inst, pending) {
                        barriers.push((position, global));
                        self.order(global, pending);
                    }
                    self.control(inst, pending);
                    previous = None;
                    continue;
                }
            };
            let global = matches!(access, Access::Tensor(_));
            if previous.replace(access) == Some(access) && !global {
                continue;
            }
            if pending.iter().any(|&earlier| self.conflict(earlier, access)) {
                barriers.push((position, global));
                self.order(global, pending);
            }
            if !matches!(access, Access::Copy(_)) {
                pending.insert(access);
            }
        }
        for (position, global) in barriers.into_iter().rev() {
            block.insert(position, Inst::Barrier { global });
        }
    }

    /// The barrier that a loop needs, if it only reads. One before it then serves every iteration.
    fn barrier_before(&self, inst: &Inst, pending: &Pending) -> Option<bool> {
        let Inst::Loop(body) = inst else { return None };
        let mut accesses = Pending::new();
        walk(body, &mut |inst| accesses.extend(access(inst)));
        let reads = accesses
            .iter()
            .all(|access| matches!(access, Access::Read(_) | Access::Tensor(Touch { writes: false, .. })));
        let conflicts =
            accesses.iter().filter(|&&later| reads && pending.iter().any(|&earlier| self.conflict(earlier, later)));
        conflicts.map(|access| matches!(access, Access::Tensor(_))).max()
    }

    fn control(&mut self, inst: &mut Inst, pending: &mut Pending) {
        match inst {
            Inst::Barrier { global } => self.order(*global, pending),
            Inst::Wait { rings, .. } => pending.extend(rings.iter().map(|&ring| Access::Write(ring))),
            Inst::If(_, [then, otherwise]) => {
                let mut other = pending.clone();
                self.block(then, pending);
                self.block(otherwise, &mut other);
                pending.append(&mut other);
            }
            Inst::Loop(body) => {
                self.loops.push((self.seen, Pending::new()));
                self.repeats.resize_with(self.repeats.len().max(self.seen + 1), Pending::new);
                pending.extend(&self.repeats[self.seen]);
                self.seen += 1;
                self.block(body, pending);
                self.control(&mut Inst::Continue, pending);
                *pending = self.loops.pop().map(|(_, left)| left).unwrap_or_default();
            }
            Inst::Break | Inst::Continue => {
                let Some((number, left)) = self.loops.last_mut() else { return };
                if let Inst::Break = inst {
                    left.append(pending);
                } else {
                    self.changed |= !pending.is_subset(&self.repeats[*number]);
                    self.repeats[*number].append(pending);
                }
            }
            Inst::Return => pending.clear(),
            _ => {}
        }
    }

    fn order(&self, global: bool, pending: &mut Pending) {
        pending.retain(|access| matches!(access, Access::Tensor(_)) && !global && !self.orders_all);
    }

    fn conflict(&self, earlier: Access, later: Access) -> bool {
        use Access::*;
        match (earlier, later) {
            (Tensor(a), Tensor(b)) => {
                a.tensor == b.tensor && (a.writes || b.writes) && (a.owner.is_none() || a.owner != b.owner)
            }
            (Tensor(_), _) | (_, Tensor(_)) | (Read(_), Read(_)) => false,
            // Each byte of a buffer has one writer.
            (Write(a), Write(b)) if a == b => false,
            (Read(a) | Write(a) | Copy(a), Read(b) | Write(b) | Copy(b)) => {
                let (a, b) = (self.buffers[a], self.buffers[b]);
                a.start < b.start + b.size && b.start < a.start + a.size
            }
        }
    }
}
