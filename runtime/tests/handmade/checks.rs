//! Launches that are refused, with their whole messages.

use tilekiln::__private::Arg;
use tilekiln::{Device, Tensor};
use tilekiln_bundle::{Bundle, Code, Instance};
use tilekiln_ir::{Check, DType, Param, Rule, Size, SizeOp};

use crate::fixture::*;

fn runnable(dtype: DType, x: &[Size], y: &[Size]) -> Instance {
    Instance {
        artifacts: vec![artifact(BASE, "main", Code::Cpu(Vec::new()))],
        ..instance(dtype, &[("x", x), ("y", y)])
    }
}

/// `expect` is the error, or else the instance that ran.
#[track_caller]
fn check(instances: &[Instance], x: &[usize], y: &[usize], expect: &str) {
    let device = Device::cpu().unwrap();
    let (one, mut y) = (Tensor::<f32>::zeros(&device, []).unwrap(), Tensor::<f32>::zeros(&device, y).unwrap());
    let x = one.view().broadcast(x).unwrap();
    match Built::new(instances.to_vec(), &[]).launch(&[Arg::read(&x), Arg::write(&mut y)]) {
        Ok(()) => assert_eq!(device.last_launch().unwrap().instance, expect),
        Err(error) => assert_eq!(error.to_string(), format!("kernel `k`: {expect}")),
    }
}

fn divided(a: Size, b: Size) -> Size {
    Size::apply(SizeOp::Div, a, b)
}

#[test]
fn shapes() {
    let k = [runnable(DType::F32, &[dim(0), dim(1)], &[dim(1), 3.into()])];
    check(&k, &[2, 5], &[5, 3], "");
    check(&k, &[2, 5], &[4, 3], "`y` has shape [4, 3], but axis 0 must be N = 5 (N is axis 1 of `x`, of shape [2, 5])");
    check(&k, &[2, 5], &[5, 4], "`y` has shape [5, 4], but axis 1 must be 3");
    check(&k, &[10], &[5, 3], "`x` has shape [10], but must have rank 2");
}

#[test]
fn derived_sizes() {
    let k = [runnable(DType::F32, &[divided(dim(0), 32.into())], &[dim(0)])];
    check(&k, &[2], &[64], "");
    check(&k, &[3], &[64], "`x` has shape [3], but axis 0 must be M / 32 = 2 (M is axis 0 of `y`, of shape [64])");
    let uneven = "`x` has shape [1], but axis 0 must be M / 32, and M / 32 does not divide evenly (33 / 32) for M = 33";
    check(&k, &[1], &[33], uneven);
}

#[test]
fn listed_sizes() {
    let listed = |value: &str, size: Size| {
        let shape = [size];
        Instance { choices: vec![("D".into(), value.into())], ..runnable(DType::F32, &shape, &shape) }
    };
    let k = [listed("64", 64.into()), listed("128", 128.into()), listed("_", dim(0))];
    check(&k, &[128], &[128], "D = 128");
    check(&k, &[96], &[96], "D = _");
    check(&k[..2], &[96], &[96], "`x` has shape [96], so D = 96, but the kernel is built for D = 64 or 128");
    check(&k[..2], &[64], &[128], "`y` has shape [128], but axis 0 must be D = 64, to go with the axes before it");
}

#[test]
fn listed_types_and_flags() {
    let typed = |dtype: DType| Instance { choices: vec![("T".into(), dtype.to_string())], ..runnable(dtype, &[], &[]) };
    let k = [typed(DType::F16), typed(DType::BF16), typed(DType::F32)];
    check(&k, &[], &[], "T = f32");
    let unlisted = "no instance takes (&Tensor<f32>, &mut Tensor<f32>): it is built for (T = f16) or (T = bf16)";
    check(&k[..2], &[], &[], unlisted);

    let flagged = [false, true].map(|set| {
        let mut instance = Instance { choices: vec![("on".into(), set.to_string())], ..runnable(DType::F32, &[], &[]) };
        instance.interface.params.insert(1, Param::Flag("on".into(), set));
        instance
    });
    let (kernel, device) = (Built::new(flagged.to_vec(), &[]), Device::cpu().unwrap());
    let [x, mut y] = [(); 2].map(|()| Tensor::<f32>::zeros(&device, []).unwrap());
    for set in [true, false] {
        kernel.launch(&[Arg::read(&x), Arg::scalar(set), Arg::write(&mut y)]).unwrap();
        assert_eq!(device.last_launch().unwrap().instance, format!("on = {set}"));
    }
}

#[test]
fn rules() {
    let ruled = |size, rule| {
        let mut instance = runnable(DType::F32, &[dim(0)], &[dim(1)]);
        instance.interface.checks.push(Check { size, rule, origin: "line 3".into() });
        [instance]
    };
    let k = ruled(divided(dim(0), dim(1)), Rule::Defined);
    check(&k, &[8], &[2], "");
    check(&k, &[8], &[3], "line 3: M / N does not divide evenly (8 / 3) for M = 8, N = 3");
    check(&k, &[8], &[0], "line 3: M / N divides by 0 for M = 8, N = 0");
    check(&ruled(dim(0), Rule::Equals(dim(1) * 2.into())), &[8], &[3], "line 3: M = 8 must equal N * 2 = 6");
    check(&ruled(dim(0), Rule::FitsI32), &[(1 << 31) - 1], &[1], "");
    check(&ruled(dim(0), Rule::FitsI32), &[1 << 31], &[1], "line 3: M = 2147483648 does not fit an i32");
    let square = ruled(dim(0) * dim(0), Rule::FitsI32);
    check(&square, &[1 << 40], &[1], "line 3: M * M overflows 64 bits for M = 1099511627776");
}

#[test]
fn devices_and_overlap() {
    let kernel = Built::new(vec![vector_instance(vec![add_grid(0, 1)])], &[("add", add)]);
    let x = Tensor::from_slice(&Device::cpu().unwrap(), [3], &[1, 2, 3]).unwrap();
    let mut y = Tensor::<i32>::zeros(&Device::by_name(&format!("cpu:{BASE}")).unwrap(), [3]).unwrap();
    let apart = format!("kernel `k`: `y` is on cpu:{BASE}, but `x` is on cpu");
    fails(kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]), &apart);
    assert_eq!(y.to_vec().unwrap(), [0; 3]);

    let mut y = Tensor::<i32>::zeros(x.device(), [1]).unwrap();
    fails(
        kernel.launch(&[Arg::read(&x), Arg::write(&mut y.view_mut().broadcast([3]).unwrap())]),
        "kernel `k`: `y` is written to, but overlaps itself: it has shape [3] and strides [0]",
    );
    assert_eq!(y.to_vec().unwrap(), [0]);
}

#[test]
fn bundles() {
    let empty = Bundle::default().to_bytes();
    fails(
        Built::from_bytes(empty[..25].to_vec(), Vec::new()).launch(&[]),
        "kernel `k`: the bundle is truncated: it has 25 bytes, but needs at least 26",
    );
    fails(
        Built::from_bytes(empty.clone(), vec![add]).launch(&[]),
        "kernel `k`: the bundle lists 0 CPU functions, but 1 are linked with it",
    );
    fails(Built::from_bytes(empty, Vec::new()).launch(&[]), "kernel `k`: the bundle does not hold it");
}

#[test]
fn device_names() {
    fails(Device::by_name("gpu"), "`gpu` is not a device: expected cpu, wgpu, cuda or reference");
    let rung = "`avx` is not a rung of cpu: expected x86-64-v4, x86-64-v3, x86-64-v2 or aarch64";
    fails(Device::by_name("cpu:avx"), rung);
    let foreign = if cfg!(target_arch = "aarch64") { "x86-64-v2" } else { "aarch64" };
    let lacking = format!("this CPU cannot run {foreign}: it lacks that instruction set");
    fails(Device::by_name(&format!("cpu:{foreign}")), &lacking);
    let name = format!("cpu:{BASE}");
    assert_eq!(Device::by_name(&name).unwrap(), Device::by_name(&name).unwrap());
    assert_eq!(Device::by_name("cpu").unwrap(), Device::cpu().unwrap());
}
