//! Tiles as arrays, and broadcasting and permuting them by the names of their axes.

use std::borrow::Cow;

use crate::{Axis, Value};

/// Axes with their numbers of lanes, the last varying fastest.
pub(super) type Shape = Vec<(Axis, usize)>;

/// The elements of a value, each as the bits of a [`Const`](crate::Const).
#[derive(Clone, Debug, Default)]
pub(super) struct Tile {
    pub shape: Shape,
    pub bits: Vec<u64>,
}

/// A tile as the machine keeps it.
#[derive(Default)]
pub(super) struct Kept {
    pub tile: Tile,
    /// If NaNs are watched and the tile has a live one: the value in which that first stood.
    pub nan: Option<Value>,
    /// If slack is tracked and the tile has any: that of each element, as the bits of an f64.
    pub slack: Option<Tile>,
}

impl std::ops::Deref for Kept {
    type Target = Tile;

    fn deref(&self) -> &Tile {
        &self.tile
    }
}

pub(super) fn count(shape: &[(Axis, usize)]) -> usize {
    shape.iter().fold(1, |count, &(_, lanes)| count.saturating_mul(lanes))
}

impl Tile {
    pub fn scalar(bits: u64) -> Tile {
        Tile { shape: Shape::new(), bits: vec![bits] }
    }

    /// The distance between neighbours along `axis`, which is 0 if the tile lacks it.
    pub fn stride(&self, axis: Axis) -> usize {
        self.shape.iter().position(|entry| entry.0 == axis).map_or(0, |at| count(&self.shape[at + 1..]))
    }

    /// The elements in the order of `shape`, which may add axes and may take fewer lanes.
    /// Of an axis that `shape` lacks, the first lane is taken.
    pub fn spread(&self, shape: &[(Axis, usize)]) -> Cow<'_, [u64]> {
        if self.shape == shape {
            return Cow::Borrowed(&self.bits);
        }
        let mut bits = Vec::with_capacity(count(shape));
        if count(shape) > 0 {
            self.extend(&mut bits, shape, 0);
        }
        Cow::Owned(bits)
    }

    fn extend(&self, bits: &mut Vec<u64>, shape: &[(Axis, usize)], offset: usize) {
        let Some((&(axis, lanes), inner)) = shape.split_first() else { return bits.push(self.bits[offset]) };
        let stride = self.stride(axis);
        if inner.is_empty() {
            bits.extend((0..lanes).map(|lane| self.bits[offset + lane * stride]));
        } else {
            (0..lanes).for_each(|lane| self.extend(bits, inner, offset + lane * stride));
        }
    }

    /// Changes each element that lies `live` lanes or more along `axis`.
    pub fn change_dead(&mut self, axis: Axis, live: usize, change: impl Fn(u64) -> u64) {
        let Some(&(_, lanes)) = self.shape.iter().find(|entry| entry.0 == axis) else { return };
        let stride = self.stride(axis);
        if lanes > live && stride > 0 {
            for slab in self.bits.chunks_mut(lanes * stride) {
                slab[live * stride..].iter_mut().for_each(|bits| *bits = change(*bits));
            }
        }
    }
}
