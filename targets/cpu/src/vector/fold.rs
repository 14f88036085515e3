//! Folds the integer arithmetic of extents and addresses, so that static sizes cost nothing.

use cranelift_entity::PrimaryMap;

use super::{Binary, Expr, Lane, Reg, RegData, Unary};

/// What an expression is equal to.
pub enum Folded {
    Reg(Reg),
    Bits(u64),
}

pub fn fold(regs: &PrimaryMap<Reg, RegData>, expr: &Expr) -> Option<Folded> {
    let int = |reg: Reg| match regs[reg].ty.lane {
        Lane::Bool => regs[reg].constant.map(|bits| -(bits as i64)),
        Lane::I32 => regs[reg].constant.map(|bits| (bits as i32).into()),
        Lane::I64 => regs[reg].constant.map(|bits| bits as i64),
        Lane::F32 | Lane::F64 => None,
    };
    match *expr {
        Expr::Splat(a) | Expr::Unary(Unary::Bitcast, a) => regs[a].constant.map(Folded::Bits),
        Expr::Select(_, a, b) if a == b => Some(Folded::Reg(a)),
        Expr::Select(condition, a, b) => int(condition).map(|holds| Folded::Reg(if holds != 0 { a } else { b })),
        Expr::Compare(op, a, b) => Some(Folded::Bits(op.holds(&int(a)?, &int(b)?).into())),
        Expr::Binary(op, a, b) => match (op, int(a), int(b)) {
            (_, Some(a), Some(b)) => binary(op, a, b).map(|value| Folded::Bits(value as u64)),
            (Binary::Add | Binary::Or | Binary::Xor, Some(0), _)
            | (Binary::Mul, Some(1), _)
            | (Binary::And, Some(-1), _)
            | (Binary::Mul | Binary::And, _, Some(0)) => Some(Folded::Reg(b)),
            (Binary::Add | Binary::Sub | Binary::Or | Binary::Xor, _, Some(0))
            | (Binary::Shl | Binary::Shr | Binary::ShrUnsigned, _, Some(0))
            | (Binary::Mul | Binary::DivUnsigned, _, Some(1))
            | (Binary::And, _, Some(-1))
            | (Binary::Mul | Binary::And, Some(0), _) => Some(Folded::Reg(a)),
            _ => None,
        },
        _ => None,
    }
}

fn binary(op: Binary, a: i64, b: i64) -> Option<i64> {
    Some(match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::DivUnsigned if a >= 0 && b > 0 => a / b,
        Binary::Max => a.max(b),
        Binary::Min => a.min(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shr => a >> b,
        Binary::Below => ((a as u64) < b as u64).into(),
        _ => return None,
    })
}
