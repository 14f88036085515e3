//! The three directives that open a module.

use super::tokens::{Parsed, Tokens};
use crate::{ParseError, Target};

#[derive(Clone, Copy)]
pub struct Header {
    pub version: (u32, u32),
    pub target: Target,
}

/// Each target, with the first version of PTX that has it.
const TARGETS: [(&str, (u32, u32)); 12] = [
    ("sm_70", (6, 0)),
    ("sm_75", (6, 3)),
    ("sm_80", (7, 0)),
    ("sm_86", (7, 1)),
    ("sm_87", (7, 4)),
    ("sm_89", (7, 8)),
    ("sm_90", (7, 8)),
    ("sm_90a", (8, 0)),
    ("sm_100", (8, 6)),
    ("sm_100a", (8, 6)),
    ("sm_120", (8, 7)),
    ("sm_120a", (8, 7)),
];

impl Header {
    pub fn parse(tokens: &mut Tokens<'_>) -> Parsed<Header> {
        tokens.expect(".version")?;
        let parts = tokens.peek().split_once('.');
        let version = parts.and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?)));
        let version = version.ok_or_else(|| tokens.expected("a version such as 7.0"))?;
        tokens.advance();

        tokens.expect(".target")?;
        let (line, name) = (tokens.line(), tokens.name()?);
        let error = |message| ParseError { line, message };
        let known = TARGETS.iter().find(|(known, _)| *known == name);
        let &(_, first) = known.ok_or_else(|| error(format!("unknown target `{name}`")))?;
        if version < first {
            return Err(error(format!("`{name}` needs .version {}.{}", first.0, first.1)));
        }
        let digits = name.bytes().filter(u8::is_ascii_digit);
        let capability = digits.fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));

        tokens.expect(".address_size")?;
        tokens.expect("64")?;
        Ok(Header { version, target: Target { capability, exact: name.ends_with('a') } })
    }
}
