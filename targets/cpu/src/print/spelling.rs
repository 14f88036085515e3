//! How the [wide printer](super::wide) spells types, and operations whose operands have names already.

use tilekiln_ir::CompareOp;

use crate::vector::{Binary, Lane, Memory, Products, Type, Unary};

pub fn type_name(ty: Type) -> &'static str {
    match (ty.lane, ty.vector) {
        (Lane::Bool, true) => "M",
        (Lane::F32, true) => "F",
        (_, true) => "I",
        (Lane::Bool, _) => "bool",
        (Lane::I32, _) => "i32",
        (Lane::I64, _) => "i64",
        (Lane::F32, _) => "f32",
        (Lane::F64, _) => "f64",
    }
}

/// The unsigned twin of an integer scalar's type, or a float's own.
fn unsigned_name(ty: Type) -> String {
    type_name(ty).replace('i', "u")
}

pub fn memory_name(memory: Memory, ty: Type) -> &'static str {
    match memory {
        Memory::Full => type_name(ty),
        Memory::I8 => "i8",
        Memory::U8 => "u8",
        Memory::I16 => "i16",
        Memory::U16 | Memory::Half => "u16",
    }
}

pub fn splat(lane: Lane, scalar: &str) -> String {
    match lane {
        Lane::Bool => format!("splat_mask({scalar})"),
        Lane::F32 => format!("@_set1_ps({scalar})"),
        _ => format!("@_set1_epi32({scalar})"),
    }
}

pub fn products(kind: Products, a: &str, b: &str, sum: &str) -> String {
    match kind {
        Products::Mixed => format!("@_dpbusd_epi32({sum}, {a}, {b})"),
        Products::SmallMixed => {
            format!("@_add_epi32({sum}, @_madd_epi16(@_maddubs_epi16({a}, {b}), @_set1_epi32(0x10001)))")
        }
        _ => format!("@_add_epi32({sum}, @_madd_epi16({a}, {b}))"),
    }
}

pub fn unary(op: Unary, from: Type, to: Type, a: &str) -> String {
    let name = type_name(to);
    // The mode's bit 3 keeps the instruction from raising the inexact flag.
    let round =
        |mode: u8| if to.vector { format!("round::<{mode}>({a})") } else { format!("round_{name}::<{mode}>({a})") };
    match (op, to.vector) {
        (Unary::Nearest, _) => round(8),
        (Unary::Floor, _) => round(9),
        (Unary::Ceil, _) => round(10),
        (Unary::Trunc, _) => round(11),
        (Unary::Bitcast, _) => format!("transmute({a})"),
        (Unary::HighBytes, _) => format!("@_srai_epi16::<8>({a})"),
        (Unary::Sqrt, true) => format!("@_sqrt_ps({a})"),
        (Unary::Sqrt, false) => format!("sqrt_{name}({a})"),
        (Unary::FromHalf, true) => format!("@_cvtph_ps(shorts({a}))"),
        (Unary::FromHalf, false) => format!("from_half({a})"),
        (Unary::ToHalf, true) => format!("@_cvtepu16_epi32(@_cvtps_ph::<0>({a}))"),
        (Unary::ToHalf, false) => format!("to_half({a})"),
        (_, true) if to.lane == Lane::F32 => format!("@_cvtepi32_ps({a})"),
        (_, true) => format!("saturate({a})"),
        (Unary::Convert, false) => format!("{a} as {name}"),
        (Unary::ConvertUnsigned, false) => format!("{a} as {} as {} as {name}", unsigned_name(from), unsigned_name(to)),
    }
}

pub fn scalar_binary(op: Binary, ty: Type, a: &str, b: &str) -> String {
    let (signed, unsigned) = (type_name(ty), unsigned_name(ty));
    let sign = match op {
        Binary::Max => return format!("if {a} > {b} {{ {a} }} else {{ {b} }}"),
        Binary::Min => return format!("if {a} < {b} {{ {a} }} else {{ {b} }}"),
        Binary::Div if !ty.lane.is_float() => return format!("{a}.checked_div({b}).unwrap_or(0)"),
        Binary::DivUnsigned => return format!("({a} as {unsigned}).checked_div({b} as _).unwrap_or(0) as {signed}"),
        Binary::ShrUnsigned => return format!("({a} as {unsigned} >> {b}) as {signed}"),
        Binary::Below => return format!("({a} as {unsigned}) < {b} as {unsigned}"),
        Binary::MulHigh => return format!("(({a} as u32 as u64 * ({b} as u32 as u64)) >> 32) as i32"),
        Binary::Scale => return format!("_mm_cvtss_f32(_mm_scalef_ss(_mm_set1_ps({a}), _mm_set1_ps({b})))"),
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::Shl => "<<",
        Binary::Shr => ">>",
        Binary::Div => "/",
        _ => unreachable!("{op:?} takes vectors"),
    };
    format!("{a} {sign} {b}")
}

pub fn compare(op: CompareOp, ty: Type, a: &str, b: &str) -> String {
    let (sign, predicate, integers, negated) = match op {
        CompareOp::Eq => ("==", "EQ_OQ", format!("equal({a}, {b})"), false),
        CompareOp::Ne => ("!=", "NEQ_UQ", format!("equal({a}, {b})"), true),
        CompareOp::Lt => ("<", "LT_OQ", format!("greater({b}, {a})"), false),
        CompareOp::Le => ("<=", "LE_OQ", format!("greater({a}, {b})"), true),
        CompareOp::Gt => (">", "GT_OQ", format!("greater({a}, {b})"), false),
        CompareOp::Ge => (">=", "GE_OQ", format!("greater({b}, {a})"), true),
    };
    match (ty.vector, ty.lane) {
        (false, _) => format!("{a} {sign} {b}"),
        (true, Lane::F32) => format!("compare::<_CMP_{predicate}>({a}, {b})"),
        _ if negated => format!("xor_mask({integers}, splat_mask(true))"),
        _ => integers,
    }
}
