//! Launches compiled code through the runtime, on views of any type.

use tilekiln::{Device, Element, Result, Tensor, ViewMut};
use tilekiln_ir::{Const, Interface, Param};
use tilekiln_load::{Arg, Program, scalar, typed};

use crate::fenced::Fenced;
use crate::views::Placement;

/// The arguments that are still to be bound, and the blocks of those tensors.
struct Rest<'a> {
    program: &'a Program,
    interface: &'a Interface,
    device: &'a Device,
    placements: &'a [Placement],
    blocks: &'a mut [Vec<u8>],
    scalars: &'a [Const],
}

/// Launches on views of `blocks`, and leaves in them what the kernel has.
pub fn launch(
    program: &Program,
    interface: &Interface,
    device: &Device,
    placements: &[Placement],
    blocks: &mut [Vec<u8>],
    scalars: &[Const],
) -> Result<()> {
    bind(Rest { program, interface, device, placements, blocks, scalars }, Vec::new())
}

/// Binds the next parameter, or launches. Each tensor lives in a frame of this recursion, which knows its type.
fn bind(rest: Rest<'_>, mut args: Vec<Arg<'_>>) -> Result<()> {
    match rest.interface.params.get(args.len()) {
        Some(Param::Tensor(_)) => return typed!(rest.placements[0].dtype, bind_tensor(rest, args)),
        Some(Param::Flag(_, value)) => args.push(Arg::scalar(*value)),
        Some(Param::Scalar(id)) => args.push(scalar(rest.scalars[id.as_u32() as usize])),
        None => return rest.program.launch(&args).and_then(|()| rest.device.sync()),
    }
    bind(rest, args)
}

fn bind_tensor<T: Element>(rest: Rest<'_>, args: Vec<Arg<'_>>) -> Result<()> {
    let (block, blocks) = rest.blocks.split_first_mut().expect("each tensor has a block");
    let (placement, device) = (&rest.placements[0], rest.device);
    let rest = Rest { placements: &rest.placements[1..], blocks, ..rest };
    let mut memory = Fenced::new(block);
    // SAFETY: the block holds elements of this type, and its bools are 0 or 1.
    let elements = unsafe { memory.elements::<T>() };
    if device.name().starts_with("cpu") {
        bind_view(ViewMut::from_slice([elements.len()], elements)?, placement, rest, args)?;
    } else {
        let mut tensor = Tensor::from_slice(device, [elements.len()], elements)?;
        bind_view(tensor.view_mut(), placement, rest, args)?;
        tensor.read(elements)?;
    }
    *block = memory.contents();
    Ok(())
}

fn bind_view<T: Element>(
    block: ViewMut<'_, T>,
    placement: &Placement,
    rest: Rest<'_>,
    args: Vec<Arg<'_>>,
) -> Result<()> {
    let Placement { margins, outer, parts, order, shape, .. } = placement;
    let mut view = block.slice(0, margins[0]..placement.length() - margins[1])?.reshape(outer)?;
    for (axis, part) in parts.iter().enumerate() {
        view = view.slice(axis, part.clone())?;
    }
    let taken: Vec<usize> = parts[..shape.len()].iter().map(|part| part.len()).collect();
    let mut view = view.reshape(taken)?.permute(order)?.broadcast(shape)?;
    let mut args: Vec<Arg<'_>> = args;
    args.push(if placement.writable { Arg::write(&mut view) } else { Arg::read(&view) });
    bind(rest, args)
}
