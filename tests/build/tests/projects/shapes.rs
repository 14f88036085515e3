//! The shapes of a user's build: workspaces, odd paths, profiles, kinds of crate, features and Cargo's other commands.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use object::Object;
use tilekiln_build_tests::process::succeed;
use tilekiln_build_tests::{Project, root};
use tilekiln_bundle::{Bundle, DeviceKind};

use crate::SCRATCH;
use crate::kernels::{check_two, two_kernels};

/// A program and a library with one text for their kernel `fill`, which differ only in a constant that it reads.
fn twins(folders: [&str; 2], names: [&str; 2]) -> [Project; 2] {
    let [program, library] = [0, 1].map(|number| {
        let project = two_kernels(folders[number], names[number]);
        project.edit("src/kernels.rs", "7);\n    }\n}", &format!("VALUE);\n    }}\n}}\nconst VALUE: i32 = {number};"));
        project
    });
    library.write("src/lib.rs", "pub mod kernels;");
    let (name, folder, path) = (names[1], &library.folder, names[1].replace('-', "_"));
    program.edit("Cargo.toml", "[dependencies]\n", &format!("[dependencies]\n{name} = {{ path = {folder:?} }}\n"));
    let main = format!(
        "mod kernels;
        fn main() -> tilekiln::Result<()> {{
            let mut y = [9; 2];
            let (own, other) = y.split_at_mut(1);
            kernels::fill(&mut tilekiln::ViewMut::from_slice([1], own)?)?;
            {path}::kernels::fill(&mut tilekiln::ViewMut::from_slice([1], other)?)?;
            print!(\"{{y:?}}\");
            Ok(())
        }}"
    );
    program.write("src/main.rs", &main);
    [program, library]
}

#[test]
fn a_library_outside_the_workspace_keeps_its_own_kernel_of_one_name() {
    let [program, _] = twins(["apart/program", "apart/library"], ["user-apart", "user-apart-library"]);
    assert_eq!(program.succeed(&["run"]), "[0, 1]");
}

#[test]
fn a_workspace_builds_where_every_path_has_spaces() {
    let [mut program, library] = twins(["Zoë's work", "Zoë's work/my kernels"], ["user-whole", "user-member"]);
    library.edit("Cargo.toml", "[profile.dev]\ndebug = false\n[workspace]\n", "");
    // The same folder by another name, so that the dependencies are not built again.
    let spaced = program.folder.join("the target");
    std::os::unix::fs::symlink(&program.target, &spaced).unwrap();
    program.target = spaced;
    program.succeed(&["build", "--workspace", "--lib", "--bin", "user-whole"]);
    assert_eq!(program.succeed(&["run"]), "[0, 1]");
    assert!(program.said("cargo::rustc-link-search=")[0].contains("the target"));
    assert_eq!(program.said("cargo::warning="), [""; 0], "a rung was refused");
}

#[test]
fn fat_lto_with_aborting_panics() {
    let project = two_kernels("lto", "user-lto");
    project.edit("Cargo.toml", "debug = false", "debug = false\npanic = \"abort\"\nopt-level = 1");
    // `lto` in the profile would build the whole compiler again. With `--target`, these flags reach only the program.
    let (flags, host) = ("-Clto=fat -Cembed-bitcode=yes", "--target=host-tuple");
    // One rung of each compiler. The failed assertion comes back as an error, with nothing to unwind.
    for rung in ["cpu:x86-64-v2", "cpu:x86-64-v3"] {
        check_two(&succeed(project.cargo(&["run", host]).env("RUSTFLAGS", flags).env("TILEKILN_DEVICE", rung)), 7, 11);
    }
}

#[test]
fn a_cdylib_serves_c_and_exports_only_its_own_function() {
    let project = two_kernels("cdylib", "user-cdylib");
    project.edit("Cargo.toml", "[dependencies]", "[lib]\ncrate-type = [\"cdylib\"]\n[dependencies]");
    project.write(
        "src/lib.rs",
        "pub mod kernels;
        #[unsafe(no_mangle)]
        pub extern \"C\" fn fill(y: &mut [i32; 3]) -> bool {
            kernels::fill(&mut tilekiln::ViewMut::from_slice([3], y).unwrap()).is_ok()
        }",
    );
    project.write("main.c", "_Bool fill(int *); int main(void) { int y[3]; return !(fill(y) && y[0] + y[2] == 14); }");
    project.succeed(&["build", "--lib"]);
    let (library, program) = (project.target.join("debug/libuser_cdylib.so"), project.folder.join("main"));
    succeed(Command::new("cc").arg(project.folder.join("main.c")).arg(&library).arg("-o").arg(&program));
    succeed(&mut Command::new(program));
    let bytes = fs::read(library).unwrap();
    let exports = object::File::parse(&*bytes).unwrap().exports().unwrap();
    assert_eq!(Vec::from_iter(exports.iter().map(|export| String::from_utf8_lossy(export.name()))), ["fill"]);
}

#[test]
fn without_default_features_there_is_only_this_cpu() {
    let project = two_kernels("bare", "user-bare");
    check_two(&project.cpu_only().succeed(&["run"]), 7, 11);
    let kernels = Bundle::find_all(&project.program()).into_iter().flat_map(|bundle| bundle.kernels);
    let artifacts = kernels.flat_map(|kernel| kernel.instances).flat_map(|instance| instance.artifacts);
    let mut devices: Vec<_> = artifacts.map(|artifact| artifact.arch.device()).collect();
    devices.dedup();
    assert_eq!(devices, [DeviceKind::Cpu]);

    let refusal = project.run_script_for("aarch64-apple-darwin");
    let expected = "error: this compiler was built without the back end for aarch64-apple-darwin\n  \
                    = help: enable the `cross` feature of tilekiln-build";
    assert_eq!((refusal.success, refusal.stderr.trim()), (false, expected));
    assert!(project.run_script_for("x86_64-apple-darwin").success, "only another processor needs the feature");
}

#[test]
fn each_feature_brings_only_its_own_dependencies() {
    let project = Project::new(SCRATCH, "features", "user-features", "2024");
    let library = root().join("examples/kernels");
    let line = format!("[dependencies]\ntilekiln-kernels = {{ path = {library:?}, default-features = false }}\n");
    project.cpu_only().edit("Cargo.toml", "[dependencies]\n", &line);
    project.edit("Cargo.toml", "[workspace]", "[features]\nchosen = []\n[workspace]");
    let manifest = fs::read_to_string(project.folder.join("Cargo.toml")).unwrap();
    for (features, expected) in [
        ("", ""),
        ("'tilekiln-kernels/cuda'", "cudarc tilekiln-gpu"),
        ("'tilekiln-kernels/wgpu'", "naga tilekiln-gpu wgpu"),
    ] {
        project.write("Cargo.toml", &manifest.replace("chosen = []", &format!("chosen = [{features}]")));
        let tree = project.succeed(&["tree", "--features=chosen", "--prefix=none"]);
        let names: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        let costly = ["cudarc", "naga", "tilekiln-gpu", "wgpu"].into_iter().filter(|name| names.contains(name));
        assert_eq!(Vec::from_iter(costly).join(" "), expected);
    }
}

/// docs.rs sets a variable and a `cfg`, and allows neither the network nor a write to the package's folder.
#[test]
fn a_library_is_checked_and_documented_as_on_docs_rs() {
    let project = two_kernels("documented", "user-documented");
    project.write("src/lib.rs", "pub mod kernels;");
    project.edit("src/kernels.rs", "#[kernel]\npub fn fill", "/// Stores sevens.\n#[kernel]\npub fn fill");
    project.succeed(&["check"]);

    let files = || succeed(Command::new("find").arg(&project.folder).args(["-printf", "%p %T@\n"]));
    let before = files();
    let mut doc = project.cargo(&["doc", "--lib", "--no-deps", "-p", "user-documented", "-p", "tilekiln"]);
    // The variable makes build.rs run again, and compile nothing new.
    doc.env("DOCS_RS", "1").env("RUSTDOCFLAGS", "--cfg docsrs -D warnings").env("TILEKILN_TARGETS", "cpu");
    succeed(&mut doc);
    assert_eq!(files(), before);
    let page = fs::read_to_string(project.target.join("doc/user_documented/kernels/fn.fill.html")).unwrap();
    assert!(page.contains("Stores sevens."));
    assert!(project.target.join("doc/tilekiln/struct.Tensor.html").is_file());
}
