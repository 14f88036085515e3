//! Tiles of variables, which carry values through loops and branches.

use tilekiln_ir::Value;

use super::{Lowering, Tile};
use crate::simt::Type;

impl Lowering<'_> {
    /// Variables that can hold `value` in its home.
    pub(super) fn variables(&mut self, value: Value) -> Tile {
        let (layout, dtype) = (self.plan.homes[&value].clone(), self.kernel.values[value].dtype);
        let bits = self.register_bits(value, &layout);
        let regs = (0..1 << bits.len()).map(|_| self.b.variable(Type::of(dtype).width())).collect();
        Tile { dtype, layout, bits, regs }
    }

    /// Variables that start as a tile.
    pub(super) fn variables_from(&mut self, tile: &Tile) -> Tile {
        Tile { regs: tile.regs.iter().map(|&reg| self.b.variable_from(reg)).collect(), ..tile.clone() }
    }

    pub(super) fn set_all(&mut self, variables: &Tile, tile: &Tile) {
        let regs = tile.arranged(&variables.bits);
        variables.regs.iter().zip(regs).for_each(|(&variable, reg)| self.b.set(variable, reg));
    }

    /// Sets each tile of variables, where there is one, to its value.
    pub(super) fn assign(&mut self, variables: &[Option<Tile>], values: &[Value]) {
        for (variables, &value) in variables.iter().zip(values) {
            let Some(variables) = variables else { continue };
            let tile = self.fetch(value, &variables.layout.project(&self.kernel.values[value].axes));
            self.set_all(variables, &tile);
        }
    }

    /// What variables hold now.
    pub(super) fn snapshot(&mut self, variables: &Tile) -> Tile {
        Tile { regs: variables.regs.iter().map(|&variable| self.b.get(variable)).collect(), ..variables.clone() }
    }

    /// Defines `value` as that.
    pub(super) fn bind(&mut self, value: Value, variables: &Tile) {
        let tile = self.snapshot(variables);
        self.tiles.insert(value, vec![tile]);
        self.provide(value);
    }
}
