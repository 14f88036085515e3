//! The types and shapes that each operation takes and gives.

use super::{Verdict, ensure};
use crate::{
    Access, Axes, BinaryOp, Combiner, Const, Coord, DType, Diagnostic, Kernel, Location, Op, StoreKind, TensorId,
    UnaryOp, Value, ValueData,
};

pub(super) fn spell(kernel: &Kernel, dtype: DType, axes: &Axes) -> String {
    let names: Vec<&str> = axes.iter().map(|&axis| kernel.axes[axis].name.as_str()).collect();
    format!("{dtype}[{}]", names.join(", "))
}

fn require(holds: bool, message: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(message()) }
}

pub(super) fn value(kernel: &Kernel, data: &ValueData) -> Result<(), String> {
    operands(kernel, data)?;
    let (dtype, axes) = (kernel.dtype_of(&data.op).unwrap_or(data.dtype), kernel.shape_of(&data.op));
    require(dtype == data.dtype && axes == data.axes, || {
        let (given, claimed) = (spell(kernel, dtype, &axes), spell(kernel, data.dtype, &data.axes));
        format!("an operation gives {given}, but its value claims {claimed}")
    })
}

fn operands(kernel: &Kernel, data: &ValueData) -> Result<(), String> {
    let dtype = |value: Value| kernel.values[value].dtype;
    let takes = |name: &str, value, holds| require(holds, || format!("`{name}` does not take {}", dtype(value)));
    let same = |name: &str, a: DType, b: DType| require(a == b, || format!("`{name}` mixes {a} and {b}"));
    let has = |name: &str, value: Value, axes: &Axes| match axes.difference(&kernel.values[value].axes).next() {
        Some(&axis) => Err(format!("`{name}` runs over `{}`, which its operand lacks", kernel.axes[axis].name)),
        None => Ok(()),
    };
    let folds = |op: BinaryOp, value| {
        require(op.identity(dtype(value)).is_some(), || format!("`{}` cannot fold", op.name()))?;
        takes(op.name(), value, binary_takes(op, dtype(value)))
    };
    if matches!(data.op, Op::Unary(..) | Op::Binary(..) | Op::Reduce { .. } | Op::Scan { .. }) {
        data.op.operands().into_iter().try_for_each(|a| takes("arithmetic", a, dtype(a).fp8().is_none()))?;
    }
    match data.op {
        Op::Combine { ref combiner, ref operands, ref axes, scan } => {
            let members = combiner.members();
            let fits = operands.iter().map(|&operand| dtype(operand)).eq(combiner.inputs().skip(members));
            require(fits && members > 0, || "a combiner does not take the types of its operands".to_owned())?;
            let (shape, none) = (&kernel.values[operands[0]].axes, &Axes::new());
            let mut shapes = operands.iter().map(|&operand| &kernel.values[operand].axes).enumerate();
            require(shapes.all(|(place, own)| own == if place < members { shape } else { none }), || {
                "a combiner takes tiles of one shape, and then scalars".to_owned()
            })?;
            require(!scan || axes.len() == 1, || "a scan runs along one axis".to_owned())?;
            has("a combiner", operands[0], axes).and(steps(combiner))
        }
        Op::Scalar(_) | Op::Index(_) | Op::Start(_) | Op::End(_) | Op::Argument | Op::Broadcast(..) | Op::Cast(_) => {
            Ok(())
        }
        Op::Const(constant) => canonical(constant),
        Op::Size(_) => require(matches!(data.dtype, DType::I32 | DType::I64), || "a size is i32 or i64".to_owned()),
        Op::Unary(op, a) => takes(op.name(), a, unary_takes(op, dtype(a))),
        Op::Binary(op, a, b) => {
            same(op.name(), dtype(a), dtype(b)).and(takes(op.name(), a, binary_takes(op, dtype(a))))
        }
        Op::Compare(op, a, b) => same(op.name(), dtype(a), dtype(b)),
        Op::Select(condition, a, b) => {
            require(dtype(condition) == DType::Bool, || "the condition of `select` must be bool".to_owned())?;
            same("select", dtype(a), dtype(b))
        }
        Op::MulAdd(a, b, c) => {
            takes("mul_add", a, dtype(a).is_float())?;
            same("mul_add", dtype(a), dtype(b)).and(same("mul_add", dtype(a), dtype(c)))
        }
        Op::Bitcast(a) => {
            require(dtype(a).bits() == data.dtype.bits() && ![dtype(a), data.dtype].contains(&DType::Bool), || {
                format!("`bitcast` cannot turn {} into {}", dtype(a), data.dtype)
            })
        }
        Op::Load { tensor, ref index, fill } => {
            coordinates(kernel, tensor, index)?;
            fill.map_or(Ok(()), |fill| same("load", kernel.interface.tensors[tensor].dtype, dtype(fill)))
        }
        Op::Mask { value, fill, .. } => {
            require(kernel.masked, || "a kernel that is not masked holds a mask".to_owned())?;
            canonical(fill).and(same("mask", dtype(value), fill.dtype))
        }
        Op::Reduce { op, value, ref axes } => folds(op, value).and(has("reduce", value, axes)),
        Op::Scan { op, value, axis } => folds(op, value).and(has("scan", value, &[axis].into())),
        Op::Dot { lhs, rhs, ref axes, acc, tf32 } => {
            takes("dot_tf32", lhs, !tf32 || dtype(lhs) == DType::F32)?;
            if ![lhs, rhs].iter().all(|&factor| matches!(dtype(factor), DType::I8 | DType::U8)) {
                same("dot", dtype(lhs), dtype(rhs)).and(takes("dot", lhs, dtype(lhs).is_float()))?;
            }
            has("dot", lhs, axes).and(has("dot", rhs, axes))?;
            let Some(acc) = acc else { return Ok(()) };
            let product = &(&kernel.values[lhs].axes | &kernel.values[rhs].axes) - axes;
            require(kernel.values[acc].axes.is_subset(&product), || {
                "the extra term of a `dot` has an axis that the product lacks".to_owned()
            })?;
            same("dot", data.dtype, dtype(acc))
        }
        Op::Gather { value, axis, index } => {
            require(dtype(index).is_int(), || format!("`gather` needs integer positions, not {}", dtype(index)))?;
            has("gather", value, &[axis].into())
        }
    }
}

/// Checks a combiner's code as the values of a kernel of its own.
fn steps(combiner: &Combiner) -> Result<(), String> {
    let mut slots = Kernel::default();
    combiner.identity.iter().try_for_each(|&member| canonical(member))?;
    combiner.inputs().for_each(|dtype| _ = slots.add(dtype, Op::Argument, Location::default()));
    for (dtype, op) in &combiner.steps {
        let is_known = op.operands().into_iter().all(|slot| slots.values.is_valid(slot));
        require(is_known && (op.is_arithmetic() || matches!(op, Op::Const(_))), || {
            "a combiner holds only constants, and arithmetic on what comes before".to_owned()
        })?;
        let step = slots.add(*dtype, op.clone(), Location::default());
        value(&slots, &slots.values[step])?;
    }
    let given = combiner.results.iter().map(|&slot| slots.values.get(slot).map(|data| data.dtype));
    require(given.eq(combiner.identity.iter().map(|member| Some(member.dtype))), || {
        "a combiner does not give the types that it takes".to_owned()
    })
}

fn canonical(constant: Const) -> Result<(), String> {
    let width = if constant.dtype == DType::Bool { 1 } else { constant.dtype.bits() };
    require(constant.bits.unbounded_shr(width) == 0, || format!("{:#x} is no {}", constant.bits, constant.dtype))
}

fn unary_takes(op: UnaryOp, dtype: DType) -> bool {
    use UnaryOp::*;
    match op {
        Neg | Abs => dtype != DType::Bool,
        Not => !dtype.is_float(),
        IsNan | Floor | Ceil | Trunc | Round | RoundEven => dtype.is_float(),
        Sqrt | Rsqrt | Exp | Exp2 | Log | Log2 | Sin | Cos | Tanh | Erf | Sigmoid => dtype.is_float(),
    }
}

fn binary_takes(op: BinaryOp, dtype: DType) -> bool {
    use BinaryOp::*;
    match op {
        Add | Sub | Mul | Div | Rem | Max | Min => dtype != DType::Bool,
        And | Or | Xor => !dtype.is_float(),
        Shl | Shr => dtype.is_int(),
        MulHigh => dtype == DType::U32,
        Pow => dtype.is_float(),
    }
}

fn coordinates(kernel: &Kernel, tensor: TensorId, index: &[Coord]) -> Result<(), String> {
    let data = &kernel.interface.tensors[tensor];
    require(index.len() == data.shape.len(), || {
        format!("`{}` has {} dimensions, but its index has {}", data.name, data.shape.len(), index.len())
    })?;
    let mut dtypes = index.iter().filter_map(|coord| coord.value()).map(|value| kernel.values[value].dtype);
    dtypes.try_for_each(|dtype| require(dtype.is_int(), || format!("`{}` is indexed with {dtype}", data.name)))
}

pub(super) fn store(
    kernel: &Kernel,
    kind: StoreKind,
    tensor: TensorId,
    index: &[Coord],
    value: Value,
    at: &Location,
) -> Verdict {
    coordinates(kernel, tensor, index).map_err(|message| Diagnostic::new(at, message))?;
    let (data, value) = (&kernel.interface.tensors[tensor], &kernel.values[value]);
    let (name, dtype) = (&data.name, data.dtype);
    ensure(data.access != Access::Read, at, || format!("`{name}` is stored to, but it is not `&mut`"))?;
    ensure(value.dtype == dtype, at, || format!("`{name}` holds {dtype}, but is given {}", value.dtype))?;
    if let StoreKind::Atomic(op) = kind {
        let exists =
            op != BinaryOp::Mul && op.identity(dtype).is_some() && binary_takes(op, dtype) && dtype.bits() >= 32;
        return ensure(exists, at, || format!("there is no atomic `{}` on {dtype}", op.name()));
    }
    let Some(&extra) = value.axes.difference(&kernel.index_shape(index)).next() else { return Ok(()) };
    let axis = &kernel.axes[extra].name;
    Err(Diagnostic::new(at, format!("the value stored to `{name}` has the axis `{axis}`, which the index lacks"))
        .with_help(format!("reduce the value over `{axis}`, or put `{axis}` in the index")))
}
