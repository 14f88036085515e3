//! Launches compiled code through the runtime, on views of any type.

use tilekiln::__private::{Arg, Launcher};
use tilekiln::{Device, Element, Result, Tensor, ViewMut};
use tilekiln_bundle::{Artifact, Bundle, Code, CpuEntry, Embedded, Instance, Kernel};
use tilekiln_ir::{Const, DType, Interface, Param};

use crate::fenced::Fenced;
use crate::views::Placement;

/// Calls a generic function with the Rust type of a `DType`.
macro_rules! typed {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        typed!($dtype, $function($($argument),*), Bool bool, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64,
            U64 u64, F16 tilekiln::f16, BF16 tilekiln::bf16, F32 f32, F64 f64, F8E4M3 tilekiln::f8e4m3,
            F8E5M2 tilekiln::f8e5m2)
    };
    ($dtype:expr, $function:ident $arguments:tt, $($variant:ident $type:ty),*) => {
        match $dtype {
            $(DType::$variant => $function::<$type> $arguments,)*
        }
    };
}

/// A bundle of one instance, as build.rs would embed it. The runtime keeps it for good.
pub struct Program {
    launcher: &'static Launcher,
    embedded: &'static Embedded,
    interface: Interface,
}

/// The arguments that are still to be bound, and the blocks of those tensors.
struct Rest<'a> {
    program: &'a Program,
    device: &'a Device,
    placements: &'a [Placement],
    blocks: &'a mut [Vec<u8>],
    scalars: &'a [Const],
}

impl Program {
    /// `entry` finds a CPU function by its symbol.
    pub fn new(interface: &Interface, artifacts: Vec<Artifact>, entry: impl Fn(&str) -> CpuEntry) -> Program {
        let grids =
            artifacts.iter().flat_map(|artifact| if let Code::Cpu(grids) = &artifact.code { &grids[..] } else { &[] });
        let symbols: Vec<String> = grids.map(|grid| grid.symbol.clone()).collect();
        let entries = Vec::from_iter(symbols.iter().map(|symbol| entry(symbol))).leak();
        let interface = interface.clone();
        let instance = Instance { interface: interface.clone(), artifacts, ..Default::default() };
        let bytes = Bundle { kernels: vec![Kernel { path: "case".into(), instances: vec![instance] }], symbols }
            .to_bytes()
            .leak();
        let embedded =
            Embedded { bytes: bytes.as_ptr(), length: bytes.len(), entries: entries.as_ptr(), count: entries.len() };
        Program { launcher: Box::leak(Box::default()), embedded: Box::leak(Box::new(embedded)), interface }
    }

    /// Launches on views of `blocks`, and leaves in them what the kernel has.
    pub fn launch(
        &self,
        device: &Device,
        placements: &[Placement],
        blocks: &mut [Vec<u8>],
        scalars: &[Const],
    ) -> Result<()> {
        bind(Rest { program: self, device, placements, blocks, scalars }, Vec::new())
    }
}

/// Binds the next parameter, or launches. Each tensor lives in a frame of this recursion, which knows its type.
fn bind(rest: Rest<'_>, mut args: Vec<Arg<'_>>) -> Result<()> {
    fn scalar<T: Element>(value: Const) -> Arg<'static> {
        Arg::scalar(T::from_raw(value.bits))
    }
    let Program { launcher, embedded, interface } = rest.program;
    match interface.params.get(args.len()) {
        Some(Param::Tensor(_)) => return typed!(rest.placements[0].dtype, bind_tensor(rest, args)),
        Some(Param::Flag(_, value)) => args.push(Arg::scalar(*value)),
        Some(Param::Scalar(id)) => {
            let value = rest.scalars[id.as_u32() as usize];
            args.push(typed!(value.dtype, scalar(value)));
        }
        // SAFETY: the record and its code are never freed, and they belong to this launcher alone.
        None => return unsafe { launcher.launch(embedded, "case", &args) }.and_then(|()| rest.device.sync()),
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
