//! The statements of sm_90a, whose work goes on after them: wgmma, the tensor memory accelerator, and their signals.
//!
//! Addresses here are whole addresses in shared memory, from [`Op::Shared`](super::Op::Shared). A *signal* is an
//! mbarrier: its phase flips once enough threads have arrived and all the bytes that it expects have landed.

use tilekiln_ir::DType;

use super::Reg;

/// One statement.
#[derive(Clone, Debug)]
pub enum Async {
    /// Starts a group of products. Their sums may not be touched before an [`Async::Drain`] has covered the group.
    Multiply(Box<Products>),
    /// Waits until at most this many groups of products are unfinished.
    Drain(u32),
    /// Orders the thread's own accesses to shared memory before those of wgmma and the accelerator.
    Fence,
    Init {
        signal: Reg,
        arrivals: u32,
    },
    /// Arrives, and adds to the bytes that the phase waits for.
    Expect {
        signal: Reg,
        bytes: u32,
    },
    Arrive {
        signal: Reg,
        when: Reg,
    },
    /// Waits until the latest phase of this parity is complete. A new signal counts as having completed an odd one.
    Await {
        signal: Reg,
        parity: Reg,
    },
    /// Starts to load the block whose corner is `at`, innermost dimension first.
    Fetch {
        map: Reg,
        at: Vec<Reg>,
        to: Reg,
        signal: Reg,
    },
    /// Starts to store blocks, each with its corner and its address, as one group.
    Send {
        map: Reg,
        blocks: Vec<(Vec<Reg>, Reg)>,
        when: Reg,
    },
    /// Waits until the thread's stores have read their blocks.
    Sent {
        when: Reg,
    },
    /// Gives true in one lane of each warp.
    Elect(Reg),
    /// Sets the registers of each thread in the warpgroup. To get `more` it waits for another to give them up.
    Registers {
        count: u32,
        more: bool,
    },
    /// A barrier for one warp.
    WarpBarrier,
    /// A barrier for the producers too.
    Meet,
}

/// Products of one shape.
#[derive(Clone, Debug)]
pub struct Products {
    pub dtype: DType,
    /// Whether the rows' and the columns' operands lie transposed.
    pub transposed: [bool; 2],
    pub list: Vec<Product>,
}

/// One wgmma.
#[derive(Clone, Debug)]
pub struct Product {
    /// Variables, which it adds to unless it is the `first`.
    pub sums: Vec<Reg>,
    pub first: bool,
    /// A descriptor, or four words.
    pub rows: Vec<Reg>,
    /// A descriptor.
    pub columns: Reg,
}

impl Async {
    /// The registers that the statement reads.
    pub fn operands(&self) -> Vec<Reg> {
        match self {
            Async::Multiply(products) => {
                products.list.iter().flat_map(|one| one.rows.iter().copied().chain([one.columns])).collect()
            }
            Async::Arrive { signal, when } => vec![*signal, *when],
            Async::Init { signal, .. } | Async::Expect { signal, .. } => vec![*signal],
            Async::Await { signal, parity } => vec![*signal, *parity],
            Async::Fetch { map, at, to, signal } => [&[*map, *to, *signal], &at[..]].concat(),
            Async::Send { map, blocks, when } => {
                blocks.iter().flat_map(|(at, from)| at.iter().chain([from])).chain([map, when]).copied().collect()
            }
            Async::Sent { when } => vec![*when],
            Async::Drain(_) | Async::Fence | Async::Elect(_) | Async::Registers { .. } => Vec::new(),
            Async::WarpBarrier | Async::Meet => Vec::new(),
        }
    }
}
