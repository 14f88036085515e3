//! The builder's algebra. Constants move to the outside of sums, where an address takes them as its offset, and words
//! that were only taken apart are put together again for nothing.

use tilekiln_ir::DType;

use super::{Builder, Def, Op, Reg, Type, Width};

impl Builder {
    /// `reg` as a register plus a constant.
    pub fn split_sum(&self, reg: Reg) -> Option<(Reg, u64)> {
        match self.def(reg) {
            Def::Pure(Op::Add, Type::U32 | Type::U64, terms) => Some((terms[0], self.as_const(terms[1])?)),
            _ => None,
        }
    }

    /// A simpler form of an operation. A constant operand of one that commutes is the second.
    pub(super) fn fold(&mut self, op: Op, ty: Type, operands: &[Reg]) -> Option<Reg> {
        match *operands {
            [condition, a, b] if op == Op::Select => self.fold_select(condition, a, b),
            _ if ty.is_float() => None,
            [a] => self.fold_unary(op, ty, a),
            [a, b] => self.fold_binary(op, ty, a, b),
            _ => None,
        }
    }

    fn fold_select(&mut self, condition: Reg, a: Reg, b: Reg) -> Option<Reg> {
        match self.as_const(condition) {
            Some(0) => Some(b),
            Some(_) => Some(a),
            None if a == b => Some(a),
            None if self.width(a) == Width::Bool => {
                let otherwise = self.not(condition);
                let (a, b) = (self.and(condition, a), self.and(otherwise, b));
                Some(self.or(a, b))
            }
            None => None,
        }
    }

    fn fold_unary(&mut self, op: Op, ty: Type, a: Reg) -> Option<Reg> {
        match (op, self.def(a)) {
            (Op::Low, Def::Const(bits)) => Some(self.u32(bits as u32)),
            (Op::High, Def::Const(bits)) => Some(self.u32((bits >> 32) as u32)),
            (Op::Convert(Type::I64 | Type::U64), Def::Const(bits)) => {
                Some(self.constant(Width::B64, number(ty, bits) as u64))
            }
            (Op::Low, Def::Pure(Op::JoinWords | Op::Convert(Type::I64 | Type::U64), Type::I32 | Type::U32, from)) => {
                Some(from[0])
            }
            (Op::High, Def::Pure(Op::JoinWords, _, from)) => Some(from[1]),
            _ => None,
        }
    }

    fn fold_binary(&mut self, op: Op, ty: Type, a: Reg, b: Reg) -> Option<Reg> {
        let (width, right) = (ty.width(), self.as_const(b));
        if let (Some(left), Some(right)) = (self.as_const(a), right) {
            let (width, bits) = evaluate(op, width, number(ty, left), number(ty, right))?;
            return Some(self.constant(width, bits as u64));
        }
        match (op, right) {
            (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Shr, Some(0)) | (Op::Mul | Op::Div, Some(1)) => {
                Some(a)
            }
            (Op::Mul | Op::And, Some(0)) => Some(b),
            (Op::And, Some(bits)) if bits == width.mask() => Some(a),
            (Op::Or, Some(bits)) if bits == width.mask() => Some(b),
            (Op::And | Op::Or | Op::Min | Op::Max, _) if a == b => Some(a),
            (Op::Sub, Some(bits)) => Some(self.with(Op::Add, a, bits.wrapping_neg() as i64)),
            (Op::Add, Some(bits)) => {
                let (rest, constant) = self.split_sum(a)?;
                Some(self.with(Op::Add, rest, constant.wrapping_add(bits) as i64))
            }
            (Op::Add, None) => {
                let ((rest, constant), other) = self.split_sum(a).zip(Some(b)).or(self.split_sum(b).zip(Some(a)))?;
                let sum = self.add(rest, other);
                Some(self.with(Op::Add, sum, constant as i64))
            }
            (Op::Mul, Some(bits)) => {
                let (rest, constant) = self.split_sum(a)?;
                let product = self.mul(rest, b);
                Some(self.with(Op::Add, product, constant.wrapping_mul(bits) as i64))
            }
            (Op::JoinHalves | Op::JoinWords, None) => self.fold_join(op, a, b),
            _ => None,
        }
    }

    fn fold_join(&mut self, op: Op, low: Reg, high: Reg) -> Option<Reg> {
        let (Def::Pure(first, _, a), Def::Pure(second, _, b)) = (self.def(low), self.def(high)) else { return None };
        match (op, first, second) {
            (Op::JoinWords, Op::Low, Op::High) | (Op::JoinHalves, Op::Extract(0, 16), Op::Extract(16, 16)) => {
                (a[0] == b[0]).then(|| a[0])
            }
            (Op::JoinHalves, Op::JoinBytes, Op::JoinBytes) => {
                let source = |reg: Reg, at: u8| match self.def(reg) {
                    Def::Pure(Op::Extract(start, 8), _, from) if start == at => Some(from[0]),
                    _ => None,
                };
                let word = source(a[0], 0);
                word.filter(|_| [source(a[1], 8), source(b[0], 16), source(b[1], 24)] == [word; 3])
            }
            (Op::JoinHalves, Op::Round(dtype @ (DType::F16 | DType::BF16)), _) => (first == second
                && self.target.is_at_least(80))
            .then(|| self.op(Op::RoundPair(dtype), Type::F32, &[a[0], b[0]])),
            _ => None,
        }
    }
}

fn number(ty: Type, bits: u64) -> i128 {
    match ty {
        Type::I32 => (bits as i32).into(),
        Type::I64 => (bits as i64).into(),
        _ => bits.into(),
    }
}

fn evaluate(op: Op, width: Width, a: i128, b: i128) -> Option<(Width, i128)> {
    let value = match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::MulWide => return Some((Width::B64, a * b)),
        Op::Div => a.checked_div(b).unwrap_or(0),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl => a << b,
        Op::Shr => a >> b,
        Op::Compare(op) => return Some((Width::Bool, op.holds(&a, &b).into())),
        _ => return None,
    };
    Some((width, value))
}
