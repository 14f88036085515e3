//! What the fuse pass makes of kernels that call other kernels, as a user writes them, and what it says about that.

extern crate tilekiln_build as tilekiln;

mod blocks;
mod layers;

use tilekiln::__private::captured;
use tilekiln_ir::interpreter::{Cut, Sample};
use tilekiln_ir::{Kernel, check_rules};
use tilekiln_passes::{fuse, temps};

/// Fuses a kernel, and compares it with the original. Returns its decisions, a line each.
fn fused(original: &Kernel) -> (Kernel, String) {
    let mut kernel = original.clone();
    let decisions = fuse(&mut kernel).iter().map(|decision| format!("{decision}\n")).collect();
    check_rules(&kernel).unwrap_or_else(|fault| panic!("{fault}\n{kernel}"));
    let sizes = original.interface.dims.values().map(String::as_str).zip([5, 8, 4]);
    let inputs = Sample::new(original, &Vec::from_iter(sizes), 1);
    // An addition after a dot may become one more term of its sum, which is not rounded apart.
    let expected = inputs.run(original, Cut::Whole).unwrap();
    assert_eq!(inputs.run(&kernel, Cut::Whole).unwrap().difference(&expected, 1e-6), None, "{kernel}");
    (kernel, decisions)
}

#[test]
fn each_block_fuses_as_its_comment_says() {
    let (mut checked, mut failures) = (0, String::new());
    for block in include_str!("blocks.rs").split("\n// ").skip(1) {
        let expected = block.lines().next().unwrap();
        let name = block.split("pub fn ").nth(1).and_then(|rest| rest.split('(').next()).unwrap();
        for original in captured(name).unwrap_or_else(|message| panic!("{message}")) {
            let (kernel, decisions) = fused(&original);
            let found = format!("{} {}", kernel.grids.len(), temps(&kernel).len());
            if found != expected {
                failures += &format!("`{name}` has {found} grids and temps, not {expected}:\n{decisions}\n");
            }
            checked += 1;
        }
    }
    assert!(failures.is_empty() && checked > 30, "{checked} checked\n{failures}");
}

#[test]
fn decisions_speak_in_the_users_names_and_lines() {
    let (_, decisions) = fused(&captured("feed_forward").unwrap()[0]);
    let line = |kernel: &str| {
        let start = format!("pub fn {kernel}(");
        2 + include_str!("layers.rs").lines().position(|line| line.starts_with(&start)).unwrap()
    };
    let mut decisions = decisions.replace("compiler/build/tests/fusion/layers.rs:", "");
    for kernel in ["rms_norm", "linear", "swiglu", "add_in_place"] {
        decisions = decisions.replace(&format!("({}:", line(kernel)), &format!("({kernel}:"));
    }
    let expected = "\
made the grid of `hidden` (swiglu:5) an epilogue of the grid of `up` (linear:5), because each iteration reads of `up` just what it has stored
made the grid of `x` (add_in_place:5) an epilogue of the grid of `down` (linear:5), because each iteration reads of `down` just what it has stored
made the grid of `hidden` (linear:5) an epilogue of the grid of `gate` (linear:5), because each iteration reads of `gate` just what it has stored
kept the grid of `normed` (rms_norm:5) apart from the grid of `hidden` (linear:5), because the first would run again for each span of `n`
kept the grid of `hidden` (linear:5) apart from the grid of `x` (linear:5), because the first would run again for each span of `n`
";
    assert_eq!(decisions, expected, "{decisions}");
}
