//! What can go wrong: in the text, in a host's access to memory, and in a launch.

use std::fmt;

/// PTX that is malformed, too new for its own header, or outside what the simulator knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// The line, from 1.
    pub line: u32,
    /// What is wrong there.
    pub message: String,
}

/// A host's allocation or access that the device cannot serve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryError(pub(crate) String);

/// The rule that a launch broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// The arguments or the block do not fit the kernel; nothing ran.
    InvalidLaunch,
    /// An access outside every live allocation, or outside the block's shared or the thread's local memory.
    OutOfBounds,
    /// An address that is not a multiple of the access's size.
    Misaligned,
    /// A read of a register that the thread has not written.
    UninitializedRegister,
    /// A read of memory that nothing has written.
    UninitializedMemory,
    /// A barrier or a warp-wide instruction that only some of its threads reach.
    Divergence,
    /// Two unordered accesses to shared memory, of which one writes.
    SharedRace,
    /// Two unordered accesses to global memory, of which one writes.
    GlobalRace,
    /// An access to the destination of an asynchronous copy before the wait for that copy.
    UnfinishedCopy,
    /// An access to a wgmma's accumulator, or to a register of its `a`, before the wait for that wgmma.
    UnfinishedWgmma,
    /// A wgmma on a register that was accessed since the last `wgmma.fence`.
    MissingWgmmaFence,
    /// A read of a TMA load's bytes by a thread that has not seen its phase complete, or a load that no thread awaits.
    UnobservedLoad,
    /// A write to shared memory that an earlier access may still be using, where either is by TMA or wgmma.
    EarlyReuse,
    /// An access by TMA or wgmma that follows an ordinary one with no `fence.proxy.async` between them.
    MissingProxyFence,
    /// An mbarrier's phase that expects fewer bytes than its loads bring, and so may complete early.
    TooFewBytesExpected,
    /// An mbarrier's phase that expects more bytes than its loads bring, and so never completes.
    TooManyBytesExpected,
    /// An mbarrier that is not initialised or is overwritten, or whose phases can overtake one another.
    MbarrierMisuse,
    /// A block that ends while a TMA store may still be reading its shared memory.
    UnfinishedStore,
    /// A block whose remaining warps all wait.
    Deadlock,
    /// An operand's value for which PTX leaves the instruction's behaviour undefined.
    InvalidOperand,
    /// A block that used up [`Launch::step_limit`](crate::Launch::step_limit).
    Runaway,
    /// A `trap` instruction.
    Trap,
}

/// Where a thread was when it faulted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The line of the PTX text, from 1.
    pub line: u32,
    /// That line's text.
    pub text: String,
    /// The thread's `%ctaid`.
    pub block: [u32; 3],
    /// The thread's `%tid`.
    pub thread: [u32; 3],
}

/// The first broken rule of a launch, which ends it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Which rule.
    pub kind: FaultKind,
    /// The kernel's name.
    pub kernel: String,
    /// The particulars: the address, the register, the other party to a race.
    pub detail: String,
    /// Absent only when nothing ran.
    pub site: Option<Box<Site>>,
}

impl fmt::Display for ParseError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}: {}", self.line, self.message)
    }
}

impl fmt::Display for MemoryError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::InvalidLaunch => "invalid launch",
            Self::OutOfBounds => "out-of-bounds access",
            Self::Misaligned => "misaligned access",
            Self::UninitializedRegister => "uninitialised register",
            Self::UninitializedMemory => "uninitialised memory",
            Self::Divergence => "divergent synchronisation",
            Self::SharedRace => "race in shared memory",
            Self::GlobalRace => "race in global memory",
            Self::UnfinishedCopy => "unfinished asynchronous copy",
            Self::UnfinishedWgmma => "unfinished wgmma",
            Self::MissingWgmmaFence => "missing wgmma.fence",
            Self::UnobservedLoad => "TMA load not waited for",
            Self::EarlyReuse => "buffer reused too early",
            Self::MissingProxyFence => "missing proxy fence",
            Self::TooFewBytesExpected => "too few bytes expected",
            Self::TooManyBytesExpected => "too many bytes expected",
            Self::MbarrierMisuse => "misused mbarrier",
            Self::UnfinishedStore => "unfinished TMA store",
            Self::Deadlock => "deadlock",
            Self::InvalidOperand => "invalid operand",
            Self::Runaway => "runaway loop",
            Self::Trap => "trap",
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} in `{}`: {}", self.kind, self.kernel, self.detail)?;
        match self.site.as_deref() {
            Some(Site { line, text, block, thread }) => {
                write!(out, "\n  thread {thread:?} of block {block:?}, at line {line}: {text}")
            }
            None => Ok(()),
        }
    }
}

impl std::error::Error for ParseError {}
impl std::error::Error for MemoryError {}
impl std::error::Error for Fault {}
