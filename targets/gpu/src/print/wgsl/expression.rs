//! WGSL's expressions. Each has one operator, which leaves no precedence to dispute.

use tilekiln_ir::CompareOp;

use super::{Printer, spell};
use crate::simt::{Op, Reg, Type, Width};

impl Printer<'_> {
    fn call(&mut self, function: &'static str, arguments: &[&str]) -> String {
        self.calls.insert(function);
        format!("{function}({})", arguments.join(", "))
    }

    /// An expression, and its type.
    pub(super) fn pure(&mut self, op: Op, ty: Type, operands: &[Reg]) -> (String, Type) {
        let ty = if matches!(op, Op::Round(_)) { Type::U32 } else { ty };
        let mut list = [String::new(), String::new(), String::new()];
        for (position, &operand) in operands.iter().enumerate() {
            list[position] = match (op, position) {
                (Op::Shl | Op::Shr, 1) | (Op::Select, 0) => self.word(operand),
                _ => self.read(operand, ty),
            };
        }
        let [a, b, c] = &list;
        if let Some(wide) = (ty.width() == Width::B64).then(|| self.wide(op, ty, a, b)).flatten() {
            return wide;
        }
        let infix = |sign: &str| format!("{a} {sign} {b}");
        let axis = |number: u8| ['x', 'y', 'z'][number as usize];
        let expression = match op {
            Op::Word(number) => format!("words[{}].{}", number / 2, ["xy", "zw"][number as usize % 2]),
            Op::Thread => "thread".into(),
            Op::Group(number) => format!("group.{}", axis(number)),
            Op::Groups(number) => format!("groups.{}", axis(number)),
            Op::Add => infix("+"),
            Op::Sub => infix("-"),
            Op::Mul => infix("*"),
            Op::Div => infix("/"),
            Op::And => infix("&"),
            Op::Or => infix("|"),
            Op::Xor => infix(if ty == Type::Bool { "!=" } else { "^" }),
            Op::Shl => infix("<<"),
            Op::Shr => infix(">>"),
            Op::Compare(op) => {
                return (format!("({})", infix(["==", "!=", "<", "<=", ">", ">="][op as usize])), Type::Bool);
            }
            Op::MulHigh => self.call("mul_high", &[a, b]),
            Op::Fma => format!("fma({a}, {b}, {c})"),
            Op::Min => format!("min({a}, {b})"),
            Op::Max => format!("max({a}, {b})"),
            Op::Select => format!("select({c}, {b}, {a})"),
            Op::Convert(Type::I64) => return (format!("bitcast<vec2u>(vec2i({a}, {a} >> 31u))"), Type::U64),
            Op::Convert(Type::U64) => return (format!("vec2u({a}, 0u)"), Type::U64),
            Op::Convert(into) => return (format!("{}({a})", spell(into)), into),
            Op::Floor => format!("floor({a})"),
            Op::Ceil => format!("ceil({a})"),
            Op::Trunc => format!("trunc({a})"),
            Op::RoundEven => format!("round({a})"),
            Op::Sqrt => format!("sqrt({a})"),
            Op::Rsqrt => format!("inverseSqrt({a})"),
            Op::Exp2 => format!("exp2({a})"),
            Op::Reciprocal => format!("1f / {a}"),
            Op::Extract(start, length) => format!("extractBits({a}, {start}u, {length}u)"),
            Op::JoinBytes => format!("({a} & 255u) | ({b} << 8u)"),
            Op::JoinHalves => format!("insertBits({a}, {b}, 16u, 16u)"),
            Op::JoinWords => return (format!("vec2u({a}, {b})"), Type::U64),
            Op::Low => return (format!("{a}.x"), Type::U32),
            Op::High => return (format!("{a}.y"), Type::U32),
            Op::FromHalf => self.call("from_half", &[a]),
            Op::Round(_) => self.call("round_f16", &[a]),
            Op::Global
            | Op::MulWide
            | Op::MinNan
            | Op::MaxNan
            | Op::Neg
            | Op::Abs
            | Op::Unordered
            | Op::RoundPair(_) => {
                unreachable!("{op:?} is rewritten for WGSL")
            }
        };
        (expression, ty)
    }

    /// The operations on 64 bits that do not work on each half alone.
    fn wide(&mut self, op: Op, ty: Type, a: &str, b: &str) -> Option<(String, Type)> {
        let top = if ty.is_signed() { "0x80000000u" } else { "0u" };
        let expression = match op {
            Op::Add => self.call("add_wide", &[a, b]),
            Op::Sub => self.call("sub_wide", &[a, b]),
            Op::Mul => self.call("mul_wide", &[a, b]),
            Op::Div => self.call("div_wide", &[a, b, top]),
            Op::Shl => self.call("shl_wide", &[a, b]),
            Op::Shr => self.call("shr_wide", &[a, b, top]),
            Op::Min => format!("select({b}, {a}, {})", self.call("below_wide", &[a, b, top])),
            Op::Max => format!("select({a}, {b}, {})", self.call("below_wide", &[a, b, top])),
            Op::Compare(op) => {
                let comparison = match op {
                    CompareOp::Eq => format!("all({a} == {b})"),
                    CompareOp::Ne => format!("any({a} != {b})"),
                    CompareOp::Lt => self.call("below_wide", &[a, b, top]),
                    CompareOp::Gt => self.call("below_wide", &[b, a, top]),
                    CompareOp::Ge => format!("!{}", self.call("below_wide", &[a, b, top])),
                    CompareOp::Le => format!("!{}", self.call("below_wide", &[b, a, top])),
                };
                return Some((comparison, Type::Bool));
            }
            _ => return None,
        };
        Some((expression, Type::U64))
    }
}
