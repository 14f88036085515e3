//! WGSL's expressions. Each has one operator, which leaves no precedence to dispute.

use tilekiln_bundle::Feature;
use tilekiln_ir::CompareOp;

use super::{Printer, spell};
use crate::simt::{Op, Reg, Type, Width};

impl Printer<'_> {
    pub(super) fn call(&mut self, function: &'static str, arguments: &[&str]) -> String {
        self.calls.insert(function);
        format!("{function}({})", arguments.join(", "))
    }

    /// An expression, and its type.
    pub(super) fn pure(&mut self, op: Op, ty: Type, operands: &[Reg]) -> (String, Type) {
        // These take a float apart.
        let by_bits = matches!(op, Op::Round(_))
            || (ty.is_float() && matches!(op, Op::Convert(into) if into.width() == Width::B64));
        self.features.extend((ty == Type::F64 || op == Op::Convert(Type::F64)).then_some(Feature::F64));
        let mut list = [String::new(), String::new(), String::new()];
        for (position, &operand) in operands.iter().enumerate() {
            list[position] = match (op, position) {
                (Op::Shl | Op::Shr, 1) | (Op::Select, 0) => self.word(operand),
                _ if by_bits => self.word(operand),
                _ => self.read(operand, ty),
            };
        }
        let [a, b, c] = &list;
        if let Some(wide) = matches!(ty, Type::I64 | Type::U64).then(|| self.wide(op, ty, a, b)).flatten() {
            return wide;
        }
        let infix = |sign: &str| format!("{a} {sign} {b}");
        let axis = |number: u8| ['x', 'y', 'z'][number as usize];
        let expression = match op {
            Op::Word(number) => format!("words[{}].{}", number / 2, ["xy", "zw"][number as usize % 2]),
            Op::Thread => "thread".into(),
            Op::Lanes => {
                self.features.insert(Feature::Subgroups);
                "lanes".into()
            }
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
            Op::Dot4([true, true]) => format!("bitcast<u32>(dot4I8Packed({a}, {b})) + {c}"),
            Op::Dot4([false, false]) => format!("dot4U8Packed({a}, {b}) + {c}"),
            Op::Min => format!("min({a}, {b})"),
            Op::Max => format!("max({a}, {b})"),
            Op::Select => format!("select({c}, {b}, {a})"),
            Op::Convert(Type::F32) if ty == Type::F64 => return (self.call("narrow_f64", &[a]), Type::U32),
            Op::Convert(Type::F64) if by_bits => return (self.call("widen_f32", &[a]), Type::F64),
            Op::Convert(_) if by_bits => {
                return (self.call(if ty == Type::F64 { "truncate_f64" } else { "truncate_f32" }, &[a]), Type::U64);
            }
            Op::Convert(Type::I64) => return (format!("bitcast<vec2u>(vec2i({a}, {a} >> 31u))"), Type::U64),
            Op::Convert(Type::U64) => return (format!("vec2u({a}, 0u)"), Type::U64),
            Op::Convert(into) => return (format!("{}({a})", spell(into)), into),
            Op::Floor if ty == Type::F64 => self.call("floor_f64", &[a]),
            Op::Ceil if ty == Type::F64 => self.call("ceil_f64", &[a]),
            Op::Trunc if ty == Type::F64 => self.call("trunc_f64", &[a]),
            Op::RoundEven if ty == Type::F64 => self.call("round_f64", &[a]),
            Op::Floor => format!("floor({a})"),
            Op::Ceil => format!("ceil({a})"),
            Op::Trunc => format!("trunc({a})"),
            Op::RoundEven => self.call("round_f32", &[a]),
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
            Op::FromHalf if self.target.f16 => {
                self.features.insert(Feature::F16);
                return (format!("f32(bitcast<vec2h>({a}).x)"), Type::F32);
            }
            Op::FromHalf => self.call("from_half", &[a]),
            // WGSL's own conversion may round either way, and leaves overflow open.
            Op::Round(_) => return (self.call("round_f16", &[a]), Type::U32),
            Op::Global
            | Op::Dot4(_)
            | Op::MulWide
            | Op::MinNan
            | Op::MaxNan
            | Op::Neg
            | Op::Abs
            | Op::Map(_)
            | Op::Shared(_)
            | Op::Warp
            | Op::Unordered
            | Op::RoundPair(_) => {
                unreachable!("{op:?} is rewritten for WGSL")
            }
        };
        (expression, ty)
    }

    /// The operations on 64-bit integers that do not work on each half alone.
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
            Op::Convert(Type::F32) => return Some((self.call("wide_to_f32", &[a, top]), Type::F32)),
            Op::Convert(Type::F64) => return Some((self.call("wide_to_f64", &[a, top]), Type::F64)),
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
