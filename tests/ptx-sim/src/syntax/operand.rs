//! The operands of an instruction, as written.

use super::tokens::{Parsed, Tokens, integer};
use crate::numeric::{Format, NEAREST};
use crate::types::{F32, F64, Type};

#[derive(Clone, Debug)]
pub enum Operand<'a> {
    Name(&'a str),
    /// `!p`
    Not(&'a str),
    /// `variable + 4`
    Offset(&'a str, u64),
    /// `d | p`
    Both(&'a str, &'a str),
    Literal(Literal),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `[base + 4]`, or `[4]` without a base.
    Address(Option<&'a str>, u64),
    /// `[map, {x, y}]`, with the first part as an address.
    Tensor(Box<Operand<'a>>, Vec<Operand<'a>>),
}

#[derive(Clone, Copy, Debug)]
pub enum Literal {
    Integer(u64),
    Single(u32),
    Double(f64),
}

impl<'a> Operand<'a> {
    pub fn parse(tokens: &mut Tokens<'a>) -> Parsed<Self> {
        if tokens.eat("{") {
            return Self::elements(tokens).map(Operand::Vector);
        }
        if !tokens.eat("[") {
            return Self::scalar(tokens);
        }
        let address = match Self::scalar(tokens)? {
            Operand::Name(base) => Operand::Address(Some(base), 0),
            Operand::Offset(base, offset) => Operand::Address(Some(base), offset),
            Operand::Literal(Literal::Integer(offset)) => Operand::Address(None, offset),
            _ => return Err(tokens.error("an address is a name, an integer or their sum")),
        };
        let operand = match tokens.eat(",") {
            true => Operand::Tensor(Box::new(address), tokens.expect("{").and_then(|()| Self::elements(tokens))?),
            false => address,
        };
        tokens.expect("]")?;
        Ok(operand)
    }

    /// The rest of a vector, after its opening brace.
    fn elements(tokens: &mut Tokens<'a>) -> Parsed<Vec<Self>> {
        let mut elements = vec![Self::scalar(tokens)?];
        while tokens.eat(",") {
            elements.push(Self::scalar(tokens)?);
        }
        tokens.expect("}")?;
        Ok(elements)
    }

    fn scalar(tokens: &mut Tokens<'a>) -> Parsed<Self> {
        if tokens.eat("!") {
            return Ok(Operand::Not(tokens.name()?));
        }
        if tokens.peek().starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            return Ok(Operand::Literal(Literal::parse(tokens)?));
        }
        let name = tokens.name()?;
        if tokens.eat("|") {
            return Ok(Operand::Both(name, tokens.name()?));
        }
        if !tokens.eat("+") {
            return Ok(Operand::Name(name));
        }
        match Literal::parse(tokens)? {
            Literal::Integer(offset) => Ok(Operand::Offset(name, offset)),
            _ => Err(tokens.error("an offset must be an integer")),
        }
    }
}

impl Literal {
    pub fn parse(tokens: &mut Tokens<'_>) -> Parsed<Self> {
        let negative = tokens.eat("-");
        let token = tokens.peek();
        let literal = match token.split_at_checked(2) {
            Some(("0f" | "0F", digits)) if digits.len() == 8 => u32::from_str_radix(digits, 16).ok().map(Self::Single),
            Some(("0d" | "0D", digits)) if digits.len() == 16 => {
                u64::from_str_radix(digits, 16).ok().map(|bits| Self::Double(f64::from_bits(bits)))
            }
            _ if token.contains('.') => token.parse().ok().map(Self::Double),
            _ => integer(token).map(Self::Integer),
        };
        let literal = literal.ok_or_else(|| tokens.expected("a number"))?;
        tokens.advance();
        Ok(match literal {
            _ if !negative => literal,
            Self::Integer(value) => Self::Integer(value.wrapping_neg()),
            Self::Single(bits) => Self::Single(bits ^ 1 << 31),
            Self::Double(value) => Self::Double(-value),
        })
    }

    /// The literal's bits as a value of `of`, if it can be one.
    pub fn bits(self, of: Type) -> Option<u64> {
        match (self, of) {
            (Self::Integer(value), Type::Predicate) => Some((value != 0).into()),
            (Self::Integer(value), Type::Bits(_) | Type::Signed(_) | Type::Unsigned(_)) => Some(value & of.mask()),
            (Self::Single(bits), F32 | Type::Bits(32)) => Some(bits.into()),
            (Self::Single(bits), F64) => Some(Format::F32.widen(bits.into()).to_bits()),
            (Self::Double(value), F64 | Type::Bits(64)) => Some(value.to_bits()),
            (Self::Double(value), F32) => Some(Format::F32.round(value, NEAREST)),
            _ => None,
        }
    }
}
