//! A tile in registers, and its elements as the words of memory.
//!
//! An element has a register to itself. A narrow integer is extended as its type says, and f16 and bf16 with zeros.

use tilekiln_ir::{Const, DType};

use crate::layout::{Bit, Layout, renumber};
use crate::simt::{Builder, Op, Reg, Type, Width};

/// One thread's part of a tile.
#[derive(Clone, Debug)]
pub struct Tile {
    pub dtype: DType,
    pub layout: Layout,
    /// The bits that number the registers.
    pub bits: Vec<Bit>,
    pub regs: Vec<Reg>,
}

impl Tile {
    /// The registers, numbered by other bits. A bit that the tile lacks repeats them, and one left out is zero.
    pub fn arranged(&self, bits: &[Bit]) -> Vec<Reg> {
        if bits == self.bits {
            return self.regs.clone();
        }
        renumber(bits, &self.bits).into_iter().map(|number| self.regs[number as usize]).collect()
    }

    /// All of the tile's bits, in registers and in threads.
    pub fn all_bits(&self) -> Vec<Bit> {
        self.bits.iter().chain(self.layout.0.iter().flatten()).copied().collect()
    }

    /// The parts in which one of the register bits is clear, and set.
    pub fn halves(&self, bit: Bit) -> [Tile; 2] {
        let rest: Vec<Bit> = self.bits.iter().copied().filter(|&other| other != bit).collect();
        let regs = self.arranged(&[&rest[..], &[bit]].concat());
        let (low, high) = regs.split_at(regs.len() / 2);
        [low, high].map(|regs| Tile {
            dtype: self.dtype,
            layout: self.layout.clone(),
            bits: rest.clone(),
            regs: regs.to_vec(),
        })
    }
}

impl Builder {
    pub fn element(&mut self, constant: Const) -> Reg {
        let bits = if constant.dtype.is_signed() { constant.to_int() as u64 } else { constant.bits };
        self.constant(Type::of(constant.dtype).width(), bits)
    }

    /// The element of `dtype` in the low bits of `reg`.
    pub fn normalize(&mut self, reg: Reg, dtype: DType) -> Reg {
        if dtype.bytes() < 4 { self.field(reg, dtype, 0) } else { reg }
    }

    fn field(&mut self, word: Reg, dtype: DType, start: u32) -> Reg {
        let ty = if dtype.is_signed() { Type::I32 } else { Type::U32 };
        let field = self.op(Op::Extract(start as u8, dtype.bits() as u8), ty, &[word]);
        self.resize(field, false, Type::of(dtype).width())
    }

    /// Elements side by side, `bytes` apart. One narrow element alone is in the low bits of its word.
    pub fn pack(&mut self, elements: &[Reg], bytes: u32) -> Vec<Reg> {
        if bytes == 8 {
            return elements
                .iter()
                .flat_map(|&reg| [Op::Low, Op::High].map(|op| self.op(op, Type::U64, &[reg])))
                .collect();
        }
        let mut words: Vec<Reg> = elements.iter().map(|&reg| self.resize(reg, false, Width::B32)).collect();
        for (op, below) in [(Op::JoinBytes, 2), (Op::JoinHalves, 4)] {
            if bytes < below && words.len() > 1 {
                words = words.chunks(2).map(|pair| self.op(op, Type::U32, pair)).collect();
            }
        }
        words
    }

    /// The `count` elements of `dtype` in words that a load has filled.
    pub fn unpack(&mut self, words: &[Reg], dtype: DType, bytes: u32, count: u32) -> Vec<Reg> {
        let element = |at: u32| {
            let word = words[(at * bytes / 4) as usize];
            match bytes {
                8 => self.op(Op::JoinWords, Type::U32, &[word, words[at as usize * 2 + 1]]),
                _ if bytes == 4 || (count == 1 && !dtype.is_signed()) => {
                    self.resize(word, false, Type::of(dtype).width())
                }
                _ => self.field(word, dtype, at * bytes % 4 * 8),
            }
        };
        (0..count).map(element).collect()
    }
}
