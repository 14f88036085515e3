//! `tilekiln show`: one kernel at one stage of compilation.

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tilekiln_bundle::{Arch, Artifact};

use crate::arguments::{self, Pick};
use crate::graph::{self, Graph};
use crate::lines::{Files, Place};
use crate::output::{self, BOLD, DIM, Format};
use crate::rebuild::Form;
use crate::source::{Found, SourceArguments};
use crate::stages::{self, Listing, Pipeline, Stage};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pick: Pick,
    /// What to print
    #[arg(long, value_name = "STAGE", default_value = "captured")]
    emit: Stage,
    /// The rung, which need not have been built [default: the best that has the stage]
    #[arg(long, value_parser = arguments::arch)]
    arch: Option<Arch>,
    /// A generated variant, such as thin or any [default: main]
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Another body of the kernel, by its function or its named variant
    #[arg(long, value_name = "NAME")]
    body: Option<String>,
    /// Tile sizes, as a tuning file gives them: m=64,n=32
    #[arg(long, value_name = "SIZES")]
    tiles: Option<String>,
    /// Leaves out the source lines
    #[arg(long)]
    bare: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (source, stage) = (arguments.source.open()?, arguments.emit);
    let all = arguments.pick.all(&source)?;
    let found = all[0];
    if all.len() > 1 {
        output::note(&format!("this is `{found}`, the first of {} instances: `--instance` picks another", all.len()));
    }
    let form = form(found, arguments)?;
    if matches!(stage, Stage::Graph | Stage::Svg) {
        let graphs = Graph::before_and_after(found, &form)?;
        let draw = if stage == Stage::Svg { graph::svg } else { graph::dot };
        return arguments.format.print(&graphs, || output::text(&draw(&found.to_string(), &graphs)));
    }
    let (name, listings) = if stage.is_portable() {
        (None, vec![stages::portable(found, &form, stage)?])
    } else {
        let arch = arch(found, stage, arguments.arch)?;
        if form.stored(found, arch).next().is_none() {
            output::note(&format!("the bundle lacks this code for {arch}, so it is compiled here"));
        }
        let pipeline = Pipeline::new(found, form.clone(), arch)?;
        let artifact = variant(&pipeline.artifacts()?, arguments.variant.as_deref())?;
        (Some(found.instance.name_of(artifact)), pipeline.listings(artifact, stage)?)
    };
    let files = Files::find(&source, &form.captured(found)?);
    if !arguments.bare && files.0.is_empty() {
        output::note("the source is not found from here as it was built, so only the numbers of its lines are shown");
    }
    let place = |place: &Place| json!({ "file": &*place.0, "line": place.1, "text": files.line(place) });
    let parts = listings.iter().map(|Listing { part, code, places, from }| {
        let places: Vec<_> = places.iter().map(|at| at.as_ref().map(place)).collect();
        json!({ "part": part, "code": code, "places": places, "from": Vec::from_iter(from.iter().map(place)) })
    });
    let (path, label, parts) = (&found.kernel.path, found.instance.label(), Vec::from_iter(parts));
    let data = json!({ "kernel": path, "instance": label, "artifact": name, "stage": stage.name(), "listings": parts });
    arguments.format.print(&data, || {
        for listing in &listings {
            let title = [Some(found.to_string()), name.clone(), listing.part.clone(), Some(stage.name())];
            let title = title.into_iter().flatten().collect::<Vec<_>>().join(", ");
            output::text(&render(&title, listing, stage, Some(&files).filter(|_| !arguments.bare)))?;
        }
        Ok(())
    })
}

fn form(found: Found<'_>, arguments: &Arguments) -> Result<Form> {
    let bodies = &found.instance.bodies;
    let body = arguments.body.as_ref().map(|name| {
        let number = bodies.iter().position(|body| body.functions == *name || body.variant.as_ref() == Some(name));
        let known: Vec<_> = bodies.iter().map(|body| &*body.functions).chain(["its own"]).collect();
        number.with_context(|| format!("`{found}` has no body `{name}`: it has {}", known.join(", ")))
    });
    let mut sizes: Vec<_> = arguments.tiles.iter().flat_map(|tiles| tiles.split(',')).map(str::trim).collect();
    sizes.sort_unstable();
    Ok(Form { body: body.transpose()?.map(|number| number as u32), tiles: sizes.join(",") })
}

fn arch(found: Found<'_>, stage: Stage, named: Option<Arch>) -> Result<Arch> {
    let suited = || Arch::ALL.iter().copied().filter(|&arch| stage.exists_on(arch));
    if let Some(arch) = named {
        let names: Vec<_> = suited().map(Arch::name).collect();
        ensure!(stage.exists_on(arch), "{arch} has no stage `{}`: only {} have", stage.name(), names.join(", "));
        return Ok(arch);
    }
    let is_built = |arch| found.instance.artifacts.iter().any(|artifact| artifact.arch == arch);
    stages::best_rung(stage, is_built).context("no rung has this stage")
}

fn variant<'a>(artifacts: &[&'a Artifact], name: Option<&str>) -> Result<&'a Artifact> {
    let named = artifacts.iter().find(|artifact| artifact.variant == name.unwrap_or("main"));
    match named.or(artifacts.last().filter(|_| name.is_none())) {
        Some(artifact) => Ok(artifact),
        None => {
            let known: Vec<_> = artifacts.iter().map(|artifact| &*artifact.variant).collect();
            bail!("there is no variant `{}` here: there are {}", name.unwrap_or("main"), known.join(", "))
        }
    }
}

/// A listing with its title and source lines as comments, so that it stays valid in its language.
fn render(title: &str, listing: &Listing, stage: Stage, files: Option<&Files>) -> String {
    let marker = if stage == Stage::Clif { ";" } else { "//" };
    let comment = |style, indent: &str, text: &str| {
        // WGSL ends a line at some letters that are not controls.
        let text = text.replace(['\n', '\u{2028}', '\u{2029}'], " ");
        format!("{indent}{}\n", output::paint(style, format!("{marker} {text}").trim_end()))
    };
    let quote = |indent: &str, place: &Place| {
        let line = files.map(|files| files.line(place).unwrap_or_default().trim());
        line.map(|line| comment(DIM, indent, &format!("{}:{}  {line}", place.0, place.1)))
    };
    let mut text = comment(BOLD, "", title);
    text.extend(listing.from.iter().filter_map(|place| quote("", place)));
    let mut last = None;
    for (number, line) in listing.code.lines().enumerate() {
        if let Some(place) = listing.places.get(number).and_then(Option::as_ref).filter(|&place| Some(place) != last) {
            text.extend(quote(&line[..line.len() - line.trim_start().len()], place));
            last = Some(place);
        }
        text.extend([&*output::printable(line), "\n"]);
    }
    text
}
