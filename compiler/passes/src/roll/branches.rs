//! Long tiles out of control flow: a branch's long result becomes a `select`, and a loop may carry none.

use std::collections::HashSet;

use tilekiln_ir::{Block, Diagnostic, ExitKind, Kernel, Op, Stmt, Value};

use super::{describe, is_long, long_axes};
use crate::uses::{Tensors, cone, defined, load, stored, within};

/// Afterwards every tile with a long axis is defined by a `let`.
pub(super) fn flatten(kernel: &mut Kernel, block: &mut Block) -> Result<(), Diagnostic> {
    for mut stmt in std::mem::take(&mut block.stmts) {
        stmt.blocks_mut().iter_mut().try_for_each(|inner| flatten(kernel, inner))?;
        let mut selects = Vec::new();
        match &mut stmt {
            Stmt::For { carried, .. } => {
                if let Some(tile) = carried.iter().find(|tile| is_long(kernel, tile.init)) {
                    let help = "make that axis one of the grid's, or list its sizes, as in `#[kernel(D = [64, 128])]`";
                    return Err(refusal(kernel, tile.init, "round a loop").with_help(help));
                }
            }
            Stmt::If { condition, arms, results } => {
                while let Some(place) = results.iter().position(|&result| is_long(kernel, result)) {
                    let (result, mut choices) = (results.remove(place), Vec::new());
                    for arm in arms.iter_mut().filter(|arm| arm.exit.kind == ExitKind::Yield) {
                        let choice = arm.exit.values.remove(place);
                        let help = "use it inside the branch, or compute both sides before it and `select` one";
                        let refuse = || refusal(kernel, result, "out of a branch that loops or stores to compute it");
                        block.stmts.extend(lift(kernel, arm, choice).ok_or_else(|| refuse().with_help(help))?);
                        choices.push(choice);
                    }
                    let data = &kernel.values[result];
                    let (dtype, axes, location) = (data.dtype, data.axes.clone(), data.location.clone());
                    kernel.values[result].op = match choices[..] {
                        [yes, no] => Op::Select(*condition, yes, no),
                        [only] => Op::Select(*condition, only, only),
                        // Both arms leave the loop, so nothing reads the result.
                        _ => {
                            let zero = kernel.add(dtype, Op::Const(tilekiln_ir::Const::zero(dtype)), location);
                            selects.push(Stmt::Let(zero));
                            Op::Broadcast(zero, axes)
                        }
                    };
                    selects.push(Stmt::Let(result));
                }
            }
            _ => {}
        }
        block.stmts.push(stmt);
        block.stmts.extend(selects);
    }
    Ok(())
}

/// Takes what computes `value` out of an arm, to run before the branch. Values have no effects, so that is safe
/// unless one comes from a loop or a branch in the arm, or loads what the arm has stored.
fn lift(kernel: &Kernel, arm: &mut Block, value: Value) -> Option<Vec<Stmt>> {
    let local: HashSet<Value> = arm.stmts.iter().flat_map(Stmt::results).collect();
    let needed: HashSet<Value> = cone(kernel, [value], |value| local.contains(&value)).into_iter().collect();
    let mut written = Tensors::new();
    for stmt in &arm.stmts {
        let is_stuck = |value| match defined(stmt) {
            Some(_) => load(kernel, value).is_some_and(|(tensor, _)| written.contains(&tensor)),
            None => true,
        };
        if stmt.results().into_iter().any(|value| needed.contains(&value) && is_stuck(value)) {
            return None;
        }
        written.extend(stored(within(stmt)));
    }
    Some(arm.stmts.extract_if(.., |stmt| defined(stmt).is_some_and(|value| needed.contains(&value))).collect())
}

fn refusal(kernel: &Kernel, tile: Value, way: &str) -> Diagnostic {
    let axis = long_axes(kernel, &kernel.values[tile].axes)[0];
    let message = format!("this tile has {} so it cannot be carried {way}", describe(kernel, axis));
    Diagnostic::new(&kernel.values[tile].location, message)
}
