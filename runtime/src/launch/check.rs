//! What must hold of a matched instance's arguments on any device.

use std::collections::BTreeSet;

use tilekiln_ir::{Access, Check, Dim, Interface, Rule, Size, SizeOp};

use super::{Arg, Instance};
use crate::error::error;
use crate::{Device, Error, Result};

/// The one device that holds the arguments; `None` if all are borrowed from the host.
pub(super) fn device<'a>(instance: &Instance, args: &[Arg<'a>]) -> Result<Option<&'a Device>> {
    let (mut first, mut borrowed) = (None, None);
    for tensor in instance.given() {
        let name = &tensor.data.name;
        match (args[tensor.arg].operand().device().map_err(|error| error.within(format_args!("`{name}`")))?, first) {
            (None, _) => borrowed = borrowed.or(Some(name)),
            (Some(own), None) => first = Some((name, own)),
            (Some(own), Some((other, device))) if own != device => {
                let (here, there) = (own.name(), device.name());
                let which = if here == there { "another device named " } else { "" };
                return Err(error!(Invalid, "`{name}` is on {here}, but `{other}` is on {which}{there}"));
            }
            _ => {}
        }
    }
    match (first, borrowed) {
        (Some((other, device)), Some(name)) if !device.backend().is_host() => {
            Err(error!(Invalid, "`{name}` is a slice of the host's memory, but `{other}` is on {}", device.name()))
        }
        _ => Ok(first.map(|(_, device)| device)),
    }
}

/// Reads each named dimension into `dims`, then checks every extent and every [`Check`].
pub(super) fn dimensions(instance: &Instance, args: &[Arg<'_>], dims: &mut Vec<i64>) -> Result<()> {
    let interface = &instance.data.interface;
    dims.clear();
    dims.resize(interface.dims.len(), 0);
    // Going backwards leaves each dimension with the first extent that it stands for.
    for tensor in instance.tensors.iter().rev() {
        for (size, &extent) in tensor.data.shape.iter().zip(args[tensor.arg].operand().layout.shape()).rev() {
            if let Size::Dim(dim) = size {
                dims[dim.as_u32() as usize] = extent as i64;
            }
        }
    }
    for tensor in &instance.tensors {
        let shape = args[tensor.arg].operand().layout.shape();
        for (axis, size) in tensor.data.shape.iter().enumerate() {
            if size.eval(dims) != Some(shape[axis] as i64) {
                let mismatch = mismatch(instance, args, size, dims);
                return Err(error!(Invalid, "`{}` has shape {shape:?}, but axis {axis} {mismatch}", tensor.data.name));
            }
        }
    }
    first_broken(&interface.checks, dims).map_or(Ok(()), |check| Err(broken(interface, check, dims)))
}

#[inline]
pub(super) fn first_broken<'a>(checks: &'a [Check], dims: &[i64]) -> Option<&'a Check> {
    checks.iter().find(|check| match (check.size.eval(dims), &check.rule) {
        (None, _) => true,
        (Some(_), Rule::Defined) => false,
        (value, Rule::Equals(other)) => value != other.eval(dims),
        (Some(value), Rule::FitsI32) => i32::try_from(value).is_err(),
    })
}

/// No written tensor may be read-only, or overlap itself or another argument.
pub(super) fn overlaps(instance: &Instance, args: &[Arg<'_>]) -> Result<()> {
    for tensor in &instance.tensors {
        if tensor.data.access != Access::Write {
            continue;
        }
        let (name, written) = (&tensor.data.name, args[tensor.arg].operand());
        written.check_writable().map_err(|error| error.within(format_args!("`{name}` is written to")))?;
        if written.layout.may_overlap_itself() {
            let (shape, strides) = (written.layout.shape(), written.layout.strides());
            return Err(error!(
                Invalid,
                "`{name}` is written to, but overlaps itself: it has shape {shape:?} and strides {strides:?}"
            ));
        }
        for other in &instance.tensors {
            if other.arg != tensor.arg && written.overlaps(args[other.arg].operand()) {
                return Err(error!(Invalid, "`{name}` is written to, but shares memory with `{}`", other.data.name));
            }
        }
    }
    Ok(())
}

/// What an axis should have been, and which arguments say so.
#[cold]
fn mismatch(instance: &Instance, args: &[Arg<'_>], size: &Size, dims: &[i64]) -> String {
    let interface = &instance.data.interface;
    let Some(value) = size.eval(dims) else {
        return format!("must be {}, and {}", interface.spell(size), undefined(interface, size, dims));
    };
    let source = |dim: Dim| {
        instance.tensors.iter().find_map(|tensor| {
            let axis = tensor.data.shape.iter().position(|size| *size == Size::Dim(dim))?;
            let shape = args[tensor.arg].operand().layout.shape();
            Some(format!("{} is axis {axis} of `{}`, of shape {shape:?}", interface.dims[dim], tensor.data.name))
        })
    };
    let sources: Vec<String> = mentioned(size).into_iter().filter_map(source).collect();
    format!("must be {} = {value} ({})", interface.spell(size), sources.join("; "))
}

#[cold]
pub(super) fn broken(interface: &Interface, check: &Check, dims: &[i64]) -> Error {
    let valued = |size: &Size| match (size, size.eval(dims)) {
        (_, None) => Err(undefined(interface, size, dims)),
        (Size::Const(value), _) => Ok(value.to_string()),
        (_, Some(value)) => Ok(format!("{} = {value}", interface.spell(size))),
    };
    let cause = valued(&check.size).and_then(|size| match &check.rule {
        Rule::Equals(other) => Ok(format!("{size} must equal {}", valued(other)?)),
        _ => Ok(format!("{size} does not fit an i32")),
    });
    let (Ok(cause) | Err(cause)) = cause;
    error!(Invalid, "{}: {cause}", check.origin)
}

/// Why a size has no value.
#[cold]
pub(super) fn undefined(interface: &Interface, size: &Size, dims: &[i64]) -> String {
    let Size::Apply(op, operands) = size else { return "a dimension has no value".into() };
    let (a, b) = match operands.each_ref().map(|operand| operand.eval(dims)) {
        [Some(a), Some(b)] => (a, b),
        [None, _] => return undefined(interface, &operands[0], dims),
        [_, None] => return undefined(interface, &operands[1], dims),
    };
    let fault = match op {
        SizeOp::Div | SizeOp::DivFloor | SizeOp::DivCeil if b <= 0 => format!("divides by {b}"),
        SizeOp::Div => format!("does not divide evenly ({a} / {b})"),
        _ => "overflows 64 bits".into(),
    };
    let value = |dim: Dim| format!("{} = {}", interface.dims[dim], dims[dim.as_u32() as usize]);
    let values: Vec<String> = mentioned(size).into_iter().map(value).collect();
    let place = if values.is_empty() { String::new() } else { format!(" for {}", values.join(", ")) };
    format!("{} {fault}{place}", interface.spell(size))
}

fn mentioned(size: &Size) -> BTreeSet<Dim> {
    match size {
        Size::Const(_) => BTreeSet::new(),
        Size::Dim(dim) => BTreeSet::from([*dim]),
        Size::Apply(_, operands) => operands.iter().flat_map(mentioned).collect(),
    }
}
