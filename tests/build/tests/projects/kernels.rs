//! Edits, caching, tuning and mistakes in a crate of kernels.

use tilekiln_build_tests::{BUILD, Project};

use crate::SCRATCH;

/// Two small kernels, of which the second holds a line number in its code.
const TWO_KERNELS: &str = "use tilekiln::kernel::*;
#[kernel]
pub fn fill(y: &mut Tensor<i32, N>) {
    for n in grid(N) {
        y.store(n, 7);
    }
}
#[kernel]
pub fn refuse(y: &mut Tensor<i32, N>) {
    for n in grid(each(N)) {
        assert!(y.load(n) == 0);
    }
}
";

/// Prints what the two kernels do.
pub const RUN_TWO: &str = "fn main() {
    let mut y = tilekiln::Tensor::<i32>::zeros(&tilekiln::Device::cpu().unwrap(), [2]).unwrap();
    kernels::fill(&mut y).unwrap();
    println!(\"{:?} {}\", y.to_vec().unwrap(), kernels::refuse(&mut y).unwrap_err());
}
";

pub fn two_kernels(folder: &str, name: &str) -> Project {
    let project = Project::new(SCRATCH, folder, name, "2024");
    project.write("build.rs", BUILD).write("src/kernels.rs", TWO_KERNELS);
    project.write("src/main.rs", &format!("mod kernels;\n{RUN_TWO}"));
    project
}

#[track_caller]
pub fn check_two(output: &str, value: i32, line: u32) {
    let (values, place) = (format!("[{value}, {value}] "), format!("src/kernels.rs:{line}:9"));
    assert!(output.starts_with(&values) && output.contains(&place), "{output}");
}

#[test]
fn the_five_kernels_build_in_edition_2021() {
    crate::run_the_first_program(&Project::new(SCRATCH, "five", "user-five", "2021"));
}

#[test]
fn a_host_edit_does_not_run_the_build_script() {
    let project = two_kernels("host", "user-host");
    check_two(&project.succeed(&["run"]), 7, 11);
    let ran = || project.script_folder().join("output").metadata().unwrap().modified().unwrap();
    let first = ran();
    project.write("src/more.rs", "pub const LENGTH: usize = 3;");
    project.edit("src/main.rs", "[2]", "[more::LENGTH]").edit("src/main.rs", "mod kernels;", "mod kernels; mod more;");
    assert!(project.succeed(&["run"]).starts_with("[7, 7, 7]"));
    assert_eq!(ran(), first);
    project.edit("src/kernels.rs", "7", "8");
    assert!(project.succeed(&["run"]).starts_with("[8, 8, 8]"));
    assert_ne!(ran(), first);
}

#[test]
fn an_edit_compiles_only_its_kernel() {
    let project = two_kernels("cache", "user-cache");
    check_two(&project.succeed(&["run"]), 7, 11);
    let (all, entries) = (project.compiled(), project.files("cache").len());
    assert_eq!(all.len(), entries);

    project.write("src/kernels.rs", &TWO_KERNELS.replace("y.store(n, 7);", "let eight = 8;\ny.store(n, eight);"));
    check_two(&project.succeed(&["run"]), 8, 12);
    let edited: Vec<_> = all.iter().filter(|line| line.starts_with("kernel `fill`")).cloned().collect();
    assert_eq!((project.compiled(), edited.len() * 2), (edited, all.len()));
    assert_eq!((project.files("cache").len(), project.files("lib").len()), (entries, 2), "stale files are removed");

    project.damage_cache();
    project.write(
        "build.rs",
        "extern crate tilekiln_build as tilekiln; mod src { pub mod kernels; }
        fn main() { tilekiln::Builder::new().targets([\"cuda:sm_75\"]).compile() }",
    );
    check_two(&project.succeed(&["run"]), 8, 12);
    let base = if cfg!(target_arch = "x86_64") { "cpu:x86-64-v2" } else { "cpu:aarch64" };
    let narrowed =
        ["fill", "refuse"].map(|name| [base, "cuda:sm_75"].map(|rung| format!("kernel `{name}` for {rung}")));
    assert_eq!(project.compiled(), narrowed.concat());
    check_two(&project.succeed(&["run", "--config", "env.TILEKILN_TARGETS = 'wgpu:core, cuda:sm_75'"]), 8, 12);
    assert_eq!(project.compiled(), ["fill", "refuse"].map(|name| format!("kernel `{name}` for wgpu:core")));
}

#[test]
fn a_tuning_file_gives_tile_sizes_and_picks_a_body_until_the_code_changes() {
    const KERNELS: &str = "use tilekiln::kernel::*;
        #[kernel(body(other, variant = \"other\"))]
        pub fn count(y: &mut Tensor<i32, N>) {
            for n in grid(N) { y.store(n, y.load(n) + 1); }
        }
        #[helper]
        fn other(y: &mut Tensor<i32>) {
            for n in grid(y.dim(0)) { y.store(n, y.load(n) + 2); }
        }";
    let project = Project::new(SCRATCH, "tuning", "user-tuning", "2024");
    let build = BUILD.replace("compile()", "Builder::new().targets([\"\"; 0]).tuning(\"kernels.tuning\").compile()");
    project.write("build.rs", &build).write("src/kernels.rs", KERNELS).write(
        "src/main.rs",
        "mod kernels;
        fn main() {
            let device = tilekiln::Device::cpu().unwrap();
            for length in [5, 100, 1000] {
                let mut y = tilekiln::Tensor::<i32>::zeros(&device, [length]).unwrap();
                kernels::count(&mut y).unwrap();
                let (launch, sum) = (device.last_launch().unwrap(), y.to_vec().unwrap().iter().sum::<i32>());
                print!(\"{sum}:{}{} \", launch.body, launch.tiles);
            }
        }",
    );
    let rung = if cfg!(target_arch = "x86_64") { "cpu:x86-64-v2" } else { "cpu:aarch64" };
    let tune = |rows: &str| project.write("kernels.tuning", &format!("tilekiln tuning 1\n{rows}"));
    let warnings = || project.said("cargo::warning=");

    assert_eq!(tune(&format!("kernels::count 0 {rung} - - n=8 1")).succeed(&["run"]), "5: 100: 1000: ");
    let stale = "kernels.tuning:2: this row is ignored: its key is stale, and `kernels::count` now has ";
    let keys = warnings()[0].strip_prefix(stale).unwrap().to_owned();
    let [other, own] = keys.split("; ").map(|key| &key[..16]).collect::<Vec<_>>().try_into().unwrap();
    assert_eq!(keys, format!("{other} for kernel `count`, by `other`; {own} for kernel `count`"));

    let rows = format!(
        "kernels::count {own} {rung} N=128 - n=8 10\nkernels::count {own} {rung} N=1024 main - 90\n\
         kernels::count {other} {rung} N=1024 main - 80\nkernels::count {own} cuda:sm_80 - - n=64 1"
    );
    project.write("src/kernels.rs", &format!("// Moving a kernel keeps its key.\n{KERNELS}"));
    assert_eq!(tune(&rows).succeed(&["run"]), "5: 100:n=8 2000:other ");
    assert_eq!((project.compiled(), warnings()), (vec![format!("kernel `count`, tuned to n=8 for {rung}")], vec![]));

    assert!(
        tune(&rows.replace("n=8", "q=8"))
            .refusal()
            .starts_with("error: `q` is not a `grid` or `tiles` axis of `kernels::count`\n --> kernels.tuning:2:1")
    );

    project.write("src/kernels.rs", &KERNELS.replace("+ 1", "+ 3"));
    assert_eq!(tune(&rows).succeed(&["run"]), "15: 300: 2000:other ");
    assert_eq!(warnings().iter().filter(|warning| warning.contains("stale")).count(), 3);
}

#[test]
fn two_folders_give_the_same_bytes() {
    let [first, second] = ["here", "somewhere/else"].map(|folder| {
        let project = two_kernels(folder, "user-twice");
        project.succeed(&["build"]);
        assert!(!project.compiled().is_empty(), "each build starts from nothing");
        (project.files("lib"), project.program())
    });
    assert_eq!(first.0.len(), 2);
    assert!(first.0 == second.0, "the archives differ");
    assert!(first.1 == second.1, "the programs differ");
}

#[test]
fn every_kind_of_target_links() {
    let project = two_kernels("targets", "user-targets");
    project.write("src/lib.rs", "#![forbid(unsafe_code)]\npub mod kernels;");
    project.write("examples/through_lib.rs", &format!("use user_targets::kernels;\n{RUN_TWO}"));
    let both = "#[path = \"../src/kernels.rs\"]\nmod kernels;\n#[test]\nfn both() {
        main();
        let mut y = [0; 3];
        user_targets::kernels::fill(&mut tilekiln::ViewMut::from_slice([3], &mut y).unwrap()).unwrap();
        assert_eq!(y, [7; 3]);
    }";
    project.write("tests/own_copy.rs", &format!("{both}\n{RUN_TWO}"));
    check_two(&project.succeed(&["run"]), 7, 11);
    check_two(&project.succeed(&["run", "--example", "through_lib"]), 7, 11);
    assert!(project.succeed(&["test", "--test", "own_copy"]).contains("1 passed"));
}

#[test]
fn a_kernel_calls_another_crate() {
    let library = two_kernels("library", "user-library");
    library.write("src/lib.rs", "pub mod kernels;");
    let project = two_kernels("caller", "user-caller");
    project.depend_on(&library).write(
        "src/kernels.rs",
        "use tilekiln::kernel::*;
        #[kernel]
        pub fn fill(y: &mut Tensor<i32, N>) {
            user_library::kernels::fill(y);
            for n in grid(N) { y.store(n, y.load(n) + 2); }
        }
        #[kernel]
        pub fn refuse(y: &mut Tensor<i32, N>) { user_library::kernels::refuse(y) }",
    );
    check_two(&project.succeed(&["run"]), 9, 11);
}

/// Each fixture is a kernels.rs, then `// ----`, then what `cargo check` says of it.
#[test]
fn mistakes_stop_the_build_with_a_whole_message() {
    let project = two_kernels("mistakes", "user-mistakes");
    let host = "mod kernels;\nfn main() {}";
    let unlisted =
        "mod kernels;\nfn main() {}\npub fn run(y: &mut tilekiln::Tensor<f64>) {\n    kernels::clear(y).unwrap();\n}";
    for (name, build, main) in [
        ("declarations", BUILD, host),
        ("types", BUILD, host),
        ("borrows", BUILD, host),
        ("capture", BUILD, host),
        ("bodies", BUILD, host),
        ("unlisted", BUILD, unlisted),
        ("no_build_script", "fn main() {}", host),
    ] {
        let path = format!("{}/fixtures/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        let fixture = std::fs::read_to_string(&path).unwrap();
        let (source, expected) = fixture.split_once("// ----\n").unwrap();
        project.write("build.rs", build).write("src/main.rs", main).write("src/kernels.rs", source);
        let message = project.refusal();
        if std::env::var_os("TILEKILN_BLESS").is_some() {
            std::fs::write(&path, format!("{source}// ----\n{message}")).unwrap();
        } else {
            assert!(message == expected, "{name} gives\n{message}\nand not\n{expected}");
        }
    }
}
