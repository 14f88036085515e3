//! Text and host accesses that must be errors.

use tilekiln_ptx_sim::{Device, Module};

use crate::snippet::{FIRST_LINE, module};

#[track_caller]
fn check(header: &str, statement: &str, want: &str) {
    let error = Module::parse(&module(header, statement)).err().expect("an error");
    assert!(error.message.ends_with(want), "{error}");
    assert_eq!(error.line, FIRST_LINE);
}

const SM_75: &str = ".version 6.3 .target sm_75";
const SM_80: &str = ".version 7.0 .target sm_80";

#[test]
fn unknown_and_ill_formed_instructions() {
    check(SM_80, "frob.b32 %r1;", "`frob.b32`: unknown instruction");
    check(SM_80, "add.frob.s32 %r1, 1, 2;", "`.frob` is unknown or not allowed here");
    check(SM_80, "add.ftz.f64 %d1, 1.0, 2.0;", "`.ftz` is unknown or not allowed here");
    check(SM_80, "cvt.sat.s32.u16 %r1, %h1;", "`.sat` is unknown or not allowed here");
    check(SM_80, "ld.volatile.global.cs.b32 %r1, [%global];", "`.cs` is unknown or not allowed here");
    check(SM_80, "fma.f32 %r1, 1.0, 2.0, 3.0;", "needs a rounding modifier");
    check(SM_80, "cvt.s32.f32 %r1, 1.0;", "needs a rounding modifier such as `.rni`");
    check(SM_80, "mul.s32 %r1, 1, 2;", "needs `.lo` or `.hi` or `.wide`");
    check(SM_80, "add.s32 %r1, 1;", "too few operands");
    check(SM_80, "add.s32 %r1, 1, 2, 3;", "too many operands");
    check(SM_80, "add.s32 %r1, %d1, 2;", "`%d1` has the wrong type");
    check(SM_80, "add.s32 %r16, 1, 2;", "`%r16` is not declared");
    check(SM_80, "{ .reg .b32 inner; } mov.b32 inner, 1;", "`inner` is not declared");
    check(SM_80, "ld.global.u32 %r1, [room];", "`room` is not an address in this state space");
    check(SM_80, "bra nowhere;", "there is no label `nowhere`");
    check(SM_80, "bar.sync 16, 64;", "a barrier's number is at most 15");
}

#[test]
fn instructions_newer_than_the_header() {
    let too_old = "needs .target sm_80, but the module has sm_75";
    check(SM_75, "cp.async.commit_group;", too_old);
    check(SM_75, "max.NaN.f32 %r1, 1.0, 2.0;", too_old);
    check(SM_75, "cvt.rn.bf16.f32 %h1, 1.0;", too_old);
    check(SM_75, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32;", too_old);
    check(
        SM_75,
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [room];",
        "needs .version 6.5, but the module has 6.3",
    );
    check(SM_80, "cvt.f32.bf16 %r1, %h1;", "needs .version 7.1, but the module has 7.0");
    check(SM_80, "add.bf16 %h1, %h1, %h1;", "needs .target sm_90, but the module has sm_80");
    let error = Module::parse(&module(".version 6.5 .target sm_80", "")).err().unwrap();
    assert_eq!(error.to_string(), "line 1: `sm_80` needs .version 7.0");
}

#[test]
fn hoppers_instructions_need_their_header_and_shapes() {
    const SM_90A: &str = ".version 8.0 .target sm_90a";
    check(".version 8.0 .target sm_90", "wgmma.fence.sync.aligned;", "needs .target sm_90a, but the module has sm_90");
    check(".version 8.6 .target sm_100a", "wgmma.fence.sync.aligned;", "but the module has sm_100a");
    for statement in ["fence.proxy.async;", "elect.sync _|%p1, -1;", "cp.async.bulk.commit_group;"] {
        check(SM_80, statement, "needs .target sm_90, but the module has sm_80");
        check(".version 7.8 .target sm_90", statement, "needs .version 8.0, but the module has 7.8");
    }
    let load = "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [room], [%d1, {0}], [room];";
    check(SM_90A, load, "needs .version 8.6, but the module has 8.0");
    check(SM_90A, &load.replace("cta", "cluster"), "expected a tensor map and 2 coordinates in brackets");
    for shape in ["m64n8k8.f32.f16.f16", "m64n264k16.f32.f16.f16", "m64n40k32.s32.s8.s8"] {
        check(SM_90A, &format!("wgmma.mma_async.sync.aligned.{shape};"), "these types have no such shape");
    }
    check(SM_90A, "wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.u8;", "needs .version 8.4, but the module has 8.0");
    let transposed = "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%r1, %r2, %r3, %r4}, 0, 0, 1, 1, 1, 0, 1;";
    check(SM_90A, transposed, "too many operands");
    check(SM_90A, "setmaxnreg.dec.sync.aligned.u32 20;", "the count must be a multiple of 8 from 24 to 256");
    check(SM_90A, "setmaxnreg.dec.sync.aligned.u32 24;", "to fix the registers at launch");
}

#[test]
fn text_cut_short_is_an_error() {
    let text = crate::corpus::text("layer_norm.sm_80.ptx");
    for end in text.find(".entry").unwrap() + 1..text.trim_end().len() {
        assert!(Module::parse(&text[..end]).is_err(), "{}", &text[..end]);
    }
}

#[test]
fn the_host_stays_within_live_allocations() {
    let (mut device, mut other) = (Device::default(), Device::default());
    let (first, second) = (device.allocate(10).unwrap(), device.allocate(10).unwrap());
    device.write(first, &[1, 2]).unwrap();
    device.copy(second + 1, first, 3).unwrap();
    assert_eq!(device.read(second, 4).unwrap(), [0xcd, 1, 2, 0xcd]);
    let error = device.write(first + 8, &[0; 3]).unwrap_err();
    assert_eq!(error.to_string(), "out-of-bounds access: 3 bytes at offset 8 of a global allocation of 10 bytes");
    assert!(other.read(first, 1).is_err() && device.free(first + 1).is_err() && device.allocate(usize::MAX).is_err());
    assert_eq!(device.free(first), Ok(10));
    assert!(device.read(first, 1).is_err() && device.free(first).is_err());
}
