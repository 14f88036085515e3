//! Refuses what a rung cannot do, before anything is lowered.

use tilekiln_ir::{BinaryOp, DType, Diagnostic, Grid, Kernel, Location, Op, Stmt, TensorId, UnaryOp};

use crate::layout::{bit_count, capacity};
use crate::plan::shapes;
use crate::target::Target;

/// The base-2 logarithm of the most elements in a tile: 256 for each thread, which is already more than fit registers.
const MOST_BITS: usize = 16;

/// Refuses a scheduled grid with a tile that could not be cut small enough.
pub fn check_tiles(kernel: &Kernel, grid: &Grid) -> Result<(), Diagnostic> {
    let Some(shape) = shapes(kernel, grid).into_iter().find(|shape| bit_count(kernel, shape) > MOST_BITS) else {
        return Ok(());
    };
    let long = shape.iter().filter(|&&axis| capacity(kernel, axis) > 1);
    let names: Vec<String> = long.map(|&axis| format!("`{}`", kernel.axes[axis].name)).collect();
    let message =
        format!("a tile over {} has more than the {} elements that a GPU can hold", names.join(", "), 1 << MOST_BITS);
    Err(Diagnostic::new(&grid.location, message)
        .with_help("a loop carries it whole, so put one of its axes in the grid"))
}

/// Refuses the types and functions that the rung lacks.
pub fn check(kernel: &Kernel, target: &Target) -> Result<(), Diagnostic> {
    let refuse = |location: &Location, what: String, help: &str| {
        let rung = format!("{}:{}", target.arch.device(), target.arch);
        Err(Diagnostic::new(location, format!("{rung} has no {what}")).with_help(help))
    };
    let tensor = |tensor: TensorId, location: &Location| match &kernel.interface.tensors[tensor] {
        data if target.is_wgsl() && data.dtype.bytes() == 8 => {
            let what = format!("64-bit types, and `{}` holds {}", data.name, data.dtype);
            refuse(location, what, "use a 32-bit type, or another device")
        }
        _ => Ok(()),
    };
    for stmt in kernel.grids.iter().flat_map(|grid| grid.body.walk()) {
        if let Stmt::Store { tensor: stored, location, .. } = stmt {
            tensor(*stored, location)?;
        }
        for data in stmt.results().into_iter().map(|value| &kernel.values[value]) {
            if let Op::Load { tensor: loaded, .. } = data.op {
                tensor(loaded, &data.location)?;
            }
            // WGSL gets 64-bit integers as pairs of words, for loop bounds and seeds, but cannot convert them.
            let other = if let Op::Cast(from) = data.op { kernel.values[from].dtype } else { data.dtype };
            let wide = [data.dtype, other].into_iter().find(|dtype| dtype.bytes() == 8);
            if let Some(wide) = wide.filter(|_| target.is_wgsl() && (data.dtype.is_float() || other.is_float())) {
                let what = format!("64-bit types, and this computes with {wide}");
                return refuse(&data.location, what, "use a 32-bit type, or another device");
            }
            let function = match data.op {
                Op::Unary(op, _) if op > UnaryOp::Rsqrt => op.name(),
                Op::Binary(op @ BinaryOp::Pow, ..) => op.name(),
                _ => continue,
            };
            if data.dtype == DType::F64 {
                return refuse(&data.location, format!("`{function}` of f64"), "cast to f32 first, or use the CPU");
            }
        }
    }
    Ok(())
}
