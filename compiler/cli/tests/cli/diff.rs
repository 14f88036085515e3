//! `diff`, on bundles that are edited here. `crates.rs` compares two real builds.

use expect_test::expect;
use tilekiln_bundle::{Arch, Artifact, Code, Guard};

use crate::harness::{Outcome, Scratch, bundle};

#[test]
fn each_kind_of_change_is_named() {
    let scratch = Scratch::new();
    let trimmed = |name| {
        let mut bundle = bundle(name);
        let instances = &mut bundle.kernels[0].instances;
        instances.truncate(1);
        let last = |arch| instances[0].artifacts.iter().rfind(|artifact| artifact.arch == arch).unwrap().clone();
        let plain = |artifact| Artifact { guards: Vec::new(), origin: Default::default(), ..artifact };
        instances[0].artifacts = [Arch::X86V2, Arch::WgslCore].map(last).map(plain).into();
        bundle
    };
    let mut old = trimmed("scale");
    let Code::Wgsl(grids) = &mut old.kernels[0].instances[0].artifacts[1].code else { panic!("this is no WGSL") };
    (grids[0].source, grids[0].threads) = ("// Tile: n = 8\nsame\nold\n".into(), 8);
    let mut new = old.clone();
    let artifacts = &mut new.kernels[0].instances[0].artifacts;
    artifacts[0].variant = "other".into();
    artifacts[1].guards.push(Guard::MultipleOf(tilekiln_ir::Size::Dim(tilekiln_ir::Dim::from_u32(0)), 4));
    artifacts[1].origin.revision = 2;
    let Code::Wgsl(grids) = &mut artifacts[1].code else { panic!("this is no WGSL") };
    (grids[0].source, grids[0].threads) = ("// Tile: n = 16\nsame\nnew\nnewer\n".into(), 16);
    scratch.write_bundles("old", &[old, trimmed("softmax"), trimmed("matmul")]);
    scratch.write_bundles("new", &[new, trimmed("matmul")]);
    let diff = |line| Outcome::of(&mut scratch.command(line)).success();
    expect![[r#"
        kernels::scale<T = f32>
          cpu:x86-64-v2/main removed
          cpu:x86-64-v2/other added
          wgpu:core/any changed
            revision: 0000000000000000 -> 0000000000000002
            guards: none -> N % 4 == 0
            tiles: n:8 -> n:16
            threads: 8 -> 16
            bytes: 24 -> 31
            lines: +3 -2
            @@ -1,3 +1,4 @@
            -// Tile: n = 8
            +// Tile: n = 16
             same
            -old
            +new
            +newer

        kernels::softmax: removed, with 2 artifacts

        artifacts: 1 changed, 1 added, 3 removed, 2 the same
    "#]].assert_eq(&diff("diff old new --code"));
    let data: serde_json::Value = serde_json::from_str(&diff("diff new new --json")).unwrap();
    assert_eq!(data, serde_json::json!({ "changes": [], "unchanged": 4 }));
}
