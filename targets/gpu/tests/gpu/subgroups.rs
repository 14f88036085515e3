//! The upper WGSL rung at every size of subgroup.
//!
//! lavapipe has only 4, 8 and 16 lanes, in the order of the local index. So these tests rewrite real shaders to take
//! their built-in values and shuffles from a model in workgroup memory, which deals invocations to lanes out of order.

use tilekiln_bundle::{Arch, Code, GpuGrid};
use tilekiln_ir::interpreter::Cut;
use tilekiln_ptx_report::Host;

use crate::check::{WITH_GPUS, fixture, parse, sample, wgsl};

/// Gives a shader subgroups of `size` lanes, of which at most `active` hold an invocation.
fn pose(grid: &mut GpuGrid, size: u32, active: u32) {
    let (threads, active) = (grid.threads, active.min(grid.threads));
    let numbers = format!(
        "let turn = (index * 37u + 11u) % {threads}u;
         let subgroup = turn / {active}u; let lane = turn % {active}u;
         let subgroups = {threads}u / {active}u; let subgroup_size = {size}u;
         place = turn;
         let full ="
    );
    let shuffle = format!(
        "var<private> place: u32;
         var<workgroup> exchange: array<u32, {threads}>;
         fn subgroupShuffleXor(value: u32, mask: u32) -> u32 {{
           workgroupBarrier(); exchange[place] = value; workgroupBarrier();
           return select(0x7fc0dead, exchange[(place ^ mask) % {threads}u], mask < {active}u);
         }}"
    );
    assert!(grid.source.contains("subgroupShuffleXor") && grid.source.contains("let full ="));
    let lines: Vec<&str> = grid.source.lines().filter(|line| !line.contains("@builtin(subgroup_")).collect();
    grid.source = (lines.join("\n").replace("let full =", &numbers) + &shuffle).into();
}

#[test]
fn folds_are_right_at_every_size() {
    let (kernel, fused) = parse(
        "kernel fold(ones: &f32[256], x: &i32[4, 256], count: &mut f32[], rows: &mut i32[4], sums: &mut i32[4, 256]) {
           grid {
             r = whole(4); c = whole(256)
             %ones = load ones[c]; %count = reduce add %ones over c; store count[] = %count
             %x = load x[r, c]; %rows = reduce add %x over c; store rows[r] = %rows
             %sums = scan add %x over c; store sums[r, c] = %sums
           }
         }",
    );
    let sample = sample(&kernel, &[]).with("ones", &[1.0]);
    let (expected, artifacts) =
        (sample.run(&kernel, Cut::Whole).unwrap(), tilekiln_gpu::compile(&fused, Arch::WgslSubgroups));
    let full = [4, 8, 16, 32, 64, 128].map(|size| (size, size));
    for (size, active) in full.into_iter().chain([(32, 16)]).filter(|_| *WITH_GPUS) {
        let mut artifact = artifacts.as_ref().unwrap().last().unwrap().clone();
        let Code::Wgsl(grids) = &mut artifact.code else { panic!("the rung is not WGSL") };
        assert_eq!(grids[0].threads, 256);
        pose(&mut grids[0], size, active);
        let found = crate::lavapipe::run(Host { artifact: &artifact, sample: &sample }, &kernel.interface).sample;
        assert_eq!((found.get("count"), found.difference(&expected, 0.0)), (vec![256.0], None), "{active} of {size}");
    }
}

#[test]
fn a_reduction_takes_one_barrier() {
    let barriers = |arch| wgsl(&fixture("softmax"), arch, "main").matches("workgroupBarrier").count();
    assert_eq!([Arch::WgslSubgroups, Arch::WgslCore].map(barriers), [2, 6]);
}
