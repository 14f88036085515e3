//! The interpreter's state, and how it steps through grids, loops, branches and stores.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;

use super::memory::Memory;
use super::slack::Tracker;
use super::tile::{Kept, Shape, count};
use super::watch::Scattered;
use super::{Cut, Watch};
use crate::{
    Axis, AxisKind, Block, Const, Coord, Diagnostic, ExitKind, Grid, Kernel, Location, Range, Size, Stmt, StoreKind,
    TensorId, Value,
};

pub(super) type Outcome<T> = Result<T, Diagnostic>;

/// The most elements in a tile, which take 2 GiB.
const LARGEST_TILE: usize = 1 << 28;

pub(super) struct Machine<'a, 'm> {
    pub kernel: &'a Kernel,
    dims: &'a [i64],
    pub scalars: &'a [Const],
    pub memory: Memory<'m>,
    cut: Cut,
    pub watch: Watch,
    pub scattered: Scattered,
    pub tracker: Option<Tracker>,
    pub tiles: SecondaryMap<Value, Rc<Kept>>,
    /// The current span of each axis of a grid or a loop.
    spans: SecondaryMap<Axis, Span>,
}

/// The positions that an axis has now.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: i64,
    pub live: usize,
    /// The live lanes and the dead one, if any.
    pub lanes: usize,
}

impl<'a, 'm> Machine<'a, 'm> {
    pub fn new(kernel: &'a Kernel, dims: &'a [i64], scalars: &'a [Const], memory: Memory<'m>, cut: Cut) -> Self {
        let (watch, scattered, tracker, tiles, spans) = Default::default();
        Machine { kernel, dims, scalars, memory, cut, watch, scattered, tracker, tiles, spans }
    }

    pub fn grid(&mut self, grid: &Grid) -> Outcome<()> {
        self.scattered.clear();
        self.tracker.iter_mut().for_each(Tracker::start_grid);
        // One empty range empties the grid, however long the others are.
        for &axis in &grid.axes {
            if self.bounds(axis)?.1 == 0 {
                return Ok(());
            }
        }
        self.iterate(&grid.axes, &grid.body)
    }

    fn iterate(&mut self, axes: &[Axis], body: &Block) -> Outcome<()> {
        let Some((&axis, inner)) = axes.split_first() else { return self.block(body).map(drop) };
        self.cut_into_spans(axis)?.try_for_each(|span| {
            self.spans[axis] = span;
            self.iterate(inner, body)
        })
    }

    pub fn size(&self, size: &Size, location: &Location) -> Outcome<i64> {
        let fault = || Diagnostic::new(location, format!("`{}` has no value", self.kernel.interface.spell(size)));
        size.eval(self.dims).ok_or_else(fault)
    }

    /// The first position of the axis' range, and the number of them.
    fn bounds(&self, axis: Axis) -> Outcome<(i64, usize)> {
        let data = &self.kernel.axes[axis];
        let (start, end) = match data.range {
            Range::Sizes(ref start, ref end) => (self.size(start, &data.location)?, self.size(end, &data.location)?),
            Range::Values(start, end) => (self.decisive(start)? as i64, self.decisive(end)? as i64),
        };
        Ok((start, usize::try_from(end.max(start).abs_diff(start)).unwrap_or(usize::MAX)))
    }

    /// The scheduled capacity, if this run keeps to it.
    fn capacity(&self, axis: Axis) -> Option<usize> {
        let capacity = self.kernel.axes[axis].capacity.map(|capacity| capacity as usize);
        capacity.filter(|_| self.kernel.masked || self.cut == Cut::Scheduled)
    }

    fn cut_into_spans(&self, axis: Axis) -> Outcome<impl Iterator<Item = Span> + use<>> {
        let (start, length) = self.bounds(axis)?;
        let step = match (self.kernel.axes[axis].kind, self.capacity(axis), self.cut) {
            (AxisKind::Each, ..) => 1,
            (_, Some(capacity), _) => capacity,
            (_, None, Cut::Spans(step)) => step as usize,
            (_, None, Cut::Whole | Cut::Scheduled) => length,
        };
        Ok((0..length).step_by(step.max(1)).map(move |done| {
            let live = step.clamp(1, length - done);
            Span { start: start.wrapping_add(done as i64), live, lanes: live + usize::from(live < step) }
        }))
    }

    pub fn span(&self, axis: Axis) -> Outcome<Span> {
        let data = &self.kernel.axes[axis];
        if matches!(data.kind, AxisKind::Span | AxisKind::Each) {
            return Ok(self.spans[axis]);
        }
        let (start, live) = self.bounds(axis)?;
        let padded = match self.capacity(axis).filter(|_| data.kind == AxisKind::Whole) {
            Some(capacity) if live > capacity => {
                let message = format!("`{}` has {live} positions, but a capacity of {capacity}", data.name);
                return Err(Diagnostic::new(&data.location, message));
            }
            Some(capacity) => live < capacity,
            None => self.kernel.masked,
        };
        Ok(Span { start, live, lanes: live.saturating_add(padded.into()) })
    }

    /// The shape that has these axes, each with as many lanes as `lanes` picks.
    pub fn shape(&self, axes: impl IntoIterator<Item = Axis>, lanes: impl Fn(Span) -> usize) -> Outcome<Shape> {
        let shape = axes.into_iter().map(|axis| Ok((axis, lanes(self.span(axis)?)))).collect::<Outcome<Shape>>()?;
        if count(&shape) > LARGEST_TILE {
            let message = format!("a tile of {} elements is over the interpreter's limit of 2^28", count(&shape));
            return Err(Diagnostic::new(&self.kernel.axes[shape[0].0].location, message));
        }
        Ok(shape)
    }

    /// Runs a block. Returns where control goes, and the tiles that it takes.
    fn block(&mut self, block: &Block) -> Outcome<(ExitKind, Vec<Rc<Kept>>)> {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Let(value) => {
                    let tile = self.compute(*value)?;
                    let nan = if self.watch.nan { self.trace_nan(*value, &tile)? } else { None };
                    let slack = self.track(*value, &tile)?;
                    self.tiles[*value] = Rc::new(Kept { tile, nan, slack });
                }
                Stmt::Store { kind, tensor, index, value, location } => {
                    self.store(*kind, *tensor, index, *value, location)?
                }
                Stmt::Assert { condition, message, location } => {
                    if self.decisive(*condition)? == 0 {
                        return Err(Diagnostic::new(location, message));
                    }
                }
                Stmt::If { condition, arms, results } => {
                    match self.block(&arms[usize::from(self.decisive(*condition)? == 0)])? {
                        (ExitKind::Yield, tiles) => self.assign(results.iter().copied(), tiles),
                        leaving => return Ok(leaving),
                    }
                }
                Stmt::For { axis, carried, body } => {
                    let mut exit;
                    let mut tiles = carried.iter().map(|carried| self.tiles[carried.init].clone()).collect();
                    for span in self.cut_into_spans(*axis)? {
                        self.spans[*axis] = span;
                        self.assign(carried.iter().map(|carried| carried.current), tiles);
                        (exit, tiles) = self.block(body)?;
                        if exit == ExitKind::Break {
                            break;
                        }
                    }
                    self.assign(carried.iter().map(|carried| carried.result), tiles);
                }
            }
        }
        Ok((block.exit.kind, block.exit.values.iter().map(|&value| self.tiles[value].clone()).collect()))
    }

    fn assign(&mut self, values: impl Iterator<Item = Value>, tiles: Vec<Rc<Kept>>) {
        values.zip(tiles).for_each(|(value, tile)| self.tiles[value] = tile);
    }

    fn store(
        &mut self,
        kind: StoreKind,
        tensor: TensorId,
        index: &[Coord],
        value: Value,
        at: &Location,
    ) -> Outcome<()> {
        self.refuse_nan(self.tiles[value].nan, "is stored", at)?;
        let data = &self.kernel.values[value];
        let shape = self.shape(&self.kernel.index_shape(index) | &data.axes, |span| span.live)?;
        let elements = self.elements(tensor, index, &shape)?;
        if self.watch.collisions && kind == StoreKind::Scatter {
            elements.iter().flatten().try_for_each(|&element| self.note_scatter(tensor, element, at))?;
        }
        self.track_store(kind, tensor, index, value, &shape, &elements)?;
        let (tensor, dtype) = (&mut self.memory.0[tensor], data.dtype);
        for (element, &bits) in elements.into_iter().zip(self.tiles[value].spread(&shape).iter()) {
            let Some(element) = element else { continue };
            let bits = match kind {
                StoreKind::Atomic(op) => {
                    op.eval(Const { dtype, bits: tensor.read(element) }, Const { dtype, bits }).bits
                }
                StoreKind::Plain | StoreKind::Scatter => bits,
            };
            tensor.write(element, bits);
        }
        Ok(())
    }
}
