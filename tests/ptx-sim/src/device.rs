//! A simulated GPU: its memory, and the checks before a launch.

use std::sync::{Arc, Weak};

use crate::execute::{self, Registers, Setup};
use crate::memory::Heap;
use crate::program::Source;
use crate::{Fault, FaultKind, Kernel, MemoryError, Profile};

/// The most shared memory of a block, and local memory of a thread, on any GPU.
const MOST_SHARED: usize = 227 << 10;
const MOST_LOCAL: usize = 512 << 10;

/// Global memory, and the means to run kernels on it. Addresses are valid only on the device that gave them.
#[derive(Default)]
pub struct Device {
    heap: Heap,
    /// The addresses of each launched module's variables.
    globals: Vec<(Weak<Source>, Vec<u64>)>,
    /// Kept between launches, because mapping fresh pages costs more than a small launch does.
    registers: Vec<Registers>,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block along x, y and z.
    pub block: [u32; 3],
    /// The size of the `.extern .shared` array.
    pub dynamic_shared_bytes: usize,
    /// The instructions that the warps of one block may issue before it counts as a runaway.
    pub step_limit: u64,
}

impl Launch {
    /// A launch without dynamic shared memory, and with a step limit of 200 million.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Launch {
        Launch { grid, block, dynamic_shared_bytes: 0, step_limit: 200_000_000 }
    }
}

impl Device {
    /// Allocates uninitialised memory at a multiple of 256.
    pub fn allocate(&mut self, size: usize) -> Result<u64, MemoryError> {
        self.heap.allocate(size)
    }

    /// Frees an allocation, and gives the size that it had.
    pub fn free(&mut self, address: u64) -> Result<usize, MemoryError> {
        self.heap.free(address)
    }

    /// The bytes at `address`. Those that nothing has written read as 0xcd.
    pub fn read(&mut self, address: u64, size: usize) -> Result<&[u8], MemoryError> {
        let (region, range) = self.heap.span(address, size)?;
        Ok(&region.bytes[range])
    }

    /// Copies `data` to `address`.
    pub fn write(&mut self, address: u64, data: &[u8]) -> Result<(), MemoryError> {
        let (region, range) = self.heap.span(address, data.len())?;
        region.bytes[range.clone()].copy_from_slice(data);
        region.set_written(range, true);
        Ok(())
    }

    /// Copies within the device. A copy of an uninitialised byte is uninitialised.
    pub fn copy(&mut self, to: u64, from: u64, size: usize) -> Result<(), MemoryError> {
        let (source, range) = self.heap.span(from, size)?;
        let unwritten: Vec<_> = (0..size).filter(|index| !source.is_written(range.start + index)).collect();
        let data = source.bytes[range].to_vec();
        self.write(to, &data)?;
        let (target, range) = self.heap.span(to, size)?;
        for offset in unwritten.into_iter().map(|index| range.start + index) {
            target.set_written(offset..offset + 1, false);
        }
        Ok(())
    }

    /// Runs a kernel to its end or its first fault. Each argument is the little-endian bytes of one parameter.
    pub fn launch(&mut self, kernel: &Kernel, launch: &Launch, arguments: &[&[u8]]) -> Result<Profile, Fault> {
        let invalid =
            |detail| Fault { kind: FaultKind::InvalidLaunch, kernel: kernel.name().into(), detail, site: None };
        check(kernel, launch, arguments).map_err(invalid)?;
        let globals = self.globals_of(&kernel.source).map_err(|error| invalid(error.0))?;
        let setup = Setup { kernel, launch, arguments, globals: &globals };
        let outcome = execute::run(&setup, &mut self.heap, &mut self.registers);
        self.heap.end_launch();
        outcome
    }

    /// Gives a module's variables their memory at its first launch, and frees those of dropped modules.
    fn globals_of(&mut self, source: &Arc<Source>) -> Result<Vec<u64>, MemoryError> {
        let known = self.globals.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(source));
        if known.is_some() || source.globals.is_empty() {
            return Ok(known.map(|(_, addresses)| addresses.clone()).unwrap_or_default());
        }
        for (_, addresses) in self.globals.extract_if(.., |(module, _)| module.strong_count() == 0) {
            addresses.into_iter().try_for_each(|address| self.heap.free(address).map(drop))?;
        }
        let mut addresses = Vec::new();
        for bytes in &source.globals {
            let address = self.allocate(bytes.len())?;
            self.write(address, bytes)?;
            addresses.push(address);
        }
        self.globals.push((Arc::downgrade(source), addresses.clone()));
        Ok(addresses)
    }
}

fn check(kernel: &Kernel, launch: &Launch, arguments: &[&[u8]]) -> Result<(), String> {
    let (program, Launch { grid, block, .. }) = (&kernel.program, *launch);
    let wanted: Vec<_> = kernel.parameter_sizes().collect();
    let given: Vec<_> = arguments.iter().map(|argument| argument.len()).collect();
    let shared = program.dynamic_offset.saturating_add(launch.dynamic_shared_bytes);
    if wanted != given {
        Err(format!("the parameters have {wanted:?} bytes, but the arguments have {given:?}"))
    } else if grid.contains(&0) || block.contains(&0) {
        Err(format!("the grid {grid:?} of blocks {block:?} is empty"))
    } else if let Some(required) = program.required_block.filter(|&required| required != block) {
        Err(format!("the block is {block:?}, but .reqntid asks for {required:?}"))
    } else if block.into_iter().fold(1, u32::saturating_mul) > program.max_threads {
        Err(format!("the block {block:?} has more than {} threads", program.max_threads))
    } else if block.iter().product::<u32>().next_multiple_of(32) * program.launch_registers > 1 << 16 {
        Err(format!("no GPU gives each thread of the block {block:?} {} registers", program.launch_registers))
    } else if shared > MOST_SHARED {
        Err(format!("no GPU gives a block {shared} bytes of shared memory"))
    } else if program.local_bytes > MOST_LOCAL {
        Err(format!("no GPU gives a thread {} bytes of local memory", program.local_bytes))
    } else {
        Ok(())
    }
}
