//! `show`: each stage, its source lines, and the graph.

use expect_test::expect;
use tilekiln_bundle::{Arch, Code, DeviceKind};
use tilekiln_ir::Kernel;

use crate::harness::{Outcome, SOURCES, Scratch, bundle};

#[test]
fn the_ir_stands_under_its_source_lines() {
    let text = Scratch::with(&["occurs"]).run("show occurs").success().replace(&format!("{SOURCES}/"), "");
    expect![[r#"
        // samples::occurs, captured
        kernel occurs<N, B>(keys: &i32[N], seen: &mut bool[B]) {
          temp counts: i32[B]
          // samples.rs:23  for n in grid(each(N)) {
          grid n = each(N) {
            // samples.rs:24  let key = keys.load(n); // </script><img src=x onerror="document.title='run'"> */
            %0: i32 = load keys[n]
            // samples.rs:25  assert!(key >= 0, "a \"key\" is <negative> */ 100%s ??/ \\");
            %1: i32 = const 0
            %2: bool = ge %0, %1
            assert %2, "a \"key\" is <negative> */ 100%s ??/ \\" @"samples.rs":25:9
            // samples.rs:26  counts.atomic_add(key, 1);
            %3: i32 = const 1
            atomic add counts[%0] = %3
          }
          // samples.rs:28  for b in grid(B) {
          grid b = span(B) {
            // samples.rs:29  seen.store(b, counts.load(b) > 0);
            %0: i32[b] = load counts[b]
            %1: i32 = const 0
            %2: bool[b] = gt %0, %1
            store seen[b] = %2
          }
        }
    "#]]
    .assert_eq(&text);
}

/// `success` refuses the warning of another revision, so each rung must give the bundle's code again.
#[test]
fn each_rung_is_made_again_as_it_was_built() {
    let scratch = Scratch::with(&["turn"]);
    for &arch in Arch::ALL {
        let pass = if arch.device() == DeviceKind::Cpu { "roll" } else { "mask" };
        let kernel = Kernel::parse(&scratch.run(&format!("show turn --emit {pass} --arch {arch}")).success()).unwrap();
        assert_eq!(kernel.masked, pass == "mask");
        assert!(kernel.axes.values().all(|axis| axis.capacity.is_some()), "{kernel}");
    }
}

#[test]
fn each_stage_is_in_its_language() {
    let scratch = Scratch::with(&["classify", "softmax", "turn"]);
    let show = |line: &str| scratch.run(&format!("show {line}")).success();
    let grids = |stage| Kernel::parse(&show(&format!("classify --emit {stage}"))).unwrap().grids.len();
    assert_eq!(["captured", "simplify", "fuse", "fp8", "deal --arch core"].map(grids), [3, 3, 2, 2, 2]);
    let mut signs = vec![
        ("softmax --emit schedule --variant any --arch x86-64-v2", "C = long(C, capacity"),
        ("turn --emit schedule --body slowly --arch x86-64-v2", "span(N, tile 1, capacity"),
        ("softmax --emit schedule --tiles r=2 --arch core", "span(R, tile 2, capacity 2)"),
        ("softmax --emit clif", "\nfunction u0:0(i64, i64, i64, i64) -> i32"),
        ("softmax --emit asm --arch x86-64-v2", "maxps"),
        ("softmax --emit asm --arch aarch64", ".4s, v"),
        ("softmax --emit wgsl", "@compute"),
    ];
    if cfg!(target_arch = "x86_64") {
        signs
            .extend([("scale --emit rust --arch x86-64-v4", "_mm512_"), ("scale --emit asm --arch x86-64-v3", "%ymm")]);
    }
    signs.extend(tilekiln_lanes::wanted().then_some(("softmax --emit sass --arch sm_80", "MUFU.EX2")));
    scratch.write_bundles("kernels.bundle", &["softmax", "turn", "scale"].map(bundle));
    for (line, sign) in signs {
        let text = show(line);
        assert!(text.contains(sign) && text.contains(".store("), "{line}:\n{text}");
    }
}

#[test]
fn ptx_is_the_bundles_own() {
    let artifacts = bundle("softmax").kernels.remove(0).instances.remove(0).artifacts;
    let any = artifacts.iter().find(|artifact| artifact.arch == Arch::Sm75 && artifact.variant == "any").unwrap();
    let Code::Ptx { grids, .. } = &any.code else { panic!("this is no PTX") };
    let (scratch, line) = (Scratch::with(&["softmax"]), "show softmax --emit ptx --arch cuda:sm_75 --variant any");
    let title = "// kernels::softmax, sm_75/any, grid 0, ptx\n";
    assert_eq!(scratch.run(&format!("{line} --bare")).success(), title.to_owned() + &grids[0].source);
    let listing = &scratch.json(line)["listings"][0];
    assert_eq!(listing["code"], *grids[0].source);
    assert_eq!(listing["from"][0]["text"], "    for r in grid(R) {");
}

#[test]
fn code_that_is_not_the_bundles_is_called_so() {
    let (scratch, mut scale) = (Scratch::new(), bundle("scale"));
    scale.kernels[0].instances[0].artifacts.iter_mut().for_each(|artifact| artifact.origin.revision = 7);
    scratch.write_bundles("kernels.bundle", &[scale]);
    let Outcome { status, stdout, stderr } = scratch.run("show scale --emit roll --arch core");
    let warning = "warning: this is not the bundle's code: `kernels::scale<T = f32>` has the revision 0000000000000007";
    assert!(status == Some(0) && stdout.contains("capacity") && stderr.contains(warning), "{stderr}");
}

#[test]
fn only_the_right_source_is_quoted() {
    let (scratch, mut softmax) = (Scratch::new(), bundle("softmax"));
    let source = include_str!("kernels.rs");
    std::fs::create_dir(scratch.folder.join("inner")).unwrap();
    for (name, text) in [("inner/same.rs", source), ("notes.txt", source), ("moved.rs", &format!("\n{source}"))] {
        scratch.write(name, text);
    }
    let (ir, outside) = (softmax.kernels[0].instances[0].ir.clone(), scratch.folder.join("inner/same.rs"));
    for name in ["inner/same.rs", "moved.rs", "notes.txt", "inner/../inner/same.rs", outside.to_str().unwrap()] {
        softmax.kernels[0].instances[0].ir = ir.replace(&format!("{SOURCES}/kernels.rs"), name);
        scratch.write_bundles("kernels.bundle", &[softmax.clone()]);
        let outcome = scratch.run("show softmax");
        assert_eq!(outcome.stderr.contains("the source is not found"), name != "inner/same.rs", "{name}");
        assert_eq!(outcome.success().contains("x.load"), name == "inner/same.rs", "{name}");
    }
}

#[test]
fn what_does_not_exist_is_refused() {
    let scratch = Scratch::with(&["turn"]);
    let check = |line: &str, expect: &str| {
        let message = scratch.run(&format!("show turn {line}")).refusal();
        assert!(message.contains(expect), "{message}");
    };
    check("--emit clif --arch sm_80", "sm_80 has no stage `clif`: only x86-64-v2, aarch64 have");
    check("--emit wgsl --variant quick", "there is no variant `quick` here: there are ");
    check("--body quickly", "has no body `quickly`: it has turn_slowly, its own");
    check("--tiles n", "`n` is neither `-` nor a list such as `m=64,n=32`");
    check("--tiles n=0", "`n` has the tile size 0, which must lie between 1 and 2^20");
    check("--tiles n=4,n=8", "names `n` twice");
    check("--tiles q=4", "`q` is not a `grid` or `tiles` axis");
    let mut command = scratch.command("show turn --emit sass --from kernels.bundle");
    let message = Outcome::of(command.env("PATH", "").env_remove("CUDA_HOME").env_remove("CUDA_PATH")).refusal();
    assert!(message.ends_with("error: ptxas is neither on the path nor under CUDA_HOME\n"), "{message}");
}

#[test]
fn the_graph_shows_fusion_and_keeps_names_as_text() {
    let (scratch, mut classify) = (Scratch::new(), bundle("classify"));
    let instance = &mut classify.kernels[0].instances[0];
    instance.ir = instance.ir.replace("bias", r#""<b>\"&\\""#);
    scratch.write_bundles("kernels.bundle", &[classify]);
    let labels = |graph: &serde_json::Value| {
        let nodes = graph["nodes"].as_array().unwrap().iter().map(|node| node["label"].as_str().unwrap());
        format!("{}\n{}", nodes.collect::<Vec<_>>().join(" / "), graph["edges"])
    };
    let graphs = scratch.json("show classify --emit graph");
    let [written, fused] = [0, 1].map(|at| labels(&graphs[at]));
    expect![[r#"
        x / w / grid 0: dot / product / <b>"&\ / grid 1 / scores / grid 2: reduce / y
        [[0,2],[1,2],[2,3],[4,5],[3,5],[5,6],[6,7],[7,8]]
        x / w / <b>"&\ / grid 0: dot / scores / grid 1: reduce / y
        [[0,3],[1,3],[2,3],[3,4],[4,5],[5,6]]
    "#]]
    .assert_eq(&format!("{written}\n{fused}\n"));
    let [dot, svg] = ["graph", "svg"].map(|form| scratch.run(&format!("show classify --emit {form}")).success());
    assert!(dot.contains(r#"[label="<b>\"&amp;\\\nf32[N]""#) && dot.contains("n1_0 -> n1_3;"), "{dot}");
    assert!(svg.contains(r#">&lt;b&gt;"&amp;\</text>"#) && !svg.contains("<b>"), "{svg}");
}
