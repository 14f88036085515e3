//! The commands on a user's crate, which they build, and on its executable.

#[path = "../../../../tests/build/src/process.rs"]
mod process;
#[expect(dead_code, reason = "the tests of the build use the rest")]
#[path = "../../../../tests/build/src/project.rs"]
mod project;

use std::path::Path;

use project::Project;

use crate::harness::{Outcome, Scratch};

const KERNEL: &str = "use tilekiln::kernel::*;
#[kernel]
pub fn fill(y: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        assert!(y.load(n) == 0);
        y.store(n, 7);
    }
}
";

/// It leaves a file if it is ever run.
const MAIN: &str = "mod kernels;
fn main() {
    std::fs::write(\"ran\", \"\").unwrap();
    kernels::fill(&mut tilekiln::Tensor::<i32>::zeros(&tilekiln::Device::cpu().unwrap(), [2]).unwrap()).unwrap();
}
";

#[test]
fn a_crate_is_built_and_its_program_is_only_read() {
    let (scratch, temporary) = (Scratch::new(), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let project = Project::new(env!("CARGO_TARGET_TMPDIR"), "inspected", "inspected", "2024");
    let folder = temporary.join("projects/inspected/src");
    let run = |line: &str| {
        let mut command = scratch.command(line);
        command.current_dir(&folder).env("CARGO_TARGET_DIR", temporary.parent().unwrap());
        Outcome::of(command.env("CARGO_NET_OFFLINE", "true").env("TILEKILN_TARGETS", "wgpu:core"))
    };
    assert!(run("list").refusal().contains("the package `inspected` has no kernels: its build.rs must call"));

    project.write("build.rs", include_str!("../../../../examples/quickstart/build.rs"));
    project.write("src/kernels.rs", KERNEL).write("src/main.rs", MAIN);
    let listed = run("list --json").success();
    let rows: serde_json::Value = serde_json::from_str(&listed).unwrap();
    assert!(rows[0]["kernel"] == "kernels::fill" && rows[0]["bytes"].as_u64() > Some(0), "{rows}");
    assert!(run("show fill --emit roll").success().contains("// src/kernels.rs:6  y.store(n, 7);"));
    let mut program = project.program();
    std::fs::write(folder.join("old"), &program).unwrap();
    assert_eq!(run("list --json --from old").success(), listed);

    project.write("src/kernels.rs", &format!("// Moved.\n\n{KERNEL}"));
    assert!(run("diff old").success().starts_with("artifacts: 0 changed, 0 added, 0 removed"));
    project.write("src/kernels.rs", &KERNEL.replace('7', "8"));
    let changed = run("diff old --code").success();
    assert!(changed.contains("const 7\n    +") && changed.contains("wgpu:core/any changed"), "{changed}");
    assert!(changed.ends_with("0 added, 0 removed, 0 the same\n"), "{changed}");

    let header = b"tilekiln\x01\0\0\0";
    let at = (0..program.len())
        .find(|&at| program[at..].starts_with(header) && program[at + 26..].starts_with(b"kernels::"))
        .unwrap();
    for (offset, byte, cause) in [(200, !program[at + 200], "its checksum does not match"), (8, 2, "format version 2")]
    {
        program[at + offset] = byte;
        std::fs::write(folder.join("old"), &program).unwrap();
        let message = run("list --from old").refusal();
        assert!(message.contains(&format!("at byte {at}, ")) && message.contains(cause), "{message}");
    }
    project.write("src/kernels.rs", "mistake");
    assert!(run("list").refusal().ends_with("error: `cargo build` failed\n"));
    assert!(!folder.join("ran").exists());
}

#[test]
fn outside_a_package_the_way_on_is_named() {
    let scratch = Scratch::new();
    let list = |folder: &Path| Outcome::of(scratch.command("list").current_dir(folder)).refusal();
    assert!(
        list(Path::new("/")).contains("is not in a crate: go to one, or name a bundle or an executable with `--from`")
    );
    let message = list(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    assert!(message.contains("name one with `--package`") && message.contains("quickstart"), "{message}");
}
