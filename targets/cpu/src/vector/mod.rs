//! The vector IR: structured loops over scalars and vectors of one width, close enough to a machine that both printers
//! are tables.
//!
//! A vector has the rung's number of 32-bit lanes. Narrower elements widen as they are loaded, and 64-bit ones are
//! always scalars. Nothing traps: the lowering guards each division and each address.

mod builder;
mod fold;
mod parts;
mod prune;

pub use builder::Builder;
use cranelift_entity::{PrimaryMap, entity_impl};
pub use parts::inputs;
use tilekiln_bundle::Feature;
use tilekiln_ir::{BinaryOp, CompareOp};

/// A register. Only one that [`Stmt::Assign`] names ever changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u32);
entity_impl!(Reg, "r");

/// The name of a [`Stmt::Block`].
pub type Label = u32;

/// What one lane holds. Integers have no sign; operations do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Bool,
    I32,
    I64,
    F32,
    F64,
}

impl Lane {
    pub fn is_float(self) -> bool {
        matches!(self, Lane::F32 | Lane::F64)
    }

    /// Its size in scratch, where a bool is an i32.
    pub fn bytes(self) -> u32 {
        if matches!(self, Lane::I64 | Lane::F64) { 8 } else { 4 }
    }

    /// The integer of the same size.
    pub fn as_int(self) -> Lane {
        if self.bytes() == 8 { Lane::I64 } else { Lane::I32 }
    }
}

/// The type of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub lane: Lane,
    pub vector: bool,
}

impl Type {
    pub fn scalar(lane: Lane) -> Type {
        Type { lane, vector: false }
    }

    /// The same shape with another kind of lane.
    pub fn with(self, lane: Lane) -> Type {
        Type { lane, ..self }
    }
}

/// One grid, with the signature of a `CpuEntry`.
#[derive(Debug)]
pub struct Function {
    pub symbol: String,
    /// The optional feature that its instructions may use.
    pub feature: Option<Feature>,
    pub regs: PrimaryMap<Reg, RegData>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Copy, Debug)]
pub struct RegData {
    pub ty: Type,
    /// The bits of each lane of a constant. No statement defines such a register.
    pub constant: Option<u64>,
}

/// `base + index + offset`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Reg,
    pub index: Option<Reg>,
    pub offset: i32,
}

/// How a lane lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// As it is in the register.
    Full,
    I8,
    U8,
    I16,
    U16,
    /// An f32 lane as an f16, on wide rungs.
    Half,
}

/// Which lanes of a vector reach memory, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    All,
    /// On wide rungs, for [`Memory::Full`]: only the lanes of this mask. The others load as zero.
    Masked(Reg),
    /// On wide rungs, for [`Memory::Full`]: an aligned store that bypasses the cache.
    Streaming,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// One of the function's four parameters, as an i64.
    Param(u8),
    Copy(Reg),
    Splat(Reg),
    /// 0, 1, 2 and so on.
    Iota,
    /// The first lane.
    First(Reg),
    Unary(Unary, Reg),
    Binary(Binary, Reg, Reg),
    /// Of floats or signed integers.
    Compare(CompareOp, Reg, Reg),
    Select(Reg, Reg, Reg),
    /// Rounded once, even where that takes a library call.
    MulAdd(Reg, Reg, Reg),
    /// Adds the products of the narrow integers in each lane of two vectors to that lane of a third.
    Products(Products, Reg, Reg, Reg),
    Load(Memory, Address, Mode),
    /// A vector of i32s that is 16 bytes from each address.
    Pieces(Vec<Address>),
    /// On wide rungs: for each lane of `mask`, the 32 bits at `base` plus its place in each vector of u32s times that
    /// vector's i64 stride. The other lanes are zero.
    Gather {
        base: Reg,
        mask: Reg,
        places: Vec<(Reg, Reg)>,
    },
    /// A function of C's math library, on float scalars.
    Call(&'static str, Vec<Reg>),
}

/// What the lanes of [`Expr::Products`] hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Products {
    /// Two i16s each.
    Shorts,
    /// Four i8s each.
    Signed,
    /// Four u8s, and four i8s.
    Mixed,
    /// The same, where the sum of two neighbouring products fits an i16.
    SmallMixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    Nearest,
    Bitcast,
    /// Rust's `as`, with integers taken as signed.
    Convert,
    /// The same with integers taken as unsigned, on scalars.
    ConvertUnsigned,
    /// On wide rungs: from the bits of an f16 to an f32.
    FromHalf,
    /// On wide rungs: back again, to nearest even.
    ToHalf,
    /// Shifts each i16 of a vector right by 8.
    HighBytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// The upper half of a product of u32s.
    MulHigh,
    /// Of floats or signed integers.
    Div,
    /// Of integer scalars.
    DivUnsigned,
    /// `if a > b { a } else { b }`, on floats or signed integers.
    Max,
    /// `if a < b { a } else { b }`.
    Min,
    And,
    Or,
    Xor,
    /// The amount is below the width. On a Cranelift rung a vector's amount may be a scalar.
    Shl,
    Shr,
    ShrUnsigned,
    /// `a < b` on unsigned integer scalars.
    Below,
    /// Interleaves the lower halves of two vectors: `a0 b0 a1 b1` and so on.
    ZipLow,
    /// The same with the upper halves.
    ZipHigh,
    /// These two do the same within each group of four lanes.
    UnpackLow,
    UnpackHigh,
    /// These two wrap within each byte of a vector.
    AddBytes,
    SubBytes,
    /// `a * 2^floor(b)` on f32s, where the rung has it.
    Scale,
}

#[derive(Debug)]
pub enum Stmt {
    Let(Reg, Expr),
    Assign(Reg, Reg),
    Store(Memory, Address, Mode, Reg),
    /// Stores `new` if the integer there is still `old`, and defines `seen` as what was there.
    CompareExchange {
        address: Reg,
        old: Reg,
        new: Reg,
        seen: Reg,
    },
    /// Combines an integer scalar into memory with `add`, `and`, `or` or `xor`.
    Atomic(BinaryOp, Reg, Reg),
    Prefetch(Address, Level),
    /// Orders streaming stores before what follows.
    Fence,
    If(Reg, Vec<Stmt>, Vec<Stmt>),
    /// Runs with `index` from `start`, in steps, while it is below `end`. All are i64.
    Loop {
        index: Reg,
        start: Reg,
        end: Reg,
        step: i64,
        body: Vec<Stmt>,
    },
    Block(Label, Vec<Stmt>),
    /// Statements that a printer may compile as a function of their own, where that saves its compiler time.
    Part(Vec<Stmt>),
    /// Goes to the end of an enclosing block.
    Leave(Label),
    Return(u32),
}

impl Address {
    pub fn at(base: Reg) -> Address {
        Address { base, index: None, offset: 0 }
    }

    fn regs(self) -> impl Iterator<Item = Reg> {
        [self.base].into_iter().chain(self.index)
    }
}

impl Binary {
    pub fn is_shift(self) -> bool {
        matches!(self, Binary::Shl | Binary::Shr | Binary::ShrUnsigned)
    }
}

impl Stmt {
    /// The registers that the statement itself reads or assigns to.
    pub fn operands(&self) -> Vec<Reg> {
        match *self {
            Stmt::Let(_, ref expr) => expr.operands(),
            Stmt::Assign(a, b) | Stmt::Atomic(_, a, b) | Stmt::Loop { start: a, end: b, .. } => vec![a, b],
            Stmt::Store(memory, address, mode, value) => {
                [Expr::Load(memory, address, mode).operands(), vec![value]].concat()
            }
            Stmt::CompareExchange { address, old, new, .. } => vec![address, old, new],
            Stmt::Prefetch(address, _) => address.regs().collect(),
            Stmt::If(condition, ..) => vec![condition],
            Stmt::Block(..) | Stmt::Part(_) | Stmt::Fence | Stmt::Leave(_) | Stmt::Return(_) => Vec::new(),
        }
    }
}

impl Expr {
    pub fn operands(&self) -> Vec<Reg> {
        match *self {
            Expr::Param(_) | Expr::Iota => Vec::new(),
            Expr::Copy(a) | Expr::Splat(a) | Expr::First(a) | Expr::Unary(_, a) => vec![a],
            Expr::Binary(_, a, b) | Expr::Compare(_, a, b) => vec![a, b],
            Expr::Select(a, b, c) | Expr::MulAdd(a, b, c) | Expr::Products(_, a, b, c) => vec![a, b, c],
            Expr::Pieces(ref pieces) => pieces.iter().copied().flat_map(Address::regs).collect(),
            Expr::Load(_, address, mode) => {
                let mask = if let Mode::Masked(mask) = mode { Some(mask) } else { None };
                address.regs().chain(mask).collect()
            }
            Expr::Gather { base, mask, ref places } => {
                [base, mask].into_iter().chain(places.iter().flat_map(|&(place, stride)| [place, stride])).collect()
            }
            Expr::Call(_, ref args) => args.clone(),
        }
    }
}

/// The cache that a prefetch fills, numbered as x86's hints are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    First,
    Second,
}
