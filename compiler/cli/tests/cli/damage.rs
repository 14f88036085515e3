//! Files that are not sound bundles: each gets a refusal that names the cause, and none a panic.

use tilekiln_bundle::{Arch, Artifact, Bundle, Code, Guard, Instance, Word};
use tilekiln_ir::{Dim, ScalarId, Size, SizeOp, TensorId};

use crate::harness::{Outcome, Scratch, bundle};

const HEADER: usize = 24;

/// Gives a bundle's bytes the length and the checksum of its body.
fn seal(bytes: &mut [u8]) {
    let (length, checksum) = ((bytes.len() - HEADER) as u64, crc32fast::hash(&bytes[HEADER..]));
    bytes[12..HEADER].copy_from_slice(&[&length.to_le_bytes()[..], &checksum.to_le_bytes()].concat());
}

#[track_caller]
fn check(scratch: &Scratch, bytes: &[u8], expect: &str) {
    scratch.write("kernels.bundle", bytes);
    let message = scratch.run("list").refusal();
    assert!(message.starts_with("error: ") && message.contains(expect), "{message}");
}

#[test]
fn damage_is_named_alone_and_within_a_program() {
    let (scratch, sound) = (Scratch::new(), bundle("scale").to_bytes());
    let edited = |at: usize, byte| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    let cases = [
        (sound[..sound.len() / 2].to_vec(), "the bundle is truncated"),
        (edited(19, 0x7f), "the bundle is truncated"),
        (edited(999, !sound[999]), "its checksum does not match"),
        (edited(26, 0), "its checksum does not match"),
        (edited(8, 9), "the bundle has format version 9, but this tilekiln reads versions up to 1: upgrade tilekiln"),
        (edited(11, 1), "the bundle has format version 16777217"),
    ];
    // A program may have the name with anything after it.
    let names = b"\x7fELF tilekiln\0\0\0\0 tilekiln\x01\0\0\0\0\0\0\0\x10\0\0\0\0\0\0\0 tilekiln_x ";
    for (bytes, cause) in cases {
        check(&scratch, &bytes, cause);
        check(&scratch, &[names, &sound[..], b"\0\0", &bytes].concat(), cause);
    }
    check(&scratch, &sound[..5], "the bundle is truncated");
    check(&scratch, &sound[..10], "the bundle is truncated");
    check(
        &scratch,
        b"\x7fELF tilekiln\x02\0\0\0 and a header of another kind",
        "at byte 5, the bundle has format version 2",
    );
    check(&scratch, names, "holds no tilekiln bundle");
    check(&scratch, b"", "holds no tilekiln bundle");
    check(&scratch, &Bundle::default().to_bytes(), "has no kernels");
}

#[test]
fn what_is_no_file_or_too_large_is_not_read() {
    let scratch = Scratch::new();
    std::fs::File::create(scratch.folder.join("huge")).unwrap().set_len(1 << 40).unwrap();
    let cases = [
        ("huge", "over the limit of 4 GiB"),
        ("/dev/zero", "not a regular file"),
        (".", "is a folder"),
        ("gone", "No such file"),
    ];
    for (path, cause) in cases {
        let message = Outcome::of(&mut scratch.command(&format!("list --from {path}"))).refusal();
        assert!(message.contains(cause), "{message}");
    }
    std::fs::remove_file(scratch.folder.join("huge")).unwrap();
}

#[test]
fn a_right_checksum_does_not_excuse_wrong_contents() {
    let scratch = Scratch::new();
    let spoilt = |edit: &dyn Fn(&mut Instance), cause| {
        let mut classify = bundle("classify");
        edit(&mut classify.kernels[0].instances[0]);
        check(&scratch, &classify.to_bytes(), cause);
    };
    let guarded = |guard: Guard, cause| spoilt(&|one| one.artifacts[0].guards.push(guard.clone()), cause);
    let worded = |word: Word, cause| {
        let add = |one: &mut Instance| {
            if let Code::Cpu(grids) = &mut one.artifacts[0].code {
                grids[0].words.push(word.clone());
            }
        };
        spoilt(&add, cause);
    };
    guarded(Guard::Near(TensorId::from_u32(99)), "names the tensor number 99, which does not exist");
    guarded(Guard::UnitStride(TensorId::from_u32(0), 2), "names axis 2 of `x`");
    guarded(Guard::AtMost(Size::Dim(Dim::from_u32(3)), 1), "names the dimension number 3");
    worded(Word::Scalar(ScalarId::from_u32(0)), "names the scalar number 0");
    worded(Word::Span(9), "names the cut number 9");
    spoilt(&|one| one.artifacts[0].temps[0].region = u32::MAX, "a temp lies in the region 4294967295");
    spoilt(&|one| one.artifacts[0].origin.body = Some(0), "a body that the instance lacks");
    spoilt(&|one| one.artifacts[0].arch = Arch::Sm80, "its code is for another kind of device");
    spoilt(&|one| one.interface.params.reverse(), "its IR has other parameters than it lists");
    spoilt(&|one| one.ir.truncate(200), "its IR does not parse");
    spoilt(&|one| one.ir = one.ir.replace("store y[", "store x["), "its IR is not well-formed");

    // A million operations, each within the last, and then a list that claims 2^63 items.
    let mut marked = bundle("scale");
    let deep = Size::Apply(SizeOp::Max, Box::new([Size::Const(61), Size::Const(62)]));
    marked.kernels[0].instances[0].artifacts[0].guards.push(Guard::AtMost(deep, 0));
    let mut bytes = marked.to_bytes();
    let at = bytes.windows(6).position(|six| six == [1, 7, 2, 122, 2, 124]).unwrap();
    bytes.splice(at..at, [1, 7, 2, 0].repeat(1_000_000));
    seal(&mut bytes);
    check(&scratch, &bytes, "it nests a size too deeply");
    bytes.splice(HEADER.., [[0xff; 8].as_slice(), &[0x7f]].concat());
    seal(&mut bytes);
    check(&scratch, &bytes, "its body does not decode");
}

/// A bundle with little but structure, so that most mutations meet some.
fn lean(name: &str) -> Bundle {
    let mut bundle = bundle(name);
    bundle.kernels[0].instances.truncate(1);
    let artifacts = &mut bundle.kernels[0].instances[0].artifacts;
    artifacts.retain(|artifact| matches!(artifact.arch, Arch::X86V2 | Arch::WgslCore));
    for Artifact { code, .. } in artifacts {
        if let Code::Wgsl(grids) = code {
            grids.iter_mut().for_each(|grid| grid.source = Default::default());
        }
    }
    let symbols: Vec<_> = bundle.symbols.iter().filter(|symbol| symbol.contains("x86_64_v2")).cloned().collect();
    Bundle { symbols, ..bundle }
}

/// `TILEKILN_MUTATIONS` sets how many seeds are tried.
#[test]
fn seeded_mutations_are_refused_or_read() {
    const COMMANDS: [&str; 6] = [
        "list",
        "diff sound",
        "explain NAME --arch core --shape SHAPE",
        "explain NAME --arch x86-64-v2 --shape SHAPE",
        "show NAME --emit svg",
        "export wgsl",
    ];
    let scratch = Scratch::new();
    let samples = [("classify", "M=9,K=8,N=7"), ("occurs", "N=9,B=3"), ("turn", "N=2"), ("lower", "N=8")];
    let samples = samples.map(|(name, shape)| (name, shape, lean(name).to_bytes()));
    scratch.write("sound", &samples[0].2);
    let seeds = std::env::var("TILEKILN_MUTATIONS").map_or(1200, |seeds| seeds.parse().unwrap());
    let (mut undecoded, mut refused, mut read) = (0, 0, 0);
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let (name, shape, mut bytes) = random.choice(&samples).unwrap().clone();
        for _ in 0..random.usize(1..3) {
            // Text is most of the bytes, so this leans towards the rest.
            let places = [(); 4].map(|()| random.usize(HEADER..bytes.len()));
            let at =
                places.into_iter().find(|&at| bytes[at] < b'\n' || bytes[at].is_ascii_digit()).unwrap_or(places[0]);
            match random.u8(..8) {
                0 => bytes[at] = random.u8(..),
                1 => bytes[at] = bytes[random.usize(..bytes.len())],
                2 => drop(bytes.splice(at..=at, [0xff, 0xff, 0xff, 0xff, 0x0f])),
                3 => bytes[at] = bytes[at].wrapping_sub(1),
                _ => bytes[at] = bytes[at].wrapping_add(random.u8(1..4)),
            }
        }
        seal(&mut bytes);
        if Bundle::read_all(&bytes).is_err() {
            undecoded += 1;
            continue;
        }
        scratch.write("kernels.bundle", bytes);
        let line = random.choice(COMMANDS).unwrap().replace("NAME", name).replace("SHAPE", shape);
        let Outcome { status, stderr, .. } = scratch.run(&line);
        assert!(
            matches!(status, Some(0 | 1)) && !stderr.contains("panicked"),
            "seed {seed}, `{line}`: {status:?} {stderr}"
        );
        *if status == Some(0) { &mut read } else { &mut refused } += 1;
    }
    assert!([undecoded, refused, read].iter().all(|&count| count > seeds / 20), "{undecoded}, {refused}, {read}");
}
