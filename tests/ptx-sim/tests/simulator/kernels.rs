//! What the corpus lacks: divergence, votes, atomics, the sm_75 shapes, and the finer rules of races and counters.

use half::f16;
use tilekiln_ptx_sim::FaultKind::{self, *};

use crate::snippet::run;

/// Expects `%r1` to be `want(thread)` in each of 64 threads.
#[track_caller]
fn check(body: &str, want: impl Fn(u64) -> u64) {
    let (got, _) = run(1, 64, &format!("{body} cvt.u64.u32 %out, %r1;")).unwrap_or_else(|fault| panic!("{fault}"));
    assert_eq!(got, (0..64).map(want).collect::<Vec<_>>());
}

#[track_caller]
fn check_fault(blocks: u32, threads: u32, body: &str, want: Option<FaultKind>) {
    assert_eq!(run(blocks, threads, body).err().map(|fault| fault.kind), want);
}

#[test]
fn lanes_part_and_meet_again() {
    let triangle = "mov.u32 %r2, 0; mov.u32 %r3, %t;
        top: setp.eq.u32 %p1, %r3, 0; @%p1 bra done; add.u32 %r2, %r2, %r3; sub.u32 %r3, %r3, 1; bra top;
        done: shfl.sync.bfly.b32 %r1, %r2, 1, 31, -1;";
    check(triangle, |t| (t ^ 1) * ((t ^ 1) + 1) / 2);
    let cold_block_last = "and.b32 %r2, %t, 1; setp.eq.u32 %p1, %r2, 1; @%p1 bra cold;
        back: bar.sync 0; redux.sync.add.u32 %r1, %r2, -1; bra end;
        cold: mov.u32 %r2, 3; bra back;
        end:";
    check(cold_block_last, |_| 48);
}

#[test]
fn shuffles_and_votes() {
    check("shfl.sync.up.b32 %r1, %t, 2, 0, -1;", |t| if t % 32 < 2 { t } else { t - 2 });
    check("shfl.sync.down.b32 %r2|%p1, %t, 3, 0x181f, -1; selp.b32 %r1, %r2, 99, %p1;", |t| {
        if t % 8 < 5 { t + 3 } else { 99 }
    });
    check("shfl.sync.idx.b32 %r1, %t, 17, 0x101f, -1;", |t| t / 16 * 16 + 1);
    check("setp.lt.u32 %p1, %t, 35; vote.sync.ballot.b32 %r1, !%p1, -1;", |t| if t < 32 { 0 } else { 0xffff_fff8 });
    check("setp.lt.u32 %p1, %t, 35; vote.sync.all.pred %p2, %p1, -1; selp.b32 %r1, 1, 0, %p2;", |t| (t < 32).into());
    check("setp.lt.u32 %p1, %t, 35; bar.red.popc.u32 %r1, 0, %p1;", |_| 35);
    check_fault(1, 16, "shfl.sync.bfly.b32 %r1, %t, 16, 31, -1; cvt.u64.u32 %out, %r1;", Some(UninitializedRegister));
    check_fault(1, 32, "shfl.sync.bfly.b32 %r1, %t, 1, 31, 3;", Some(InvalidOperand));
}

#[test]
fn atomics_take_turns() {
    check("atom.global.add.u32 %r2, [%global], %t; bar.sync 0; ld.global.u32 %r1, [%global];", |_| 63 * 32);
    let swap_loop = "ld.relaxed.gpu.global.u32 %r2, [%global];
        retry: add.u32 %r3, %r2, 2; atom.global.cas.b32 %r4, [%global], %r2, %r3;
        setp.ne.u32 %p1, %r4, %r2; mov.u32 %r2, %r4; @%p1 bra retry;
        bar.sync 0; ld.global.u32 %r1, [%global];";
    check(swap_loop, |_| 128);
}

#[test]
fn races_are_exact_to_the_byte_and_the_lane() {
    let exchange = |between: &str| {
        format!(
            "add.u32 %r1, %shared, %t; st.shared.u8 [%r1], %t; {between} xor.b32 %r1, %r1, 1; ld.shared.u8 %r2, [%r1];"
        )
    };
    check_fault(1, 64, &exchange(""), Some(SharedRace));
    check_fault(1, 64, &exchange("shfl.sync.idx.b32 %r3, %t, 0, 31, -1;"), Some(SharedRace));
    check_fault(2, 64, &exchange("bar.warp.sync -1;"), None);
    check_fault(1, 64, &exchange("bar.warp.sync -1; xor.b32 %r1, %r1, 32;"), Some(UninitializedMemory));

    let all_read_one_writes = "ld.global.u32 %r1, [%global]; setp.eq.u32 %p1, %t, 31; @%p1 st.global.u32 [%global], 1;";
    check_fault(1, 32, all_read_one_writes, Some(GlobalRace));
    check_fault(1, 32, "st.global.u32 [%global], %t;", Some(GlobalRace));
    check_fault(2, 64, "st.global.u32 [%global], 5;", None);
    check_fault(2, 64, "st.relaxed.gpu.global.u32 [%global], %t;", None);
    check_fault(2, 1, "bar.sync 0; st.global.u32 [%global], %r0; bar.sync 0;", Some(GlobalRace));
    let clear_then_add = "setp.eq.u32 %p1, %r0, 0; @%p1 st.global.u32 [%global], 0; red.global.add.u32 [%global], 1;";
    check_fault(2, 1, clear_then_add, Some(GlobalRace));
    check_fault(1, 1, "st.global.u32 [%global], 1; ld.global.nc.u32 %r1, [%global];", Some(GlobalRace));
}

#[test]
fn a_block_inherits_nothing() {
    let first = "setp.eq.u32 %p1, %r0, 0;";
    check_fault(
        2,
        1,
        &format!("{first} @%p1 st.shared.u32 [room], 1; ld.shared.u32 %r1, [room];"),
        Some(UninitializedMemory),
    );
    check_fault(2, 1, &format!("{first} @%p1 mov.u32 %r1, 1; mov.u32 %r2, %r1;"), Some(UninitializedRegister));
    check_fault(2, 1, "cp.async.cg.shared.global [room], [%global], 16;", None);
}

#[test]
fn other_faults() {
    check_fault(1, 1, "trap;", Some(Trap));
    check_fault(1, 1, "ld.global.u32 %r1, [0];", Some(OutOfBounds));
    check_fault(1, 1, "ld.global.u32 %r1, [%global+-4];", Some(OutOfBounds));
    check_fault(1, 2, ".local .b32 word; st.local.u32 [word+4], 1;", Some(OutOfBounds));
    check_fault(1, 1, ".local .b32 word; ld.local.u32 %r1, [word];", Some(UninitializedMemory));
    check_fault(1, 1, "cp.async.ca.shared.global [room], [%global], 4, 8;", Some(InvalidOperand));
    check_fault(1, 64, "setp.ge.u32 %p1, %t, 32; @%p1 ret; bar.sync 0;", Some(Divergence));
    check_fault(1, 1, "again: cp.async.ca.shared.global [room], [%global], 4; bra again;", Some(Runaway));
    check_fault(1, 1025, "", Some(InvalidLaunch));
}

#[test]
fn counts_conflicts_and_sectors_by_stride() {
    let count = |access: &str, stride: u32| {
        let body =
            format!("mad.lo.u32 %r1, %t, {stride}, %shared; mad.wide.u32 %d1, %t, {stride}, %global;\n{access}\n");
        let counters =
            run(1, 32, &body).unwrap().1.within(crate::snippet::FIRST_LINE + 1..crate::snippet::FIRST_LINE + 2);
        counters.bank_conflicts + counters.global_load_sectors
    };
    assert_eq!([0, 4, 8, 12, 128].map(|stride| count("st.shared.u32 [%r1], 0;", stride)), [0, 0, 1, 0, 31]);
    assert_eq!([1, 64].map(|stride| count("st.shared.u8 [%r1], 0;", stride)), [0, 15]);
    assert_eq!([16, 32, 128].map(|stride| count("st.shared.v4.u32 [%r1], {0, 0, 0, 0};", stride)), [0, 4, 28]);
    assert_eq!([0, 4, 8, 128].map(|stride| count("ld.global.u32 %r2, [%d1];", stride)), [1, 4, 8, 32]);
}

/// Checks an mma shape whose fragments are given as the manual's formulas, from lane and element to row and column.
fn check_multiply(opcode: &str, [rows, depth]: [usize; 2], a_at: Layout, b_at: Layout) {
    let integer = opcode.contains("s32");
    let (a, b) = (|row, k| (row * 7 + k * 3) as i32 % 11 - 5, |k, column| (k * 5 + column * 2) as i32 % 13);
    let per_register = if integer { 4 } else { 2 };
    let bits = |value: i32| if integer { value as u32 & 255 } else { f16::from_f32(value as f32).to_bits().into() };
    let mut body = String::new();
    let mut fill = |first: usize, elements: usize, value: &dyn Fn(usize, usize) -> i32| {
        let registers = first..first + elements / 32 / per_register;
        for (register, lane) in registers.clone().flat_map(|register| (0..32).map(move |lane| (register, lane))) {
            let element =
                |part| bits(value(lane, (register - first) * per_register + part)) << (32 / per_register * part);
            let word: u32 = (0..per_register).map(element).sum();
            body += &format!("setp.eq.u32 %p1, %t, {lane}; @%p1 mov.b32 %r{register}, {word};");
        }
        registers.map(|register| format!("%r{register}")).collect::<Vec<_>>().join(", ")
    };
    let left = fill(1, rows * depth, &|lane, i| a(a_at(lane / 4, lane % 4, i).0, a_at(lane / 4, lane % 4, i).1));
    let right = fill(5, depth * 8, &|lane, i| b(b_at(lane / 4, lane % 4, i).0, b_at(lane / 4, lane % 4, i).1));
    let (d, c) = (["%r8", "%r9", "%r10", "%r11"][..rows / 4].join(", "), vec!["%r12"; rows / 4].join(", "));
    body += &format!("mov.b32 %r12, 0; mma.sync.aligned.{opcode} {{{d}}}, {{{left}}}, {{{right}}}, {{{c}}};");
    for i in 0..rows / 4 {
        let (got, _) = run(1, 32, &format!("{body} cvt.u64.u32 %out, %r{};", 8 + i)).unwrap();
        let sum =
            |lane: usize| (0..depth).map(|k| a(lane / 4 + 8 * (i / 2), k) * b(k, lane % 4 * 2 + i % 2)).sum::<i32>();
        let want = (0..32).map(|lane| u64::from(if integer { sum(lane) as u32 } else { (sum(lane) as f32).to_bits() }));
        assert_eq!(got, want.collect::<Vec<_>>(), "{opcode}");
    }
}

type Layout = fn(usize, usize, usize) -> (usize, usize);

#[test]
fn the_sm_75_shapes_follow_the_manual() {
    check_multiply(
        "m16n8k8.row.col.f32.f16.f16.f32",
        [16, 8],
        |group, member, i| (group + if i < 2 { 0 } else { 8 }, member * 2 + (i & 1)),
        |group, member, i| (member * 2 + i, group),
    );
    check_multiply(
        "m8n8k16.row.col.s32.s8.u8.s32",
        [8, 16],
        |group, member, i| (group, member * 4 + i),
        |group, member, i| (member * 4 + i, group),
    );
}

#[test]
fn a_stored_matrix_loads_back_transposed() {
    let round_trip = "mad.lo.u32 %r2, %t, 0x20002, 0x10000; mad.lo.u32 %r3, %t, 16, %shared;
        stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r3], {%r2}; bar.sync 0;
        ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r4}, [%r3];
        movmatrix.sync.aligned.m8n8.trans.b16 %r1, %r4;";
    check(round_trip, |t| (2 * t) | ((2 * t + 1) << 16));
}
