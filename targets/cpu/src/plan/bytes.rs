//! Decides how a dot of 8-bit integers takes four bytes to a lane.
//!
//! A *word* is four neighbours along one contracted axis. One factor is *packed* into words in scratch, with zeros past
//! the axis' end. The other is *streamed*: it is read as words where it is needed. An instruction wants certain signs,
//! so the streamed factor may be moved by a *bias*. That adds the bias times the packed factor's sum to each result,
//! and the packing computes the *correction* that takes it off again.

use tilekiln_ir::{Axes, Axis, AxisKind, BinaryOp, Const, DType, Kernel, Op, Value};

use super::{Order, capacity, spread};
use crate::rung::Rung;
use crate::vector::Products;

/// The bytes along the contracted axis that one lane reads at once, when the lanes lie across that axis.
pub const WINDOW: u32 = 16;
/// The longest axis over which a dot is unrolled into its consumer's loop.
const LONGEST_INLINE: u64 = 64;

/// The decisions for one dot.
#[derive(Clone, Debug)]
pub struct ByteDot {
    pub form: Form,
    /// The contracted axis along which words lie, and the other contracted axes.
    pub axis: Axis,
    pub others: Axes,
    /// The axis of the dot's lanes.
    pub lanes: Axis,
    pub packed: Value,
    /// The axis of the lanes in the packed factor's buffer.
    pub packed_lanes: Axis,
    pub streamed: Value,
    pub products: Products,
    /// Whether the packed factor is the instruction's first operand.
    pub packed_first: bool,
    pub bias: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A short dot that is computed like a pointwise tile, which is what block-scaled formats need.
    Inline,
    /// The lanes are on a free axis of the packed factor. A block of the other's rows is packed just before its use.
    Rows(Axis),
    /// The lanes are on the words.
    Contracted,
}

impl ByteDot {
    /// The decisions for a value that is a dot of bytes, unless it would gain nothing from words.
    pub fn of(kernel: &Kernel, order: &Order, rung: Rung, value: Value) -> Option<ByteDot> {
        let (mut factors, contracted) = factors(kernel, value)?;
        let axes = |value: Value| spread(kernel, &kernel.values[value].axes);
        let longest = |axes: &Axes| axes.iter().copied().max_by_key(|&axis| capacity(kernel, axis));
        let lanes = order.top(&(&axes(value) | &spread(kernel, contracted)))?;
        factors.sort_by_key(|&factor| {
            axes(factor).iter().map(|&axis| capacity(kernel, axis)).fold(1, u32::saturating_mul)
        });
        let (form, axis) = match inline_axis(kernel, value) {
            Some(axis) if axis != lanes => {
                factors.sort_by_key(|&factor| axes(factor).contains(&lanes));
                (Form::Inline, axis)
            }
            _ if contracted.contains(&lanes) => (Form::Contracted, lanes),
            _ => {
                factors.sort_by_key(|&factor| !axes(factor).contains(&lanes));
                let rows = longest(&(&axes(factors[1]) - &axes(factors[0])))?;
                // Packing pays only if several rows use each word.
                let pays = capacity(kernel, rows) >= 4 && !axes(factors[1]).contains(&lanes);
                pays.then_some((Form::Rows(rows), longest(contracted)?))?
            }
        };
        if capacity(kernel, axis) < if form == Form::Contracted { 2 * rung.lanes } else { 4 } {
            return None;
        }
        let [packed, streamed] = factors;
        let (products, packed_first, bias) = instruction(rung, factors.map(|factor| interval(kernel, factor, 8)));
        let others = contracted - &Axes::from([axis]);
        // An inline dot's own axis is too short to fill a vector.
        let across = order.top(&(&axes(packed) - contracted)).filter(|&top| top == lanes || form == Form::Inline);
        let packed_lanes = across.unwrap_or(axis);
        Some(ByteDot { form, axis, others, lanes, packed, packed_lanes, streamed, products, packed_first, bias })
    }

    /// The packed factor's own axis, if several places along it can share each vector of an inline dot's other factor.
    pub fn shared_rows(&self, kernel: &Kernel) -> Option<Axis> {
        let own = spread(kernel, &(&kernel.values[self.packed].axes - &kernel.values[self.streamed].axes));
        own.into_iter().filter(|_| self.form == Form::Inline).max_by_key(|&axis| capacity(kernel, axis))
    }
}

/// The factors and the contracted axes of a dot of bytes.
pub fn factors(kernel: &Kernel, value: Value) -> Option<([Value; 2], &Axes)> {
    let Op::Dot { lhs, rhs, ref axes, .. } = kernel.values[value].op else { return None };
    kernel.values[lhs].dtype.is_int().then_some(([lhs, rhs], axes))
}

/// The contracted axis of a dot of bytes that is short and static, if storing its results would not pay: one factor is
/// never reused, or the results are blocks that a reduction is about to fold.
pub fn inline_axis(kernel: &Kernel, value: Value) -> Option<Axis> {
    let (factors, contracted) = factors(kernel, value)?;
    let (&axis, [left, right]) = (contracted.first()?, factors.map(|factor| &kernel.values[factor].axes));
    let short = kernel.axes[axis].range.static_length().is_some_and(|length| length <= LONGEST_INLINE);
    let fits = contracted.len() == 1 && short && has_whole_windows(kernel, axis);
    let blocks = &(left & right) - contracted;
    let folded =
        || kernel.values.values().any(|data| matches!(&data.op, Op::Reduce { axes, .. } if !axes.is_disjoint(&blocks)));
    let pays = fits && (left.is_subset(right) || right.is_subset(left) || folded());
    (pays && !kernel.values[value].axes.is_empty()).then_some(axis)
}

/// Whether every window along an axis is wholly alive.
pub fn has_whole_windows(kernel: &Kernel, axis: Axis) -> bool {
    let data = &kernel.axes[axis];
    data.kind == AxisKind::Whole && data.range.static_length().is_some_and(|n| n > 0 && n.is_multiple_of(WINDOW.into()))
}

/// If a tile of bytes can be computed a word at a time: the operands that are then read as words.
pub fn word_operands(kernel: &Kernel, value: Value) -> Option<Vec<Value>> {
    use BinaryOp::*;
    let is_byte = |value: Value| matches!(kernel.values[value].dtype, DType::I8 | DType::U8);
    match kernel.values[value].op {
        Op::Load { .. } => Some(Vec::new()),
        Op::Cast(a) | Op::Bitcast(a) | Op::Broadcast(a, _) if is_byte(a) => Some(vec![a]),
        Op::Binary(Add | Sub | And | Or | Xor, a, b) => Some(vec![a, b]),
        Op::Binary(Shl | Shr, a, b) if kernel.constant(b).is_some() => Some(vec![a]),
        _ => None,
    }
}

/// The fastest instruction that is exact on these ranges, whether the packed factor comes first, and the bias.
fn instruction(rung: Rung, [packed, streamed]: [(i32, i32); 2]) -> (Products, bool, i32) {
    const UNSIGNED: (i32, i32) = (0, 255);
    const SIGNED: (i32, i32) = (-128, 127);
    let wanted = if rung.products == Products::Signed { [SIGNED; 2] } else { [UNSIGNED, SIGNED] };
    let arrangement = |packed_first: bool| {
        let (own, other) = (wanted[usize::from(!packed_first)], wanted[usize::from(packed_first)]);
        let bias = (other.0 - streamed.0).max(0) + (other.1 - streamed.1).min(0);
        let moved = (streamed.0 + bias, streamed.1 + bias);
        let (unsigned, signed) = if packed_first { (packed, moved) } else { (moved, packed) };
        let saturates = [signed.0, signed.1].iter().any(|end| i16::try_from(2 * unsigned.1 * end).is_err());
        let exact = own.0 <= packed.0 && packed.1 <= own.1 && !(saturates && rung.products == Products::SmallMixed);
        exact.then_some((rung.products, packed_first, bias))
    };
    let best = [false, true].into_iter().filter_map(arrangement).min_by_key(|choice| choice.2 != 0);
    best.unwrap_or((Products::Shorts, false, 0))
}

/// The least and the most that a tile of bytes holds.
fn interval(kernel: &Kernel, value: Value, depth: u32) -> (i32, i32) {
    let data = &kernel.values[value];
    let any = (Const::lowest(data.dtype).to_int() as i32, Const::highest(data.dtype).to_int() as i32);
    let of = |value| interval(kernel, value, depth - 1);
    let (low, high) = match data.op {
        _ if depth == 0 => any,
        Op::Const(constant) => (constant.to_int() as i32, constant.to_int() as i32),
        Op::Cast(a) | Op::Bitcast(a) | Op::Broadcast(a, _)
            if matches!(kernel.values[a].dtype, DType::I8 | DType::U8) =>
        {
            of(a)
        }
        Op::Binary(op, a, b) => match (op, of(a), of(b)) {
            (BinaryOp::Add, a, b) => (a.0 + b.0, a.1 + b.1),
            (BinaryOp::Sub, a, b) => (a.0 - b.1, a.1 - b.0),
            (BinaryOp::Min, a, b) => (a.0.min(b.0), a.1.min(b.1)),
            (BinaryOp::Max, a, b) => (a.0.max(b.0), a.1.max(b.1)),
            (BinaryOp::And, (0.., a), (0.., b)) => (0, a.min(b)),
            (BinaryOp::And, (0.., most), _) | (BinaryOp::And, _, (0.., most)) => (0, most),
            (BinaryOp::Or | BinaryOp::Xor, (0.., a), (0.., b)) => {
                (0, ((a | b) as u32 + 1).next_power_of_two() as i32 - 1)
            }
            (BinaryOp::Shl, a, (amount @ 0..8, most)) if amount == most => (a.0 << amount, a.1 << amount),
            (BinaryOp::Shr, a, (amount @ 0..8, most)) if amount == most => (a.0 >> amount, a.1 >> amount),
            _ => any,
        },
        _ => any,
    };
    if any.0 <= low && high <= any.1 { (low, high) } else { any }
}
