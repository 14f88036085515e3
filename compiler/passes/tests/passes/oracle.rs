//! Comparing a kernel with its original on the interpreter, and a table that tests can steer.

use std::collections::BTreeMap;

use tilekiln_ir::interpreter::{Cut, Sample};
use tilekiln_ir::{Axes, Axis, AxisKind, DType, Grid, Kernel, verify};
use tilekiln_passes::{Roles, Table, Wish, length_bound, schedule};

/// Sizes for the dimensions in turn: ragged, even, single and empty.
const SIZES: [[i64; 4]; 6] = [[5, 7, 3, 6], [4, 8, 2, 4], [7, 2, 6, 1], [1, 1, 1, 2], [0, 3, 2, 5], [3, 0, 0, 2]];

/// Seeded arguments at each of those sizes that the kernel allows, with what it makes of them.
pub fn expectations(kernel: &Kernel) -> Vec<(Sample, Sample)> {
    let allowed = |sizes: &&[i64; 4]| {
        let dims: Vec<i64> = sizes.iter().copied().cycle().take(kernel.interface.dims.len()).collect();
        let extents = kernel.interface.tensors.values().flat_map(|tensor| &tensor.shape);
        extents.chain(kernel.interface.checks.iter().map(|check| &check.size)).all(|size| size.eval(&dims).is_some())
    };
    let sizes = SIZES.iter().filter(allowed).map(|sizes| {
        kernel.interface.dims.values().map(String::as_str).zip(sizes.iter().copied().cycle()).collect::<Vec<_>>()
    });
    let pairs: Vec<_> =
        sizes.zip(1..).map(|(dims, seed)| expectation(kernel, Sample::new(kernel, &dims, seed))).collect();
    assert!(pairs.len() >= 2, "too few sizes suit `{}`", kernel.name);
    pairs
}

pub fn expectation(kernel: &Kernel, inputs: Sample) -> (Sample, Sample) {
    let outputs = inputs.run(kernel, Cut::Whole).unwrap_or_else(|fault| panic!("{fault}\n{kernel}"));
    (inputs, outputs)
}

/// Fails unless `after` is well-formed and, at every cut, gives what `original` gave.
#[track_caller]
pub fn assert_same(original: &Kernel, after: &Kernel, expectations: &[(Sample, Sample)]) {
    let fail = |fault: String| -> ! {
        let [original, after] = [original, after].map(Kernel::to_string_without_locations);
        panic!("{fault}\n{original}\nbecame\n{after}")
    };
    verify(after).unwrap_or_else(|fault| fail(fault.to_string()));
    // Sums may change their order, and so an f16 result by its last bit. Integers are compared exactly.
    let has_halves = original.interface.tensors.values().any(|tensor| tensor.dtype == DType::F16);
    let tolerance = if has_halves { 1e-3 } else { 1e-5 };
    let cuts = if after.masked { &[Cut::Scheduled][..] } else { &Cut::ALL };
    for (inputs, expected) in expectations {
        for &cut in cuts {
            let found = inputs.run(after, cut).unwrap_or_else(|fault| fail(fault.to_string()));
            if let Some(difference) = found.difference(expected, tolerance) {
                fail(format!("{difference}, with dimensions {:?} and {cut:?}", inputs.dims));
            }
        }
    }
}

/// The whole axes of all grids.
pub fn whole_axes(kernel: &Kernel) -> Vec<Axis> {
    let axes = kernel.grids.iter().flat_map(|grid| Roles::of(kernel, grid).of.into_keys());
    axes.filter(|&axis| kernel.axes[axis].kind == AxisKind::Whole).collect()
}

/// The kernel with spans of `span` lanes. The whole axes whose bits are set in `long` become long, and the rest stay.
pub fn scheduled(kernel: &Kernel, span: u32, long: u64) -> Kernel {
    let chosen = whole_axes(kernel).into_iter().enumerate().filter(|(bit, _)| long >> (bit % 64) & 1 == 1);
    let mut kernel = kernel.clone();
    schedule(&mut kernel, &Uniform { span, long: chosen.map(|(_, axis)| axis).collect() });
    kernel
}

struct Uniform {
    span: u32,
    long: Axes,
}

impl Table for Uniform {
    fn wishes(&self, kernel: &Kernel, _: &Grid, roles: &Roles) -> BTreeMap<Axis, Wish> {
        let wish = |axis| {
            let whole = length_bound(kernel, axis).map_or(1024, |bound| bound.max(1) as u32);
            let stays = !self.long.contains(&axis);
            Wish { span: self.span, least: 1, whole: if stays { whole } else { 0 }, guarded: stays }
        };
        roles.of.keys().map(|&axis| (axis, wish(axis))).collect()
    }

    /// An even span stands for a GPU, which pads to powers of two.
    fn pad(&self, lanes: u32) -> u32 {
        if self.span.is_multiple_of(2) { lanes.next_power_of_two() } else { lanes }
    }

    fn fits(&self, _: &Kernel, _: &Grid) -> bool {
        true
    }
}
