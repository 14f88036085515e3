//! Runs one warp until it has to wait, or ends.
//!
//! Lanes that branch apart become separate paths. The path that is earliest in the text runs first, and paths join
//! where they meet. One that reaches an instruction which needs absent lanes is parked until they come; if every path
//! is parked, they never will. One that waits for an mbarrier or for registers sleeps, and tries again on
//! the warp's next turn.

use super::copies::Copies;
use super::groups::Groups;
use super::report::{Finding, Step};
use super::tensors::Stores;
use super::{Machine, Registers, each_lane};
use crate::FaultKind;
use crate::program::{Condition, Lanes, Mbarrier, Op, Warpgroup};

#[derive(Default)]
pub struct Warp {
    pub state: State,
    pub registers: Registers,
    pub first_thread: usize,
    /// The lanes that exist: all but in a block's last warp.
    pub threads: u32,
    /// The lanes that have not exited.
    pub live: u32,
    pub copies: [Copies; 32],
    pub stores: [Stores; 32],
    pub products: Groups,
    /// The count of each `setmaxnreg` so far, with its instruction.
    pub budgets: Vec<(u32, usize)>,
    /// When its lanes last met at a barrier of any kind.
    pub met: u32,
    /// The latest numbered barrier that it came to, and the latest mbarrier that kept it waiting.
    pub barrier: usize,
    pub polled: u64,
    /// Whether its next wait for an incomplete phase gives false.
    pub gives_up: bool,
    paths: Vec<Path>,
}

/// Those with a number wait at that instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Ready,
    Asleep(usize),
    AtBarrier(usize),
    AtProduct(usize),
    Ended,
}

impl State {
    pub fn instruction(self) -> Option<usize> {
        match self {
            State::Asleep(at) | State::AtBarrier(at) | State::AtProduct(at) => Some(at),
            State::Ready | State::Ended => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Path {
    at: usize,
    lanes: u32,
    /// The lanes that it is parked for, if any.
    awaited: u32,
    asleep: bool,
}

impl Warp {
    pub fn new(first_thread: usize, block_threads: usize, registers: Registers) -> Warp {
        let threads = u32::MAX >> (32 - (block_threads - first_thread).min(32));
        Warp { registers, first_thread, threads, ..Warp::default() }
    }

    pub fn restart(&mut self, slots: usize) {
        self.registers.reset(slots);
        (self.state, self.live, self.gives_up) = (State::Ready, self.threads, false);
        self.budgets.clear();
        self.resume(0, self.threads);
    }

    /// Lets `lanes` go on at an instruction, with any others that are there.
    fn resume(&mut self, at: usize, lanes: u32) {
        match self.paths.iter_mut().find(|path| path.at == at) {
            _ if lanes == 0 => {}
            Some(path) => *path = Path { at, lanes: path.lanes | lanes, awaited: 0, asleep: false },
            None => self.paths.push(Path { at, lanes, awaited: 0, asleep: false }),
        }
    }
}

impl Machine<'_> {
    /// Gives the state in which the warp stops.
    pub(super) fn run_warp(&mut self, warp: &mut Warp) -> Step<State> {
        self.first_thread = warp.first_thread;
        self.clock.warp_barrier = self.clock.block_barrier.max(warp.met);
        warp.paths.iter_mut().for_each(|path| path.asleep = false);
        loop {
            let ready =
                (0..warp.paths.len()).filter(|&index| warp.paths[index].awaited == 0 && !warp.paths[index].asleep);
            let Some(index) = ready.min_by_key(|&index| warp.paths[index].at) else { break };
            let path = warp.paths.swap_remove(index);
            if let Some(state) = self.run_path(warp, path)? {
                return Ok(state);
            }
        }
        if let Some(path) = warp.paths.iter().rfind(|path| path.asleep) {
            return Ok(State::Asleep(path.at));
        }
        let Some(&Path { at, lanes, awaited, .. }) = warp.paths.first() else { return Ok(State::Ended) };
        self.at = at;
        let detail = format!("the lanes {awaited:#010x} of the warp do not execute this instruction with the others");
        Finding::at(lanes.trailing_zeros() as usize, FaultKind::Divergence, detail)
    }

    /// Runs until the path branches, meets another, parks or sleeps, or until the whole warp stops in some state.
    fn run_path(&mut self, warp: &mut Warp, Path { mut at, lanes, .. }: Path) -> Step<Option<State>> {
        let program = self.program;
        let meeting = warp.paths.iter().map(|other| other.at).filter(|&other| other > at).min().unwrap_or(usize::MAX);
        let mut results = [[0; 32]; 4];
        while at != meeting {
            let instruction = &program.instructions[at];
            self.at = at;
            if self.steps_left == 0 {
                let detail = format!("the block has not ended after {} instructions", self.setup.launch.step_limit);
                return Finding::at(lanes.trailing_zeros() as usize, FaultKind::Runaway, detail);
            }
            let active = match instruction.guard {
                Some(guard) => warp.registers.test(guard, lanes)?,
                None => lanes,
            };
            let awaited = !active & needed_lanes(warp, &instruction.op, active)?;
            let asleep = match instruction.op {
                _ if awaited != 0 || active == 0 => false,
                Op::Mbarrier(address, Mbarrier::Wait { phase, .. }) => self.must_wait(warp, address, phase, active)?,
                Op::Warpgroup(Warpgroup::SetRegisters { more: true, count }) => self.lacks_registers(warp, count),
                _ => false,
            };
            if awaited != 0 || asleep {
                warp.paths.push(Path { at, lanes, awaited, asleep });
                return Ok(None);
            }
            self.steps_left -= 1;
            self.counters[at].instructions += 1;
            match instruction.op {
                _ if active == 0 => {}
                Op::Branch(target) => {
                    warp.resume(target as usize, active);
                    warp.resume(at + 1, lanes & !active);
                    return Ok(None);
                }
                Op::Exit => {
                    warp.live &= !active;
                    warp.paths.iter_mut().for_each(|path| path.awaited = 0);
                    warp.resume(at + 1, lanes & !active);
                    return Ok(None);
                }
                Op::Barrier(_) => {
                    warp.resume(at + 1, lanes);
                    return Ok(Some(State::AtBarrier(at)));
                }
                Op::Warpgroup(Warpgroup::Multiply(_)) => {
                    warp.resume(at + 1, lanes);
                    return Ok(Some(State::AtProduct(at)));
                }
                ref op => self.execute(warp, op, active, &mut results)?,
            }
            warp.registers.check_writes(active)?;
            at += 1;
        }
        warp.resume(at, lanes);
        Ok(None)
    }

    /// Runs an instruction after which `lanes` simply go on. `results` is scratch space.
    #[inline]
    fn execute(&mut self, warp: &mut Warp, op: &Op, lanes: u32, results: &mut [Lanes; 4]) -> Step {
        let registers = &mut warp.registers;
        match *op {
            Op::Compute(ref compute) => {
                registers.evaluate(compute, lanes, &mut results[0])?;
                registers.write(compute.output, lanes, &results[0]);
            }
            Op::ComputeMany(ref computes) => {
                for (compute, result) in computes.iter().zip(results.iter_mut()) {
                    registers.evaluate(compute, lanes, result)?;
                }
                computes
                    .iter()
                    .zip(results)
                    .for_each(|(compute, result)| registers.write(compute.output, lanes, result));
            }
            Op::Select { output, condition, choices: [first, second] } => {
                let chosen = registers.test(Condition { slot: condition, negated: false }, lanes)?;
                let (first, second) = (registers.read(first, chosen)?, registers.read(second, lanes & !chosen)?);
                let conditions = registers.read(condition, lanes)?;
                for (lane, result) in results[0].iter_mut().enumerate() {
                    *result = second[lane] ^ (first[lane] ^ second[lane]) & conditions[lane].wrapping_neg();
                }
                registers.write(output, lanes, &results[0]);
            }
            Op::Load { address, element, ref outputs, order } => {
                self.load(&self.addresses(registers, address, lanes)?, element, order, &mut results[..outputs.len()])?;
                let extend = element.extender();
                for (&(slot, mask), values) in outputs.iter().zip(results) {
                    values.iter_mut().for_each(|value| *value = extend(*value) & mask);
                    registers.write(slot, lanes, values);
                }
            }
            Op::Store { address, element, ref inputs, order } => {
                for (&slot, values) in inputs.iter().zip(results.iter_mut()) {
                    *values = *registers.read(slot, lanes)?;
                }
                self.store(&self.addresses(registers, address, lanes)?, element, order, &results[..inputs.len()])?;
            }
            Op::Atomic { address, element, output, inputs: [first, second], ref update } => {
                let operands = [registers.read(first, lanes)?, registers.read(second, lanes)?];
                let old = self.atomic(&self.addresses(registers, address, lanes)?, element, operands, update)?;
                registers.write(output, lanes, &old);
            }
            Op::CopyAsync { to, from, size, source_size } => self.copy(warp, lanes, [to, from], size, source_size)?,
            Op::CommitCopies => each_lane(lanes).for_each(|lane| warp.copies[lane].commit()),
            Op::WaitCopies { keep, commit } => self.wait_for_copies(warp, lanes, keep, commit),
            Op::Collective { members, ref op } => self.collective(warp, op, members, lanes)?,
            Op::Matrix(ref op) => self.matrix(registers, op)?,
            Op::Mbarrier(address, op) => self.mbarrier(warp, address, op, lanes)?,
            Op::Bulk(ref op) => self.bulk(warp, op, lanes)?,
            Op::ProxyFence(spaces) => {
                let time = self.tick()?;
                self.clock.fence(warp.first_thread / 32, lanes, time, spaces);
            }
            Op::Warpgroup(ref op) => self.warpgroup(warp, op)?,
            Op::ActiveMask(output) => registers.write(output, lanes, &[lanes.into(); 32]),
            Op::Trap => {
                return Finding::at(lanes.trailing_zeros() as usize, FaultKind::Trap, "the kernel gave up".into());
            }
            Op::Nothing | Op::Branch(_) | Op::Barrier(_) | Op::Exit => {}
        }
        Ok(())
    }
}

/// The lanes that must execute `op` if `active` do.
#[inline]
fn needed_lanes(warp: &Warp, op: &Op, active: u32) -> Step<u32> {
    Ok(match *op {
        _ if active == 0 => 0,
        Op::Barrier(_) => warp.threads,
        Op::Matrix(_) | Op::Warpgroup(_) => u32::MAX,
        Op::Collective { members, .. } => {
            let members = warp.registers.read(members, active)?;
            warp.live & each_lane(active).fold(0, |all, lane| all | members[lane] as u32)
        }
        _ => 0,
    })
}
