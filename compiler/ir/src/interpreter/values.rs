//! Computes the tile of each operation.

use super::control::{Machine, Outcome};
use super::tile::{Shape, Tile, count};
use crate::{Axis, AxisKind, Const, Coord, DType, Op, TensorId, Value};

impl Machine<'_, '_> {
    pub(super) fn compute(&self, value: Value) -> Outcome<Tile> {
        let data = &self.kernel.values[value];
        let (dtype, shape) = (data.dtype, self.shape(data.axes.iter().copied(), |span| span.lanes)?);
        let integer = |number: i64| Tile::scalar(Const::int(dtype, number.into()).bits);
        let tile = match data.op {
            Op::Const(constant) => Tile::scalar(constant.bits),
            Op::Scalar(scalar) => Tile::scalar(self.scalars[scalar.as_u32() as usize].bits),
            Op::Size(ref size) => integer(self.size(size, &data.location)?),
            Op::Start(axis) => integer(self.span(axis)?.start),
            Op::End(axis) => integer(self.span(axis).map(|span| span.start.wrapping_add(span.live as i64))?),
            Op::Index(axis) => self.positions(axis, dtype)?,
            Op::Reduce { op, value, ref axes } => self.reduce(op, value, axes, shape)?,
            Op::Scan { op, value, axis } => self.scan(op, value, axis, shape),
            Op::Combine { ref combiner, ref operands, ref axes, scan } => {
                self.combine(combiner, operands, axes, scan)?
            }
            Op::Dot { lhs, rhs, ref axes, acc, .. } => self.dot([lhs, rhs], axes, acc, dtype)?,
            Op::Gather { value, axis, index } => self.gather(&self.tiles[value], axis, index, shape)?,
            Op::Load { tensor, ref index, fill } => return self.load(tensor, index, fill, shape),
            Op::Mask { value, axis, fill } => {
                let mut tile = Tile { bits: self.tiles[value].spread(&shape).into_owned(), shape };
                tile.change_dead(axis, self.span(axis)?.live, |_| fill.bits);
                return Ok(tile);
            }
            _ => {
                let is_zero = |bits| Const { dtype, bits }.to_float() == 0.0;
                let tile = self.pointwise(&data.op, dtype, shape);
                return self.change_dead(tile, |bits| if is_zero(bits) { bits } else { poison(dtype) });
            }
        };
        self.change_dead(tile, |_| poison(dtype))
    }

    fn change_dead(&self, mut tile: Tile, change: impl Fn(u64) -> u64) -> Outcome<Tile> {
        for at in 0..tile.shape.len() {
            let axis = tile.shape[at].0;
            tile.change_dead(axis, self.span(axis)?.live, &change);
        }
        Ok(tile)
    }

    fn pointwise(&self, op: &Op, dtype: DType, shape: Shape) -> Tile {
        let spread = |value: Value| (value, self.kernel.values[value].dtype, self.tiles[value].spread(&shape));
        let operands: Vec<_> = op.operands().into_iter().map(spread).collect();
        let element = |lane: usize| {
            let operand = |wanted| {
                let found = operands.iter().find(|operand| operand.0 == wanted);
                found.map(|(_, dtype, bits)| Const { dtype: *dtype, bits: bits[lane] })
            };
            op.eval(dtype, operand).expect("the verifier lets no statement compute an argument").bits
        };
        Tile { bits: (0..count(&shape)).map(element).collect(), shape }
    }

    fn positions(&self, axis: Axis, dtype: DType) -> Outcome<Tile> {
        let in_shape = self.kernel.axes[axis].kind != AxisKind::Each;
        let (start, shape) = (self.span(axis)?.start, self.shape(in_shape.then_some(axis), |span| span.lanes)?);
        let bits = (0..count(&shape)).map(|lane| Const::int(dtype, i128::from(start) + lane as i128).bits).collect();
        Ok(Tile { shape, bits })
    }

    /// For each lane of `shape`, the element of the tensor that it names, if that is in range.
    pub(super) fn elements(&self, tensor: TensorId, index: &[Coord], shape: &Shape) -> Outcome<Vec<Option<usize>>> {
        let tensor = &self.memory.0[tensor];
        let mut elements = vec![(!tensor.extents.contains(&0)).then_some(tensor.offset); count(shape)];
        for ((coord, &extent), &stride) in index.iter().zip(&tensor.extents).zip(&tensor.strides) {
            let positions;
            let (tile, dtype) = match *coord {
                Coord::Value(value) => (&self.tiles[value].tile, self.kernel.values[value].dtype),
                Coord::Axis(axis) => {
                    positions = self.positions(axis, DType::I64)?;
                    (&positions, DType::I64)
                }
            };
            for (element, &bits) in elements.iter_mut().zip(tile.spread(shape).iter()) {
                let at = usize::try_from(Const { dtype, bits }.to_int()).ok().filter(|&at| at < extent);
                *element = element.zip(at).map(|(element, at)| element + at * stride);
            }
        }
        Ok(elements)
    }

    fn load(&self, tensor: TensorId, index: &[Coord], fill: Option<Value>, shape: Shape) -> Outcome<Tile> {
        let (elements, tensor) = (self.elements(tensor, index, &shape)?, &self.memory.0[tensor]);
        let fill = fill.map(|fill| self.tiles[fill].spread(&shape));
        let bits = elements.into_iter().enumerate().map(|(lane, element)| match element {
            Some(element) => tensor.read(element),
            None => fill.as_ref().map_or(0, |fill| fill[lane]),
        });
        self.change_dead(Tile { bits: bits.collect(), shape }, |_| 0)
    }

    pub(super) fn gather(&self, source: &Tile, axis: Axis, index: Value, shape: Shape) -> Outcome<Tile> {
        let (span, dtype) = (self.span(axis)?, self.kernel.values[index].dtype);
        if span.live == 0 {
            return Ok(Tile { bits: vec![0; count(&shape)], shape });
        }
        // Each lane starts from the source's offset at the first position of `axis`.
        let offsets = Tile { shape: source.shape.clone(), bits: (0..source.bits.len() as u64).collect() };
        let others: Shape = source.shape.iter().copied().filter(|entry| entry.0 != axis).collect();
        let firsts = Tile { bits: offsets.spread(&others).into_owned(), shape: others };
        let (firsts, positions, stride) =
            (firsts.spread(&shape), self.tiles[index].spread(&shape), source.stride(axis));
        let bits = firsts.iter().zip(positions.iter()).map(|(&first, &bits)| {
            let lane = usize::try_from(Const { dtype, bits }.to_int() - i128::from(span.start)).ok();
            lane.filter(|&lane| lane < span.live).map_or(0, |lane| source.bits[first as usize + lane * stride])
        });
        Ok(Tile { bits: bits.collect(), shape })
    }
}

fn poison(dtype: DType) -> u64 {
    if dtype.is_float() { Const::float(dtype, f64::NAN).bits } else { Const::int(dtype, 0x6bad_6bad_6bad_6b6d).bits }
}
