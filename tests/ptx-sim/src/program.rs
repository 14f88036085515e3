//! A kernel as the executor wants it: every name resolved, every operand a slot of the register file.
//!
//! Constants and special registers have slots too, filled before a warp starts, so no instruction looks at what kind
//! of operand it has. A slot holds one value for each lane, zero-extended from its register's width.

use std::ops::Range;

use crate::types::Type;

/// One value for each thread of a warp.
pub type Lanes = [u64; 32];
/// An index into the register file.
pub type Slot = u32;

/// The slot that holds zero, and stands for operands that an instruction lacks.
pub const ZERO: Slot = 0;
/// The slot that takes results which nothing reads.
pub const SINK: Slot = 1;
/// The address of a block's first shared byte. It is not zero, since a GPU does not promise that either.
pub const SHARED_START: u64 = 1024;
/// Where shared memory lies among generic addresses. Each window is 2^32 bytes long.
pub const SHARED_WINDOW: u64 = 1 << 32;
/// Where a thread's local memory lies among generic addresses.
pub const LOCAL_WINDOW: u64 = 2 << 32;
/// Where the kernel's parameters lie among generic addresses.
pub const PARAMETER_WINDOW: u64 = 3 << 32;

/// What the kernels of a module share.
pub struct Source {
    pub text: String,
    /// The initial bytes of each `.global` and `.const` variable.
    pub globals: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct Program {
    pub name: String,
    /// Each parameter's place in the parameter space.
    pub parameters: Vec<Range<usize>>,
    /// Ends with an unguarded [`Op::Exit`].
    pub instructions: Vec<Instruction>,
    /// Each slot's name, for messages.
    pub slots: Vec<String>,
    pub presets: Vec<(Slot, Preset)>,
    pub shared_bytes: usize,
    /// The offset of dynamic shared memory from the first shared byte.
    pub dynamic_offset: usize,
    pub local_bytes: usize,
    pub max_threads: u32,
    pub required_block: Option<[u32; 3]>,
    /// By `.maxnreg` and `.minnctapersm`.
    pub max_registers: Option<u32>,
    pub min_blocks: Option<u32>,
    /// The registers that a thread starts with, if the kernel has a `setmaxnreg`, and otherwise zero.
    pub launch_registers: u32,
    /// Whether anything but barriers for a whole block or warp orders its accesses.
    pub partial_order: bool,
}

/// A value that a slot has from the start. Those with a number name an axis, or a variable of [`Source::globals`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    Global(usize),
    DynamicShared,
    DynamicSharedSize,
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
    Warp,
    /// The mask of the lanes below, at and above the thread's own, for each that is true.
    LaneMask([bool; 3]),
}

pub struct Instruction {
    pub line: u32,
    pub guard: Option<Condition>,
    pub op: Op,
}

/// A predicate operand.
#[derive(Clone, Copy)]
pub struct Condition {
    pub slot: Slot,
    pub negated: bool,
}

pub enum Op {
    Compute(Compute),
    /// Several results, all computed before any is written.
    ComputeMany(Vec<Compute>),
    /// Unlike a computation, it reads only the operand that it picks.
    Select {
        output: Slot,
        condition: Slot,
        choices: [Slot; 2],
    },
    Load {
        address: Address,
        element: Type,
        outputs: Vec<(Slot, u64)>,
        order: Order,
    },
    Store {
        address: Address,
        element: Type,
        inputs: Vec<Slot>,
        order: Order,
    },
    Atomic {
        address: Address,
        element: Type,
        output: Slot,
        inputs: [Slot; 2],
        update: Update,
    },
    CopyAsync {
        to: Address,
        from: Address,
        size: usize,
        source_size: SourceSize,
    },
    CommitCopies,
    /// Finishes all of a thread's committed groups but the latest `keep`, after committing if `commit`.
    WaitCopies {
        keep: u32,
        commit: bool,
    },
    Branch(u32),
    Barrier(Barrier),
    Mbarrier(Address, Mbarrier),
    Bulk(Bulk),
    /// Whether it is for shared memory, and for global.
    ProxyFence([bool; 2]),
    Warpgroup(Warpgroup),
    /// An instruction for which the lanes named by `members` must have come together.
    Collective {
        members: Slot,
        op: Collective,
    },
    /// An instruction that all 32 lanes must execute together.
    Matrix(Matrix),
    ActiveMask(Slot),
    /// Hints and fences, which change no value here.
    Nothing,
    Trap,
    Exit,
}

/// A function of each lane's own operands. It is evaluated for idle lanes too, so it must be total.
pub type Function = Box<dyn Fn([&Lanes; 4], &mut Lanes) + Send + Sync>;
/// The new value of an atomic, from the old one, the operands, and whether the memory is global.
pub type Update = Box<dyn Fn(u64, [u64; 2], bool) -> u64 + Send + Sync>;

pub struct Compute {
    pub output: Slot,
    pub inputs: [Slot; 4],
    pub function: Function,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Parameter,
}

#[derive(Clone, Copy)]
pub struct Address {
    pub space: Space,
    pub base: Slot,
    pub offset: u64,
    /// The bits of the sum that count: a 32-bit base wraps.
    pub mask: u64,
}

/// How an access may overlap with those of other threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Weak,
    /// Atomic, volatile or with a scope. Two strong accesses never race.
    Strong,
    /// Through the cache that writes do not update.
    NonCoherent,
}

/// How many bytes an asynchronous copy reads; it fills the rest with zeros.
#[derive(Clone, Copy)]
pub enum SourceSize {
    Bytes(Slot),
    NoneIf(Condition),
}

#[derive(Clone, Copy)]
pub struct Barrier {
    pub number: Slot,
    /// Without it, the whole block takes part.
    pub threads: Option<Slot>,
    /// False if the warp only arrives.
    pub waits: bool,
    /// Whether a whole block must meet at this one instruction.
    pub aligned: bool,
    pub vote: Option<BarrierVote>,
}

#[derive(Clone, Copy)]
pub struct BarrierVote {
    pub output: Slot,
    pub condition: Condition,
    /// The result, from the number of true votes and the number of threads.
    pub tally: fn(u64, u64) -> u64,
}

pub enum Collective {
    Synchronize,
    Elect {
        leader: Slot,
        elected: Slot,
    },
    Shuffle {
        mode: Shuffle,
        output: Slot,
        in_range: Slot,
        value: Slot,
        lane: Slot,
        bounds: Slot,
    },
    /// `tally` takes the true lanes and the voting lanes.
    Vote {
        output: Slot,
        condition: Condition,
        tally: fn(u32, u32) -> u32,
    },
    Reduce {
        output: Slot,
        value: Slot,
        combine: fn(u32, u32) -> u32,
    },
}

#[derive(Clone, Copy)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

pub enum Matrix {
    Load { address: Address, outputs: Vec<Slot>, transpose: bool },
    Store { address: Address, inputs: Vec<Slot>, transpose: bool },
    Transpose { output: Slot, input: Slot },
    Multiply(Box<Multiply>),
}

/// `d = a * b + c`, where `a` has `rows` rows and `b` has 8 columns.
pub struct Multiply {
    pub rows: usize,
    pub depth: usize,
    /// The elements of `a` and `b`. Here f32 means tf32.
    pub elements: [Type; 2],
    /// The type of each register of `c` and `d`.
    pub accumulator: Type,
    pub saturate: bool,
    pub a: Vec<Slot>,
    pub b: Vec<Slot>,
    pub c: Vec<Slot>,
    pub d: Vec<Slot>,
}

#[derive(Clone, Copy)]
pub enum Mbarrier {
    Init { count: Slot },
    Invalidate,
    Expect { bytes: Slot },
    Arrive { state: Slot, count: Slot, bytes: Option<Slot> },
    Wait { output: Slot, phase: Awaited },
}

/// How a wait names its phase.
#[derive(Clone, Copy)]
pub enum Awaited {
    Parity(Slot),
    /// By what an arrival gave, which here is the phase's number.
    State(Slot),
}

pub enum Bulk {
    Copy(Box<TensorCopy>),
    Commit,
    Wait { keep: usize, only_reads: bool },
}

/// A TMA load if it has an mbarrier, and otherwise a store.
pub struct TensorCopy {
    pub shared: Address,
    pub map: Address,
    /// The coordinates of the box's first element.
    pub corner: Vec<Slot>,
    pub mbarrier: Option<Address>,
}

pub enum Warpgroup {
    Multiply(Box<Product>),
    Fence,
    Commit,
    Wait { keep: usize },
    SetRegisters { more: bool, count: u32 },
}

/// A wgmma: `d = a * b + d`, where `a` has 64 rows of 32 bytes, and `b` has two columns for each register of `d`.
pub struct Product {
    /// The elements of `a` and `b`. Here f32 means tf32.
    pub elements: [Type; 2],
    pub accumulator: Type,
    pub saturate: bool,
    pub negate: bool,
    /// Whether `a` and `b` are MN-major: the contracted index is not the contiguous one.
    pub transposed: [bool; 2],
    pub accumulate: Condition,
    pub a: Factor,
    /// A descriptor.
    pub b: Slot,
    pub d: Vec<Slot>,
}

pub enum Factor {
    Registers(Vec<Slot>),
    Descriptor(Slot),
}
