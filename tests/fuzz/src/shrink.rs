//! Makes a failing case small, by edits that keep it well-formed, within the rules, and exact.

use std::collections::BTreeSet;

use tilekiln_ir::{
    AxisKind, BinaryOp, Block, Const, Coord, ExitKind, Kernel, Op, Param, Range, Size, Stmt, TensorId, UnaryOp, Value,
    check_rules,
};

use crate::Case;

/// The smallest case that is found to `fail` as `case` does.
pub fn shrink(mut case: Case, mut fails: impl FnMut(&Case) -> bool) -> Case {
    let mut before = String::new();
    while before != case.to_string() {
        before = case.to_string();
        for edits in [runs, grids, statements, values, axes] {
            // After a success the same number names the next edit, so each pass tries every edit about once.
            let (mut number, mut candidates) = (0, edits(&case));
            while let Some(candidate) = candidates.get(number) {
                match tidy(candidate.clone()).filter(|new| new.to_string() != case.to_string() && fails(new)) {
                    Some(smaller) => (candidates, case) = (edits(&smaller), smaller),
                    None => number += 1,
                }
            }
        }
    }
    case
}

fn edited(case: &Case, edit: impl FnOnce(&mut Case)) -> Case {
    let mut case = case.clone();
    edit(&mut case);
    case
}

fn runs(case: &Case) -> Vec<Case> {
    let [run] = &case.runs[..] else {
        return case.runs.iter().map(|run| edited(case, |case| case.runs = vec![run.clone()])).collect();
    };
    let mut all = vec![edited(case, |case| case.runs[0].seed = 0)];
    for (dim, &(_, size)) in run.dims.iter().enumerate().filter(|(_, dim)| dim.1 > 1) {
        all.extend([1, size / 2, size - 1].map(|less| edited(case, |case| case.runs[0].dims[dim].1 = less)));
    }
    all
}

fn grids(case: &Case) -> Vec<Case> {
    (0..case.kernel.grids.len()).rev().map(|grid| edited(case, |case| drop(case.kernel.grids.remove(grid)))).collect()
}

fn axes(case: &Case) -> Vec<Case> {
    let hinted = case.kernel.axes.iter().filter(|(_, data)| data.hint.is_some());
    let mut all: Vec<Case> = hinted.map(|(axis, _)| edited(case, |case| case.kernel.axes[axis].hint = None)).collect();
    for (axis, _) in case.kernel.axes.iter().filter(|(_, data)| data.range.static_length().is_none()) {
        all.push(edited(case, |case| case.kernel.axes[axis].range = Range::upto(Size::Const(1))));
    }
    all
}

/// Visits each block, those inside it first.
fn each_block(kernel: &mut Kernel, visit: &mut impl FnMut(&mut Block)) {
    fn within(block: &mut Block, visit: &mut impl FnMut(&mut Block)) {
        block.stmts.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| within(inner, visit));
        visit(block);
    }
    kernel.grids.iter_mut().for_each(|grid| within(&mut grid.body, visit));
}

fn replace(kernel: &mut Kernel, old: Value, new: Value) {
    let swap = |value: &mut Value| *value = if *value == old { new } else { *value };
    kernel.values.values_mut().for_each(|data| data.op.operands_mut().into_iter().for_each(swap));
    each_block(kernel, &mut |block| {
        block.stmts.iter_mut().flat_map(Stmt::operands_mut).chain(&mut block.exit.values).for_each(swap);
    });
}

/// Drops a statement that is no `Let`, or puts an arm in its branch's place.
fn statements(case: &Case) -> Vec<Case> {
    let mut all = Vec::new();
    for stmt in case.kernel.grids.iter().flat_map(|grid| grid.body.walk()).filter(|stmt| !matches!(stmt, Stmt::Let(_)))
    {
        let ways = match stmt {
            Stmt::For { carried, .. } => vec![(Vec::new(), carried.iter().map(|one| one.init).collect())],
            Stmt::If { arms, .. } => {
                let yielding = arms.iter().filter(|arm| arm.exit.kind == ExitKind::Yield);
                yielding.map(|arm| (arm.stmts.clone(), arm.exit.values.clone())).collect()
            }
            _ => vec![(Vec::new(), Vec::new())],
        };
        for (stmts, values) in ways {
            all.push(edited(case, |case| {
                each_block(&mut case.kernel, &mut |block| {
                    if let Some(at) = block.stmts.iter().position(|other| other == stmt) {
                        block.stmts.splice(at..=at, stmts.clone());
                    }
                });
                stmt.results().into_iter().zip(values).for_each(|(old, new)| replace(&mut case.kernel, old, new));
            }));
        }
    }
    all
}

/// Replaces a value by a constant, or by one of its operands, the last values first.
fn values(case: &Case) -> Vec<Case> {
    let (kernel, mut all) = (&case.kernel, Vec::new());
    for stmt in kernel.grids.iter().flat_map(|grid| grid.body.walk()).collect::<Vec<_>>().into_iter().rev() {
        let &Stmt::Let(value) = stmt else { continue };
        let data = &kernel.values[value];
        if kernel.constant(value).is_some() || depends_on_cut(kernel, value) {
            continue;
        }
        all.push(edited(case, |case| {
            let one = case.kernel.add(data.dtype, Op::Const(Const::int(data.dtype, 1)), data.location.clone());
            case.kernel.values[value].op = Op::Broadcast(one, data.axes.clone());
            each_block(&mut case.kernel, &mut |block| {
                if let Some(at) = block.stmts.iter().position(|other| other == stmt) {
                    block.stmts.insert(at, Stmt::Let(one));
                }
            });
        }));
        let stand_ins = data.op.operands().into_iter().filter(|&operand| {
            let operand = &kernel.values[operand];
            operand.dtype == data.dtype && operand.axes.is_subset(&data.axes) && !keeps_exact(kernel, value)
        });
        for operand in stand_ins {
            all.push(edited(case, |case| match &data.axes - &kernel.values[operand].axes {
                missing if missing.is_empty() => replace(&mut case.kernel, value, operand),
                missing => case.kernel.values[value].op = Op::Broadcast(operand, missing),
            }));
        }
    }
    all
}

/// Whether this is a step by which the generator keeps floats exact.
fn keeps_exact(kernel: &Kernel, value: Value) -> bool {
    let data = &kernel.values[value];
    match data.op {
        Op::Binary(BinaryOp::Rem, _, divisor) => kernel.constant(divisor).is_some(),
        Op::Binary(BinaryOp::Add | BinaryOp::Mul, _, term) => data.dtype.is_float() && kernel.constant(term).is_some(),
        Op::Unary(UnaryOp::RoundEven | UnaryOp::Abs, _) => data.dtype.is_float(),
        Op::Select(condition, ..) => matches!(kernel.values[condition].op, Op::Unary(UnaryOp::IsNan, _)),
        _ => false,
    }
}

/// Whether a value is a fold over a span, or has one as an operand. A constant in its place would count the spans.
fn depends_on_cut(kernel: &Kernel, value: Value) -> bool {
    let is_partial = |value: Value| match &kernel.values[value].op {
        Op::Reduce { axes, .. } | Op::Dot { axes, .. } => {
            axes.iter().any(|&axis| kernel.axes[axis].kind == AxisKind::Span)
        }
        _ => false,
    };
    is_partial(value) || kernel.values[value].op.operands().into_iter().any(is_partial)
}

/// The case without dead values and unused parameters, if it is still one that the rules accept.
fn tidy(mut case: Case) -> Option<Case> {
    let kernel = &mut case.kernel;
    while drop_dead(kernel) {}
    for tensor in kernel.interface.tensors.keys().rev() {
        let mut without = kernel.clone();
        if drop_tensor(&mut without, tensor) && check_rules(&without).is_ok() {
            *kernel = without;
        }
    }
    check_rules(kernel).ok()?;
    let mut text = case.to_string();
    for scalar in case.kernel.interface.scalars.values() {
        if !text.contains(&format!("scalar {}\n", scalar.name)) {
            text = text.replacen(&format!(", {}: {}", scalar.name, scalar.dtype), "", 1);
        }
    }
    text.parse().ok()
}

/// Drops the values that nothing reads, and the tiles that a loop carries for nothing. Says whether there were any.
fn drop_dead(kernel: &mut Kernel) -> bool {
    let (mut used, mut changed) = (BTreeSet::new(), false);
    for grid in &kernel.grids {
        for stmt in grid.body.walk() {
            let mut axes = BTreeSet::new();
            match stmt {
                Stmt::Let(value) => {
                    used.extend(kernel.values[*value].op.operands());
                    axes = kernel.values[*value].op.named_axes();
                }
                Stmt::Store { index, .. } => axes.extend(index.iter().copied().filter_map(Coord::axis)),
                Stmt::For { axis, .. } => axes.extend([*axis]),
                _ => {}
            }
            used.extend(axes.into_iter().flat_map(|axis| kernel.axes[axis].range.operands()));
            used.extend(
                stmt.operands().into_iter().chain(stmt.blocks().iter().flat_map(|block| block.exit.values.clone())),
            );
        }
    }
    each_block(kernel, &mut |block| {
        let before = block.stmts.len();
        block.stmts.retain(|stmt| !matches!(stmt, Stmt::Let(value) if !used.contains(value)));
        changed |= block.stmts.len() < before;
        for stmt in &mut block.stmts {
            match stmt {
                Stmt::If { arms, results, .. } => {
                    let Some(at) = results.iter().position(|result| !used.contains(result)) else { continue };
                    results.remove(at);
                    arms.iter_mut()
                        .filter(|arm| arm.exit.kind == ExitKind::Yield)
                        .for_each(|arm| _ = arm.exit.values.remove(at));
                }
                Stmt::For { carried, body, .. } => {
                    let Some(at) =
                        carried.iter().position(|one| !used.contains(&one.result) && !used.contains(&one.current))
                    else {
                        continue;
                    };
                    carried.remove(at);
                    body.exit.values.remove(at);
                    drop_from_leaving(body, at);
                }
                _ => continue,
            }
            changed = true;
        }
    });
    changed
}

fn drop_from_leaving(block: &mut Block, at: usize) {
    for arm in block.stmts.iter_mut().filter(|stmt| matches!(stmt, Stmt::If { .. })).flat_map(Stmt::blocks_mut) {
        drop_from_leaving(arm, at);
        if arm.exit.kind != ExitKind::Yield {
            arm.exit.values.remove(at);
        }
    }
}

/// Removes a tensor and renumbers the later ones, unless it is used.
fn drop_tensor(kernel: &mut Kernel, tensor: TensorId) -> bool {
    let (mut used, mut loads) = (false, Vec::new());
    let mut shift = |id: &mut TensorId| {
        used |= *id == tensor;
        *id = TensorId::from_u32(id.as_u32() - u32::from(*id > tensor));
    };
    each_block(kernel, &mut |block| {
        for stmt in &mut block.stmts {
            match stmt {
                Stmt::Store { tensor, .. } => shift(tensor),
                Stmt::Let(value) => loads.push(*value),
                _ => {}
            }
        }
    });
    for value in loads {
        if let Op::Load { tensor, .. } = &mut kernel.values[value].op {
            shift(tensor);
        }
    }
    let interface = &mut kernel.interface;
    interface.params.retain(|param| *param != Param::Tensor(tensor));
    interface.params.iter_mut().for_each(|param| {
        if let Param::Tensor(id) = param {
            shift(id);
        }
    });
    interface.tensors =
        interface.tensors.iter().filter(|(id, _)| *id != tensor).map(|(_, data)| data.clone()).collect();
    !used
}
