//! Proves each detector by breaking PTX that is right as Triton printed it.

use tilekiln_ptx_sim::{
    Fault,
    FaultKind::{self, *},
};

use crate::corpus::{run, text};

/// Replaces the `nth` occurrence of `old`, and expects a fault at a line that contains `culprit`.
#[track_caller]
fn check(name: &str, (old, nth): (&str, usize), new: &str, kind: FaultKind, culprit: &str) -> Fault {
    let mut ptx = text(&format!("{name}.sm_80.ptx"));
    let start = ptx.match_indices(old).nth(nth).expect("the text to replace").0;
    ptx.replace_range(start..start + old.len(), new);
    let fault = run(name, &ptx).err().expect("a fault");
    assert_eq!(fault.kind, kind, "{fault}");
    let line = ptx.lines().nth(fault.site.as_ref().unwrap().line as usize - 1).unwrap();
    assert!(line.contains(culprit), "{fault}");
    fault
}

#[test]
fn a_missing_mask_is_out_of_bounds() {
    let fault = check("int_ops", ("@%p1 ld", 0), "ld", OutOfBounds, "ld.global");
    assert_eq!(
        fault.to_string(),
        "out-of-bounds access in `int_ops`: read of 4 bytes at offset 4000 of a global allocation of 4000 bytes\n  \
         thread [104, 0, 0] of block [7, 0, 0], at line 30: ld.global.b32 { %r1 }, [ %rd1 + 0 ];"
    );
    check("vector_add", ("@%p2 st", 0), "st", OutOfBounds, "st.global");
    check("matmul_f16", ("0x10, %r49", 0), "0x10", OutOfBounds, "cp.async");
    check("softmax", ("%r24, 12", 0), "%r24, 12; add.s32 %r25, %r25, 4", OutOfBounds, "st.shared");
}

#[test]
fn a_missing_mask_on_a_store_races_with_the_next_row() {
    let fault = check("softmax", ("@%p2 st", 0), "st", GlobalRace, "st.global");
    assert!(fault.detail.ends_with("by thread [75, 0, 0] of block [0, 0, 0]"), "{fault}");
}

#[test]
fn a_shifted_address_is_misaligned() {
    check("int_ops", ("%rd1 + 0", 0), "%rd1 + 2", Misaligned, "ld.global");
    check("matmul_f16", ("[%r100+2048]", 0), "[%r100+2056]", Misaligned, "ldmatrix");
    check("matmul_f16", ("%rd5 + 0", 0), "%rd5 + 8", Misaligned, "cp.async");
}

#[test]
fn a_masked_load_without_its_default_leaves_the_register_undefined() {
    let fault = check("softmax", ("mov.u32 %r3, %r2;", 0), "", UninitializedRegister, "max.f32");
    assert_eq!((&*fault.detail, fault.site.unwrap().thread), ("%r3 holds no value", [75, 0, 0]));
}

#[test]
fn memory_that_nothing_wrote_cannot_be_read() {
    check("softmax", ("st.shared.b32 \t[%r27], %r23;", 0), "", UninitializedMemory, "ld.shared");
    check("vector_add", ("[vector_add_param_0]", 0), "[vector_add_param_2]", UninitializedMemory, "ld.global");
}

#[test]
fn a_conditional_barrier_diverges() {
    check("softmax", ("bar.sync", 0), "@%p2 bar.sync", Divergence, "bar.sync");
    let whole_warps = "setp.lt.u32 %p0, %r6, 64; @%p0 bar.sync 0; st.shared";
    check("softmax", ("st.shared", 0), whole_warps, Divergence, "bar.sync");
    check("softmax", ("shfl.sync", 0), "@%p2 shfl.sync", Divergence, "shfl.sync");
    check("matmul_f16", ("ldmatrix", 0), "setp.ne.u32 %p0, %r2, 5; @%p0 ldmatrix", Divergence, "ldmatrix");
}

#[test]
fn a_missing_barrier_is_caught() {
    // A warp reads the partial results while others write them.
    check("softmax", ("bar.sync \t0;", 0), "", SharedRace, "ld.shared");
    // The second reduction overwrites what the first still reads.
    check("softmax", ("bar.sync \t0;", 1), "", SharedRace, "shared");
    check("layer_norm", ("bar.sync \t0;", 3), "", SharedRace, "shared");
}

#[test]
fn a_missing_or_lax_wait_is_caught() {
    check("matmul_f16", ("cp.async.wait_group \t2;", 0), "", UnfinishedCopy, "ldmatrix");
    let in_the_loop = "cp.async.wait_group \t2;\n\tcp.async.wait_group \t2;";
    check("matmul_f16", (in_the_loop, 0), "cp.async.wait_group 3;", UnfinishedCopy, "ldmatrix");
    check("matmul_f16", ("cp.async.commit_group;", 3), "", UnfinishedCopy, "ldmatrix");
}

#[test]
fn each_barrier_that_a_pipelined_matmul_needs_is_missed() {
    let ptx = text("matmul_f16.sm_80.ptx");
    for (start, barrier) in ptx.match_indices("bar.sync \t0;") {
        let fault = run("matmul_f16", &[&ptx[..start], &ptx[start + barrier.len()..]].concat()).err();
        let kind = fault.map(|fault| fault.kind);
        let line = ptx[..start].lines().count();
        // The barrier that opens the loop repeats the one that closes it.
        let redundant = line == 251;
        let noticed = matches!(kind, Some(SharedRace | UnfinishedCopy | UninitializedMemory));
        assert!(if redundant { kind.is_none() } else { noticed }, "line {line}: {kind:?}");
    }
}

#[test]
fn an_endless_loop_is_an_error() {
    check("vector_add", ("ret;", 0), "again: bra again;", Runaway, "bra");
}
