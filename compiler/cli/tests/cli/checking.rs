//! `check`, on right artifacts and on wrong ones.

use serde_json::Value;
use tilekiln_bundle::{Artifact, Bundle, Code, Instance};

use crate::harness::{BUNDLES, Scratch};

/// Replaces the bundles of `scratch` by one kernel's, with its first instance edited.
pub fn edit(scratch: &Scratch, path: &str, edit: impl FnOnce(&mut Instance)) {
    let mut bundle: Bundle = BUNDLES.iter().find(|bundle| bundle.kernels[0].path == path).unwrap().clone();
    bundle.kernels[0].instances.truncate(1);
    edit(&mut bundle.kernels[0].instances[0]);
    scratch.write("kernels.bundle", bundle.to_bytes());
}

/// Changes an artifact's GPU code.
pub fn tamper(artifact: &mut Artifact, from: &str, to: &str) {
    let (Code::Wgsl(grids) | Code::Ptx { grids, .. }) = &mut artifact.code else { panic!("it is for a CPU") };
    assert!(grids[0].source.contains(from), "{}", grids[0].source);
    grids[0].source = grids[0].source.replace(from, to).into();
}

/// The status of the command, and its rows.
fn check(scratch: &Scratch, line: &str) -> (Option<i32>, Vec<Value>) {
    let outcome = scratch.run(&format!("check {line} --json"));
    (outcome.status, serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr)))
}

#[test]
fn every_artifact_is_passed_or_has_a_reason() {
    let (scratch, has_gpus) = (Scratch::new(), tilekiln_lanes::wanted());
    let rows = scratch.json("check softmax --shape R=3");
    let (rows, softmax) =
        (rows.as_array().unwrap(), BUNDLES.iter().find(|one| one.kernels[0].path.ends_with("softmax")));
    let instance = &softmax.unwrap().kernels[0].instances[0];
    assert_eq!(rows.len(), instance.artifacts.len());
    for artifact in &instance.artifacts {
        let row = rows.iter().find(|row| row["artifact"] == instance.name_of(artifact)).unwrap();
        let is_gpu = !row["target"].as_str().unwrap().starts_with("cpu");
        if row["status"] == "unavailable" {
            assert!(!row["reason"].as_str().unwrap().is_empty());
            assert!(!["x86-64-v2", "core", "sm_80"].contains(&artifact.arch.name()) || is_gpu && !has_gpus, "{row}");
            continue;
        }
        assert!(row["status"] == "passed" && row["dropped"] == Value::Array(Vec::new()), "{row}");
        assert!(row["shapes"].as_array().unwrap().len() > 3 && row["software"] == (is_gpu && has_gpus), "{row}");
        assert_eq!(row["revision"], format!("{:016x}", artifact.origin.revision));
    }
}

#[test]
fn one_wrong_artifact_is_caught_among_right_ones() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let scratch = Scratch::new();
    edit(&scratch, "kernels::scale", |instance| {
        // Selection never takes this variant for round sizes, and its products are off by an ULP at most.
        let is_victim = |one: &&mut Artifact| one.arch.name() == "sm_80" && one.variant == "any";
        tamper(instance.artifacts.iter_mut().find(is_victim).unwrap(), "mul.rn.f32", "mul.rz.f32");
    });
    let (status, rows) = check(&scratch, "scale factor=0.3 --arch sm_80,sm_75");
    let failed: Vec<_> = rows.iter().filter(|row| row["status"] != "passed").collect();
    assert_eq!((status, rows.len(), failed.len()), (Some(1), 4, 1), "{rows:?}");
    assert!(failed[0]["artifact"] == "sm_80/any" && failed[0]["status"] == "failed");
    let reason = failed[0]["reason"].as_str().unwrap();
    assert!(reason.starts_with("at N=297, y[") && reason.contains("but must be exactly"), "{reason}");
}

#[test]
fn a_slightly_wrong_function_is_caught() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let scratch = Scratch::new();
    edit(&scratch, "kernels::softmax", |instance| {
        // The factor from `exp` to `exp2` is now off by one part in 45,000.
        let victims = instance.artifacts.iter_mut().filter(|one| one.arch.name() == "sm_75");
        victims.for_each(|artifact| tamper(artifact, "3FB8AA3B", "3FB8AB4B"));
    });
    let (status, rows) = check(&scratch, "softmax --shape R=3 --arch sm_75");
    assert_eq!(status, Some(1));
    assert!(rows.iter().all(|row| row["reason"].as_str().unwrap().contains("but must be within")), "{rows:?}");
}

#[test]
fn cpu_code_that_is_not_the_bundles_is_said_to_be_so() {
    let scratch = Scratch::new();
    edit(&scratch, "kernels::scale", |instance| instance.artifacts.iter_mut().for_each(|one| one.origin.revision = 7));
    let outcome = scratch.run("check --arch x86-64-v2");
    assert!(outcome.stderr.starts_with("warning: this is not the bundle's code"), "{}", outcome.stderr);
    assert!(
        outcome.stdout.ends_with("exact\n\n1 passed, 0 failed, 0 untried, 0 cannot run here\n"),
        "{}",
        outcome.stdout
    );
}

#[test]
fn an_artifact_that_no_case_suits_is_listed() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let (status, rows) = check(&Scratch::new(), "scale --instance T=f32 --shape N=7 --arch sm_80");
    let found: Vec<_> =
        rows.iter().map(|row| format!("{} {} {}", row["artifact"], row["status"], row["reason"])).collect();
    assert_eq!(status, Some(0));
    assert_eq!(found, [r#""sm_80/main" "untried" "it does not take the given sizes""#, r#""sm_80/any" "passed" null"#]);
}

#[test]
fn a_shader_that_does_not_compile_fails() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let scratch = Scratch::new();
    edit(&scratch, "kernels::softmax", |instance| {
        let core = instance.artifacts.iter_mut().filter(|artifact| artifact.arch.name() == "core");
        core.for_each(|artifact| tamper(artifact, "@compute", "@nonsense"));
    });
    let (status, rows) = check(&scratch, "softmax --shape R=3 --arch core,x86-64-v2");
    assert_eq!(status, Some(1));
    for row in rows {
        assert_eq!(row["status"], if row["target"] == "wgpu:core" { "failed" } else { "passed" }, "{row}");
    }
}
