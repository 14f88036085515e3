//! Which artifact a launch takes.

use tilekiln::__private::Arg;
use tilekiln::{Device, Result, Tensor, View};
use tilekiln_bundle::{Arch, Artifact, Code, DeviceKind, Guard, Instance};
use tilekiln_ir::DType;

use crate::fixture::*;

fn guarded(arch: Arch, variant: &str, guards: &[Guard]) -> Artifact {
    Artifact { guards: guards.to_vec(), ..artifact(arch, variant, Code::Cpu(Vec::new())) }
}

/// Launches on a view of an [8, 16] tensor. `expect` is the artifact that ran, or else the reasons why none did.
#[track_caller]
fn check(device: &str, artifacts: &[Artifact], view: fn(View<'_, f32>) -> Result<View<'_, f32>>, expect: &str) {
    let device = Device::by_name(device).unwrap();
    let (artifacts, absent) = (artifacts.to_vec(), vec![(BASE, "it uses magic".into())]);
    let kernel = Instance { artifacts, absent, ..instance(DType::F32, &[("x", &[dim(0), dim(1)]), ("y", &[])]) };
    let (x, mut y) = (Tensor::zeros(&device, [8, 16]).unwrap(), Tensor::<f32>::zeros(&device, []).unwrap());
    let result = Built::new(vec![kernel], &[]).launch(&[Arg::read(&view(x.view()).unwrap()), Arg::write(&mut y)]);
    match device.last_launch() {
        Some(launch) => assert_eq!(format!("{}/{}", launch.arch, launch.variant), expect),
        None => fails(result, &format!("kernel `k`: no artifact can run this launch: {expect}")),
    }
}

#[test]
fn the_best_rung_that_the_cpu_has_wins_unless_one_is_named() {
    let rungs = Arch::ALL.iter().copied().filter(|arch| arch.device() == DeviceKind::Cpu);
    let all: Vec<_> = rungs.clone().rev().map(|arch| guarded(arch, "main", &[])).collect();
    let present: Vec<_> = rungs.filter(|arch| Device::by_name(&format!("cpu:{arch}")).is_ok()).collect();
    assert_eq!(present.last(), Some(&BASE));
    check("cpu", &all, |x| Ok(x), &format!("{}/main", present[0]));
    for arch in &present {
        check(&format!("cpu:{arch}"), &all, |x| Ok(x), &format!("{arch}/main"));
    }
    let never = [guarded(present[0], "main", &[Guard::AtMost(dim(0), 0)]), guarded(BASE, "any", &[])];
    check("cpu", &never, |x| Ok(x), &format!("{BASE}/any"));
    check(&format!("cpu:{BASE}"), &[], |x| Ok(x), &format!("{BASE} could not be built: it uses magic"));
}

#[test]
fn the_first_variant_whose_guards_hold_wins() {
    let (name, x) = (&format!("cpu:{BASE}"), tensor(0));
    let variants = [
        guarded(BASE, "thin", &[Guard::AtMost(dim(0), 1), Guard::Aligned(x, 16)]),
        guarded(BASE, "main", &[Guard::UnitStride(x, 1), Guard::MultipleOf(dim(1), 4), Guard::Aligned(x, 16)]),
        guarded(BASE, "any", &[]),
    ];
    let [thin, main, any] = ["thin", "main", "any"].map(|variant| format!("{BASE}/{variant}"));
    check(name, &variants, |x| Ok(x), &main);
    check(name, &variants, |x| x.slice(1, 4..12), &main);
    check(name, &variants, |x| x.slice(1, 1..9), &any);
    check(name, &variants, |x| x.slice(1, 0..6), &any);
    check(name, &variants, |x| x.permute([1, 0]), &any);
    check(name, &variants, |x| x.flatten()?.slice(0, ..15)?.reshape([3, 5])?.slice(1, ..4), &any);
    check(name, &variants, |x| x.flatten()?.slice(0, ..15)?.reshape([3, 5])?.slice(0, ..1), &thin);
    let reasons =
        format!("{thin} needs M to be at most 1, not 16; {main} needs axis 1 of `x` to have a stride of 1, not 16");
    check(name, &variants[..2], |x| x.permute([1, 0]), &reasons);
}
