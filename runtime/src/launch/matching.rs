//! Which instance a launch means: the first whose types, ranks, static sizes and flags match the arguments.

use std::collections::BTreeSet;

use tilekiln_ir::{Access, DType, Interface, Param, Size};

use super::arg::Kind;
use super::{Arg, Instance, Program};
use crate::error::{alternatives, error};
use crate::{Error, Result};

pub(super) fn instance(program: &'static Program, args: &[Arg<'_>]) -> Result<&'static Instance> {
    for instance in &program.instances {
        if has_signature(&instance.data.interface, args) && has_static_sizes(instance, args) {
            return Ok(instance);
        }
    }
    Err(explain(program, args))
}

fn has_signature(interface: &Interface, args: &[Arg<'_>]) -> bool {
    interface.params.len() == args.len() + usize::from(interface.log.is_some())
        && interface.params.iter().zip(args).all(|(param, arg)| match (param, &arg.0) {
            (&Param::Tensor(id), Kind::Read(operand)) => {
                interface.tensors[id].dtype == operand.layout.dtype && interface.tensors[id].access == Access::Read
            }
            (&Param::Tensor(id), Kind::Write(operand)) => interface.tensors[id].dtype == operand.layout.dtype,
            (&Param::Scalar(id), Kind::Scalar(value)) => interface.scalars[id].dtype == value.dtype,
            (Param::Flag(_, set), Kind::Scalar(value)) => value.dtype == DType::Bool && (value.bits != 0) == *set,
            _ => false,
        })
}

fn has_static_sizes(instance: &Instance, args: &[Arg<'_>]) -> bool {
    instance.given().iter().all(|tensor| {
        let (wanted, shape) = (&tensor.data.shape, args[tensor.arg].operand().layout.shape());
        wanted.len() == shape.len() && wanted.iter().zip(shape).all(|(size, &extent)| admits(size, extent))
    })
}

fn admits(size: &Size, extent: usize) -> bool {
    !matches!(*size, Size::Const(fixed) if fixed != extent as i64)
}

/// Narrows the instances by one fact after another, and blames the fact that leaves none.
#[cold]
fn explain(program: &Program, args: &[Arg<'_>]) -> Error {
    let typed: Vec<&Instance> =
        program.instances.iter().filter(|instance| has_signature(&instance.data.interface, args)).collect();
    let Some(first) = typed.first() else {
        let given: Vec<String> = args.iter().map(spell).collect();
        let mut error = format!("no instance takes ({})", given.join(", "));
        if program.instances.iter().any(|instance| !instance.label.is_empty()) {
            let built = program.instances.iter().map(|instance| format!("({})", instance.label));
            error += &format!(": it is built for {}", alternatives(built));
        }
        return error!(Invalid, "{error}");
    };
    let mut left = typed.clone();
    for (number, tensor) in first.given().iter().enumerate() {
        let (name, shape) = (&tensor.data.name, args[tensor.arg].operand().layout.shape());
        let rank = tensor.data.shape.len();
        if rank != shape.len() {
            return error!(Invalid, "`{name}` has shape {shape:?}, but must have rank {rank}");
        }
        for (axis, &extent) in shape.iter().enumerate() {
            let size = |instance: &Instance| &instance.tensors[number].data.shape[axis];
            let allowed: BTreeSet<i64> = left.iter().filter_map(|instance| size(instance).as_const()).collect();
            let narrowed = left.len() < typed.len();
            left.retain(|instance| admits(size(instance), extent));
            if !left.is_empty() {
                continue;
            }
            let listed = first.data.choices.iter().enumerate().find(|&(choice, _)| {
                let value = |instance: &Instance| instance.data.choices[choice].1.parse().ok();
                typed.iter().all(|instance| value(instance) == size(instance).as_const())
            });
            let allowed = alternatives(allowed);
            return match listed {
                Some((_, (dim, _))) if narrowed => error!(
                    Invalid,
                    "`{name}` has shape {shape:?}, but axis {axis} must be {dim} = {allowed}, to go with the axes before it"
                ),
                Some((_, (dim, _))) => error!(
                    Invalid,
                    "`{name}` has shape {shape:?}, so {dim} = {extent}, but the kernel is built for {dim} = {allowed}"
                ),
                None => error!(Invalid, "`{name}` has shape {shape:?}, but axis {axis} must be {allowed}"),
            };
        }
    }
    error!(Bundle, "its instances differ in rank")
}

fn spell(arg: &Arg<'_>) -> String {
    match &arg.0 {
        Kind::Read(operand) => format!("&Tensor<{}>", operand.layout.dtype),
        Kind::Write(operand) => format!("&mut Tensor<{}>", operand.layout.dtype),
        Kind::Scalar(value) if value.dtype == DType::Bool => (value.bits != 0).to_string(),
        Kind::Scalar(value) => value.dtype.to_string(),
    }
}
