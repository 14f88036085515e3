//! Builds the example and the checks for wasm32, and lays them out with their pages.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-unknown-unknown";

/// Makes the folder to serve.
pub fn build() -> PathBuf {
    let (here, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let (target, site) = (scratch.join("wasm"), scratch.join("site"));
    compile(&target);
    for (library, name) in [("browser", "browser"), ("tilekiln_browser_checks", "checks")] {
        let module = target.join(TARGET).join("debug").join(library).with_extension("wasm");
        let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
        bindgen.input_path(module).out_name(name).omit_default_module_path(false).web(true).unwrap();
        bindgen.generate(site.join("pkg")).unwrap();
    }
    let pages = fs::read_dir(here.join("pages")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain([here.join("../../examples/browser/index.html")]) {
        fs::copy(&page, site.join(page.file_name().unwrap())).unwrap();
    }
    site
}

/// Clippy's driver takes rustc's place, so one build also lints the code that only wasm32 has.
fn compile(target: &Path) {
    let rust = PathBuf::from(env::var_os("TILEKILN_WASM_RUST").expect("`tests/run with-gpus` sets TILEKILN_WASM_RUST"));
    let output = Command::new(rust.join("cargo"))
        .args(["build", "--locked", "--offline", "--target", TARGET, "--target-dir"])
        .arg(target)
        .args(["tilekiln", "browser", "tilekiln-browser-checks"].map(|package| format!("--package={package}")))
        .arg("--config=profile.dev.package.tilekiln-ir.opt-level=0")
        .env("RUSTC", rust.join("rustc"))
        .env("RUSTC_WORKSPACE_WRAPPER", rust.join("clippy-driver"))
        .env("CLIPPY_ARGS", "--no-deps")
        .env("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS", "-Dwarnings")
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0")
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("TILEKILN_TARGETS")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
