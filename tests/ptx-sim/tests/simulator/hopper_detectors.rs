//! Proves the detectors for wgmma, TMA and mbarriers, by breaking PTX that is right as Triton printed it.

use tilekiln_ptx_sim::FaultKind::{self, *};

use crate::corpus::{run, text};

const TMA: &str = "matmul_f16_tma";
const SPECIALIZED: &str = "matmul_specialized";
const REGISTERS: &str = "matmul_registers";

/// The text to find, which occurrence of it, and what to put there.
type Edit<'a> = (&'a str, usize, &'a str);

fn edited(name: &str, edits: &[Edit<'_>]) -> String {
    let mut ptx = text(&format!("{name}.sm_90a.ptx"));
    for &(old, nth, new) in edits {
        let start = ptx.match_indices(old).nth(nth).unwrap_or_else(|| panic!("no `{old}`")).0;
        ptx.replace_range(start..start + old.len(), new);
    }
    ptx
}

/// Expects a fault whose message, which quotes its line, contains each of `parts`.
#[track_caller]
fn check(name: &str, edits: &[Edit<'_>], kind: FaultKind, parts: &[&str]) {
    let fault = run(name, &edited(name, edits)).err().expect("a fault");
    assert_eq!(fault.kind, kind, "{fault}");
    assert!(parts.iter().all(|part| fault.to_string().contains(part)), "{fault}");
}

#[track_caller]
fn check_harmless(name: &str, edits: &[Edit<'_>]) {
    assert_eq!(run(name, &edited(name, edits)).unwrap_or_else(|fault| panic!("{fault}")).mismatch, None);
}

const WAIT: &str = "wgmma.wait_group.sync.aligned 0;";
const COMMIT: &str = "wgmma.commit_group.sync.aligned;";
const FENCE: &str = "wgmma.fence.sync.aligned;";
const PROXY: &str = "fence.proxy.async.shared::cta;";
const SPIN: &str = "@!complete bra.uni waitLoop;";
const TRY: &str = "mbarrier.try_wait.parity.shared::cta.b64 complete,";
/// Turns a wait into nothing.
const SKIP: &str = "mov.pred complete, 1; //";
const RELEASE: &str = "bar.sync \t0, 256;\n\t@%p24 mbarrier.arrive";

#[test]
fn a_register_is_out_of_reach_until_the_wait_for_its_wgmma() {
    check(TMA, &[(WAIT, 0, "")], UnfinishedWgmma, &["%r94 is read before the wait", "an accumulator", "cvt.rn"]);
    check(TMA, &[(WAIT, 0, "wgmma.wait_group.sync.aligned 1;")], UnfinishedWgmma, &["is read"]);
    check("attention", &[(COMMIT, 0, "")], UnfinishedWgmma, &["is read"]);
    let after_commit = |statement| format!("{COMMIT} {statement}");
    check(TMA, &[(COMMIT, 0, &after_commit("mov.b32 %r99, 0;"))], UnfinishedWgmma, &["%r99 is written"]);
    let clobber = after_commit("mov.b32 %r75, 0;");
    check("attention", &[(COMMIT, 1, &clobber)], UnfinishedWgmma, &["%r75 is written", "an input"]);
}

#[test]
fn a_wgmma_needs_a_fence_after_any_access_to_its_registers() {
    check(TMA, &[(FENCE, 0, "")], MissingWgmmaFence, &["%r93", "wgmma.mma_async"]);
    check("attention", &[(FENCE, 1, "")], MissingWgmmaFence, &["%r75"]);
    check("attention", &[(FENCE, 1, &format!("{FENCE} mov.b32 %r290, 0;"))], MissingWgmmaFence, &["%r290"]);
    check("attention", &[(FENCE, 1, &format!("{FENCE} mov.b32 %r0, %r290;"))], MissingWgmmaFence, &["%r290"]);
}

#[test]
fn a_load_must_be_seen_to_complete() {
    // The load comes first in the order of the warps here, and last there.
    check(TMA, &[(TRY, 0, SKIP)], UnobservedLoad, &["wgmma's read", "the TMA load at line"]);
    check(SPECIALIZED, &[(TRY, 0, SKIP)], UnobservedLoad, &["wgmma.mma_async", "the TMA load at line"]);
    check(REGISTERS, &[(TRY, 0, SKIP)], UnobservedLoad, &["ldmatrix"]);
    check(TMA, &[(SPIN, 0, ""), ("[%r25], %r90", 0, "[%r25], 1")], UnobservedLoad, &["wgmma's read"]);
    // One warp's wait serves the others only through a barrier.
    let one_warp = format!("setp.ge.u32 complete, %r1, 32; @!complete {TRY}");
    check_harmless(TMA, &[(TRY, 0, &one_warp)]);
    check(SPECIALIZED, &[(TRY, 0, &one_warp)], UnobservedLoad, &["wgmma.mma_async"]);
    // A load past the end of the loop.
    check(TMA, &[("%r4, -64", 0, "%r4, -32")], UnobservedLoad, &["no thread has waited for this TMA load"]);
}

#[test]
fn a_stage_is_free_only_when_all_its_readers_are_done() {
    check(SPECIALIZED, &[(TRY, 1, SKIP)], EarlyReuse, &["TMA write"]);
    check(TMA, &[("aligned 1;", 0, "aligned 2;")], EarlyReuse, &["every warp's wait for the wgmma"]);
    check(SPECIALIZED, &[(RELEASE, 0, "@%p24 mbarrier.arrive")], EarlyReuse, &["every warp's wait for the wgmma"]);
    let late_wait = [(WAIT, 0, ""), ("[%r94];", 0, &format!("[%r94]; {WAIT}"))];
    check(SPECIALIZED, &late_wait, EarlyReuse, &["every warp's wait for the wgmma"]);
}

/// Makes one lane of each of the first `warps` release a stage, after `prelude`.
fn by_lanes(warps: u32, prelude: &str) -> [String; 3] {
    let release =
        format!("{prelude} setp.lt.u32 %p0, %r2, {warps}; setp.eq.and.u32 %p0, %laneid, 0, %p0; @%p0 mbarrier.arrive");
    [release, format!("[%r64], {warps};"), format!("[%r66], {warps};")]
}

#[test]
fn one_lane_speaks_for_its_warps_wgmma_but_not_for_the_other_lanes_reads() {
    let outcome = |warps, prelude| {
        let [release, first, second] = by_lanes(warps, prelude);
        let edits = [(RELEASE, 0, &*release), ("[%r64], 1;", 0, &first), ("[%r66], 1;", 0, &second)];
        run(SPECIALIZED, &edited(SPECIALIZED, &edits)).map(|outcome| outcome.mismatch).map_err(|fault| fault.kind)
    };
    assert_eq!([8, 7].map(|warps| outcome(warps, "")), [Ok(None), Err(EarlyReuse)]);
    // Every thread also reads the stage's first word of `a`.
    let read = "shl.b32 %r0, %r109, 4; ld.shared.u32 %r0, [%r0];";
    let (fenced, met) = (format!("{read} {PROXY}"), format!("{read} bar.warp.sync -1;"));
    let both = format!("{fenced} bar.warp.sync -1;");
    let want = [Err(EarlyReuse), Err(EarlyReuse), Err(MissingProxyFence), Ok(None)];
    assert_eq!([read, &fenced, &met, &both].map(|prelude| outcome(8, prelude)), want);
}

#[test]
fn a_store_keeps_its_buffer_until_its_wait() {
    let wait = "cp.async.bulk.wait_group.read \t0;";
    check(SPECIALIZED, &[(wait, 0, "")], EarlyReuse, &["the wait for the TMA store", "stmatrix"]);
    check(SPECIALIZED, &[("bar.sync \t0, 256;", 0, "")], EarlyReuse, &["the wait for the TMA store"]);
    check(SPECIALIZED, &[(wait, 1, "")], UnfinishedStore, &["cp.async.bulk.tensor.3d.global"]);
    check(TMA, &[("cp.async.bulk.commit_group;", 0, "")], UnfinishedStore, &["the block ends"]);
}

#[test]
fn the_async_proxy_needs_a_fence_after_ordinary_accesses() {
    check("matmul_f16", &[(PROXY, 0, "")], MissingProxyFence, &["wgmma's read", "after the write"]);
    let wait = "cp.async.wait_group \t2;";
    check("matmul_f16", &[(PROXY, 0, ""), (wait, 0, &format!("{PROXY} {wait}"))], MissingProxyFence, &["wgmma's read"]);
    check_harmless("matmul_f16", &[(PROXY, 0, ""), (wait, 0, &format!("{wait} {PROXY}"))]);
    check(TMA, &[(PROXY, 0, "")], MissingProxyFence, &["TMA read", "after the write"]);
    check(TMA, &[(PROXY, 0, "fence.proxy.async.global;")], MissingProxyFence, &["TMA read"]);
    // Before the barrier, a warp's fence covers its own writes alone.
    check(TMA, &[(PROXY, 0, &format!("@%p19 {PROXY}"))], MissingProxyFence, &["TMA read"]);
    check(TMA, &[(&format!("{PROXY}\n\tbar.sync \t0;"), 0, PROXY)], SharedRace, &["TMA read"]);
    check("matmul_f16", &[(wait, 0, "")], UnfinishedCopy, &["wgmma's read"]);
}

#[test]
fn a_wrong_byte_count_is_named() {
    for (name, right, wrong) in
        [(TMA, "8192;", [0, 4096, 8176, 8208]), (SPECIALIZED, "49152;", [0, 16384, 49136, 49168])]
    {
        for bytes in wrong {
            let kind = if bytes == wrong[3] { TooManyBytesExpected } else { TooFewBytesExpected };
            let parts = [&format!("expects {bytes} bytes, but its loads bring"), "arrive.expect_tx"];
            check(name, &[(&format!("], {right}"), 0, &format!("], {bytes};"))], kind, &parts);
        }
    }
    check(TMA, &[("@%p6 cp.async", 0, "// ")], TooManyBytesExpected, &["expects 8192 bytes, but its loads bring 4096"]);
}

#[test]
fn a_deadlock_says_who_waits_for_what() {
    let parts = [
        "warps 0 to 7: waiting at line",
        "for phase 1 of",
        "; warp 10: waiting",
        "has 0 of its 1 arrivals",
        "warps 8 to 9",
    ];
    check(SPECIALIZED, &[("@%p24 mbarrier.arrive", 0, "// ")], Deadlock, &parts);
    check(TMA, &[("[%r5], 1;", 0, "[%r5], 2;")], Deadlock, &["1 of its 2 arrivals and 8192 of its 8192 bytes"]);
    check(SPECIALIZED, &[("\t240;", 0, " 248;")], Deadlock, &["while the block's pool has"]);
    let uneven = [(RELEASE, 0, "bar.sync 5, 288; @%p24 mbarrier.arrive")];
    check(SPECIALIZED, &uneven, Deadlock, &["barrier 5, which has 256 of its 288 threads"]);
}

#[test]
fn a_warpgroup_and_a_barriers_warps_stay_together() {
    check(TMA, &[("wgmma.mma_async", 0, "@%p19 wgmma.mma_async")], Divergence, &["not at this wgmma"]);
    check(
        SPECIALIZED,
        &[(RELEASE, 0, "bar.sync 5, 128; @%p24 mbarrier.arrive")],
        Divergence,
        &["more warps can reach"],
    );
    check(SPECIALIZED, &[("setmaxnreg.inc.sync.aligned.u32 \t40;", 0, "")], Divergence, &["all four warps"]);
    check(SPECIALIZED, &[("setmaxnreg.dec", 0, "setmaxnreg.inc")], InvalidOperand, &["a thread has 240 registers"]);
}

#[test]
fn an_mbarrier_lives_from_its_initialisation_to_its_invalidation() {
    check(TMA, &[("@%p2 mbarrier.init", 0, "// ")], MbarrierMisuse, &["offset 24584 is not initialised"]);
    check(TMA, &[("[%r6], 1;", 0, "[%r5], 1;")], MbarrierMisuse, &["initialised twice"]);
    check(TMA, &[("%r8, 24592", 0, "%r8, 16")], MbarrierMisuse, &["TMA write", "overlaps the mbarrier"]);
    check(TMA, &[("@%p1 mbarrier.init", 0, "mbarrier.init")], MbarrierMisuse, &["initialised twice"]);
}

#[test]
fn tma_keeps_its_alignments() {
    check(TMA, &[("%r8, 12288", 0, "%r8, 12352")], Misaligned, &["not at a multiple of 128"]);
    check(TMA, &[("%r11, 32", 0, "%r11, 36")], Misaligned, &["the inner coordinate 36"]);
    check(TMA, &[("[%rd16, {%r51,", 0, "[%rd16, {-8,")], InvalidOperand, &["negative coordinates"]);
    check(TMA, &[("[%rd16,", 0, "[%rd16+32,")], Misaligned, &["tensor map"]);
    check(TMA, &[("cvta.param.u64 \t%rd16", 0, "cvta.shared.u64 %rd16")], InvalidOperand, &["an encoded tensor map"]);
    check(TMA, &[("[%rd16, {%r51,", 0, "[%rd16, {0,")], GlobalRace, &["TMA write"]);
}

#[test]
fn a_wrong_descriptor_misses_the_result() {
    let misses = |name, edit| run(name, &edited(name, &[edit])).unwrap().mismatch.is_some();
    // The swizzle of `a` goes from 64 bytes to 32, and then it loses its transposition.
    assert!(misses(TMA, ("-9223371899415822336", 0, "-4611685880988434432")));
    assert!(misses("matmul_swizzle32_at_bt", ("1, 1, 1, 0;", 0, "1, 1, 0, 0;")));
}

#[test]
fn counts_the_sectors_of_boxes() {
    let total = run(TMA, &edited(TMA, &[])).unwrap().profile.total();
    // Rows of `a` have 272 bytes, read as four boxes of 64 and one of 16. Every other row starts within a sector.
    let a = 35 * (4 * 2 + 1) + 35 * (4 * 3 + 1);
    // Rows of `b` and `c` have 176 bytes, as boxes of 128 and 48.
    let two_rows = (4 + 2) + (5 + 2);
    assert_eq!((total.global_load_sectors, total.global_store_sectors), (2 * (a + 68 * two_rows), 35 * two_rows));
}
