//! Which loops read several runs of addresses side by side.
//!
//! A processor's own prefetcher follows one run in each page, and only a few lines ahead. One run therefore leaves a part
//! of the memory's rate unused, and several in one page are not followed at all. So a fold cuts a long row into pages, and a
//! dot with few columns takes a block's rows from as many parts of its span.

use tilekiln_ir::{Access, Axis, Op, Value};
use tilekiln_passes::Roles;

use super::Lowering;
use crate::plan::capacity;

/// The bytes of a page.
const PAGE: u32 = 4096;
/// The fewest runs that are worth a loop of their own.
const FEWEST: u32 = 4;

/// A block of places that is cut into equal runs. Both numbers are powers of two.
#[derive(Clone, Copy)]
pub struct Runs {
    pub count: u32,
    pub length: u32,
}

impl Lowering<'_> {
    /// The bytes of an element of each load that evaluating `operands` streams: it reads a parameter along `lanes`, and
    /// no other loop uses it.
    fn streamed(&self, operands: &[Value], lanes: Axis) -> Vec<u32> {
        let bytes = |value: Value| {
            let Op::Load { tensor, index, .. } = &self.kernel.values[value].op else { return None };
            let data = &self.kernel.interface.tensors[*tensor];
            let once = self.plan.storage.readers.get(&value).is_some_and(|roots| roots.len() == 1);
            (once && data.access != Access::Temp && Roles::contiguous(self.kernel, index).contains(&lanes))
                .then(|| data.dtype.bytes())
        };
        self.computed(operands, false).into_iter().filter_map(bytes).collect()
    }

    /// Whether each row of a dot's factor should be a run of its own.
    pub(super) fn reads_runs(&self, factor: Value, lanes: Axis) -> bool {
        self.b.rung.runs > 1 && !self.streamed(&[factor], lanes).is_empty()
    }

    /// The runs for a fold of `operands` along `lanes`, if that is long and streams few loads. Each is a page of the
    /// narrowest load.
    pub(super) fn runs(&self, operands: &[Value], lanes: Axis) -> Option<Runs> {
        let loads = self.streamed(operands, lanes);
        let (length, streams) = (PAGE / loads.iter().min()?, loads.len() as u32);
        let count = 1 << (self.b.rung.runs / streams).min(capacity(self.kernel, lanes) / length).checked_ilog2()?;
        (count > 1 && count * streams >= FEWEST).then_some(Runs { count, length })
    }
}
