//! Removes the definitions that nothing reads. A variable stays for as long as anything assigns to it.

use cranelift_entity::EntitySet;

use super::{Expr, Reg, Stmt};

pub fn prune(stmts: &mut Vec<Stmt>, live: &mut EntitySet<Reg>) {
    stmts.reverse();
    stmts.retain_mut(|stmt| {
        let reads = match stmt {
            Stmt::Let(reg, _) if !live.contains(*reg) => return false,
            Stmt::Let(_, expr) => expr.operands(),
            Stmt::Assign(a, b) | Stmt::Atomic(_, a, b) => vec![*a, *b],
            Stmt::Store(memory, address, mode, value) => {
                [Expr::Load(*memory, *address, *mode).operands(), vec![*value]].concat()
            }
            Stmt::CompareExchange { address, old, new, .. } => vec![*address, *old, *new],
            Stmt::Prefetch(address) => [address.base].into_iter().chain(address.index).collect(),
            Stmt::If(condition, then, otherwise) => {
                prune(then, live);
                prune(otherwise, live);
                vec![*condition]
            }
            Stmt::Loop { start, end, body, .. } => {
                prune(body, live);
                vec![*start, *end]
            }
            Stmt::Block(_, body) => {
                prune(body, live);
                Vec::new()
            }
            Stmt::Fence | Stmt::Leave(_) | Stmt::Return(_) => Vec::new(),
        };
        live.extend(reads);
        true
    });
    stmts.reverse();
}
