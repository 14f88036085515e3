//! What the corpus lacks of wgmma, TMA and mbarriers, against the PTX manual.

use tilekiln_ptx_sim::FaultKind::{self, *};
use tilekiln_ptx_sim::{Device, Launch, Module, TensorMap};

use crate::snippet::run;

/// The result that `%r1` has in each thread, or the fault.
fn outcome(threads: u32, body: &str) -> Result<Vec<u64>, FaultKind> {
    run(2, threads, &format!("{body} cvt.u64.u32 %out, %r1;")).map(|(results, _)| results).map_err(|fault| fault.kind)
}

#[test]
fn unswizzled_bytes_follow_the_manual() {
    // Byte `at` of shared memory is `at * 7 % 251`. Offsets are in bytes: start, leading and stride.
    let descriptor = |[start, leading, stride]: [u64; 3]| start >> 4 | leading << 12 | stride << 28;
    let element = |[start, leading, stride]: [u64; 3], line: u64, k: u64| {
        (start + line / 8 * stride + line % 8 * 16 + k / 16 * leading + k % 16) * 7 % 251
    };
    let (a, b) = ([0, 1024, 128], [2048, 128, 512]);
    for register in 0..8 {
        let body = format!(
            "mov.u32 %r2, %t;
            fill: mul.lo.u32 %r3, %r2, 7; rem.u32 %r3, %r3, 251; add.u32 %r4, %r2, %shared; st.shared.u8 [%r4], %r3;
            add.u32 %r2, %r2, 128; setp.lt.u32 %p1, %r2, 4096; @%p1 bra fill;
            fence.proxy.async; bar.sync 0;
            shr.u32 %r2, %shared, 4; cvt.u64.u32 %d1, %r2; add.u64 %d2, %d1, {}; add.u64 %d3, %d1, {};
            setp.eq.u32 %p1, 0, 1; wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n16k32.s32.u8.u8 {{%r8, %r9, %r10, %r11, %r12, %r13, %r14, %r15}},
                %d2, %d3, %p1;
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; mov.u32 %r1, %r{};",
            descriptor(a),
            descriptor(b),
            8 + register,
        );
        let want = (0..128).map(|t| {
            let (row, column) =
                (t / 32 * 16 + t % 32 / 4 + register / 2 % 2 * 8, register / 4 * 8 + t % 4 * 2 + register % 2);
            (0..32).map(|k| element(a, row, k) * element(b, column, k)).sum()
        });
        assert_eq!(outcome(128, &body), Ok(want.collect()));
        assert_eq!(outcome(128, &body.replace("%p1, 0, 1", "%p1, 1, 1")), Err(UninitializedRegister));
        assert_eq!(outcome(96, &body.replace("%r2, 128", "%r2, 96")), Err(Divergence));
    }
}

const INITIALIZE: &str = "setp.eq.u32 %p1, %t, 0; @%p1 mbarrier.init.shared.b64 [room], 64;";

#[test]
fn an_mbarrier_orders_what_came_before_each_arrival() {
    let exchange = |before: &str, wait: &str| {
        format!(
            "{INITIALIZE} bar.sync 0; mad.lo.u32 %r2, %t, 4, %shared; {before}
            mbarrier.arrive.shared.b64 %d1, [room]; st.shared.u32 [%r2+512], %t;
            spin: mbarrier.{wait}; @!%p2 bra spin;
            xor.b32 %r2, %r2, 132; ld.shared.u32 %r1, [%r2+256];"
        )
    };
    let store = "st.shared.u32 [%r2+256], %t;";
    for wait in ["test_wait.shared.b64 %p2, [room], %d1", "try_wait.parity.shared.b64 %p2, [room], 0, 1000"] {
        assert_eq!(outcome(64, &exchange(store, wait)), Ok((0..64).map(|t| t ^ 33).collect()));
        assert_eq!(outcome(64, &exchange(store, wait).replace("%r1, [%r2+256]", "%r1, [%r2+512]")), Err(SharedRace));
        assert_eq!(outcome(32, &exchange(store, wait)), Err(Deadlock));
    }
}

#[test]
fn a_wait_may_fail_and_a_fresh_mbarrier_has_passed_parity_1() {
    let poll = |parity| format!("mbarrier.test_wait.parity.shared.b64 %p2, [room], {parity}; selp.u32 %r1, 1, 0, %p2;");
    for parity in [0, 1] {
        assert_eq!(outcome(64, &format!("{INITIALIZE} bar.sync 0; {}", poll(parity))), Ok(vec![parity; 64]));
    }
    assert_eq!(outcome(64, &format!("{INITIALIZE} bar.sync 0; {}", poll(2))), Err(MbarrierMisuse));
    assert_eq!(outcome(64, &format!("{INITIALIZE} {}", poll(1))), Err(MbarrierMisuse));
    let invalidate = "@%p1 mbarrier.inval.shared.b64 [room];";
    assert_eq!(outcome(64, &format!("{INITIALIZE} bar.sync 0; {} {invalidate}", poll(0))), Err(SharedRace));
    let twice = "mbarrier.arrive.shared.b64 _, [room];".repeat(2);
    assert_eq!(outcome(64, &format!("{INITIALIZE} bar.sync 0; {twice} mov.u32 %r1, 0;")), Err(MbarrierMisuse));
}

#[test]
fn a_barrier_for_part_of_a_block_orders_only_its_members() {
    // Warps 0 and 1 read a word and arrive, and warp 2 waits for `threads` before it writes the word.
    let overwrite = |second: u32, threads: u32| {
        format!(
            "mov.u32 %r1, 0; shr.u32 %r2, %t, 5; setp.eq.u32 %p1, %r2, 2; @%p1 bra writer;
            ld.global.u32 %r1, [%global]; setp.le.u32 %p2, %r2, {second}; @%p2 bar.arrive 3, {threads}; bra end;
            writer: bar.sync 3, {threads}; elect.sync _|%p3, -1; @%p3 st.global.u32 [%global], 1; end:"
        )
    };
    let fault = |body: String| run(1, 96, &body).err().map(|fault| fault.kind);
    assert_eq!([overwrite(1, 96), overwrite(0, 64)].map(fault), [None, Some(GlobalRace)]);
    let count = "shr.u32 %r2, %t, 6; setp.lt.u32 %p1, %t, 70; bar.red.popc.u32 %r1, %r2, 64, %p1;";
    assert_eq!(outcome(128, count), Ok((0..128).map(|t| if t < 64 { 64 } else { 6 }).collect()));
}

#[test]
fn a_producer_may_exit_while_its_consumers_go_on() {
    // One lane of warp 2 hands 0 to 4 to the others through one word. A lane of each of them frees the word.
    let ring = |meet: &str| {
        format!(
            "mov.u32 %r1, 0; mov.u32 %r2, 0; setp.eq.u32 %p1, %t, 0;
            @%p1 mbarrier.init.shared.b64 [room], 1; @%p1 mbarrier.init.shared.b64 [room+8], 2; bar.sync 0;
            setp.lt.u32 %p1, %t, 64; @%p1 bra consume; elect.sync _|%p1, -1; @!%p1 ret;
            produce: lop3.b32 %r3, %r2, 1, 0, 0x0c; mbarrier.try_wait.parity.shared.b64 %p2, [room+8], %r3;
            @!%p2 bra produce; st.shared.u32 [room+16], %r2; mbarrier.arrive.shared.b64 _, [room];
            add.u32 %r2, %r2, 1; setp.lt.u32 %p2, %r2, 5; @%p2 bra produce; ret;
            consume: and.b32 %r3, %r2, 1; mbarrier.try_wait.parity.shared.b64 %p2, [room], %r3; @!%p2 bra consume;
            ld.shared.u32 %r4, [room+16]; add.u32 %r1, %r1, %r4; {meet}
            elect.sync _|%p1, -1; @%p1 mbarrier.arrive.shared.b64 _, [room+8];
            add.u32 %r2, %r2, 1; setp.lt.u32 %p2, %r2, 5; @%p2 bra consume; bar.sync 1, 64;"
        )
    };
    assert_eq!(outcome(96, &ring("bar.warp.sync -1;")).unwrap()[..64], [10; 64]);
    assert_eq!(outcome(96, &ring("")), Err(SharedRace));
}

/// A tensor of words that hold their own indices from 1, whose outer dimensions have 3 elements each.
fn tensor(device: &mut Device, rank: usize) -> TensorMap {
    let words = 8 * 3u32.pow(rank as u32 - 1);
    let address = device.allocate(4 * words as usize).unwrap();
    device.write(address, &(1..=words).flat_map(u32::to_le_bytes).collect::<Vec<_>>()).unwrap();
    TensorMap {
        address,
        element_bytes: 4,
        extents: [7, 3, 3, 3, 3][..rank].into(),
        strides: [32, 96, 288, 864][..rank - 1].into(),
        block: [16, 2, 2, 2, 2][..rank].into(),
        swizzle: 0,
    }
}

#[test]
fn a_box_of_any_rank_is_filled_with_zeros_outside_its_tensor() {
    for rank in 1..=5 {
        let (corner, words) = (&[-4, 2, -1, 1, 0][..rank], 8usize << rank);
        let coordinates = corner.iter().map(i32::to_string).collect::<Vec<_>>().join(", ");
        let text = format!(
            ".version 8.0 .target sm_90a .address_size 64
            .visible .entry load(.param .u64 out, .param .align 64 .b8 map[128]) {{
            .reg .pred %p; .reg .b32 %t, %r; .reg .b64 %d; .shared .align 128 .b8 room[1024]; .shared .b64 full;
            mov.u32 %t, %tid.x; setp.ne.u32 %p, %t, 0; @%p bra wait;
            mov.b64 %d, map; cvta.param.u64 %d, %d; prefetch.tensormap [%d];
            mbarrier.init.shared.b64 [full], 1; fence.mbarrier_init.release.cluster;
            mbarrier.expect_tx.relaxed.cta.shared.b64 [full], {};
            cp.async.bulk.tensor.{rank}d.shared::cluster.global.tile.mbarrier::complete_tx::bytes
                [room], [%d, {{{coordinates}}}], [full];
            mbarrier.arrive.shared.b64 _, [full];
            wait: bar.sync 0;
            spin: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra spin;
            mov.u32 %r, room; mad.lo.u32 %r, %t, 4, %r; ld.shared.u32 %r, [%r];
            ld.param.u64 %d, [out]; mad.wide.u32 %d, %t, 4, %d; st.global.u32 [%d], %r;
            }}",
            4 * words
        );
        let mut device = Device::default();
        let (map, out) = (tensor(&mut device, rank), device.allocate(4 * words).unwrap());
        let (module, launch) = (Module::parse(&text).unwrap(), Launch::new([1; 3], [words as u32, 1, 1]));
        device.launch(&module.kernels()[0], &launch, &[&out.to_le_bytes(), &map.encode().unwrap()]).unwrap();
        let element = |index: usize| {
            let within = |axis: usize| if axis == 0 { index % 16 } else { index >> (3 + axis) & 1 };
            let position = |axis: usize| {
                u64::try_from(corner[axis] + within(axis) as i32).ok().filter(|&at| at < map.extents[axis])
            };
            let offset: Option<u64> = (0..rank).map(|axis| Some(position(axis)? * [1, 8, 24, 72, 216][axis])).sum();
            offset.map_or(0, |offset| offset as u32 + 1).to_le_bytes()
        };
        assert_eq!(device.read(out, 4 * words).unwrap(), (0..words).flat_map(element).collect::<Vec<_>>());
        let longer = TensorMap { address: map.address + 4096, ..map }.encode().unwrap();
        let fault = device.launch(&module.kernels()[0], &launch, &[&out.to_le_bytes(), &longer]).unwrap_err();
        assert_eq!(fault.kind, OutOfBounds);
    }
}

#[test]
fn a_tensor_map_keeps_the_drivers_rules() {
    let check = |change: fn(&mut TensorMap), want: &str| {
        let mut map = tensor(&mut Device::default(), 2);
        change(&mut map);
        let error = map.encode().unwrap_err();
        assert!(error.contains(want), "{error}");
    };
    check(|map| map.extents = vec![1; 6], "1 to 5 dimensions, not 6");
    check(|map| map.strides.clear(), "one stride fewer");
    check(|map| map.element_bytes = 3, "not 3");
    check(|map| map.address += 8, "not a multiple of 16");
    check(|map| map.extents[1] = 0, "from 1 to 2^32");
    check(|map| map.extents[1] = (1 << 32) + 1, "from 1 to 2^32");
    check(|map| map.strides[0] = 40, "multiples of 16 bytes");
    check(|map| map.strides[0] = 1 << 40, "below 2^40");
    check(|map| map.block[1] = 257, "from 1 to 256");
    check(|map| map.block[0] = 6, "rows have 24 bytes");
    check(|map| map.swizzle = 16, "not 16");
    check(|map| map.swizzle = 32, "more than the swizzle's 32");
}
