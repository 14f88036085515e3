//! `export`: each kind of output is used from another language, by a program in `callers`.

use std::fs;

use tilekiln_bundle::{Bundle, Measurement, size_class};
use tilekiln_ir::Dim;

use crate::browser;
use crate::harness::{Outcome, Scratch, bundle, tool};

/// A folder with every kind of kernel. In softmax, each rung's last variant has been measured for 33 to 64 rows.
fn prepared() -> Scratch {
    let (scratch, mut softmax) = (Scratch::new(), bundle("softmax"));
    let measurement = Measurement { classes: vec![(Dim::from_u32(0), size_class(64))], nanoseconds: 1 };
    for rung in softmax.kernels[0].instances[0].artifacts.chunk_by_mut(|a, b| a.arch == b.arch) {
        rung.last_mut().unwrap().origin.measured.push(measurement.clone());
    }
    let others = ["scale", "classify", "occurs", "turn", "lower"].map(bundle);
    scratch.write_bundles("kernels.bundle", &[&[softmax], &others[..]].concat());
    scratch
}

#[test]
fn the_c_library_serves_c_and_python() {
    let scratch = prepared();
    let mut command = scratch.command("export c --name tk --from kernels.bundle");
    let outcome = Outcome::of(command.env("CFLAGS", "-Wall -Wextra -Werror"));
    assert_eq!(outcome.stderr, "warning: what `samples::lower` prints is dropped when C calls it\n");
    assert_eq!(outcome.stdout, "export/tk.h\nexport/libtk.a\n");

    let run = |line: &str| {
        let mut words = line.split(' ');
        Outcome::of(scratch.program(words.next().unwrap()).args(words)).success()
    };
    scratch.write("caller.c", include_str!("callers/caller.c"));
    run("cc -std=c99 -pedantic -Wall -Wextra -Werror -Iexport caller.c export/libtk.a -lpthread -lm -o caller");
    let devices: serde_json::Value =
        serde_json::from_str(&Outcome::of(&mut scratch.command("devices --json")).stdout).unwrap();
    let chain = devices.as_array().unwrap().last().unwrap()["chain"].as_array().unwrap().clone();
    let chain: Vec<_> = chain.iter().map(|rung| rung.as_str().unwrap()).collect();
    assert_eq!(run(scratch.folder.join("caller").to_str().unwrap()), format!("{}/main\n", chain[0]));

    let Some(python) = tool("TILEKILN_PYTHON") else { return };
    run("cc -shared -o libtk.so -Wl,--whole-archive export/libtk.a -Wl,--no-whole-archive -Wl,-z,defs -lpthread -lm");
    scratch.write("call_library.py", include_str!("callers/call_library.py"));
    let said = Outcome::of(scratch.program(python).arg("call_library.py").args(&chain)).success();
    assert_eq!(said, format!("right on {}\n", chain.join(", ")));
}

#[test]
fn the_c_library_is_cross_compiled_for_aarch64() {
    if !tilekiln_lanes::wanted() {
        return;
    }
    let (scratch, compiler) = (prepared(), "aarch64-linux-gnu-gcc");
    assert!(scratch.run("export c softmax --arch aarch64").refusal().contains("name a C compiler for aarch64 in CC"));
    let mut command = scratch.command("export c --name tk --arch aarch64 --from kernels.bundle");
    let outcome = Outcome::of(command.env("CC", compiler).env("CFLAGS", "-Wall -Wextra -Werror"));
    assert_eq!(outcome.stdout, "export/tk.h\nexport/libtk.a\n", "{}", outcome.stderr);
    scratch.write("caller.c", include_str!("callers/caller.c"));
    let link = "-static -Iexport caller.c export/libtk.a -lpthread -lm -o caller";
    Outcome::of(scratch.program(compiler).args(link.split(' '))).success();
    assert_eq!(Outcome::of(scratch.program("qemu-aarch64").arg("./caller")).success(), "aarch64/main\n");
}

#[test]
fn a_web_page_launches_the_wgsl() {
    let Some(chromium) = tool("TILEKILN_CHROMIUM") else { return };
    let scratch = prepared();
    assert!(scratch.run("export wgsl").success().starts_with("export/kernels.wgsl.json\nexport/tilekiln.js\nand "));
    let ran = browser::evaluate(&scratch, &chromium, include_str!("callers/page.js"));
    assert_eq!(ran, serde_json::json!(["core", "subgroups"]));
}

#[test]
fn python_launches_the_ptx_on_the_simulator() {
    let Some(python) = tool("TILEKILN_PYTHON").filter(|_| tilekiln_lanes::wanted()) else { return };
    let scratch = prepared();
    let written = scratch.json("export ptx classify --arch sm_75");
    assert!(
        written.as_array().unwrap().iter().any(|path| path == "export/kernels.classify.sm_75_main.1.ptx"),
        "{written}"
    );
    scratch.write("call_driver.py", include_str!("callers/call_driver.py"));
    let said = Outcome::of(scratch.program(python).arg("call_driver.py")).success();
    assert_eq!(said, "sm_75/main is right\nsm_75/any is right\n");
}

#[test]
fn a_bundle_file_holds_what_was_asked_for() {
    let scratch = Scratch::new();
    scratch.run("export bundle scale --instance T=f16 --out a/b --name half").success();
    let mut expected = bundle("scale");
    expected.kernels[0].instances.remove(0);
    assert_eq!(Bundle::from_bytes(&fs::read(scratch.folder.join("a/b/half.bundle")).unwrap()), Ok(expected));
}

#[test]
fn no_input_is_overwritten() {
    let scratch = Scratch::new();
    let before = fs::read(scratch.folder.join("kernels.bundle")).unwrap();
    for line in ["export bundle softmax --out .", "report -o ./kernels.bundle"] {
        assert!(scratch.run(line).refusal().contains("kernels.bundle is an input, so it is not written"), "{line}");
    }
    assert!(fs::read(scratch.folder.join("kernels.bundle")).unwrap() == before);
}

#[test]
fn two_kernels_of_one_path_are_not_mistaken() {
    let (scratch, mut other) = (Scratch::new(), bundle("scale"));
    other.kernels[0].path = bundle("softmax").kernels[0].path.clone();
    scratch.write_bundles("kernels.bundle", &[bundle("softmax"), other]);
    assert!(scratch.run("show softmax").refusal().contains("has several kernels `kernels::softmax`"));
}

#[test]
fn names_stay_text() {
    let (scratch, mut turn) = (Scratch::new(), bundle("turn"));
    turn.kernels[0].path = "../*/ #error \\\n\"é::error".into();
    turn.kernels[0].instances.truncate(1);
    let instance = &mut turn.kernels[0].instances[0];
    instance.choices.push(("../..".into(), "/x".into()));
    instance.interface.tensors.values_mut().for_each(|tensor| tensor.name = "a) { */ \"%n??/".into());
    scratch.write_bundles("kernels.bundle", &[turn]);
    scratch.run("export c --arch x86-64-v2").success();
    let header = scratch.read("export/kernels.h");
    assert!(header.contains("\nint kernels_error_1(const tilekiln_tensor *a_"), "{header}");
    let written = scratch.json("export wgsl");
    let is_inside = |path: &str| path.strip_prefix("export/").is_some_and(|name| !name.contains('/'));
    assert!(written.as_array().unwrap().iter().all(|path| is_inside(path.as_str().unwrap())), "{written}");
}

#[test]
fn a_failed_export_writes_nothing() {
    let scratch = Scratch::new();
    let check = |outcome: Outcome, expect: &str| {
        let message = outcome.refusal();
        assert!(message.contains(expect) && !scratch.folder.join("export").exists(), "{message}");
    };
    check(scratch.run("export c --name 9-lives"), "it must be an identifier of C, such as `k9_lives`");
    check(scratch.run("export c --arch sm_80"), "sm_80 is not a CPU rung of");
    check(scratch.run("export wgsl --arch sm_80"), "sm_80 is not a rung of WGSL");
    let mut command = scratch.command("export c scale --arch x86-64-v2 --from kernels.bundle");
    check(Outcome::of(command.env("CC", "no-such-cc")), "cannot run `no-such-cc`: install a C compiler");
}
