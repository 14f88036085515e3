//! Runs one warp until it reaches a barrier or ends.
//!
//! Lanes that branch apart become separate paths. The path that is earliest in the text runs first, and paths join
//! where they meet. One that reaches an instruction which needs absent lanes is parked until they come; if every path
//! is parked, they never will.

use super::copies::Copies;
use super::report::{Finding, Step};
use super::{Machine, Registers, each_lane};
use crate::FaultKind;
use crate::program::{Condition, Lanes, Op};

pub struct Warp {
    pub registers: Registers,
    pub first_thread: usize,
    /// The lanes that exist: all but in a block's last warp.
    pub threads: u32,
    /// The lanes that have not exited.
    pub live: u32,
    pub copies: [Copies; 32],
    paths: Vec<Path>,
}

#[derive(Clone, Copy)]
struct Path {
    at: usize,
    lanes: u32,
    /// The lanes that it is parked for, if any.
    awaited: u32,
}

impl Warp {
    pub fn new(first_thread: usize, block_threads: usize, registers: Registers) -> Warp {
        let threads = u32::MAX >> (32 - (block_threads - first_thread).min(32));
        Warp { registers, first_thread, threads, live: 0, copies: Default::default(), paths: Vec::new() }
    }

    pub fn restart(&mut self, slots: usize) {
        self.registers.reset(slots);
        self.live = self.threads;
        self.resume(0, self.threads);
    }

    /// Lets `lanes` go on at an instruction, with any others that are there.
    fn resume(&mut self, at: usize, lanes: u32) {
        match self.paths.iter_mut().find(|path| path.at == at) {
            _ if lanes == 0 => {}
            Some(path) => *path = Path { at, lanes: path.lanes | lanes, awaited: 0 },
            None => self.paths.push(Path { at, lanes, awaited: 0 }),
        }
    }
}

impl Machine<'_> {
    /// Gives the barrier at which the warp waits, or `None` when it has ended.
    pub(super) fn run_warp(&mut self, warp: &mut Warp) -> Step<Option<usize>> {
        self.first_thread = warp.first_thread;
        self.clock.warp_barrier = self.clock.block_barrier;
        loop {
            let ready = (0..warp.paths.len()).filter(|&index| warp.paths[index].awaited == 0);
            let Some(index) = ready.min_by_key(|&index| warp.paths[index].at) else { break };
            let path = warp.paths.swap_remove(index);
            if let Some(barrier) = self.run_path(warp, path)? {
                return Ok(Some(barrier));
            }
        }
        let Some(&Path { at, lanes, awaited }) = warp.paths.first() else { return Ok(None) };
        self.at = at;
        let detail = format!("the lanes {awaited:#010x} of the warp do not execute this instruction with the others");
        Finding::at(lanes.trailing_zeros() as usize, FaultKind::Divergence, detail)
    }

    /// Runs until the path branches, meets another, parks or passes into a barrier, which it then gives.
    fn run_path(&mut self, warp: &mut Warp, Path { mut at, lanes, .. }: Path) -> Step<Option<usize>> {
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
            self.steps_left -= 1;
            let active = match instruction.guard {
                Some(guard) => warp.registers.test(guard, lanes)?,
                None => lanes,
            };
            let awaited = !active & needed_lanes(warp, &instruction.op, active)?;
            if awaited != 0 {
                warp.paths.push(Path { at, lanes, awaited });
                return Ok(None);
            }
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
                    return Ok(Some(at));
                }
                ref op => self.execute(warp, op, active, &mut results)?,
            }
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
        Op::Matrix(_) => u32::MAX,
        Op::Collective { members, .. } => {
            let members = warp.registers.read(members, active)?;
            warp.live & each_lane(active).fold(0, |all, lane| all | members[lane] as u32)
        }
        _ => 0,
    })
}
