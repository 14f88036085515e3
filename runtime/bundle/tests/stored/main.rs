//! Files that users have stored must open, whole, in every later release. Never change one of these: add another.

use tilekiln_bundle::*;
use tilekiln_ir::{DType, Dim, Log, Piece, ScalarId, Size, SizeOp, Style, TensorId};

const IR: &str = "kernel scale<N>(x: &f16[N], by: f32, twice = true, y: &mut f32[N]) {
  temp t: i8[N / 2]
  check N / 2 defined \"halves\"
  check N == 8 \"a call\"
  check N fits_i32 \"`index()`\"
  stages 3
  grid n = span(N, tile 4) @\"src/kernels.rs\":7:5 {
    %0: f16[n] = load x[n]
    %1: f32[n] = cast %0
    store y[n] = %1
  }
}
";

/// A bundle with every variant of every type that format 1 stores.
fn everything() -> Bundle {
    let (x, n) = (TensorId::from_u32(0), Size::Dim(Dim::from_u32(0)));
    let ops = [
        SizeOp::Add,
        SizeOp::Sub,
        SizeOp::Mul,
        SizeOp::Div,
        SizeOp::DivFloor,
        SizeOp::DivCeil,
        SizeOp::Min,
        SizeOp::Max,
    ];
    let size = ops.into_iter().fold(n.clone(), |size, op| Size::Apply(op, [size, Size::Const(-3)].into()));
    let map = TensorMap { tensor: x, extents: vec![n.clone()], block: vec![64], swizzle: 128 };
    let words = vec![
        Word::Address(x),
        Word::Stride(x, 0),
        Word::Size(size),
        Word::Scalar(ScalarId::from_u32(0)),
        Word::Span(1),
        Word::Streaming(x),
        Word::Status,
        Word::TensorMap(map.into()),
        Word::Resident,
    ];
    let mut guards = vec![
        Guard::AtMost(n.clone(), 8),
        Guard::MultipleOf(n.clone(), 2),
        Guard::UnitStride(x, 0),
        Guard::Aligned(x, 16),
        Guard::Near(x),
        Guard::Mappable(x),
    ];
    use Feature::*;
    guards.extend([Subgroups, Feature::F16, Feature::F64, WideAtomics, Vnni, DotProduct].map(Guard::Feature));
    let gpu = |source: &'static str| {
        let (entry, words, groups) = ("grid0".into(), words.clone(), n.clone());
        vec![GpuGrid { source: source.into(), entry, words, groups, threads: 384, shared: 1024 }]
    };
    let cuts = vec![Cut { length: n.clone(), capacity: 64, step: 8 }];
    let cpu =
        CpuGrid { symbol: "f".into(), words: words.clone(), cuts, scratch: 256, work: vec![(0.5, vec![n.clone()])] };
    use DType::*;
    let dtypes = [Bool, I8, U8, I16, U16, I32, U32, I64, U64, DType::F16, BF16, F32, DType::F64, F8E4M3, F8E5M2];
    let temp =
        |(dtype, region)| Temp { id: TensorId::from_u32(2), dtype, shape: vec![n.clone()], zeroed: true, region };
    let measured = vec![Measurement { classes: vec![(Dim::from_u32(0), 3)], nanoseconds: 1500 }];
    let artifact = |code| Artifact {
        arch: Arch::X86V2,
        variant: "main".into(),
        guards: guards.clone(),
        temps: dtypes.into_iter().zip(0..).map(temp).collect(),
        assertions: vec!["src/kernels.rs:8:9: too large".into()],
        code,
        origin: Origin { revision: u64::MAX, body: Some(0), tiles: "n=4".into(), measured: measured.clone() },
    };
    let codes = [Code::Cpu(vec![cpu]), Code::Wgsl(gpu("// WGSL")), Code::Ptx { version: (8, 0), grids: gpu("// PTX") }];
    use Arch::*;
    let absent =
        [X86V2, X86V3, X86V4, Aarch64, WgslCore, Sm75, Sm80, WgslSubgroups, Sm90a].map(|arch| (arch, arch.to_string()));

    let mut interface = tilekiln_ir::Kernel::parse(IR).unwrap().interface;
    let style = Style {
        letter: 'e',
        fill: '*',
        align: Some('^'),
        signed: true,
        alternate: false,
        zeros: true,
        width: 9,
        precision: Some(2),
    };
    interface.log = Some(Log { tensor: x, lines: vec![vec![Piece::Text("y = ".into()), Piece::Value(F32, style)]] });
    let body = Body {
        functions: "online".into(),
        variant: Some("fast".into()),
        portable: true,
        key: 7,
        checks: interface.checks.clone(),
        ir: IR.into(),
        absent: absent[..1].into(),
    };
    let instance = Instance {
        choices: vec![("T".into(), "f16".into())],
        interface,
        ir: IR.into(),
        key: 0x5c1f_0e6a_9b27_d480,
        bodies: vec![body],
        artifacts: codes.map(artifact).into(),
        absent: absent.into(),
    };
    Bundle {
        kernels: vec![Kernel { path: "kernels::scale".into(), instances: vec![instance] }],
        symbols: vec!["f".into()],
    }
}

#[test]
fn a_bundle_of_format_1_opens_whole() {
    assert_eq!(Bundle::from_bytes(include_bytes!("format-1.bundle")), Ok(everything()));
}

#[test]
fn a_tuning_file_of_format_1_opens_whole() {
    let rows = Tuning::parse(include_str!("format-1.tuning")).unwrap().rows;
    let spell = |row: &TuningRow| {
        let TuningRow { kernel, key, arch, sizes, variant, tiles, nanoseconds, .. } = row;
        format!("{kernel} {key:x} {arch} {sizes:?} {variant:?} {tiles:?} {nanoseconds}").replace('"', "")
    };
    assert_eq!(
        rows.iter().map(spell).collect::<Vec<_>>(),
        [
            "kernels::matmul 5c1f0e6a9b27d480 x86-64-v3 [(M, 1024), (N, 1024)] Some(main) [] 12100000",
            "kernels::matmul 5c1f0e6a9b27d480 sm_90a [(M, 4096)] None [(m, 128), (n, 128), (stages, 6)] 210000",
            "rows::softmax ff subgroups [] Some(any) [(r, 2)] 0",
        ]
    );
}
