//! How C spells text, types, sizes and lists.

use tilekiln_ir::{DType, Size};

use crate::contract;

/// A string literal in which nothing has a meaning to C.
pub fn string(text: &str) -> String {
    let spell = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(spell).collect::<String>())
}

/// Text that cannot end a comment, start one, or join lines.
pub fn comment(text: &str) -> String {
    let plain = text.replace(|letter: char| letter.is_control() || "\\?".contains(letter), " ");
    plain.replace("*/", "* /").replace("/*", "/ *")
}

pub fn dtype(dtype: DType) -> String {
    format!("TILEKILN_{}", dtype.name().to_uppercase())
}

/// C's own type for a scalar, if it has one.
pub fn scalar_type(dtype: DType) -> Option<String> {
    match dtype {
        DType::Bool => Some("bool".into()),
        DType::F32 => Some("float".into()),
        DType::F64 => Some("double".into()),
        _ if dtype.is_int() => Some(format!("{}int{}_t", if dtype.is_signed() { "" } else { "u" }, dtype.bits())),
        _ => None,
    }
}

/// The initialiser of a `Size`.
pub fn size(own: &Size) -> String {
    match own {
        Size::Const(i64::MIN) => "{OP_const, INT64_MIN, NULL}".into(),
        Size::Const(value) => format!("{{OP_const, {value}, NULL}}"),
        Size::Dim(dim) => format!("{{OP_dim, {}, NULL}}", dim.as_u32()),
        Size::Apply(op, pair) => {
            format!("{{OP_{}, 0, (const Size[]){{{}, {}}}}}", contract::operation(*op), size(&pair[0]), size(&pair[1]))
        }
    }
}

/// The two initialisers of a `LIST`.
pub fn list(kind: &str, items: impl IntoIterator<Item = String>) -> String {
    let items = Vec::from_iter(items);
    if items.is_empty() {
        "0, NULL".into()
    } else {
        format!("{}, (const {kind}[]){{\n{}}}", items.len(), items.join(",\n"))
    }
}
