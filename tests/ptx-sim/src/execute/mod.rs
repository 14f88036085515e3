//! Runs a launch: one block at a time, and within it one warp at a time until it has to wait.

mod access;
mod barriers;
mod collective;
mod copies;
mod groups;
mod matrix;
mod mbarriers;
mod product;
mod registers;
mod report;
mod schedule;
mod tensors;
mod traffic;
mod warp;
mod warpgroup;

pub use registers::Registers;
use report::{Finding, Step};
use warp::Warp;

use crate::memory::{Channel, Clock, Heap, LAST_TICK, Region};
use crate::program::{Preset, Program, SHARED_START};
use crate::{Counters, Fault, FaultKind, Kernel, Launch, Profile};

/// What stays the same throughout a launch.
pub struct Setup<'a> {
    pub kernel: &'a Kernel,
    pub launch: &'a Launch,
    pub arguments: &'a [&'a [u8]],
    /// The address of each of the module's variables.
    pub globals: &'a [u64],
}

/// Everything but the warps.
struct Machine<'a> {
    setup: &'a Setup<'a>,
    program: &'a Program,
    heap: &'a mut Heap,
    parameters: Region,
    shared: Region,
    /// The local memory of all the block's threads, `local_stride` bytes apart.
    local: Region,
    local_stride: usize,
    /// One for each instruction.
    counters: Vec<Counters>,
    /// When each block so far began; the last is the running one.
    block_starts: Vec<u32>,
    time: u32,
    clock: Clock,
    rounds: [barriers::Round; 16],
    mbarriers: mbarriers::Mbarriers,
    /// The block's pool for `setmaxnreg`, in registers for each thread of one warp.
    free_registers: u32,
    /// Room for the operands of a wgmma.
    panels: [product::Panels; 2],
    steps_left: u64,
    /// The running instruction.
    at: usize,
    /// The running warp's first thread.
    first_thread: usize,
}

pub fn run(setup: &Setup<'_>, heap: &mut Heap, files: &mut Vec<Registers>) -> Result<Profile, Fault> {
    let Launch { grid, block, .. } = *setup.launch;
    let threads = block.iter().product::<u32>() as usize;
    let mut machine = Machine::new(setup, heap, threads).ok_or_else(|| Fault {
        kind: FaultKind::InvalidLaunch,
        kernel: setup.kernel.name().into(),
        detail: "the host has too little memory for a block".into(),
        site: None,
    })?;
    let starts = (0..threads).step_by(32);
    let mut warps: Vec<_> = starts.map(|first| Warp::new(first, threads, files.pop().unwrap_or_default())).collect();
    let blocks = grid.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    let outcome = (0..blocks).try_for_each(|index| machine.run_block(index, &mut warps));
    files.extend(warps.into_iter().map(|warp| warp.registers));
    match outcome {
        Ok(()) => Ok(machine.profile()),
        Err(finding) => Err(machine.fault(*finding)),
    }
}

impl<'a> Machine<'a> {
    fn new(setup: &'a Setup<'a>, heap: &'a mut Heap, threads: usize) -> Option<Self> {
        let program = &*setup.kernel.program;
        let mut parameters = Region::new(program.parameters.last().map_or(0, |last| last.end))?;
        for (range, argument) in program.parameters.iter().zip(setup.arguments) {
            parameters.bytes[range.clone()].copy_from_slice(argument);
            parameters.set_written(range.clone(), true);
        }
        let mut shared = Region::new(program.dynamic_offset + setup.launch.dynamic_shared_bytes)?;
        shared.watch(false);
        let local_stride = program.local_bytes.next_multiple_of(16);
        Some(Machine {
            setup,
            program,
            heap,
            parameters,
            shared,
            local: Region::new(local_stride * threads)?,
            local_stride,
            counters: vec![Counters::default(); program.instructions.len()],
            block_starts: Vec::new(),
            time: 0,
            clock: Clock::default(),
            rounds: Default::default(),
            mbarriers: Default::default(),
            free_registers: 0,
            panels: Default::default(),
            steps_left: 0,
            at: 0,
            first_thread: 0,
        })
    }

    fn run_block(&mut self, index: u64, warps: &mut [Warp]) -> Step {
        self.block_starts.push(self.time + 1);
        let (time, partial) = (self.tick()?, self.program.partial_order);
        self.clock.restart(time, if partial { warps.len() } else { 0 });
        if partial {
            self.shared.watch(false);
            (self.rounds, self.mbarriers, self.free_registers) = Default::default();
        }
        self.steps_left = self.setup.launch.step_limit;
        self.shared.forget_writes();
        self.local.forget_writes();
        warps.iter_mut().for_each(|warp| self.start(warp, index));
        self.run_warps(warps)?;
        if partial {
            self.check_mbarriers()?;
            warps.iter().try_for_each(|warp| self.check_stores(warp))?;
            self.check_budgets(warps)?;
        }
        // Copies that nothing waited for must not stay pending for the next block.
        warps.iter_mut().for_each(|warp| self.wait_for_copies(warp, u32::MAX, 0, true));
        Ok(())
    }

    fn tick(&mut self) -> Step<u32> {
        if self.time == LAST_TICK {
            return Finding::at(0, FaultKind::Runaway, format!("the launch has over {LAST_TICK} synchronisations"));
        }
        self.time += 1;
        Ok(self.time)
    }

    fn channel(&mut self, channel: Channel) -> Step<usize> {
        let detail = "the block has more mbarriers and threads with TMA stores than can be simulated";
        self.clock.number(channel).map_or_else(|| Finding::at(0, FaultKind::InvalidOperand, detail.into()), Ok)
    }

    /// Readies a warp for the block with this index.
    fn start(&self, warp: &mut Warp, block: u64) {
        let Launch { grid, block: size, dynamic_shared_bytes, .. } = *self.setup.launch;
        warp.restart(self.program.slots.len());
        let (first_thread, position) = (warp.first_thread as u64, coordinates(block, grid));
        for &(slot, preset) in &self.program.presets {
            // Only the block's position differs from the block before.
            let fresh = block == 0 || matches!(preset, Preset::Block(_));
            let value = |lane: u64| match preset {
                Preset::Constant(value) => value,
                Preset::Global(index) => self.setup.globals[index],
                Preset::DynamicShared => SHARED_START + self.program.dynamic_offset as u64,
                Preset::DynamicSharedSize => dynamic_shared_bytes as u64,
                Preset::Thread(axis) => coordinates(first_thread + lane, size)[axis].into(),
                Preset::BlockSize(axis) => size[axis].into(),
                Preset::Block(axis) => position[axis].into(),
                Preset::GridSize(axis) => grid[axis].into(),
                Preset::Lane => lane,
                Preset::Warp => first_thread / 32,
                Preset::LaneMask(parts) => {
                    let masks = [(1 << lane) - 1, 1 << lane, u64::from(u32::MAX) & u64::MAX << (lane + 1)];
                    masks.into_iter().zip(parts).map(|(mask, wanted)| mask * u64::from(wanted)).sum()
                }
            };
            if fresh {
                warp.registers.write(slot, u32::MAX, &std::array::from_fn(|lane| value(lane as u64)));
            }
            warp.registers.set_defined(slot, u32::MAX, true);
        }
    }

    fn profile(&self) -> Profile {
        let mut lines: Vec<(u32, Counters)> = Vec::new();
        for (instruction, &counters) in self.program.instructions.iter().zip(&self.counters) {
            match lines.last_mut() {
                Some((line, sum)) if *line == instruction.line => *sum += counters,
                _ if counters.instructions > 0 => lines.push((instruction.line, counters)),
                _ => {}
            }
        }
        Profile(lines)
    }
}

/// The position of a block in its grid, or of a thread in its block; x varies fastest.
fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

/// The lanes in a mask, from the lowest.
#[inline]
fn each_lane(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 32);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
