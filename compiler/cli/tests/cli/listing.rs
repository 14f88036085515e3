//! `devices` and `list`, and the conventions of every command's output.

use std::process::Stdio;

use serde_json::json;
use tilekiln_bundle::{Arch, Code};

use crate::harness::{Outcome, Scratch, bundle, tool};

#[test]
fn list_has_a_row_for_each_artifact() {
    let (rows, kernel) = (Scratch::new().json("list scale"), bundle("scale").kernels.remove(0));
    let stored = kernel.instances.iter().flat_map(|one| one.artifacts.iter().map(move |artifact| (one, artifact)));
    assert_eq!(rows.as_array().unwrap().len(), stored.clone().count());
    for (instance, artifact) in stored {
        let is_it = |row: &&serde_json::Value| {
            row["instance"] == instance.label() && row["artifact"] == instance.name_of(artifact)
        };
        let row = rows.as_array().unwrap().iter().find(is_it).unwrap();
        assert_eq!(row["revision"], format!("{:016x}", artifact.origin.revision));
        assert_eq!(row["guards"] == json!([]), artifact.guards.is_empty());
        assert!(row["tiles"][0].as_str().unwrap().to_lowercase().starts_with("n:"), "{row}");
        if let Code::Wgsl(grids) | Code::Ptx { grids, .. } = &artifact.code {
            assert_eq!(row["bytes"], grids[0].source.len());
        }
    }
}

#[test]
fn list_says_what_was_not_built_and_what_cannot_run_here() {
    let (scratch, mut softmax) = (Scratch::new(), bundle("softmax"));
    let instance = &mut softmax.kernels[0].instances[0];
    instance.artifacts.retain(|artifact| artifact.arch != Arch::WgslCore);
    instance.absent.push((Arch::WgslCore, "it is too \x1b[31mlarge".into()));
    scratch.write_bundles("kernels.bundle", &[softmax]);
    let text = scratch.run("list --arch core").success();
    assert!(text.contains(r"(could not be built: it is too \u{1b}[31mlarge)"), "{text}");

    let mut command = scratch.command("list --here --arch sm_80 --from kernels.bundle");
    let text = Outcome::of(command.env_remove("LD_LIBRARY_PATH").env("CUDA_VISIBLE_DEVICES", "")).success();
    assert!(text.contains("(needs a cuda device)"), "{text}");
}

#[test]
fn devices_gives_chains_and_reasons() {
    let scratch = Scratch::new();
    let devices =
        |command: &mut _| serde_json::from_str::<Vec<serde_json::Value>>(&Outcome::of(command).success()).unwrap();
    let mut bare = scratch.command("devices --json");
    let bare =
        devices(bare.env_remove("LD_LIBRARY_PATH").env("CUDA_VISIBLE_DEVICES", "").env("TILEKILN_DEVICE", "cpu"));
    let (cuda, cpu) = (&bare[0], bare.last().unwrap());
    assert!(cuda["name"] == "cuda" && cuda["unavailable"].is_string() && cuda["chain"] == json!([]), "{cuda}");
    let base = tilekiln_cpu::rungs(env!("TILEKILN_HOST")).last().unwrap().name();
    assert!(cpu["best"] == true && cpu["chain"].as_array().unwrap().last().unwrap() == base, "{cpu}");
    assert!(cpu["passed_over"][0]["reason"].as_str().unwrap().contains("it lacks"), "{cpu}");
    if tilekiln_lanes::wanted() {
        let all = devices(scratch.command("devices --json").env("TILEKILN_SIM_CAPABILITY", "7.5"));
        assert_eq!((&all[0]["chain"], &all[0]["best"]), (&json!(["sm_75"]), &json!(true)));
        assert!(all[0]["passed_over"][0]["reason"].as_str().unwrap().contains("7.5"), "{}", all[0]);
        assert_eq!(all[1]["chain"], json!(["subgroups", "core"]));
    }
}

#[test]
fn a_wrong_name_gets_help() {
    let scratch = Scratch::with(&["softmax", "scale"]);
    let check = |line, expect: &str| {
        let message = scratch.run(line).refusal();
        assert!(message.starts_with("error: ") && message.contains(expect), "{message}");
    };
    check("list sofmax", "kernels.bundle has no kernel `sofmax`: did you mean `kernels::softmax`?");
    check("list zzz", "it has kernels::scale, kernels::softmax");
    check("list scale --instance T=f64", "no instance has T = f64: there are kernels::scale<T = f32>, ");
    check("list --instance T", "`T` is not NAME=VALUE");
    check("list --arch sm_1", "the rungs are x86-64-v4, ");

    let mut other = bundle("softmax");
    other.kernels[0].path = "other::softmax".into();
    scratch.write_bundles("kernels.bundle", &[other, bundle("softmax")]);
    check("list softmax", "`softmax` could mean kernels::softmax or other::softmax");
    assert!(scratch.run("list other::softmax").success().starts_with("other::softmax("));
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let (scratch, (reader, writer)) = (Scratch::new(), std::io::pipe().unwrap());
    drop(reader);
    let list = |stdout: Stdio| Outcome::of(scratch.command("list --from kernels.bundle").stdout(stdout));
    let outcome = list(writer.into());
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    assert!(list(full.into()).refusal().starts_with("error: cannot write to stdout: No space"));
}

#[test]
fn colour_is_only_for_a_terminal() {
    let scratch = Scratch::new();
    assert!(!scratch.run("list").success().contains('\x1b'));
    let Some(python) = tool("TILEKILN_PYTHON") else { return };
    let on_terminal = |declined| {
        let mut command = scratch.program(&python);
        command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_tilekiln")]);
        command.args(["list", "--from", "kernels.bundle"]).env("TERM", "xterm").env("NO_COLOR", declined);
        Outcome::of(&mut command).success()
    };
    assert!(on_terminal("").contains("\x1b[1mkernels::softmax"));
    assert!(on_terminal("1").contains("\nkernels::softmax("));
}
