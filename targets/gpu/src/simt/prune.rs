//! Removes what nothing reads. A variable keeps all of its assignments.

use super::{Def, Inst, Program, Reg};

pub fn prune(program: &mut Program) {
    let mut body = std::mem::take(&mut program.body);
    sweep(program, &mut body, &mut vec![false; program.regs.len()]);
    program.body = body;
}

/// Works backwards, so that every use of a register is seen before its definition.
fn sweep(program: &Program, block: &mut Vec<Inst>, used: &mut [bool]) {
    let mut kept = Vec::with_capacity(block.len());
    while let Some(mut inst) = block.pop() {
        let wanted = |reg: &Reg| used[reg.0 as usize];
        let needed = match &inst {
            Inst::Copy { to, .. } if program.regs[*to].def == Def::Variable => true,
            Inst::Let(to) | Inst::Copy { to, .. } | Inst::Shuffle { to, .. } | Inst::Agree { to, .. } => wanted(to),
            Inst::Load { to, .. } | Inst::LoadMatrix { to, .. } | Inst::Mma { to, .. } => to.iter().any(wanted),
            _ => true,
        };
        if needed {
            inst.blocks_mut().iter_mut().rev().for_each(|inner| sweep(program, inner, used));
            mark_operands(program, &inst, used);
            kept.push(inst);
        }
    }
    kept.reverse();
    *block = kept;
}

fn mark_operands(program: &Program, inst: &Inst, used: &mut [bool]) {
    let mut mark = |regs: &[Reg]| {
        for reg in regs {
            used[reg.0 as usize] = true;
        }
    };
    match inst {
        Inst::Let(reg) => {
            if let Def::Pure(_, _, operands) = &program.regs[*reg].def {
                mark(operands);
            }
        }
        Inst::Copy { from, .. } | Inst::Shuffle { from, .. } | Inst::Agree { from, .. } | Inst::If(from, _) => {
            mark(&[*from]);
        }
        Inst::Load { place, when, .. } => mark(&[place.address, *when]),
        Inst::Store { from, place, when, .. } => {
            mark(from);
            mark(&[place.address, *when]);
        }
        Inst::Atomic { place, value, when, .. } => mark(&[place.address, *value, *when]),
        Inst::CompareSwap { place, expected, value, .. } => mark(&[place.address, *expected, *value]),
        Inst::LoadMatrix { place, .. } => mark(&[place.address]),
        Inst::StoreMatrix { from, place } => {
            mark(from);
            mark(&[place.address]);
        }
        Inst::Async(inst) => mark(&inst.operands()),
        Inst::Mma { from, .. } => from.iter().for_each(|regs| mark(regs)),
        Inst::CopyAsync { to, from, when, active, .. } => mark(&[to.address, from.address, *when, *active]),
        Inst::Commit | Inst::Wait { .. } | Inst::Use(_) | Inst::Touch(_) | Inst::Barrier { .. } => {}
        Inst::Loop(_) | Inst::Break | Inst::Continue | Inst::Return => {}
    }
}
