//! Takes an instruction's operands in order, checks their types and gives their slots.

use super::builder::Named;
use super::{Decoded, Decoder};
use crate::program::{Address, Condition, Preset, SINK, Slot, Space, ZERO};
use crate::syntax::{Literal, Operand};
use crate::types::Type;

impl<'a> Decoder<'a, '_> {
    pub(super) fn has_operand(&self) -> bool {
        self.operands.len() > 0
    }

    pub(super) fn operand(&mut self) -> Decoded<Operand<'a>> {
        self.operands.next().ok_or_else(|| "too few operands".into())
    }

    pub(super) fn input(&mut self, of: Type) -> Decoded<Slot> {
        let operand = self.operand()?;
        self.input_of(operand, of, false)
    }

    pub(super) fn inputs<const N: usize>(&mut self, types: [Type; N]) -> Decoded<[Slot; N]> {
        let mut slots = [ZERO; N];
        for (slot, of) in slots.iter_mut().zip(types) {
            *slot = self.input(of)?;
        }
        Ok(slots)
    }

    /// With `wider`, the register may have more bits than the type.
    pub(super) fn input_of(&mut self, operand: Operand<'a>, of: Type, wider: bool) -> Decoded<Slot> {
        match operand {
            Operand::Literal(literal) => {
                let bits = literal.bits(of).ok_or("a literal has the wrong type")?;
                Ok(self.builder.preset(Preset::Constant(bits)))
            }
            Operand::Name(name) => match self.builder.resolve(name)? {
                Named::Register(slot, has) | Named::Special(slot, has) if of.accepts(has, wider) => Ok(slot),
                _ => Err(format!("`{name}` has the wrong type")),
            },
            _ => Err("expected a register or a literal".into()),
        }
    }

    pub(super) fn output(&mut self, of: Type) -> Decoded<Slot> {
        let operand = self.operand()?;
        Ok(self.output_of(operand, of, false)?.0)
    }

    /// The slot, and the mask of its register's bits.
    pub(super) fn output_of(&mut self, operand: Operand<'a>, of: Type, wider: bool) -> Decoded<(Slot, u64)> {
        match operand {
            Operand::Name("_") => Ok((SINK, 0)),
            Operand::Name(name) => match self.builder.resolve(name)? {
                Named::Register(slot, has) if of.accepts(has, wider) => Ok((slot, has.mask())),
                Named::Register(..) => Err(format!("`{name}` has the wrong type")),
                _ => Err(format!("`{name}` cannot be written")),
            },
            _ => Err("the result must go to a register".into()),
        }
    }

    /// An output that may be written `d | p`, with a predicate as its second part.
    pub(super) fn output_and_predicate(&mut self, of: Type) -> Decoded<(Slot, Slot)> {
        let (first, second) = match self.operand()? {
            Operand::Both(first, second) => (Operand::Name(first), second),
            first => (first, "_"),
        };
        Ok((self.output_of(first, of, false)?.0, self.output_of(Operand::Name(second), Type::Predicate, false)?.0))
    }

    /// The elements of a vector operand. A single one needs no braces.
    pub(super) fn vector(&mut self, length: usize) -> Decoded<Vec<Operand<'a>>> {
        let elements = match self.operand()? {
            Operand::Vector(elements) => elements,
            single => vec![single],
        };
        if elements.len() == length { Ok(elements) } else { Err(format!("expected a vector of {length}")) }
    }

    pub(super) fn input_vector(&mut self, length: usize, of: Type, wider: bool) -> Decoded<Vec<Slot>> {
        self.vector(length)?.into_iter().map(|element| self.input_of(element, of, wider)).collect()
    }

    pub(super) fn output_vector(&mut self, length: usize, of: Type) -> Decoded<Vec<Slot>> {
        self.vector(length)?.into_iter().map(|element| Ok(self.output_of(element, of, false)?.0)).collect()
    }

    pub(super) fn condition(&mut self) -> Decoded<Condition> {
        let operand = self.operand()?;
        self.condition_of(operand)
    }

    pub(super) fn condition_of(&mut self, operand: Operand<'a>) -> Decoded<Condition> {
        let (operand, negated) = match operand {
            Operand::Not(name) => (Operand::Name(name), true),
            plain => (plain, false),
        };
        Ok(Condition { slot: self.input_of(operand, Type::Predicate, false)?, negated })
    }

    pub(super) fn constant(&mut self) -> Decoded<u64> {
        match self.operand()? {
            Operand::Literal(Literal::Integer(value)) => Ok(value),
            _ => Err("expected an integer literal".into()),
        }
    }

    pub(super) fn address(&mut self, space: Space) -> Decoded<Address> {
        let operand = self.operand()?;
        self.address_of(operand, space)
    }

    pub(super) fn address_of(&mut self, operand: Operand<'a>, space: Space) -> Decoded<Address> {
        let Operand::Address(base, offset) = operand else {
            return Err("expected an address in brackets".into());
        };
        let Some(name) = base else { return Ok(Address { space, base: ZERO, offset, mask: u64::MAX }) };
        let short_addresses = !matches!(space, Space::Global | Space::Generic);
        match self.builder.resolve(name)? {
            Named::Variable(base, home) if space == home || space == Space::Generic => {
                Ok(Address { space: home, base, offset, mask: u64::MAX })
            }
            Named::Register(base, has) if Type::Unsigned(64).accepts(has, false) && !short_addresses => {
                Ok(Address { space, base, offset, mask: u64::MAX })
            }
            Named::Register(base, has) if Type::Unsigned(32).accepts(has, true) && short_addresses => {
                Ok(Address { space, base, offset, mask: has.mask() })
            }
            _ => Err(format!("`{name}` is not an address in this state space")),
        }
    }
}
