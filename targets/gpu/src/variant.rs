//! The variants of a rung, and what each may assume.

use tilekiln_bundle::Guard;
use tilekiln_ir::{Access, Affine, Axis, Coord, Kernel, Range, Size, SizeOp, TensorId};
use tilekiln_passes::Roles;

use crate::layout::capacity;
use crate::target::Target;

/// What one artifact assumes, under guards.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub name: &'static str,
    /// Whether sizes and offsets fit 32 bits.
    pub near: bool,
    /// Whether rows are dense and aligned.
    pub dense: bool,
    /// The length up to which a reduced axis stays in registers.
    pub row: Option<u32>,
    /// Whether the variant is for short rows, or for dots with few rows.
    pub thin: bool,
    /// Whether the variant is for products with so many tiles that each can be twice as large.
    pub wide: bool,
}

impl Variant {
    /// The variants that a rung may have, in order of preference. The last is for all arguments.
    pub fn all(target: &Target) -> Vec<Variant> {
        // A binding is too small for offsets of more than 32 bits.
        let any = Variant { name: "any", near: !target.warps, dense: false, row: None, thin: false, wide: false };
        let main = Variant { name: "main", near: true, dense: true, row: Some(8192), ..any };
        if target.warps {
            let thin = Variant { name: "thin", row: Some(1024), thin: true, ..main };
            let wide = target.warpgroups.then_some(Variant { name: "wide", wide: true, ..main });
            [thin].into_iter().chain(wide).chain([main, any]).collect()
        } else {
            vec![Variant { row: Some(2048), ..main }, any]
        }
    }
}

/// An access that steps through its tensor's last dimension along one axis.
pub struct Run {
    pub axis: Axis,
    /// How many of the axis' low bits one instruction may cover.
    pub bits: usize,
    tensor: TensorId,
    /// What must be a multiple of the elements in a vector, so that each is aligned, and wholly in range or out of it.
    multiples: Vec<Size>,
}

impl Run {
    pub fn of(kernel: &Kernel, target: &Target, variant: &Variant, tensor: TensorId, index: &[Coord]) -> Option<Run> {
        let axis = Roles::contiguous(kernel, index).into_iter().max_by_key(|&axis| capacity(kernel, axis))?;
        let mut run = Run { axis, bits: 0, tensor, multiples: Vec::new() };
        if let (Range::Sizes(start, end), true) = (&kernel.axes[axis].range, variant.dense) {
            let (data, mut affine) = (&kernel.interface.tensors[tensor], Affine::of(kernel, *index.last()?));
            affine.axes.remove(&axis);
            run.multiples = vec![start.clone(), end.clone(), data.shape.last()?.clone(), affine.constant];
            run.multiples.extend(affine.axes.into_values().chain(affine.opaque.into_values()));
            let most = target.vector(data.dtype).min(capacity(kernel, axis)).ilog2() as usize;
            run.bits = (1..=most).rev().find(|&bits| run.guards(kernel, bits).is_some()).unwrap_or(0);
        }
        Some(run)
    }

    /// What must hold for instructions that cover `bits`; nothing if that cannot hold, or seldom would.
    pub fn guards(&self, kernel: &Kernel, bits: usize) -> Option<Vec<Guard>> {
        let data = &kernel.interface.tensors[self.tensor];
        let mut guards = Vec::new();
        for size in self.multiples.iter().filter(|size| !is_multiple(size, 1 << bits)) {
            if size.as_const().is_some() || is_odd_by_design(size, 1 << bits) {
                return None;
            }
            guards.push(Guard::MultipleOf(size.clone(), 1 << bits));
        }
        if data.access != Access::Temp && bits > 0 {
            guards.push(Guard::Aligned(self.tensor, data.dtype.bytes() << bits));
        }
        Some(guards)
    }
}

fn is_multiple(size: &Size, factor: i64) -> bool {
    match size {
        _ if factor == 1 => true,
        Size::Const(value) => value % factor == 0,
        Size::Apply(SizeOp::Mul, parts) => parts.iter().any(|part| is_multiple(part, factor)),
        Size::Apply(SizeOp::Add | SizeOp::Sub, parts) => parts.iter().all(|part| is_multiple(part, factor)),
        _ => false,
    }
}

/// Whether `size` counts blocks or has an offset, so that round dimensions do not make it round.
fn is_odd_by_design(size: &Size, factor: i64) -> bool {
    match size {
        Size::Dim(_) => false,
        Size::Const(value) => value % factor != 0,
        Size::Apply(SizeOp::Mul, parts) => parts.iter().all(|part| is_odd_by_design(part, factor)),
        Size::Apply(SizeOp::Add | SizeOp::Sub, parts) => parts.iter().any(|part| is_odd_by_design(part, factor)),
        Size::Apply(SizeOp::Div, parts) => parts[1].as_const().is_none_or(|divisor| divisor > 4),
        Size::Apply(..) => true,
    }
}
