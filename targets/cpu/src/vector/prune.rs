//! Removes the definitions that nothing reads. A variable stays for as long as anything assigns to it.

use cranelift_entity::EntitySet;

use super::{Reg, Stmt};

pub fn prune(stmts: &mut Vec<Stmt>, live: &mut EntitySet<Reg>) {
    stmts.reverse();
    stmts.retain_mut(|stmt| {
        match stmt {
            Stmt::Let(reg, _) if !live.contains(*reg) => return false,
            Stmt::If(_, then, otherwise) => {
                prune(then, live);
                prune(otherwise, live);
            }
            Stmt::Loop { body, .. } | Stmt::Block(_, body) | Stmt::Part(body) => prune(body, live),
            _ => {}
        }
        live.extend(stmt.operands());
        true
    });
    stmts.reverse();
}
