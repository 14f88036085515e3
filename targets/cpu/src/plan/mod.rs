//! What is decided about a grid before any code is made: where the lanes go, what is stored, and where.

mod bounds;
mod buffers;
mod bytes;
mod cost;
mod order;
mod reuse;
mod storage;
mod table;
mod tasks;
pub mod thin;

use std::collections::BTreeMap;

pub use bounds::{in_range, may_wrap};
pub use buffers::{Buffer, Packing, STAGE, longest_step};
pub use bytes::{ByteDot, Form, WINDOW, factors as byte_factors, has_whole_windows, word_operands};
pub use cost::cycles;
pub use order::Order;
pub use storage::Storage;
pub use table::{CpuTable, SHORT_ROW};
pub use tasks::{cuts, work};
use tilekiln_ir::{Axes, Axis, AxisKind, Grid, Kernel, Value};

use crate::rung::Rung;

/// The decisions for one scheduled grid.
pub struct Plan {
    pub order: Order,
    pub storage: Storage,
    pub buffers: BTreeMap<Value, Buffer>,
    /// For each dot that takes words.
    pub packings: BTreeMap<Value, Packing>,
    /// The bytes of scratch in all.
    pub scratch: u64,
}

impl Plan {
    pub fn new(kernel: &Kernel, grid: &Grid, rung: Rung) -> Plan {
        let order = Order::choose(kernel, grid, rung);
        let storage = Storage::decide(kernel, grid, &order, rung);
        let (buffers, packings, scratch) = buffers::place(kernel, grid, &order, &storage, rung);
        Plan { order, storage, buffers, packings, scratch }
    }
}

/// The lanes that the schedule gave an axis.
pub fn capacity(kernel: &Kernel, axis: Axis) -> u32 {
    kernel.axes[axis].capacity.unwrap_or(1)
}

/// The axes that need a loop: all but those that always have exactly one lane.
pub fn spread(kernel: &Kernel, axes: &Axes) -> Axes {
    let single = |axis: Axis| {
        let data = &kernel.axes[axis];
        data.capacity == Some(1) && (data.kind != AxisKind::Whole || data.range.static_length() == Some(1))
    };
    axes.iter().copied().filter(|&axis| !single(axis)).collect()
}
