//! What a [`Stmt::Part`] takes from the function round it.

use std::collections::BTreeSet;

use super::{Function, Label, Reg, Stmt};

/// The registers that some statements need, unless they assign to an outer variable or leave an outer block.
pub fn inputs(function: &Function, stmts: &[Stmt]) -> Option<Vec<Reg>> {
    let mut survey = Survey::default();
    survey.block(stmts)?;
    Some(
        survey.read.difference(&survey.defined).copied().filter(|&reg| function.regs[reg].constant.is_none()).collect(),
    )
}

#[derive(Default)]
struct Survey {
    read: BTreeSet<Reg>,
    defined: BTreeSet<Reg>,
    labels: BTreeSet<Label>,
}

impl Survey {
    fn block(&mut self, stmts: &[Stmt]) -> Option<()> {
        for stmt in stmts {
            self.read.extend(stmt.operands());
            match stmt {
                Stmt::Let(reg, _) | Stmt::CompareExchange { seen: reg, .. } => _ = self.defined.insert(*reg),
                Stmt::Assign(variable, _) if !self.defined.contains(variable) => return None,
                Stmt::Leave(label) if !self.labels.contains(label) => return None,
                Stmt::If(_, then, otherwise) => self.block(then).and(self.block(otherwise))?,
                Stmt::Loop { index, body, .. } => {
                    self.defined.insert(*index);
                    self.block(body)?;
                }
                Stmt::Block(label, body) => {
                    self.labels.insert(*label);
                    self.block(body)?;
                }
                Stmt::Part(body) => self.block(body)?,
                _ => {}
            }
        }
        Some(())
    }
}
