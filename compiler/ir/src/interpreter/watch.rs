//! Mistakes that are no error in the semantics, which the interpreter looks for on request.

use std::collections::HashMap;

use super::control::{Machine, Outcome};
use super::tile::Tile;
use crate::{Const, Diagnostic, Location, Op, TensorId, Value};

/// What the interpreter should stop at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    /// The first NaN that is stored, folded, or cast to an integer. One that `select` drops before then is harmless.
    pub nan: bool,
    /// Two scatters of one grid to one element.
    pub collisions: bool,
}

/// Where the current grid has scattered to each element so far.
pub(super) type Scattered = HashMap<(TensorId, usize), Location>;

impl Machine<'_, '_> {
    /// If `tile`, just computed for `value`, has a live NaN: the value in which that first stood.
    pub(super) fn trace_nan(&self, value: Value, tile: &Tile) -> Outcome<Option<Value>> {
        let data = &self.kernel.values[value];
        let inherited = data.op.operands().into_iter().find_map(|operand| self.tiles[operand].nan);
        match data.op {
            Op::Reduce { .. } | Op::Combine { .. } => self.refuse_nan(inherited, "is folded", &data.location)?,
            Op::Cast(_) if data.dtype.is_int() => self.refuse_nan(inherited, "becomes an integer", &data.location)?,
            _ => {}
        }
        let live = self.shape(data.axes.iter().copied(), |span| span.live)?;
        let is_nan = |dtype, bits| Const { dtype, bits }.to_float().is_nan();
        let Some(lane) = tile.spread(&live).iter().position(|&bits| is_nan(data.dtype, bits)) else { return Ok(None) };
        // A NaN in another lane of an operand, or on the side that `select` drops, is not the cause of this one.
        let element = |operand: Value| self.tiles[operand].spread(&live)[lane];
        let cause = match data.op {
            Op::Select(condition, yes, no) => self.tiles[if element(condition) != 0 { yes } else { no }].nan,
            ref op if op.is_arithmetic() => {
                let holds_nan = |&operand: &Value| is_nan(self.kernel.values[operand].dtype, element(operand));
                op.operands().into_iter().find(holds_nan).and_then(|operand| self.tiles[operand].nan)
            }
            _ => inherited,
        };
        Ok(Some(cause.unwrap_or(value)))
    }

    /// Fails if there is a NaN's `origin`. `fate` is what happens to it `at` another place.
    pub(super) fn refuse_nan(&self, origin: Option<Value>, fate: &str, at: &Location) -> Outcome<()> {
        let Some(origin) = origin.map(|origin| &self.kernel.values[origin]) else { return Ok(()) };
        let interface = &self.kernel.interface;
        let cause = match origin.op {
            Op::Load { tensor, .. } => format!("is loaded from `{}`", interface.tensors[tensor].name),
            Op::Scalar(scalar) => format!("is the argument `{}`", interface.scalars[scalar].name),
            Op::Unary(op, _) => format!("comes from this `{}`", op.name()),
            Op::Binary(op, ..) => format!("comes from this `{}`", op.name()),
            Op::Combine { .. } => "comes from this combiner, which also gets its identity on both sides".to_owned(),
            _ => "arises here".to_owned(),
        };
        Err(Diagnostic::new(&origin.location, format!("the first NaN {cause}, and {fate} on line {}", at.line)))
    }

    /// Notes a scatter to an element, and fails if it is the grid's second.
    pub(super) fn note_scatter(&mut self, tensor: TensorId, element: usize, at: &Location) -> Outcome<()> {
        let Some(first) = self.scattered.insert((tensor, element), at.clone()) else { return Ok(()) };
        let (name, index) = (&self.kernel.interface.tensors[tensor].name, self.memory.0[tensor].index_of(element));
        let other = if first == *at { String::new() } else { format!(", as the one on line {} has", first.line) };
        let times = if first == *at { " more than once" } else { "" };
        Err(Diagnostic::new(at, format!("this scatter writes `{name}` at {index:?}{times}{other}")))
    }
}
