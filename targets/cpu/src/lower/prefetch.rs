//! Asks for a tensor's coming rows a line at a time, while the present row is worked on.
//!
//! A processor's own prefetcher follows a run of addresses. It cannot guess the jump to the next row of a narrow tile,
//! and it idles while a loop reads a row for the second time.

use tilekiln_ir::{Affine, AxisKind, Coord, TensorId};

use super::Lowering;
use super::nest::Point;
use crate::plan::capacity;
use crate::vector::{Address, Binary, Stmt};

const LINE: u32 = 64;
/// The least that is asked for ahead, in bytes.
const LEAD: u32 = 4096;

impl Lowering<'_> {
    /// Prefetches for the vector at `address`, if that starts a line of a main loop.
    pub(super) fn prefetch(&mut self, tensor: TensorId, index: &[Coord], point: &Point, address: Address) {
        let (Some(lanes), [.., rows, _]) = (point.lanes, index) else { return };
        let bytes = self.kernel.interface.tensors[tensor].dtype.bytes();
        let row = capacity(self.kernel, lanes.axis).saturating_mul(bytes);
        // A long span of a sequential loop is followed by more of the same row.
        let ends_row = self.kernel.axes[lanes.axis].kind == AxisKind::Whole || self.grid.axes.contains(&lanes.axis);
        let starts_line = point.places.get(&lanes.axis).is_some_and(|place| (place.plus * bytes).is_multiple_of(LINE));
        let regular = !Affine::of(self.kernel, *rows).axes.is_empty();
        if self.b.rung.wide && lanes.left.is_none() && starts_line && regular && (ends_row || row < LEAD) {
            let stride = self.stride(tensor, index.len() - 2);
            let jump = self.b.with(Binary::Mul, stride, LEAD.div_ceil(row) * bytes);
            let base = self.b.binary(Binary::Add, address.base, jump);
            self.b.push(Stmt::Prefetch(Address { base, ..address }));
        }
    }
}
