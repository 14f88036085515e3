//! `tilekiln list`: every artifact, and every rung that has none.

use anyhow::{Result, ensure};
use serde::Serialize;
use tilekiln_bundle::{Arch, Row};

use crate::arguments::{self, Filter};
use crate::contract::Names;
use crate::output::{self, BOLD, DIM, Format, Table};
use crate::source::{Found, Source, SourceArguments};
use crate::{machines, resources};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    filter: Filter,
    /// Lists only these rungs
    #[arg(long, value_parser = arguments::arch, value_delimiter = ',')]
    arch: Vec<Arch>,
    /// Opens this machine's devices, and says which artifacts they cannot run
    #[arg(long)]
    here: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    source: SourceArguments,
}

/// An artifact. One that could not be built has only its names and the reason.
#[derive(Default, Serialize)]
struct Entry {
    kernel: String,
    instance: String,
    /// How a tuning file names its code.
    key: Option<String>,
    device: String,
    arch: &'static str,
    artifact: String,
    variant: Option<String>,
    guards: Vec<String>,
    /// The tile of each grid.
    tiles: Vec<String>,
    bytes: Option<u64>,
    revision: Option<String>,
    unavailable: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let source = arguments.source.open()?;
    let devices =
        arguments.here.then(|| machines::here().iter().filter_map(machines::Opened::machine).collect::<Vec<_>>());
    let mut groups = Vec::new();
    for found in arguments.filter.all(&source)? {
        let rows = found.instance.matrix(&found.kernel.path, devices.as_deref());
        let rows = rows.into_iter().filter(|row| arguments.arch.is_empty() || arguments.arch.contains(&row.arch));
        groups.push((found, rows.map(|row| entry(&source, row)).collect::<Result<Vec<_>>>()?));
    }
    groups.retain(|(_, entries)| !entries.is_empty());
    ensure!(!groups.is_empty(), "{} has no code for these kernels and rungs", source.origin);
    let all: Vec<_> = groups.iter().flat_map(|(_, entries)| entries).collect();
    arguments.format.print(&all, || {
        let tables: Vec<_> = groups.iter().map(|(found, entries)| table(*found, entries)).collect();
        output::text(&tables.join("\n"))
    })
}

fn entry(source: &Source, row: Row<'_>) -> Result<Entry> {
    let Row { kernel, instance, arch, name, artifact, unavailable, .. } = row;
    let (kernel, device, arch) = (kernel.to_owned(), arch.device().to_string(), arch.name());
    let entry =
        Entry { kernel, instance: instance.label(), device, arch, artifact: name, unavailable, ..Entry::default() };
    let Some(artifact) = artifact else { return Ok(entry) };
    Ok(Entry {
        key: Some(format!("{:016x}", instance.body_of(artifact).map_or(instance.key, |body| body.key))),
        variant: Some(artifact.variant.clone()),
        guards: Names::of(instance).contract(artifact)?.guard_texts(),
        tiles: resources::of(&instance.interface, artifact).into_iter().map(|grid| grid.tile).collect(),
        bytes: resources::code_bytes(source, artifact),
        revision: Some(format!("{:016x}", artifact.origin.revision)),
        ..entry
    })
}

fn table(found: Found<'_>, entries: &[Entry]) -> String {
    let mut table = Table::new(["  device", "artifact", "revision", "bytes", "tiles", "guards"]);
    for entry in entries {
        let mut tiles = entry.tiles.iter().take(3).cloned().collect::<Vec<_>>();
        tiles.extend((entry.tiles.len() > 3).then(|| format!("{} more grids", entry.tiles.len() - 3)));
        let remarks: Vec<_> = entry.unavailable.iter().map(|reason| format!("({reason})")).collect();
        let cells = [
            format!("  {}", entry.device),
            entry.artifact.clone(),
            entry.revision.clone().unwrap_or_default(),
            output::or_dash(entry.bytes),
            tiles.join(" | "),
            [entry.guards.join(", "), remarks.concat()].join(" ").trim().to_owned(),
        ];
        if entry.unavailable.is_some() { table.styled_row(DIM, cells) } else { table.row(cells) }
    }
    format!("{}({})\n{table}", output::paint(BOLD, &found.to_string()), output::printable(&found.parameters()))
}
