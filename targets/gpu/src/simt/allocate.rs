//! Places buffers in shared memory. Two may overlap if they are never live together.

use std::collections::BTreeMap;

use super::{Buffer, Extent, Inst, Place, Program, Space};
use crate::target::Target;

/// The first and the last statement during which each buffer is live.
type Lives = BTreeMap<Buffer, (usize, usize)>;

pub fn allocate(program: &mut Program, target: &Target) {
    let mut lives = Lives::new();
    measure(&program.body, &mut 0, &mut lives);
    lives.extend(
        program.buffers.iter().filter(|(_, extent)| extent.pinned).map(|(buffer, _)| (buffer, (0, usize::MAX))),
    );
    let mut lives: Vec<_> = lives.into_iter().collect();
    lives.sort_by_key(|&(buffer, _)| std::cmp::Reverse(program.buffers[buffer].size));
    // A small buffer gets memory of its own while there is room, since sharing it would cost a barrier. Without warps,
    // a reduction's has a word for each thread.
    for small in [if target.warps { 512 } else { 1024 }, 0] {
        program.shared = 0;
        for (count, &(buffer, (first, last))) in lives.iter().enumerate() {
            let Extent { size, alignment, .. } = program.buffers[buffer];
            let rivals = lives[..count].iter().filter(|(_, life)| size <= small || (life.0 <= last && first <= life.1));
            let mut taken: Vec<_> = rivals.map(|&(other, _)| program.buffers[other]).collect();
            taken.sort_by_key(|extent| extent.start);
            let mut start = 0;
            for extent in taken {
                if start + size > extent.start {
                    start = start.max((extent.start + extent.size).next_multiple_of(alignment));
                }
            }
            program.buffers[buffer].start = start;
            program.shared = program.shared.max((start + size).next_multiple_of(16));
        }
        // WGSL may need one more word, for `Inst::Agree`.
        if program.shared < target.shared {
            return;
        }
    }
}

fn measure(block: &[Inst], now: &mut usize, lives: &mut Lives) {
    for inst in block {
        *now += 1;
        let entered = *now;
        let buffers = match inst {
            Inst::Load { place, .. }
            | Inst::Store { place, .. }
            | Inst::LoadMatrix { place, .. }
            | Inst::StoreMatrix { place, .. }
            | Inst::CopyAsync { to: place, .. } => match place {
                Place { space: Space::Shared(buffer), .. } => std::slice::from_ref(buffer),
                _ => &[],
            },
            Inst::Wait { rings, .. } => rings,
            Inst::Use(buffer) => std::slice::from_ref(buffer),
            _ => &[],
        };
        for &buffer in buffers {
            lives.entry(buffer).or_insert((entered, entered)).1 = entered;
        }
        for inner in inst.blocks() {
            measure(inner, now, lives);
        }
        if let Inst::Loop(_) = inst {
            // What was filled before a loop and is used in it must last through every iteration.
            for life in lives.values_mut().filter(|life| life.0 < entered && entered < life.1) {
                life.1 = *now;
            }
        }
    }
}
