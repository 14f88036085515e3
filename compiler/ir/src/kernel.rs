//! A kernel instance: its arenas of axes and values, and its grids.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};

use crate::{Block, Const, Coord, DType, Interface, Op, Size, Stmt, UnaryOp};

/// A named axis. It belongs to one grid, and a span or `each` axis to one loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Axis(u32);
entity_impl!(Axis, "a");

/// A tile, defined once. It belongs to one grid.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// The shape of a tile. Axes have names and no order, so there is nothing to transpose.
pub type Axes = BTreeSet<Axis>;

/// One instance of a kernel, with every call inlined.
///
/// Entries of the arenas that no grid reaches are garbage, and mean nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kernel {
    /// The function's name.
    pub name: String,
    /// Its parameters and temps.
    pub interface: Interface,
    /// The axes of all grids.
    pub axes: PrimaryMap<Axis, AxisData>,
    /// The values of all grids.
    pub values: PrimaryMap<Value, ValueData>,
    /// The grids, which run in order.
    pub grids: Vec<Grid>,
    /// Whether the mask pass has run. Before it, reductions, scans and dots skip dead lanes. After it, they take every
    /// lane up to an axis' capacity, and [`Op::Mask`] neutralises the dead ones. Stores skip dead lanes either way.
    pub masked: bool,
    /// How many iterations' loads a GPU's loop should have buffers for, if `#[kernel(tile(stages = ..))]` says.
    pub stages: Option<u32>,
}

impl Kernel {
    /// The name that sets [`Kernel::stages`] in a list of tile sizes.
    pub const STAGES: &str = "stages";
}

/// A parallel loop. Grids share no values or axes: data passes between them through tensors.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// Span and `each` axes over [`Range::Sizes`]. With none, the body runs once. An axis whose range the kernel
    /// computes is a [parallel](AxisData::parallel) loop in the body.
    pub axes: Vec<Axis>,
    /// What one iteration does.
    pub body: Block,
    /// Where the user wrote it.
    pub location: Location,
}

impl Grid {
    /// The axes whose iterations run in any order: its own, then those of its parallel loops.
    pub fn parallel_axes(&self, kernel: &Kernel) -> Vec<Axis> {
        let loops = self.body.walk().into_iter().filter_map(|stmt| match *stmt {
            Stmt::For { axis, .. } if kernel.axes[axis].parallel => Some(axis),
            _ => None,
        });
        self.axes.iter().copied().chain(loops).collect()
    }
}

/// An axis.
#[derive(Clone, Debug, PartialEq)]
pub struct AxisData {
    /// The loop variable or dimension that the user wrote. It is a label, and need not be unique.
    pub name: String,
    /// How it covers its range.
    pub kind: AxisKind,
    /// Its positions.
    pub range: Range,
    /// For a loop's axis: whether the rules count it among the grid's, so that its iterations may be shared out.
    pub parallel: bool,
    /// The size that `#[kernel(tile(..))]` asks for.
    pub hint: Option<u32>,
    /// The most lanes that a tile has on this axis, set by the schedule pass. Lanes past the span's end are *dead*.
    pub capacity: Option<u32>,
    /// Where the user made it.
    pub location: Location,
}

impl AxisData {
    /// An axis with no size yet.
    pub fn new(name: impl Into<String>, kind: AxisKind, range: Range, location: Location) -> AxisData {
        AxisData { name: name.into(), kind, range, parallel: false, hint: None, capacity: None, location }
    }
}

/// How an axis covers its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AxisKind {
    /// A grid or a loop cuts the range into spans.
    Span,
    /// A grid or a loop visits single positions. Such an axis is in no tile's shape.
    Each,
    /// One tile covers the range. It has no loop, and may be used wherever its bounds are visible.
    Whole,
    /// A whole axis that may exceed its capacity. The schedule pass makes these, and the roll pass removes them.
    Long,
}

/// A half-open range of positions. It is empty if the end is not past the start.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Range {
    /// Bounds that are known at launch.
    Sizes(Size, Size),
    /// Bounds that the kernel computes, as i64 scalars.
    Values(Value, Value),
}

impl Range {
    /// `0..size`.
    pub fn upto(size: Size) -> Range {
        Range::Sizes(Size::Const(0), size)
    }

    /// The end less the start, if that is known at launch. It may be negative.
    pub fn length(&self) -> Option<Size> {
        match self {
            Range::Sizes(start, end) => Some(end.clone() - start.clone()),
            Range::Values(..) => None,
        }
    }

    /// The number of positions, if that is static.
    pub fn static_length(&self) -> Option<u64> {
        Some(self.length()?.as_const()?.max(0) as u64)
    }

    /// The values that the range reads.
    pub fn operands(&self) -> Vec<Value> {
        match *self {
            Range::Sizes(..) => Vec::new(),
            Range::Values(start, end) => vec![start, end],
        }
    }

    /// The same, for changing them.
    pub fn operands_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Range::Sizes(..) => Vec::new(),
            Range::Values(start, end) => vec![start, end],
        }
    }
}

/// A tile.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueData {
    /// The type of its elements.
    pub dtype: DType,
    /// Its shape. A tile with no axes is a scalar.
    pub axes: Axes,
    /// How it is computed.
    pub op: Op,
    /// Where the user wrote it.
    pub location: Location,
}

/// A place in the user's source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The file, as rustc names it.
    pub file: Arc<str>,
    /// The line, from 1; 0 if the place is unknown.
    pub line: u32,
    /// The column, from 1.
    pub column: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl Kernel {
    /// Adds a value to the arena, with the shape that `op` gives it. The caller places it in a block.
    pub fn add(&mut self, dtype: DType, op: Op, location: Location) -> Value {
        let axes = self.shape_of(&op);
        self.values.push(ValueData { dtype, axes, op, location })
    }

    /// The type of the result of `op`, unless that is the operation's own to say: a size, a conversion or an argument.
    pub fn dtype_of(&self, op: &Op) -> Option<DType> {
        Some(match *op {
            Op::Size(_) | Op::Cast(_) | Op::Bitcast(_) | Op::Argument => return None,
            Op::Const(constant) => constant.dtype,
            Op::Combine { ref operands, .. } => self.values[*operands.first()?].dtype,
            Op::Scalar(scalar) => self.interface.scalars[scalar].dtype,
            Op::Load { tensor, .. } => self.interface.tensors[tensor].dtype,
            Op::Index(_) => DType::I32,
            Op::Start(_) | Op::End(_) => DType::I64,
            Op::Unary(UnaryOp::IsNan, _) | Op::Compare(..) => DType::Bool,
            Op::Dot { lhs, .. } if self.values[lhs].dtype.is_int() => DType::I32,
            Op::Dot { lhs, .. } => self.values[lhs].dtype.accumulator(),
            Op::Broadcast(value, _)
            | Op::Unary(_, value)
            | Op::Binary(_, value, _)
            | Op::Select(_, value, _)
            | Op::MulAdd(value, ..)
            | Op::Mask { value, .. }
            | Op::Reduce { value, .. }
            | Op::Scan { value, .. }
            | Op::Gather { value, .. } => self.values[value].dtype,
        })
    }

    /// The shape of the result of `op`. An [`Op::Argument`] gets none, since its statement decides that.
    pub fn shape_of(&self, op: &Op) -> Axes {
        let union =
            |values: Vec<Value>| -> Axes { values.iter().flat_map(|&v| &self.values[v].axes).copied().collect() };
        match op {
            Op::Index(axis) => self.index_shape(&[Coord::Axis(*axis)]),
            Op::Load { index, .. } => &self.index_shape(index) | &union(op.operands()),
            Op::Broadcast(_, axes) => &union(op.operands()) | axes,
            Op::Mask { axis, .. } | Op::Scan { axis, .. } => &union(op.operands()) | &Axes::from([*axis]),
            Op::Reduce { axes, .. } | Op::Dot { axes, .. } | Op::Combine { axes, scan: false, .. } => {
                &union(op.operands()) - axes
            }
            Op::Gather { value, axis, index } => {
                &(&self.values[*value].axes - &Axes::from([*axis])) | &union(vec![*index])
            }
            _ => union(op.operands()),
        }
    }

    /// The axes that an index runs over.
    pub fn index_shape(&self, index: &[Coord]) -> Axes {
        let mut axes = Axes::new();
        for coord in index {
            match *coord {
                Coord::Axis(axis) => axes.extend((self.axes[axis].kind != AxisKind::Each).then_some(axis)),
                Coord::Value(value) => axes.extend(&self.values[value].axes),
            }
        }
        axes
    }

    /// The one element that fills `value`, if it is a constant.
    pub fn constant(&self, value: Value) -> Option<Const> {
        match self.values[value].op {
            Op::Const(constant) => Some(constant),
            Op::Broadcast(inner, _) => self.constant(inner),
            _ => None,
        }
    }
}
