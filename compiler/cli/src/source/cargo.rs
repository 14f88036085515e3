//! Builds a package, and reads the archives that its build script wrote.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::{Contents, Origin, Source, SourceArguments};

/// The fields that we read of Cargo's messages. Each kind of message has some of them.
#[derive(Deserialize)]
struct Message {
    package_id: Option<String>,
    manifest_path: Option<PathBuf>,
    out_dir: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Metadata {
    workspace_default_members: Vec<String>,
}

pub fn build(arguments: &SourceArguments) -> Result<Source> {
    let here = env::current_dir().context("cannot find the current folder")?;
    if !here.ancestors().any(|folder| folder.join("Cargo.toml").is_file()) {
        bail!("{} is not in a crate: go to one, or name a bundle or an executable with `--from`", here.display());
    }
    let wanted = match &arguments.package {
        Some(name) => name.clone(),
        None => current_package()?,
    };
    let mut command = vec!["build", "--message-format=json-render-diagnostics", "--package", &wanted];
    command.extend(arguments.release.then_some("--release"));
    command.extend(arguments.features.iter().flat_map(|features| ["--features", features]));
    // Off a terminal, Cargo's account of its progress is noise. Errors come through either way.
    command.extend((!io::stderr().is_terminal()).then_some("--quiet"));
    let messages = cargo(&command)?;
    let messages: Vec<Message> = messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();

    // The build has written the lock file that this needs.
    let id = cargo(&["pkgid", "--quiet", "--package", &wanted])?;
    let (own, others): (Vec<_>, Vec<_>) =
        messages.iter().partition(|message| message.package_id.as_deref() == Some(id.trim()));
    let libraries = |message: &Message| Some(message.out_dir.as_ref()?.join("tilekiln/lib")).filter(|at| at.is_dir());
    let name = name_of(id.trim()).to_owned();
    let Some(folder) = own.iter().find_map(|message| libraries(message)) else {
        let holders = others.iter().filter(|message| libraries(message).is_some());
        let help = match holders.filter_map(|message| message.package_id.as_deref()).next_back() {
            Some(id) => format!("for those of a dependency, add `--package {}`", name_of(id)),
            None => "its build.rs must call `tilekiln::compile()`".into(),
        };
        bail!("the package `{name}` has no kernels: {help}");
    };
    let mut contents = Contents::default();
    for entry in fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))? {
        contents.read(&entry?.path())?;
    }
    let manifest = own.iter().find_map(|message| message.manifest_path.as_ref()?.parent());
    Source::new(contents, Origin::Crate { name, folder: manifest.unwrap_or(&here).to_owned() })
}

fn current_package() -> Result<String> {
    let metadata = cargo(&["metadata", "--quiet", "--no-deps", "--format-version=1"])?;
    let metadata: Metadata = serde_json::from_str(&metadata).context("cannot read what `cargo metadata` printed")?;
    match &metadata.workspace_default_members[..] {
        [id] => Ok(id.clone()),
        ids => {
            let names: Vec<_> = ids.iter().map(|id| name_of(id)).collect();
            bail!("this folder is a workspace: go to a package, or name one with `--package`: {}", names.join(", "))
        }
    }
}

/// The name in a package's id, which is `URL#NAME@VERSION`, or `URL#VERSION` if the URL ends in the name.
fn name_of(id: &str) -> &str {
    let (url, fragment) = id.rsplit_once('#').unwrap_or((id, ""));
    fragment.split_once('@').map_or_else(|| url.rsplit('/').next().unwrap_or(url), |(name, _)| name)
}

/// What a Cargo command prints. Its complaints go to our stderr.
fn cargo(arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let output = command.args(arguments).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "`cargo {}` failed", arguments[0]);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
