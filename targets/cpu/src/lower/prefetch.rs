//! Asks for what a tensor's load will read next a line at a time, while the present row is worked on.
//!
//! A processor's own prefetcher follows a run of addresses. It cannot guess the jump to the next row of a narrow tile,
//! and it idles while a loop reads a row for the second time.

use tilekiln_ir::{Access, Affine, AxisKind, Coord, Size, TensorId};

use super::Lowering;
use super::nest::Point;
use crate::plan::{capacity, thin};
use crate::vector::{Address, Binary, Level, Stmt};

/// The bytes of a line of the cache.
pub const LINE: u32 = 64;
/// The least that is asked for ahead, in bytes.
const LEAD: u32 = 4096;
/// The same for each of several runs.
const SHORT_LEAD: u32 = 1024;

impl Lowering<'_> {
    /// Several parts of a loop's body may read one line, which is asked for once.
    fn ask(&mut self, address: Address, level: Level) {
        if self.prefetched.insert(address) {
            self.b.push(Stmt::Prefetch(address, if self.b.rung.leads { level } else { Level::Second }));
        }
    }

    /// Prefetches for a main loop's vector of records, which lie end to end.
    pub(super) fn prefetch_records(&mut self, tensor: TensorId, index: &[Coord], point: &Point) {
        let data = &self.kernel.interface.tensors[tensor];
        let streams = self.b.rung.wide && data.access != Access::Temp && point.lanes.is_some_and(|l| l.left.is_none());
        let (Some(&Size::Const(record @ 1..=64)), [outer @ .., _], true) = (data.shape.last(), index, streams) else {
            return;
        };
        let first = self.locate(tensor, outer, point, None).address;
        for line in (0..record as u32 * self.b.rung.lanes).step_by(LINE as usize) {
            self.ask(Address { offset: first.offset.wrapping_add_unsigned(LEAD + line), ..first }, Level::First);
        }
    }

    /// Prefetches for the vector at `address`, if that starts a line of a main loop.
    pub(super) fn prefetch(&mut self, tensor: TensorId, index: &[Coord], point: &Point, address: Address) {
        let Some(lanes) = point.lanes.filter(|lanes| self.b.rung.wide && lanes.left.is_none()) else { return };
        let bytes = self.kernel.interface.tensors[tensor].dtype.bytes();
        if point.places.get(&lanes.axis).is_none_or(|place| !(place.plus * bytes).is_multiple_of(LINE)) {
            return;
        }
        let row = capacity(self.kernel, lanes.axis).saturating_mul(bytes);
        let (whole, apart) = (self.kernel.axes[lanes.axis].kind == AxisKind::Whole, self.rows_apart.is_some());
        // A long span of a sequential loop is followed by more of the same row.
        let ends_row = whole || apart || self.grid.axes.contains(&lanes.axis);
        match *index {
            _ if self.is_in_runs() => {}
            _ if !self.b.rung.leads && row >= LEAD && (index.len() == 1 || self.in_dot) => {}
            [_] if row > LEAD => {
                self.ask(Address { offset: address.offset.wrapping_add_unsigned(LEAD), ..address }, Level::First);
            }
            [.., rows, _] if (ends_row || row < LEAD) && !Affine::of(self.kernel, rows).axes.is_empty() => {
                // A thin dot goes down the columns of a short span, so what comes next is the same place in the next one.
                let spans = self.kernel.index_shape(&[rows]).into_iter().map(|axis| capacity(self.kernel, axis));
                let span = spans.filter(|&span| self.in_dot && span <= thin::LINK).max().unwrap_or(0);
                let lead = if apart { SHORT_LEAD } else { LEAD }.div_ceil(row);
                // Two things would push lines in use out of the first cache: a whole span of rows ahead, and the rows of a
                // narrow tile, which share a few of its sets if they lie a page apart.
                let fits = if span > lead { !whole && row >= LEAD } else { whole || apart || row >= LEAD };
                // Runs of words need so little work that their own loads are far enough ahead. Asking for them too
                // would gain a twentieth from memory, and lose a third from the second cache.
                if apart && fits && bytes == 4 {
                    return;
                }
                let stride = self.stride(tensor, index.len() - 2);
                let jump = self.b.with(Binary::Mul, stride, lead.max(span) * bytes);
                let base = self.b.binary(Binary::Add, address.base, jump);
                self.ask(Address { base, ..address }, if fits { Level::First } else { Level::Second });
            }
            _ => {}
        }
    }
}
