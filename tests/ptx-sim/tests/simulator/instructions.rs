//! The corners of single instructions, with values worked out from the PTX manual.

use crate::snippet::run;

/// Each line is `statements => bits`. The statements leave their result in `%p1`, `%h1`, `%r1` or `%d1`, whichever the
/// last of them names first.
#[track_caller]
fn check(table: &str) {
    let mut wrong = Vec::new();
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (statements, want) = line.split_once(" => ").unwrap();
        let last = statements.rsplit(';').next().unwrap();
        let collect = match &last[last.find('%').unwrap()..][..3] {
            "%p1" => "selp.b64 %out, 1, 0, %p1",
            "%h1" => "cvt.u64.u16 %out, %h1",
            "%r1" => "cvt.u64.u32 %out, %r1",
            _ => "mov.b64 %out, %d1",
        };
        let got = run(1, 1, &format!("{statements}; {collect};")).unwrap().0[0];
        if got != u64::from_str_radix(want, 16).unwrap() {
            wrong.push(format!("{line}, but got {got:x}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn integers() {
    check(
        "add.sat.s32 %r1, 0x7fffffff, 1 => 7fffffff
        sub.u16 %h1, 0, 1 => ffff
        add.cc.u32 %r2, -1, 1; addc.u32 %r1, 5, 0 => 6
        sub.cc.u32 %r2, 0, 1; subc.u32 %r1, 5, 0 => 4
        mul.hi.s32 %r1, -2, 3 => ffffffff
        mul.hi.u64 %d1, -1, -1 => fffffffffffffffe
        mul.hi.s64 %d1, -1, -1 => 0
        mul.wide.s16 %r1, -2, 3 => fffffffa
        mad.wide.u32 %d1, -1, 2, 2 => 200000000
        div.s32 %r1, -7, 2 => fffffffd
        div.s64 %d1, 0x8000000000000000, -1 => 8000000000000000
        div.u32 %r1, 7, 0 => ffffffff
        rem.s16 %h1, -7, 2 => ffff
        min.s32 %r1, -1, 1 => ffffffff
        min.u32 %r1, -1, 1 => 1
        abs.s32 %r1, 0x80000000 => 80000000
        dp4a.s32.u32 %r1, 0x000002ff, 0x000003ff, 1000 => 2ef
        dp2a.hi.s32.s32 %r1, 0x0002ffff, 0x03040000, 0 => 2",
    );
}

#[test]
fn bits() {
    check(
        "shl.b32 %r1, 1, 32 => 0
        shl.b64 %d1, 1, 64 => 0
        shr.u32 %r1, -1, 33 => 0
        shr.s32 %r1, -8, 200 => ffffffff
        shr.s16 %h1, 0x8000, 4 => f800
        shf.l.wrap.b32 %r1, 0x80000000, 1, 33 => 3
        shf.r.clamp.b32 %r1, 1, 2, 40 => 2
        bfe.s32 %r1, 0xf0, 4, 4 => ffffffff
        bfe.s32 %r1, 0x80000000, 28, 8 => fffffff8
        bfe.s32 %r1, -1, 4, 0 => 0
        bfe.u32 %r1, -1, 28, 8 => f
        bfi.b32 %r1, 0xabc, 0x11111111, 8, 8 => 1111bc11
        prmt.b32 %r1, 0x03028100, 0x07060504, 0x7091 => 0700ff81
        prmt.b32.f4e %r1, 0x03020100, 0x07060504, 1 => 04030201
        lop3.b32 %r1, 0xf0, 0xcc, 0xaa, 0xea => ea
        clz.b32 %r1, 0 => 20
        popc.b64 %r1, -1 => 40
        brev.b32 %r1, 1 => 80000000
        bfind.s32 %r1, -1 => ffffffff
        bfind.shiftamt.u32 %r1, 4 => 1d
        mov.b16 %h2, 1; mov.b16 %h3, 2; mov.b32 %r1, {%h2, %h3} => 20001
        mov.b64 %d2, 0x500000007; mov.b64 {_, %r1}, %d2 => 5",
    );
}

#[test]
fn floats() {
    check(
        "add.rp.f32 %r1, 1.0, 0f00000001 => 3f800001
        add.rm.f32 %r1, 1.0, -1.0 => 80000000
        mul.rz.f32 %r1, 0f7f7fffff, 2.0 => 7f7fffff
        add.ftz.f32 %r1, 0f00400000, 0f00400000 => 0
        add.f32 %r1, 0f00400000, 0f00400000 => 800000
        add.f32 %r1, 0fffc00001, 1.0 => 7fffffff
        add.sat.f32 %r1, 0f7fc00000, 1.0 => 0
        mul.sat.f32 %r1, 3.0, 1.0 => 3f800000
        fma.rn.f32 %r1, 0f3f800800, 0f3f800800, 0f00000001 => 3f801001
        fma.rz.f64 %d1, 1.0, 1.0, 0d8000000000000001 => 3fefffffffffffff
        div.rz.f32 %r1, 1.0, 3.0 => 3eaaaaaa
        div.approx.f32 %r1, 0f7f000000, 0f7f000000 => 0
        div.full.f32 %r1, 0f7f000000, 0f7f000000 => 3f800000
        sqrt.rp.f32 %r1, 2.0 => 3fb504f4
        sqrt.rz.f64 %d1, 2.0 => 3ff6a09e667f3bcc
        rcp.rn.f64 %d1, 4.0 => 3fd0000000000000
        ex2.approx.f32 %r1, -130.0 => 80000
        ex2.approx.ftz.f32 %r1, -130.0 => 0
        lg2.approx.f32 %r1, 8.0 => 40400000
        max.f32 %r1, 0f7fc00000, 1.0 => 3f800000
        max.NaN.f32 %r1, 0f7fc00000, 1.0 => 7fffffff
        min.f32 %r1, 0.0, -0.0 => 80000000
        max.f64 %d1, -2.0, -1.0 => bff0000000000000
        copysign.f32 %r1, -1.0, 2.0 => c0000000
        mov.b32 %r2, 0x3c004000; add.f16x2 %r1, %r2, %r2 => 40004400
        mov.b16 %h2, 0x3f80; fma.rn.bf16 %h1, %h2, %h2, %h2 => 4000
        mov.b16 %h2, 0xbc00; fma.rn.relu.f16 %h1, %h2, %h2, %h2; neg.f16 %h1, %h1 => 8000",
    );
}

#[test]
fn comparisons() {
    check(
        "setp.lt.s32 %p1, -1, 0 => 1
        setp.lt.u32 %p1, -1, 0 => 0
        setp.ne.f32 %p1, 0f7fc00000, 1.0 => 0
        setp.neu.f32 %p1, 0f7fc00000, 1.0 => 1
        setp.eq.ftz.f32 %p1, 0f00000001, 0.0 => 1
        setp.eq.s32 %p2|%p3, 1, 2; setp.ge.and.s32 %p1, 1, 1, !%p3 => 0
        set.gt.f32.s32 %r1, 2, 1 => 3f800000
        testp.subnormal.f32 %p1, 0f00000001 => 1
        setp.eq.s32 %p2, 1, 1; selp.b32 %r1, 4, %r9, %p2 => 4",
    );
}

#[test]
fn conversions() {
    check(
        "cvt.rzi.s32.f32 %r1, 0f7fc00000 => 0
        cvt.rzi.s32.f64 %r1, 0d7ff8000000000000 => 80000000
        cvt.rzi.u64.f32 %d1, 0f7fc00000 => 8000000000000000
        cvt.rzi.u32.f32 %r1, -5.0 => 0
        cvt.rzi.s8.f32 %r1, -1000.0 => ffffff80
        cvt.rni.s32.f32 %r1, 2.5 => 2
        cvt.rmi.f32.f32 %r1, -0.5 => bf800000
        cvt.rpi.ftz.s32.f32 %r1, 0f00000001 => 0
        mov.b32 %r2, 0x180; cvt.s32.s8 %r1, %r2 => ffffff80
        cvt.u64.s32 %d1, -1 => ffffffffffffffff
        cvt.sat.u8.s32 %r1, 300 => ff
        cvt.rn.f32.u64 %r1, 0x8000008000000001 => 5f000001
        cvt.rz.f32.s32 %r1, 0x7fffffff => 4effffff
        cvt.rn.f16.f64 %h1, 0d3ff0020000000001 => 3c01
        cvt.rn.f16.f32 %h1, 65520.0 => 7c00
        cvt.rz.f16.f32 %h1, 100000.0 => 7bff
        cvt.rn.satfinite.f16.f32 %h1, 100000.0 => 7bff
        cvt.rn.f16.f32 %h1, 0fffc00000 => 7fff
        cvt.rn.bf16.f32 %h1, 0f3f818000 => 3f82
        cvt.rn.relu.f16x2.f32 %r1, 1.0, -1.0 => 3c000000
        cvt.rna.tf32.f32 %r1, 0f3f801000 => 3f802000
        cvt.rn.tf32.f32 %r1, 0f3f801000 => 3f800000
        cvt.rn.satfinite.e4m3x2.f32 %h1, 1000.0, 1.0 => 7e38
        mov.b16 %h2, 0x7e38; cvt.rn.f16x2.e4m3x2 %r1, %h2 => 5f003c00",
    );
}

#[test]
fn memory() {
    check(
        "st.global.u8 [%global+1], 0x80; ld.global.s8 %r1, [%global+1] => ffffff80
        st.shared.v2.b32 [room+8], {1, 2}; cvta.shared.u64 %d2, room; ld.b64 %d1, [%d2+8] => 200000001
        .local .align 4 .b8 stack[8]; st.local.u32 [stack+4], 3; cvta.local.u64 %d2, stack; ld.u32 %r1, [%d2+4] => 3
        ld.const.u32 %r1, [table+8] => 9
        red.global.min.s32 [%global], -3; atom.global.exch.b32 %r1, [%global], 0 => fffffffd
        atom.global.cas.b32 %r2, [%global], 1, 5; ld.global.u32 %r1, [%global] => 0
        red.global.dec.u32 [%global], 9; ld.global.u32 %r1, [%global] => 9
        red.global.add.f32 [%global], 0f00000001; ld.global.u32 %r1, [%global] => 0
        mov.b16 %h2, 0x3c00; red.global.add.noftz.f16 [%global+2], %h2; ld.global.u32 %r1, [%global] => 3c000000
        st.u64 [%global], -1; cp.async.ca.shared.global [room], [%global], 8, 3; cp.async.wait_all; \
         ld.shared.u64 %d1, [room] => ffffff",
    );
}
