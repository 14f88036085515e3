//! `mov` in its forms, and the conversion of addresses.

use super::builder::Named;
use super::{Decoded, Decoder, compute};
use crate::program::{LOCAL_WINDOW, Op, PARAMETER_WINDOW, SHARED_WINDOW, Slot, Space, ZERO};
use crate::syntax::Operand;
use crate::types::Type;

impl Decoder<'_, '_> {
    pub(super) fn copy(&mut self) -> Decoded<Op> {
        let of = self.take_type("pred b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64")?;
        let part = |count: usize| match (of, count) {
            (Type::Bits(bits), 1 | 2 | 4) if bits / count as u32 >= 8 => Ok(Type::Bits(bits / count as u32)),
            _ => Err(format!("this type does not split into {count} parts")),
        };
        match self.operands.as_slice() {
            [Operand::Vector(parts), _] => {
                let (count, part) = (parts.len(), part(parts.len())?);
                let (outputs, input) = (self.output_vector(count, part)?, self.input(of)?);
                let unpack = |(output, index): (Slot, u32)| {
                    let shift = index * part.bits();
                    compute(output, part.mask(), [input], move |[whole]| whole >> shift)
                };
                Ok(Op::ComputeMany(outputs.into_iter().zip(0..).map(unpack).collect()))
            }
            [_, Operand::Vector(parts)] => {
                let (count, part) = (parts.len(), part(parts.len())?);
                let (output, parts) = (self.output(of)?, self.input_vector(count, part, false)?);
                let inputs = std::array::from_fn(|index| parts.get(index).copied().unwrap_or(ZERO));
                let shifts = [1, 2, 3].map(|index| (index * part.bits()).min(63));
                let pack = move |[a, b, c, d]: [u64; 4]| a | b << shifts[0] | c << shifts[1] | d << shifts[2];
                Ok(Op::Compute(compute(output, of.mask(), inputs, pack)))
            }
            _ => self.add_to_value_or_address(of, 0),
        }
    }

    pub(super) fn convert_address(&mut self) -> Decoded<Op> {
        let of = self.take_type("u64")?;
        let window = match self.take_space()? {
            Space::Global => 0,
            Space::Shared => SHARED_WINDOW,
            Space::Local => LOCAL_WINDOW,
            Space::Parameter => self.since((7, 7), 70).map(|()| PARAMETER_WINDOW)?,
            Space::Generic => return Err("needs a state space".into()),
        };
        let shift = if self.take("to") { window.wrapping_neg() } else { window };
        self.add_to_value_or_address(of, shift)
    }

    /// Decodes `d, a`, where `a` may also be a variable, which stands for its address.
    fn add_to_value_or_address(&mut self, of: Type, addend: u64) -> Decoded<Op> {
        let (output, operand) = (self.output(of)?, self.operand()?);
        let (named, offset) = match operand {
            Operand::Name(name) => (Some(self.builder.resolve(name)?), 0),
            Operand::Offset(name, offset) => (Some(self.builder.resolve(name)?), offset),
            _ => (None, 0),
        };
        let input = match named {
            Some(Named::Variable(slot, space)) if of.bits() == 64 || of.bits() == 32 && space != Space::Global => slot,
            _ => self.input_of(operand, of, false)?,
        };
        let addend = addend.wrapping_add(offset);
        Ok(Op::Compute(compute(output, of.mask(), [input], move |[a]| a.wrapping_add(addend))))
    }
}
