//! Selection as a table over posed machines, which loads no driver.

use tilekiln::__private::Arg;
use tilekiln::{Device, Tensor};
use tilekiln_bundle::{
    Arch, Artifact, Body, Bundle, Code, Feature, GpuGrid, Guard, Hardware, Instance, Kernel, Machine, Measurement,
    Origin, Temp, Version, Word, size_class,
};
use tilekiln_ir::{Check, DType, Dim, Rule, Size, SizeOp};

use crate::fixture::*;

/// A card with the shared memory that NVIDIA gives its capability, under a driver that reads PTX `ptx / 10`.
fn card(capability: u32, ptx: u32) -> Machine {
    let kibibytes = match capability {
        ..80 => 64,
        80 => 163,
        90 | 100 => 227,
        _ => 99,
    };
    let [capability, ptx] = [capability, ptx].map(|number| Version(number / 10, number % 10));
    Machine::new(Hardware::Cuda { capability, ptx, shared: kibibytes << 10 }, Arch::ALL)
}

fn adapter(buffers: u32) -> Machine {
    let lacks = vec![(Feature::F16, "SHADER_F16".into())];
    Machine::new(Hardware::Wgpu { lacks, buffers, threads: 256, width: 256, shared: 16 << 10 }, &[Arch::WgslCore])
}

fn processor(rungs: &[Arch]) -> Machine {
    Machine::new(Hardware::Cpu { lacks: Vec::new() }, rungs)
}

fn grid(shared: u32, words: Vec<Word>) -> Vec<GpuGrid> {
    vec![GpuGrid { source: "".into(), entry: String::new(), words, groups: 1.into(), threads: 32, shared }]
}

fn ptx(arch: Arch, variant: &str, version: u8, shared: u32) -> Artifact {
    artifact(arch, variant, Code::Ptx { version: (version / 10, version % 10), grids: grid(shared, Vec::new()) })
}

fn cpu(arch: Arch, variant: &str) -> Artifact {
    artifact(arch, variant, Code::Cpu(Vec::new()))
}

/// `k(y: &mut Tensor<f32, M>)`.
fn kernel(artifacts: Vec<Artifact>) -> Instance {
    Instance { artifacts, ..instance(DType::F32, &[("y", &[dim(0)])]) }
}

/// What a launch on `length` elements takes, then the reason against each other artifact; or else its error.
fn explain(machine: Machine, instance: &Instance, length: usize) -> Vec<String> {
    let (device, kernel) = (Device::posing(machine), Built::new(vec![instance.clone()], &[]));
    let mut y = Tensor::<f32>::zeros(&device, [length]).unwrap();
    match tilekiln::explain(|| device.preload(|| kernel.launch(&[Arg::write(&mut y)]))).as_deref() {
        Ok([one]) => {
            let reasons = one.passed_over.iter().map(|(name, reason)| format!("{name} {reason}"));
            [one.launch.artifact()].into_iter().chain(reasons).collect()
        }
        Ok(all) => panic!("one launch has {} explanations", all.len()),
        Err(error) => vec![error.to_string()],
    }
}

fn pick(machine: Machine, instance: &Instance, length: usize) -> String {
    explain(machine, instance, length).remove(0)
}

#[test]
fn a_processor_passes_over_an_extension_that_it_lacks() {
    let vnni = Artifact { guards: vec![Guard::Feature(Feature::Vnni)], ..cpu(Arch::X86V4, "vnni") };
    let instance = kernel(vec![vnni, cpu(Arch::X86V4, "main")]);
    assert_eq!(pick(processor(&[Arch::X86V4]), &instance, 1), "x86-64-v4/vnni");
    let older = Machine::new(Hardware::Cpu { lacks: vec![(Feature::Vnni, "avx512vnni")] }, &[Arch::X86V4]);
    assert_eq!(
        explain(older, &instance, 1),
        ["x86-64-v4/main", "x86-64-v4/vnni needs avx512vnni, which the CPU lacks"]
    );
}

fn everywhere() -> Instance {
    let wgsl = |variant, buffers| artifact(Arch::WgslCore, variant, Code::Wgsl(grid(0, vec![Word::Status; buffers])));
    kernel(vec![
        cpu(Arch::X86V2, "main"),
        cpu(Arch::X86V3, "main"),
        Artifact { guards: vec![Guard::Feature(Feature::F16)], ..wgsl("half", 1) },
        wgsl("many", 9),
        wgsl("main", 8),
        ptx(Arch::Sm75, "main", 63, 49_168),
        ptx(Arch::Sm80, "new", 85, 0),
        ptx(Arch::Sm80, "large", 70, 128 << 10),
        ptx(Arch::Sm80, "main", 70, 99 << 10),
    ])
}

#[test]
fn each_machine_gets_its_best_artifact() {
    let none = "kernel `k`: no artifact can run this launch:";
    for (machine, expect) in [
        (card(75, 90), "sm_75/main"),
        (card(80, 85), "sm_80/new"),
        (card(80, 84), "sm_80/large"),
        (card(86, 84), "sm_80/main"),
        (card(89, 84), "sm_80/main"),
        (card(90, 84), "sm_80/large"),
        (card(100, 90), "sm_80/new"),
        (card(120, 84), "sm_80/main"),
        (card(121, 84), "sm_80/main"),
        (card(80, 65), "sm_75/main"),
        (card(75, 62), &format!("{none} sm_75/main is PTX 6.3, but the driver reads up to 6.2")),
        (Machine { rungs: vec![Arch::Sm75], ..card(90, 90) }, "sm_75/main"),
        (adapter(8), "core/main"),
        (adapter(10), "core/many"),
        (processor(&[Arch::X86V4, Arch::X86V3, Arch::X86V2]), "x86-64-v3/main"),
        (processor(&[Arch::X86V2]), "x86-64-v2/main"),
        (processor(&[Arch::Aarch64]), &format!("{none} aarch64 was not built")),
    ] {
        assert_eq!(pick(machine.clone(), &everywhere(), 1), expect, "{machine:?}");
    }
}

#[test]
fn sm_90a_is_chosen_on_capability_9_0_alone() {
    let instance = kernel(vec![ptx(Arch::Sm80, "main", 70, 0), ptx(Arch::Sm90a, "main", 80, 224 << 10)]);
    assert_eq!(pick(card(90, 80), &instance, 1), "sm_90a/main");
    for (capability, ptx) in [(80, 90), (89, 90), (100, 90), (120, 90), (90, 78)] {
        assert_eq!(pick(card(capability, ptx), &instance, 1), "sm_80/main", "{capability} with PTX {ptx}");
    }
    assert_eq!(
        explain(card(100, 90), &instance, 1)[1],
        "sm_90a/main needs compute capability exactly 9.0, but the card has 10.0"
    );
}

#[test]
fn the_reason_against_each_other_artifact_is_given() {
    assert_eq!(
        explain(card(89, 84), &everywhere(), 1),
        [
            "sm_80/main",
            "sm_80/new is PTX 8.5, but the driver reads up to 8.4",
            "sm_80/large needs 131072 bytes of shared memory, but the card has 101376 for a block",
            "sm_75/main is for a lower rung",
        ]
    );
    assert_eq!(
        explain(card(75, 84), &everywhere(), 1)[1],
        "sm_80/new needs compute capability 8.0, but the card has 7.5"
    );
    assert_eq!(
        explain(card(100, 90), &everywhere(), 1)[1],
        "sm_80/large is more general, so it is expected to be slower"
    );
}

/// `split` needs a temp of `M` elements and `thin` at most 8, and `main` was measured again with other tile sizes.
fn tuned() -> Instance {
    let at = |size, nanoseconds| Measurement { classes: vec![(Dim::from_u32(0), size_class(size))], nanoseconds };
    let with = |variant, tiles: &str, measured| Artifact {
        origin: Origin { tiles: tiles.into(), measured, ..Origin::default() },
        ..cpu(Arch::X86V3, variant)
    };
    let temp = Temp { id: tensor(1), dtype: DType::F32, shape: vec![dim(0)], zeroed: false, region: 0 };
    kernel(vec![
        Artifact { guards: vec![Guard::AtMost(dim(0), 8)], ..with("thin", "", vec![at(1024, 1)]) },
        Artifact { temps: vec![temp], ..with("split", "", vec![at(1024, 500), at(4096, 100)]) },
        with("main", "", vec![at(1024, 400), at(4096, 900)]),
        with("main", "m=64", vec![at(1024, 300), at(8, 5)]),
        Artifact { arch: Arch::X86V2, ..with("main", "", vec![at(1024, 2), at(64, 2)]) },
    ])
}

#[test]
fn workspace_comes_first_then_measurements_then_the_estimate() {
    let plain = processor(&[Arch::X86V3, Arch::X86V2]);
    let (cramped, untuned) = (Machine { workspace: 4096, ..plain.clone() }, Machine { tuned: false, ..plain.clone() });
    for (machine, length, expect) in [
        (&plain, 2, "thin"),
        (&plain, 64, "split"),
        (&plain, 512, "split"),
        (&plain, 513, "main(m=64)"),
        (&plain, 1024, "main(m=64)"),
        (&plain, 8, "main(m=64)"),
        (&plain, 4000, "split"),
        (&cramped, 4000, "main"),
        (&cramped, 1 << 30, "main"),
        (&untuned, 1024, "split"),
        (&untuned, 8, "thin"),
    ] {
        assert_eq!(pick(machine.clone(), &tuned(), length), format!("x86-64-v3/{expect}"), "{length}, {machine:?}");
    }
    assert_eq!(
        explain(plain, &tuned(), 1000)[1..4],
        [
            "x86-64-v3/thin needs M to be at most 8, not 1000",
            "x86-64-v3/split took 500 ns, against 300",
            "x86-64-v3/main took 400 ns, against 300",
        ]
    );
    assert_eq!(
        explain(cramped, &tuned(), 4096)[2..4],
        [
            "x86-64-v3/split needs a workspace of 16384 bytes, over the limit of 4096",
            "x86-64-v3/main(m=64) was measured for other sizes",
        ]
    );
    assert_eq!(
        explain(untuned, &tuned(), 8)[3],
        "x86-64-v3/main(m=64) comes from the tuning file, which is turned off"
    );
}

#[test]
fn the_rung_comes_before_the_variant_and_an_unknown_variant_gives_the_default() {
    let even =
        Check { size: Size::apply(SizeOp::Div, dim(0), 2.into()), rule: Rule::Defined, origin: "`pairs`".into() };
    let body =
        |name: &str, checks| Body { functions: name.into(), variant: Some(name.into()), checks, ..Body::default() };
    let of = |body, arch| Artifact { origin: Origin { body, ..Origin::default() }, ..ptx(arch, "main", 63, 0) };
    let artifacts = [(Some(0), Arch::Sm80), (Some(1), Arch::Sm75), (None, Arch::Sm80), (None, Arch::Sm75)];
    let artifacts = artifacts.map(|(body, arch)| of(body, arch)).into();
    let kernel = Instance { bodies: vec![body("pairs", vec![even]), body("old", Vec::new())], ..kernel(artifacts) };
    for (capability, variant, length, expect) in [
        (80, "pairs", 2, "sm_80/pairs/main"),
        (80, "pairs", 3, "sm_80/main"),
        (75, "pairs", 2, "sm_75/main"),
        (80, "old", 2, "sm_80/main"),
        (75, "old", 2, "sm_75/old/main"),
        (80, "unknown", 2, "sm_80/main"),
    ] {
        assert_eq!(tilekiln::with_variant(variant, || pick(card(capability, 90), &kernel, length)), expect);
    }
    assert_eq!(explain(card(80, 90), &kernel, 2)[..2], ["sm_80/main", "sm_80/pairs/main is for the variant `pairs`"]);
    assert_eq!(
        tilekiln::with_variant("pairs", || explain(card(80, 90), &kernel, 3))[1],
        "sm_80/pairs/main does not take these sizes: `pairs`: M / 2 does not divide evenly (3 / 2) for M = 3"
    );
}

#[test]
fn the_matrix_lists_what_is_available_and_why_the_rest_is_not() {
    let instance = Instance { absent: vec![(Arch::X86V4, "it uses magic".into())], ..everywhere() };
    let bundle = Bundle { kernels: vec![Kernel { path: "k".into(), instances: vec![instance] }], symbols: Vec::new() };
    let rows = bundle.matrix(Some(&[card(75, 84), card(86, 84), processor(&[Arch::X86V2])]));
    assert_eq!(
        rows.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "k cpu:x86-64-v4 could not be built: it uses magic",
            "k cpu:x86-64-v3/main is for a rung that the device does not use",
            "k cpu:x86-64-v2/main is available",
            "k wgpu:core/half needs a wgpu device",
            "k wgpu:core/many needs a wgpu device",
            "k wgpu:core/main needs a wgpu device",
            "k cuda:sm_80/new needs compute capability 8.0, but the card has 7.5",
            "k cuda:sm_80/large needs compute capability 8.0, but the card has 7.5",
            "k cuda:sm_80/main is available",
            "k cuda:sm_75/main is available",
        ]
    );
    assert_eq!(bundle.matrix(None).iter().filter(|row| row.unavailable.is_none()).count(), 9);
}

#[test]
fn the_environment_turns_measurements_off_and_limits_the_workspace() {
    let check = |variables: &[(&str, &str)], expect: &str| {
        crate::process::with_environment(variables, || {
            let mut instance = tuned();
            instance.artifacts.iter_mut().take(4).for_each(|artifact| artifact.arch = BASE);
            instance.artifacts.truncate(4);
            let ran = Device::cpu().and_then(|device| {
                let mut y = Tensor::<f32>::zeros(&device, [1000])?;
                Built::new(vec![instance], &[]).launch(&[Arg::write(&mut y)])?;
                Ok(device.last_launch().unwrap().artifact().replace(BASE.name(), ""))
            });
            assert_eq!(ran.unwrap_or_else(|error| error.to_string()), expect);
        })
    };
    check(&[("TILEKILN_TUNING", "on")], "/main(m=64)");
    check(&[("TILEKILN_TUNING", "off")], "/split");
    check(&[("TILEKILN_TUNING", "off"), ("TILEKILN_WORKSPACE", "100")], "/main");
    check(&[("TILEKILN_TUNING", "no")], "TILEKILN_TUNING is `no`, but must be `on` or `off`");
    check(&[("TILEKILN_WORKSPACE", "1G")], "TILEKILN_WORKSPACE is `1G`, but must be a number of bytes");
}
