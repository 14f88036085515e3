//! `tilekiln diff`: which artifacts differ between two builds, and how.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};
use tilekiln_bundle::{Artifact, Code};
use tilekiln_ir::Kernel;

use crate::contract::{self, Names};
use crate::output::{self, BAD, BOLD, Format, GOOD, or_dash};
use crate::resources::{self, Resources};
use crate::source::{Found, Source, SourceArguments};

/// After this long, the comparison of two texts settles for a longer diff than the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    /// A bundle file, an executable or a library
    old: PathBuf,
    /// Another [default: the crate in the current folder]
    #[arg(conflicts_with_all = ["from", "package", "release", "features"])]
    new: Option<PathBuf>,
    /// Also prints the lines of IR, PTX and WGSL that differ
    #[arg(long)]
    code: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

#[derive(Default, Serialize)]
struct Differences {
    changes: Vec<Change>,
    /// The number of artifacts that are the same.
    unchanged: usize,
}

#[derive(Serialize)]
struct Change {
    instance: String,
    /// Absent where the change is to the instance's parameters or IR.
    artifact: Option<String>,
    /// `added`, `removed` or `changed`.
    change: &'static str,
    how: Vec<String>,
    /// A unified diff, under `--code`.
    #[serde(skip_serializing_if = "String::is_empty")]
    code: String,
}

/// What is compared of an instance or an artifact: facts by name, and its code.
struct Outline {
    facts: Vec<(&'static str, String)>,
    code: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let old = Source::from_file(arguments.old.clone())?;
    let new = arguments.new.clone().map_or_else(|| arguments.source.open(), Source::from_file)?;
    let (mut old_outlines, new_outlines) = (outlines(&old, &new)?, outlines(&new, &old)?);
    let mut differences = Differences::default();
    let mut pairs: Vec<_> =
        new_outlines.into_iter().map(|(key, new)| (old_outlines.remove(&key), Some(new), key)).collect();
    pairs.extend(old_outlines.into_iter().map(|(key, old)| (Some(old), None, key)));
    pairs.sort_by(|a, b| a.2.cmp(&b.2));
    for (old, new, (instance, artifact)) in pairs {
        let (change, (how, code)) = match (&old, &new) {
            (Some(old), Some(new)) => ("changed", compare(old, new, arguments.code)),
            (None, _) => ("added", Default::default()),
            (_, None) => ("removed", Default::default()),
        };
        if change == "changed" && how.is_empty() {
            differences.unchanged += usize::from(artifact.is_some());
        } else {
            differences.changes.push(Change { instance, artifact, change, how, code });
        }
    }
    arguments.format.print(&differences, || output::text(&render(&differences)))
}

fn outlines(source: &Source, other: &Source) -> Result<BTreeMap<(String, Option<String>), Outline>> {
    // Two crates in one program may have kernels of one path.
    let titles: Vec<_> = source.instances().map(|found| found.to_string()).collect();
    let mut outlines = BTreeMap::new();
    for (found, title) in source.instances().zip(contract::unique(titles.iter().map(String::as_str), '#')) {
        let instance = found.instance;
        let texts = [&instance.ir].into_iter().chain(instance.bodies.iter().map(|body| &body.ir));
        let code =
            texts.map(|text| Ok(Kernel::parse(text)?.to_string_without_locations())).collect::<Result<String>>()?;
        // An assertion keeps its location in that text, and moving a kernel is no change.
        let lines =
            code.lines().map(|line| line.rsplit_once(" @").filter(|_| is_assertion(line)).map_or(line, |cut| cut.0));
        let facts = vec![("parameters", found.parameters()), ("key", format!("{:016x}", instance.key))];
        outlines.insert((title.clone(), None), Outline { facts, code: lines.flat_map(|line| [line, "\n"]).collect() });
        for artifact in &instance.artifacts {
            let is_known = |source: &Source| !source.function_bytes.is_empty();
            let bytes = resources::code_bytes(source, artifact);
            let bytes = bytes.filter(|_| !matches!(artifact.code, Code::Cpu(_)) || is_known(other));
            let name = format!("{}:{}", artifact.arch.device(), instance.name_of(artifact));
            outlines.insert((title.clone(), Some(name)), outline(found, artifact, bytes)?);
        }
    }
    Ok(outlines)
}

fn is_assertion(line: &str) -> bool {
    line.trim_start().starts_with("assert ")
}

fn outline(found: Found<'_>, artifact: &Artifact, bytes: Option<u64>) -> Result<Outline> {
    let grids = resources::of(&found.instance.interface, artifact);
    let each = |fact: fn(&Resources) -> String| grids.iter().map(fact).collect::<Vec<_>>().join(" | ");
    let measured: Vec<_> = artifact.origin.measured.iter().map(|row| format!("{} ns", row.nanoseconds)).collect();
    let facts = vec![
        ("revision", format!("{:016x}", artifact.origin.revision)),
        ("guards", Names::of(found.instance).contract(artifact)?.guard_texts().join(", ")),
        ("grids", grids.len().to_string()),
        ("temps", artifact.temps.len().to_string()),
        ("tiles", each(|grid| grid.tile.clone())),
        ("threads", each(|grid| or_dash(grid.threads))),
        ("shared bytes", each(|grid| or_dash(grid.shared_bytes))),
        ("scratch bytes", each(|grid| or_dash(grid.scratch_bytes))),
        ("barriers", each(|grid| or_dash(grid.barriers))),
        ("measurements", measured.join(", ")),
        ("bytes", or_dash(bytes)),
    ];
    Ok(Outline { facts, code: artifact.gpu_grids().iter().map(|grid| &*grid.source).collect() })
}

/// Each difference in words, and if it is wanted the unified diff of the code.
fn compare(old: &Outline, new: &Outline, wanted: bool) -> (Vec<String>, String) {
    let spell = |fact: &str| if fact.is_empty() { "none".to_owned() } else { fact.to_owned() };
    let differing = old.facts.iter().zip(&new.facts).filter(|(old, new)| old != new);
    let mut how: Vec<_> =
        differing.map(|((name, old), (_, new))| format!("{name}: {} -> {}", spell(old), spell(new))).collect();
    if old.code == new.code {
        return (how, String::new());
    }
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&old.code, &new.code);
    let count = |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count();
    how.push(format!("lines: +{} -{}", count(ChangeTag::Insert), count(ChangeTag::Delete)));
    (how, if wanted { diff.unified_diff().context_radius(2).to_string() } else { String::new() })
}

fn render(Differences { changes, unchanged }: &Differences) -> String {
    let mut text = String::new();
    for group in changes.chunk_by(|a, b| a.instance == b.instance) {
        let is_whole = group[0].artifact.is_none() && group[0].change != "changed";
        text += &output::paint(BOLD, &group[0].instance);
        if is_whole {
            text += &format!(": {}, with {} artifacts\n\n", group[0].change, group.len() - 1);
            continue;
        }
        text.push('\n');
        for Change { artifact, change, how, code, .. } in group {
            text += &output::printable(&format!("  {} {change}\n", artifact.as_deref().unwrap_or("its IR")));
            text.extend(how.iter().map(|fact| output::printable(&format!("    {fact}\n"))));
            for line in code.lines() {
                let style = [('+', GOOD), ('-', BAD)].into_iter().find(|(sign, _)| line.starts_with(*sign));
                text += &format!("    {}\n", output::paint(style.unwrap_or_default().1, line));
            }
        }
        text.push('\n');
    }
    let count = |kind| changes.iter().filter(|one| one.artifact.is_some() && one.change == kind).count();
    let [changed, added, removed] = ["changed", "added", "removed"].map(count);
    text + &format!("artifacts: {changed} changed, {added} added, {removed} removed, {unchanged} the same\n")
}
