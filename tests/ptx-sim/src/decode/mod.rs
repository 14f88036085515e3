//! Turns each instruction's text into an [`Op`], once, when the module is parsed.
//!
//! A family's decoder takes the modifiers and operands that it understands. Whatever is left over is an error, so a
//! modifier can never be ignored by accident. To add an instruction, name it in `Decoder::decode`.

mod bits;
mod builder;
mod compare;
mod control;
mod convert;
mod float;
mod hopper;
mod integer;
mod matrix;
mod memory;
mod moves;
mod operands;

pub use builder::{Builder, Storage, Variable};

use crate::numeric::{NEAREST, Round};
use crate::program::{Compute, Instruction, Op, Slot, ZERO};
use crate::syntax::Operand;
use crate::types::Type;

/// The error is a message, to which the parser adds the line.
type Decoded<T> = Result<T, String>;

pub struct Statement<'a> {
    pub line: u32,
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

impl<'a> Builder<'a> {
    pub fn instruction(&mut self, Statement { line, guard, opcode, operands }: Statement<'a>) -> Decoded<()> {
        let mut modifiers: Vec<_> = opcode.split('.').collect();
        let name = modifiers.remove(0);
        let mut decoder = Decoder { builder: self, name, modifiers, operands: operands.into_iter() };
        let guard = guard.map(|guard| decoder.condition_of(guard)).transpose()?;
        let op = decoder.decode().map_err(|message| format!("`{opcode}`: {message}"))?;
        self.program.instructions.push(Instruction { line, guard, op });
        Ok(())
    }
}

struct Decoder<'a, 'b> {
    builder: &'b mut Builder<'a>,
    name: &'a str,
    modifiers: Vec<&'a str>,
    operands: std::vec::IntoIter<Operand<'a>>,
}

const ROUNDINGS: [(&str, Round); 4] =
    [("rn", NEAREST), ("rz", Round::TowardZero), ("rm", Round::TowardNegative), ("rp", Round::TowardPositive)];

impl<'a> Decoder<'a, '_> {
    fn decode(&mut self) -> Decoded<Op> {
        let last = self.modifiers.last().and_then(|last| Type::named(last));
        let on_floats = matches!(last, Some(Type::Float(_) | Type::Pair(_)));
        let op = match self.name {
            "add" | "sub" | "mul" | "mad" | "fma" | "div" if on_floats => self.float_arithmetic(),
            "min" | "max" if on_floats => self.float_extreme(),
            "abs" | "neg" if on_floats => self.float_sign(),
            "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2" | "sin" | "cos" | "tanh" => self.float_function(),
            "copysign" => self.copy_sign(),
            "add" | "sub" | "addc" | "subc" => self.add(),
            "mul" | "mad" => self.multiply(),
            "div" | "rem" | "min" | "max" | "abs" | "neg" => self.integer_arithmetic(),
            "dp4a" | "dp2a" => self.dot_product(),
            "and" | "or" | "xor" | "not" | "cnot" => self.logic(),
            "lop3" => self.lookup_logic(),
            "shl" | "shr" => self.shift(),
            "shf" => self.funnel_shift(),
            "popc" | "clz" | "brev" | "bfind" => self.count_bits(),
            "bfe" | "bfi" => self.bit_field(),
            "prmt" => self.permute(),
            "setp" | "set" => self.compare(),
            "testp" => self.classify(),
            "selp" => self.select(),
            "mov" => self.copy(),
            "cvta" => self.convert_address(),
            "cvt" => self.convert(),
            "ld" => self.load(),
            "st" => self.store(),
            "atom" | "red" => self.atomic(),
            "cp" => self.copy_async(),
            "prefetch" | "membar" | "fence" | "nanosleep" => self.hint(),
            "bra" | "ret" | "exit" | "trap" => self.jump(),
            "bar" | "barrier" => self.barrier(),
            "shfl" => self.shuffle(),
            "vote" => self.vote(),
            "redux" => self.reduce(),
            "activemask" => self.active_mask(),
            "ldmatrix" | "stmatrix" | "movmatrix" => self.move_matrix(),
            "mma" => self.multiply_matrices(),
            "elect" => self.elect(),
            "mbarrier" => self.mbarrier(),
            "wgmma" | "setmaxnreg" => self.warpgroup(),
            _ => Err("unknown instruction".into()),
        };
        let op = op?;
        if let Some(modifier) = self.modifiers.first() {
            return Err(format!("`.{modifier}` is unknown or not allowed here"));
        }
        if self.has_operand() { Err("too many operands".into()) } else { Ok(op) }
    }

    /// Takes a modifier if it is there.
    fn take(&mut self, modifier: &str) -> bool {
        let position = self.modifiers.iter().position(|&found| found == modifier);
        position.map(|position| self.modifiers.remove(position)).is_some()
    }

    /// Takes one of several modifiers, and gives what the table has for it.
    fn take_from<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(modifier, _)| self.take(modifier)).map(|&(_, value)| value)
    }

    /// Takes one of the modifiers in a list with spaces between.
    fn take_any(&mut self, list: &'static str) -> Option<&'static str> {
        list.split(' ').find(|modifier| self.take(modifier))
    }

    fn require(&mut self, list: &'static str) -> Decoded<&'static str> {
        self.take_any(list).ok_or_else(|| format!("needs `.{}`", list.replace(' ', "` or `.")))
    }

    /// Takes the last modifier, which must be one of the listed types.
    fn take_type(&mut self, list: &str) -> Decoded<Type> {
        let last = self.modifiers.pop().filter(|last| list.split(' ').any(|allowed| allowed == *last));
        last.and_then(Type::named).ok_or_else(|| format!("the type must be one of: {list}"))
    }

    /// Checks that the module's header allows something that came with this version and capability.
    fn since(&self, version: (u32, u32), capability: u32) -> Decoded<()> {
        let header = self.builder.header;
        if header.target.capability < capability {
            return Err(format!("needs .target sm_{capability}, but the module has sm_{}", header.target.capability));
        }
        if header.version < version {
            let ((major, minor), (has_major, has_minor)) = (version, header.version);
            return Err(format!("needs .version {major}.{minor}, but the module has {has_major}.{has_minor}"));
        }
        Ok(())
    }

    /// Decodes the operands of an instruction that maps values of `inputs` to one of `output`, lane by lane.
    fn lanewise<const N: usize>(
        &mut self,
        output: Type,
        inputs: [Type; N],
        function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Decoded<Op> {
        let slot = self.output(output)?;
        Ok(Op::Compute(compute(slot, output.mask(), self.inputs(inputs)?, function)))
    }
}

/// Compiles `function` into a loop over a warp, which keeps the bits of each result that are in `mask`.
fn compute<const N: usize>(
    output: Slot,
    mask: u64,
    inputs: [Slot; N],
    function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Compute {
    Compute {
        output,
        inputs: std::array::from_fn(|index| inputs.get(index).copied().unwrap_or(ZERO)),
        function: Box::new(move |inputs, results| {
            for (lane, result) in results.iter_mut().enumerate() {
                let mut operands = [0; N];
                operands.iter_mut().zip(inputs).for_each(|(operand, input)| *operand = input[lane]);
                *result = function(operands) & mask;
            }
        }),
    }
}
