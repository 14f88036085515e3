//! The instructions of a warpgroup: wgmma with its fence and waits, and `setmaxnreg`.
//!
//! The four warps come together at a wgmma, which orders nothing. Its result is computed at once, but its registers
//! are held, and its reads unfinished, until each warp's own wait. The manual does not say which warp reads which part
//! of an operand, so each counts as reading all of it.

use super::Machine;
use super::product::{self, Descriptor, Panels};
use super::registers::Hold;
use super::report::{Finding, Step};
use super::tensors::failed;
use super::warp::{State, Warp};
use crate::FaultKind;
use crate::memory::{Channel, Stamp, Sweep};
use crate::program::{Factor, Op, Product, SHARED_START, Slot, Space, Warpgroup};

const ALL: u32 = u32::MAX;

impl Machine<'_> {
    pub(super) fn warpgroup(&mut self, warp: &mut Warp, op: &Warpgroup) -> Step {
        let index = warp.first_thread / 32;
        match *op {
            Warpgroup::Fence => warp.registers.fence(),
            Warpgroup::Commit => warp.products.commit(self.tick()?),
            Warpgroup::Wait { keep } => {
                let (horizon, channel) = (warp.products.horizon(keep), self.channel(Channel::Products(index / 4))?);
                warp.registers.release(horizon);
                self.clock.learn(index, ALL, |view| view.advance(channel, Some(index % 4), horizon));
            }
            Warpgroup::SetRegisters { more, count } => {
                let has = self.registers_of(warp);
                if if more { count < has } else { count > has } {
                    return Finding::at(0, FaultKind::InvalidOperand, format!("a thread has {has} registers"));
                }
                self.free_registers = self.free_registers + has - count;
                warp.budgets.push((count, self.at));
            }
            Warpgroup::Multiply(_) => {}
        }
        Ok(())
    }

    /// Whether the block's pool cannot yet bring each thread of the warp to `count` registers.
    pub(super) fn lacks_registers(&self, warp: &Warp, count: u32) -> bool {
        count > self.registers_of(warp) + self.free_registers
    }

    pub(super) fn describe_pool(&self, warp: &Warp, count: u32) -> String {
        let (wanted, free) = (32 * (count - self.registers_of(warp)), 32 * self.free_registers);
        format!("{wanted} more registers a warp, while the block's pool has {free}")
    }

    /// For the end of a block: all four warps of a warpgroup must have made the same changes.
    pub(super) fn check_budgets(&mut self, warps: &[Warp]) -> Step {
        for group in warps.chunks(4) {
            let Some(most) = group.iter().max_by_key(|warp| warp.budgets.len()) else { continue };
            let Some(&(_, at)) = most.budgets.last() else { continue };
            let counts = |warp: &Warp| warp.budgets.iter().map(|&(count, _)| count).collect::<Vec<_>>();
            if group.len() < 4 || group.iter().any(|warp| counts(warp) != counts(most)) {
                (self.at, self.first_thread) = (at, most.first_thread);
                let detail = "all four warps of a warpgroup must execute the same `setmaxnreg`";
                return Finding::at(0, FaultKind::Divergence, detail.into());
            }
        }
        Ok(())
    }

    fn registers_of(&self, warp: &Warp) -> u32 {
        warp.budgets.last().map_or(self.program.launch_registers, |&(count, _)| count)
    }

    pub(super) fn arrive_at_product(&mut self, warps: &mut [Warp], index: usize, at: usize) -> Step {
        let Op::Warpgroup(Warpgroup::Multiply(op)) = &self.program.instructions[at].op else { return Ok(()) };
        let group = warps.get_mut(index / 4 * 4..index / 4 * 4 + 4);
        let Some(group) = group.filter(|group| group.iter().all(|warp| warp.state == State::AtProduct(at))) else {
            return Ok(());
        };
        let mut panels = std::mem::take(&mut self.panels);
        let now = Stamp::asynchronous(self.tick()?, at, self.channel(Channel::Products(index / 4))?);
        let accumulate = (self.agreed(group, op.accumulate.slot)? == 1) != op.accumulate.negated;
        if let Factor::Descriptor(slot) = op.a {
            self.fetch(group, op, 0, slot, now, &mut panels[0])?;
        }
        self.fetch(group, op, 1, op.b, now, &mut panels[1])?;
        let [a, b] = &mut panels;
        let shape = op.d.len() * 8 + op.elements[0].bytes();
        for (part, warp) in group.iter_mut().enumerate() {
            self.first_thread = warp.first_thread;
            let hold = Hold { time: now.time(), instruction: at, sums: None };
            if let Factor::Registers(slots) = &op.a {
                slots.iter().try_for_each(|&slot| warp.registers.hold(slot, hold, true))?;
                product::from_registers(&warp.registers, slots, op.elements[0], part, a);
            }
            op.d.iter()
                .try_for_each(|&slot| warp.registers.hold(slot, Hold { sums: Some(shape), ..hold }, accumulate))?;
            product::multiply(&mut warp.registers, op, accumulate, part, a, b);
            warp.state = State::Ready;
        }
        self.panels = panels;
        Ok(())
    }

    /// The value of an operand that must be the same throughout the warpgroup.
    fn agreed(&mut self, group: &[Warp], slot: Slot) -> Step<u64> {
        let mut agreed = None;
        for warp in group {
            self.first_thread = warp.first_thread;
            let value = warp.registers.uniform(slot, ALL)?;
            if *agreed.get_or_insert(value) != value {
                let detail = format!("{} differs within the warpgroup", self.program.slots[slot as usize]);
                return Finding::at(0, FaultKind::InvalidOperand, detail);
            }
        }
        self.first_thread = group[0].first_thread;
        Ok(agreed.unwrap_or(0))
    }

    /// Reads `a` or `b`, by `side`, from shared memory.
    fn fetch(&mut self, group: &[Warp], op: &Product, side: usize, slot: Slot, now: Stamp, into: &mut Panels) -> Step {
        let descriptor = Descriptor::new(self.agreed(group, slot)?, op.transposed[side]);
        let descriptor = descriptor.or_else(|detail| Finding::at(0, FaultKind::InvalidOperand, detail))?;
        let views: Vec<_> = group.iter().flat_map(|warp| self.clock.views(warp.first_thread / 32, ALL)).collect();
        let mut sweep = Sweep::new(now, &views, &self.clock);
        let panels = if side == 0 { 8 } else { op.d.len() / 4 };
        into.resize(panels, [[0.0; 8]; 32]);
        for (index, panel) in into.iter_mut().enumerate() {
            let mut pieces = [[0; 16]; 16];
            for (number, piece) in pieces.iter_mut().enumerate() {
                let address = descriptor.piece(index as u64, number as u64);
                let bytes = self.shared.read_async(address.wrapping_sub(SHARED_START) as usize, 16, true, &mut sweep);
                piece.copy_from_slice(
                    bytes.or_else(|problem| failed(0, problem, "wgmma's read", Space::Shared, address, 16))?,
                );
            }
            product::unpack(&pieces, op.elements[side], op.transposed[side], panel);
        }
        Ok(())
    }
}
