//! `tilekiln list`: every artifact, and every rung that has none.

use anyhow::Result;

use crate::output::{self, Format, Table};
use crate::source::SourceArguments;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: SourceArguments,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let source = arguments.source.open()?;
    let rows = source.bundles.iter().flat_map(|bundle| bundle.matrix(None));
    let rows: Vec<_> = rows.map(|row| [row.kernel.to_owned(), row.instance.label(), row.name]).collect();
    arguments.format.print(&rows, || {
        let mut table = Table::new(["kernel", "instance", "artifact"]);
        rows.iter().for_each(|row| table.row(row));
        output::text(&table.to_string())
    })
}
