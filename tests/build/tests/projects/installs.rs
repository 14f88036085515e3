//! Takes tilekiln as a user does, outside the checkout: from the archives of `cargo package`, and from a git URL.
//!
//! Both leave out the default features, which every other test builds, so that wgpu is not compiled once more.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tilekiln_build_tests::process::{self, succeed};
use tilekiln_build_tests::{Project, root};

use crate::SCRATCH;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// An empty folder outside the checkout. Its name is the same in each run, so that old builds do not pile up.
fn outside(name: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    SCRATCH.hash(&mut hasher);
    let folder = env::temp_dir().join(format!("tilekiln-{name}-{:x}", hasher.finish()));
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir(&folder).unwrap();
    folder
}

/// A new crate in `folder` runs the manual's first program, with `source` in the place of each path in its manifest.
fn run_user(folder: &Path, name: &str, source: &str) -> Project {
    let project = Project::new(SCRATCH, folder.join(name).to_str().unwrap(), name, "2024");
    for package in ["runtime", "compiler/build"] {
        project.edit("Cargo.toml", &format!("path = {:?}", root().join(package)), source);
    }
    crate::run_the_first_program(project.cpu_only());
    assert_eq!(project.said("cargo::warning="), [""; 0], "a rung was refused");
    let tree = project.succeed(&["tree"]);
    assert!(!tree.contains(&format!("({}", root().display())), "the checkout is still used:\n{tree}");
    project
}

/// `cargo install SOURCE`, whose command must then read the user's program.
fn install_command(user: &Project, source: &[&str]) {
    let prefix = user.folder.join("prefix");
    let mut install = user.cargo(&["install", "--locked", "--no-default-features", "--debug"]);
    for setting in ["debug = false", "incremental = false", "package.tilekiln-ir.opt-level = 0"] {
        install.args(["--config", &format!("profile.dev.{setting}")]);
    }
    // Only the intermediate files are shared. The program would replace the workspace's own, which has more features.
    install.env("CARGO_BUILD_BUILD_DIR", &user.target).env("CARGO_TARGET_DIR", user.folder.join("target"));
    succeed(install.arg("--root").arg(&prefix).args(source));
    fs::write(user.folder.join("program"), user.program()).unwrap();
    let mut list = Command::new(prefix.join("bin/tilekiln"));
    let listing = succeed(list.args(["list", "--from", "program"]).current_dir(&user.folder));
    assert!(listing.contains("kernels::softmax"), "{listing}");
}

#[test]
fn from_the_archives() {
    let folder = outside("archives");
    let cargo = |place: &Path, args: &[&str]| succeed(process::cargo(place, &folder).arg("--offline").args(args));
    let tree = cargo(&root(), &["tree", "-p=tilekiln-cli", "-p=tilekiln-kernels", "--edges=no-dev", "--prefix=none"]);
    let names = tree.lines().filter_map(|line| line.split(' ').next()).filter(|name| name.starts_with("tilekiln"));
    let names: BTreeSet<_> = names.collect();
    let chosen = names.iter().flat_map(|name| ["--package", name]);
    cargo(&root(), &Vec::from_iter(["package", "--no-verify", "--allow-dirty"].into_iter().chain(chosen)));

    // Patches stand in for the registry. The files get today's date, or Cargo would take an earlier run's build.
    let mut config = "[patch.crates-io]\n".to_owned();
    for name in names {
        let stem = format!("{name}-{VERSION}");
        succeed(Command::new("tar").arg("-xmf").arg(format!("package/{stem}.crate")).current_dir(&folder));
        for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
            let packed = fs::read(folder.join(&stem).join(file)).ok();
            assert!(packed == Some(fs::read(root().join(file)).unwrap()), "the archive of {name} lacks {file}");
        }
        config += &format!("{name} = {{ path = {stem:?} }}\n");
    }
    fs::create_dir(folder.join(".cargo")).unwrap();
    fs::write(folder.join(".cargo/config.toml"), config).unwrap();

    let user = run_user(&folder, "user-archives", &format!("version = {VERSION:?}"));
    let command = folder.join(format!("tilekiln-cli-{VERSION}"));
    // This writes the patches into the archive's own lock file, and keeps its other versions.
    cargo(&command, &["tree"]);
    install_command(&user, &["--path", command.to_str().unwrap()]);
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn from_a_git_url() {
    let folder = outside("git");
    let repository = folder.join("tilekiln");
    succeed(Command::new("git").args(["init", "--quiet"]).arg(&repository));
    // The commit holds the working tree, and has no date of its own: Cargo builds one tree once.
    for args in [&["add", "--all"][..], &["commit", "--quiet", "--message=The working tree"]] {
        let mut git = Command::new("git");
        git.current_dir(root()).env("GIT_DIR", repository.join(".git")).env("GIT_WORK_TREE", root());
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env_remove("GIT_INDEX_FILE");
        for (field, value) in [("NAME", "tests"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z")] {
            git.env(format!("GIT_AUTHOR_{field}"), value).env(format!("GIT_COMMITTER_{field}"), value);
        }
        succeed(git.args(args));
    }
    let url = format!("file://{}", repository.display());

    // Offline, Cargo fetches not even a local URL. A package that needs no registry makes it fetch this one alone.
    let fetcher = folder.join("fetcher");
    fs::create_dir(&fetcher).unwrap();
    let manifest = format!("package.name = 'fetcher'\nlib.path = 'none.rs'\ndependencies.tilekiln-lanes.git = {url:?}");
    fs::write(fetcher.join("Cargo.toml"), manifest).unwrap();
    succeed(process::cargo(&fetcher, &folder).arg("fetch").env("CARGO_NET_OFFLINE", "false"));

    let user = run_user(&folder, "user-git", &format!("git = {url:?}"));
    install_command(&user, &["--git", &url, "tilekiln-cli"]);
    fs::remove_dir_all(folder).unwrap();
}
