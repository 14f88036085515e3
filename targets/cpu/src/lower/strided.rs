//! Loads of every second or fourth element of a row, as pooling and interleaved pairs make them.
//!
//! A main loop reads all the elements that its lanes pass over, and shuffles pick out theirs.

use tilekiln_ir::{Affine, Coord, DType, TensorId, Value};

use super::nest::{Lanes, Point};
use super::window::Run;
use super::{Lowering, lane_of};
use crate::vector::{Address, Mode, Reg};

impl Lowering<'_> {
    /// A vector of such a load. Near a row's ends it is [scattered](Lowering::load_scattered).
    pub(super) fn load_strided(
        &mut self,
        value: Value,
        tensor: TensorId,
        index: &[Coord],
        point: &Point,
        lanes: Lanes,
    ) -> Option<Reg> {
        let (dtype, (&last, outer)) = (self.kernel.values[value].dtype, index.split_last()?);
        let step = Affine::of(self.kernel, last).step(self.kernel, lanes.axis)?.as_const()?;
        let in_one_row = !self.kernel.index_shape(outer).contains(&lanes.axis);
        if !matches!(step, 2 | 4) || !in_one_row || lanes.left.is_some() || dtype.bytes() > 4 || dtype == DType::Bool {
            return None;
        }
        let (site, _) =
            self.locate_runs(tensor, index, point, Some(lanes), Run { length: step as u32, alive: false })?;
        let (first, bytes) = (self.b.pointer(site.address), (self.b.rung.lanes * dtype.bytes()) as i32);
        let picked = |this: &mut Self| {
            let addresses = (0..step as i32).map(|number| Address { offset: number * bytes, ..Address::at(first) });
            let vectors = addresses.map(|address| this.fetch(dtype, true, address, Mode::All, true)).collect();
            this.unzip(vectors)[0]
        };
        let scattered = |this: &mut Self| this.load_scattered(value, &mut point.clone(), lanes);
        Some(self.either(lane_of(dtype), site.valid, picked, scattered))
    }
}
