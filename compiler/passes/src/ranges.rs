//! What is provable about the ranges of axes.

use tilekiln_ir::{Axis, Kernel};

/// The most positions that `axis` can have, if that is bounded at build time.
pub fn length_bound(kernel: &Kernel, axis: Axis) -> Option<u64> {
    kernel.axes[axis].range.static_length()
}
