//! The public API, a line for each item. `UPDATE_EXPECT=1` rewrites the snapshots.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use expect_test::expect_file;
use public_api::PublicItem;

/// Whether a line of a crate's list is part of the API.
type Filter = fn(&str) -> bool;

/// The crates that users depend on, then those of which they see a part. rustdoc's JSON does not follow a re-export.
const CRATES: &[(&str, Filter)] = &[
    ("tilekiln", |_| true),
    ("tilekiln-build", |_| true),
    ("tilekiln-bundle", |_| true),
    ("tilekiln-lang", |line| line.contains("::kernel::")),
    ("tilekiln-ir", |line| ["::Element", "::f8e4m3", "::f8e5m2"].iter().any(|name| line.contains(name))),
];

/// Crates whose documentation is only checked for warnings.
const INTERNAL: &[&str] = &["tilekiln-macros", "tilekiln-passes", "tilekiln-cpu", "tilekiln-gpu"];

/// Traits that rustc implements, and that stable Rust cannot name.
const UNSTABLE: &[&str] = &["core::marker::Freeze", "core::marker::UnsafeUnpin", "core::marker::StructuralPartialEq"];

#[test]
fn the_api_is_documented_and_as_its_snapshot_says() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let json = |name: &str| target.join("doc").join(name.replace('-', "_")).with_extension("json");

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["doc", "--offline", "--quiet", "--no-deps", "--all-features"]).current_dir(folder);
    cargo.args(CRATES.iter().map(|(name, _)| name).chain(INTERNAL).flat_map(|name| ["--package", name]));
    cargo.env("RUSTDOCFLAGS", "-D warnings -Z unstable-options --output-format json");
    let output = cargo.env("CARGO_TARGET_DIR", target).env("RUSTDOC", folder.join("rustdoc")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    for (name, is_public) in CRATES {
        let api = public_api::Builder::from_rustdoc_json(json(name)).omit_blanket_impls(true).build().unwrap();
        // A trait's methods are listed once, and not again for each type.
        let of_traits: HashSet<_> =
            api.items().filter(|item| item.to_string().contains(" for ")).map(PublicItem::id).collect();
        let is_repeat = |item: &PublicItem| {
            item.to_string().starts_with("pub fn") && item.parent_id().is_some_and(|id| of_traits.contains(&id))
        };
        let mut lines: Vec<_> = api.items().filter(|item| !is_repeat(item)).map(|item| format!("{item}\n")).collect();
        lines.retain(|line| is_public(line) && !UNSTABLE.iter().any(|name| line.contains(name)));
        assert!(!lines.is_empty(), "{name} shows nothing");
        expect_file![folder.join(format!("snapshots/{name}.txt"))].assert_eq(&lines.concat());
    }
}
