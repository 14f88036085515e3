//! Reductions and scans by a user's function. Each only moves elements, so it is exact for any type.

use tilekiln_ir::DType;

use crate::writer::{Axis, Tile, Writer};

impl Writer {
    /// The element whose position, scrambled by a parameter, is the greatest.
    pub fn best_by_key(&mut self, tile: Tile, along: Axis) -> Tile {
        let positions = self.define(DType::I32, [along].into(), format!("index {along}"));
        let (keys, mask) = (self.broadcast(positions, &tile.axes), self.parameter(DType::I32, false));
        // The mask keeps the keys distinct, and leaves the identity's the least.
        let code = "by (%x, %i, %y, %j, %mask) { %low = and %mask, 7; %a = xor %i, %low; %b = xor %j, %low; \
                    %first = gt %a, %b; %z = select %first, %x, %y; %k = select %first, %i, %j; yield %z, %k }";
        let op =
            format!("reduce_with {tile}, {keys}, {mask} over {along} from {}, -2147483648 {code}", zero(tile.dtype));
        self.define(tile.dtype, &tile.axes - &[along].into(), op).within(tile.bound)
    }

    /// At each position, the latest element whose position is marked. This does not commute.
    pub fn fill_forward(&mut self, tile: Tile, along: Axis) -> Tile {
        let (positions, period) =
            (self.define(DType::I32, [along].into(), format!("index {along}")), self.random.pick(&[2, 7, 300]));
        let (phase, zero) = (self.with("rem", &positions, period), zero(tile.dtype));
        let marked = self.define(DType::Bool, phase.axes.clone(), format!("eq {phase}, 1"));
        let marked = self.broadcast(marked, &tile.axes);
        let kept = self.define(tile.dtype, tile.axes.clone(), format!("select {marked}, {tile}, {zero}"));
        let code = "by (%x, %p, %y, %q) { %z = select %q, %y, %x; %r = or %p, %q; yield %z, %r }";
        let op = format!("scan_with {kept}, {marked} over {along} from {zero}, false {code}");
        self.define(tile.dtype, tile.axes, op).within(tile.bound)
    }
}

fn zero(dtype: DType) -> String {
    format!("{dtype}(0x0)")
}
