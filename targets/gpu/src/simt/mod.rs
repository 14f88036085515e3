//! The SIMT IR: what one thread does, as structured statements over scalar registers.
//!
//! A register is a bool or an untyped word of 32 or 64 bits, and each operation says how it reads its operands. A
//! register is defined once, but for a variable, which only [`Inst::Copy`] and wgmma touch. Control flow that holds a barrier,
//! a shuffle or a matrix instruction is the same for all threads of a workgroup, but for its producers, which have none.

mod allocate;
mod asynchronous;
mod barriers;
mod builder;
mod fold;
mod prune;

pub use asynchronous::{Async, Product, Products};
pub use builder::Builder;
use cranelift_entity::{PrimaryMap, entity_impl};
use tilekiln_bundle::Word;
use tilekiln_ir::{BinaryOp, CompareOp, DType, TensorId};

use crate::target::{MmaShape, Target};

/// A register, a variable or a constant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u32);
entity_impl!(Reg, "r");

/// A piece of shared memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Buffer(u32);
entity_impl!(Buffer, "b");

/// The size of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Bool,
    B32,
    B64,
}

/// How an operation reads a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
}

impl Type {
    /// The type in which elements of `dtype` are computed.
    pub fn of(dtype: DType) -> Type {
        match dtype {
            DType::F8E4M3 | DType::F8E5M2 => unreachable!("8-bit floats have become bytes"),
            DType::Bool => Type::Bool,
            DType::I8 | DType::I16 | DType::I32 => Type::I32,
            DType::U8 | DType::U16 | DType::U32 => Type::U32,
            DType::F16 | DType::BF16 | DType::F32 => Type::F32,
            DType::I64 => Type::I64,
            DType::U64 => Type::U64,
            DType::F64 => Type::F64,
        }
    }

    pub fn width(self) -> Width {
        match self {
            Type::Bool => Width::Bool,
            Type::U32 | Type::I32 | Type::F32 => Width::B32,
            Type::U64 | Type::I64 | Type::F64 => Width::B64,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Type::I32 | Type::I64)
    }
}

impl Width {
    pub fn unsigned(self) -> Type {
        [Type::Bool, Type::U32, Type::U64][self as usize]
    }

    pub fn signed(self) -> Type {
        [Type::Bool, Type::I32, Type::I64][self as usize]
    }

    pub fn mask(self) -> u64 {
        [1, u32::MAX as u64, u64::MAX][self as usize]
    }
}

/// An operation with no effect. None traps, so any may be hoisted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// One of the grid's arguments.
    Word(u32),
    /// The address of an argument that is a tensor map.
    Map(u32),
    /// The address of a buffer in shared memory.
    Shared(Buffer),
    /// The number of the thread's warp, in a form that ptxas knows to be the same in all lanes.
    Warp,
    /// The thread's number in its workgroup.
    Thread,
    /// How many threads with neighbouring numbers form a subgroup: a power of two, and 1 if shuffles are of no use.
    Lanes,
    /// The workgroup's number along x, y or z.
    Group(u8),
    /// How many workgroups there are along x, y or z.
    Groups(u8),
    /// A generic address as a global one.
    Global,
    Add,
    Sub,
    Mul,
    /// Of integers, unspecified where the quotient has no value.
    Div,
    /// The upper half of a product.
    MulHigh,
    /// The 64-bit product of 32-bit factors.
    MulWide,
    Fma,
    /// The products of the bytes of two words, each signed or not, added to a third.
    Dot4([bool; 2]),
    /// Of floats, unspecified for a NaN.
    Min,
    Max,
    /// The same, but NaN if either operand is.
    MinNan,
    MaxNan,
    And,
    Or,
    Xor,
    /// Shifts by a u32 that is less than the width.
    Shl,
    Shr,
    Neg,
    Abs,
    Compare(CompareOp),
    /// Whether either operand is NaN.
    Unordered,
    Select,
    /// To another type: to nearest for a float; toward zero and saturating for an integer, but unspecified for a NaN.
    Convert(Type),
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    Sqrt,
    /// The hardware's approximations.
    Rsqrt,
    Exp2,
    Reciprocal,
    /// The field that starts at the first bit and has the second's length, extended as the type says.
    Extract(u8, u8),
    /// The low bytes of two words side by side, under unspecified upper bytes.
    JoinBytes,
    /// The low halves of two words side by side.
    JoinHalves,
    /// Two words as 64 bits, the low one first.
    JoinWords,
    Low,
    High,
    /// The f16 in the low half of a word, as an f32.
    FromHalf,
    /// An f32 rounded to f16 or bf16, in the low half of a word.
    Round(DType),
    /// Two of those, in one word.
    RoundPair(DType),
}

/// Where a register's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    Const(u64),
    Pure(Op, Type, Operands),
    /// An instruction defines it.
    Result,
    Variable,
}

/// Up to three registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operands([Reg; 3], u8);

impl std::ops::Deref for Operands {
    type Target = [Reg];
    fn deref(&self) -> &[Reg] {
        &self.0[..self.1 as usize]
    }
}

/// What is known of a register.
#[derive(Clone, Copy, Debug)]
pub struct RegData {
    pub width: Width,
    pub def: Def,
    /// How deep its block is nested.
    depth: u32,
    /// Whether WGSL's analysis finds it the same in all threads of a workgroup.
    uniform: bool,
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The tensor or the status word that this argument addresses.
    Global(u32),
    Shared(Buffer),
}

/// The byte `address + offset`: of all memory for a global one on PTX, else of its binding or buffer.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub space: Space,
    pub address: Reg,
    pub offset: u32,
}

/// A statement's access to a tensor that its grid writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touch {
    pub tensor: TensorId,
    pub writes: bool,
    /// Accesses with the same owner reach each element from the same one thread.
    pub owner: Option<usize>,
}

/// A statement. Those with a `when` do nothing where it is false, and a load or copy then gives zeros.
#[derive(Clone, Debug)]
pub enum Inst {
    /// Computes a [`Def::Pure`].
    Let(Reg),
    Copy {
        to: Reg,
        from: Reg,
    },
    /// Loads whole words, or one or two bytes into a word of zeros.
    Load {
        to: Vec<Reg>,
        place: Place,
        bytes: u32,
        when: Reg,
    },
    /// Other threads may store to the same place if it is `contended`.
    Store {
        from: Vec<Reg>,
        place: Place,
        bytes: u32,
        when: Reg,
        contended: bool,
    },
    Atomic {
        op: BinaryOp,
        ty: Type,
        place: Place,
        value: Reg,
        when: Reg,
    },
    CompareSwap {
        old: Reg,
        swapped: Reg,
        place: Place,
        expected: Reg,
        value: Reg,
    },
    /// Reads a word of the lane whose number differs by `mask`. It is unspecified if that is in another subgroup.
    Shuffle {
        to: Reg,
        from: Reg,
        mask: u32,
    },
    /// Passes on a word that all threads agree on, so that WGSL's analysis knows it.
    Agree {
        to: Reg,
        from: Reg,
    },
    LoadMatrix {
        to: Vec<Reg>,
        place: Place,
        transposed: bool,
    },
    StoreMatrix {
        from: Vec<Reg>,
        place: Place,
    },
    Mma {
        shape: MmaShape,
        factors: [DType; 2],
        to: Vec<Reg>,
        from: [Vec<Reg>; 3],
    },
    /// Starts a copy in each `active` thread, into a part of a ring that is not read before the next [`Inst::Wait`].
    CopyAsync {
        to: Place,
        from: Place,
        bytes: u32,
        when: Reg,
        active: Reg,
    },
    /// Closes a group of copies.
    Commit,
    /// Waits until at most `pending` groups of copies into the rings are unfinished.
    Wait {
        pending: u32,
        rings: Vec<Buffer>,
    },
    Async(Async),
    /// Announces that an [`Inst::Async`] reads a buffer from here, or until here, and does nothing.
    Use(Buffer),
    /// Announces accesses to the hazard analysis, and does nothing.
    Touch(Touch),
    /// Orders shared memory, and tensors too if `global`.
    Barrier {
        global: bool,
    },
    If(Reg, [Vec<Inst>; 2]),
    Loop(Vec<Inst>),
    Break,
    Continue,
    Return,
}

impl Inst {
    /// The blocks directly inside the statement.
    pub fn blocks(&self) -> &[Vec<Inst>] {
        match self {
            Inst::If(_, arms) => arms,
            Inst::Loop(body) => std::slice::from_ref(body),
            _ => &[],
        }
    }

    fn blocks_mut(&mut self) -> &mut [Vec<Inst>] {
        match self {
            Inst::If(_, arms) => arms,
            Inst::Loop(body) => std::slice::from_mut(body),
            _ => &mut [],
        }
    }
}

/// Visits every statement in program order, each before those inside it.
pub fn walk<'a>(block: &'a [Inst], visit: &mut impl FnMut(&'a Inst)) {
    for inst in block {
        visit(inst);
        for inner in inst.blocks() {
            walk(inner, visit);
        }
    }
}

/// The place of a buffer in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub start: u32,
    pub size: u32,
    /// What it starts at a multiple of.
    pub alignment: u32,
    /// Whether it is live throughout, as the accelerator may reach it at any time.
    pub pinned: bool,
}

/// One grid.
#[derive(Debug, Default)]
pub struct Program {
    pub words: Vec<Word>,
    /// The threads that compute, and those after them that are there for the producer.
    pub threads: u32,
    pub producers: u32,
    /// The registers that each thread must start with, if warpgroups trade them.
    pub registers: Option<u32>,
    pub regs: PrimaryMap<Reg, RegData>,
    pub buffers: PrimaryMap<Buffer, Extent>,
    /// The bytes of shared memory that the buffers take together.
    pub shared: u32,
    pub body: Vec<Inst>,
}

impl Program {
    /// Makes a program ready to print.
    pub fn finish(&mut self, target: &Target) {
        prune::prune(self);
        allocate::allocate(self, target);
        barriers::insert(self, target.warps);
    }

    pub fn constant(&self, reg: Reg) -> Option<u64> {
        match self.regs[reg].def {
            Def::Const(bits) => Some(bits),
            _ => None,
        }
    }
}
