//! Archives for other systems and processors: build.rs makes each, lld links it, and its kernels run from the image.
//!
//! No Windows or macOS is at hand, so `loader.c` takes the place of their loaders, and qemu that of an aarch64.

mod image;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use object::read::archive::{ArchiveFile, ArchiveKind};
use object::{Architecture, BinaryFormat};
use tilekiln_build_tests::process::succeed;
use tilekiln_build_tests::{BUILD, Project};
use tilekiln_bundle::{Bundle, Code, Word};

use self::image::{Image, Target};
use crate::SCRATCH;

/// The kernel calls the C library with a value live across the call, and reads a vector constant.
const KERNELS: &str = "use tilekiln::kernel::*;
    #[kernel]
    pub fn mix(x: &Tensor<f64, N>, y: &mut Tensor<f64, N>, steps: &mut Tensor<i32, N>) {
        for n in grid(N) {
            let value = x.load(n);
            y.store(n, value.pow(3.0) + value);
            steps.store(n, n.index() * 5);
        }
    }";
const LENGTH: usize = 9;

static PROJECT: LazyLock<Project> = LazyLock::new(|| {
    let project = Project::new(SCRATCH, "platforms", "user-platforms", "2024");
    project.write("build.rs", BUILD).write("src/kernels.rs", KERNELS).succeed(&["build"]);
    project
});

/// `file` is the archive's name, with `*` for the library's.
#[track_caller]
fn check(triple: &str, format: BinaryFormat, file: &str, kind: ArchiveKind) {
    let script = PROJECT.run_script_for(triple);
    assert!(script.success && !script.stdout.contains("cargo::warning"), "{}{}", script.stdout, script.stderr);
    let symbol = script.stdout.split_once("cargo::rustc-env=").unwrap().1.split('=').next().unwrap();
    // The symbol is the library's name, a line and a column.
    let library = symbol.rsplitn(3, '_').last().unwrap();
    let folder = PROJECT.folder.join(triple);
    let archive = folder.join("tilekiln/lib").join(file.replace('*', library));
    assert_eq!(ArchiveFile::parse(&*fs::read(&archive).unwrap()).unwrap().kind(), kind);

    let architecture = if triple.starts_with("x86_64") { Architecture::X86_64 } else { Architecture::Aarch64 };
    let target = Target { format, architecture, is_msvc: triple.ends_with("msvc") };
    let (mut image, record) = Image::link(target, &archive, symbol, &folder);
    let [bytes, length, entries, count] = [0, 8, 16, 24].map(|offset| image.word(record + offset));
    let bundle = Bundle::from_bytes(image.read(bytes, length as usize)).unwrap();
    assert_eq!(count as usize, bundle.symbols.len());
    let Code::Cpu(grids) = &bundle.kernels[0].instances[0].artifacts[0].code else { panic!("no CPU code") };
    let number = bundle.symbols.iter().position(|symbol| *symbol == grids[0].symbol).unwrap();
    let entry = image.word(entries + 8 * number as u64);

    let x: Vec<u8> = (2..LENGTH + 2).flat_map(|n| (n as f64).to_le_bytes()).collect();
    let tensors = [&x[..], &[0xff; 8 * LENGTH], &[0xff; 4 * LENGTH]].map(|bytes| image.append(bytes));
    let words = grids[0].words.iter().map(|word| match word {
        Word::Address(tensor) => tensors[tensor.as_u32() as usize],
        Word::Size(size) => size.eval(&[LENGTH as i64]).unwrap() as u64,
        Word::Span(cut) => grids[0].cuts[usize::from(*cut)].capacity.into(),
        Word::Stride(..) => 1,
        Word::Streaming(_) => 0,
        other => panic!("the kernel has no use for {other:?}"),
    });
    let words = image.append(&Vec::from_iter(words.flat_map(u64::to_le_bytes)));
    let scratch = image.append(&vec![0; grids[0].scratch as usize]);
    if architecture == Architecture::Aarch64 && !tilekiln_lanes::wanted() {
        return;
    }
    run(target, &mut image, [entry, words, scratch], &folder);
    // The image's `pow` subtracts.
    let y = (2..LENGTH + 2).flat_map(|n| (n as f64 - 3.0 + n as f64).to_le_bytes());
    assert_eq!(image.read(tensors[1], 8 * LENGTH), Vec::from_iter(y));
    let steps = (0..LENGTH as i32).flat_map(|n| (5 * n).to_le_bytes());
    assert_eq!(image.read(tensors[2], 4 * LENGTH), Vec::from_iter(steps));
}

/// Calls a grid's first task in the image, and keeps what that did to it.
fn run(target: Target, image: &mut Image, addresses: [u64; 3], folder: &Path) {
    let (loader, memory) = (folder.join("loader"), folder.join("memory"));
    let is_native = target.architecture == Architecture::X86_64;
    let mut compiler = Command::new(if is_native { "cc" } else { "aarch64-linux-gnu-gcc" });
    compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/projects/platforms/loader.c")).arg("-o").arg(&loader);
    let convention = if is_native && target.format == BinaryFormat::Coff { "__attribute__((ms_abi))" } else { "" };
    succeed(compiler.arg(format!("-DCONVENTION={convention}")).args((!is_native).then_some("-static")));

    fs::write(&memory, &image.bytes).unwrap();
    let mut command = Command::new(if is_native { &loader } else { Path::new("qemu-aarch64") });
    command.args((!is_native).then_some(&loader)).arg(&memory).arg(image.base.to_string());
    assert_eq!(succeed(command.args(addresses.map(|address| address.to_string()))), "status 0\n");
    image.bytes = fs::read(memory).unwrap();
}

#[test]
fn windows_on_x86_64() {
    check("x86_64-pc-windows-msvc", BinaryFormat::Coff, "*.lib", ArchiveKind::Coff);
    check("x86_64-pc-windows-gnu", BinaryFormat::Coff, "lib*.a", ArchiveKind::Gnu);
}

#[test]
fn windows_on_aarch64() {
    check("aarch64-pc-windows-msvc", BinaryFormat::Coff, "*.lib", ArchiveKind::Coff);
    check("aarch64-pc-windows-gnullvm", BinaryFormat::Coff, "lib*.a", ArchiveKind::Gnu);
}

#[test]
fn macos_on_x86_64() {
    check("x86_64-apple-darwin", BinaryFormat::MachO, "lib*.a", ArchiveKind::Bsd);
}

#[test]
fn macos_on_aarch64() {
    check("aarch64-apple-darwin", BinaryFormat::MachO, "lib*.a", ArchiveKind::Bsd);
}

#[test]
fn linux_on_aarch64() {
    check("aarch64-unknown-linux-gnu", BinaryFormat::Elf, "lib*.a", ArchiveKind::Gnu);
}
